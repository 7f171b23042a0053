"""Looks for a cheaper fleet: any N nodes for any M, with the well packed ones left alone.

The optimiser picks a target for a neighbourhood of the most wasteful nodes. Where it finds none, a
few single nodes and small sets are tried on the planner's general path, which knows every rule.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from moksu.api.labels import CAPACITY_TYPE, INSTANCE_TYPE, ZONE
from moksu.api.nodepool import WHEN_EMPTY
from moksu.planning.disruption.appraisal import NO_CHEAPER_FLEET, SEARCHED_NODES, Appraiser
from moksu.planning.disruption.renewal import rollout_pause
from moksu.planning.disruption.survey import Candidate, Survey
from moksu.planning.disruption.target import choose_target
from moksu.planning.disruption.what_if import place, restricted
from moksu.planning.model.decisions import Cause, Move, Reason, Stay
from moksu.planning.model.planned_pods import awaited_pods, count_classes
from moksu.planning.model.records import replacement_of
from moksu.planning.snapshot import Snapshot

# Replacements are paid for from a move's start, so a move may take only this many turns of the budget.
_MAX_STEPS = 10
_SEARCHED_PODS = 2500
_NEIGHBOURHOODS = 2
_SINGLE_TRIALS = 4
_SMALL_TRIAL_PODS = 24
_FRESH_SECONDS = 3600.0
# A target that is about to be acted on gets second opinions, unless they would take too long.
_SECOND_OPINION_PODS = 1200
_SPARING_TOLLS = 4
# A plan is worth waiting for if it restarts under this share of the pods, for at least this share of the saving.
_GENTLER_PODS = 0.5
_GENTLER_SAVING = 0.5
_OFFERING_LABELS = (INSTANCE_TYPE, ZONE, CAPACITY_TYPE)


@dataclass(frozen=True, order=True)
class _Terms:
    """Nodes are searched together if the same things may replace them."""

    weight: int
    spot: bool


def consolidate(survey: Survey, *, first_only: bool) -> None:
    candidates = [
        candidate
        for candidate in survey.candidates
        if not candidate.is_empty or survey.outlook.pods_on(candidate.node)
    ]
    groups: dict[_Terms, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        if survey.passes(candidate, _stay(survey, candidate)):
            survey.eligible[Reason.UNDERUTILIZED] += 1
            if survey.passes(candidate, _turn_stay(survey, candidate)):
                groups[_terms(survey, candidate)].append(candidate)
    appraiser = Appraiser(survey) if groups else None
    for terms, group in sorted(groups.items()):
        assert appraiser is not None
        snapshot = restricted(survey.outlook.snapshot, least_weight=terms.weight, spot=terms.spot)
        search = _Search(survey, appraiser, snapshot)
        for neighbourhood in _neighbourhoods(survey, appraiser, group):
            if first_only and any(move.reason is not Reason.EMPTY for move in survey.moves):
                break
            search.run(neighbourhood)
            survey.keep(neighbourhood, _last_word(survey, neighbourhood, terms))
        survey.keep(group, Stay(Cause.NOT_SEARCHED, "other nodes are searched first"))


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
    if stay := survey.pod_stay(candidate) or timing:
        return stay
    if name not in survey.prices.listed:
        return Stay(Cause.UNKNOWN_PRICE, "its pool lists no price for its type, zone and capacity type")
    if survey.prices.listed[name] and not survey.prices.uncovered[name]:
        return Stay(Cause.COMMITTED, "a Reserved Instance or Savings Plan has paid for it")
    return _freshness_stay(survey, candidate) or survey.expectation_stay(candidate)


def _freshness_stay(survey: Survey, candidate: Candidate) -> Stay | None:
    """While a replacement runs the pods that it was bought for, nothing has changed to justify another."""
    record, until = replacement_of(candidate.claim), candidate.claim.created_at + _FRESH_SECONDS
    if record is None or record.reason.budgeted_as is not Reason.UNDERUTILIZED or survey.now >= until:
        return None
    if awaited_pods(candidate.claim, survey.outlook.pods_on(candidate.node)):
        return None
    return Stay(Cause.FRESH_REPLACEMENT, "it has just been bought for these very pods", until=until)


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


def _last_word(survey: Survey, neighbourhood: Sequence[Candidate], terms: _Terms) -> Stay:
    if not terms.spot and all(candidate.is_spot for candidate in neighbourhood):
        message = "its pods fit on no other node, and the SpotToSpotConsolidation gate is off"
        return Stay(Cause.SPOT_TO_SPOT, message)
    return NO_CHEAPER_FLEET


def _neighbourhoods(survey: Survey, appraiser: Appraiser, group: list[Candidate]) -> list[list[Candidate]]:
    """The most promising nodes first, a pool at a time, since its own nodes are the likeliest to merge."""
    promise = {
        candidate.name: survey.prices.waste.get(candidate.name, 0) - appraiser.toll(candidate)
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


def _without_twins(removed: Sequence[Candidate], move: Move) -> list[Candidate]:
    """Leaves out each node that the move would buy again, for the same kinds of pods and perhaps more."""
    bought = [
        ((node.pool, *map(node.choice.labels.get, _OFFERING_LABELS)), count_classes(node.pods))
        for node in move.new_nodes
    ]
    rest = []
    for candidate in removed:
        offering = (candidate.pool.name, *map(candidate.node.labels.get, _OFFERING_LABELS))
        own = count_classes(candidate.movable)
        for position, (wanted, planned) in enumerate(bought):
            if wanted == offering and own <= planned:
                del bought[position]
                break
        else:
            rest.append(candidate)
    return rest


class _Search:
    def __init__(self, survey: Survey, appraiser: Appraiser, snapshot: Snapshot) -> None:
        self._survey = survey
        self._appraiser = appraiser
        self._snapshot = snapshot

    def run(self, neighbourhood: Sequence[Candidate]) -> None:
        """Adds at most one move. `neighbourhood` has the most promising nodes first."""
        survey = self._survey
        nodes = [candidate for candidate in neighbourhood if candidate.name not in survey.closed]
        if stay := self._appraiser.too_little_to_save(nodes):
            survey.keep(nodes, stay)
            return
        for removed, outcome in self._attempts(nodes):
            if isinstance(outcome, Move):
                outcome = self._within_budgets(removed, outcome)
            if isinstance(outcome, Move) and (stay := self._gentler_plan(outcome)):
                survey.keep(nodes, stay)
                return
            if isinstance(outcome, Move):
                survey.add(outcome)
                return
            if outcome is not NO_CHEAPER_FLEET:
                survey.keep(removed, outcome)

    def _gentler_plan(self, move: Move) -> Stay | None:
        """Filling a node that has just emptied restarts many pods, where a short wait would let that node go."""
        survey, few = self._survey, _GENTLER_PODS * len(move.pods)
        stays = survey.stays.items()
        ripe_at = {name: stay.until or 0.0 for name, stay in stays if stay.cause is Cause.CONSOLIDATE_AFTER}
        takers = (candidate for candidate in survey.candidates if candidate.node.name in move.on_nodes)
        unripe = [
            candidate for candidate in takers if candidate.name in ripe_at and len(candidate.movable) < few
        ]
        if not (survey.known.patient and unripe):
            return None
        later = self._try(unripe)
        if isinstance(later, Stay) or len(later.pods) >= few or later.saving < _GENTLER_SAVING * move.saving:
            return None
        message = f"removing {unripe[0].name} after its consolidateAfter will restart fewer pods"
        return Stay(Cause.GENTLER_PLAN, message, until=max(ripe_at[candidate.name] for candidate in unripe))

    def _attempts(self, nodes: list[Candidate]) -> Iterator[tuple[list[Candidate], Move | Stay]]:
        removed, outcome = self._optimise(nodes)
        if (
            isinstance(outcome, Move)
            and sum(len(candidate.movable) for candidate in nodes) <= _SECOND_OPINION_PODS
        ):
            removed, outcome = max(
                [(removed, outcome), *self._second_opinions(nodes, removed)], key=self._gain
            )
        yield self._trimmed(removed, outcome)
        pools = sorted({candidate.pool.name for candidate in removed})
        # One pool's minimum, or its marginal part of the plan, must not hide another's saving.
        for name in pools if len(pools) > 1 else ():
            yield self._optimise([candidate for candidate in nodes if candidate.pool.name == name])
        for trial in self._trials(nodes):
            if self._shows_promise(trial):
                yield self._trimmed(trial, self._try(trial))

    def _shows_promise(self, trial: list[Candidate]) -> bool:
        """The optimiser has had its turn at tight packings. A large trial is for what its model cannot see."""
        if sum(len(candidate.movable) for candidate in trial) <= _SMALL_TRIAL_PODS:
            return True
        survey, nodes = self._survey, [candidate.node for candidate in trial]
        closed = survey.closed | survey.doomed
        plan = place(self._snapshot, nodes, closed, survey.now, survey.settings, optimise=False)
        saving = survey.prices.saving([candidate.claim for candidate in trial], plan.new_nodes)
        return bool(plan.unschedulable) or saving >= self._appraiser.minimum(trial)

    def _second_opinions(
        self, nodes: list[Candidate], removed: list[Candidate]
    ) -> Iterator[tuple[list[Candidate], Move | Stay]]:
        """The model keeps pods in their zones and is solved only nearly, so it can move too few or too many."""
        if len(removed) < len(nodes):
            yield nodes, self._try(nodes)
        if 2 * sum(len(candidate.movable) for candidate in removed) > sum(
            len(candidate.movable) for candidate in nodes
        ):
            yield self._optimise(nodes, tolls=_SPARING_TOLLS)

    def _trimmed(self, removed: list[Candidate], outcome: Move | Stay) -> tuple[list[Candidate], Move | Stay]:
        """Leaves out the parts of a move that restart pods for nothing, and that the rest would pay for."""
        for trim in (_without_twins, self._appraiser.worthwhile_parts):
            if isinstance(outcome, Move) and 0 < len(fewer := trim(removed, outcome)) < len(removed):
                removed, outcome = max((fewer, self._try(fewer)), (removed, outcome), key=self._gain)
        return removed, outcome

    def _gain(self, attempt: tuple[list[Candidate], Move | Stay]) -> float:
        removed, outcome = attempt
        return (
            outcome.saving - sum(map(self._appraiser.toll, removed))
            if isinstance(outcome, Move)
            else -math.inf
        )

    def _trials(self, nodes: list[Candidate]) -> Iterator[list[Candidate]]:
        """Sets that could save enough if their pods fitted elsewhere for nothing."""
        survey, appraiser = self._survey, self._appraiser
        sizes = [size for size in (32, 16, 8, 4, 2) if size < len(nodes)]
        prefixes = [nodes[:size] for size in ([len(nodes)] if 1 < len(nodes) <= 32 else []) + sizes]
        first = survey.known.round * _SINGLE_TRIALS % max(len(nodes), 1)
        singles = [[candidate] for candidate in (nodes[first:] + nodes[:first])[:_SINGLE_TRIALS]]
        for trial in prefixes + singles:
            most = sum(
                survey.prices.uncovered[candidate.name] - appraiser.toll(candidate) for candidate in trial
            )
            if most >= appraiser.minimum(trial):
                yield trial

    def _optimise(
        self,
        nodes: list[Candidate],
        *,
        closed: Sequence[Candidate] = (),
        minimum: float | None = None,
        tolls: float = 1,
    ) -> tuple[list[Candidate], Move | Stay]:
        survey = self._survey
        keep_prices = {
            candidate.node.name: survey.prices.uncovered[candidate.name]
            - tolls * self._appraiser.toll(candidate)
            for candidate in nodes
        }
        closed_nodes = survey.closed | survey.doomed | {candidate.name for candidate in closed}
        least = self._appraiser.least_minimum(nodes) if minimum is None else minimum
        chosen = nodes and choose_target(
            self._snapshot, keep_prices, survey.now, survey.settings, closed_nodes=closed_nodes, minimum=least
        )
        if not chosen or not chosen[0]:
            return [], NO_CHEAPER_FLEET
        names, plan = frozenset(chosen[0]), chosen[1]
        removed = [candidate for candidate in nodes if candidate.node.name in names]
        return removed, self._appraiser.appraise(removed, plan, minimum=minimum)

    def _try(
        self, removed: list[Candidate], *, closed: Sequence[Candidate] = (), minimum: float | None = None
    ) -> Move | Stay:
        survey = self._survey
        closed_nodes = survey.closed | survey.doomed | {candidate.name for candidate in closed}
        price = sum(
            survey.prices.listed[candidate.name] - self._appraiser.toll(candidate) for candidate in removed
        )
        ceiling = price - (self._appraiser.minimum(removed) if minimum is None else minimum)
        nodes = [candidate.node for candidate in removed]
        plan = place(self._snapshot, nodes, closed_nodes, survey.now, survey.settings, ceiling=ceiling)
        return self._appraiser.appraise(removed, plan, minimum=minimum)

    def _within_budgets(self, removed: list[Candidate], move: Move) -> Move | Stay:
        """A target that would take too many turns is approached through a part of it that saves by itself."""
        survey, taken = self._survey, Counter[str]()
        now, later = list[Candidate](), list[Candidate]()
        for candidate in removed:
            allowance = survey.allowance(candidate.pool, Reason.UNDERUTILIZED)
            taken[candidate.pool.name] += 1
            fits = taken[candidate.pool.name] <= min(_MAX_STEPS * allowance.at_once, allowance.this_hour)
            (now if fits else later).append(candidate)
        if not later:
            return move
        waiting = survey.allowance(later[0].pool, Reason.UNDERUTILIZED).stay
        survey.keep(later, waiting)
        # Room on the nodes that go later is used only if nothing is saved without it.
        for closed in (later, []):
            outcome = self._optimise(now, closed=closed, minimum=0)[1]
            if isinstance(outcome, Stay):
                outcome = self._try(now, closed=closed, minimum=0)
            if isinstance(outcome, Move):
                return outcome
        return waiting
