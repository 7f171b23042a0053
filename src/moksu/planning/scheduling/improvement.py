"""Improves on first fit's schedule: with the optimiser, and for a handful of tangled pods by search."""

from collections.abc import Callable
from dataclasses import dataclass

from moksu.planning.model.bits import Bits, disjoint_unions, indexes
from moksu.planning.optimiser import optimise
from moksu.planning.scheduling.first_fit import FitStrategy, place_rest
from moksu.planning.scheduling.repacking import Repacking
from moksu.planning.scheduling.schedule import PlannedNode, Schedule
from moksu.planning.scheduling.search import is_worth_searching, search
from moksu.planning.scheduling.settling import settle_spreads

_ROUNDING = 1e-9
# Each uses about four fifths of what the one before left over.
_TOP_UPS = 2


@dataclass(frozen=True)
class Improvement:
    schedule: Schedule
    lower_bound: float
    fault: str = ""
    """Why it must not be used."""


def improvements(
    schedule: Schedule,
    simple: Callable[[], Schedule],
    *,
    pending: bool,
    ceiling: float,
    any_order: bool,
    effort: float,
) -> list[Improvement]:
    """Returns the improvements, best first. `schedule` is used up, and `simple` makes another like it."""
    claiming = _with_claims(schedule) if pending else set()
    all_claiming = bool(claiming) and len(claiming) == len(schedule.new_nodes)
    any_order = any_order or all_claiming
    searchable = not any_order and not claiming and is_worth_searching(schedule)
    to_beat = (schedule.shortfall(), schedule.cost)
    found = []
    repacked = _repack(schedule, ceiling, effort, any_order=any_order)
    for _ in range(0 if any_order else _TOP_UPS):
        if not repacked or repacked.fault or not _top_up(schedule, FitStrategy(pending)):
            break
        repacked = _repack(schedule, ceiling, effort, any_order=False)
    if repacked and not repacked.fault and claiming and not any_order:
        roomier = _repack(schedule, ceiling, effort, any_order=True, only=_with_claims(schedule))
        repacked = roomier and Improvement(schedule, repacked.lower_bound, roomier.fault)
    if repacked:
        found.append(repacked)
        to_beat = to_beat if repacked.fault else (schedule.shortfall(), schedule.cost)
    if searchable:
        searched = simple()
        if (
            search(searched, to_beat)
            and not settle_spreads(searched)
            and (searched.shortfall(), searched.cost) < to_beat
        ):
            found.insert(0, Improvement(searched, _fractional_cost(searched)))
    return found


def _with_claims(schedule: Schedule) -> set[PlannedNode]:
    """Only kube-scheduler can allocate devices, so these new nodes must hold their pods in its order."""
    return {node for node in schedule.new_nodes if any(variant.pod_class.devices for variant in node.pods)}


def _top_up(schedule: Schedule, strategy: FitStrategy) -> bool:
    """A tighter packing leaves part of a limit over. Returns whether pods that it held back could use that."""
    if not schedule.limit_usage.left or not any(schedule.left.values()):
        return False
    mark = schedule.mark()
    place_rest(schedule, strategy)
    if schedule.mark() > mark and settle_spreads(schedule):
        schedule.undo_to(mark)
    return schedule.mark() > mark


def _repack(
    schedule: Schedule,
    ceiling: float,
    effort: float,
    *,
    any_order: bool,
    only: set[PlannedNode] | None = None,
) -> Improvement | None:
    if not schedule.new_nodes or not (repacking := Repacking(schedule, only)).items:
        return Improvement(schedule, _fractional_cost(schedule))
    left, problem = dict(schedule.left), repacking.problem
    packing = optimise(problem, effort, any_order=any_order, ceiling=ceiling)
    cheaper = sum(problem.cost[node.offering] for node in packing.nodes) < repacking.cost - _ROUNDING
    if (cheaper or any_order) and not repacking.adopt(packing, keep_headroom=any_order):
        return None
    bound = packing.lower_bound if repacking.is_whole else None
    fault = "" if schedule.left == left else "the optimiser lost or invented pods"
    return Improvement(schedule, _fractional_cost(schedule) if bound is None else bound, fault)


def _fractional_cost(schedule: Schedule) -> float:
    """A plain bound. Pods that can share no offering, as those of a GPU pool and the rest, add up."""
    groups = disjoint_unions(
        variant.offerings for new_node in schedule.new_nodes for variant in new_node.pods
    )
    return sum(_cost_by_the_unit(schedule, offerings) for offerings in groups)


def _cost_by_the_unit(schedule: Schedule, within: Bits) -> float:
    """The pods on new nodes of these offerings, bought at the best price of their dearest resource."""
    offerings = indexes(within)
    new_nodes = [new_node for new_node in schedule.new_nodes if within >> new_node.offering & 1]
    bound = 0.0
    for position, levels in enumerate(schedule.levels):
        if needed := sum(new_node.used[position] for new_node in new_nodes):
            having = offerings[levels.amounts[offerings] > 0]
            bound = max(bound, needed * float((schedule.table.cost[having] / levels.amounts[having]).min()))
    return bound
