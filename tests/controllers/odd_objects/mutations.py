"""One tenant's objects of every watched kind, and edits to them that an API server accepts."""

import copy

from moksu.api import labels as keys
from moksu.api.annotations import DECLARED
from tests import builders as make
from tests.devices import builders as devices

NAMESPACE = "odd"
TENANT = {"tenant": "odd"}

QUANTITIES = ["1e120", "1e-120", "9223372036854775807", "8Ei", "1e30", "1" * 80, "0", "1n", "1e100", "9e15"]
CUSTOM_QUANTITIES = [*QUANTITIES, "-1", "1e1.5", "-8Ei"]
DURATIONS = ["0s", "9999999999h", "2562047h", "1s"]
TIMES = ["0000-01-01T00:00:00Z", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "1969-01-01T00:00:00Z"]
TEXTS = [
    *(
        "",
        " ",
        "true",
        "NaN",
        "inf",
        "-1",
        "0",
        "1e400",
        "9" * 5000,
        "100%",
        "nan%",
        "1e9%",
        "²",
        "\x00",
        "a,b",
    ),
    *("null", "[]", "{}", '{"a": 1}', '{"odd/web/x": 99999999999999999999}', "[1e999]", "[" * 3000, "../x"),
    *("* * 31 2 * 1h", "0 0 * * * 2562047h", *DURATIONS, *TIMES, "9999-12-31T23:59:59-23:59"),
]
FOREIGN_ANNOTATIONS = {
    "Pod": [keys.DO_NOT_DISRUPT],
    "Node": [keys.DO_NOT_DISRUPT],
    "NodeClaim": [keys.TERMINATION_TIMESTAMP, keys.POOL_HASH, keys.POOL_HASH_VERSION],
}
_AMOUNTS = {"requests", "limits", "capacity", "allocatable", "podFixed", "overhead", "default", "max"}
_AMOUNTS |= {"memory", "maxAllowed", "target"}
_INT32 = [0, 1, 2**31 - 1]
_BY_FIELD = {
    "terminationGracePeriodSeconds": [0, 2**31, 2**33],
    "tolerationSeconds": [-(2**63), 2**63 - 1],
    "maxSkew": _INT32[1:],
    "minDomains": _INT32[1:],
    "priority": [-(2**31), 10**9],
    "value": [-(2**31), 10**9],
    "hostPort": [1, 65535],
    "count": _INT32,
    "minReadySeconds": _INT32,
    "percentage": _INT32,
    "minValues": [1, 50],
    "weight": [1, 100],
    "minAvailable": [*_INT32, "100%", "0%", "0" * 30 + "1%"],
    "nodes": ["0", "9" * 30, "9" * 5000, "100%"],
    "schedule": [
        "0 0 31 2 *",
        "a b c d e",
        "*/0 * * * *",
        "0 0 * * sat-sun",
        f"{'9' * 5000} * * * *",
        "@yearly",
    ],
    "duration": ["0m", "9999999999h", "2562047h"],
    "priceAdjustment": ["-100%", "+" + "9" * 400, "-" + "9" * 400, "+" + "9" * 30 + "%", "+" + "9" * 9],
    "maxPods": _INT32,
    "resourceSliceCount": [1, 2**63 - 1],
    "expression": [
        "1 / 0 == 1",
        "(" * 200 + "true" + ")" * 200,
        "device.attributes['a'].b",
        "'a'.matches('(')",
    ],
    **dict.fromkeys(("expireAfter", "consolidateAfter", "terminationGracePeriod"), DURATIONS),
    **dict.fromkeys(("lastTransitionTime", "startTime", "lastPodEventTime", "timeAdded"), TIMES),
}


def tenant():
    """They keep to a pool, a node class and a namespace of their own."""
    place = {
        "namespace": NAMESPACE,
        "nodeSelector": TENANT,
        "tolerations": [{"key": "odd", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 9}],
    }
    place["tolerations"].append({"key": "odd", "operator": "Exists", "effect": "NoSchedule"})
    rich = {
        **place,
        "runtimeClassName": "odd",
        "priorityClassName": "odd",
        "terminationGracePeriodSeconds": 30,
        "resources": {"limits": {"memory": "1Gi"}},
        "topologySpreadConstraints": [make.spread("web", minDomains=1)],
    }
    db = make.deployment("db", 1, **place) | {"kind": "StatefulSet"}
    claim_spec = {"storageClassName": "odd", "accessModes": ["ReadWriteOnce"]}
    db["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim_spec}]
    template = {
        "nodeClassRef": make.CLASS_REF | {"name": "odd"},
        "taints": [{"key": "odd", "effect": "NoSchedule"}],
        "expireAfter": "720h",
        "terminationGracePeriod": "1h",
    }
    only_ours = [make.requirement(keys.NODE_POOL, "In", "odd")]
    web = {"apiGroup": "apps", "kind": "Deployment", "name": "web"}
    limits = [{"type": "Container", "default": {"ephemeral-storage": "0"}, "max": {"cpu": "8"}}]
    shape = make.deployment("spare", 1, **place)["spec"]["template"]
    return [
        make.node_class("odd", kubelet={"maxPods": 110}),
        make.pool(
            "odd",
            labels=TENANT,
            requirements=[make.requirement(keys.INSTANCE_TYPE, "Exists", minValues=1)],
            template=template,
            disruption={"budgets": [{"nodes": "5", "schedule": "0 * * * *", "duration": "1h"}]},
            limits={"cpu": "64"},
            weight=5,
        ),
        _object("node.k8s.io/v1", "RuntimeClass", handler="odd", overhead={"podFixed": {"cpu": "10m"}}),
        _object("scheduling.k8s.io/v1", "PriorityClass", value=5),
        _object(
            "storage.k8s.io/v1", "StorageClass", provisioner="odd", volumeBindingMode="WaitForFirstConsumer"
        ),
        _object(
            "storage.k8s.io/v1", "CSINode", spec={"drivers": [{"name": "odd", "allocatable": {"count": 9}}]}
        ),
        _object("storage.k8s.io/v1", "VolumeAttachment", spec={"nodeName": "odd", "source": {}}),
        _object("v1", "PersistentVolume", spec={"capacity": {"storage": "1Gi"}}),
        _object("v1", "Service", spec={"selector": {"app": "web"}}),
        _object("v1", "LimitRange", spec={"limits": limits}),
        _object("v1", "PodTemplate", template=shape),
        _object(
            "karpenter.sh/v1alpha1",
            "NodeOverlay",
            spec={"requirements": only_ours, "priceAdjustment": "+1%", "capacity": {"a.io/b": "1"}},
        ),
        _object(
            _BUFFER, "CapacityBuffer", spec={"scalableRef": web, "percentage": 10, "limits": {"cpu": "2"}}
        ),
        _object(_BUFFER, "CapacityBuffer", "spare", spec={"podTemplateRef": {"name": "odd"}, "replicas": 1}),
        *_device_objects(),
        _object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", spec=_VERTICAL, status=_RECOMMENDED),
        make.pod("gpu", **place, **devices.using("odd")),
        make.daemon_set("agent", **place),
        make.deployment("web", 3, **rich),
        make.pod("huge", 900, **rich),
        make.pdb("web", namespace=NAMESPACE, minAvailable=1),
        db,
    ]


def mutated(manifest, rng):
    """A copy with one field or annotation changed, and a description of the change."""
    body = copy.deepcopy(manifest)
    kind = body["kind"]
    is_custom = "karpenter" in body["apiVersion"] or kind == "CapacityBuffer"
    annotations = [key for key, declared in DECLARED.items() if kind in declared.kinds.split(", ")]
    annotations = [key for key in annotations if "simulated" not in key] + FOREIGN_ANNOTATIONS.get(kind, [])
    fields = list(_fields(body, "", CUSTOM_QUANTITIES if is_custom else QUANTITIES))
    if fields and (not annotations or rng.random() < 0.7):
        parent, key, values = rng.choice(fields)
    else:
        parent = body["metadata"].setdefault("annotations", {})
        key, values = rng.choice(annotations or ["example.com/note"]), TEXTS
    parent[key] = rng.choice(values)
    return body, f"{kind} {body['metadata']['name']} {key}={str(parent[key])[:40]!r}"


_VERTICAL = {
    "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
    "updatePolicy": {"updateMode": "Recreate"},
    "resourcePolicy": {"containerPolicies": [{"containerName": "*", "maxAllowed": {"cpu": "2"}}]},
}
_RECOMMENDED = {
    "recommendation": {"containerRecommendations": [{"containerName": "main", "target": {"cpu": "1"}}]}
}
_BUFFER = "autoscaling.x-k8s.io/v1beta1"


def _object(api_version, kind, name="odd", **body):
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, "namespace": NAMESPACE},
        **body,
    }


def _device_objects():
    manifests = (
        devices.device_class("odd", "device.capacity['odd'].memory.compareTo(quantity('1Gi')) > 0"),
        devices.resource_slice("odd", devices.gpus(2, index=1), driver="odd"),
        devices.template("odd", devices.need(device_class="odd")),
        devices.claim("odd", devices.need(device_class="odd")),
    )
    return [manifest | {"metadata": {"name": "odd", "namespace": NAMESPACE}} for manifest in manifests]


def _fields(value, name, quantities):
    if isinstance(value, list):
        for item in value:
            yield from _fields(item, name, quantities)
    elif isinstance(value, dict) and name != "metadata":
        for key, child in value.items():
            if isinstance(child, dict | list):
                yield from _fields(child, key, quantities)
            elif name in _AMOUNTS and key not in ("type", "count"):
                yield value, key, quantities
            elif key in _BY_FIELD and (key != "value" or isinstance(child, int)):
                yield value, key, _BY_FIELD[key]
