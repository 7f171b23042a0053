"""What makes one offering a better buy than another, beyond its price.

A score ranks offerings, lowest first. It is on the scale of an hourly price, but is never shown as one,
and is never counted against a limit on spend.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from moksu.api import labels as keys
from moksu.api.annotations import declare
from moksu.api.errors import InputError
from moksu.api.nodepool import NodePool
from moksu.api.settings.fields import number, one_of
from moksu.catalog.types import Choice, InstanceType, Offering

OPTIMIZE_FOR = declare(
    "moksu.sh/optimize-for",
    "NodePool",
    "`price`, or `cpu-performance` to buy the lowest price for each unit of CPU performance.",
)
CPU_PERFORMANCE = declare(
    "moksu.sh/cpu-performance",
    "NodePool",
    "Your own figures for a vCPU's performance, by family or type, where an m5's is 1: `m7a=2.1,c7g.large=1.4`.",
)
ROUGH_PERFORMANCE_FILE = "cpu_performance.json"

# An offering that loses a fifth of its instances a month must be a tenth cheaper to be worth as much.
_INTERRUPTION_WEIGHT = 0.5
_GENERATION = f"{keys.AWS_GROUP}/instance-generation"
_TENANCY = f"{keys.AWS_GROUP}/instance-tenancy"
_DEVICE_COUNTS = (f"{keys.AWS_GROUP}/instance-gpu-count", f"{keys.AWS_GROUP}/instance-accelerator-count")


@dataclass(frozen=True)
class Scoring:
    """How one pool ranks offerings."""

    by_performance: bool = False
    own_figures: tuple[tuple[str, float], ...] = ()

    def score(self, instance_type: InstanceType, offering: Offering) -> float:
        if offering.capacity_type == keys.RESERVED:
            return offering.price  # paid for anyway, so that nothing outranks it
        cost = (offering.price + instance_type.disk_price) * (
            1 + _INTERRUPTION_WEIGHT * offering.interruption_rate
        )
        return cost / self.performance(instance_type)

    def performance(self, instance_type: InstanceType) -> float:
        """What a score is divided by: 1 unless the pool optimises for it."""
        if not self.by_performance:
            return 1.0
        name, own = instance_type.name, dict(self.own_figures)
        family = name.partition(".")[0]
        return (
            own.get(name)
            or own.get(family)
            or instance_type.cpu_performance
            or _rough_figures().get(family, 1.0)
        )


def scoring_of(pool: NodePool | None) -> Scoring:
    """An annotation that cannot be read counts as absent, and `scoring_problem` reports it."""
    try:
        return _read_scoring(pool.annotations) if pool else Scoring()
    except InputError:
        return Scoring()


def scoring_problem(pool: NodePool) -> str | None:
    try:
        _read_scoring(pool.annotations)
    except InputError as error:
        return f"{error}, so the pool buys by price"
    return None


def generation_of(labels: Mapping[str, str]) -> int:
    """From a type's or a node's labels; 0 where they do not say."""
    text = labels.get(_GENERATION, "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def is_last_resort(instance_type: InstanceType) -> bool:
    """Metal boots slowly, and cheap spot accelerators are better left to those who need them."""
    return ".metal" in instance_type.name or any(key in instance_type.labels for key in _DEVICE_COUNTS)


def is_on_request(offering: Offering) -> bool:
    """A dedicated instance brings a fee for its whole region, so it is never a mere fallback."""
    return offering.labels.get(_TENANCY) == "dedicated"


def best_first(choices: Sequence[Choice], scoring: Scoring, newer_within: float) -> list[Choice]:
    """By score, except that the newest generation goes first among those within a share of the lowest.

    That is no score, since a preference of 2% for each generation would add up to more over several.
    """
    scored = [(scoring.score(choice.instance_type, choice.offering), choice) for choice in choices]
    scored.sort(key=lambda pair: pair[0])
    if not scored or not newer_within:
        return [choice for _, choice in scored]
    most, (best_score, best) = 1 + newer_within, scored[0]

    def precedence(pair: tuple[float, Choice]) -> int:
        score, choice = pair
        is_near = score <= best_score * most and choice.price <= best.price * most
        return -generation_of(choice.instance_type.labels) if is_near else 1

    return [choice for _, choice in sorted(scored, key=precedence)]


def _read_scoring(annotations: Mapping[str, str]) -> Scoring:
    key = OPTIMIZE_FOR
    try:
        goal = one_of("price", "cpu-performance")(annotations.get(key, "price").strip())
        key = CPU_PERFORMANCE
        entries = [entry.partition("=") for entry in annotations.get(key, "").split(",") if entry.strip()]
        figures = tuple((name.strip(), number(0.01, 100)(figure.strip())) for name, _, figure in entries)
    except InputError as error:
        raise InputError(f"the annotation {key}: {error}") from None
    return Scoring(goal == "cpu-performance", figures)


@cache
def _rough_figures() -> dict[str, float]:
    """By EC2 family. scripts/build_catalog.py works them out from clock speeds, not from benchmarks."""
    figures: dict[str, float] = json.loads((files(__package__) / ROUGH_PERFORMANCE_FILE).read_text())[
        "families"
    ]
    return figures
