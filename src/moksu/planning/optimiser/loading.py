"""Bins that are loaded one item at a time, under every rule of the problem."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from moksu.planning.optimiser.problem import Bin, BinProblem, Floats, Indexes, demands_of


class Loading:
    """Bins that are being loaded, with the room and the tags that each has so far."""

    def __init__(self, problem: BinProblem, kinds: Sequence[int]) -> None:
        self._problem = problem
        self.demands = demands_of(problem)
        # With half a unit more room, 0 / 0 reads as "no limit".
        self._divisors = np.maximum(self.demands, 1e-30)
        self.bins = [Bin(kind, {}) for kind in kinds]
        self.kinds = np.array(kinds, dtype=np.intp)
        self.room = problem.kinds.room[self.kinds]
        self._holding: dict[int, dict[int, int]] = defaultdict(dict)
        self._tagged: dict[int, dict[int, int]] = defaultdict(dict)
        self._avoided: dict[int, dict[int, int]] = defaultdict(dict)
        for index, kind in enumerate(kinds):
            for item, copies in problem.residents.get(kind, {}).items():
                self._note(item, index, copies)

    def places(self, index: int, bins: Indexes) -> Floats:
        """How many more copies of the item each of the bins can take."""
        item = self._problem.items[index]
        fitting = np.floor(((self.room.take(bins, axis=0) + 0.5) / self._divisors[index]).min(axis=1))
        places: Floats = np.maximum(fitting, 0) * item.allowed[self.kinds[bins]]
        if item.sociable:
            return places
        caps = np.full(len(self.bins), float(item.max_per_bin))
        held = self._holding[index]
        caps[list(held)] -= list(held.values())
        for counters, tags in ((self._tagged, item.avoids), (self._avoided, item.tags)):
            for tag in tags:
                # The item's own copies are in the counter of a tag that it both has and avoids.
                own = held if tag in item.tags and tag in item.avoids else {}
                caps[[one for one, copies in counters[tag].items() if copies > own.get(one, 0)]] = 0
        return places.clip(max=np.maximum(caps[bins], 0))

    def put(self, item: int, bins: Indexes, copies: Floats) -> None:
        for index, amount in zip(bins.tolist(), copies.astype(int).tolist(), strict=True):
            self.put_in(item, index, amount)

    def put_in(self, item: int, index: int, copies: int) -> None:
        self.room[index] -= copies * self.demands[item]
        contents = self.bins[index].contents
        contents[item] = contents.get(item, 0) + copies
        self._note(item, index, copies)

    def _note(self, index: int, where: int, copies: int) -> None:
        item = self._problem.items[index]
        counters = [self._holding[index]]
        if item.tags or item.avoids:
            counters += [self._tagged[tag] for tag in item.tags] + [self._avoided[tag] for tag in item.avoids]
        for counter in counters:
            counter[where] = counter.get(where, 0) + copies


def in_order(wanted: int, places: Floats) -> Floats:
    """Copies for each place, filling each before the next."""
    return np.maximum(np.minimum(places, wanted - (np.cumsum(places) - places)), 0)


def evenly(wanted: int, places: Sequence[int], width: int) -> list[int]:
    """Copies for each place: about the same for the first `width`, and any more in order."""
    copies = [0] * len(places)
    for most in (-(-wanted // min(width, len(places))), wanted):
        for index, room in enumerate(places):
            if not wanted:
                return copies
            added = min(most, wanted, room - copies[index])
            copies[index] += added
            wanted -= added
    return copies
