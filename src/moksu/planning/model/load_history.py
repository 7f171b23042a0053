"""The recent history of what the cluster's pods request, and what it says about the next minutes.

A rise is a run of increases with no pause of more than a few seconds. One burst, however large, says nothing
about what comes next. Only rises that keep coming shorten the life of a saving, and call for headroom.
"""

from collections import deque
from dataclasses import dataclass, field
from itertools import cycle, islice, pairwise, zip_longest

from moksu.api.load import HOUR, LoadTrend
from moksu.api.pod import Pod
from moksu.planning.model.buffers import stand_in
from moksu.planning.model.host_ports import host_ports
from moksu.planning.model.pod_size import size_of

SAMPLE_SECONDS = 2.0
"""An evicted pod is replaced within one sample, so moksu's own moves do not show as rises."""

_PAUSE_SECONDS = 10.0
_LONGEST_RISE_SECONDS = 60.0
_MEMORY_SECONDS = 1800.0
# Rises are a habit once there are this many, over at least this long.
_HABIT_RISES = 3
_HABIT_SECONDS = 100.0
# A rise of more than this share of the load is a burst.
_BURST = 0.15
# The load counts as rising while it is this far above where it was so long ago.
_RISING_SHARE = 0.03
_RISING_SECONDS = 60.0
# A saving lasts until rises add up to this share of the load.
_ROOM_SHARE = 0.1
_SHORTEST_HORIZON = 300.0
# Headroom covers the most that the last few rises added within the time that a node takes to join.
_HEADROOM_RISES = 8
_HEADROOM_SECONDS = 900.0
_JOIN_SECONDS = 45.0
_MOST_HEADROOM_PODS = 200


@dataclass
class _Rise:
    started: float
    ended: float
    amount: float = 0.0
    pods: list[Pod] = field(default_factory=list)


class LoadHistory:
    def __init__(self) -> None:
        self._levels: deque[tuple[float, float]] = deque()
        self._rises: deque[_Rise] = deque()

    def record(self, now: float, level: float, arrivals: list[Pod]) -> bool:
        """Takes the summed size of the pods, and those that came since the last call. Returns whether it rose."""
        added = level - self._levels[-1][1] if self._levels else 0.0
        self._levels.append((now, level))
        while len(self._levels) > 1 and self._levels[1][0] < now - _RISING_SECONDS:
            self._levels.popleft()
        while self._rises and self._rises[0].ended < now - _MEMORY_SECONDS:
            self._rises.popleft()
        if added <= 1e-6:
            return False
        last = self._rises[-1] if self._rises else None
        if last is None or now > min(last.ended + _PAUSE_SECONDS, last.started + _LONGEST_RISE_SECONDS):
            self._rises.append(last := _Rise(now, now))
        last.ended, last.amount = now, last.amount + added
        last.pods += islice(filter(_is_ordinary, arrivals), _MOST_HEADROOM_PODS - len(last.pods))
        return True

    def trend(self, now: float, most_headroom: float) -> LoadTrend:
        """`most_headroom` is in CPUs."""
        if not self._levels or not (level := self._levels[-1][1]):
            return LoadTrend()
        rises = [rise for rise in self._rises if rise.ended >= now - _MEMORY_SECONDS]
        usual = [rise for rise in rises if rise.amount <= _BURST * level]
        span = rises[-1].started - rises[0].started if rises else 0.0
        rising_until = self._rising_until(level)
        if len(rises) < _HABIT_RISES or span < _HABIT_SECONDS:
            return LoadTrend(rising_until=rising_until)
        per_second = sum(sorted(rise.amount for rise in rises)[:-1]) / level / (now - rises[0].started)
        recent = [rise for rise in usual if rise.ended >= now - _HEADROOM_SECONDS][-_HEADROOM_RISES:]
        return LoadTrend(
            rising_until=rising_until,
            churning=True,
            horizon=min(HOUR, max(_SHORTEST_HORIZON, _ROOM_SHARE / per_second)),
            headroom=_headroom(recent, most_headroom),
        )

    def _rising_until(self, level: float) -> float:
        """A level holds until the next sample, and counts for a while after that."""
        samples = list(self._levels)
        ends = (
            later + _RISING_SECONDS
            for (_, before), (later, _) in pairwise(samples)
            if before < (1 - _RISING_SHARE) * level
        )
        return max(ends, default=0.0)


def _is_ordinary(pod: Pod) -> bool:
    """Room is kept only where it is cheap and any pod can use it, so not for devices or host ports."""
    spec = pod.spec
    return not (spec.resource_claims or host_ports(spec) or any("/" in name for name in spec.requests))


def _headroom(rises: list[_Rise], most: float) -> tuple[Pod, ...]:
    """Copies the latest arrivals, a rise at a time, until they fill the room."""
    if len(rises) < 2:
        return ()
    within_a_join = (
        sum(rise.amount for rise in rises if 0 <= rise.started - first.started <= _JOIN_SECONDS)
        for first in rises
    )
    room = min(most, max(within_a_join))
    arrivals = [pod for turn in zip_longest(*(rise.pods for rise in reversed(rises))) for pod in turn if pod]
    pods: list[Pod] = []
    for pod in islice(cycle(arrivals), 2 * _MOST_HEADROOM_PODS):
        if 0 < (size := size_of(pod)) <= room and len(pods) < _MOST_HEADROOM_PODS:
            room -= size
            pods.append(stand_in(pod, len(pods)))
    return tuple(pods)
