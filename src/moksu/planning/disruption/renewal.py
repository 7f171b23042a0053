"""Replaces nodes that have drifted or expired. Each pool has its own queue, so none can starve another."""

import math
from collections import defaultdict
from collections.abc import Sequence

from moksu.api.nodeclaim import DRIFTED
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod
from moksu.planning.disruption.survey import Candidate, Survey
from moksu.planning.disruption.what_if import place_for_scheduler
from moksu.planning.model.blockers import lingering_pods
from moksu.planning.model.decisions import Cause, Move, Reason, Stay
from moksu.planning.model.drift import expires_at, grace_period
from moksu.planning.model.records import DRIFT_PAUSED
from moksu.planning.model.rollouts import REPLACEMENTS_FAILING, TrialOutcome
from moksu.planning.plan import Plan
from moksu.planning.scheduling.empty_nodes import empty_nodes

# Nodes that are replaced together pack better, but one failed launch rolls them all back.
_MAX_NODES = 50
_MAX_WHAT_IFS = 4


def replace_expired(survey: Survey) -> None:
    """Expiry that nothing holds back. A node whose pods have nowhere to go is deleted all the same."""
    due = [
        candidate
        for candidate in survey.candidates
        if candidate.policy.forceful_expiry
        and expires_at(candidate.claim) <= survey.now
        and not candidate.is_empty
    ]
    for queue in _by_pool(due):
        fresh = [candidate for candidate in queue if candidate.name not in survey.known.backing_off]
        _replace(survey, fresh, _MAX_NODES, Reason.EXPIRED, forced=True)


def replace_drifted(survey: Survey) -> None:
    """Replaces drifted nodes, and the expired nodes of pools whose expiry obeys budgets."""
    due = [
        candidate
        for candidate in survey.candidates
        if (
            candidate.name in survey.drifts
            or (not candidate.policy.forceful_expiry and expires_at(candidate.claim) <= survey.now)
        )
        and survey.passes(candidate, survey.node_stay(candidate) or _pod_stay(survey, candidate))
    ]
    survey.eligible[Reason.DRIFTED] = len(due)
    survey.unwanted.update(candidate.name for candidate in due if candidate.name in survey.doomed)
    for queue in _by_pool(sorted(due, key=_urgency)):
        pool = queue[0].pool
        turns = min(survey.free_turns(pool, Reason.DRIFTED), _MAX_NODES)
        if pool.name in survey.known.retrying_pools:
            turns = min(turns, 1)
        if pause := rollout_pause(survey, pool):
            survey.keep(queue, pause)
        elif turns:
            drifted = [candidate for candidate in queue if candidate.name in survey.drifts]
            _replace(survey, drifted or queue, turns, Reason.DRIFTED if drifted else Reason.EXPIRED)
        survey.keep(queue, survey.allowance(pool, Reason.DRIFTED).stay)


def rollout_pause(survey: Survey, pool: NodePool) -> Stay | None:
    blocker, paused = f"NodePool/{pool.name}", pool.condition(DRIFT_PAUSED)
    failing = paused is not None and paused.status == "True" and paused.reason == REPLACEMENTS_FAILING
    if paused is not None and failing and pool.name not in survey.known.retrying_pools:
        return Stay(Cause.DRIFT_PAUSED, f"its pool's drift is paused: {paused.message}", blocker)
    for trial in survey.trials.get(pool.name, ()):
        if trial.pod is not None:
            state = "is paused, as" if trial.outcome is TrialOutcome.FAILED else "waits, as"
            message = f"its pool's drift {state} pod {trial.pod.key} is not Ready on its new node"
            return Stay(Cause.DRIFT_PAUSED, message, f"Pod/{trial.pod.key}")
    return None


def _pod_stay(survey: Survey, candidate: Candidate) -> Stay | None:
    """With a termination grace period, no pod can hold a node for ever."""
    return None if grace_period(candidate.claim) < math.inf else survey.pod_stay(candidate)


def _urgency(candidate: Candidate) -> tuple[bool, float]:
    """Nodes that serve nothing go first: the empty ones, and those that a bad rollout has left."""
    drifted = candidate.claim.condition(DRIFTED)
    return any(pod.ready for pod in candidate.movable), drifted.since if drifted else expires_at(
        candidate.claim
    )


def _by_pool(candidates: Sequence[Candidate]) -> list[list[Candidate]]:
    queues: dict[str, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        queues[candidate.pool.name].append(candidate)
    return [queue for _, queue in sorted(queues.items())]


def _replace(
    survey: Survey, queue: list[Candidate], most: int, reason: Reason, *, forced: bool = False
) -> None:
    """Makes one move of the first nodes whose pods can be placed."""
    queue = [candidate for candidate in queue if candidate.name not in survey.closed]
    queue = [
        candidate
        for candidate in queue
        if forced or survey.passes(candidate, survey.expectation_stay(candidate))
    ]
    if queue and queue[0].pool.is_static:
        _replace_static(survey, queue[:most], reason, forced)
        return
    for _ in range(_MAX_WHAT_IFS):
        if not (batch := queue[:most]):
            return
        lingering = {pod.key for candidate in batch for pod in _lingering(survey, candidate)}
        nodes = [candidate.node for candidate in batch]
        plan = place_for_scheduler(
            survey.outlook.snapshot, nodes, survey.rehearsal(), leave_out=lingering
        ).plan
        if not plan.unschedulable:
            _add(survey, batch, plan, reason, forced)
            return
        stuck = {pod.node_name: group for group in plan.unschedulable for pod in group.pods}
        if len(batch) > 1 and len(stuck) == len(batch):
            most = 1  # a limit may have room for one node's pods, though not for all
            continue
        for candidate in batch:
            if group := stuck.get(candidate.node.name):
                message = f"no other node can take {group.pods[0].workload}: {group.reason}"
                survey.keep([candidate], Stay(Cause.NO_ROOM, message))
        queue = [candidate for candidate in queue if candidate.node.name not in stuck]
        most = len(batch) - len(stuck) or 1


def _lingering(survey: Survey, candidate: Candidate) -> list[Pod]:
    """These pods get new room shortly before they go, and not now."""
    context = (survey.pdbs, survey.snapshot, survey.now, survey.settings)
    return lingering_pods(candidate.claim, candidate.movable, *context)


def _add(survey: Survey, batch: Sequence[Candidate], plan: Plan, reason: Reason, forced: bool) -> None:
    pool, claims = batch[0].pool, tuple(candidate.claim for candidate in batch)
    shortfall = (
        len(batch) - sum(node.pool == pool.name for node in plan.new_nodes) - max(0, survey.spare_nodes(pool))
    )
    new_nodes = plan.new_nodes
    if shortfall > 0:
        names = [pool.name] * int(shortfall)
        new_nodes += tuple(
            empty_nodes(survey.snapshot, survey.now, survey.settings, names, planned=new_nodes)
        )
    # A node is paid for until its last pod has gone.
    ending = [candidate.claim for candidate in batch if not _lingering(survey, candidate)]
    move = Move(
        reason=reason,
        claims=claims,
        pods=tuple(pod for candidate in batch for pod in candidate.movable),
        new_nodes=new_nodes,
        on_nodes=plan.on_nodes,
        saving=survey.prices.saving(ending, new_nodes),
        forced=forced,
    )
    survey.add(move)


def _replace_static(survey: Survey, batch: Sequence[Candidate], reason: Reason, forced: bool) -> None:
    """A static pool's nodes are replaced one for one, whatever the pods need."""
    pool = batch[0].pool
    plan = Plan(
        new_nodes=tuple(empty_nodes(survey.snapshot, survey.now, survey.settings, [pool.name] * len(batch)))
    )
    launches = len(plan.new_nodes)
    if launches:
        _add(survey, batch[:launches], plan, reason, forced)
    message = "its pool's limits, or a lack of capacity, leave no room for a replacement"
    survey.keep(batch[launches:], Stay(Cause.NO_ROOM, message, f"NodePool/{pool.name}"))
