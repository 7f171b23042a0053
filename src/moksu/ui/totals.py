"""The cluster's sums, now and over time."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from moksu.api import labels
from moksu.api.model import Model
from moksu.ui.cards import CardEntry, Gauge

_FIRST_STEP_SECONDS = 2.0
_LAST_STEP_SECONDS = 256.0
_MOST_SAMPLES = 340  # a day, at the last step


class Totals(Model):
    nodes: int
    spot: int
    unpriced: int
    pods: int
    pending: int
    cost: float
    waste: float
    cpu: Gauge
    memory: Gauge


class Sample(Model, array_like=True):
    time: float
    cost: float
    waste: float
    cpu: float
    memory: float


def totals_of(entries: Collection[CardEntry], pending: int) -> Totals:
    cards = [entry.card for entry in entries]
    return Totals(
        nodes=len(cards),
        spot=sum(card.capacity_type == labels.SPOT for card in cards),
        unpriced=sum(card.price is None and card.state != "launching" for card in cards),
        pods=sum(len(card.pods) for card in cards),
        pending=pending,
        cost=round(sum(card.price or 0.0 for card in cards), 6),
        waste=round(sum(card.waste for card in cards), 6),
        cpu=_sum([card.cpu for card in cards]),
        memory=_sum([card.memory for card in cards]),
    )


def _sum(gauges: Sequence[Gauge]) -> Gauge:
    used = [gauge.used for gauge in gauges if gauge.used is not None]
    return Gauge(
        requested=sum(gauge.requested for gauge in gauges),
        allocatable=sum(gauge.allocatable for gauge in gauges),
        used=sum(used) if used else None,
    )


def cost_by_namespace(entries: Collection[CardEntry]) -> tuple[tuple[str, float], ...]:
    """Dollars an hour, the dearest first."""
    costs: dict[str, float] = defaultdict(float)
    for entry in entries:
        for namespace, cost in entry.by_namespace.items():
            costs[namespace] += cost
    rounded = ((name, round(cost, 6)) for name, cost in costs.items() if cost)
    return tuple(sorted(rounded, key=lambda row: (-row[1], row[0])))


class History:
    """Fine-grained while it is short. Each time it fills up it keeps every other sample, until it spans a day."""

    def __init__(self) -> None:
        self.samples: tuple[Sample, ...] = ()
        self._step = _FIRST_STEP_SECONDS

    def record(self, now: float, totals: Totals) -> None:
        if self.samples and now - self.samples[-1].time < self._step:
            return
        kept = self.samples
        if len(kept) >= _MOST_SAMPLES:
            kept = kept[1:] if self._step >= _LAST_STEP_SECONDS else kept[::2]
            self._step = min(2 * self._step, _LAST_STEP_SECONDS)
        cpu, memory = round(totals.cpu.share, 3), round(totals.memory.share, 3)
        sample = Sample(time=round(now, 1), cost=totals.cost, waste=totals.waste, cpu=cpu, memory=memory)
        self.samples = (*kept, sample)
