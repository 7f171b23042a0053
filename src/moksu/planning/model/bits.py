"""Sets of offerings or nodes, held as the bits of an integer.

The planner intersects such sets several times for each placement. On a few thousand members an
integer `&` is some ten times quicker than a NumPy call, and integers can key a cache.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bits = int

# So few members are listed sooner one by one than through NumPy.
_FEW = 8


def from_array(flags: NDArray[np.bool_]) -> Bits:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def from_flags(flags: Iterable[object]) -> Bits:
    return from_array(np.fromiter(map(bool, flags), dtype=np.bool_))


def to_array(bits: Bits, size: int) -> NDArray[np.bool_]:
    packed = np.frombuffer(bits.to_bytes((size + 7) // 8, "little"), dtype=np.uint8)
    return np.unpackbits(packed, count=size, bitorder="little").view(np.bool_)


def indexes(bits: Bits) -> NDArray[np.intp]:
    return to_array(bits, bits.bit_length()).nonzero()[0]


def members(bits: Bits) -> Iterator[int]:
    if bits.bit_count() > _FEW:
        yield from indexes(bits).tolist()
        return
    while bits:
        yield lowest(bits)
        bits &= bits - 1


def lowest(bits: Bits) -> int:
    """The first member, or -1 if there is none."""
    return (bits & -bits).bit_length() - 1


def union(sets: Iterable[Bits]) -> Bits:
    result = 0
    for bits in sets:
        result |= bits
    return result


def disjoint_unions(sets: Iterable[Bits]) -> list[Bits]:
    """Merges the sets that overlap, directly or through others."""
    unions: list[Bits] = []
    for bits in dict.fromkeys(sets):
        touching = union(other for other in unions if other & bits)
        unions = [*(other for other in unions if not other & bits), bits | touching]
    return unions


class Levels:
    """One amount for each member, and the set of members that reach any given amount."""

    def __init__(self, amounts: NDArray[Any]) -> None:
        self.amounts = amounts
        self._steps = sorted(set(amounts.tolist()))
        self._reaching: dict[int, Bits] = {len(self._steps): 0}

    def at_least(self, amount: float) -> Bits:
        step = bisect_left(self._steps, amount)
        found = self._reaching.get(step)
        if found is None:
            found = self._reaching[step] = from_array(self.amounts >= self._steps[step])
        return found
