"""A picture as lines of text. Whatever comes from the cluster passes through `_text`, which defuses it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.text import Text

from moksu.api.exposure import ExposedService, Exposure
from moksu.api.relative_prices import without_dollars
from moksu.api.text import count, printable
from moksu.catalog.types import HOURS_A_MONTH
from moksu.ui.board import Picture
from moksu.ui.cards import Card, Gauge
from moksu.ui.savings import Saving, Savings
from moksu.ui.terminal.choices import Choices
from moksu.ui.terminal.search import waiting_matches

_STYLES = {
    "launching": "cyan",
    "starting": "cyan",
    "held": "cyan",
    "coming": "cyan",
    "retiring": "yellow",
    "draining": "yellow",
    "cordoned": "yellow",
    "not-ready": "red",
    "blocked": "red",
}
_BAR_CELLS = 8
_BARS_FROM_COLUMNS = 120
_ROWS_A_SECTION = 3
_GAP = "  "
_KEYS = "s sort · r reverse · / filter · ↑↓ scroll · q quit"


@dataclass(frozen=True)
class _Column:
    title: str
    cell: Callable[[Card], Text]
    right: bool = False
    dropped: int = 0
    """On a narrow screen, columns go in descending order of this. Those with 0 stay."""


def plain_lines(picture: Picture, choices: Choices, now: float) -> list[Text]:
    cards = choices.select(picture.cards.values())
    table = _table(cards, _columns(picture, now, bars=False), None) if cards else [_no_nodes(picture)]
    return _in_price_unit(
        picture, [*_summary(picture), Text(), *table, *_sections(picture, choices, now, None)]
    )


def screen_lines(picture: Picture, choices: Choices, now: float, width: int, height: int) -> list[Text]:
    """Exactly `height` lines. Scrolling past the end is undone in `choices`."""
    cards = choices.select(picture.cards.values())
    head = [*_summary(picture), Text()]
    foot = _sections(picture, choices, now, _ROWS_A_SECTION)[: max(0, (height - len(head)) // 2 - 1)]
    room = max(1, height - len(head) - len(foot) - 2)
    choices.first_row = max(0, min(choices.first_row, len(cards) - room))
    shown = cards[choices.first_row : choices.first_row + room]
    columns = _columns(picture, now, bars=width >= _BARS_FROM_COLUMNS)
    lines = [*head, *(_table(shown, columns, width) if shown else [_no_nodes(picture)]), *foot]
    lines += [Text()] * (height - len(lines))
    return _in_price_unit(picture, [*lines[: height - 1], _status_line(choices, len(shown), len(cards))])


def _in_price_unit(picture: Picture, lines: list[Text]) -> list[Text]:
    for line in lines if picture.status.relative_prices else ():
        line.plain = without_dollars(line.plain)
    return lines


def _text(text: str, style: str = "") -> Text:
    return Text(printable(" ".join(text.split("\n"))), style)


def _summary(picture: Picture) -> list[Text]:
    status, totals = picture.status, picture.totals
    problems = [_text(f"Not live: {status.outage}", "bold red")] if status.outage else []
    problems += [_text(notice, "yellow") for notice in status.notices]
    if not status.loaded:
        return [_text(status.cluster, "bold"), *problems]
    fleet = f"{count(totals.nodes, 'node')} ({totals.spot} spot), {count(totals.pods, 'pod')}"
    cost = f"Cost {_monthly(totals.cost)} (${totals.cost:,.3f}/h{', estimated' * status.estimated_prices})"
    money = [cost, f"unrequested {_monthly(totals.waste)}"]
    money += [f"{count(totals.unpriced, 'node')} without a price"] if totals.unpriced else []
    if savings := picture.savings:
        money += [f"could save {_monthly(savings.possible)}"]
        money += [f"{_monthly(savings.settled.hourly or 0)} in time"] if savings.settled else []
        money += [f"at least {_monthly(savings.blocked)} blocked"] if savings.blocked else []
    return [
        Text.assemble(_text(status.cluster, "bold"), f": {fleet}, {totals.pending} pending"),
        Text(", ".join(money)),
        Text(f"CPU {_use(totals.cpu, 1000, 'cores')}; memory {_use(totals.memory, 2**30, 'GiB')}"),
        *problems,
    ]


def _use(gauge: Gauge, unit: int, name: str) -> str:
    used = f", {gauge.used / gauge.allocatable:.0%} used" if gauge.used and gauge.allocatable else ""
    return f"{gauge.share:.0%} of {gauge.allocatable / unit:,.0f} {name} requested{used}"


def _columns(picture: Picture, now: float, *, bars: bool) -> list[_Column]:
    def requested(gauge: Gauge) -> Text:
        full = min(_BAR_CELLS, round(gauge.share * _BAR_CELLS))
        bar = Text.assemble(("━" * full, "green"), ("─" * (_BAR_CELLS - full), "dim")) if bars else Text()
        return bar + Text(f"{gauge.share:{5 if bars else 1}.0%}")

    def used(gauge: Gauge) -> Text:
        return Text(
            "-" if gauge.used is None or not gauge.allocatable else f"{gauge.used / gauge.allocatable:.0%}"
        )

    def dollars(hourly: float | None) -> Text:
        return Text("-" if hourly is None else f"{hourly:.4f}")

    usage = [
        _Column("CPU-USE", lambda card: used(card.cpu), True, 3),
        _Column("MEM-USE", lambda card: used(card.memory), True, 3),
    ]
    return [
        _Column("NODE", lambda card: _text(card.name)),
        _Column("STATE", lambda card: _text(card.state, _STYLES.get(card.state, ""))),
        _Column("POOL", lambda card: _text(card.pool or "-"), dropped=4),
        _Column("ZONE", lambda card: _text(card.zone or "-"), dropped=6),
        _Column("TYPE", lambda card: _text(card.instance_type or "-"), dropped=1),
        _Column("CAPACITY", lambda card: _text(card.capacity_type or "-"), dropped=2),
        _Column("PODS", lambda card: Text(str(len(card.pods))), True),
        _Column("CPU", lambda card: requested(card.cpu), True),
        _Column("MEMORY", lambda card: requested(card.memory), True),
        *(usage if picture.totals.cpu.used is not None else []),
        _Column("$/HOUR", lambda card: dollars(card.price), True),
        _Column("WASTE", lambda card: dollars(card.price and card.waste), True, 5),
        _Column("AGE", lambda card: Text(_age(now - card.created)), True, 7),
    ]


def _table(cards: Sequence[Card], columns: list[_Column], width: int | None) -> list[Text]:
    cells = {column: [Text(column.title, "bold"), *map(column.cell, cards)] for column in columns}
    widths = {column: max(cell.cell_len for cell in cells[column]) for column in columns}
    for column in sorted(columns, key=lambda column: -column.dropped):
        if width and column.dropped and sum(widths.values()) + len(_GAP) * (len(widths) - 1) > width:
            del widths[column]
    for column, size in widths.items():
        for cell in cells[column]:
            cell.align("right" if column.right else "left", size)
    return [Text(_GAP).join(row) for row in zip(*(cells[column] for column in widths), strict=True)]


def _no_nodes(picture: Picture) -> Text:
    if not picture.status.loaded:
        return Text("Reading the cluster…")
    return Text("No node matches the filter." if picture.cards else "The cluster has no nodes.")


def _sections(picture: Picture, choices: Choices, now: float, most: int | None) -> list[Text]:
    sections = {
        "PENDING": [
            _text(f"{each.count} × {each.workload}: {each.reason}", _STYLES.get(each.state, ""))
            for each in picture.pending
            if waiting_matches(each, choices.words)
        ],
        "SINGLE POINTS OF FAILURE": _exposed(picture.exposure or Exposure()),
        "SAVINGS": _savings(picture.savings) if picture.savings else [],
        "LATEST": [
            _text(
                f"{_age(now - each.time)} ago: {each.title}"
                + (f" ({each.detail})" if each.detail else "")
                + (f", {'-' if each.hourly < 0 else '+'}{_monthly(abs(each.hourly))}" if each.hourly else "")
            )
            for each in picture.timeline[: most or 2 * _ROWS_A_SECTION]
        ],
    }
    lines = []
    for title, rows in sections.items():
        more = f" (and {len(rows) - most} more)" if most and len(rows) > most else ""
        lines += [Text(), Text(title + more, "bold"), *rows[:most]] if rows else []
    return lines


def _savings(savings: Savings) -> list[Text]:
    def amount(saving: Saving) -> str:
        return "" if saving.hourly is None else f"{_monthly(saving.hourly)} "

    return [
        *(_text(f"{amount(move)}now: {move.title}") for move in savings.moves),
        *(_text(f"{amount(rest)}later: {rest.title} ({rest.detail})") for rest in [savings.settled] if rest),
        *(_text(f"{amount(blocker)}blocked: {blocker.detail}", "yellow") for blocker in savings.blockers),
    ]


def _exposed(exposure: Exposure) -> list[Text]:
    def line(service: ExposedService, place: str, style: str) -> Text:
        ready = "all" if service.serving == service.replicas else f"{service.serving} ready of"
        return _text(f"{service.workload}: {ready} {service.replicas} replicas {place}", style)

    return [
        *(line(service, f"on node {service.node}", "yellow") for service in exposure.on_one_node),
        *(
            line(service, f"in zone {service.zone}", "")
            for service in exposure.in_one_zone
            if not service.node
        ),
    ]


def _status_line(choices: Choices, shown: int, matching: int) -> Text:
    if choices.typing:
        return _text(f"Filter: {choices.filter}▏ Enter keeps it, Esc clears it", "reverse")
    rows = f"{choices.first_row + bool(shown)}–{choices.first_row + shown} of {matching}"
    order = f"by {choices.sort}{', reversed' * choices.reverse}"
    matching_what = f" matching {choices.filter}" if choices.filter else ""
    return _text(f"{rows}{matching_what} {order} · {_KEYS}", "reverse")


def _monthly(hourly: float) -> str:
    return f"${hourly * HOURS_A_MONTH:,.0f}/month"


def _age(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{max(0.0, seconds):.0f}s"
