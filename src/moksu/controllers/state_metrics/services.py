"""The gauges of replicated services that one failure would take down."""

from collections.abc import Iterator

from moksu.api.exposure import ReplicaCounter
from moksu.kube.metrics import ScrapedGauge, label_text
from moksu.planning.snapshot import Snapshot

SERVICES = ScrapedGauge("moksu_replicated_services", "Workloads with several replicas, Jobs aside.")
EXPOSED = ScrapedGauge(
    "moksu_exposed_services",
    "Replicated services whose ready replicas share one `node`, or one `zone`.",
    ("failure_domain",),
)
EXPOSED_WORKLOAD = ScrapedGauge(
    "moksu_exposed_service_replicas",
    "The replicas of a service that would go down with one `node`, or one `zone`.",
    ("namespace", "workload", "failure_domain"),
)


def lines(snapshot: Snapshot, *, by_workload: bool) -> Iterator[str]:
    counter = ReplicaCounter()
    for pod in snapshot.pods():
        counter.add_running(pod, snapshot.nodes)
        yield ""
    exposure = counter.exposure()
    by_domain = {"node": exposure.on_one_node, "zone": exposure.in_one_zone}
    yield from SERVICES.lines([("", exposure.services)])
    yield from EXPOSED.lines(
        (label_text([("failure_domain", domain)]), len(services)) for domain, services in by_domain.items()
    )
    if by_workload:
        # Two kinds of workload may share a name, and a series may appear only once.
        replicas = {
            _labels(service.workload, domain): service.replicas
            for domain, services in by_domain.items()
            for service in services
        }
        yield from EXPOSED_WORKLOAD.lines(replicas.items())


def _labels(workload: str, domain: str) -> str:
    namespace, _, name = workload.partition("/")
    return label_text([("namespace", namespace), ("workload", name), ("failure_domain", domain)])
