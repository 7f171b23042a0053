"""The simulated provider for a cluster that another one launched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from moksu.api.meta import Object
from moksu.api.nodeclaim import NodeClaim
from moksu.catalog.types import InstanceType
from moksu.providers.base import Instance, ProviderContext
from moksu.providers.simulated.cloud import SimulatedCloud
from moksu.providers.simulated.instances import name_in
from moksu.providers.simulated.provider import SimulatedProvider

RESTORED_IMAGE = "restored"


@dataclass(frozen=True, kw_only=True)
class RealCloud:
    """What the real provider knew, and the simulated one cannot work out."""

    types: Mapping[str, tuple[InstanceType, ...]]
    """By node class."""
    class_problems: Mapping[str, str]
    drifts: Mapping[str, tuple[str, str]]
    """By claim name, a reason and a message."""


class RestoredProvider(SimulatedProvider):
    def __init__(self, context: ProviderContext, cloud: SimulatedCloud, *, real: RealCloud) -> None:
        super().__init__(context, cloud)
        self._real = real
        self._market.fixed_types = real.types

    def class_problem(self, node_class: Object) -> str | None:
        return self._real.class_problems.get(node_class.name)

    async def list_instances(self) -> Sequence[Instance]:
        """The instance of a node that no claim launched is no orphan."""
        return [instance for instance in await super().list_instances() if instance.claim_name]

    def drift_reason(self, claim: NodeClaim) -> tuple[str, str] | None:
        instance = self.cloud.instance(name_in(claim.provider_id) or "")
        if instance is None or instance.image_id != RESTORED_IMAGE:
            return super().drift_reason(claim)
        if instance.machine.image != self.cloud.faults.image:
            return "AMIDrift", "a new image has been released"
        return self._real.drifts.get(claim.name)
