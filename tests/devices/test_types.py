"""Where the devices of an instance type come from."""

import json

import pytest

from moksu.api import labels as keys
from moksu.api.errors import InputError
from moksu.catalog.devices import expected_devices
from moksu.catalog.file import format_catalog, load_catalog
from moksu.devices.memory import MAX_BYTES, SEEN_DEVICES, TypeDevices, encode
from moksu.devices.selectors import accepts
from moksu.providers.aws.catalog.bundled import bundled_catalog
from tests import builders as build
from tests.devices.builders import ATTRIBUTES as A
from tests.devices.builders import NVIDIA, gpu_type, gpus, resource_slice

G = gpu_type("g", gpus(4, model="expected"), 1.0)


def seen(*nodes, annotation="[]"):
    """Each node is a pool, a type and its devices, oldest first."""
    typed, slices = {}, {}
    for number, (pool, type_name, devices) in enumerate(nodes):
        metadata = {
            "name": f"n{number}",
            "labels": {keys.NODE_POOL: pool, keys.INSTANCE_TYPE: type_name},
            "creationTimestamp": f"{2000 + number}-01-01T00:00:00Z",
        }
        typed[f"n{number}"] = build.typed({"apiVersion": "v1", "kind": "Node", "metadata": metadata})
        slices[f"n{number}"] = [build.typed(resource_slice(f"n{number}", devices))]
    return TypeDevices([build.typed(build.pool(annotations={SEEN_DEVICES: annotation}))], typed, slices)


def models(known, pool="default"):
    return [found.device.attributes["model"].string for found in known.of(pool, G)]


def test_nvidia_gpus_are_described_from_a_types_labels():
    types = {found.name: found for found in bundled_catalog("us-east-1").instance_types}
    devices = expected_devices(types["p4d.24xlarge"])
    assert len(devices) == 8
    assert accepts(
        f"device.driver == '{NVIDIA}' && {A}.type == 'gpu' && {A}.productName == 'NVIDIA A100-SXM4-40GB' && "
        f"{A}.cudaComputeCapability == semver('8.0.0') && device.capacity['{NVIDIA}'].memory == quantity('40Gi')",
        devices[0],
    )
    assert expected_devices(types["m5.large"]) == ()


def catalog_with(tmp_path, **fields):
    entry = {"name": "g", "prices": {"on-demand": 1}, "devices": [{"driver": NVIDIA, "count": 2, **fields}]}
    path = tmp_path / "catalog.json"
    path.write_text(json.dumps({"region": "r", "zones": ["z"], "instanceTypes": [entry]}))
    return path


def test_a_catalog_states_devices_and_keeps_them_when_saved(tmp_path):
    path = catalog_with(tmp_path, attributes={"numa": {"int": 0}}, capacity={"memory": {"value": "8Gi"}})
    path.write_text(format_catalog(load_catalog(path)))
    (loaded,) = load_catalog(path).instance_types
    assert [accepts(f"{A}.numa == 0", found) for found in expected_devices(loaded)] == [True, True]
    assert loaded.capacity["nvidia.com/gpu"] == 2


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"attributes": {"numa": {"integer": 0}}}, "exactly one of"),
        ({"attributes": {"cuda": {"version": "8.6"}}}, "not a version"),
        ({"capacity": {"memory": {"value": "8GB"}}}, "not a quantity"),
        ({"count": 10**6}, "count"),
    ],
)
def test_bad_devices_in_a_catalog_are_named(tmp_path, fields, cause):
    with pytest.raises(InputError, match=rf"\(g\).*{cause}"):
        load_catalog(catalog_with(tmp_path, **fields))


def test_a_pools_own_node_outranks_another_pools_which_outranks_the_catalog():
    assert models(seen()) == models(seen(annotation="{damaged")) == ["expected"] * 4
    known = seen(("default", "g", gpus(2, model="own")), ("other", "g", gpus(3, model="other")))
    assert (models(known), models(known, "third")) == (["own"] * 2, ["other"] * 3)


def test_the_newest_node_speaks_for_its_type_unless_a_device_of_it_has_failed():
    old, new, broken = (
        ("default", "g", gpus(count, model=name)) for count, name in ((4, "old"), (4, "new"), (3, "broken"))
    )
    assert models(seen(old, new, broken)) == ["new"] * 4


def test_what_was_seen_outlives_the_node_without_its_identity():
    text = encode(seen(("default", "g", gpus(1, model="real", uuid="GPU-1234"))).by_pool["default"])
    assert models(seen(annotation=text)) == ["real"]
    assert "GPU-1234" not in text
    assert encode(seen(annotation=text).by_pool["default"]) == text


def test_the_annotation_keeps_the_newest_types_that_fit():
    nodes = [("default", f"type-{number}", gpus(64, model="m" * 60)) for number in range(20)]
    text = encode(seen(*nodes).by_pool["default"])
    assert len(text) <= MAX_BYTES + 1
    assert '"type-19"' in text
    assert '"type-0"' not in text
