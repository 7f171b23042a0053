"""One moment of a cluster, and the planners' answers for it, each worked out when first asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from moksu.api.capacity import NodeOverlay
from moksu.api.settings import Settings
from moksu.catalog.types import Catalog
from moksu.planning.disruption.planner import Circumstances, Survey, plan_disruption
from moksu.planning.inspection import CountedNode, counted_nodes
from moksu.planning.launches import plan_launches
from moksu.planning.model.decisions import DisruptionPlan
from moksu.planning.plan import NewNode, Plan, Unschedulable
from moksu.planning.snapshot import Snapshot


@dataclass(frozen=True, kw_only=True)
class Placement:
    """What the plan does with a pod. Exactly one field is set."""

    node: str = ""
    claim: str = ""
    new_node: NewNode | None = None
    refused: Unschedulable | None = None


def placements_of(plan: Plan) -> dict[str, Placement]:
    """By pod key."""
    groups = [
        *((Placement(node=name), pods) for name, pods in plan.on_nodes.items()),
        *((Placement(claim=name), pods) for name, pods in plan.on_claims.items()),
        *((Placement(new_node=node), node.pods) for node in plan.new_nodes),
        *((Placement(refused=group), group.pods) for group in plan.unschedulable),
    ]
    return {pod.key: placement for placement, pods in groups for pod in pods}


class Situation:
    def __init__(
        self,
        snapshot: Snapshot,
        now: float,
        settings: Settings,
        *,
        launches: Plan | None = None,
        disruption: DisruptionPlan | None = None,
        catalog: Catalog | None = None,
        overlays: Sequence[NodeOverlay] = (),
    ) -> None:
        """Pass the plans that exist already. `catalog` prices nodes of no pool; `overlays` are only named."""
        self.snapshot = snapshot
        self.now = now
        self.settings = settings
        self.catalog = catalog
        self.overlays = overlays
        self._launches = launches
        self._disruption = disruption

    @cached_property
    def launches(self) -> Plan:
        return self._launches or plan_launches(self.snapshot, self.now, self.settings)

    @cached_property
    def placements(self) -> dict[str, Placement]:
        return placements_of(self.launches)

    @cached_property
    def disruption(self) -> DisruptionPlan:
        return self._disruption or plan_disruption(self.snapshot, self.now, self.settings)

    @cached_property
    def survey(self) -> Survey:
        """Before any move is chosen."""
        return Survey(self.snapshot, self.now, self.settings, Circumstances())

    @cached_property
    def counted_nodes(self) -> list[CountedNode]:
        return counted_nodes(self.snapshot, self.now, self.settings)
