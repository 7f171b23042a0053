"""What keeps a node from being disrupted, and whether and when a pod can be evicted.

Provisioning, every kind of move, and the last check before a drain all ask here.
"""

import math
from collections.abc import Iterable

from moksu.api.core import Node
from moksu.api.nodeclaim import DISRUPTION_PAUSED, INITIALIZED, NodeClaim
from moksu.api.pod import Pod
from moksu.api.settings import Settings
from moksu.api.timestamps import format_timestamp
from moksu.planning.model.decisions import Cause, Stay
from moksu.planning.model.drift import grace_period
from moksu.planning.model.pdbs import Pdbs, ever_allows
from moksu.planning.model.planned_pods import is_held, replaced_claims
from moksu.planning.model.pod_protection import node_protection, protection_of
from moksu.planning.model.policy import SURGE
from moksu.planning.model.records import MOVE, move_of
from moksu.planning.model.resource_claims import shared_claim_of
from moksu.planning.model.surge import SurgeVerdict, is_asked_for, surge_verdict
from moksu.planning.snapshot import Snapshot

# A pod that holds its node for longer than this gets new room shortly before it goes.
_SOON_SECONDS = 900.0
_STALLED_SECONDS = 300.0

EXPECTING_PODS = Stay(Cause.EXPECTING_PODS, "pods are on their way to it")


def state_blocker(claim: NodeClaim, node: Node | None, snapshot: Snapshot, now: float) -> Stay | None:
    if claim.deleting or (node is not None and node.deleting):
        return Stay(Cause.LEAVING, "it is being deleted")
    if MOVE in claim.annotations:
        record = move_of(claim)
        return Stay(
            Cause.LEAVING, f"it is part of a move in progress{f' ({record.reason})' if record else ''}"
        )
    pool = snapshot.pools.get(claim.pool_name)
    if pool is None or pool.deleting:
        return Stay(Cause.NO_POOL, "it belongs to no NodePool")
    if node is None or not claim.is_true(INITIALIZED):
        return Stay(Cause.STARTING, "it is not initialised")
    if reason := claim.annotations.get(DISRUPTION_PAUSED):
        return Stay(Cause.NODE_ANNOTATION, reason, f"NodeClaim/{claim.name}")
    replaced = (snapshot.claims[name] for name in replaced_claims(claim) if name in snapshot.claims)
    if is_held(node) or not all(_drains_slowly(old, now) for old in replaced):
        return EXPECTING_PODS
    return promise_blocker(node, snapshot)


def promise_blocker(node: Node, snapshot: Snapshot) -> Stay | None:
    for pod in snapshot.promised_pods.get(node.name, ()):
        if not pod.is_daemon:
            message = f"kube-scheduler keeps room on it for pod {pod.key}"
            return Stay(Cause.EXPECTING_PODS, message, f"Pod/{pod.key}")
    return None


def node_blocker(node: Node, settings: Settings) -> Stay | None:
    annotation = node_protection(node, settings)
    return (
        Stay(Cause.NODE_ANNOTATION, f"the node has {annotation}", f"Node/{node.name}") if annotation else None
    )


def pod_blocker(
    pods: Iterable[Pod], pdbs: Pdbs, snapshot: Snapshot, now: float, settings: Settings
) -> Stay | None:
    """An annotation outranks a PDB, which may only be waiting for a pod to become Ready."""
    by_pdb, surging = None, is_asked_for(snapshot)
    for pod in pods:
        if protection := protection_of(pod, now, settings):
            until = protection.until if protection.until < math.inf else None
            ends = f" until {format_timestamp(until)}" if until else ""
            message = f"pod {pod.key} has {protection.annotation}{ends}"
            return Stay(Cause.POD_ANNOTATION, message, f"Pod/{pod.key}", until)
        if by_pdb is None:
            may_surge = surging or SURGE in pod.metadata.annotations
            verdict = surge_verdict(pod, snapshot, now, settings) if may_surge else None
            by_pdb = _pdb_blocker(pod, pdbs, verdict, snapshot) or _surge_blocker(pod, verdict)
    return by_pdb


def lingering_pods(
    claim: NodeClaim | None,
    pods: Iterable[Pod],
    pdbs: Pdbs,
    snapshot: Snapshot,
    now: float,
    settings: Settings,
) -> list[Pod]:
    """Finds the pods that a drain would not get rid of soon, so that a node bought for them would stand empty."""
    deadline = math.inf
    if claim is not None:
        started = min(claim.deleted_at or now, now)
        deadline = min(claim.termination_deadline, started + grace_period(claim))
    lingering = []
    for pod in pods:
        stay = pod_blocker([pod], pdbs, snapshot, now, settings) if pod.movable else None
        if stay is not None and (not stay.passing or _has_stalled(claim, pod, snapshot, now)):
            evicted_at = min(stay.until or math.inf, deadline - pod.spec.termination_grace_period_seconds)
            if evicted_at > now + _SOON_SECONDS:
                lingering.append(pod)
    return lingering


def _drains_slowly(claim: NodeClaim, now: float) -> bool:
    return (claim.deleted_at or now) <= now - _STALLED_SECONDS


def _has_stalled(claim: NodeClaim | None, pod: Pod, snapshot: Snapshot, now: float) -> bool:
    """A drain that has long waited on a workload with no new pod waits for a replica that is not recovering."""
    if claim is None or not _drains_slowly(claim, now):
        return False
    return snapshot.newest_pods.get(pod.workload_id, 0) <= now - _STALLED_SECONDS


def _pdb_blocker(pod: Pod, pdbs: Pdbs, verdict: SurgeVerdict | None, snapshot: Snapshot) -> Stay | None:
    guarding = pdbs.guarding(pod)
    if not guarding:
        return None
    pdb = guarding[0]
    blocker = f"PodDisruptionBudget/{pdb.key}"
    if len(guarding) > 1:
        names = ", ".join(sorted(pdb.name for pdb in guarding))
        return Stay(Cause.PDB, f"pod {pod.key} cannot be evicted, as several PDBs cover it: {names}", blocker)
    if shared := shared_claim_of(pod, snapshot):
        message = (
            f"the pods that share the ResourceClaim {shared.key} can only move all at once, "
            f"and PodDisruptionBudget {pdb.key} covers {pod.key}"
        )
        return Stay(Cause.PDB, message, blocker)
    status = pdbs.status(pdb)
    if status.disruptions_allowed > 0:
        return None
    message = f"PodDisruptionBudget {pdb.key} allows no disruption of pod {pod.key}"
    if verdict is not None:
        if obstacle := verdict.refusal or verdict.wait:
            message += f", which cannot surge: {obstacle}"
        elif verdict.by_pool and not ever_allows(pdb.spec, 2):
            message += f", and only {SURGE} on the workload itself passes a budget that never allows one"
        elif status.current_healthy >= status.desired_healthy:
            return None  # the replacement will give it one to spare
    return Stay(Cause.PDB, message, blocker, passing=ever_allows(pdb.spec, status.expected_pods))


def _surge_blocker(pod: Pod, verdict: SurgeVerdict | None) -> Stay | None:
    """A drain that would only wait for the surge is not begun."""
    if verdict is None or not verdict.wait:
        return None
    return Stay(
        Cause.POD_ANNOTATION, f"pod {pod.key} cannot surge: {verdict.wait}", f"Pod/{pod.key}", passing=True
    )
