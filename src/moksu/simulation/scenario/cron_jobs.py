"""CronJobs, which start Jobs on their schedule for as long as a scenario plays."""

import math
from dataclasses import dataclass
from datetime import UTC

from moksu.api.errors import InputError
from moksu.api.fields import lookup
from moksu.api.model import Json, without_nulls
from moksu.api.resources import JOBS
from moksu.api.schedule import Window, parse_schedule, parse_time_zone
from moksu.kube.errors import ApiError
from moksu.manifests.document import Document
from moksu.manifests.loading import decode_all
from moksu.providers.simulated.kubelet import RUN_FOR
from moksu.simulation.apiserver.storage import merge
from moksu.simulation.cluster import SimulatedCluster

_OWNER_LABEL = "simulated.moksu.sh/cronjob"


@dataclass(frozen=True)
class RunCronJob:
    document: Document
    starts: Window
    job: Json

    async def perform(self, cluster: SimulatedCluster) -> None:
        policy = lookup(self.document.body, "spec", "concurrencyPolicy")
        due = self.starts.next_change(cluster.clock.now() - 1)
        while due < math.inf:
            await cluster.advance(due - cluster.clock.now())
            if policy == "Forbid":
                # Kubernetes starts the run that it has missed once the last one ends.
                await cluster.until(lambda: not self._running(cluster), math.inf)
            elif policy == "Replace":
                for key in self._running(cluster):
                    cluster.delete(JOBS, key)
            try:
                cluster.apply(self.job)
            except ApiError as error:
                raise self.document.error((), error.message) from None
            due = self.starts.next_change(max(due, cluster.clock.now()))

    def _running(self, cluster: SimulatedCluster) -> list[str]:
        jobs = cluster.objects(JOBS, f"{_OWNER_LABEL}={self.document.name}")
        return [job.key for job in jobs if job.namespace == (self.document.namespace or "default")]


def cron_job_of(document: Document, run_seconds: float) -> RunCronJob | None:
    """None for one that is suspended. `run_seconds` is for pods that do not say how long they run."""
    spec = without_nulls(document.body).get("spec")
    if lookup(spec, "suspend"):
        return None
    try:
        schedule = parse_schedule(str(lookup(spec, "schedule") or ""))
        zone = parse_time_zone(str(name)) if (name := lookup(spec, "timeZone")) else UTC
    except InputError as error:
        raise document.error(("spec",), str(error)) from None
    written = lookup(spec, "jobTemplate", "spec")
    if not isinstance(written, dict) or not isinstance(lookup(written, "template", "spec"), dict):
        raise document.error(("spec", "jobTemplate"), "needs a spec with a pod template")
    lasting = {"template": {"metadata": {"annotations": {RUN_FOR: f"{run_seconds:f}s"}}}}
    job = {
        "apiVersion": JOBS.api_version,
        "kind": JOBS.kind,
        "metadata": {
            "generateName": f"{document.name}-",
            "namespace": document.namespace or "default",
            "labels": {_OWNER_LABEL: document.name},
        },
        "spec": merge(lasting, written) | {"ttlSecondsAfterFinished": 0},
    }
    decode_all([document.converted(job, {("spec",): ("spec", "jobTemplate", "spec")})], lambda _: None)
    return RunCronJob(document, Window(schedule, 0, zone), job)
