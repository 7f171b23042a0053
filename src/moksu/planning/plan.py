"""What the planner decides for a set of pods."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from moksu.api.pod import Pod
from moksu.api.quantity import Resources
from moksu.api.requirements import Requirement
from moksu.catalog.types import Choice


@dataclass(frozen=True, kw_only=True)
class NewNode:
    pool: str
    choices: tuple[Choice, ...]
    """The cheapest offering of each type that fits, the planned one first."""
    requirements: tuple[Requirement, ...]
    """The NodeClaim's requirements. Whatever the cloud picks within them holds the pods and keeps every limit."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Values chosen for labels that neither the pool's template nor the instance fixes."""
    pods: tuple[Pod, ...]
    """DaemonSet pods aside."""
    requests: Resources
    """The NodeClaim's requests: the pods, plus the least that DaemonSets take on any of the choices."""
    daemon_requests: Resources = field(default_factory=dict)
    """What DaemonSets take on the planned choice."""
    drivers: frozenset[str] = frozenset()
    """The drivers whose devices the pods claim."""
    min_values_relaxed: bool = False
    committed: bool = False
    """A Reserved Instance or a Savings Plan pays for it already."""
    score: float = 0.0
    """What the planner ranked it by. It is never shown."""

    @property
    def choice(self) -> Choice:
        return self.choices[0]

    @property
    def price(self) -> float:
        return self.choice.price

    @property
    def uncovered_price(self) -> float:
        """What the node adds to the bill."""
        return 0.0 if self.committed else self.price


@dataclass(frozen=True, kw_only=True)
class Refusal:
    """Why one pool cannot take a pod; with no pool, why none can."""

    pool: str = ""
    rule: str
    subject: str = ""
    """The label or resource that the rule is about, where it is about one."""
    message: str
    fix: str = ""
    """The smallest change that would get the pod past this rule."""


@dataclass(frozen=True, kw_only=True)
class Step:
    rule: str
    description: str
    types: int
    """How many instance types are left after it."""


@dataclass(frozen=True, kw_only=True)
class Narrowing:
    """How one pool's instance types narrow for a pod. It ends in a refusal or in the cheapest node for it."""

    pool: str
    steps: tuple[Step, ...]
    refusal: Refusal | None = None
    cheapest: Choice | None = None


@dataclass(frozen=True, kw_only=True)
class Unschedulable:
    """Pods of one workload that cannot be placed, all for the same reasons."""

    pods: tuple[Pod, ...]
    refusals: tuple[Refusal, ...]

    @property
    def reason(self) -> str:
        if len(self.refusals) == 1:
            return self.refusals[0].message
        return "; ".join(
            f"{refusal.pool}: {refusal.message}" if refusal.pool else refusal.message
            for refusal in self.refusals
        )

    @property
    def advice(self) -> str:
        """The reason, and what would get the pods past it."""
        fixes = "; or ".join(dict.fromkeys(refusal.fix for refusal in self.refusals if refusal.fix))
        return f"{self.reason}. To fix it, {fixes}" if fixes else self.reason


@dataclass(frozen=True, kw_only=True)
class Plan:
    new_nodes: tuple[NewNode, ...] = ()
    on_claims: Mapping[str, tuple[Pod, ...]] = field(default_factory=dict)
    """Pods given to nodes that are still coming or held, by claim name."""
    on_nodes: Mapping[str, tuple[Pod, ...]] = field(default_factory=dict)
    """Pods that fit nodes already open to kube-scheduler, by node name."""
    unschedulable: tuple[Unschedulable, ...] = ()
    lower_bound: float | None = None
    """Dollars an hour that no set of new nodes for these pods can undercut, but by paying for more disks."""
    verifier_failures: tuple[str, ...] = ()
    """Why a cheaper plan was thrown away for the simple one."""
    warnings: tuple[tuple[Pod, str], ...] = ()
    """Settings on workloads that could not be read, each with one of the workload's pods."""

    @property
    def hourly_cost(self) -> float:
        return sum(node.price for node in self.new_nodes)

    @property
    def uncovered_cost(self) -> float:
        """What the new nodes add to the bill."""
        return sum(node.uncovered_price for node in self.new_nodes)

    @property
    def pods_left_out(self) -> int:
        return sum(len(group.pods) for group in self.unschedulable)
