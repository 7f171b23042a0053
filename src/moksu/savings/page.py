"""The figures as one HTML page that needs no script, font or other file."""

from collections.abc import Sequence
from html import escape

from moksu.savings.report import ClusterSavings
from moksu.savings.wording import (
    METHOD,
    Figures,
    doubts,
    headline,
    monthly,
    price_of_it,
    span,
    summary,
    tables,
)

_WIDTH, _HEIGHT = 720, 190
_LEFT, _RIGHT, _TOP, _BOTTOM = 72, 700, 12, 164
_AFTERMATH = 1.15
"""The chart runs on a little, so that the settled bill shows as a line."""
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; --accent: #1f7a4d }
@media (prefers-color-scheme: dark) { :root { --accent: #5fcf95 } }
body { max-width: 52rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1rem; font-weight: 400; opacity: .7; margin: 0 }
h2 { font-size: 1.6rem; line-height: 1.25; margin: .2rem 0 }
h3 { font-size: 1.05rem; margin: 2rem 0 .3rem }
article + article, section + article { border-top: 2px solid #8886; margin-top: 3rem; padding-top: 2rem }
.name { font-weight: 600; margin: .5rem 0 0 }
.note, li { opacity: .75; font-size: .9rem }
p.note { margin: .4rem 0 0 }
.warning { border-left: 3px solid #e08a00; padding-left: .7rem }
dl { display: grid; grid-template-columns: repeat(auto-fit, minmax(9rem, 1fr)); gap: .7rem; margin: 1.3rem 0 }
dl div { border: 1px solid #8884; border-radius: .5rem; padding: .6rem .9rem }
dt { opacity: .7; font-size: .85rem }
dd { margin: 0; font-size: 1.45rem; font-weight: 600 }
.saving dd { color: var(--accent) }
.scroll { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .3rem 0 .3rem 1rem; text-align: left; vertical-align: top; border-bottom: 1px solid #8883 }
th:first-child, td:first-child { padding-left: 0 }
th { font-size: .85rem; font-weight: 400; opacity: .7; overflow-wrap: normal; vertical-align: bottom }
td { overflow-wrap: break-word }
.number { text-align: right }
td.number { white-space: nowrap }
svg { min-width: 30rem }
svg text { fill: currentColor; opacity: .7; font-size: 12px }
svg line { stroke: #8884 }
svg path { fill: var(--accent); fill-opacity: .15 }
svg polyline { fill: none; stroke: var(--accent); stroke-width: 2 }
section { break-inside: avoid }
"""


def render_savings(clusters: Sequence[ClusterSavings], date: str) -> str:
    overview = _table(summary(clusters)) if len(clusters) > 1 else ""
    title = escape(f"What moksu would save on {', '.join(cluster.name for cluster in clusters)}")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>Node costs with moksu, worked out on {escape(date)}</h1>
{overview}
{"".join(map(_article, clusters))}
</body>
</html>
"""


def _article(cluster: ClusterSavings) -> str:
    tiles = {
        "Now, a month": monthly(cluster.current_hourly_cost, cluster),
        "Settled, a month": monthly(cluster.settled_hourly_cost, cluster),
        "Saving": monthly(cluster.hourly_saving, cluster),
        "Nodes": f"{cluster.current_nodes:,} → {cluster.settled_nodes:,}",
    }
    cards = "".join(
        f'<div class="{"saving" if name == "Saving" and cluster.hourly_saving > 0 else ""}">'
        f"<dt>{name}</dt><dd>{value}</dd></div>"
        for name, value in tiles.items()
    )
    estimated = ["The prices are estimates, not this account's own."] * cluster.prices_estimated
    warnings = "".join(f'<p class="warning">{escape(text)}</p>' for text in (*doubts(cluster), *estimated))
    assumptions = "".join(f"<li>{escape(text)}</li>" for text in (METHOD, *cluster.assumptions))
    return f"""<article>
<p class="name">{escape(" · ".join(filter(None, (cluster.name, cluster.region))))}</p>
<h2>{escape(headline(cluster))}</h2>
<p>{escape(price_of_it(cluster))}</p>
{warnings}
<dl>{cards}</dl>
{_chart(cluster)}
{"".join(map(_table, tables(cluster)))}
<section><h3>How this was worked out</h3><ul>{assumptions}</ul></section>
</article>
"""


def _table(figures: Figures) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        kinds = (' class="number"' * (index in figures.numeric) for index in range(len(cells)))
        marked = (f"<{tag}{kind}>{escape(cell)}</{tag}>" for cell, kind in zip(cells, kinds, strict=True))
        return f"<tr>{''.join(marked)}</tr>\n"

    body = row(figures.columns, "th") * bool(figures.rows) + "".join(
        row(cells, "td") for cells in figures.rows
    )
    notes = "".join(f'<p class="note">{escape(note)}</p>' for note in figures.notes)
    return f'<section><h3>{figures.title}</h3><div class="scroll"><table>\n{body}</table></div>{notes}</section>\n'


def _chart(cluster: ClusterSavings) -> str:
    highest, seconds = max(point.hourly_cost for point in cluster.bill), cluster.seconds_to_settle
    if not (highest and seconds):
        return ""

    def x(moment: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * moment / (seconds * _AFTERMATH), 1)

    def y(hourly: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * hourly / highest, 1)

    ends = [*(x(point.seconds) for point in cluster.bill[1:]), _RIGHT]
    steps = zip(cluster.bill, ends, strict=True)
    line = " ".join(
        f"{x(point.seconds)},{y(point.hourly_cost)} {end},{y(point.hourly_cost)}" for point, end in steps
    )
    parts = []
    for hourly in (0, highest / 2, highest):
        parts.append(f'<line x1="{_LEFT}" x2="{_RIGHT}" y1="{y(hourly)}" y2="{y(hourly)}"/>')
        parts.append(
            f'<text x="{_LEFT - 8}" y="{y(hourly) + 4}" text-anchor="end">{monthly(hourly, cluster)}</text>'
        )
    for moment, text in ((0, "now"), (seconds, span(seconds))):
        parts.append(f'<text x="{x(moment)}" y="{_HEIGHT - 8}" text-anchor="middle">{text}</text>')
    parts.append(f'<path d="M{_LEFT},{_BOTTOM} {line} {_RIGHT},{_BOTTOM}Z"/><polyline points="{line}"/>')
    return (
        '<section><h3>The monthly rate on the way</h3><div class="scroll">'
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="The bill over time">{"".join(parts)}</svg></div>'
        '<p class="note">A replacement is paid for before the node that it replaces has gone.</p></section>'
    )
