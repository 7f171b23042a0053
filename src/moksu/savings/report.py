"""The figures for one cluster. As JSON they are public."""

from moksu.api.model import Model
from moksu.savings.usage import RequestsAndUse


class PoolBill(Model, omit_defaults=False):
    name: str
    current_nodes: int
    settled_nodes: int
    current_hourly_cost: float
    settled_hourly_cost: float


class CauseSaving(Model, omit_defaults=False):
    cause: str
    hourly_saving: float


class Concentration(Model, omit_defaults=False):
    """Replicated services that would go down with one node or one zone."""

    services: int
    on_one_node: list[str]
    in_one_zone: list[str]


class PricedBlocker(Model, omit_defaults=False):
    cause: str
    subject: str
    message: str
    nodes: int
    hourly_cost: float | None


class PricedOption(Model, omit_defaults=False):
    name: str
    change: str
    caveat: str
    hourly_saving: float
    pods_moved: int


class BillPoint(Model, omit_defaults=False):
    seconds: float
    hourly_cost: float


class ClusterSavings(Model, omit_defaults=False):
    name: str
    current_hourly_cost: float
    settled_hourly_cost: float
    monthly_saving: float
    pods_restarted: int
    pods: int
    current_nodes: int
    settled_nodes: int
    current_pending_pods: int
    settled_pending_pods: int
    settled: bool
    seconds_to_settle: float
    pools: list[PoolBill]
    causes: list[CauseSaving]
    current_exposure: Concentration
    settled_exposure: Concentration
    minutes_down: dict[str, float]
    blockers: list[PricedBlocker]
    options: list[PricedOption]
    usage: RequestsAndUse | None
    bill: list[BillPoint]
    assumptions: list[str]
    region: str
    prices_estimated: bool
    prices_relative: bool

    @property
    def hourly_saving(self) -> float:
        return self.current_hourly_cost - self.settled_hourly_cost
