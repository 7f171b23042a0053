"""Whether a node still is what its pool asks for, and if not, what differs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from moksu.api import labels as keys
from moksu.api.core import Taint
from moksu.api.duration import format_duration, parse_duration, parse_duration_or_never
from moksu.api.errors import InputError
from moksu.api.hashing import POOL_HASH_VERSION, pool_hash
from moksu.api.nodeclaim import LAUNCHED, NodeClaim
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod
from moksu.api.quantity import fits, total
from moksu.catalog.types import InstanceType
from moksu.planning.caches import CacheKey, Memo
from moksu.planning.model.node_labels import canonical_key
from moksu.planning.snapshot import Snapshot

TYPE_CHECK_AGE = 3600.0
"""A new type may take a while to be listed everywhere."""
DAEMON_PATIENCE = 30.0
"""Preemption, or the end of an older daemon pod, may still make room."""


@dataclass(frozen=True)
class Drift:
    reason: str
    message: str


def drift_of(claim: NodeClaim, snapshot: Snapshot, now: float) -> Drift | None:
    """Finds drift from the pool alone. The provider knows of other kinds."""
    pool = snapshot.pools.get(claim.pool_name)
    if pool is None or not claim.is_true(LAUNCHED):
        return None
    instance_type = snapshot.instance_type_of(claim)
    drift = _template_drift(claim, pool, snapshot) or _requirement_drift(claim, pool, instance_type)
    if drift or now < claim.created_at + TYPE_CHECK_AGE or not snapshot.instance_types.get(pool.name):
        return drift
    # A catalog may lack a real type, and the bundled one a real zone. Only the provider can tell.
    if instance_type is None or instance_type.estimated_prices:
        return None
    if pool.name in snapshot.pool_problems or _is_offered(instance_type, claim):
        return None
    what = " ".join(claim.labels.get(key, "?") for key in (keys.CAPACITY_TYPE, keys.INSTANCE_TYPE, keys.ZONE))
    return Drift("InstanceTypeNotFound", f"{what} is no longer offered")


def target_node(pod: Pod) -> str | None:
    """The node that a DaemonSet's pod is waiting for."""
    required = pod.spec.affinity.node_affinity.required
    if pod.node_name or not pod.is_daemon or required is None:
        return None
    fields = (requirement for term in required.node_selector_terms for requirement in term.match_fields)
    return next(
        (
            requirement.values[0]
            for requirement in fields
            if requirement.operator == "In" and requirement.values
        ),
        None,
    )


def crowding_of(claim: NodeClaim, waiting: Iterable[Pod], snapshot: Snapshot, now: float) -> Drift | None:
    """A DaemonSet pod among `waiting` that only the node's ordinary pods keep out."""
    node, pool = snapshot.node_of(claim), snapshot.pools.get(claim.pool_name)
    if node is None or pool is None or pool.is_static:
        return None
    staying = [pod for pod in snapshot.pods_on(node) if not pod.deleting]
    for pod in waiting:
        if pod.unschedulable and not pod.nominated_node_name and now >= pod.created_at + DAEMON_PATIENCE:
            beside_daemons = total([pod.requests, *(pod.requests for pod in staying if not pod.movable)])
            beside_all = total([pod.requests, *(pod.requests for pod in staying)])
            if fits(beside_daemons, node.allocatable) and not fits(beside_all, node.allocatable):
                return Drift("DaemonSetDoesNotFit", f"the node has no room for DaemonSet {pod.workload}")
    return None


def expires_at(claim: NodeClaim) -> float:
    """A lifetime that cannot be read never ends."""
    try:
        lifetime = parse_duration_or_never(claim.spec.expire_after)
    except InputError:
        return float("inf")
    return claim.created_at + lifetime if claim.created_at else float("inf")


def grace_period(claim: NodeClaim) -> float:
    """The longest that the node's drain may take."""
    try:
        return parse_duration_or_never(claim.spec.termination_grace_period or "Never")
    except InputError:
        return float("inf")


_HASHES = CacheKey(lambda: Memo[str](1024))


def _template_drift(claim: NodeClaim, pool: NodePool, snapshot: Snapshot) -> Drift | None:
    """The pool's annotation may lag behind its template, as in a dry run or an edited dump.

    A claim that matches the annotation alone has therefore drifted only if a difference can be named.
    """
    own = claim.annotations.get(keys.POOL_HASH)
    versions = {obj.annotations.get(keys.POOL_HASH_VERSION, POOL_HASH_VERSION) for obj in (claim, pool)}
    if own is None or versions != {POOL_HASH_VERSION}:
        return None
    try:
        if own == snapshot.caches[_HASHES].get(id(pool), lambda: pool_hash(pool), keep_alive=pool):
            return None
    except InputError:
        return None
    differences = "; ".join(_differences(claim, pool))
    if own == pool.annotations.get(keys.POOL_HASH) and not differences:
        return None
    return Drift("NodePoolDrifted", differences or "the pool's template has changed")


def _differences(claim: NodeClaim, pool: NodePool) -> Iterator[str]:
    template, own = pool.spec.template, claim.spec
    wanted = template.spec
    pairs = {
        "nodeClassRef": (own.node_class_ref.name, wanted.node_class_ref.name),
        "taints": (_listed(own.taints), _listed(wanted.taints)),
        "startupTaints": (_listed(own.startup_taints), _listed(wanted.startup_taints)),
        "expireAfter": (_spelled(own.expire_after), _spelled(wanted.expire_after)),
        "terminationGracePeriod": (
            _spelled(own.termination_grace_period),
            _spelled(wanted.termination_grace_period),
        ),
    }
    for kind, present, listed in (
        ("label", claim.labels, template.metadata.labels),
        ("annotation", claim.annotations, template.metadata.annotations),
    ):
        pairs |= {f"{kind} {key}": (present.get(key), value) for key, value in sorted((listed or {}).items())}
    for name, (on_node, in_pool) in pairs.items():
        if on_node != in_pool:
            yield f"{name} is {on_node or 'not set'} on this node and {in_pool or 'not set'} in the pool"


def _spelled(duration: str | None) -> str | None:
    """Karpenter writes a pool's `720h` on its claims as `720h0m0s`."""
    try:
        return format_duration(parse_duration(duration or ""))
    except InputError:
        return duration


def _listed(taints: Iterable[Taint] | None) -> str:
    return ", ".join(sorted(map(str, taints or ())))


def _requirement_drift(claim: NodeClaim, pool: NodePool, instance_type: InstanceType | None) -> Drift | None:
    """A label that the node was launched without is taken from its type, and from its offering."""
    for requirement in pool.spec.template.spec.requirements:
        key = canonical_key(requirement.key)
        value = claim.labels.get(key)
        if value is None and instance_type is not None:
            offering = instance_type.offering_of(claim.labels)
            known = instance_type.node_labels(offering) if offering else instance_type.labels
            value = known.get(key, "linux" if key == keys.OS else None)
        elif value is None and keys.is_set_by_cloud(key):
            continue
        if not requirement.admits(value):
            wanted = f"{requirement.operator} {', '.join(requirement.values)}".strip()
            message = f"{key} is {value or 'not set'} on this node, and the pool requires {wanted}"
            return Drift("RequirementsDrifted", message)
    return None


def _is_offered(instance_type: InstanceType, claim: NodeClaim) -> bool:
    """A node whose reservation has ended runs on as on-demand."""
    kind = claim.labels.get(keys.CAPACITY_TYPE, keys.ON_DEMAND)
    kinds = (kind, keys.ON_DEMAND) if kind == keys.RESERVED else (kind,)
    zone = claim.labels.get(keys.ZONE)
    return any(
        offering.zone in ("", zone) and offering.capacity_type in kinds
        for offering in instance_type.offerings
    )
