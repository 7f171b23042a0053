"""Rules on whether a workload keeps serving while its pods move."""

import math
from collections.abc import Iterator

from moksu.advice.check.addons import is_coredns, is_data_store
from moksu.advice.check.finding import Fault, rule
from moksu.advice.check.fixes import Fix, patch
from moksu.advice.check.pod_sets import PodSet
from moksu.advice.check.subject import Subject
from moksu.api import labels
from moksu.api.fields import lookup
from moksu.api.model import Json, to_json
from moksu.planning.model.host_ports import host_ports
from moksu.planning.model.policy import SURGE

_SLOW_START_SECONDS = 30
_VERY_QUICK_START_SECONDS = 10
_DEFAULT_GRACE_SECONDS = 30
_HOOK_SECONDS = 15
_SHUTDOWN_SECONDS = 15
_HANDLERS = ("exec", "httpGet", "tcpSocket", "grpc")


@rule(
    "single-replica",
    "warning",
    "A workload runs one replica",
    why="Each time its node is replaced, it is down until the new pod is ready.",
    remedy=f"Run two replicas. Or, if two copies may overlap briefly, annotate a Deployment with `{SURGE}`.",
    details="An autoscaler's minimum counts as the number of replicas. Pods that are protected from disruption, "
    "or that surge, are left alone.",
)
def single_replica(subject: Subject) -> Iterator[Fault]:
    for each in subject.services:
        if not each.replicas or each.fewest > 1 or subject.is_protected(each) or _surges(subject, each):
            continue
        if each.autoscaled:
            fix = Fix("Raise its autoscaler's minimum.", code="spec:\n  minReplicas: 2")
            yield Fault(each.document, (), "its autoscaler lets it run with one replica", fix)
        else:
            other = (
                f', or annotate it with {SURGE}: "true"'
                if _can_surge(subject, each) and not is_data_store(each)
                else ""
            )
            fix = patch(
                each.document, ("spec",), {"replicas": 2}, f"If it can run twice, add a replica{other}."
            )
            yield Fault(each.document, ("spec", "replicas"), "has one replica", fix)


def _can_surge(subject: Subject, pod_set: PodSet) -> bool:
    recreated = lookup(pod_set.document.body, "spec", "strategy", "type") == "Recreate"
    return pod_set.kind == "Deployment" and subject.settings.disruption.surge and not recreated


def _surges(subject: Subject, pod_set: PodSet) -> bool:
    asked = pod_set.annotations.get(SURGE) or lookup(pod_set.document.body, "metadata", "annotations", SURGE)
    pools = subject.snapshot.pools.values()
    pools_surge = bool(pools) and all(pool.annotations.get(SURGE) == "true" for pool in pools)
    return _can_surge(subject, pod_set) and (asked == "true" if asked else pools_surge)


@rule(
    "no-spread",
    "warning",
    "Nothing keeps a workload's replicas apart",
    why="moksu spreads replicas unasked only as far as `--spread-max-cost` allows. Beyond that they may share one "
    "node or zone, and be lost with it.",
    remedy="Add topology spread constraints over zones and hosts.",
    details="Any spread constraint, pod anti-affinity or host port satisfies it.",
)
def no_spread(subject: Subject) -> Iterator[Fault]:
    for each in subject.services:
        spec, apart = each.spec, each.spec.affinity.pod_anti_affinity
        if each.replicas < 2 or spec.topology_spread_constraints or apart.required or apart.preferred:
            continue
        if host_ports(spec):
            continue
        message = f"its {each.replicas} replicas may all share one node"
        yield Fault(each.document, each.path(), message, spread_fix(each, safe=True))


def spread_fix(pod_set: PodSet, *, safe: bool) -> Fix:
    selector = to_json(pod_set.selector)
    constraints = [
        {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector}
        for key in (labels.ZONE, labels.HOSTNAME)
    ]
    return pod_set.patch_spec({"topologySpreadConstraints": constraints}, "Spread the replicas.", safe=safe)


@rule(
    "no-readiness-probe",
    "warning",
    "No container has a readiness probe",
    why="A new pod counts as ready as soon as it starts. It gets traffic too early, and its PDB lets the next "
    "pod go before this one serves.",
    remedy="Add a readiness probe to the container that serves.",
    details="Info for pods that have no ports and are behind no Service. A startup probe or a readiness gate "
    "satisfies it.",
)
def no_readiness_probe(subject: Subject) -> Iterator[Fault]:
    for each in subject.services:
        runtime = each.runtime
        processes = (*runtime.containers, *runtime.init_containers)
        if not runtime.containers or runtime.readiness_gates:
            continue
        if any(process.readiness_probe or process.startup_probe for process in processes):
            continue
        index = _serving(each)
        container = each.spec.containers[index]
        port = container.ports[0].container_port if container.ports else 8080
        probe = _handler(each, index) or {"tcpSocket": {"port": port}}
        change = {"containers": [{"name": container.name, "readinessProbe": probe}]}
        fix = each.patch_spec(change, "Probe something that answers only once the pod can serve.")
        serves = container.ports or each in subject.behind
        message = f"container {container.name} has no readiness probe"
        yield Fault(each.document, each.path("containers", index), message, fix, None if serves else "info")


def _serving(pod_set: PodSet) -> int:
    return next((index for index, each in enumerate(pod_set.spec.containers) if each.ports), 0)


def _handler(pod_set: PodSet, index: int) -> Json:
    """What the container's liveness probe calls."""
    probe = pod_set.written("containers")[index].get("livenessProbe") or {}
    return {key: probe[key] for key in _HANDLERS if probe.get(key)}


@rule(
    "liveness-kills-slow-start",
    "warning",
    "A liveness probe can kill a container that is still starting",
    why="On a new node many pods start together, with cold caches. One that is killed for being slow restarts "
    "into the same crowd.",
    remedy="Add a startup probe, which holds the liveness probe back.",
    details=f"A warning if the probe gives up within {_VERY_QUICK_START_SECONDS} s, or before the readiness probe "
    f"begins. Info if within {_SLOW_START_SECONDS} s.",
)
def liveness_kills_slow_start(subject: Subject) -> Iterator[Fault]:
    for each in subject.services:
        for index, process in enumerate(each.runtime.containers):
            if process.liveness_probe is None or process.startup_probe:
                continue
            killed = process.liveness_probe.gives_up_after
            expected = process.readiness_probe.initial_delay_seconds if process.readiness_probe else 0
            if killed >= max(_SLOW_START_SECONDS, expected):
                continue
            message = f"container {process.name} is killed if it takes over {killed} s to start"
            if killed < expected:
                message += f", though its readiness probe waits {expected} s"
            handler = _handler(each, index)
            probe = handler | {"periodSeconds": 5, "failureThreshold": max(60, expected)}
            if timeout := each.written("containers")[index]["livenessProbe"].get("timeoutSeconds"):
                probe["timeoutSeconds"] = timeout
            change = {"containers": [{"name": process.name, "startupProbe": probe}]}
            fix = each.patch_spec(change, "Give it time to start.", safe=bool(handler))
            likely = killed < expected or killed <= _VERY_QUICK_START_SECONDS
            path = each.path("containers", index, "livenessProbe")
            yield Fault(each.document, path, message, fix, None if likely else "info")


@rule(
    "no-prestop-hook",
    "warning",
    "Pods behind a Service have no preStop hook",
    why="A pod gets SIGTERM before proxies and load balancers have dropped it, so requests fail during each "
    "eviction.",
    remedy="Sleep in a preStop hook. Silence the rule if the program itself keeps serving after SIGTERM.",
    details="It helps only where another replica can take the requests, so a workload that neither has a second nor "
    "surges is left alone. So are databases and brokers, whose clients keep connections open; headless Services; those "
    "only for metrics; and CoreDNS, which has `lameduck`.",
)
def no_prestop_hook(subject: Subject) -> Iterator[Fault]:
    for each in subject.services:
        processes = each.runtime.containers
        if each not in subject.behind or not processes or is_coredns(each) or is_data_store(each):
            continue
        if each.replicas < 2 and not each.autoscaled and not _surges(subject, each):
            continue
        if any(process.lifecycle.pre_stop for process in processes):
            continue
        index = _serving(each)
        hook = {"preStop": {"sleep": {"seconds": _HOOK_SECONDS}}}
        grace = each.spec.termination_grace_period_seconds or _DEFAULT_GRACE_SECONDS
        change = {
            "terminationGracePeriodSeconds": grace + _HOOK_SECONDS,
            "containers": [{"name": processes[index].name, "lifecycle": hook}],
        }
        fix = each.patch_spec(
            change, "Keep serving until traffic has stopped (Kubernetes 1.30 or later).", safe=True
        )
        message = f"is behind Service {subject.behind[each][0].name} and has no preStop hook"
        yield Fault(each.document, each.path("containers", index), message, fix)


@rule(
    "short-grace-period",
    "warning",
    "The grace period is zero, or no longer than the preStop hook",
    why="The hook and the shutdown share the grace period. When it ends the container is killed, with its work "
    "unfinished.",
    remedy="Set `terminationGracePeriodSeconds` to the hook's length plus the time to shut down.",
    details="A hook's length is that of its `sleep` action or commands.",
)
def short_grace_period(subject: Subject) -> Iterator[Fault]:
    for each in subject.pod_sets:
        grace = each.spec.termination_grace_period_seconds
        hooks = (process.lifecycle.pre_stop for process in each.runtime.containers)
        hook = max((hook.seconds for hook in hooks if hook), default=0)
        if grace > hook or each.is_placeholder:
            continue
        message = "has a grace period of zero, so it is killed at once"
        if grace:
            message = f"its grace period of {grace} s leaves no time after a preStop hook of {hook:g} s"
        enough = max(_DEFAULT_GRACE_SECONDS, math.ceil(hook) + _SHUTDOWN_SECONDS)
        fix = each.patch_spec(
            {"terminationGracePeriodSeconds": enough}, "Leave time to shut down.", safe=True
        )
        yield Fault(each.document, each.path("terminationGracePeriodSeconds"), message, fix)
