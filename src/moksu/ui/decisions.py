"""Each move of the controller, and what it really did to the bill.

A move's own figure is a plan: the move may be rolled back, or the cloud may launch a dearer type. So the figure
shown is the price of the nodes that were seen to come for the move, less that of those seen to go.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from moksu.api.core import Event
from moksu.api.nodeclaim import NodeClaim
from moksu.api.text import count
from moksu.planning.model.records import MoveRecord, move_of, replacement_of

DECIDED = "DisruptionDecided"
CANCELLED = "DisruptionCancelled"

_MESSAGE = re.compile(
    r"(\w+): (.+), moving (\d+) pods? and (saving|adding) \$([\d,]+\.\d+)/h \((.*)", re.DOTALL
)
_NAME = re.compile(r"[a-z0-9][-a-z0-9.]*")
# The event is written once the move's marks are, and its time is in whole seconds.
_EVENT_DELAY_SECONDS = (-1.0, 60.0)
_MOST_KEPT = 500

PriceOf = Callable[[NodeClaim], float | None]


class Outcome(StrEnum):
    UNDER_WAY = "under way"
    DONE = "done"
    CANCELLED = "cancelled"
    UNSEEN = "not seen"
    """Only its event is known: it ended before the dashboard started."""


@dataclass(frozen=True, kw_only=True)
class MovedNode:
    name: str
    claim: NodeClaim | None = None
    price: float | None = None
    gone: bool = False
    counted: bool = False
    """Whether its price is part of what the move did to the bill."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    id: str
    time: float
    reason: str
    action: str
    pods: int
    planned_hourly: float
    """The change in cost that the plan expected."""
    outcome: Outcome
    hourly: float | None = None
    """The change in cost so far. None unless every node of the move was seen, with its price."""
    leaving: tuple[MovedNode, ...] = ()
    arriving: tuple[MovedNode, ...] = ()
    cancellation: str = ""


@dataclass
class _SeenMove:
    record: MoveRecord | None = None
    leaving: dict[str, NodeClaim] = field(default_factory=dict)
    arriving: dict[str, NodeClaim] = field(default_factory=dict)
    marked: set[str] = field(default_factory=set)
    """The claims that carry the move's annotation now."""
    gone: set[str] = field(default_factory=set)
    """Leaving claims that went while they carried it, and replacements that went outside any move."""


class DecisionLog:
    """It follows the watch rather than the pictures, which may be seconds apart."""

    def __init__(self) -> None:
        self._moves: dict[str, _SeenMove] = defaultdict(_SeenMove)
        self._decided: dict[str, Decision] = {}
        self._cancellations: dict[str, tuple[float, str]] = {}

    def claim_changed(self, old: NodeClaim | None, new: NodeClaim | None) -> bool:
        """Returns whether the claim has a part in any move."""
        claim = new or old
        assert claim is not None
        before, record, replacement = old and move_of(old), move_of(claim), replacement_of(claim)
        if before and before.id in self._moves:
            self._moves[before.id].marked.discard(claim.name)
        if record:
            move = self._moves[record.id]
            move.record, move.leaving[claim.name] = record, claim
            (move.marked if new else move.gone).add(claim.name)
        if replacement:
            move = self._moves[replacement.move]
            move.arriving[claim.name] = claim
            if new is None and record is None:
                move.gone.add(claim.name)
        _forget_oldest(self._moves)
        return bool(before or record or replacement)

    def add_event(self, event: Event, time: float) -> bool:
        """Returns whether the event is about a decision."""
        if event.reason == CANCELLED:
            self._cancellations[event.uid] = (time, event.message)
            _forget_oldest(self._cancellations)
            return True
        if event.reason != DECIDED or not (parts := _MESSAGE.match(event.message)):
            return False
        reason, action, pods, effect, amount, names = parts.groups()
        self._decided[event.uid] = Decision(
            id=event.name,
            time=time,
            reason=reason,
            action=action,
            pods=int(pods),
            planned_hourly=float(amount.replace(",", "")) * (-1 if effect == "saving" else 1),
            outcome=Outcome.UNSEEN,
            leaving=tuple(MovedNode(name=name) for name in _NAME.findall(names)),
        )
        _forget_oldest(self._decided)
        return True

    def decisions(self, price_of: PriceOf) -> list[Decision]:
        """Oldest first."""
        seen = [_decision(move, move.record, price_of) for move in self._moves.values() if move.record]
        by_node = _by_node(seen)
        earliest, latest = _EVENT_DELAY_SECONDS
        unseen = [
            told
            for told in self._decided.values()
            if not any(
                earliest <= told.time - known.time <= latest
                for node in told.leaving
                for known in by_node[node.name]
            )
        ]
        return self._with_cancellations(
            sorted(seen + unseen, key=lambda decision: (decision.time, decision.id))
        )

    def _with_cancellations(self, decisions: list[Decision]) -> list[Decision]:
        """A cancellation names nodes, and belongs to the last decision on them before it."""
        by_node, by_id = _by_node(decisions), {decision.id: decision for decision in decisions}
        for time, message in self._cancellations.values():
            nodes, _, why = message.partition(", since ")
            named = (decision for name in _NAME.findall(nodes) for decision in by_node[name])
            earlier = [decision for decision in named if int(decision.time) <= time]
            if (
                earlier
                and (last := max(earlier, key=lambda decision: decision.time)).outcome is not Outcome.DONE
            ):
                by_id[last.id] = replace(last, outcome=Outcome.CANCELLED, cancellation=why or message)
        return list(by_id.values())


def _by_node(decisions: Iterable[Decision]) -> dict[str, list[Decision]]:
    found = defaultdict(list)
    for decision in decisions:
        for node in decision.leaving:
            found[node.name].append(decision)
    return found


def _decision(move: _SeenMove, record: MoveRecord, price_of: PriceOf) -> Decision:
    released = move.leaving.keys() - move.gone - move.marked
    outcome = Outcome.UNDER_WAY if move.marked else Outcome.CANCELLED if released else Outcome.DONE

    def moved(name: str, claim: NodeClaim, counted: bool) -> MovedNode:
        return MovedNode(
            name=name, claim=claim, price=price_of(claim), gone=name in move.gone, counted=counted
        )

    leaving = tuple(moved(name, claim, name in move.gone) for name, claim in sorted(move.leaving.items()))
    # A replacement that goes after the move is done goes for reasons of its own.
    arriving = tuple(
        moved(name, claim, bool(claim.provider_id) and (outcome is Outcome.DONE or name not in move.gone))
        for name, claim in sorted(move.arriving.items())
    )
    added, removed = _total(arriving), _total(leaving)
    whole = len(leaving) >= record.nodes or (outcome is Outcome.CANCELLED and not removed)
    nodes = count(record.nodes, "node")
    return Decision(
        id=record.id,
        time=record.started,
        reason=str(record.reason),
        action=f"replace {nodes} with {record.launches}" if record.launches else f"remove {nodes}",
        pods=record.pods,
        planned_hourly=-record.saving,
        outcome=outcome,
        hourly=round(added - removed, 6) if whole and added is not None and removed is not None else None,
        leaving=leaving,
        arriving=arriving,
    )


def _total(nodes: Sequence[MovedNode]) -> float | None:
    prices = [node.price for node in nodes if node.counted]
    return None if None in prices else sum(price or 0.0 for price in prices)


def _forget_oldest(entries: dict[str, Any]) -> None:
    while len(entries) > _MOST_KEPT:
        del entries[next(iter(entries))]
