"""The conditions by which a pool says that its disruption has stopped, and why."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from moksu.api.duration import format_duration
from moksu.api.meta import Condition
from moksu.api.nodeclaim import NodeClaim
from moksu.api.nodepool import NodePool
from moksu.controllers.concurrency import run_all
from moksu.controllers.context import Context
from moksu.controllers.disruption import marks
from moksu.controllers.disruption.observations import Observations
from moksu.kube import conditions
from moksu.planning.model.policy import policy_of
from moksu.planning.model.records import DRIFT_PAUSED, REPLACEMENT, SETTINGS_VALID, encode, replacement_of
from moksu.planning.model.rollouts import PODS_NOT_READY, REPLACEMENTS_FAILING, Trial, TrialOutcome, trials_of
from moksu.planning.snapshot import Snapshot

log = logging.getLogger(__name__)


async def update_pools(context: Context, snapshot: Snapshot, seen: Observations) -> float:
    """Also ends the trials that replacements have passed. Returns when to look again."""
    trials = list(trials_of(snapshot, seen.drifts, context.clock.now(), context.settings))
    by_pool: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        by_pool[trial.claim.pool_name].append(trial)
    drifting = {snapshot.claims[name].pool_name for name in seen.drifts if name in snapshot.claims}
    writes = [
        partial(_end_trial, context, each.claim) for each in trials if each.outcome is TrialOutcome.PASSED
    ]
    for name, pool in snapshot.pools.items():
        pause = _unready_pods(context, by_pool[name]) or _failing_launches(pool, seen, name in drifting)
        writes.append(
            partial(_write, context, pool, {DRIFT_PAUSED: pause, SETTINGS_VALID: _invalid(context, pool)})
        )
    await run_all(writes)
    return min((each.changes_at for each in trials), default=math.inf)


def _unready_pods(context: Context, trials: Sequence[Trial]) -> Condition | None:
    for trial in sorted(trials, key=lambda each: each.claim.name):
        if trial.outcome is TrialOutcome.FAILED and trial.pod is not None:
            timeout = format_duration(context.settings.disruption.drift_ready_timeout)
            message = (
                f"pod {trial.pod.key} was not Ready within {timeout} on its new node, {trial.pod.node_name}"
            )
            return conditions.true(DRIFT_PAUSED, PODS_NOT_READY, message)
    return None


def _failing_launches(pool: NodePool, seen: Observations, drifting: bool) -> Condition | None:
    """What an earlier process found stands until this one knows better."""
    if not drifting:
        seen.rollout_failures.pop(pool.name, None)
        return None
    if pool.name in seen.rollout_failures:
        message = seen.rollout_failures[pool.name]
        return conditions.true(DRIFT_PAUSED, REPLACEMENTS_FAILING, message) if message else None
    stated = pool.condition(DRIFT_PAUSED)
    return stated if stated is not None and stated.reason == REPLACEMENTS_FAILING else None


def _invalid(context: Context, pool: NodePool) -> Condition | None:
    problems = policy_of(pool, context.settings).problems
    if not problems:
        return None
    message = f"No node is disrupted voluntarily until this is fixed: {'; '.join(problems)}"
    return conditions.false(SETTINGS_VALID, "InvalidDisruptionSettings", message)


async def _write(context: Context, pool: NodePool, wanted: dict[str, Condition | None]) -> None:
    present = [each for each in wanted.values() if each is not None]
    absent = [type for type, each in wanted.items() if each is None]
    await conditions.set_status(context.client, pool, context.clock.now(), present, remove=absent)
    for condition in present:
        before = pool.condition(condition.type)
        if before is None or before.message != condition.message:
            reason = DRIFT_PAUSED if condition.type == DRIFT_PAUSED else condition.reason
            context.events.warning(pool, reason, condition.message)
            log.warning(
                "a pool's disruption has stopped", extra={"pool": pool.name, "reason": condition.message}
            )
    if pool.condition(DRIFT_PAUSED) and DRIFT_PAUSED in absent:
        context.events.normal(pool, "DriftResumed", "Drift is no longer paused")


async def _end_trial(context: Context, claim: NodeClaim) -> None:
    if record := replacement_of(claim):
        await marks.annotate(context, claim, {REPLACEMENT: encode(replace(record, unproven=()))})
