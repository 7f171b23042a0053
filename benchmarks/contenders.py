"""The autoscalers that a live benchmark can run: moksu, or a Karpenter binary with the KWOK provider.

Both get the same instance types, prices, CRDs and simulated kubelet.
"""

import asyncio
import copy
import http.client
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.cases import NODE_CLASS, Case, Manifest
from moksu.api import labels
from moksu.api.quantity import format_resources
from moksu.api.requirements import Requirement, satisfies
from moksu.catalog.file import load_catalog
from moksu.catalog.types import InstanceType
from moksu.kube.client import Client
from moksu.kube.clock import SystemClock
from moksu.kube.http import connect
from moksu.providers.simulated.kubelet import run_kubelet
from moksu.sandbox.control_plane import ControlPlane
from moksu.sandbox.processes import Program, free_ports

_KWOK_GROUP = "karpenter.kwok.sh"
# The KWOK provider takes this off each type's capacity, so it is added to arrive at the same allocatable.
_KWOK_OVERHEAD = {"cpu": 100, "memory": 10 * 2**20}
_AWS_LABELS = "karpenter.k8s.aws/"


class Running:
    """A controller process."""

    def __init__(self, plane: ControlPlane, name: str, command: Sequence[str], env: dict[str, str]) -> None:
        self._health_port, self._metrics_port = free_ports(2)
        flags = [
            f"--health-probe-port={self._health_port}",
            f"--metrics-port={self._metrics_port}",
            "--disable-leader-election=true",
        ]
        environment = {**os.environ, "KUBECONFIG": str(plane.kubeconfig), **env}
        self.program: Program = plane.supervisor.spawn(name, [*command, *flags], environment)
        plane.wait_for(name, self.is_ready)

    def is_ready(self) -> bool:
        if self.program.exit_code is not None:
            raise SystemExit(f"the controller exited:\n{self.program.output(20)}")
        return _get(self._health_port, "/readyz") is not None

    def metric(self, name: str, **wanted: str) -> float:
        """The sum of the samples that have this name and these labels."""
        families = text_string_to_metric_families(_get(self._metrics_port, "/metrics") or "")
        samples = (sample for family in families for sample in family.samples)
        return sum(
            each.value for each in samples if each.name == name and wanted.items() <= each.labels.items()
        )


class Contender(Protocol):
    name: str

    def start(self, plane: ControlPlane, case: Case, catalog: Path) -> Running:
        """Applies the case's pools and a node class, and starts the controller."""


class Moksu:
    name = "moksu"

    def __init__(self, *flags: str, boot_seconds: float = 0, own_kubelet: bool = True) -> None:
        """Without `own_kubelet`, its nodes get the separate process that the peer's do."""
        self._flags = list(flags)
        self._flags += [f"--simulated-boot-delay={boot_seconds:g}s"] if boot_seconds else []
        self._flags += [] if own_kubelet else ["--simulated-kubelet=false"]
        self._own_kubelet = own_kubelet

    def start(self, plane: ControlPlane, case: Case, catalog: Path) -> Running:
        for manifest in (NODE_CLASS, *case.of_kind("NodePool")):
            plane.admin.apply(manifest)
        if not self._own_kubelet:
            _start_kubelet(plane)
        command = [sys.executable, "-m", "moksu", "run", "--provider=simulated", f"--catalog={catalog}"]
        return Running(plane, self.name, [*command, *self._flags], {})


class Peer:
    name = "Karpenter"

    def __init__(self, binary: Path, boot_seconds: float = 0) -> None:
        self._binary = binary.resolve()
        self._boot_seconds = boot_seconds

    def start(self, plane: ControlPlane, case: Case, catalog: Path) -> Running:
        plane.install_crds([_kwok_crd()])
        node_class = {
            "apiVersion": f"{_KWOK_GROUP}/v1alpha1",
            "kind": "KWOKNodeClass",
            "metadata": {"name": "default"},
        }
        ready = {"type": "Ready", "status": "True", "reason": "Ready", "message": ""}
        plane.admin.apply(node_class | {"spec": {"nodeRegistrationDelay": f"{self._boot_seconds:g}s"}})
        path = f"{plane.admin.path(node_class['apiVersion'], 'KWOKNodeClass')}/default/status"
        status = {"status": {"conditions": [ready | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]}}
        plane.admin.request("PATCH", path, status, "application/merge-patch+json")

        offered: dict[str, InstanceType] = {}
        types = load_catalog(catalog).instance_types
        for pool in case.of_kind("NodePool"):
            adapted, allowed = _kwok_pool(pool, types)
            offered |= {each.name: each for each in allowed}
            plane.admin.apply(adapted)
        types_file = plane.folder / "instance-types.json"
        types_file.write_text(json.dumps([_kwok_type(each) for each in offered.values()]))

        _start_kubelet(plane)
        return Running(plane, "peer", [str(self._binary)], {"INSTANCE_TYPES_FILE_PATH": str(types_file)})


def _start_kubelet(plane: ControlPlane) -> None:
    kubelet = [sys.executable, "-m", "benchmarks.contenders", str(plane.kubeconfig)]
    plane.programs["kubelet"] = plane.supervisor.spawn("kubelet", kubelet, os.environ)


def _kwok_crd() -> Manifest:
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {
        "name": "v1alpha1",
        "served": True,
        "storage": True,
        "schema": schema,
        "subresources": {"status": {}},
    }
    names = {"kind": "KWOKNodeClass", "plural": "kwoknodeclasses"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.{_KWOK_GROUP}"},
        "spec": {"group": _KWOK_GROUP, "scope": "Cluster", "names": names, "versions": [version]},
    }


def _kwok_pool(pool: Manifest, types: Sequence[InstanceType]) -> tuple[Manifest, list[InstanceType]]:
    """KWOK's types have no AWS labels, so the pool names the types that those labels would select."""
    pool = copy.deepcopy(pool)
    spec = pool["spec"]["template"]["spec"]
    on_type = [rule for rule in spec["requirements"] if rule["key"].startswith((_AWS_LABELS, labels.ARCH))]
    rules = msgspec.convert(on_type, list[Requirement])
    allowed = [each for each in types if each.offerings and satisfies(each.labels, rules)]
    by_name = {"key": labels.INSTANCE_TYPE, "operator": "In", "values": [each.name for each in allowed]}
    spec["requirements"] = [*(rule for rule in spec["requirements"] if rule not in on_type), by_name]
    spec["nodeClassRef"] = {"group": _KWOK_GROUP, "kind": "KWOKNodeClass", "name": "default"}
    return pool, allowed


def _kwok_type(instance_type: InstanceType) -> Manifest:
    capacity = {
        name: amount + _KWOK_OVERHEAD.get(name, 0) for name, amount in instance_type.allocatable.items()
    }
    offerings = [
        {
            "Price": each.price,
            "Requirements": [
                {"key": labels.ZONE, "operator": "In", "values": [each.zone]},
                {"key": labels.CAPACITY_TYPE, "operator": "In", "values": [each.capacity_type]},
            ],
        }
        for each in instance_type.offerings
    ]
    return {
        "name": instance_type.name,
        "architecture": instance_type.labels.get(labels.ARCH, "amd64"),
        "operatingSystems": ["linux"],
        "resources": format_resources(capacity),
        "offerings": offerings,
    }


def _get(port: int, path: str) -> str | None:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.read().decode() if response.status == 200 else None
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()


async def _play_kubelet(kubeconfig: str) -> None:
    await run_kubelet(Client(await connect(kubeconfig)), SystemClock())


if __name__ == "__main__":
    asyncio.run(_play_kubelet(sys.argv[1]))
