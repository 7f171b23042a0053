"""Picks the next move towards a cheaper set of nodes.

A move fits the budgets, has been rehearsed, and is safe to stop after. It pays for itself, or else it buys a node of
the target that later moves will fill. The pool's minimum saving applies to the whole target, not to each move.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from moksu.api.labels import INSTANCE_TYPE, ZONE
from moksu.planning.disruption.appraisal import NO_CHEAPER_FLEET, Appraiser
from moksu.planning.disruption.rehearsal import Rehearsal
from moksu.planning.disruption.spare_nodes import spare_nodes
from moksu.planning.disruption.survey import Candidate, Survey
from moksu.planning.disruption.target import choose_target
from moksu.planning.disruption.what_if import place, place_for_scheduler
from moksu.planning.model.buffers import is_virtual
from moksu.planning.model.decisions import Cause, Move, Reason, Stay
from moksu.planning.model.records import UNWANTED
from moksu.planning.plan import NewNode, Plan
from moksu.planning.snapshot import Snapshot

# These bound the work of one search.
_REMOVAL_TRIALS = 8
_SINGLE_TRIALS = 3
_SMALL_TRIAL_PODS = 24
# A target that takes more turns of the budget than this is far.
_FAR_TURNS = 3
# A node that is unwanted already counts as this much dearer, so that near ties do not move the marks about.
_UNWANTED_PREMIUM = 1.02

_WOULD_STRAND = Stay(
    Cause.NO_CHEAPER_FLEET, "kube-scheduler would not find its pods room, or would crowd replicas together"
)


@dataclass(frozen=True)
class _Target:
    removed: list[Candidate]
    """The nodes that are most worth removing come first."""
    plan: Plan


@dataclass(frozen=True)
class _Step:
    removed: list[Candidate]
    move: Move
    worth: float


class StepSearch:
    def __init__(
        self,
        survey: Survey,
        appraiser: Appraiser,
        snapshot: Snapshot,
        nodes: Sequence[Candidate],
        ready: Collection[str],
    ) -> None:
        """`nodes` has the most promising first. Only those in `ready` may go now."""
        self._survey = survey
        self._appraiser = appraiser
        self._snapshot = snapshot
        self._nodes = nodes
        self._ready = ready

    def run(self) -> None:
        """Marks the unwanted nodes, and adds at most one move."""
        survey, nodes = self._survey, self._nodes
        churning = survey.snapshot.load.churning
        if churning:
            survey.unwanted.update(node.name for node in spare_nodes(survey, nodes))
        ready = [node for node in nodes if node.name in self._ready]
        if not ready:
            return
        if stay := self._appraiser.too_little_to_save(nodes):
            survey.keep(nodes, stay)
            return
        target, step = self._target(nodes if survey.known.patient else ready), None
        if target is not None:
            before = set(survey.unwanted)
            survey.unwanted.update(node.name for node in target.removed)
            step = self._towards(target)
            if step is None and not churning:
                survey.unwanted = before
            if step is None and (stay := self._wait_for(target)):
                survey.keep(nodes, stay)
                return
        if step := step or self._apart_from_target(ready):
            survey.add(step.move)
            later = [node for node in target.removed if node not in step.removed] if target else []
            for node in later:
                survey.keep(
                    [node],
                    survey.allowance(node.pool, Reason.UNDERUTILIZED).stay
                    if not survey.free_turns(node.pool, Reason.UNDERUTILIZED)
                    else Stay(Cause.NOT_SEARCHED, "it is to go in a later move"),
                )

    def _target(self, nodes: Sequence[Candidate]) -> _Target | None:
        survey, appraiser = self._survey, self._appraiser
        keep_prices = {
            node.node.name: survey.prices.keep_score(node.name)
            * (_UNWANTED_PREMIUM if node.node.has_taint(UNWANTED) else 1)
            - appraiser.restart_cost(node)
            for node in nodes
        }
        chosen = choose_target(
            self._snapshot,
            keep_prices,
            survey.now,
            survey.settings,
            closed_nodes=survey.closed | survey.doomed,
            minimum=appraiser.least_minimum(nodes),
        )
        if not chosen or not chosen[0]:
            return None
        removed = [node for node in nodes if node.node.name in chosen[0]]
        removed, plan = self._trimmed(removed, chosen[1])
        outcome = appraiser.appraise(removed, plan)
        if isinstance(outcome, Move):
            return _Target(sorted(removed, key=lambda node: (-appraiser.most_worth([node]), node.name)), plan)
        # One pool's minimum must not hide another's saving.
        pools = sorted({node.pool.name for node in removed})
        if len(pools) > 1:
            apart = (self._target([node for node in nodes if node.pool.name == name]) for name in pools)
            if target := next(filter(None, apart), None):
                return target
        if outcome is not NO_CHEAPER_FLEET:
            survey.keep(removed, outcome)
        return None

    def _trimmed(self, removed: list[Candidate], plan: Plan) -> tuple[list[Candidate], Plan]:
        """The optimiser is not exact, so its target may buy a node again."""
        survey, worth = self._survey, self._appraiser.worth
        if not (fewer := self._not_bought_again(removed, plan)):
            return removed, plan
        nodes, closed = [node.node for node in fewer], survey.closed | survey.doomed
        other = place(self._snapshot, nodes, closed, survey.now, survey.settings)
        better = not other.unschedulable and worth(fewer, other) >= worth(removed, plan)
        return (fewer, other) if better else (removed, plan)

    def _not_bought_again(self, removed: list[Candidate], plan: Plan) -> list[Candidate]:
        """Replacing a node with its like restarts pods for nothing. Returns the other nodes, if a plan does that."""
        waste, fewer = self._survey.prices.waste, list(removed)
        for bought in plan.new_nodes:
            kind, zone = (bought.pool, bought.choice.instance_type.name), bought.choice.offering.zone
            if likes := [
                node for node in fewer if (node.pool.name, node.node.labels.get(INSTANCE_TYPE)) == kind
            ]:
                fewer.remove(
                    min(likes, key=lambda node: (node.node.labels.get(ZONE) != zone, waste.get(node.name, 0)))
                )
        return fewer if len(fewer) < len(removed) else []

    def _wait_for(self, target: _Target) -> Stay | None:
        """Filling a node that has just emptied restarts many pods, where a short wait would let that node go."""
        stays = self._survey.stays
        waiting = [
            node
            for node in target.removed
            if node.name in stays and stays[node.name].cause is Cause.CONSOLIDATE_AFTER
        ]
        if not waiting or not self._survey.known.patient:
            return None
        message = f"removing {waiting[0].name} after its consolidateAfter will restart fewer pods"
        return Stay(Cause.GENTLER_PLAN, message, until=max(stays[node.name].until or 0 for node in waiting))

    def _towards(self, target: _Target) -> _Step | None:
        """Tries the whole target, then removals that need no new node, then parts with their replacements."""
        ready = [node for node in target.removed if node.name in self._ready]
        first = self._within_budgets(ready)
        if first == target.removed and (step := self._replacing(first, first=target.plan)):
            return step
        # Room on the nodes that go later would make pods restart twice, unless churn moves them on first.
        later = [node.name for node in target.removed]
        churning = self._survey.snapshot.load.churning
        steps = [self._removing(ready, closed=() if churning else later)]
        # Nodes that fit just one turn's pods are small, and would be merged again, so a far target buys its own.
        # Under churn the target will have changed before later moves could fill what was bought at a loss.
        in_reach = not churning and ready == target.removed != first
        is_far = in_reach and len(ready) > _FAR_TURNS * len(first)
        if steps[0] is None and is_far and (step := self._leading_on(target)):
            return step
        if steps[0] is None or len(steps[0].removed) < len(first):
            parts = [*_halves(first), *([node] for node in ready[1:_SINGLE_TRIALS])]
            replacements = (
                self._replacing(part, closed=later) for part in (parts[:1] if steps[0] else parts)
            )
            steps.append(next(filter(None, replacements), None))
        best = max(filter(None, steps), key=lambda step: step.worth, default=None)
        if best is None and in_reach and not is_far:
            best = self._leading_on(target)
        return best or (None if churning else self._removing(ready))

    def _apart_from_target(self, ready: list[Candidate]) -> _Step | None:
        """The optimiser's model only approximates the rules between pods, so a few plain sets are tried too."""
        start = self._survey.known.round * _SINGLE_TRIALS % len(ready)
        singles = [[node] for node in (ready[start:] + ready[:start])[:_SINGLE_TRIALS]]
        several = [part for part in _halves(self._within_budgets(ready[:32])) if len(part) > 1]
        for part in (*several, *singles):
            minimum = self._appraiser.minimum(part)
            promising = self._appraiser.most_worth(part) >= minimum and self._shows_promise(part, minimum)
            if promising and (step := self._replacing(part, minimum=minimum)):
                return step
        return None

    def _shows_promise(self, part: list[Candidate], minimum: float) -> bool:
        """The optimiser has had its turn at tight packings, so first fit alone must find a large set's saving."""
        if sum(len(node.movable) for node in part) <= _SMALL_TRIAL_PODS:
            return True
        survey, nodes = self._survey, [node.node for node in part]
        plan = place(
            self._snapshot, nodes, survey.closed | survey.doomed, survey.now, survey.settings, optimise=False
        )
        return (
            bool(plan.unschedulable)
            or survey.prices.saving([node.claim for node in part], plan.new_nodes) >= minimum
        )

    def _within_budgets(self, nodes: Sequence[Candidate]) -> list[Candidate]:
        taken, fitting = Counter[str](), []
        for node in nodes:
            taken[node.pool.name] += 1
            if taken[node.pool.name] <= self._survey.free_turns(node.pool, Reason.UNDERUTILIZED):
                fitting.append(node)
        return fitting

    def _removing(self, ready: Sequence[Candidate], *, closed: Collection[str] = ()) -> _Step | None:
        """Gathers nodes whose pods kube-scheduler would fit on the others, in chunks that halve when one fails."""
        rehearsal, best = self._survey.rehearsal(closed=closed), None
        taken: list[Candidate] = []
        left = [node for node in ready if self._appraiser.most_worth([node]) > 0]
        chunk = len(left)
        for _ in range(_REMOVAL_TRIALS):
            more = self._within_budgets([*taken, *left])[len(taken) :][:chunk]
            if not more:
                break
            nodes = [*taken, *more]
            landing = rehearsal.play(
                [node.name for node in nodes], [pod for node in nodes for pod in node.movable]
            )
            step = None if landing.stranded else self._appraised(nodes, landing.plan, 0)
            if step is not None:
                best, taken = step, nodes
            if step is not None or len(more) == 1:
                left = [node for node in left if node not in more]
            else:
                chunk = len(more) // 2
        return best

    def _replacing(
        self,
        removed: list[Candidate],
        *,
        closed: Collection[str] = (),
        minimum: float = 0,
        first: Plan | None = None,
    ) -> _Step | None:
        ceiling = self._appraiser.most_worth(removed) - minimum
        nodes = [node.node for node in removed]
        landing = place_for_scheduler(
            self._snapshot, nodes, self._survey.rehearsal(closed=closed), ceiling=ceiling, first=first
        )
        if landing.stranded:
            self._survey.keep(removed, _WOULD_STRAND)
            return None
        step = self._appraised(removed, landing.plan, minimum)
        if step is not None and (fewer := self._not_bought_again(removed, landing.plan)):
            gentler = self._replacing(fewer, closed=closed, minimum=minimum)
            if gentler is not None and gentler.worth >= step.worth:
                return gentler
        return step

    def _appraised(self, removed: list[Candidate], plan: Plan, minimum: float) -> _Step | None:
        outcome = self._appraiser.appraise(removed, plan, minimum=minimum)
        if isinstance(outcome, Move):
            return _Step(removed, outcome, self._appraiser.worth(removed, plan))
        if outcome is not NO_CHEAPER_FLEET:
            self._survey.keep(removed, outcome)
        return None

    def _leading_on(self, target: _Target) -> _Step | None:
        """Where several nodes merge into one and the budget lets only some go, the first move buys it at a loss."""
        whole = self._appraiser.appraise(target.removed, target.plan)
        if not isinstance(whole, Move) or not whole.new_nodes:
            return None
        bought = max(whole.new_nodes, key=lambda node: node.price)
        sources = {pod.node_name for pod in bought.pods}

        def distance(node: Candidate) -> tuple[bool, bool]:
            return node.node.labels.get(ZONE) != bought.choice.offering.zone, node.node.name not in sources

        # Only a node that is larger than those that it replaces can take the pods of later moves.
        smaller = [node for node in target.removed if self._survey.prices.listed[node.name] < bought.price]
        rehearsal = self._survey.rehearsal(closed=[node.name for node in target.removed])
        smaller.sort(key=distance)
        # The loss is taken only if a rehearsal wins it back, on this node alone or on the whole target.
        merged = self._merged_into(bought, smaller, rehearsal)
        minimum = self._appraiser.minimum(target.removed)
        if not (merged or self._replacing(target.removed, minimum=minimum, first=target.plan)):
            return None
        for first in _halves(self._within_budgets(merged or smaller)):
            pods = tuple(pod for node in first for pod in node.movable)
            landing = rehearsal.play([node.name for node in first], pods, [bought])
            if not landing.stranded and not all(map(is_virtual, landing.plan.new_nodes[0].pods)):
                claims, plan = tuple(node.claim for node in first), landing.plan
                saving = self._survey.prices.saving(claims, plan.new_nodes)
                move = Move(
                    reason=whole.reason,
                    claims=claims,
                    pods=pods,
                    new_nodes=plan.new_nodes,
                    on_nodes=plan.on_nodes,
                    saving=saving,
                    leads_on=True,
                )
                return _Step(first, move, self._appraiser.worth(first, plan))
        return None

    def _merged_into(self, bought: NewNode, nodes: list[Candidate], rehearsal: Rehearsal) -> list[Candidate]:
        """The nodes that would pay for `bought` by emptying into it, or none if too few would fit.

        The target picks pods one by one. Moves take whole nodes, and kube-scheduler packs them less tightly.
        """
        plan, taken, trials = Plan(new_nodes=(bought,)), list[Candidate](), _REMOVAL_TRIALS
        for node in nodes:
            more = [*taken, node]
            pods = [pod for each in more for pod in each.movable]
            if not rehearsal.play([each.name for each in more], pods, [bought]).stranded:
                taken = more
                if self._appraiser.worth(taken, plan) > 0:
                    return taken
            elif not (trials := trials - 1):
                break
        return []


def _halves(nodes: list[Candidate]) -> Iterator[list[Candidate]]:
    size = len(nodes)
    while size:
        yield nodes[:size]
        size //= 2
