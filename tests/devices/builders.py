"""Manifests of `resource.k8s.io/v1`, and instance types that have devices."""

from dataclasses import replace

import msgspec

from moksu.api.devices import Device, NodeDevice
from moksu.api.model import to_json
from tests import builders as build

NVIDIA = "gpu.nvidia.com"
ATTRIBUTES = f"device.attributes['{NVIDIA}']"


def device(name, *, memory="16Gi", more=None, **attributes):
    """An attribute that is already a map, such as `{"version": "1.0.0"}`, is kept."""
    kinds = {bool: "bool", int: "int", str: "string"}
    typed = {
        key: value if isinstance(value, dict) else {kinds[type(value)]: value}
        for key, value in attributes.items()
    }
    return {"name": name, "attributes": typed, "capacity": {"memory": {"value": memory}}, **(more or {})}


def gpus(count, **fields):
    return [device(f"gpu-{number}", **fields) for number in range(count)]


def node_devices(devices, driver=NVIDIA):
    return tuple(NodeDevice(driver=driver, device=msgspec.convert(body, Device)) for body in devices)


def gpu_type(name, devices, price, *, cpu=16, driver=NVIDIA):
    plain = build.instance_type(name, cpu, "64Gi", price)
    counted = {"nvidia.com/gpu": len(devices)} if driver == NVIDIA else {}
    return replace(plain, capacity=plain.capacity | counted, devices=node_devices(devices, driver))


def resource_slice(node, devices, *, driver=NVIDIA, part=0, parts=1, generation=1):
    pool = {"name": node, "generation": generation, "resourceSliceCount": parts}
    spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": to_json(devices)}
    return _manifest("ResourceSlice", {"name": f"{node}-{driver}-{generation}-{part}"}, spec)


def device_class(name=NVIDIA, expression=None):
    selector = {"cel": {"expression": expression or f"device.driver == '{name}'"}}
    return _manifest("DeviceClass", {"name": name}, {"selectors": [selector]})


def need(count=1, *expressions, device_class=NVIDIA, **more):
    amount = {"allocationMode": "All"} if count == "All" else {"allocationMode": "ExactCount", "count": count}
    selectors = [{"cel": {"expression": expression}} for expression in expressions]
    return {"deviceClassName": device_class, "selectors": selectors, **amount, **more}


def claim_spec(*needs, constraints=()):
    """A list among the needs stands for prioritised alternatives."""

    def request(asked):
        if isinstance(asked, list):
            return {"firstAvailable": [{"name": f"a{rank}", **choice} for rank, choice in enumerate(asked)]}
        return {"exactly": asked}

    requests = [{"name": f"r{number}", **request(asked)} for number, asked in enumerate(needs or [need()])]
    return {"devices": {"requests": requests, "constraints": list(constraints)}}


def template(name, *needs, **more):
    metadata = {"name": name, "namespace": "default"}
    return _manifest("ResourceClaimTemplate", metadata, {"spec": claim_spec(*needs, **more)})


def claim(name, *needs, **more):
    return _manifest("ResourceClaim", {"name": name, "namespace": "default"}, claim_spec(*needs, **more))


def allocated(manifest, node, *device_names, pods=()):
    results = [{"request": "r0", "driver": NVIDIA, "pool": node, "device": name} for name in device_names]
    on_node = {"nodeSelectorTerms": [{"matchFields": [build.requirement("metadata.name", "In", node)]}]}
    status = {
        "allocation": {"devices": {"results": results}, "nodeSelector": on_node},
        "reservedFor": [{"resource": "pods", "name": name, "uid": name} for name in pods],
    }
    return {**manifest, "status": status}


def using(template_name):
    """Pod fields."""
    return {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template_name}]}


def sharing(claim_name):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimName": claim_name}]}


def _manifest(kind, metadata, spec):
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}
