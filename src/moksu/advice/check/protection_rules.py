"""Rules on pods that lose something when they are evicted. Cluster Autoscaler spares some of these."""

import re
from collections.abc import Iterator

from moksu.advice.check.finding import Fault, rule
from moksu.advice.check.pod_sets import PodSet
from moksu.advice.check.runtime import LocalVolume
from moksu.advice.check.subject import Subject
from moksu.api.fields import lookup
from moksu.api.labels import DO_NOT_DISRUPT
from moksu.api.text import listing
from moksu.planning.model.pod_protection import SAFE_TO_EVICT

_LONG_JOB_MINUTES = 10
_SAFE_VOLUMES = f"{SAFE_TO_EVICT}-local-volumes"
_SCRATCH = re.compile(
    r"(?<![a-z])(te?mp(dir)?|scratch|caches?|logs?|run|shm|sock(et)?s?|pids?|certs?|tls|tokens?|secrets?"
    r"|conf(ig)?s?|plugins?|etc|dev|proc|sys)(?![a-z])"
)
_EVERY_FEW_MINUTES = re.compile(r"\*(/(\d{1,2}))?\s+\*\s")


def _exposed(subject: Subject) -> Iterator[PodSet]:
    """Those whose owner has said nothing about eviction, either way."""
    for each in subject.pod_sets:
        spoken = (
            each.annotations.get(SAFE_TO_EVICT) == "true" or each.annotations.get(DO_NOT_DISRUPT) == "false"
        )
        if not (spoken or each.is_hook or each.is_placeholder or subject.is_protected(each)):
            yield each


@rule(
    "bare-pod",
    "warning",
    "A pod has no controller and no protection",
    why="Nothing makes it again after an eviction. Cluster Autoscaler keeps such a pod's node; moksu, like "
    "Karpenter, does not.",
    remedy=f'Run it from a Deployment or Job, or annotate it with `{DO_NOT_DISRUPT}: "true"`.',
    details=f'Helm and Argo CD hooks, and pods marked `{DO_NOT_DISRUPT}: "false"` or safe to evict, are left alone.',
)
def bare_pod(subject: Subject) -> Iterator[Fault]:
    for each in _exposed(subject):
        if each.kind == "Pod":
            fix = each.annotate(DO_NOT_DISRUPT, "true", "Give it a controller, or keep its node.", safe=True)
            yield Fault(each.document, (), "has no controller, so an eviction ends it for good", fix)


@rule(
    "local-storage",
    "warning",
    "A pod keeps data on its node and has no protection",
    why="The data goes with the node. Cluster Autoscaler keeps such a pod's node; moksu, like Karpenter, does not.",
    remedy=f'Use a persistent volume, or annotate the pods with `{DO_NOT_DISRUPT}`: `"true"` to keep the node, '
    '`"false"` if the data can go.',
    details="Volumes that are in memory, read-only, filled by an init container, marked safe to evict, or named or "
    "mounted as scratch space (`tmp`, `cache`, `logs`, `run` and the like) do not count.",
)
def local_storage(subject: Subject) -> Iterator[Fault]:
    for each in _exposed(subject):
        kept = [(n, volume) for n, volume in enumerate(each.runtime.volumes) if _holds_data(each, volume)]
        if kept and each.replicated:
            names = listing(f"{v.name} ({'hostPath' if v.host_path else 'emptyDir'})" for _, v in kept)
            fix = each.annotate(DO_NOT_DISRUPT, "true", 'Keep its node, or write "false" if the data can go.')
            yield Fault(
                each.document, each.path("volumes", kept[0][0]), f"loses {names} when it is evicted", fix
            )


def _holds_data(pod_set: PodSet, volume: LocalVolume) -> bool:
    if volume.name in map(str.strip, pod_set.annotations.get(_SAFE_VOLUMES, "").split(",")):
        return False
    # A StatefulSet's claim template replaces the volume of the same name.
    claims = lookup(pod_set.document.body, "spec", "volumeClaimTemplates")
    if isinstance(claims, list) and any(lookup(claim, "metadata", "name") == volume.name for claim in claims):
        return False
    runtime = pod_set.runtime
    if volume.empty_dir:
        prepared = (mount.name for process in runtime.init_containers for mount in process.volume_mounts)
        if volume.empty_dir.medium or volume.name in prepared:
            return False
    elif volume.host_path is None or volume.host_path.type.endswith(("Socket", "Device")):
        return False
    mounts = [m for process in runtime.containers for m in process.volume_mounts if m.name == volume.name]
    if mounts and all(mount.read_only or _SCRATCH.search(mount.mount_path.lower()) for mount in mounts):
        return False
    return not _SCRATCH.search(volume.name)


@rule(
    "long-job",
    "warning",
    "A Job that may run for long has no protection",
    why="An evicted Job starts again from the beginning, and the eviction counts against its `backoffLimit`.",
    remedy=f'Annotate its pods with `{DO_NOT_DISRUPT}: "true"`.',
    details=f"Long means that its `activeDeadlineSeconds`, or its time so far, is over {_LONG_JOB_MINUTES} minutes. "
    "Info where neither is known. Hooks, and CronJobs that start more often than that, are left alone.",
)
def long_job(subject: Subject) -> Iterator[Fault]:
    long = _LONG_JOB_MINUTES * 60
    for each in _exposed(subject):
        if not each.is_job or subject.budgets_of[each]:
            continue
        stated = lookup(each.document.body, *each.template[:-1], "activeDeadlineSeconds")
        deadlines = [n for n in (stated, each.runtime.active_deadline_seconds) if isinstance(n, int)]
        ran = max(
            (subject.now - pod.start_time.timestamp() for pod in each.pods if pod.start_time), default=0
        )
        fix = each.annotate(DO_NOT_DISRUPT, "true", "Keep its node until it ends.", safe=True)
        if ran > long and subject.from_cluster:
            yield Fault(each.document, each.template, f"has run for {ran / 60:.0f} minutes unprotected", fix)
        elif deadlines and min(deadlines) > long:
            message = f"may run for {min(deadlines) / 60:.0f} minutes unprotected"
            yield Fault(each.document, each.template, message, fix)
        elif not deadlines and not _starts_often(each):
            yield Fault(each.document, each.template, "has no deadline, and is unprotected", fix, "info")


def _starts_often(pod_set: PodSet) -> bool:
    often = _EVERY_FEW_MINUTES.match(str(lookup(pod_set.document.body, "spec", "schedule")))
    return often is not None and int(often[2] or 1) <= _LONG_JOB_MINUTES
