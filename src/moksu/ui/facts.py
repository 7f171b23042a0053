"""What the timeline remembers, and what opens when one of its rows is clicked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from moksu.advice.explain.explanation import Explanation, Section, Tone, Verdict
from moksu.advice.explain.wording import monthly, sentence
from moksu.api import labels
from moksu.api.text import count, listing
from moksu.api.timestamps import format_timestamp
from moksu.ui.decisions import Decision, MovedNode, Outcome

_MOST_ROWS = 200
_TONES: dict[Outcome, Tone] = {Outcome.DONE: "ok", Outcome.CANCELLED: "warning"}


@dataclass(frozen=True, kw_only=True)
class Fact:
    id: str
    time: float
    kind: str
    title: str
    """For a launch or a removal, the pool."""
    subject: str
    name: str
    message: str = ""
    instance_type: str = ""
    zone: str = ""
    workloads: tuple[str, ...] = ()
    hourly: float | None = None


def planned_change(decision: Decision) -> str:
    hourly = decision.planned_hourly
    return f"planned to {'add' if hourly > 0 else 'save'} {monthly(abs(hourly))}"


def explain_decision(decision: Decision) -> Explanation:
    headlines = {
        Outcome.UNDER_WAY: f"a move to {decision.action} is under way",
        Outcome.DONE: f"the move to {decision.action} is done",
        Outcome.CANCELLED: f"the move to {decision.action} was given up"
        + (f", since {decision.cancellation}" if decision.cancellation else ""),
        Outcome.UNSEEN: f"moksu decided to {decision.action}. The dashboard did not see how that ended",
    }
    rows = [
        ("Decided", format_timestamp(decision.time)),
        ("Reason", decision.reason),
        ("Plan", f"{count(decision.pods, 'pod')} to move, {planned_change(decision)}"),
    ]
    if (hourly := decision.hourly) is not None:
        change = (
            f"{'rose' if hourly > 0 else 'fell'} by {monthly(abs(hourly))}" if hourly else "did not change"
        )
        rows.append(("The bill", change + " so far" * (decision.outcome is Outcome.UNDER_WAY)))
    staying = "stayed" if decision.outcome is Outcome.CANCELLED else "still there"
    sections = [
        Section("Decision", rows=rows),
        _nodes("Nodes to remove", decision.leaving, staying),
        _nodes("Nodes bought for it", decision.arriving, "launched"),
    ]
    verdict = Verdict(
        decision.outcome, _TONES.get(decision.outcome, "info"), sentence(headlines[decision.outcome])
    )
    return Explanation(f"Decision to {decision.action}", verdict, sections)


def _nodes(title: str, nodes: Sequence[MovedNode], present: str) -> Section:
    def row(node: MovedNode) -> tuple[str, ...]:
        if node.claim is None:
            return node.name, "", "", ""
        state = "not launched" if not node.claim.provider_id else "removed" if node.gone else present
        price = "" if node.price is None else monthly(node.price)
        return node.name, node.claim.labels.get(labels.INSTANCE_TYPE, ""), price, state

    return Section(title, ("Node", "Type", "Price", "Outcome"), [row(node) for node in nodes[:_MOST_ROWS]])


def explain_facts(title: str, facts: Sequence[Fact], removals: Mapping[str, float]) -> Explanation:
    """`removals` says when each node that has gone went."""
    nodes = {fact.subject: fact for fact in reversed(facts) if fact.kind in ("launch", "removal")}
    node_rows = [
        (
            fact.name,
            f"{fact.instance_type} {fact.zone}".strip(),
            monthly(abs(fact.hourly)) if fact.hourly else "",
            listing(fact.workloads, 3),
            format_timestamp(removals[fact.subject]) if fact.subject in removals else "",
        )
        for fact in reversed(nodes.values())
    ]
    event_rows = [(format_timestamp(fact.time), fact.name, fact.message) for fact in facts if fact.message]
    sections = [
        Section("Nodes", ("Node", "Type", "Price", "Bought for", "Removed"), node_rows[:_MOST_ROWS]),
        Section("Events", ("When", "Object", "Message"), event_rows[:_MOST_ROWS]),
    ]
    tone: Tone = "warning" if facts[0].kind == "warning" else "info"
    return Explanation(
        title, Verdict("past", tone, f"{title}, from {format_timestamp(facts[0].time)}."), sections
    )
