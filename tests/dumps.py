"""Dumps of small clusters, as kubectl prints them."""

from moksu.api import labels as keys
from moksu.api.quantity import format_resources
from tests.builders import CLASS_REF, ZONES, L, pod

BORN = "2026-01-01T00:00:00Z"


def true(*kinds):
    return [{"type": kind, "status": "True", "lastTransitionTime": BORN} for kind in kinds]


def node(name, instance_type=L, *, pool="default", labels=None, annotations=None, claim=True):
    """With a pool, also its NodeClaim."""
    own = instance_type.node_labels(instance_type.offerings[0]) | {keys.ZONE: ZONES[0]} | (labels or {})
    if pool:
        own |= {keys.NODE_POOL: pool, keys.INITIALIZED: "true", keys.REGISTERED: "true"}
    room = format_resources(instance_type.allocatable)
    status, provider_id = {"capacity": room, "allocatable": room}, f"aws:///{ZONES[0]}/i-{name}"
    metadata = {"name": name, "creationTimestamp": BORN, "labels": own}
    made = [
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": metadata | {"labels": own | {keys.HOSTNAME: name}, "annotations": annotations or {}},
            "spec": {"providerID": provider_id},
            "status": status | {"conditions": true("Ready")},
        }
    ]
    if pool and claim:
        joined = {"providerID": provider_id, "nodeName": name}
        made.append(
            {
                "apiVersion": "karpenter.sh/v1",
                "kind": "NodeClaim",
                "metadata": metadata,
                "spec": {"nodeClassRef": dict(CLASS_REF), "requirements": [], "expireAfter": "Never"},
                "status": status | joined | {"conditions": true("Launched", "Registered", "Initialized")},
            }
        )
    return made


def running(app, on, cpu="500m", *, owner=None, name=None, labels=None, **more):
    """A pod of the ReplicaSet `app`, unless it has another owner."""
    own = {"app": app, **(labels or {})}
    return pod(
        name or f"{app}-{on}", cpu, nodeName=on, labels=own, owner=owner or ("ReplicaSet", app), **more
    )
