"""Everything to launch, as one plan that the controller and the commands share: nodes for pods and for pools."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from moksu.api.nodeclaim import NodeClaim
from moksu.api.settings import Settings
from moksu.planning.capacity.limits import counted_nodes_of
from moksu.planning.capacity.scope import Scope
from moksu.planning.model.expected_node import expected_claim
from moksu.planning.model.pod_protection import node_protection, protection_of
from moksu.planning.model.pool_size import wanted_nodes
from moksu.planning.model.records import move_of
from moksu.planning.plan import NewNode, Plan
from moksu.planning.planner import plan_provisioning
from moksu.planning.scheduling.empty_nodes import empty_nodes
from moksu.planning.snapshot import Snapshot

MAX_NODES_AT_ONCE = 5000


def plan_launches(snapshot: Snapshot, now: float, settings: Settings, *, optimise: bool = True) -> Plan:
    """A static pool's nodes come whatever the pods need, so pods fill them before anything is bought."""
    lacking = (node for node in lacking_nodes(snapshot, now, settings) if snapshot.pools[node.pool].is_static)
    static = {f"static:{index}": node for index, node in enumerate(lacking)}
    if static:
        # A cluster-wide limit must count the largest type that a claim may become.
        limited = settings.planning.has_cluster_limit
        claims = {
            name: expected_claim(name, node, snapshot.pools[node.pool], launched=not limited)
            for name, node in static.items()
        }
        snapshot = replace(snapshot, claims={**snapshot.claims, **claims})
    plan = plan_provisioning(snapshot, now, settings, optimise=optimise)
    filled = [replace(node, pods=plan.on_claims.get(name, ())) for name, node in static.items()]
    minimums = lacking_nodes(snapshot, now, settings, planned=plan.new_nodes)
    return replace(
        plan,
        new_nodes=(*filled, *plan.new_nodes, *minimums),
        on_claims={name: pods for name, pods in plan.on_claims.items() if name not in static},
        lower_bound=plan.lower_bound and plan.lower_bound + sum(node.price for node in filled),
    )


def lacking_nodes(
    snapshot: Snapshot, now: float, settings: Settings, *, planned: Iterable[NewNode] = ()
) -> list[NewNode]:
    """The nodes that static pools and minimum counts lack, as far as limits allow.

    `planned` nodes are about to be launched for pods: they count as present, and against the limits.
    """
    wanted = {
        name: count
        for name, pool in sorted(snapshot.pools.items())
        if (count := wanted_nodes(pool, settings))
    }
    if not wanted:
        return []
    scope, planned = Scope(snapshot, now, settings), list(planned)
    have = Counter(counted.pool for counted in counted_nodes_of(scope) if not counted.leaving)
    have.update(node.pool for node in planned)
    names = [
        name for name, count in wanted.items() for _ in range(min(count - have[name], MAX_NODES_AT_ONCE))
    ]
    return empty_nodes(snapshot, now, settings, names, planned=planned)


def surplus_claims(snapshot: Snapshot, now: float, settings: Settings) -> list[NodeClaim]:
    """Picks the claims that a static pool loses least by. A node being replaced counts through its replacement."""
    surplus = []
    for name, pool in sorted(snapshot.pools.items()):
        if pool.spec.replicas is None or not settings.gates.static_capacity:
            continue
        claims = [
            claim
            for claim in snapshot.claims.values()
            if claim.pool_name == name and not claim.deleting and move_of(claim) is None
        ]
        if (extra := len(claims) - pool.spec.replicas) > 0:
            surplus += sorted(claims, key=lambda claim: _loss(claim, snapshot, now, settings))[:extra]
    return surplus


def _loss(
    claim: NodeClaim, snapshot: Snapshot, now: float, settings: Settings
) -> tuple[bool, bool, int, float, str]:
    node = snapshot.node_of(claim)
    pods = [pod for pod in snapshot.pods_on(node) if pod.movable] if node else []
    protected = bool(node and node_protection(node, settings)) or any(
        protection_of(pod, now, settings) for pod in pods
    )
    return protected, node is not None, len(pods), claim.created_at, claim.name
