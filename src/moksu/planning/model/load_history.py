"""The recent history of what the cluster's pods request, and what it says about the next minutes.

A rise or a fall is a run of changes with no pause of more than a few seconds. One burst, however large, says nothing
about what comes next. Changes that keep coming shorten the life of a saving, and rises call for headroom too.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, groupby, islice, pairwise, zip_longest
from operator import itemgetter

from moksu.api.load import LoadTrend
from moksu.api.pod import Pod
from moksu.planning.model.headroom import MOST_PODS, ChangingDeployment, headroom_pods, is_ordinary

SAMPLE_SECONDS = 2.0

_ROUNDING = 1e-6
_PAUSE_SECONDS = 10.0
_LONGEST_CHANGE_SECONDS = 60.0
_MEMORY_SECONDS = 1800.0
# Rises, or changes of either kind, are a habit once there are this many, over at least this long.
_HABIT_RISES = 3
_HABIT_CHANGES = 4
_HABIT_SECONDS = 100.0
# A rise of more than this share of the load is a burst.
_BURST = 0.15
# The load counts as rising while it is this far above where it was so long ago.
_RISING_SHARE = 0.03
_RISING_SECONDS = 60.0
# A saving lasts until changes add up to this share of the load. A rise needs the room again, and after a fall
# the same pods would be moved once more.
_ROOM_SHARE = 0.05
_SHORTEST_HORIZON = 300.0
_LONGEST_HORIZON = 900.0
# Headroom is what the last few rises would add in the time ahead, at their pace.
_HEADROOM_RISES = 12
HEADROOM_SECONDS = 900.0
_AHEAD_SECONDS = 150.0
_SHORTEST_SPAN_SECONDS = 45.0
# A rollout gives its surge back, so that counts for less.
_SURGE_WEIGHT = 0.5
# It is at least this many of the jumps that come once in so long, since half of it is used before more is bought.
_JUMPS = 3.0
_JUMP_SECONDS = 60.0
# A new node holds at least this share of the headroom.
_LEAST_NODE_SHARE = 0.25


@dataclass
class _Change:
    started: float
    ended: float
    amount: float = 0.0
    surge: float = 0.0
    pods: list[Pod] = field(default_factory=list)


class LoadHistory:
    def __init__(self) -> None:
        self._levels: deque[tuple[float, float]] = deque()
        self._rises: deque[_Change] = deque()
        self._falls: deque[_Change] = deque()
        self._surge = 0.0

    def record(self, now: float, requested: float, surge: float, arrivals: list[Pod]) -> bool:
        """Returns whether the pods grew.

        `requested` is their summed size, `surge` the part of it that rollouts add for a moment, and `arrivals`
        are the pods that came since the last call.
        """
        level = requested - surge
        before = self._levels[-1][1] if self._levels else level
        added, surged = level - before, surge > self._surge + _ROUNDING
        if not self._levels or abs(added) > _ROUNDING:
            self._levels.append((now, level))
        self._surge = surge
        while len(self._levels) > 1 and self._levels[1][0] < now - _MEMORY_SECONDS:
            self._levels.popleft()
        for changes in (self._rises, self._falls):
            while changes and changes[0].ended < now - _MEMORY_SECONDS:
                changes.popleft()
        if added < -_ROUNDING:
            _ongoing(self._falls, now).amount -= added
        if added <= _ROUNDING and not surged:
            return False
        last = _ongoing(self._rises, now)
        last.amount, last.surge = last.amount + max(added, 0), max(last.surge, surge)
        last.pods += islice(filter(is_ordinary, arrivals), MOST_PODS - len(last.pods))
        return True

    def trend(
        self,
        now: float,
        most_headroom: float,
        zones: Sequence[str],
        running: Sequence[Pod],
        changing: Sequence[ChangingDeployment] = (),
    ) -> LoadTrend:
        """`most_headroom` is in CPUs, and `running` is a fair sample of the replicas that run."""
        if not self._levels or (level := self._levels[-1][1]) <= _ROUNDING:
            return LoadTrend()
        rises, rising_until = list(self._rises), self._rising_until(now, level)
        changes = sorted((*rises, *self._falls), key=lambda change: change.started)
        keeps_rising = _is_habit(rises, _HABIT_RISES)
        if not keeps_rising and not _is_habit(changes, _HABIT_CHANGES):
            return LoadTrend(rising_until=rising_until)
        amounts = sorted(change.amount for change in changes)[:-1]
        per_second = sum(amounts) / level / (now - changes[0].started)
        since = max([now - HEADROOM_SECONDS, *(rise.ended for rise in rises if rise.amount > _BURST * level)])
        recent = [rise for rise in rises if rise.started > since][-_HEADROOM_RISES:]
        jump = _usual_jump([change for change in changes if change.started > since], now)
        wanted = max(_expected(recent, now) + self._rebound(level), _JUMPS * jump)
        room = min(most_headroom, wanted) if keeps_rising else 0
        # A surge is using its part of the headroom, and will give it back.
        headroom = headroom_pods(
            room - self._surge, zones, changing=changing, running=running, arrivals=_arrivals(recent)
        )
        return LoadTrend(
            rising_until=rising_until,
            churning=True,
            least_cpus=_LEAST_NODE_SHARE * room,
            horizon=min(_LONGEST_HORIZON, max(_SHORTEST_HORIZON, _ROOM_SHARE / (per_second or 1e-9))),
            headroom=headroom,
        )

    def _rebound(self, level: float) -> float:
        """How far the load has twice come back up from where it is. A node that went now would be bought again."""
        runs = groupby((seen - level for _, seen in self._levels), key=lambda above: above > _ROUNDING)
        peaks = [max(run) for is_above, run in dropwhile(itemgetter(0), runs) if is_above]
        return sorted(peaks)[-2] if len(peaks) > 1 else 0.0

    def _rising_until(self, now: float, level: float) -> float:
        """A level holds until the next sample, and counts for a while after that."""
        ends = (
            later + _RISING_SECONDS
            for (_, before), (later, _) in pairwise(self._levels)
            if later + _RISING_SECONDS > now and before < (1 - _RISING_SHARE) * level
        )
        return max(ends, default=0.0)


def _expected(recent: Sequence[_Change], now: float) -> float:
    added = sum(rise.amount + _SURGE_WEIGHT * rise.surge for rise in recent)
    span = max(now - recent[0].started if recent else 0, _SHORTEST_SPAN_SECONDS)
    return added * _AHEAD_SECONDS / span


def _usual_jump(changes: Sequence[_Change], now: float) -> float:
    """Falls count too: they show how far this cluster's workloads jump, before the load turns upwards."""
    sizes = sorted((change.amount + change.surge for change in changes), reverse=True)
    rank = int((now - changes[0].started) / _JUMP_SECONDS) if changes else 0
    return sizes[rank] if rank < len(sizes) else 0.0


def _ongoing(changes: deque[_Change], now: float) -> _Change:
    """Extends the last change to now, or begins another."""
    last = changes[-1] if changes else None
    if last is None or now > min(last.ended + _PAUSE_SECONDS, last.started + _LONGEST_CHANGE_SECONDS):
        changes.append(last := _Change(now, now))
    last.ended = now
    return last


def _is_habit(changes: Sequence[_Change], least: int) -> bool:
    return len(changes) >= least and changes[-1].started - changes[0].started >= _HABIT_SECONDS


def _arrivals(rises: Sequence[_Change]) -> list[Pod]:
    """Takes a pod from each rise in turn, the latest rise first."""
    return [pod for turn in zip_longest(*(rise.pods for rise in reversed(rises))) for pod in turn if pod]
