"""The planner's way in: a packing problem goes in, and a packing no dearer than its incumbent comes out."""

from __future__ import annotations

import math
from collections.abc import Sequence

from moksu.planning.optimiser.bound import lower_bound
from moksu.planning.optimiser.packing import PackedNode, Packing, PackingProblem
from moksu.planning.optimiser.problem import (
    TOLERANCE,
    Bin,
    BinProblem,
    Mask,
    bins_by_kind,
    cost_of,
    unplaced_by,
)
from moksu.planning.optimiser.robustness import survivable
from moksu.planning.optimiser.solver import remainder, renumbered, solve
from moksu.planning.optimiser.translation import Translation, Translator

# An incumbent this near the lower bound is not worth the time to improve.
_NEAR_BOUND = 1e-6
_TIGHT_SHARE = 0.9


def optimise(
    source: PackingProblem, effort: float = 1.0, *, any_order: bool = False, ceiling: float = math.inf
) -> Packing:
    """`effort` scales the bounds on work; at zero the incumbent only gains its lower bound.

    With `any_order` the packing may cost more than the incumbent: its spare room is there on purpose, so that
    the pods still fit when kube-scheduler places them its own way. A packing above `ceiling` is of no use, and
    gets little work.
    """
    if not source.incumbent:
        return Packing((), 0.0)
    translator = Translator(source)
    bound = lower_bound(translator.relaxed())
    incumbent_cost = _cost(source, source.incumbent)
    improvable = bound is None or (incumbent_cost > bound * (1 + _NEAR_BOUND) and bound <= ceiling)
    nodes = source.incumbent
    if effort > 0 and (improvable or any_order):
        translation, bins = _search(source, translator, effort, ceiling)
        if any_order:
            nodes = translation.nodes(survivable(translation.problem, bins, effort))
        elif cost_of(translation.problem, bins) < incumbent_cost - TOLERANCE:
            nodes = translation.nodes(bins)
    return Packing(nodes, None if bound is None else min(bound, _cost(source, nodes)))


def _search(
    source: PackingProblem, translator: Translator, effort: float, ceiling: float
) -> tuple[Translation, list[Bin]]:
    """A packing of every pod."""
    translation = translator.best_split()
    bins = solve(translation.problem, effort, ceiling=ceiling)
    if any(unplaced_by(translation.problem, bins)):
        # Tight limits can defeat a fresh start, but the incumbent keeps them, and parts of it may improve.
        translation = translator.as_planned()
        bins = translation.bins(source.incumbent)
        tight = _under_tight_limits(translation.problem, bins)
        # Each part is packed by itself, so that a failure under a tight limit does not cost the others their gain.
        loose = [one for one in bins if not tight[one.kind]]
        held = [one for one in bins if tight[one.kind]]
        loose = _repacked(translation.problem, loose, held, effort)
        bins = loose + _repacked(translation.problem, held, loose, effort)
    return translation, bins


def _under_tight_limits(problem: BinProblem, bins: Sequence[Bin]) -> Mask:
    """Flags the kinds that draw on a limit which is nearly used up."""
    usage = problem.kinds.usage
    tight = bins_by_kind(problem, bins) @ usage >= _TIGHT_SHARE * problem.limits
    under: Mask = usage @ tight > 0
    return under


def _repacked(problem: BinProblem, bins: Sequence[Bin], beside: Sequence[Bin], effort: float) -> list[Bin]:
    if not bins:
        return []
    rest, items = remainder(problem, beside)
    kinds = range(len(problem.kinds))
    start = renumbered(bins, kinds, {old: new for new, old in enumerate(items)})
    return renumbered(solve(rest, effort, start), kinds, items)


def _cost(source: PackingProblem, nodes: Sequence[PackedNode]) -> float:
    return float(source.cost[[node.offering for node in nodes]].sum())
