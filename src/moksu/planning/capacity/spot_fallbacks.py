"""What a spot node is likely to cost at launch, where the cloud picks by capacity and may pass the cheapest type by.

Without this, a plan leans on one cheap type whose fallbacks all cost far more.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from moksu.api.quantity import CPU, MEMORY
from moksu.catalog.types import InstanceType

SPOT_TYPES = 15
"""How many types a spot launch is offered."""
# Enough of its own score stays to keep the cheapest of one size first.
_OWN_SHARE = 0.1


def likely_scores(types: Sequence[InstanceType], scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """For the spot offerings of one pool, zone and architecture: the mean of the best that are no smaller."""
    if len(types) < SPOT_TYPES:
        return scores
    order = np.argsort(scores, kind="stable")
    sizes = np.array(
        [[listed.capacity.get(CPU, 0), listed.capacity.get(MEMORY, 0)] for listed in types], dtype=float
    )
    distinct, size_of_type = np.unique(sizes, axis=0, return_inverse=True)
    no_smaller = (sizes[order][None, :, :] >= distinct[:, None, :]).all(axis=2)
    likely = no_smaller & (no_smaller.cumsum(axis=1) <= SPOT_TYPES)
    means = (likely * scores[order]).sum(axis=1) / likely.sum(axis=1)
    expected: NDArray[np.float64] = _OWN_SHARE * scores + (1 - _OWN_SHARE) * means[size_of_type.ravel()]
    return np.maximum(scores, expected)
