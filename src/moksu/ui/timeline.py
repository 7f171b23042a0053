"""What has happened, newest first: the autoscaler's events, and the nodes seen to come and go.

It outlasts the events, which the API server drops after an hour, but not the process.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from moksu.api.core import Event
from moksu.api.model import Model
from moksu.api.text import count
from moksu.kube.events import SOURCE
from moksu.ui.cards import Entry

AUTOSCALER = "cluster-autoscaler"

_POD_REASONS = ("FailedScheduling", "TriggeredScaleUp", "NotTriggerScaleUp")
_DECIDED = "DisruptionDecided"
_TERMINATING = "DisruptionTerminating"
_NEWS = (_DECIDED, _TERMINATING, "Drifted", "DriftResumed", "ScaledUpGroup", "ScaleDown", "ScaleDownEmpty")
_DECISION = re.compile(
    r"(\w+): (.+), (moving \d+ pods?) and (saving|adding) \$([\d,]+\.\d+)/h \((.*)", re.DOTALL
)
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_EXPLAINED_KINDS = ("Node", "NodeClaim", "NodePool")
_TOGETHER_SECONDS = 5.0
_MOST_FACTS = 2000
_MOST_ROWS = 60
_MOST_NAMES = 2


class Happening(Model):
    time: float
    kind: str
    """`launch`, `removal`, `decision`, `warning` or `note`."""
    title: str
    detail: str
    hourly: float | None
    """The change in cost."""
    subject: str


@dataclass(frozen=True)
class _Fact:
    time: float
    kind: str
    title: str
    """For a launch or a removal, the pool."""
    subject: str
    details: tuple[str, ...] = ()
    instance_type: str = ""
    hourly: float | None = None
    claims: tuple[str, ...] = ()


def is_of_interest(event: Event) -> bool:
    if event.involved_object.kind == "Pod":
        return event.reason in _POD_REASONS
    return event.source.component in (SOURCE, AUTOSCALER) and (
        event.type == "Warning" or event.reason in _NEWS
    )


def time_of(event: Event) -> float:
    moment = event.last_timestamp or event.event_time
    return moment.timestamp() if moment else event.created_at


class Timeline:
    def __init__(self) -> None:
        self._facts: dict[str, _Fact] = {}
        self._nodes: Mapping[str, Entry] = {}
        self._rows: tuple[Happening, ...] | None = None

    def event_changed(self, old: Event | None, new: Event | None) -> None:
        if new is None or new.involved_object.kind == "Pod":
            return
        # The Node gets the same event as its claim.
        if not (new.reason == _TERMINATING and new.involved_object.kind == "Node"):
            self._note(f"event {new.uid}", _from_event(new))

    def nodes_seen(self, nodes: Mapping[str, Entry], now: float) -> None:
        for key, entry in nodes.items():
            known, card = self._nodes.get(key), entry.card
            # A launch learns its type and price a moment after it begins.
            if known is None or known.card.instance_type != card.instance_type:
                about = (card.pool, card.subject, entry.bought_for, card.instance_type, card.price)
                self._note(f"launch {key}", _Fact(card.created, "launch", *about))
        for key in self._nodes.keys() - nodes.keys():
            card = self._nodes[key].card
            hourly = card.price and -card.price
            self._note(f"removal {key}", _Fact(now, "removal", card.pool, "", (), card.instance_type, hourly))
        self._nodes = nodes

    @property
    def rows(self) -> tuple[Happening, ...]:
        if self._rows is None:
            decided = {f"nodeclaim/{name}" for fact in self._facts.values() for name in fact.claims}
            facts = [
                fact
                for fact in self._facts.values()
                if not (fact.title == _in_words(_TERMINATING) and fact.subject in decided)
            ]
            rows = sorted(map(_row, _batches(facts)), key=lambda row: (-row.time, row.kind == "decision"))
            self._rows = tuple(rows[:_MOST_ROWS])
        return self._rows

    def _note(self, key: str, fact: _Fact) -> None:
        self._facts[key], self._rows = fact, None
        if len(self._facts) > _MOST_FACTS:
            newest = sorted(self._facts.items(), key=lambda item: item[1].time)[-_MOST_FACTS // 2 :]
            self._facts = dict(newest)


def _from_event(event: Event) -> _Fact:
    about = event.involved_object
    subject = f"{about.kind.lower()}/{about.name}" if about.kind in _EXPLAINED_KINDS else ""
    if event.reason == _DECIDED and (parts := _DECISION.match(event.message)):
        reason, action, pods, effect, amount, names = parts.groups()
        hourly = float(amount.replace(",", "")) * (-1 if effect == "saving" else 1)
        claims = tuple(names.removesuffix(")").split(", "))
        detail = (f"{reason}, {pods}",)
        return _Fact(time_of(event), "decision", f"Decided to {action}", subject, detail, "", hourly, claims)
    kind = "warning" if event.type == "Warning" else "note"
    return _Fact(time_of(event), kind, _in_words(event.reason), subject, (f"{about.name}: {event.message}",))


def _in_words(reason: str) -> str:
    return _WORD_START.sub(" ", reason).capitalize()


def _batches(facts: Iterable[_Fact]) -> Iterator[list[_Fact]]:
    """Facts of one sort that come close together. Each decision stands alone."""
    open_batches: dict[tuple[str, str], list[_Fact]] = {}
    for fact in sorted(facts, key=lambda fact: fact.time):
        batch = open_batches.setdefault((fact.kind, fact.title), [])
        if batch and (fact.kind == "decision" or fact.time - batch[-1].time > _TOGETHER_SECONDS):
            yield batch.copy()
            batch.clear()
        batch.append(fact)
    yield from open_batches.values()


def _row(batch: list[_Fact]) -> Happening:
    first = batch[0]
    title, detail = first.title, "".join(first.details)
    if first.kind in ("launch", "removal"):
        verb, preposition = ("Launched", "in") if first.kind == "launch" else ("Removed", "from")
        title = f"{verb} {count(len(batch), 'node')}" + (f" {preposition} {title}" if title else "")
        types = Counter(fact.instance_type for fact in batch if fact.instance_type).most_common()
        detail = _listed([f"{number} × {name}" if number > 1 else name for name, number in types])
        if workloads := list(dict.fromkeys(name for fact in batch for name in fact.details)):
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
        subject=first.subject,
    )


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
