"""One function for each reader, with inputs to start from. Only MoksuError may come out of any."""

import contextlib
import io
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from moksu.advice.check.baseline import read_baseline
from moksu.advice.snapshots import SnapshotBuilder
from moksu.api.devices import NodeDevice
from moksu.api.duration import parse_duration_or_never
from moksu.api.errors import MoksuError
from moksu.api.nodeclass import Kubelet
from moksu.api.quantity import format_amount, parse_amount
from moksu.api.schedule import Window, parse_schedule
from moksu.api.settings import parse_settings
from moksu.api.settings.scheduler_config import parse_scheduler_config
from moksu.api.text import decode_text
from moksu.catalog.file import TypeEntry, load_catalog, type_from_entry
from moksu.catalog.types import Catalog
from moksu.devices.selectors import accepts
from moksu.manifests.conversion import to_v1
from moksu.manifests.files import parse_documents
from moksu.manifests.hcl import embedded_documents
from moksu.manifests.large_json import read_large_json
from moksu.manifests.loading import decode_all, latest_of_each
from moksu.manifests.tolerant import Loader
from moksu.manifests.writer import to_yaml
from moksu.providers.aws.cluster import Cluster
from moksu.providers.aws.userdata import Boot, render

ROOT = Path(__file__).parent.parent

_ZONES = ("test-1a",)
_TYPE = TypeEntry(name="m", capacity={"cpu": 4, "memory": "16Gi"}, prices={"on-demand": 0.2})
_BUILDER = SnapshotBuilder(
    Catalog("test-1", _ZONES, "", (type_from_entry(_TYPE, "test-1", _ZONES, {}),)),
    parse_settings({"feature_gates": "NodeOverlay=true"}),
)
_CLUSTER = Cluster(
    name="test", endpoint="https://127.0.0.1", ca_bundle="Y2E=", version="1.34", service_cidr="10.100.0.0/16"
)
_GPU = msgspec.convert(
    {
        "driver": "gpu.example.com",
        "device": {
            "name": "gpu-0",
            "attributes": {"model": {"string": "a100"}, "v": {"version": "1.2.3"}, "index": {"int": 0}},
            "capacity": {"memory": {"value": "80Gi"}},
        },
    },
    NodeDevice,
)


@dataclass(frozen=True)
class Target:
    read: Callable[[bytes], None]
    seeds: tuple[str, ...]
    longest: int

    def __call__(self, data: bytes) -> None:
        with contextlib.suppress(MoksuError):
            self.read(data)


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def quantity(data: bytes) -> None:
    for resource in ("cpu", "memory"):
        amount = parse_amount(resource, _text(data))
        assert parse_amount(resource, format_amount(resource, amount)) == amount


def duration(data: bytes) -> None:
    parse_duration_or_never(_text(data))


def schedule(data: bytes) -> None:
    Window(parse_schedule(_text(data)), 3600).next_change(1_790_000_000)


def manifest(data: bytes) -> None:
    """All that `convert` and `plan` do before planning; and what `convert` prints must read back the same."""
    warnings: list[str] = []
    documents = latest_of_each(
        parse_documents("in", decode_text("in", data), warnings.append), warnings.append
    )
    checked = decode_all(to_v1(documents, warnings.append, leftovers=True), warnings.append)
    _BUILDER.from_files(list(checked.objects.values()))
    bodies = [document.body for document in checked.documents]
    assert [each.body for each in parse_documents("out", to_yaml(bodies), warnings.append)] == bodies


def terraform(data: bytes) -> None:
    """All that `convert` does with a Terraform file."""
    loader = Loader(lambda _: None)
    documents, _ = embedded_documents("in.tf", decode_text("in.tf", data), loader.warn)
    converted = loader.convert(documents, leftovers=True)
    loader.decode(converted)
    to_yaml(document.body for document in converted)


def user_data(data: bytes) -> None:
    boot = Boot(
        _CLUSTER, {"team": "a"}, (), Kubelet(max_pods=10), user_text=_text(data), raid0=len(data) % 2 == 0
    )
    for family in ("AL2", "AL2023", "Bottlerocket", "Windows2022", "Custom"):
        with contextlib.suppress(MoksuError):
            render(family, boot)


def selector(data: bytes) -> None:
    accepts(_text(data), _GPU)


def scheduler_config(data: bytes) -> None:
    parse_scheduler_config(_text(data))


def dump(data: bytes) -> None:
    """The reader of dumps that are too large to hold."""
    list(read_large_json("in", data[:8], io.BytesIO(data[8:])))


def _from_file(read: Callable[[Path], object]) -> Callable[[bytes], None]:
    def target(data: bytes) -> None:
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(data)
            read(Path(file.name))

    return target


def _manifest_seeds() -> tuple[str, ...]:
    files = [*sorted(ROOT.glob("examples/*.yaml")), ROOT / "fuzz" / "seeds.yaml"]
    documents = [file.read_text().split("\n---\n") for file in files]
    # Pairs too, since a pool and its class are converted together.
    pairs = ["\n---\n".join(parts[index : index + 2]) for parts in documents for index in range(len(parts))]
    return (*pairs, '{"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "\\ud83d"}}]}')


_USER_DATA_SEEDS = (
    "#!/bin/bash\necho hello\n",
    'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="B"\n\n--B\n'
    "Content-Type: text/x-shellscript; charset=utf-8\nContent-Transfer-Encoding: base64\n\nZWNobw==\n--B--\n",
    "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {kubelet: {config: {maxPods: 5}}}\n",
    '[settings.kubernetes]\nmax-pods = 5\n[settings.kubernetes.node-labels]\na = "b"\n'
    '[settings.kubernetes.node-taints]\nk = ["v:NoSchedule"]\n[settings.bootstrap-commands.a]\nmode = "once"\n',
    "<powershell>\nWrite-Host hello\n</powershell>",
)

_TERRAFORM_SEEDS = (
    'x = <<-Y\n  apiVersion: karpenter.sh/v1beta1\n  kind: NodePool\n  metadata: {name: ${var.n["a"]}}\n'
    "  spec: {template: {spec: {nodeClassRef: {name: a}, requirements: ${jsonencode(var.r)}}}}\nY\n",
    'x = yamlencode({apiVersion = "policy/v1", "kind": "PodDisruptionBudget", metadata = {name = "a-${b}"}\n'
    'spec = {maxUnavailable = -1.5, selector = {matchLabels = {(k) = "\\u00e9", a = [true, null]}}}})\n',
)

_SELECTOR_SEEDS = (
    'device.driver == "gpu.example.com" && device.attributes["gpu.example.com"].model.startsWith("a")',
    'device.capacity["gpu.example.com"].memory.compareTo(quantity("1.5Gi").add(3)) >= 0',
    'cel.bind(a, device.attributes["gpu.example.com"], a.v.isGreaterThan(semver("1.0.0-rc.1")) || has(a.x))',
    '[1, 2].all(n, isQuantity("1e3") && quantity("9k").asInteger() > n && semver("v1.2", true).major() == 1)',
)

_DUMP_SEEDS = (
    '{"kind": "List", "items": [{"metadata": {"uid": "1", "annotations": {}, "ownerReferences": [{}]}, "spec": '
    '{"containers": [{"env": []}], "volumes": [{"secret": 1.5}]}, "status": {"conditions": [{"type": "Ready"}]}}]}',
    '[{"metadata": {"uid": "\\u00e9"}}, null] {"a": 1e3}',
)

_CATALOG_SEEDS = (
    '{"region": "r", "zones": ["a"], "instanceTypes": [{"name": "m", "labels": {"a": "b"}, "capacity": {"cpu": 4, '
    '"memory": "16Gi"}, "allocatable": {"cpu": "3900m"}, "prices": {"spot": 0.1, "on-demand": null}, '
    '"cpuPerformance": 1.2, "interruptionRate": 0.05, "offerings": [{"zone": "a", "capacityType": "reserved", '
    '"price": 0, "remaining": 2}]}]}',
)

_SPREAD_SEED = (
    "podTopologySpread:\n  defaultConstraints:\n"
    "  - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}\n"
)

TARGETS = {
    "selector": Target(selector, _SELECTOR_SEEDS, 300),
    "scheduler-config": Target(scheduler_config, (_SPREAD_SEED,), 400),
    "dump": Target(dump, _DUMP_SEEDS, 600),
    "catalog": Target(_from_file(load_catalog), _CATALOG_SEEDS, 800),
    "baseline": Target(_from_file(read_baseline), ('{"findings": [{"rule": "a", "object": "b"}]}',), 200),
    "terraform": Target(terraform, _TERRAFORM_SEEDS, 2000),
    "quantity": Target(quantity, ("500m", "1.5Gi", "1e3", "-.5E", "+12k"), 80),
    "duration": Target(duration, ("1h30m", "1.5s", "Never", "-10µs", "0"), 80),
    "schedule": Target(
        schedule, ("0 9 * * mon-fri", "@daily", "*/5 1-3,7 */2 jan sat-sun", "0 0 L ? 5#2"), 80
    ),
    "manifest": Target(manifest, _manifest_seeds(), 4096),
    "user-data": Target(user_data, _USER_DATA_SEEDS, 1024),
}
