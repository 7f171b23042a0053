"""Moves pods back from a fallback, on-demand or a pool of lower weight, once the preferred capacity returns.

Pods only ever move to a strictly better rank, and consolidation buys from no pool of lower weight,
so only a real loss of capacity can send them back. `return-after` spaces out even those rounds.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from moksu.api import labels as keys
from moksu.planning.disruption.narrowing import narrow_all
from moksu.planning.disruption.renewal import rollout_pause
from moksu.planning.disruption.survey import Candidate, Survey
from moksu.planning.disruption.what_if import place_for_scheduler, restricted
from moksu.planning.model.decisions import Move, Reason
from moksu.planning.snapshot import Snapshot

_MAX_NODES = 20
_SINGLE_TRIALS = 4

_Rank = tuple[int, bool]


def return_time(candidate: Candidate) -> float | None:
    after = candidate.policy.return_after
    return None if after is None or candidate.pool.is_static else candidate.claim.created_at + after


def return_to_preferred(survey: Survey) -> None:
    queues: dict[tuple[str, _Rank], list[Candidate]] = defaultdict(list)
    best = max(((pool.spec.weight or 0, True) for pool in survey.snapshot.pools.values()), default=(0, True))
    for candidate in survey.candidates:
        due, rank = (
            return_time(candidate),
            _rank(survey.snapshot, candidate.pool.name, candidate.claim.labels),
        )
        if due is not None and due <= survey.now and rank < best and _may_go(survey, candidate):
            queues[candidate.pool.name, rank].append(candidate)
    for (_, rank), queue in sorted(queues.items()):
        pool = queue[0].pool
        turns = int(min(survey.free_turns(pool, Reason.RETURNING), _MAX_NODES))
        if not turns or rollout_pause(survey, pool):
            continue
        first = survey.known.round * _SINGLE_TRIALS % len(queue)
        singles = [[candidate] for candidate in (queue[first:] + queue[:first])[:_SINGLE_TRIALS]]
        batches = [queue[:turns]] if min(turns, len(queue)) > 1 else []
        if move := next(filter(None, (_move(survey, batch, rank) for batch in batches + singles)), None):
            survey.add(move)


def _may_go(survey: Survey, candidate: Candidate) -> bool:
    prices = survey.prices
    paid_for = prices.uncovered.get(candidate.name) != prices.listed.get(candidate.name)
    reserved = candidate.claim.labels.get(keys.CAPACITY_TYPE) == keys.RESERVED
    if candidate.is_empty or paid_for or reserved:
        return False
    return not (
        survey.node_stay(candidate) or survey.pod_stay(candidate) or survey.expectation_stay(candidate)
    )


def _rank(snapshot: Snapshot, pool_name: str, labels: Mapping[str, str]) -> _Rank:
    pool = snapshot.pools.get(pool_name)
    return (pool.spec.weight or 0 if pool else 0), labels.get(
        keys.CAPACITY_TYPE, keys.ON_DEMAND
    ) != keys.ON_DEMAND


def _move(survey: Survey, batch: Sequence[Candidate], rank: _Rank) -> Move | None:
    snapshot = restricted(survey.outlook.snapshot, least_weight=rank[0])
    no_better = {
        name
        for name, node in snapshot.nodes.items()
        if _rank(snapshot, node.labels.get(keys.NODE_POOL, ""), node.labels) <= rank
    }
    plan = place_for_scheduler(
        snapshot, [candidate.node for candidate in batch], survey.rehearsal(closed=no_better)
    ).plan
    ranks = [_rank(snapshot, node.pool, node.choice.labels) for node in plan.new_nodes]
    if plan.unschedulable or any(new_rank <= rank for new_rank in ranks):
        return None
    pool, claims = batch[0].pool, tuple(candidate.claim for candidate in batch)
    if len(batch) - sum(node.pool == pool.name for node in plan.new_nodes) > survey.spare_nodes(pool):
        return None
    saving = survey.prices.saving(claims, plan.new_nodes)
    new_nodes = plan.new_nodes
    if any(weight == rank[0] for weight, _ in ranks):
        # Within one weight spot is preferred for its price alone, and must not fall back to on-demand.
        narrowed = (
            narrow_all(new_nodes, saving) if saving > survey.prices.uncertainty(claims, new_nodes) else None
        )
        if narrowed is None:
            return None
        new_nodes = narrowed
    pods = tuple(pod for candidate in batch for pod in candidate.movable)
    return Move(
        reason=Reason.RETURNING,
        claims=claims,
        pods=pods,
        new_nodes=new_nodes,
        on_nodes=plan.on_nodes,
        saving=saving,
    )
