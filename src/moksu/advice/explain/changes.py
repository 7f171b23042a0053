"""The smallest changes that would place pods, each proved by planning the changed cluster again.

A search follows one pool's refusals, answering each with its most drastic edits until the pods are placed.
It then takes back every edit that it can, and makes the rest as mild as still works.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from moksu.advice.explain.edits import Edit, World
from moksu.advice.explain.pod_edits import pod_edits
from moksu.advice.explain.pool_edits import pool_edits
from moksu.advice.explain.situation import Situation
from moksu.advice.explain.spelling import respellings
from moksu.planning.launches import plan_launches
from moksu.planning.model.admission import admitted_spec
from moksu.planning.model.drift import drift_of
from moksu.planning.model.planned_pods import class_key
from moksu.planning.plan import NewNode, Plan, Refusal, Unschedulable

MOST_CHANGES = 3

_MOST_REFUSALS = 5
_MOST_POOLS = 8
# Effort is counted in plans, and a large cluster gets fewer.
_MOST_PLANS = 240
_FEWEST_PLANS = 24
_WORK = 150_000
_WORK_A_WORKLOAD = 30

Edits = tuple[Edit, ...]


@dataclass(frozen=True)
class Change:
    edits: Edits
    new_nodes: tuple[NewNode, ...]
    """Those that would take the pods."""
    added_cost: float
    """Dollars an hour, over today's plan."""
    drifted: int
    """The nodes that the change would have replaced."""


def smallest_changes(situation: Situation, group: Unschedulable) -> list[Change]:
    """Alternatives, the smallest first. Each places the whole group, and no other pod loses its place."""
    search = _Search(situation, group)
    found: dict[frozenset[tuple[str, str]], Change] = {}
    for edits in search.solutions():
        if search.plans_left > 0 or not found:
            change = search.proved(search.mildest(search.fewest(edits)))
            if change is not None:
                found[frozenset((each.object, each.description) for each in change.edits)] = change
    ranked = sorted(found.values(), key=_size)
    return ranked[:MOST_CHANGES]


def _size(change: Change) -> tuple[int, bool, bool, int, float]:
    removals = sum(each.removes_rule for each in change.edits)
    is_typo = any(edit.corrects_spelling for edit in change.edits)
    return len(change.edits), not is_typo, bool(change.drifted), removals, round(change.added_cost, 8)


@dataclass(frozen=True)
class _Path:
    edits: Edits
    refusal: Refusal


class _Search:
    def __init__(self, situation: Situation, group: Unschedulable) -> None:
        self._situation = situation
        self._group = group
        self._keys = frozenset(pod.key for pod in group.pods)
        snapshot, pod = situation.snapshot, group.pods[0]
        self._spec = admitted_spec(pod, snapshot)
        own = class_key(pod)
        twins = (each.key for each in snapshot.unbound_pods if class_key(each) == own)
        self._start = World(snapshot, situation.settings, self._keys.union(twins))
        # The quick plans of a search are judged against a quick plan, which may place fewer than the real one.
        self._may_wait = self._waiting(self._plan((), optimise=False)) - self._keys
        waiting = snapshot.unbound_pods
        work = (
            len(waiting) + len(snapshot.nodes) + _WORK_A_WORKLOAD * len({each.workload for each in waiting})
        )
        self.plans_left = max(_FEWEST_PLANS, min(_MOST_PLANS, _WORK // max(work, 1)))

    def solutions(self) -> list[Edits]:
        """Those that answer the fewest refusals. Half the effort is kept for making them smaller."""
        reserve = self.plans_left // 2
        paths = [_Path((), each) for each in self._group.refusals if each.pool][:_MOST_POOLS]
        for _ in range(_MOST_REFUSALS):
            solved, further = [], []
            for path, edits in ((each, answer) for each in paths for answer in self._answers(each)):
                if self.plans_left <= reserve:
                    break
                plan = self._try(edits)
                if self._places(plan):
                    solved.append(edits)
                elif refusal := self._next_refusal(plan, path.refusal):
                    further.append(_Path(edits, refusal))
            if solved:
                return solved
            paths = further
        return []

    def fewest(self, edits: Edits) -> Edits:
        for edit in edits:
            rest = tuple(each for each in edits if each is not edit)
            if rest and self._places(self._try(rest)):
                edits = rest
        return edits

    def mildest(self, edits: Edits) -> Edits:
        for position, edit in enumerate(edits):
            if edit.milder is None:
                continue
            scale = edit.milder(self._try(edits).new_nodes)
            low, high = 0, scale.size
            while low < high:
                middle = (low + high) // 2
                trial = (*edits[:position], scale.edit(middle), *edits[position + 1 :])
                if self._places(self._try(trial)):
                    edits, high = trial, middle
                else:
                    low = middle + 1
        return edits

    def proved(self, edits: Edits) -> Change | None:
        """By the plan that the controller would make, optimiser and verifier included."""
        situation, plan = self._situation, self._plan(edits, optimise=True)
        if self._waiting(plan) - (self._waiting(situation.launches) - self._keys):
            return None
        before, after, now = situation.snapshot, self._world(edits).snapshot, situation.now
        drifted = sum(
            drift_of(claim, after, now) is not None and drift_of(claim, before, now) is None
            for claim in before.claims.values()
        )
        nodes = tuple(node for node in plan.new_nodes if any(pod.key in self._keys for pod in node.pods))
        return Change(edits, nodes, plan.hourly_cost - situation.launches.hourly_cost, drifted)

    def _answers(self, path: _Path) -> Iterator[Edits]:
        world, refusal, waiting = self._world(path.edits), path.refusal, len(self._keys)
        pool = world.snapshot.pools[refusal.pool]
        for edit in respellings(self._group.pods[0], self._spec, pool, world.snapshot, refusal):
            yield (*path.edits, edit)
        for added in pool_edits(world, self._situation.counted_nodes, self._spec, refusal, waiting):
            yield (*path.edits, *added)
        for edit in pod_edits(self._group.pods[0], self._spec, pool, refusal, waiting):
            yield (*path.edits, edit)

    def _next_refusal(self, plan: Plan, last: Refusal) -> Refusal | None:
        """For the pods, or for those that they have pushed out. None if the edit did not answer the last."""
        groups = (
            each for each in plan.unschedulable if any(pod.key not in self._may_wait for pod in each.pods)
        )
        refusal = next((each for group in groups for each in group.refusals if each.pool == last.pool), None)
        return refusal if refusal and (refusal.rule, refusal.subject) != (last.rule, last.subject) else None

    def _places(self, plan: Plan) -> bool:
        return self._waiting(plan) <= self._may_wait

    def _try(self, edits: Edits) -> Plan:
        self.plans_left -= 1
        return self._plan(edits, optimise=False)

    def _plan(self, edits: Edits, *, optimise: bool) -> Plan:
        world = self._world(edits)
        return plan_launches(world.snapshot, self._situation.now, world.settings, optimise=optimise)

    def _world(self, edits: Sequence[Edit]) -> World:
        return reduce(lambda world, edit: edit.apply(world), edits, self._start)

    @staticmethod
    def _waiting(plan: Plan) -> frozenset[str]:
        return frozenset(pod.key for group in plan.unschedulable for pod in group.pods)
