"""Decides which nodes consolidation may look at, and in which groups.

For each group the optimiser picks a target: any N nodes for any M, with the well packed ones left alone. The nodes
that it drops are marked as unwanted, so that the pods' own comings and goings empty them. `next_step` then picks
one move towards the target, and the next search starts again from whatever the cluster has become.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from moksu.api.nodepool import WHEN_EMPTY
from moksu.planning.disruption.appraisal import NO_CHEAPER_FLEET, SEARCHED_NODES, Appraiser
from moksu.planning.disruption.next_step import StepSearch
from moksu.planning.disruption.renewal import rollout_pause
from moksu.planning.disruption.survey import Candidate, Survey
from moksu.planning.disruption.what_if import restricted
from moksu.planning.model.decisions import Cause, Reason, Stay
from moksu.planning.model.records import UNWANTED, movable_pods, replacement_of

_SEARCHED_PODS = 2500
_NEIGHBOURHOODS = 2
_FRESH_SECONDS = 600.0
# A scale-up is under way while this share of the pods waits for nodes that were asked for lately.
_WAITING_SHARE = 0.02
_WAITING_SECONDS = 300.0


@dataclass(frozen=True, order=True)
class _Terms:
    """Nodes are searched together if the same things may replace them."""

    weight: int
    spot: bool


def consolidate(survey: Survey, *, first_only: bool) -> None:
    groups: dict[_Terms, list[Candidate]] = defaultdict(list)
    ready, scaling_up = set(), _scale_up_stay(survey)
    for candidate in survey.candidates:
        if candidate.is_empty and not survey.outlook.pods_on(candidate.node):
            # It belongs in the target, or pods would be evicted onto a node that is about to go for nothing.
            waiting = survey.stays.get(candidate.name)
            if (
                waiting
                and waiting.cause is Cause.CONSOLIDATE_AFTER
                and candidate.name in survey.prices.listed
                and not scaling_up
            ):
                groups[_terms(survey, candidate)].append(candidate)
            continue
        stay = _stay(survey, candidate)
        survey.eligible[Reason.UNDERUTILIZED] += stay is None
        if survey.passes(candidate, stay or _turn_stay(survey, candidate) or scaling_up):
            ready.add(candidate.name)
        if not scaling_up and _may_go_later(survey, candidate, stay):
            groups[_terms(survey, candidate)].append(candidate)
    if not groups:
        return
    appraiser = Appraiser(survey)
    for terms, group in sorted(groups.items()):
        snapshot = restricted(survey.outlook.snapshot, least_weight=terms.weight, spot=terms.spot)
        unsearched = dict.fromkeys(group)
        for neighbourhood in _neighbourhoods(survey, appraiser, group):
            if first_only and any(move.reason is not Reason.EMPTY for move in survey.moves):
                break
            nodes = [candidate for candidate in neighbourhood if candidate.name not in survey.closed]
            StepSearch(survey, appraiser, snapshot, nodes, ready).run()
            survey.keep(neighbourhood, _default_stay(survey, neighbourhood, terms))
            unsearched = {candidate: None for candidate in unsearched if candidate not in neighbourhood}
        survey.keep(unsearched, Stay(Cause.NOT_SEARCHED, "other nodes are searched first"))
        survey.unwanted.update(
            candidate.name for candidate in unsearched if candidate.node.has_taint(UNWANTED)
        )


def _scale_up_stay(survey: Survey) -> Stay | None:
    """Room that looks spare in the middle of a scale-up is about to be needed."""
    until, message = survey.snapshot.load.rising_until, "the cluster is scaling up"
    if until > survey.now:
        return Stay(Cause.SCALING_UP, message, until=until)
    recent = [
        pod.created_at
        for pod in survey.outlook.awaiting_nodes
        if pod.created_at > survey.now - _WAITING_SECONDS
    ]
    if recent and len(recent) >= _WAITING_SHARE * movable_pods(survey.snapshot):
        return Stay(Cause.SCALING_UP, message, until=max(recent) + _WAITING_SECONDS)
    return None


def _may_go_later(survey: Survey, candidate: Candidate, stay: Stay | None) -> bool:
    pool = candidate.pool
    if not survey.allowance(pool, Reason.UNDERUTILIZED).at_once or rollout_pause(survey, pool):
        return False
    return stay is None or stay.passing or stay.cause is Cause.CONSOLIDATE_AFTER


def _stay(survey: Survey, candidate: Candidate) -> Stay | None:
    if stay := survey.node_stay(candidate):
        return stay
    timing, name = survey.timing_stay(candidate), candidate.name
    if timing is not None and timing.cause is Cause.POLICY:
        return timing
    if candidate.policy.consolidation == WHEN_EMPTY:
        return Stay(
            Cause.POLICY,
            "its pool's policy is WhenEmpty, and it runs pods",
            f"NodePool/{candidate.pool.name}",
        )
    by_pod = survey.pod_stay(candidate)
    if by_pod and not by_pod.passing:
        return by_pod
    if name not in survey.prices.listed:
        return Stay(Cause.UNKNOWN_PRICE, "its pool lists no price for its type, zone and capacity type")
    if survey.prices.listed[name] and not survey.prices.uncovered[name]:
        return Stay(Cause.COMMITTED, "a Reserved Instance or Savings Plan has paid for it")
    return _freshness_stay(survey, candidate) or by_pod or timing or survey.expectation_stay(candidate)


def _freshness_stay(survey: Survey, candidate: Candidate) -> Stay | None:
    """A node that was bought for the pods of later moves looks wasteful until they have come."""
    record, until = replacement_of(candidate.claim), candidate.claim.created_at + _FRESH_SECONDS
    if record is None or not record.leads_on or survey.now >= until:
        return None
    return Stay(Cause.FRESH_REPLACEMENT, "it has just been bought for the pods of other nodes", until=until)


def _turn_stay(survey: Survey, candidate: Candidate) -> Stay | None:
    pool = candidate.pool
    if not survey.free_turns(pool, Reason.UNDERUTILIZED):
        return survey.allowance(pool, Reason.UNDERUTILIZED).stay
    # New nodes of a pool whose rollout is failing would fail in the same way.
    return rollout_pause(survey, pool)


def _terms(survey: Survey, candidate: Candidate) -> _Terms:
    if candidate.is_spot:
        spot = survey.settings.gates.spot_to_spot_consolidation
    else:
        spot = survey.now >= candidate.claim.created_at + (candidate.policy.return_after or 0)
    return _Terms(candidate.pool.spec.weight or 0, spot)


def _default_stay(survey: Survey, neighbourhood: Sequence[Candidate], terms: _Terms) -> Stay:
    if not terms.spot and all(candidate.is_spot for candidate in neighbourhood):
        message = "its pods fit on no other node, and the SpotToSpotConsolidation gate is off"
        return Stay(Cause.SPOT_TO_SPOT, message)
    return NO_CHEAPER_FLEET


def _neighbourhoods(survey: Survey, appraiser: Appraiser, group: list[Candidate]) -> list[list[Candidate]]:
    """The most promising nodes first, a pool at a time, since its own nodes are the likeliest to merge."""
    promise = {
        candidate.name: survey.prices.waste.get(candidate.name, 0) - appraiser.restart_cost(candidate)
        for candidate in group
    }
    ranked = sorted(group, key=lambda candidate: (-promise[candidate.name], candidate.name))
    if (
        len(ranked) <= SEARCHED_NODES
        and sum(len(candidate.movable) for candidate in ranked) <= _SEARCHED_PODS
    ):
        return [ranked]
    parts: list[list[Candidate]] = []
    filling: dict[str, tuple[list[Candidate], int]] = {}
    for candidate in ranked:
        part, pods = filling.get(candidate.pool.name, ([], 0))
        if not part or len(part) == SEARCHED_NODES or pods >= _SEARCHED_PODS:
            part, pods = [], 0
            parts.append(part)
        part.append(candidate)
        filling[candidate.pool.name] = (part, pods + len(candidate.movable))
    first = survey.known.round * _NEIGHBOURHOODS % len(parts)
    return (parts[first:] + parts[:first])[:_NEIGHBOURHOODS]
