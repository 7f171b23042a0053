"""What has happened, newest first: the autoscaler's events and decisions, and the nodes seen to come and go.

It outlasts the events, which the API server drops after an hour, but not the process.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from moksu.advice.explain.explanation import Explanation
from moksu.api.core import Event
from moksu.api.errors import MoksuError
from moksu.api.model import Model
from moksu.api.nodeclaim import NodeClaim
from moksu.api.text import count
from moksu.kube.events import SOURCE
from moksu.ui.cards import CardEntry
from moksu.ui.decisions import CANCELLED, DECIDED, Decision, DecisionLog, Outcome
from moksu.ui.facts import Fact, explain_decision, explain_facts, planned_change
from moksu.ui.prices import Prices

AUTOSCALER = "cluster-autoscaler"
DECISION = "decision/"
HISTORY = "history/"

_POD_REASONS = ("FailedScheduling", "TriggeredScaleUp", "NotTriggerScaleUp")
_TERMINATING = "DisruptionTerminating"
_NEWS = (DECIDED, _TERMINATING, "Drifted", "DriftResumed", "ScaledUpGroup", "ScaleDown", "ScaleDownEmpty")
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_EXPLAINED_KINDS = ("Node", "NodeClaim", "NodePool")
_TOGETHER_SECONDS = 5.0
_MOST_FACTS = 2000
_MOST_ROWS = 60
_MOST_NAMES = 2


class Happening(Model):
    time: float
    kind: str
    """`launch`, `removal`, `decision`, `cancelled`, `warning` or `note`."""
    title: str
    detail: str
    hourly: float | None
    """What it did to the cost."""
    subject: str
    """No two rows have the same."""


class BillChange(Model):
    """The nodes that came since then, less those that went. Prices that change on their own are left out."""

    since: float
    hourly: float


def is_of_interest(event: Event) -> bool:
    if event.involved_object.kind == "Pod":
        return event.reason in _POD_REASONS
    return event.source.component in (SOURCE, AUTOSCALER) and (
        event.type == "Warning" or event.reason in _NEWS
    )


def time_of(event: Event) -> float:
    moment = event.last_timestamp or event.event_time
    return moment.timestamp() if moment else event.created_at


class DecisionTimeline:
    def __init__(self) -> None:
        self.bill: BillChange | None = None
        self._facts: dict[str, Fact] = {}
        self._log = DecisionLog()
        self._nodes: Mapping[str, CardEntry] = {}
        self._first_prices: dict[str, float] = {}
        """The nodes of the first picture, each at its last known price."""
        self._prices = Prices()
        self._rows: tuple[Happening, ...] | None = None

    def claim_changed(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if self._log.claim_changed(old, new):
            self._rows = None

    def event_changed(self, old: Event | None, new: Event | None) -> None:
        if new is None or new.involved_object.kind == "Pod":
            return
        if self._log.add_event(new, time_of(new)):
            self._rows = None
            if new.reason == DECIDED:
                return
        # The Node gets the same event as its claim.
        if not (new.reason == _TERMINATING and new.involved_object.kind == "Node"):
            self._note(_from_event(new))

    def nodes_seen(self, entries: Mapping[str, CardEntry], prices: Prices, now: float) -> None:
        """A claim for which the cloud gave no instance was never a node."""
        nodes = {key: entry for key, entry in entries.items() if entry.launched}
        for key, entry in nodes.items():
            known, card = self._nodes.get(key), entry.card
            if known is None or (known.card.instance_type, known.card.price) != (
                card.instance_type,
                card.price,
            ):
                self._note(_about_node("launch", entry, card.created))
        for key in self._nodes.keys() - nodes.keys():
            self._note(_about_node("removal", self._nodes[key], now))
        if prices is not self._prices:
            self._prices, self._rows = prices, None
        self._nodes = nodes
        self._follow_bill(now)

    @property
    def rows(self) -> tuple[Happening, ...]:
        if self._rows is None:
            decisions = self._log.decisions(self._prices.of)
            rows = [*map(_row, self._batches(decisions)), *map(_decision_row, decisions)]
            rows.sort(key=lambda row: (-row.time, row.kind == "decision", row.subject))
            self._rows = tuple(rows[:_MOST_ROWS])
        return self._rows

    def explain(self, subject: str) -> Explanation | None:
        """None for a subject that is neither one of its rows nor a node that it has seen go."""
        if subject.startswith((DECISION, HISTORY)):
            decisions = self._log.decisions(self._prices.of)
            for decision in decisions:
                if subject == DECISION + decision.id:
                    return explain_decision(decision)
            for batch in self._batches(decisions):
                if any(subject == HISTORY + fact.id for fact in batch):
                    return explain_facts(_row(batch).title, batch, self._removals())
            raise MoksuError("The dashboard no longer remembers this.")
        removals = self._removals()
        about = sorted(
            (fact for fact in self._facts.values() if fact.subject == subject), key=lambda fact: fact.time
        )
        return explain_facts("This node is gone", about, removals) if subject in removals else None

    def _removals(self) -> dict[str, float]:
        """When each node that is not there now went, by its subject."""
        present = {entry.card.subject for entry in self._nodes.values()}
        removals = (fact for fact in self._facts.values() if fact.kind == "removal")
        return {fact.subject: fact.time for fact in removals if fact.subject not in present}

    def _follow_bill(self, now: float) -> None:
        prices = {key: entry.card.price or 0.0 for key, entry in self._nodes.items()}
        first = self._first_prices if self.bill else prices
        self._first_prices = {key: prices.get(key, price) for key, price in first.items()}
        change = round(sum(prices.values()) - sum(self._first_prices.values()), 6)
        self.bill = BillChange(since=self.bill.since if self.bill else now, hourly=change)

    def _batches(self, decisions: list[Decision]) -> Iterator[list[Fact]]:
        """Without the events that a decision's own row tells of."""
        decided = {f"nodeclaim/{node.name}" for decision in decisions for node in decision.leaving}
        cancellations = tuple(decision.cancellation for decision in decisions if decision.cancellation)
        return _batches(
            fact
            for fact in self._facts.values()
            if not (fact.title == _in_words(_TERMINATING) and fact.subject in decided)
            and not (fact.title == _in_words(CANCELLED) and fact.message.endswith(cancellations))
        )

    def _note(self, fact: Fact) -> None:
        self._facts[fact.id], self._rows = fact, None
        if len(self._facts) > _MOST_FACTS:
            newest = sorted(self._facts.values(), key=lambda kept: kept.time)[-_MOST_FACTS // 2 :]
            self._facts = {kept.id: kept for kept in newest}


def _about_node(kind: str, entry: CardEntry, time: float) -> Fact:
    card, launch = entry.card, kind == "launch"
    return Fact(
        id=f"{kind}/{card.id}",
        time=time,
        kind=kind,
        title=card.pool,
        subject=card.subject,
        name=card.id.removeprefix("node/"),
        instance_type=card.instance_type,
        zone=card.zone,
        workloads=entry.bought_for if launch else (),
        hourly=card.price if launch else card.price and -card.price,
    )


def _from_event(event: Event) -> Fact:
    about = event.involved_object
    return Fact(
        id=f"event/{event.name}",
        time=time_of(event),
        kind="warning" if event.type == "Warning" else "note",
        title=_in_words(event.reason),
        subject=f"{about.kind.lower()}/{about.name}" if about.kind in _EXPLAINED_KINDS else "",
        name=about.name,
        message=event.message,
    )


def _in_words(reason: str) -> str:
    return _WORD_START.sub(" ", reason).capitalize()


def _batches(facts: Iterable[Fact]) -> Iterator[list[Fact]]:
    """Facts of one sort that come close together."""
    open_batches: dict[tuple[str, str], list[Fact]] = {}
    for fact in sorted(facts, key=lambda fact: fact.time):
        batch = open_batches.setdefault((fact.kind, fact.title), [])
        if batch and fact.time - batch[-1].time > _TOGETHER_SECONDS:
            yield batch.copy()
            batch.clear()
        batch.append(fact)
    yield from open_batches.values()


def _row(batch: list[Fact]) -> Happening:
    first = batch[0]
    title, detail = first.title, f"{first.name}: {first.message}"
    if first.kind in ("launch", "removal"):
        verb, preposition = ("Launched", "in") if first.kind == "launch" else ("Removed", "from")
        title = f"{verb} {count(len(batch), 'node')}" + (f" {preposition} {title}" if title else "")
        types = Counter(fact.instance_type for fact in batch if fact.instance_type).most_common()
        detail = _listed([f"{number} × {name}" if number > 1 else name for name, number in types])
        if workloads := list(dict.fromkeys(name for fact in batch for name in fact.workloads)):
            detail = f"{detail}; for {_listed(workloads)}".removeprefix("; ")
    elif len(batch) > 1:
        title = f"{title} ×{len(batch)}"
    prices = [fact.hourly for fact in batch if fact.hourly is not None]
    return Happening(
        time=first.time,
        kind=first.kind,
        title=title,
        detail=detail,
        hourly=round(sum(prices), 6) if prices else None,
        subject=HISTORY + first.id,
    )


def _decision_row(decision: Decision) -> Happening:
    cancelled = decision.outcome is Outcome.CANCELLED
    detail = f"{decision.reason}, moving {count(decision.pods, 'pod')}"
    if cancelled:
        detail = f"{decision.reason}; {decision.cancellation or 'it was rolled back'}"
    elif decision.outcome is Outcome.UNDER_WAY:
        detail += f"; under way, {planned_change(decision)}"
    elif decision.hourly is None:
        detail += f"; {planned_change(decision)}"
    return Happening(
        time=decision.time,
        kind="cancelled" if cancelled else "decision",
        title=f"Gave up a move to {decision.action}" if cancelled else f"Decided to {decision.action}",
        detail=detail,
        hourly=None if decision.outcome is Outcome.UNDER_WAY else decision.hourly,
        subject=DECISION + decision.id,
    )


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
