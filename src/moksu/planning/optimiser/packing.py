"""The packing problem: what is left to decide once every scheduling rule has become numbers.

The planner states it and the optimiser solves it. Any packing that keeps the constraints written
here keeps the scheduling rules too, so the optimiser needs to know nothing about Kubernetes.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Share:
    """How many pods of a demand may go to one topology domain, such as a zone."""

    mask: int
    """Index into `PackingProblem.masks`: the demand's offerings in this domain."""
    least: int
    most: int
    planned: int
    """The incumbent's count. CountedNode every share to it is always valid."""


@dataclass(frozen=True, slots=True)
class Demand:
    """Interchangeable pods, all of which must be packed."""

    count: int
    mask: int
    """Index into `PackingProblem.masks`: the offerings that may hold these pods."""
    per_node: int
    """The most that one node may hold."""
    shares: tuple[Share, ...] = ()
    """The shares, if there are any, are disjoint parts of `mask` that cover it."""
    together: bool = False
    """All the pods must go to one share, whichever it is."""


@dataclass(frozen=True, slots=True)
class NodeCap:
    """No node holds more than `most` pods of these demands, taken together."""

    demands: tuple[int, ...]
    most: int


@dataclass(frozen=True, slots=True)
class PackingLimit:
    """Summed over the nodes, `usage[offering]` stays within `remaining`: a limit or a reservation."""

    usage: NDArray[np.float64]
    remaining: float


@dataclass(frozen=True, slots=True)
class PackedNode:
    offering: int
    pods: dict[int, int]
    """Counts by index of demand."""


@dataclass(frozen=True, slots=True)
class PackingProblem:
    cost: NDArray[np.float64]
    """Each offering's dollars an hour."""
    room: NDArray[np.int64]
    """Offerings × resources: allocatable less DaemonSet pods."""
    requests: NDArray[np.int64]
    """Demands × resources, for one pod."""
    masks: NDArray[np.bool_]
    """Distinct masks × offerings."""
    demands: tuple[Demand, ...]
    node_caps: tuple[NodeCap, ...]
    conflicts: tuple[tuple[int, int], ...]
    """Pairs of different demands that never share a node."""
    budgets: tuple[PackingLimit, ...]
    incumbent: tuple[PackedNode, ...]
    """First fit's packing, which keeps every constraint."""
    supply: NDArray[np.float64] | None = None
    """An existing node has a supply of one, and its room is what it has free. By default every supply is infinite."""


@dataclass(frozen=True, slots=True)
class Packing:
    nodes: tuple[PackedNode, ...]
    lower_bound: float | None = None
    """No packing of this problem costs less."""
