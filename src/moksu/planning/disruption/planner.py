"""From a snapshot to the nodes that should go. It does no I/O, and the same input gives the same plan."""

import math
from collections.abc import Iterable

from moksu.api.settings import Settings
from moksu.planning.disruption.consolidation import consolidate
from moksu.planning.disruption.emptiness import remove_empty
from moksu.planning.disruption.renewal import replace_drifted, replace_expired, rollout_pause
from moksu.planning.disruption.returning import return_time, return_to_preferred
from moksu.planning.disruption.survey import Circumstances, Survey
from moksu.planning.disruption.what_if import plan_drain, plan_removal
from moksu.planning.model.budgets import next_change
from moksu.planning.model.decisions import BLOCKING, Cause, DisruptionPlan, Reason, Stay
from moksu.planning.model.drift import expires_at
from moksu.planning.model.records import UNWANTED
from moksu.planning.snapshot import Snapshot

__all__ = ["Circumstances", "Survey", "plan_disruption", "plan_drain", "plan_removal", "rollout_pause"]

# Nothing announces that a drain has stalled, which frees the node that was kept for its pods.
_DRAIN_LOOK_SECONDS = 60.0


def plan_disruption(
    snapshot: Snapshot,
    now: float,
    settings: Settings,
    known: Circumstances | None = None,
    *,
    search: bool = True,
    first_only: bool = False,
) -> DisruptionPlan:
    """Without `search`, only what is cheap to find: empty, expired and drifted nodes.

    Moves never share a node, but each counts limits and spreads as if it were the only one. So a
    caller that acts begins only the first that has pods, and `first_only` saves looking for more.
    """
    survey = Survey(snapshot, now, settings, known or Circumstances())
    replace_expired(survey)
    remove_empty(survey)
    replace_drifted(survey)
    moments = [expires_at(candidate.claim) for candidate in survey.candidates]
    if any(claim.deleting for claim in snapshot.claims.values()):
        moments.append(now + _DRAIN_LOOK_SECONDS)
    next_look = _earliest(survey, moments)
    if search:
        return_to_preferred(survey)
        consolidate(survey, first_only=first_only)
        survey.keep(survey.candidates, Stay(Cause.NOT_SEARCHED, "other nodes are looked at first"))
    moving = {claim.name for move in survey.moves for claim in move.claims}
    stays = {name: stay for name, stay in sorted(survey.stays.items()) if name not in moving}
    reasons = [Reason.EMPTY, Reason.DRIFTED, *([Reason.UNDERUTILIZED] if search else [])]
    return DisruptionPlan(
        moves=tuple(survey.moves),
        stays=stays,
        blocked_savings=_blocked_savings(survey, stays) if search else {},
        lower_bounds=survey.prices.lower_bounds if search else {},
        eligible={reason: survey.eligible[reason] for reason in reasons},
        unwanted=_unwanted(survey, searched=search) - moving,
        next_look=next_look,
        next_search=_earliest(survey, map(return_time, survey.candidates), Cause.CONSOLIDATE_AFTER)
        if search
        else math.inf,
    )


def _unwanted(survey: Survey, *, searched: bool) -> frozenset[str]:
    """Only a search can tell that a node is wanted again."""
    if not survey.settings.disruption.nudge_pods:
        return frozenset()
    marked = (
        claim.name
        for claim in survey.snapshot.claims.values()
        if not searched and (node := survey.snapshot.node_of(claim)) and node.has_taint(UNWANTED)
    )
    return frozenset((*survey.unwanted, *marked))


def _earliest(survey: Survey, more: Iterable[float | None], *but: Cause) -> float:
    """The next of these moments, of those at which a node's cause ends, and at which a budget changes."""
    ends = [stay.until for stay in survey.stays.values() if stay.cause not in but]
    budgets = [next_change(pool, survey.now, survey.settings) for pool in survey.snapshot.pools.values()]
    return min(
        (moment for moment in (*more, *ends, *budgets) if moment and moment > survey.now), default=math.inf
    )


def _blocked_savings(survey: Survey, stays: dict[str, Stay]) -> dict[str, float]:
    prices = survey.prices
    blocked = (name for name, stay in stays.items() if stay.cause in BLOCKING and prices.waste.get(name))
    return {name: min(prices.waste[name], prices.uncovered[name]) for name in blocked}
