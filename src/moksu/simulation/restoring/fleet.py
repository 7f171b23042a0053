"""A snapshot's pools, claims and nodes, moved to the simulated cloud.

Whatever the real provider, each pool gets a stand-in class that offers exactly the snapshot's types. That changes
the pool's hash, so claims lose theirs, and the provider remembers which of them had drifted.
"""

from functools import partial

from moksu.advice.node_groups import capacity_type_of, node_price
from moksu.api import labels as keys
from moksu.api.core import UNREGISTERED, Node
from moksu.api.meta import Object, ObjectMeta
from moksu.api.model import Json, to_json
from moksu.api.nodeclaim import DRIFTED, INITIALIZED, NodeClaim, NodeClassReference
from moksu.api.resources import CONFIG_MAPS, NODE_CLAIMS, NODE_CLASSES, NODE_POOLS, NODES, owner_reference
from moksu.catalog.types import InstanceType
from moksu.planning.model.drift import drift_of
from moksu.planning.snapshot import Snapshot
from moksu.providers.simulated.instances import ID_PREFIX, SimulatedInstance
from moksu.providers.simulated.machine import SimulatedMachine
from moksu.simulation.cluster import SimulatedCluster
from moksu.simulation.restoring.provider import RESTORED_IMAGE, RealCloud, RestoredProvider
from moksu.simulation.restoring.writer import Writer, plain_metadata

ANY_NODE_CLASS = {
    "role": "simulated",
    "amiSelectorTerms": [{"alias": "al2023@latest"}],
    "subnetSelectorTerms": [{"tags": {"simulated": "true"}}],
    "securityGroupSelectorTerms": [{"tags": {"simulated": "true"}}],
}

_HASHES = (keys.POOL_HASH, keys.POOL_HASH_VERSION)


def restore_fleet(cluster: SimulatedCluster, writer: Writer, snapshot: Snapshot) -> None:
    class_of, real = _stand_in_classes(snapshot, cluster.clock.now())
    for name in real.types:
        writer.put(NODE_CLASSES, {"metadata": {"name": name}, "spec": ANY_NODE_CLASS})
    for pool in snapshot.pools.values():
        spec = to_json(pool.spec)
        spec["template"]["spec"]["nodeClassRef"] = _class_reference(class_of[pool.name])
        writer.put(NODE_POOLS, {"metadata": _without_hash(pool), "spec": spec})
    owners: dict[str, NodeClaim] = {}
    for claim in snapshot.claims.values():
        if claim.pool_name in class_of:
            node = snapshot.node_of(claim)
            stored = writer.put(NODE_CLAIMS, _claim_body(claim, node, class_of[claim.pool_name])).view
            if node is not None:
                owners[node.name] = stored
            elif claim.provider_id:
                writer.put(CONFIG_MAPS, _booting_instance(cluster, claim).manifest())
    for node in snapshot.nodes.values():
        writer.put(NODES, _node_body(node, owners.get(node.name)))
        writer.put(CONFIG_MAPS, _running_instance(cluster, node, owners.get(node.name)).manifest())
    cluster.provider = partial(RestoredProvider, real=real)
    listed = {instance_type.name: instance_type for instance_type in cluster.catalog.instance_types}
    cluster.pricing = lambda labels: node_price(Object(metadata=ObjectMeta(labels=labels)), snapshot, listed)


def _stand_in_classes(snapshot: Snapshot, now: float) -> tuple[dict[str, str], RealCloud]:
    """Pools keep their class's name, which pods can select, unless overlays or a problem set them apart."""
    class_of: dict[str, str] = {}
    types: dict[str, tuple[InstanceType, ...]] = {}
    problems: dict[str, str] = {}
    for pool in snapshot.pools.values():
        name, offered = pool.node_class_name, snapshot.instance_types.get(pool.name, ())
        problem = snapshot.pool_problems.get(pool.name)
        if name in types and (types[name], problems.get(name)) != (offered, problem):
            name = f"{name}.{pool.name}"
        class_of[pool.name], types[name] = name, offered
        if problem:
            problems[name] = problem
    drifts = {
        claim.name: drift for claim in snapshot.claims.values() if (drift := _drift(claim, snapshot, now))
    }
    return class_of, RealCloud(types=types, class_problems=problems, drifts=drifts)


def _drift(claim: NodeClaim, snapshot: Snapshot, now: float) -> tuple[str, str] | None:
    recorded = claim.condition(DRIFTED) if claim.is_true(DRIFTED) else None
    found = drift_of(claim, snapshot, now) or recorded
    return (found.reason or DRIFTED, found.message) if found else None


def _class_reference(name: str) -> Json:
    return {"group": NODE_CLASSES.group, "kind": NODE_CLASSES.kind, "name": name}


def _class_label(obj: Object, class_name: str) -> Json:
    """The controllers know their own nodes by it."""
    label = NodeClassReference(**_class_reference(class_name)).label
    return {"labels": {label: class_name} | obj.labels}


def _without_hash(obj: Object) -> Json:
    annotations = {key: value for key, value in obj.annotations.items() if key not in _HASHES}
    return plain_metadata(obj) | {"annotations": annotations}


def _termination(obj: Object) -> Json:
    held: Json = {"finalizers": [keys.TERMINATION_FINALIZER]}
    if obj.deleting:
        held |= {
            "deletionTimestamp": to_json(obj.metadata.deletion_timestamp),
            "deletionGracePeriodSeconds": 0,
        }
    return held


def _claim_body(claim: NodeClaim, node: Node | None, class_name: str) -> Json:
    status = to_json(claim.status)
    if claim.provider_id:
        status["providerID"] = ID_PREFIX + (node or claim).name
    return {
        "metadata": _without_hash(claim) | _termination(claim) | _class_label(claim, class_name),
        "spec": to_json(claim.spec) | {"nodeClassRef": _class_reference(class_name)},
        "status": status,
    }


def _node_body(node: Node, claim: NodeClaim | None) -> Json:
    metadata = plain_metadata(node)
    if claim is not None:
        metadata |= _termination(node) | _class_label(node, claim.spec.node_class_ref.name)
        if claim.is_true(INITIALIZED):
            metadata["labels"] |= {keys.REGISTERED: "true", keys.INITIALIZED: "true"}
        metadata["ownerReferences"] = [owner_reference(claim)]
    spec = to_json(node.spec) | {"providerID": ID_PREFIX + node.name}
    # As in Kubernetes, allocatable defaults to capacity.
    status = {"allocatable": node.status.capacity} | to_json(node.status)
    return {"metadata": metadata, "spec": spec, "status": status}


def _running_instance(cluster: SimulatedCluster, node: Node, claim: NodeClaim | None) -> SimulatedInstance:
    return _instance(cluster, node, claim, joins_at=cluster.clock.now())


def _booting_instance(cluster: SimulatedCluster, claim: NodeClaim) -> SimulatedInstance:
    return _instance(cluster, claim, claim, joins_at=cluster.clock.now() + cluster.cloud.boot_delay)


def _instance(
    cluster: SimulatedCluster, subject: Node | NodeClaim, claim: NodeClaim | None, joins_at: float
) -> SimulatedInstance:
    taints, startup_taints = (claim.spec.taints or (), claim.spec.startup_taints or ()) if claim else ((), ())
    own = (claim.labels if claim else {}) | subject.labels
    machine = SimulatedMachine(
        name=subject.name,
        provider_id=ID_PREFIX + subject.name,
        capacity=subject.capacity,
        allocatable=subject.allocatable,
        labels=own,
        taints=(*taints, *startup_taints, UNREGISTERED),
        image=cluster.cloud.faults.image,
    )
    placed = {key: own.get(key, "") for key in (keys.INSTANCE_TYPE, keys.ZONE)}
    reserved = {key: own[key] for key in (keys.RESERVATION_ID,) if key in own}
    return SimulatedInstance(
        machine=machine,
        claim_name=claim.name if claim else "",
        launched_at=subject.created_at,
        joins_at=joins_at,
        cloud_labels=placed | reserved | {keys.CAPACITY_TYPE: capacity_type_of(own)},
        startup_taints=startup_taints,
        image_id=RESTORED_IMAGE,
    )
