"""The parts of a pod's spec that say how it starts and stops. The planner has no use for them."""

import re
from typing import Any

import msgspec

from moksu.api.model import Model

_SLEEP = re.compile(r"(?:^|[\s;&|(/])sleep\s+(\d{1,9}(?:\.\d+)?)([smh]?)(?![\w.])")
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}


class Probe(Model):
    initial_delay_seconds: int = 0
    period_seconds: int = 10
    failure_threshold: int = 3

    @property
    def gives_up_after(self) -> int:
        """Seconds from the container's start to the last failure. Zero stands for a field's default."""
        return self.initial_delay_seconds + (self.period_seconds or 10) * ((self.failure_threshold or 3) - 1)


class Exec(Model):
    command: tuple[Any, ...] = ()


class Sleep(Model):
    seconds: int = 0


class Hook(Model):
    exec: Exec = Exec()
    sleep: Sleep = Sleep()

    @property
    def seconds(self) -> float:
        """How long it is seen to sleep. Whatever else it does takes longer."""
        script = " ".join(map(str, self.exec.command))
        slept = (float(amount) * _UNIT_SECONDS[unit] for amount, unit in _SLEEP.findall(script))
        return self.sleep.seconds + sum(slept)


class ContainerLifecycle(Model):
    pre_stop: Hook | None = None


class Mount(Model):
    name: str = ""
    mount_path: str = ""
    read_only: bool = False


class Process(Model):
    name: str = ""
    image: str = ""
    command: tuple[Any, ...] = ()
    args: tuple[Any, ...] = ()
    env: tuple[dict[str, Any], ...] = ()
    env_from: tuple[Any, ...] = ()
    readiness_probe: Probe | None = None
    liveness_probe: Probe | None = None
    startup_probe: Probe | None = None
    lifecycle: ContainerLifecycle = ContainerLifecycle()
    volume_mounts: tuple[Mount, ...] = ()

    @property
    def repository(self) -> str:
        """The image without its tag or digest."""
        return re.sub(r":[^/]*$", "", self.image.partition("@")[0])


class EmptyDir(Model):
    medium: str = ""


class HostPath(Model):
    path: str = ""
    type: str = ""


class LocalVolume(Model):
    name: str = ""
    empty_dir: EmptyDir | None = None
    host_path: HostPath | None = None


class Runtime(Model):
    containers: tuple[Process, ...] = ()
    init_containers: tuple[Process, ...] = ()
    volumes: tuple[LocalVolume, ...] = ()
    readiness_gates: tuple[Any, ...] = ()
    active_deadline_seconds: int | None = None


def runtime_of(pod_spec: Any) -> Runtime:
    """Raises msgspec.ValidationError."""
    return msgspec.convert(pod_spec, Runtime, strict=False)
