"""Settings that change what the planner buys."""

from collections.abc import Iterator
from dataclasses import dataclass

from moksu.api.errors import InputError
from moksu.api.podspec import TopologySpreadConstraint
from moksu.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, NODES, PODS, parse_amount
from moksu.api.settings.fields import boolean, integer, number, one_of, percentage, setting
from moksu.api.settings.scheduler_config import parse_scheduler_config

ANY_GPU = "gpu"
ANY_FAMILY = "compute"

_PLAIN_RESOURCES = (CPU, MEMORY, ANY_GPU, NODES, PODS, EPHEMERAL_STORAGE)


@dataclass(frozen=True)
class ReservedInstances:
    instance_type: str
    zone: str
    """Empty for the whole region."""
    count: int


@dataclass(frozen=True)
class SavingsPlan:
    family: str
    """`compute` covers every family."""
    hourly: float
    """The on-demand spend that the plan covers, in dollars an hour."""


def _entries(text: str, example: str) -> Iterator[tuple[str, str]]:
    seen = set()
    for entry in filter(None, map(str.strip, text.split(","))):
        name, _, value = map(str.strip, entry.partition("="))
        if not name or not value:
            raise InputError(f"{entry!r} needs a name and a value, as in {example}")
        if name in seen:
            raise InputError(f"{name} is given twice")
        seen.add(name)
        yield name, value


def _cluster_limits(text: str) -> tuple[tuple[str, int], ...]:
    limits = []
    for name, value in _entries(text, "cpu=1000"):
        # A misspelt resource would limit nothing.
        if name not in _PLAIN_RESOURCES and "/" not in name and not name.startswith("hugepages-"):
            raise InputError(f"{name!r} is not {', '.join(_PLAIN_RESOURCES)} or a name like nvidia.com/gpu")
        amount = integer()(value) if name == NODES else parse_amount(name, value)
        if value.startswith("-"):
            raise InputError(f"the limit on {name} is negative")
        limits.append((name, amount))
    return tuple(limits)


def _dollars(text: str) -> float | None:
    return number()(text) if text else None


def _reserved_instances(text: str) -> tuple[ReservedInstances, ...]:
    declared = []
    for name, count in _entries(text, "m5.large=10 or m5.large@us-east-1a=10"):
        instance_type, at, zone = name.partition("@")
        if not instance_type or (at and not zone):
            raise InputError(f"{name!r} is neither an instance type nor TYPE@ZONE")
        declared.append(ReservedInstances(instance_type, zone, integer()(count)))
    return tuple(declared)


def _savings_plans(text: str) -> tuple[SavingsPlan, ...]:
    return tuple(
        SavingsPlan(name, number()(hourly)) for name, hourly in _entries(text, "compute=12.5 or m5=3")
    )


@dataclass(frozen=True, kw_only=True)
class PlanningSettings:
    bind_pods: bool = setting("true", boolean, "Hold each new node and bind the pods that it was bought for.")
    spread_replicas: bool = setting(
        "true", boolean, "Keep at most half of a workload's replicas on a node, and use two zones or more."
    )
    spread_max_cost: float = setting(
        "3%", percentage, "The most that a plan may add to its pools' bill in order to spread replicas."
    )
    prefer_newer_within: float = setting(
        "2%",
        percentage,
        "A newer generation of instance wins when it costs at most this much more. `0%` buys by price.",
    )
    guard_launch_price: bool = setting(
        "true",
        boolean,
        "Plan nodes that keep cheap fallbacks, and ask for spot near the planned price first.",
    )
    max_headroom: float = setting(
        "10%",
        percentage,
        "Where pods keep arriving, keep room for the next ones, up to this share of what runs. `0%` keeps none.",
    )
    preference_policy: str = setting(
        "Respect",
        one_of("Respect", "Ignore"),
        "`Respect` buys nodes to meet preferred affinities and `ScheduleAnyway` spreads; `Ignore` does not.",
        karpenter=True,
    )
    min_values_policy: str = setting(
        "Strict",
        one_of("Strict", "BestEffort"),
        "When a pool's `minValues` cannot be met, `Strict` refuses the pod and `BestEffort` launches anyway.",
        karpenter=True,
    )
    ignore_dra_requests: bool = setting(
        "false",
        boolean,
        "Launch nothing for pods that have resource claims, and leave their nodes be.",
        karpenter=True,
    )
    scheduler_config: tuple[TopologySpreadConstraint, ...] = setting(
        "",
        parse_scheduler_config,
        "kube-scheduler's default spread constraints, as YAML or JSON under `podTopologySpread.defaultConstraints`.",
        karpenter=True,
    )
    cluster_limits: tuple[tuple[str, int], ...] = setting(
        "", _cluster_limits, "Limits over all pools together, such as `cpu=1000,memory=4Ti,gpu=8,nodes=100`."
    )
    max_hourly_cost: float | None = setting(
        "", _dollars, "The most that all pools' nodes may cost together, in dollars an hour at listed prices."
    )
    reserved_instances: tuple[ReservedInstances, ...] = setting(
        "",
        _reserved_instances,
        "Reserved Instances to fill first, such as `m5.large=10,c5.xlarge@us-east-1a=2`.",
    )
    savings_plans: tuple[SavingsPlan, ...] = setting(
        "",
        _savings_plans,
        "Savings Plans to fill first, each as the on-demand dollars an hour that it covers: "
        "`compute=12.5` for any family, `m5=3` for one.",
    )

    @property
    def has_cluster_limit(self) -> bool:
        """Whether all pools draw on one limit, of resources or of dollars."""
        return bool(self.cluster_limits) or self.max_hourly_cost is not None
