"""The gauges of pools and of the whole cluster: few series, whatever the cluster's size."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from moksu.api import labels
from moksu.api.errors import InputError
from moksu.api.quantity import Quantity, Resources, parse_resources
from moksu.controllers.state_metrics.nodes import Load, by_resource, resource_label
from moksu.kube.metrics import ScrapedGauge, label_text
from moksu.planning.snapshot import Snapshot

_BY_RESOURCE = ("nodepool", "resource_type")
_BOUGHT_AS = {
    "nodepool": labels.NODE_POOL,
    "capacity_type": labels.CAPACITY_TYPE,
    "instance_type": labels.INSTANCE_TYPE,
    "zone": labels.ZONE,
}

USAGE = ScrapedGauge("karpenter_nodepools_usage", "The capacity of a pool's nodes.", _BY_RESOURCE)
LIMIT = ScrapedGauge("karpenter_nodepools_limit", "A pool's limits.", _BY_RESOURCE)
POOL_COST = ScrapedGauge(
    "karpenter_nodepools_cost_total", "Dollars an hour for a pool's nodes.", ("nodepool",)
)
UTILIZATION = ScrapedGauge(
    "karpenter_cluster_utilization_percent",
    "Requests against allocatable, over all nodes.",
    ("resource_type",),
)
ALLOCATABLE = ScrapedGauge("moksu_nodepool_allocatable", "What a pool's nodes offer to pods.", _BY_RESOURCE)
REQUESTS = ScrapedGauge("moksu_nodepool_requests", "What the pods on a pool's nodes request.", _BY_RESOURCE)
NODES = ScrapedGauge("moksu_nodes", "Launched nodes, until their instances have ended.", tuple(_BOUGHT_AS))
COST = ScrapedGauge(
    "moksu_hourly_cost_dollars", "What those nodes cost an hour, at the prices known.", tuple(_BOUGHT_AS)
)
UNPRICED = ScrapedGauge("moksu_unpriced_nodes", "Nodes that the costs leave out, having no known price.")


def lines(snapshot: Snapshot, loads: Sequence[Load]) -> Iterator[str]:
    pools = snapshot.pools.items()
    yield from _by_pool(USAGE, {name: _readable(pool.status.resources) for name, pool in pools})
    yield from _by_pool(LIMIT, {name: _readable(pool.spec.limits) for name, pool in pools})
    yield from _utilization(loads)
    yield from _costs(snapshot)


def _readable(quantities: Mapping[str, Quantity]) -> Resources:
    """One pool's mistake must not fail the scrape; its conditions report it."""
    with suppress(InputError):
        return parse_resources(quantities)
    return {}


def _by_pool(gauge: ScrapedGauge, amounts: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    named = ((label_text([("nodepool", pool)]), own) for pool, own in amounts.items() if pool)
    return gauge.lines(each for text, own in named for each in by_resource(text, own))


def _utilization(loads: Sequence[Load]) -> Iterator[str]:
    offered: dict[str, Counter[str]] = defaultdict(Counter)
    requested: dict[str, Counter[str]] = defaultdict(Counter)
    for load in loads:
        pool = load.node.labels.get(labels.NODE_POOL, "")
        offered[pool].update(load.allocatable)
        requested[pool].update(load.requests)
        yield ""
    yield from _by_pool(ALLOCATABLE, offered)
    yield from _by_pool(REQUESTS, requested)
    room, used = sum(offered.values(), Counter[str]()), sum(requested.values(), Counter[str]())
    yield from UTILIZATION.lines(
        (resource_label(name), 100 * used[name] / most) for name, most in room.items()
    )


def _costs(snapshot: Snapshot) -> Iterator[str]:
    counts: Counter[str] = Counter()
    costs: dict[str, float] = defaultdict(float)
    by_pool = dict.fromkeys(snapshot.pools, 0.0)
    unpriced = 0
    for claim in snapshot.claims.values():
        if claim.provider_id:
            text = label_text((name, claim.labels.get(key, "")) for name, key in _BOUGHT_AS.items())
            price = snapshot.price_of(claim)
            counts[text] += 1
            costs[text] += price or 0.0
            unpriced += price is None
            if claim.pool_name in by_pool:
                by_pool[claim.pool_name] += price or 0.0
        yield ""
    yield from NODES.lines(counts.items())
    if snapshot.relative_prices:
        return
    yield from COST.lines((text, round(cost, 9)) for text, cost in costs.items())
    yield from POOL_COST.lines(
        (label_text([("nodepool", pool)]), round(cost, 9)) for pool, cost in by_pool.items()
    )
    yield from UNPRICED.lines([("", unpriced)])
