"""The cluster as it would be on moksu's first day: every node that moksu would manage has a pool and a claim."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from moksu.advice.check.addons import is_cluster_autoscaler
from moksu.advice.check.pod_sets import pod_sets
from moksu.advice.snapshots import SnapshotBuilder
from moksu.api import labels as keys
from moksu.api.core import Node
from moksu.api.meta import Condition, ObjectMeta
from moksu.api.nodeclaim import DRIFTED, READY_DEPENDS_ON, NodeClaim, NodeClaimSpec, NodeClaimStatus
from moksu.api.nodepool import Budget, NodePool
from moksu.migration.groups import may_be_grouped
from moksu.migration.proposal import GroupSurvey, MigrationChoices, propose
from moksu.planning.projection.edits import with_disruption
from moksu.planning.snapshot import Snapshot

NODE_GROUP = "NodeGroup"
"""The reason for which a node of a group is replaced."""

_NEVER = "Never"


@dataclass(frozen=True)
class Takeover:
    snapshot: Snapshot
    assumptions: tuple[str, ...] = ()

    def noting(self, snapshot: Snapshot, *assumptions: str) -> "Takeover":
        return Takeover(snapshot, (*self.assumptions, *assumptions))


def take_over(snapshot: Snapshot, survey: GroupSurvey, builder: SnapshotBuilder) -> Takeover:
    state = _without_others_pools(Takeover(snapshot))
    state = _with_node_groups(_with_missing_claims(state), survey, builder)
    state = _without_zero_budgets(state)
    return state.noting(_without_expiry(state.snapshot))


def _without_others_pools(state: Takeover) -> Takeover:
    snapshot = state.snapshot
    others = {
        name: problem
        for name, problem in snapshot.pool_problems.items()
        if snapshot.pools[name].node_class_name not in snapshot.node_classes
    }
    pools = {name: pool for name, pool in snapshot.pools.items() if name not in others}
    claims = {name: claim for name, claim in snapshot.claims.items() if claim.pool_name in pools}
    notes = [f"The nodes of pool {name} stay as they are: {problem}." for name, problem in others.items()]
    return state.noting(replace(snapshot, pools=pools, claims=claims), *notes)


def _with_missing_claims(state: Takeover) -> Takeover:
    """A dump may well leave NodeClaims out, and its nodes say all that matters."""
    snapshot = state.snapshot
    pools = {
        node.name: pool
        for node in snapshot.nodes.values()
        if (pool := snapshot.pools.get(node.labels.get(keys.NODE_POOL, ""))) and not snapshot.claim_of(node)
    }
    return state.noting(_adopted(snapshot, list(map(snapshot.nodes.__getitem__, pools)), pools))


def _with_node_groups(state: Takeover, survey: GroupSurvey, builder: SnapshotBuilder) -> Takeover:
    """Groups beside pools are left alone, unless Cluster Autoscaler scales them."""
    snapshot = state.snapshot
    if not any(map(may_be_grouped, snapshot.nodes.values())):
        return state
    workloads, _ = pod_sets(survey.manifests, Snapshot())
    if snapshot.pools and not any(is_cluster_autoscaler(found) and found.replicas for found in workloads):
        return state
    proposal = propose(survey, MigrationChoices(), builder)
    proposed, notes = proposal.snapshot, []
    nodes: list[Node] = []
    pools: dict[str, NodePool] = {}
    for group in proposal.groups:
        pool = proposed.pools.get(proposal.pool_names.get(group.name, ""))
        if group.kept or pool is None or any(proposal.prices[node.name] is None for node in group.nodes):
            notes.append(
                f"Node group {group.name} stays: {group.kept or 'the catalog does not list its nodes'}."
            )
            continue
        for node in group.nodes:
            labels = node.labels | {keys.CAPACITY_TYPE: group.capacity_type_of(node)}
            nodes.append(structs.replace(node, metadata=structs.replace(node.metadata, labels=labels)))
            pools[node.name] = pool
    added = {pool.name: pool for pool in pools.values()}
    if added:
        notes.append(
            "Node groups give way to the pools that `moksu migrate plan` proposes, with the same instance types: "
            f"{', '.join(added)}."
        )
    extended = replace(
        snapshot,
        pools={**added, **snapshot.pools},
        instance_types={**{name: proposed.instance_types[name] for name in added}, **snapshot.instance_types},
    )
    replaced = Condition(type=DRIFTED, status="True", reason=NODE_GROUP, message="it belongs to a node group")
    return state.noting(_adopted(extended, nodes, pools, replaced), *notes)


def _adopted(
    snapshot: Snapshot, nodes: Sequence[Node], pools: Mapping[str, NodePool], *conditions: Condition
) -> Snapshot:
    all_nodes, claims = dict(snapshot.nodes), dict(snapshot.claims)
    for node in nodes:
        pool, provider_id = pools[node.name], node.provider_id or node.name
        template = pool.spec.template
        labels = {**(template.metadata.labels or {}), **node.labels, keys.NODE_POOL: pool.name}
        joined = labels | {keys.REGISTERED: "true", keys.INITIALIZED: "true"}
        all_nodes[node.name] = structs.replace(
            node,
            metadata=structs.replace(node.metadata, labels=joined),
            spec=structs.replace(node.spec, provider_id=provider_id),
        )
        created = node.metadata.creation_timestamp
        ready = (
            Condition(type=kind, status="True", last_transition_time=created) for kind in READY_DEPENDS_ON
        )
        claims[node.name] = NodeClaim(
            metadata=ObjectMeta(name=node.name, labels=labels, creation_timestamp=created),
            spec=NodeClaimSpec(
                node_class_ref=template.spec.node_class_ref, requirements=(), taints=template.spec.taints
            ),
            status=NodeClaimStatus(
                node_name=node.name,
                provider_id=provider_id,
                capacity=node.status.capacity,
                allocatable=node.status.allocatable,
                conditions=(*ready, *conditions),
            ),
        )
    return replace(snapshot, nodes=all_nodes, claims=claims)


def _without_zero_budgets(state: Takeover) -> Takeover:
    """A budget that stops everything, always, is how a takeover begins. Any narrower one is a policy."""
    pools, notes = dict(state.snapshot.pools), []
    for name, pool in state.snapshot.pools.items():
        budgets = pool.spec.disruption.budgets
        kept = tuple(
            budget
            for budget in budgets
            if not budget.allows_nothing or budget.schedule or budget.reasons is not None
        )
        if kept != budgets:
            paced = (
                kept
                if any(not budget.schedule and budget.reasons is None for budget in kept)
                else (*kept, Budget())
            )
            pools[name] = with_disruption(pool, budgets=paced)
            pace = "" if paced is kept else f", for the default of {Budget().nodes}"
            notes.append(f"Pool {name} has a budget of 0 nodes, which is taken to be lifted{pace}.")
    return state.noting(replace(state.snapshot, pools=pools), *notes)


def _without_expiry(snapshot: Snapshot) -> Snapshot:
    """Nodes expire under any autoscaler, and a cluster whose nodes keep expiring never settles.

    Only the claims change, since a change to a pool's template would drift them.
    """
    claims = {
        name: structs.replace(claim, spec=structs.replace(claim.spec, expire_after=_NEVER))
        for name, claim in snapshot.claims.items()
    }
    return replace(snapshot, claims=claims)
