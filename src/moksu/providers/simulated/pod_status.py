"""The statuses that a kubelet reports for a pod, as merge patches."""

from moksu.api.model import Json
from moksu.api.pod import Pod
from moksu.api.podspec import Container
from moksu.api.timestamps import format_timestamp
from moksu.providers.simulated.admission import KubeletRejection


def running(pod: Pod, now: float, *, ready: bool) -> Json:
    started = format_timestamp(pod.start_time.timestamp() if pod.start_time else now)
    state = {"running": {"startedAt": started}}
    status = {
        "phase": "Running",
        "startTime": started,
        "conditions": _conditions(started, now, ready=ready),
        "containerStatuses": [_container(each, state, ready=ready) for each in pod.spec.containers],
    }
    if pod.spec.init_containers:
        status["initContainerStatuses"] = [
            _container(each, state if each.is_sidecar else _exited(0), ready=True)
            for each in pod.spec.init_containers
        ]
    return {"status": status}


def succeeded(pod: Pod, now: float) -> Json:
    started = format_timestamp(pod.start_time.timestamp() if pod.start_time else now)
    return {
        "status": {
            "phase": "Succeeded",
            "conditions": _conditions(started, now, ready=False),
            "containerStatuses": [_container(each, _exited(0), ready=False) for each in pod.spec.containers],
        }
    }


def stopped() -> Json:
    """Leaves the conditions alone, since a Job's failure policy reads the one that an eviction adds."""
    return {"status": {"phase": "Failed"}}


def rejected(rejection: KubeletRejection) -> Json:
    message = f"Pod was rejected: {rejection.message}"
    return {"status": {"phase": "Failed", "reason": rejection.reason, "message": message}}


def _conditions(started: str, now: float, *, ready: bool) -> list[Json]:
    since_start = {"status": "True", "lastTransitionTime": started}
    readiness = {"status": str(ready), "lastTransitionTime": format_timestamp(now)}
    return [
        {"type": "PodScheduled", **since_start},
        {"type": "Initialized", **since_start},
        {"type": "ContainersReady", **readiness},
        {"type": "Ready", **readiness},
    ]


def _container(container: Container, state: Json, *, ready: bool) -> Json:
    return {"name": container.name, "state": state, "ready": ready, "started": "running" in state}


def _exited(code: int) -> Json:
    return {"terminated": {"exitCode": code, "reason": "Completed"}}
