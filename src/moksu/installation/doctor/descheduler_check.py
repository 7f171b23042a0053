"""Doctor's check of the descheduler."""

from collections.abc import AsyncIterator

from moksu.advice.descheduler import conflict_with, read_policies
from moksu.api import resources
from moksu.installation.doctor.subject import DoctorSubject, InstalledWorkload
from moksu.kube.client import Client
from moksu.kube.errors import Forbidden
from moksu.providers.findings import Finding, ok, warning

_CRON_JOBS = resources.untyped("batch/v1", "CronJob", "cronjobs", namespaced=True)


async def descheduler(subject: DoctorSubject) -> AsyncIterator[Finding]:
    workloads = [*subject.deployments, *await _periodic(subject.client)]
    policies = await read_policies(subject.client, (workload.manifest for workload in workloads))
    findings = [
        warning(f"the descheduler ({workload}) {conflict.message}", conflict.remedy)
        for workload in workloads
        if (conflict := conflict_with(workload.manifest, policies, subject.settings))
    ]
    for finding in findings or [ok("no descheduler is seen to act on moksu's taints")]:
        yield finding


async def _periodic(client: Client) -> list[InstalledWorkload]:
    """The controller may not list CronJobs, but it sees the pods that the descheduler's last runs have left."""
    try:
        manifests = await client.list_raw(_CRON_JOBS)
    except Forbidden:
        pods = await client.list_raw(resources.PODS, labels="app.kubernetes.io/name=descheduler")
        manifests = [pod for pod in pods if pod["spec"].get("restartPolicy") != "Always"][-1:]
    return list(map(InstalledWorkload, manifests))
