"""How many of a pool's nodes may be disrupted, now and at the next change."""

import math
from collections import defaultdict
from dataclasses import dataclass

from moksu.api.core import Node
from moksu.api.nodeclaim import INITIALIZED, INSTANCE_TERMINATING, NodeClaim
from moksu.api.nodepool import NodePool
from moksu.api.settings import Settings
from moksu.api.text import count
from moksu.api.timestamps import format_timestamp
from moksu.planning.model.decisions import Cause, Reason, Stay
from moksu.planning.model.policy import NODES_PER_HOUR, WINDOWS, Policy, policy_of
from moksu.planning.model.records import MOVE, RECENT_DISRUPTIONS, is_tainted, is_unused_replacement, read
from moksu.planning.snapshot import Snapshot

HOUR = 3600.0
UNLIMITED = 2**31 - 1

# A drained node counts until it is gone, unless its instance is slow to end.
_LINGER_SECONDS = 15.0


@dataclass
class Usage:
    """A pool's initialised nodes."""

    total: int = 0
    down: int = 0
    """The nodes that are being deleted, or are not ready."""
    tainted: int = 0
    """The nodes that still run, but have been tainted for a move."""
    queued: int = 0
    """In a move, and waiting for their step."""


@dataclass(frozen=True)
class Allowance:
    at_once: int
    """The tightest active budget, before the nodes that are already disrupted."""
    this_hour: int
    usage: Usage
    stay: Stay
    """Why a node beyond the allowance waits."""

    def needs_no_turn(self, claim: NodeClaim, reason: Reason) -> bool:
        """The drains that an unused replacement was bought for may hold every turn for hours."""
        return (
            reason is Reason.EMPTY and min(self.at_once, self.this_hour) > 0 and is_unused_replacement(claim)
        )

    @property
    def deletions(self) -> int:
        """How many tainted nodes may start to drain."""
        return max(0, min(self.at_once - self.usage.down, self.this_hour))

    @property
    def nodes(self) -> int:
        """How many more nodes may be tainted."""
        return max(0, self.deletions - self.usage.tainted)


def is_down(claim: NodeClaim, node: Node) -> bool:
    # A hand-written Node has no conditions, and is taken to be ready.
    ready = node.condition("Ready")
    return claim.deleting or node.deleting or (ready is not None and ready.status != "True")


def usage_by_pool(snapshot: Snapshot, now: float) -> dict[str, Usage]:
    usages: dict[str, Usage] = defaultdict(Usage)
    for claim in snapshot.claims.values():
        node = snapshot.node_of(claim)
        if node is None or not claim.is_true(INITIALIZED):
            continue
        usage = usages[claim.pool_name]
        ending = claim.condition(INSTANCE_TERMINATING) if claim.deleting else None
        if ending is not None and ending.status == "True":
            usage.down += now < ending.since + _LINGER_SECONDS
            continue
        usage.total += 1
        if is_down(claim, node):
            usage.down += 1
        elif MOVE in claim.annotations:
            tainted = is_tainted(claim, node)
            usage.tainted += tainted
            usage.queued += not tainted
    return usages


def allowance_of(pool: NodePool, usage: Usage, reason: Reason, now: float, settings: Settings) -> Allowance:
    policy, blocker = policy_of(pool, settings), f"NodePool/{pool.name}"
    if policy.problems:
        return Allowance(0, 0, usage, invalid_settings(pool, policy))
    at_once, message, until = _tightest(policy, usage, reason.budgeted_as, now)
    this_hour = UNLIMITED
    if policy.nodes_per_hour is not None:
        recent = recent_disruptions(pool, now)
        this_hour = max(0, policy.nodes_per_hour - len(recent))
        if at_once and this_hour <= at_once - usage.down:
            message = (
                f"{NODES_PER_HOUR} allows {policy.nodes_per_hour}, and {len(recent)} went in the last hour"
            )
            until = min(recent, default=math.inf) + HOUR
    if until < math.inf:
        message += f", until {format_timestamp(until)}"
    return Allowance(
        at_once, this_hour, usage, Stay(Cause.BUDGET, message, blocker, until if until < math.inf else None)
    )


def invalid_settings(pool: NodePool, policy: Policy) -> Stay:
    message = f"the pool's disruption settings cannot be read: {'; '.join(policy.problems)}"
    return Stay(Cause.INVALID_SETTINGS, message, f"NodePool/{pool.name}")


def recent_disruptions(pool: NodePool, now: float) -> list[int]:
    return [moment for moment in read(pool, RECENT_DISRUPTIONS, list[int]) or () if now < moment + HOUR]


def next_change(pool: NodePool, now: float, settings: Settings) -> float:
    """When a window next opens or closes, or the hourly count falls. Infinite if never."""
    policy = policy_of(pool, settings)
    moments = [rule.window.next_change(now) for rule in policy.budgets + policy.windows if rule.window]
    if policy.nodes_per_hour is not None:
        moments += [moment + HOUR for moment in recent_disruptions(pool, now)]
    return min(moments, default=math.inf)


def _tightest(policy: Policy, usage: Usage, reason: Reason, now: float) -> tuple[int, str, float]:
    windows = {
        rule.description: rule.window for rule in policy.windows if rule.window and reason in rule.reasons
    }
    if windows and not any(window.is_open(now) for window in windows.values()):
        opens = min(window.next_change(now) for window in windows.values())
        return 0, f"{WINDOWS} allows {reason} nodes to go only in {' or '.join(windows)}", opens
    active = [
        rule
        for rule in policy.budgets
        if reason in rule.reasons and (rule.window is None or rule.window.is_open(now))
    ]
    if not active:
        return UNLIMITED, "it waits for its turn", math.inf
    rule = min(active, key=lambda budget_rule: budget_rule.limit(usage.total))
    limit = rule.limit(usage.total)
    message = f"the pool's {rule.description} allows {count(limit, f'{reason} node')} to go at a time"
    if limit and (busy := usage.down + usage.tainted):
        message += f", and {busy} {'is' if busy == 1 else 'are'} already leaving or not ready"
    return limit, message, rule.window.next_change(now) if rule.window else math.inf
