"""Amounts, moments and nodes, as words and as JSON."""

import math
from collections import Counter
from collections.abc import Sequence

from moksu.api.duration import format_duration
from moksu.api.model import Json
from moksu.api.quantity import EPHEMERAL_STORAGE, MEMORY, PODS, Resources, amount_text
from moksu.api.text import listing
from moksu.api.timestamps import format_timestamp
from moksu.catalog.types import HOURS_A_MONTH, Choice
from moksu.planning.model.decisions import Stay
from moksu.planning.plan import NewNode, Step

MOST_ROWS = 12

_DAY = 86400
_GIB = 1 << 30


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def hourly(dollars: float) -> str:
    return f"${dollars:,.4f}"


def monthly(hourly_dollars: float) -> str:
    return f"${hourly_dollars * HOURS_A_MONTH:,.2f} a month"


def cost(hourly_dollars: float) -> str:
    return f"{hourly(hourly_dollars)} an hour, {monthly(hourly_dollars)}"


def money_json(name: str, hourly_dollars: float | None) -> Json:
    """`hourly<name>` and `monthly<name>`."""
    if hourly_dollars is None:
        return {f"hourly{name}": None, f"monthly{name}": None}
    return {
        f"hourly{name}": round(hourly_dollars, 8),
        f"monthly{name}": round(hourly_dollars * HOURS_A_MONTH, 2),
    }


def rounded(resource: str, amount: int) -> str:
    """For reading, not for writing into a manifest."""
    if resource in (MEMORY, EPHEMERAL_STORAGE) and amount > _GIB and amount % _GIB:
        return f"{amount / _GIB:.1f}Gi"
    return amount_text(resource, amount)


def resources_text(resources: Resources) -> str:
    named = (f"{name} {amount_text(name, amount)}" for name, amount in resources.items() if name != PODS)
    return ", ".join(named) or "nothing"


def span(seconds: float) -> str:
    """Roughly: the longer it is, the coarser."""
    seconds = abs(seconds)
    if seconds >= 2 * _DAY:
        return f"{round(seconds / _DAY)} days"
    return format_duration(round(seconds / 60) * 60 if seconds >= 600 else seconds)


def moment(when: float, now: float) -> str:
    distance = f"in {span(when - now)}" if when > now else f"{span(now - when)} ago"
    return f"{format_timestamp(when)} ({distance})"


def moment_json(when: float | None) -> str | None:
    return format_timestamp(when) if when and when < math.inf else None


def choice_text(choice: Choice) -> str:
    return f"{choice.instance_type.name} ({choice.offering.capacity_type}, {choice.offering.zone})"


def choice_json(choice: Choice) -> Json:
    return {
        "instanceType": choice.instance_type.name,
        "zone": choice.offering.zone,
        "capacityType": choice.offering.capacity_type,
        "hourlyPrice": choice.price,
    }


def new_node_json(node: NewNode) -> Json:
    return {"nodePool": node.pool, **choice_json(node.choice), "committed": node.committed}


def stay_json(stay: Stay) -> Json:
    return {
        "cause": str(stay.cause),
        "message": stay.message,
        "blocker": stay.blocker or None,
        "until": moment_json(stay.until),
    }


def capped(rows: Sequence[Sequence[str]], most: int = MOST_ROWS) -> list[Sequence[str]]:
    """The first rows, and one that counts the rest."""
    if len(rows) <= most + 1:
        return list(rows)
    return [*rows[:most], (f"and {len(rows) - most:,} more", *[""] * (len(rows[0]) - 1))]


def nodes_text(nodes: Sequence[NewNode]) -> str:
    kinds = Counter(
        f"{node.choice.instance_type.name} ({node.choice.offering.capacity_type})" for node in nodes
    )
    return listing((f"{number} × {kind}" for kind, number in kinds.most_common()), 3)


def step_json(step: Step) -> Json:
    return {"rule": step.rule, "description": step.description, "types": step.types}
