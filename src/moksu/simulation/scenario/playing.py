"""Plays one variant of a scenario: a warm-up that is not measured, and then the timeline."""

from collections.abc import Callable, Iterable
from itertools import takewhile

from moksu.kube.errors import ApiError
from moksu.manifests.document import Document, Warn
from moksu.simulation.cluster import SimulatedCluster, simulate
from moksu.simulation.scenario.actions import SetReplicas
from moksu.simulation.scenario.loading import Run, Scenario
from moksu.simulation.scenario.meter import Meter, Result
from moksu.simulation.scenario.timeline import Timed
from moksu.simulation.virtual_time import START

WARM_UP_SECONDS = 1800
INTERVALS = 288

_EVENTS_KEPT = 500
_APPLIED_FIRST = ("Namespace", "PriorityClass", "RuntimeClass", "LimitRange")


def play(scenario: Scenario, run: Run, warn: Warn, progress: Callable[[float], None]) -> Result:
    """`progress` is told the share of the timeline that has been played."""

    async def main(cluster: SimulatedCluster) -> Result:
        _set_timings(cluster, scenario)
        edited = run.start.restore(cluster, warn) if run.start else run.documents
        meter = Meter(cluster)
        cluster.start_controller()
        for document in sorted(edited, key=lambda document: document.kind not in _APPLIED_FIRST):
            _apply(cluster, document)
        if run.start is None:
            await _warm_up(cluster, scenario, run)
        meter.reset()
        cluster.spawn(_perform(cluster, run.timeline.actions(scenario.seed)))
        for interval in range(1, INTERVALS + 1):
            await cluster.advance(scenario.seconds / INTERVALS)
            meter.close_interval()
            cluster.server.compact()  # as etcd does, or old versions of every object would pile up
            progress(interval / INTERVALS)
        for workload, reason in _stuck(cluster).items():
            warn(f"{run.name}: at the end, {workload} has pods with no node: {reason}")
        return meter.result(run.name)

    return simulate(
        main,
        catalog=scenario.catalog,
        settings=run.settings,
        seed=scenario.seed,
        start=run.start.now if run.start else START - WARM_UP_SECONDS,
        start_controller=False,
        events_kept=_EVENTS_KEPT,
    )


def _set_timings(cluster: SimulatedCluster, scenario: Scenario) -> None:
    cluster.cloud.boot_delay = scenario.node_startup
    # The daemons that lift startup taints do not really run here.
    cluster.set_faults(
        pod_ready_seconds=scenario.pod_startup,
        pod_stop_seconds=scenario.pod_shutdown,
        startup_taint_seconds=scenario.pod_startup,
    )


async def _warm_up(cluster: SimulatedCluster, scenario: Scenario, run: Run) -> None:
    for _, action in takewhile(lambda timed: timed[0] == 0, run.timeline.actions(scenario.seed)):
        if isinstance(action, SetReplicas):
            await action.perform(cluster)
    await cluster.advance(WARM_UP_SECONDS)


def _apply(cluster: SimulatedCluster, document: Document) -> None:
    if cluster.server.table_of_kind(document.api_version, document.kind) is None:
        return
    # What a dump says of the cluster that it came from is not true of this one.
    written = document.body.get("metadata") or {}
    metadata = {
        key: written.get(key) for key in ("name", "generateName", "namespace", "labels", "annotations")
    }
    manifest = {**document.body, "metadata": metadata}
    if document.kind == "Pod":
        manifest["spec"] = {**manifest["spec"], "nodeName": None}
    try:
        cluster.apply(manifest)
    except ApiError as error:
        raise document.error((), error.message) from None


async def _perform(cluster: SimulatedCluster, actions: Iterable[Timed]) -> None:
    started = cluster.elapsed
    for moment, action in actions:
        await cluster.advance(started + moment - cluster.elapsed)
        cluster.spawn(action.perform(cluster))


def _stuck(cluster: SimulatedCluster) -> dict[str, str]:
    """By workload, why the controller buys nothing for its pods."""
    reasons = {event.involved_object.uid: event.message for event in cluster.events("FailedScheduling")}
    return {
        pod.workload: reasons[pod.uid] for pod in cluster.pods() if not pod.node_name and pod.uid in reasons
    }
