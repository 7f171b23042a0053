"""The figures as the sentences and tables that the terminal and the page share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from moksu.api.text import count, listing
from moksu.catalog.types import HOURS_A_MONTH
from moksu.savings.report import ClusterSavings, Concentration
from moksu.savings.settling import PENDING_PODS, UNDER_WAY
from moksu.savings.takeover import NODE_GROUP
from moksu.savings.usage import Use

METHOD = (
    "The real controllers were played on a copy of the cluster, with its load held still. "
    "A month is 730 hours of instances, without storage, traffic or discounts."
)

_CAUSES = {
    "Empty": "Removing empty nodes",
    "Underutilized": "Packing pods onto cheaper nodes",
    "Drifted": "Replacing drifted nodes",
    "Returning": "Returning to spot, or to a preferred pool",
    NODE_GROUP: "Moving from node groups to pools",
    PENDING_PODS: "Buying nodes for pods that wait now",
    UNDER_WAY: "Nodes that are leaving already",
}
_MOST_NAMES = 5
_MOST_BLOCKERS = 12


@dataclass(frozen=True)
class Figures:
    title: str
    columns: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    numeric: tuple[int, ...]
    """The indexes of the columns that hold numbers."""
    notes: Sequence[str] = ()


def monthly(hourly: float, cluster: ClusterSavings) -> str:
    """Relative prices rank types and are no money, so they are shown as shares of the present bill."""
    if cluster.prices_relative:
        return f"{hourly / (cluster.current_hourly_cost or 1):.0%}"
    amount = round(hourly * HOURS_A_MONTH)
    return f"-${-amount:,}" if amount < 0 else f"${amount:,}"


def span(seconds: float) -> str:
    """In words, since beside a monthly bill "3m" reads as months."""
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return count(round(seconds / length), unit)
    return count(round(seconds), "second")


def headline(cluster: ClusterSavings) -> str:
    saving, current = cluster.hourly_saving, cluster.current_hourly_cost
    if not round(saving * HOURS_A_MONTH, 2):
        return "moksu would leave the bill as it is."
    verb = "save" if saving > 0 else "add"
    share = f"{abs(saving) / current:.0%} of the bill" if current else "the whole bill"
    if cluster.prices_relative:
        return f"moksu would {verb} {share}."
    return f"moksu would {verb} {monthly(abs(saving), cluster)} a month, {share}."


def price_of_it(cluster: ClusterSavings) -> str:
    if not cluster.seconds_to_settle:
        return "No pod would restart."
    restarts = f"{cluster.pods_restarted:,} restart{'' if cluster.pods_restarted == 1 else 's'}"
    return f"It takes {span(cluster.seconds_to_settle)}, and {restarts} among {count(cluster.pods, 'pod')}."


def doubts(cluster: ClusterSavings) -> Iterator[str]:
    """What makes the headline less than true, and so stands beside it."""
    if not cluster.settled:
        yield "Moves were still left when the play ended, so the figures are those of that moment."
    if (stranded := cluster.settled_pending_pods - cluster.current_pending_pods) > 0:
        yield f"At the end, {count(stranded, 'more pod')} had no node, so the settled bill is too low."


def summary(clusters: Sequence[ClusterSavings]) -> Figures:
    rows = [
        (
            cluster.name,
            *(
                monthly(cost, cluster)
                for cost in _three(cluster.current_hourly_cost, cluster.settled_hourly_cost)
            ),
            f"{cluster.pods_restarted:,}",
        )
        for cluster in clusters
    ]
    if not any(cluster.prices_relative for cluster in clusters):
        current = sum(cluster.current_hourly_cost for cluster in clusters)
        settled = sum(cluster.settled_hourly_cost for cluster in clusters)
        totals = (monthly(cost, clusters[0]) for cost in _three(current, settled))
        rows.append(("Together", *totals, f"{sum(cluster.pods_restarted for cluster in clusters):,}"))
    return Figures(
        "All clusters, a month", ("Cluster", "Now", "Settled", "Saving", "Restarts"), rows, (1, 2, 3, 4)
    )


def tables(cluster: ClusterSavings) -> Iterator[Figures]:
    for figures in (_pools, _causes, _risk, _blockers, _options, _usage):
        if (table := figures(cluster)).rows or table.notes:
            yield table


def _three(current: float, settled: float) -> tuple[float, float, float]:
    return current, settled, current - settled


def _pools(cluster: ClusterSavings) -> Figures:
    def row(name: str, nodes: tuple[int, int], current: float, settled: float) -> tuple[str, ...]:
        return (
            name,
            *(f"{number:,}" for number in nodes),
            *(monthly(cost, cluster) for cost in _three(current, settled)),
        )

    rows = [
        row(
            pool.name,
            (pool.current_nodes, pool.settled_nodes),
            pool.current_hourly_cost,
            pool.settled_hourly_cost,
        )
        for pool in cluster.pools
    ]
    if len(rows) > 1:
        nodes = (cluster.current_nodes, cluster.settled_nodes)
        rows.append(row("Together", nodes, cluster.current_hourly_cost, cluster.settled_hourly_cost))
    columns = ("Pool", "Nodes now", "Nodes settled", "Now", "Settled", "Saving")
    return Figures("The bill, a month", columns, rows, (1, 2, 3, 4, 5))


def _causes(cluster: ClusterSavings) -> Figures:
    rows = [
        (_CAUSES.get(part.cause, part.cause), monthly(part.hourly_saving, cluster)) for part in cluster.causes
    ]
    return Figures("Where the saving comes from", ("Cause", "A month"), rows, (1,))


def _risk(cluster: ClusterSavings) -> Figures:
    before, after = cluster.current_exposure, cluster.settled_exposure

    def share(services: list[str], among: Concentration) -> str:
        return f"{len(services):,} of {among.services:,}"

    rows = [
        (
            "Replicated services on one node",
            share(before.on_one_node, before),
            share(after.on_one_node, after),
        ),
        (
            "Replicated services in one zone",
            share(before.in_one_zone, before),
            share(after.in_one_zone, after),
        ),
    ]
    if cluster.current_pending_pods or cluster.settled_pending_pods:
        rows.append(
            ("Pods with no node", f"{cluster.current_pending_pods:,}", f"{cluster.settled_pending_pods:,}")
        )
    newly = {
        "on one node": sorted(set(after.on_one_node) - set(before.on_one_node)),
        "in one zone": sorted(set(after.in_one_zone) - set(before.in_one_zone)),
    }
    notes = [f"Newly {where}: {listing(names, _MOST_NAMES)}." for where, names in newly.items() if names]
    if down := cluster.minutes_down:
        notes.append(
            f"On the way, {count(len(down), 'service')} had no ready replica, for up to "
            f"{span(round(max(down.values()) * 60))}: {listing(list(down), _MOST_NAMES)}."
        )
    elif cluster.pods_restarted:
        notes.append("On the way, every service kept a ready replica.")
    return Figures("The risk", ("", "Now", "Settled"), rows, (1, 2), notes)


def _blockers(cluster: ClusterSavings) -> Figures:
    rows = [
        (
            blocker.message,
            f"{blocker.nodes:,}",
            "not tried" if blocker.hourly_cost is None else monthly(blocker.hourly_cost, cluster),
        )
        for blocker in cluster.blockers[:_MOST_BLOCKERS]
    ]
    notes = ["Each is priced by planning without it alone, so the figures do not add up."] * (len(rows) > 1)
    if (more := len(cluster.blockers) - len(rows)) > 0:
        notes.append(f"The JSON lists {more:,} more.")
    return Figures("What still keeps nodes", ("Blocker", "Nodes", "Costs a month"), rows, (1, 2), notes)


def _options(cluster: ClusterSavings) -> Figures:
    rows = [
        (option.change, monthly(option.hourly_saving, cluster), f"{option.pods_moved:,}", option.caveat)
        for option in cluster.options
        if option.hourly_saving > 0
    ]
    notes = ["Each is tried by itself on the settled cluster, so the figures do not add up."] * (
        len(rows) > 1
    )
    if idle := [option.change for option in cluster.options if option.hourly_saving <= 0]:
        notes.append(f"Tried, and no cheaper: {'; '.join(idle)}.")
    return Figures(
        "What else would pay", ("Change", "Saves a month", "Pods moved", "But"), rows, (1, 2), notes
    )


def _usage(cluster: ClusterSavings) -> Figures:
    def row(name: str, use: Use) -> tuple[str, ...]:
        amounts = (use.cpu_requested, use.cpu_used, use.memory_requested_gib, use.memory_used_gib)
        return name, *(f"{amount:,.1f}" for amount in amounts)

    rows, notes = [], []
    if usage := cluster.usage:
        rows = [*(row(use.name, use) for use in usage.workloads), row("All measured pods", usage.total)]
        pairs = {
            "CPU": (usage.total.cpu_requested, usage.total.cpu_used),
            "memory": (usage.total.memory_requested_gib, usage.total.memory_used_gib),
        }
        ratios = [f"{asked / used:,.1f} times the {name}" for name, (asked, used) in pairs.items() if used]
        notes = [
            f"Pods request {' and '.join(ratios)} that they use. That is one reading, and no peak."
        ] * bool(ratios)
    columns = ("Workload", "CPUs requested", "CPUs used", "GiB requested", "GiB used")
    return Figures("Requests and use", columns, rows, (1, 2, 3, 4), notes)
