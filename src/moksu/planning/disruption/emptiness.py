"""Removes nodes that run nothing that counts."""

from moksu.planning.disruption.survey import Candidate, Survey
from moksu.planning.disruption.what_if import place
from moksu.planning.model.decisions import Cause, Move, Reason, Stay

# Each node that holds a buffer or weightless pods takes a what-if.
_MAX_WHAT_IFS = 8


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
        pool = candidate.pool
        if survey.spare_nodes(pool) < 1:
            survey.keep([candidate], survey.min_nodes_stay(pool))
        elif not survey.free_turns(pool, Reason.EMPTY):
            survey.keep([candidate], survey.allowance(pool, Reason.EMPTY).stay)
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


def _remove_if_pods_fit(survey: Survey, candidate: Candidate) -> None:
    """Otherwise the node would only be bought again."""
    outlook = survey.outlook
    plan = place(outlook.snapshot, [candidate.node], survey.closed, survey.now, survey.settings)
    if plan.new_nodes or plan.unschedulable:
        what = "its pods fit" if candidate.movable else "the capacity buffer that it holds fits"
        survey.keep([candidate], Stay(Cause.NO_ROOM, f"{what} on no other node"))
        return
    move = Move(
        reason=Reason.EMPTY,
        claims=(candidate.claim,),
        pods=candidate.movable,
        on_nodes=plan.on_nodes,
        saving=_saving(survey, candidate),
    )
    survey.add(move)


def _saving(survey: Survey, candidate: Candidate) -> float:
    return survey.prices.saving([candidate.claim], ())
