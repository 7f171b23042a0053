"""Turns a packing of groups into a packing of their items, in the same bins.

Items are dealt out largest first, to the bins that planned for their group and have most room to spare.
An item that misses there takes any room that it finds, so what is left over in the end is small.
Every rule is checked here against the true items: a wrong guide costs money, never validity.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from moksu.planning.optimiser.loading import Loading, evenly
from moksu.planning.optimiser.problem import Bin, BinProblem, Floats, Indexes, demands_of, unplaced_by

# Replicas go to several bins where the guide allows it, so that one lost node takes few of them.
_BINS_PER_ITEM = 8


def deal(
    problem: BinProblem, grouped: BinProblem, groups: Sequence[Sequence[int]], guide: Sequence[Bin]
) -> list[Bin]:
    """The guide's bins with true contents. Some copies may be left out, and some bins empty."""
    if not guide:
        return []
    dealer = _Dealer(problem, grouped, guide)
    left = unplaced_by(problem, dealer.loading.bins)
    group_of = {item: group for group, members in enumerate(groups) for item in members}
    sizes = (dealer.loading.demands / dealer.scale.max(axis=0)).sum(axis=1).tolist()
    # An item that needs many bins must get its place in each before they fill.
    for item in sorted(range(len(left)), key=lambda item: (-problem.items[item].span, -sizes[item])):
        if left[item] > 0 and (missed := dealer.as_guided(item, group_of[item], left[item])):
            dealer.anywhere(item, missed)
    return dealer.loading.bins


class _Dealer:
    def __init__(self, problem: BinProblem, grouped: BinProblem, guide: Sequence[Bin]) -> None:
        self.loading = Loading(problem, [one.kind for one in guide])
        self.scale = self.loading.room + 1
        self._means = demands_of(grouped)
        self._capped = [group.span > 1 for group in grouped.items]
        # By group and bin, in copies of the group's mean size.
        self._planned = np.zeros((len(grouped.items), len(guide)))
        for index, one in enumerate(guide):
            self._planned[list(one.contents), index] = list(one.contents.values())
        self._quotas = self._planned.copy()
        # By bin, the room that its unused quotas will need.
        self._promised = self._quotas.T @ self._means
        per_volume = (np.ptp(self.loading.demands, axis=0) > 0) / self.scale.mean(axis=0)
        self._volumes = (self.loading.demands @ per_volume + 1e-12).tolist()
        self._mean_volumes = (self._means @ per_volume + 1e-12).tolist()

    def as_guided(self, item: int, group: int, wanted: int) -> int:
        """Deals copies against the group's quotas, and returns how many found no place."""
        demand, quotas = self.loading.demands[item], self._quotas[group]
        # A large member uses more of a quota than a small one, unless the quota stands for places apart.
        weight = 1.0 if self._capped[group] else self._volumes[item] / self._mean_volumes[group]
        bins = (quotas > weight / 2).nonzero()[0]
        places = self.loading.places(item, bins)
        if not places.all():
            bins, places = bins[places > 0], places[places > 0]
        if not len(bins):
            return wanted
        quota = quotas[bins]
        places = np.minimum(places, np.floor(quota / weight + 0.5))

        # Best is a bin with room to spare, whose scarcest resource this member needs less than the mean does.
        merit = quota
        if len(bins) > 1:
            spare, scale = self._spare(bins)
            slack = ((spare - (demand - self._means[group] * weight)) / scale).min(axis=1)
            relief = (slack - (spare / scale).min(axis=1)) / ((demand + 1e-9) / scale).max(axis=1)
            merit = slack + relief + 0.1 * quota / self._planned[group][bins]
        for index, copies in self._put(item, wanted, bins, places, merit):
            used = min(copies * weight, quotas[index])
            quotas[index] -= used
            self._promised[index] -= used * self._means[group]
            wanted -= copies
        return wanted

    def anywhere(self, item: int, wanted: int) -> None:
        """Deals copies wherever they fit, even into room that was promised to smaller items."""
        places = self.loading.places(item, np.arange(len(self.scale)))
        if len(bins := np.flatnonzero(places)):
            spare, scale = self._spare(bins)
            self._put(
                item, wanted, bins, places[bins], ((spare - self.loading.demands[item]) / scale).min(axis=1)
            )

    def _spare(self, bins: Indexes) -> tuple[Floats, Floats]:
        """The room that each bin has beyond its promises, and had when empty."""
        spare = self.loading.room.take(bins, axis=0) - self._promised.take(bins, axis=0)
        return spare, self.scale.take(bins, axis=0)

    def _put(
        self, item: int, wanted: int, bins: Indexes, places: Floats, merit: Floats
    ) -> list[tuple[int, int]]:
        """Returns each bin that got copies, and how many."""
        order = (-merit).argsort(kind="stable")[:wanted]
        copies = evenly(wanted, places[order].astype(int).tolist(), _BINS_PER_ITEM)
        dealt = [pair for pair in zip(bins[order].tolist(), copies, strict=True) if pair[1]]
        for index, amount in dealt:
            self.loading.put_in(item, index, amount)
        return dealt
