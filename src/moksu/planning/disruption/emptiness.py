"""Removes nodes that run nothing that counts."""

from moksu.planning.disruption.survey import Candidate, Survey
from moksu.planning.model.buffers import is_stand_in
from moksu.planning.model.decisions import Cause, Move, Reason, Stay
from moksu.planning.model.records import replacement_of

# Each node that holds a buffer or weightless pods takes a what-if.
_MAX_WHAT_IFS = 8
_KEPT_SECONDS = 300.0


def remove_empty(survey: Survey) -> None:
    empty = [
        candidate
        for candidate in survey.candidates
        if candidate.is_empty
        and survey.passes(
            candidate,
            survey.node_stay(candidate) or survey.timing_stay(candidate) or survey.pod_stay(candidate),
        )
    ]
    survey.eligible[Reason.EMPTY] = len(empty)
    what_ifs = 0
    for candidate in sorted(empty, key=lambda candidate: -(survey.snapshot.price_of(candidate.claim) or 0)):
        pool, allowance = candidate.pool, survey.allowance(candidate.pool, Reason.EMPTY)
        if stay := _awaits_rollout(survey, candidate):
            survey.keep([candidate], stay)
        elif survey.spare_nodes(pool) < 1:
            survey.keep([candidate], survey.min_nodes_stay(pool))
        elif not (
            survey.free_turns(pool, Reason.EMPTY) or allowance.needs_no_turn(candidate.claim, Reason.EMPTY)
        ):
            survey.keep([candidate], allowance.stay)
        elif candidate.name in survey.closed or not survey.passes(
            candidate, survey.expectation_stay(candidate)
        ):
            continue
        elif not survey.outlook.pods_on(candidate.node):
            survey.add(
                Move(reason=Reason.EMPTY, claims=(candidate.claim,), saving=_saving(survey, candidate))
            )
        elif (what_ifs := what_ifs + 1) <= _MAX_WHAT_IFS:
            _remove_if_pods_fit(survey, candidate)


def _awaits_rollout(survey: Survey, candidate: Candidate) -> Stay | None:
    """A replacement whose move was rolled back serves the next one, which would only buy it again."""
    record, until = replacement_of(candidate.claim), candidate.claim.created_at + _KEPT_SECONDS
    if (
        record is None
        or record.reason is not Reason.DRIFTED
        or survey.now >= until
        or candidate.name in survey.drifts
    ):
        return None
    if not any(survey.snapshot.claims[name].pool_name == candidate.pool.name for name in survey.doomed):
        return None
    return Stay(Cause.FRESH_REPLACEMENT, "it is kept for the pods of its pool's drifted nodes", until=until)


def _remove_if_pods_fit(survey: Survey, candidate: Candidate) -> None:
    """Otherwise the node would only be bought again."""
    landing = survey.rehearsal().play([candidate.name], candidate.movable)
    if landing.stranded:
        what = "its pods fit"
        if not candidate.movable:
            kept_for = "the headroom" if is_stand_in(landing.stranded[0]) else "the capacity buffer"
            what = f"{kept_for} that it holds fits"
        survey.keep([candidate], Stay(Cause.NO_ROOM, f"{what} on no other node"))
        return
    move = Move(
        reason=Reason.EMPTY,
        claims=(candidate.claim,),
        pods=candidate.movable,
        on_nodes=landing.plan.on_nodes,
        saving=_saving(survey, candidate),
    )
    survey.add(move)


def _saving(survey: Survey, candidate: Candidate) -> float:
    return survey.prices.saving([candidate.claim], ())
