"""Cluster API's objects, cut down to the fields that moksu reads. One type serves v1beta1 and v1beta2."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import msgspec

from moksu.api.annotations import declare
from moksu.api.core import Taint
from moksu.api.meta import Condition, Model, Object
from moksu.api.nodeclaim import NodeClaim
from moksu.api.podspec import Named
from moksu.api.resources import Resource

T = TypeVar("T", bound=Object)

GROUP = "cluster.x-k8s.io"
VERSIONS = ("v1beta2", "v1beta1")

MEMBER_LABEL = "node.cluster.x-k8s.io/karpenter-member"
CLUSTER_NAME = f"{GROUP}/cluster-name"
CLUSTER_NAMESPACE = f"{GROUP}/cluster-namespace"
DEPLOYMENT_LABEL = f"{GROUP}/deployment-name"
MACHINE_ANNOTATION = f"{GROUP}/machine"
DELETE_MACHINE = f"{GROUP}/delete-machine"
_PAUSED = f"{GROUP}/paused"
_REVISION = "machinedeployment.clusters.x-k8s.io/revision"

BY_MOKSU = "moksu"
"""The value of DELETE_MACHINE that tells moksu's marks from other people's."""

OWNER = declare(
    "moksu.sh/owner",
    "Machine",
    "The pool, name and uid of the NodeClaim that it was made for.",
    set_by_moksu=True,
)
DEPLOYMENT_ANNOTATION = declare(
    "moksu.sh/machine-deployment",
    "NodeClaim",
    "The MachineDeployment that its Machine comes from.",
    set_by_moksu=True,
)


class Owner(NamedTuple):
    pool: str
    claim: str = ""
    uid: str = ""

    @classmethod
    def of(cls, claim: NodeClaim) -> "Owner":
        return cls(claim.pool_name, claim.name, claim.uid)

    def __str__(self) -> str:
        return "/".join(self)

    @property
    def interim_id(self) -> str:
        """The claim's provider id until the infrastructure provider has given its Machine one."""
        return f"cluster-api://{self.claim}/{self.uid}"


class Reference(Model):
    api_version: str = ""
    api_group: str = ""
    kind: str = ""
    name: str = ""

    @property
    def group(self) -> str:
        return self.api_group or self.api_version.rpartition("/")[0]


class _Bootstrap(Model):
    config_ref: Reference = Reference()
    data_secret_name: str = ""


class MachineTaint(Taint):
    propagation: str = "Always"


class MachineSpec(Model):
    cluster_name: str = ""
    bootstrap: _Bootstrap = _Bootstrap()
    infrastructure_ref: Reference = Reference()
    version: str = ""
    provider_id: str = msgspec.field(default="", name="providerID")
    failure_domain: str = ""
    taints: tuple[MachineTaint, ...] = ()

    @property
    def rollout_fields(self) -> dict[str, str]:
        """Those whose change in a template makes Cluster API start a new MachineSet."""
        return {
            "version": self.version,
            "infrastructure template": self.infrastructure_ref.name,
            "bootstrap template": self.bootstrap.config_ref.name or self.bootstrap.data_secret_name,
            "failure domain": self.failure_domain,
        }


class _Failure(Model):
    failure_reason: str = ""
    failure_message: str = ""


class _Deprecated(Model):
    v1beta1: _Failure = _Failure()


class _MachineStatus(_Failure):
    node_ref: Named | None = None
    phase: str = ""
    deprecated: _Deprecated = _Deprecated()


class Machine(Object):
    spec: MachineSpec = MachineSpec()
    status: _MachineStatus = _MachineStatus()

    @property
    def deployment_key(self) -> str:
        return f"{self.namespace}/{self.labels.get(DEPLOYMENT_LABEL, '')}"

    @property
    def owner(self) -> Owner | None:
        written = self.annotations.get(OWNER)
        return Owner(*written.split("/", 2)) if written else None

    @property
    def marked(self) -> bool:
        """Whether moksu has decided that it goes."""
        return self.annotations.get(DELETE_MACHINE) == BY_MOKSU and self.owner is not None

    @property
    def staying(self) -> bool:
        return not (self.deleting or self.marked)

    @property
    def failure(self) -> str:
        """Only infrastructure providers of the v1beta1 contract report one."""
        reports = (self.status, self.status.deprecated.v1beta1)
        reported = next(
            filter(None, (report.failure_message or report.failure_reason for report in reports)), ""
        )
        return reported or ("its phase is Failed" if self.status.phase == "Failed" else "")


class _TemplateMeta(Model):
    labels: dict[str, str] = {}


class MachineTemplate(Model):
    metadata: _TemplateMeta = _TemplateMeta()
    spec: MachineSpec = MachineSpec()


class MachineSetSpec(Model):
    cluster_name: str = ""
    replicas: int = 0
    template: MachineTemplate = MachineTemplate()


class MachineSet(Object):
    spec: MachineSetSpec = MachineSetSpec()

    @property
    def deployment_key(self) -> str:
        return f"{self.namespace}/{self.labels.get(DEPLOYMENT_LABEL, '')}"


class _Strategy(Model):
    type: str = ""


class _Rollout(Model):
    strategy: _Strategy = _Strategy()


class MachineDeploymentSpec(MachineSetSpec):
    paused: bool = False
    strategy: _Strategy = _Strategy()
    rollout: _Rollout = _Rollout()


class MachineDeploymentStatus(Model):
    conditions: tuple[Condition, ...] = ()


class MachineDeployment(Object):
    spec: MachineDeploymentSpec = MachineDeploymentSpec()
    status: MachineDeploymentStatus = MachineDeploymentStatus()

    @property
    def opted_in(self) -> bool:
        return MEMBER_LABEL in self.labels

    @property
    def paused(self) -> bool:
        """Cluster API does nothing for it, as during `clusterctl move`. `spec.paused` stops only rollouts."""
        return _PAUSED in self.annotations or self.is_true("Paused")

    @property
    def on_delete(self) -> bool:
        """Whether outdated Machines stay until somebody deletes them."""
        strategy = self.spec.rollout.strategy.type or self.spec.strategy.type
        return strategy == "OnDelete" and not self.spec.paused


@dataclass(frozen=True)
class ServedKinds:
    deployments: Resource[MachineDeployment]
    sets: Resource[MachineSet]
    machines: Resource[Machine]


def kinds_at(version: str) -> ServedKinds:
    def resource(typed: type[T]) -> Resource[T]:
        kind = typed.__name__
        return Resource(
            f"{GROUP}/{version}", kind, f"{kind.lower()}s", True, typed, msgspec.json.Decoder(typed).decode
        )

    return ServedKinds(resource(MachineDeployment), resource(MachineSet), resource(Machine))


@dataclass(frozen=True)
class Family:
    """A MachineDeployment with its MachineSets and Machines, at one moment."""

    deployment: MachineDeployment
    sets: Sequence[MachineSet]
    machines: Sequence[Machine]

    def outdated(self, machine: Machine) -> str:
        """How the Machine differs from what its MachineDeployment would make now."""
        return self._outdated_sets.get(set_name(machine), "")

    @cached_property
    def mixed(self) -> bool:
        """Whether an outdated MachineSet is in use, so that a scale-down may fall on any of the sets."""
        in_use = (machine_set.name for machine_set in self.sets if machine_set.spec.replicas)
        return any(name in self._outdated_sets for name in in_use) or any(map(self.outdated, self.machines))

    @property
    def rolling(self) -> bool:
        """Whether Cluster API itself is replacing the Machines."""
        return self.mixed and not self.deployment.on_delete

    @cached_property
    def _outdated_sets(self) -> dict[str, str]:
        wanted, found = self.deployment.spec.template.spec.rollout_fields, {}
        for machine_set in self.sets:
            differences = [
                f"the {field} is {value or 'not set'} on this node and {wanted[field] or 'not set'}"
                for field, value in machine_set.spec.template.spec.rollout_fields.items()
                if value != wanted[field]
            ]
            if differences:
                found[machine_set.name] = f"{differences[0]} in MachineDeployment {self.deployment.key}"
            elif 0 < _revision(machine_set) < _revision(self.deployment):
                found[machine_set.name] = f"MachineDeployment {self.deployment.key} has a newer revision"
        return found


def set_name(machine: Machine) -> str:
    return machine.controller.name if machine.controller else ""


def _revision(obj: Object) -> int:
    written = obj.annotations.get(_REVISION, "")
    return int(written) if written.isdecimal() else 0
