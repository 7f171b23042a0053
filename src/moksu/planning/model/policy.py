"""A pool's disruption settings, read once. What cannot be read is a problem, and never means "unlimited"."""

import difflib
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import lru_cache
from typing import TypeVar

from moksu.api.annotations import declare
from moksu.api.duration import parse_duration, parse_duration_or_never
from moksu.api.errors import InputError
from moksu.api.nodeclaim import INITIALIZED, NodeClaim
from moksu.api.nodepool import BALANCED, WHEN_EMPTY, WHEN_EMPTY_OR_UNDERUTILIZED, Budget, NodePool
from moksu.api.schedule import Window, parse_schedule, parse_time_zone
from moksu.api.settings import Settings
from moksu.api.settings.disruption import MinSaving, parse_min_saving
from moksu.api.settings.fields import boolean, integer, one_of, percentage, seconds
from moksu.planning.model.decisions import BUDGET_REASONS, Reason
from moksu.planning.model.pool_size import MIN_NODES, min_nodes
from moksu.planning.model.spreading import MAX_NODE_SHARE, SPREAD_REPLICAS

T = TypeVar("T")

TIME_ZONE = declare(
    "moksu.sh/budget-time-zone",
    "NodePool",
    "The time zone of the pool's budget schedules and disruption windows, such as `Europe/Berlin`.",
)
WINDOWS = declare(
    "moksu.sh/disruption-windows",
    "NodePool",
    "Disrupt only inside these windows, separated by `;`: `0 22 * * mon-fri for 6h`. "
    "A window may end with the reasons that it confines: `(Drifted, Underutilized)`.",
)
NODES_PER_HOUR = declare(
    "moksu.sh/nodes-per-hour", "NodePool", "The most nodes that may be disrupted in any 60 minutes."
)
EXPIRY = declare(
    "moksu.sh/expiry",
    "NodePool",
    "`within-budgets` makes expiry wait for budgets, PDBs and annotations, as drift does. Default: `forceful`.",
)
MIN_SAVING = declare(
    "moksu.sh/min-saving",
    "NodePool",
    "The pool's own `--consolidation-min-saving`: `5%`, or `0.10` dollars an hour.",
)
RETURN_AFTER = declare(
    "moksu.sh/return-after",
    "NodePool",
    "Move pods back to spot, or to a pool of higher weight, once their node is this old, such as `30m`.",
)
SURGE = declare(
    "moksu.sh/surge",
    "Deployment, Pod, NodePool",
    "`true` evicts a Deployment's only replica once its replacement is Ready. The nearest annotation wins.",
)

_KEYS = (
    TIME_ZONE,
    WINDOWS,
    NODES_PER_HOUR,
    EXPIRY,
    MIN_SAVING,
    RETURN_AFTER,
    SURGE,
    MIN_NODES,
    SPREAD_REPLICAS,
    MAX_NODE_SHARE,
)
_PREFIX = "moksu.sh/"
_NODES = re.compile(r"([0-9]{1,9})(%?)")
_WINDOW = re.compile(r"(?P<schedule>[^()]+?) for (?P<duration>[^ ()]+)(?: ?\((?P<reasons>[^()]*)\))?")
_MAX_WINDOWS = 50
_MAX_WINDOW_LENGTH = 400


@dataclass(frozen=True)
class BudgetRule:
    """A budget, or a window outside which nothing may be disrupted."""

    description: str
    reasons: frozenset[Reason]
    window: Window | None = None
    nodes: int = 0
    percent: bool = False

    def limit(self, total: int) -> int:
        return -(-self.nodes * total // 100) if self.percent else self.nodes


@dataclass(frozen=True, kw_only=True)
class Policy:
    consolidation: str
    consolidate_after: float
    budgets: tuple[BudgetRule, ...]
    windows: tuple[BudgetRule, ...]
    nodes_per_hour: int | None
    forceful_expiry: bool
    min_saving: MinSaving
    return_after: float | None
    min_nodes: int
    problems: tuple[str, ...]
    """While there is any problem, the pool allows no voluntary disruption."""


def policy_of(pool: NodePool, settings: Settings) -> Policy:
    return _Reader(pool).policy(settings)


def consolidatable_at(claim: NodeClaim, policy: Policy, last_pod_event: float = 0.0) -> float:
    """When `consolidateAfter` ends. `last_pod_event` may be newer than the claim's status."""
    initialized, stamped = claim.condition(INITIALIZED), claim.status.last_pod_event_time
    if initialized is None or initialized.status != "True":
        return math.inf
    return (
        max(initialized.since, stamped.timestamp() if stamped else 0.0, last_pod_event)
        + policy.consolidate_after
    )


class _Reader:
    def __init__(self, pool: NodePool) -> None:
        self._pool = pool
        self._problems = list(filter(None, map(_misspelling, sorted(pool.annotations))))

    def policy(self, settings: Settings) -> Policy:
        spec = self._pool.spec.disruption
        zone = self._annotation(TIME_ZONE, parse_time_zone, None) or UTC
        budgets = [
            self._read(f"spec.disruption.budgets[{index}]", None, _budget, budget, index, zone)
            for index, budget in enumerate(spec.budgets)
        ]
        policies = one_of(WHEN_EMPTY, WHEN_EMPTY_OR_UNDERUTILIZED, BALANCED)
        expiry = self._annotation(EXPIRY, one_of("forceful", "within-budgets"), None)
        self._annotation(SURGE, boolean, False)
        self._annotation(SPREAD_REPLICAS, boolean, True)
        self._annotation(MAX_NODE_SHARE, percentage, 1.0)
        return Policy(
            consolidation=self._read(
                "spec.disruption.consolidationPolicy", WHEN_EMPTY, policies, spec.consolidation_policy
            ),
            consolidate_after=self._read(
                "spec.disruption.consolidateAfter", math.inf, parse_duration_or_never, spec.consolidate_after
            ),
            budgets=tuple(filter(None, budgets)),
            windows=self._annotation(WINDOWS, lambda text: _windows(text, zone), ()),
            nodes_per_hour=self._annotation(NODES_PER_HOUR, integer(0), None),
            forceful_expiry=expiry == "forceful" or EXPIRY not in self._pool.annotations,
            min_saving=self._annotation(
                MIN_SAVING, parse_min_saving, settings.disruption.consolidation_min_saving
            ),
            return_after=self._annotation(RETURN_AFTER, seconds, None),
            min_nodes=self._read("the minimum node count", 0, min_nodes, self._pool),
            problems=tuple(self._problems),
        )

    def _annotation(self, key: str, parse: Callable[[str], T], default: T) -> T:
        text = self._pool.annotations.get(key)
        return default if text is None else self._read(key, default, parse, text.strip())

    def _read(self, where: str, fallback: T, parse: Callable[..., T], *arguments: object) -> T:
        try:
            return parse(*arguments)
        except InputError as error:
            self._problems.append(f"{where}: {error}")
            return fallback


@lru_cache(maxsize=256)
def _misspelling(key: str) -> str | None:
    """A limit under a mistyped key would otherwise silently not apply."""
    if not key.startswith(_PREFIX) or key in _KEYS:
        return None
    names = [known.removeprefix(_PREFIX) for known in _KEYS]
    close = difflib.get_close_matches(key.removeprefix(_PREFIX).lower(), names, 1, 0.85)
    return f"{key}: there is no such annotation: write {_PREFIX}{close[0]}" if close else None


@lru_cache(maxsize=1024)
def _budget(budget: Budget, index: int, zone: tzinfo) -> BudgetRule:
    size = _NODES.fullmatch(budget.nodes)
    if size is None or (size[2] and int(size[1]) > 100):
        raise InputError(f"{budget.nodes[:64]!r} is neither a number of nodes nor a percentage")
    description, window = f"nodes: {budget.nodes}", None
    if budget.schedule is not None and budget.duration is not None:
        window = Window(parse_schedule(budget.schedule), parse_duration(budget.duration), zone)
        description += f" from '{budget.schedule}' {zone} for {budget.duration}"
    elif budget.schedule is not None or budget.duration is not None:
        raise InputError("schedule and duration go together")
    reasons = _reasons(BUDGET_REASONS if budget.reasons is None else budget.reasons)
    return BudgetRule(f"budgets[{index}] ({description})", reasons, window, int(size[1]), bool(size[2]))


def _windows(text: str, zone: tzinfo) -> tuple[BudgetRule, ...]:
    entries = [" ".join(entry.split()) for entry in re.split("[;\n]", text) if entry.strip()]
    if not 0 < len(entries) <= _MAX_WINDOWS:
        raise InputError(f"write from 1 to {_MAX_WINDOWS} windows, like '0 22 * * mon-fri for 6h'")
    return tuple(_window(entry, zone) for entry in entries)


def _window(text: str, zone: tzinfo) -> BudgetRule:
    match = _WINDOW.fullmatch(text) if len(text) <= _MAX_WINDOW_LENGTH else None
    if match is None:
        raise InputError(f"{text[:64]!r} is not a window: write it like '0 22 * * mon-fri for 6h'")
    names = BUDGET_REASONS if match["reasons"] is None else tuple(map(str.strip, match["reasons"].split(",")))
    window = Window(parse_schedule(match["schedule"]), seconds(match["duration"]), zone)
    return BudgetRule(f"'{text}' {zone}", _reasons(names), window)


def _reasons(names: tuple[str, ...]) -> frozenset[Reason]:
    return frozenset(Reason(one_of(*BUDGET_REASONS)(name)) for name in names)
