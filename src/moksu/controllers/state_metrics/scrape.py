"""Every gauge of the cluster's state, as the text of one scrape."""

from collections.abc import Iterator

from moksu.controllers.context import Context
from moksu.controllers.state_metrics import conditions, nodes, pods, pools, services
from moksu.kube.metrics import ScrapedGauge

NODE_COUNT = ScrapedGauge(
    "karpenter_cluster_state_node_count", "Nodes, and launched claims that have none yet."
)
SYNCED = ScrapedGauge(
    "karpenter_cluster_state_synced", "1 once the cluster has been read, while every watch works."
)
UNSYNCED_SECONDS = ScrapedGauge(
    "karpenter_cluster_state_unsynced_time_seconds", "How long scrapes have found the state not synced."
)


class StateGauges:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._unsynced_since: float | None = context.clock.now()

    def lines(self) -> Iterator[str]:
        """The caller may let the event loop run between any two items: each takes little work, some are empty."""
        context, now = self._context, self._context.clock.now()
        synced = context.cache.synced and not context.cache.errors
        self._unsynced_since = None if synced else self._unsynced_since or now
        yield from SYNCED.lines([("", int(synced))])
        yield from UNSYNCED_SECONDS.lines([("", now - (self._unsynced_since or now))])
        if not context.cache.synced:
            return
        snapshot, every_pod = context.snapshot(), context.cache.pods.frozen()
        coming = sum(
            1 for claim in snapshot.claims.values() if claim.provider_id and not snapshot.node_of(claim)
        )
        yield from NODE_COUNT.lines([("", len(snapshot.nodes) + coming)])
        loads = []
        for node in snapshot.nodes.values():
            loads.append(nodes.load_of(node, snapshot))
            yield ""
        yield from pools.lines(snapshot, loads)
        yield from pods.pending_lines(snapshot, now)
        by_kind = conditions.metrics_for(context.cache.class_kind)
        yield from conditions.POOLS.lines(snapshot.pools.values(), now)
        yield from by_kind.classes.lines(snapshot.node_classes.values(), now)
        in_detail = not context.settings.core.disable_cluster_state_observability
        yield from services.lines(snapshot, by_workload=in_detail)
        if in_detail:
            yield from by_kind.claims.lines(snapshot.claims.values(), now)
            yield from by_kind.nodes.lines(snapshot.nodes.values(), now)
            yield from nodes.lines(loads, now, context.cache.class_kind)
            yield from pods.state_lines(every_pod.values(), snapshot)
