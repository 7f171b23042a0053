"""Metrics of disruption: Karpenter's under their names, and savings under moksu's."""

from prometheus_client import Counter, Gauge, Histogram

from moksu.planning.model.decisions import Reason
from moksu.planning.model.records import MoveRecord

_DECISION_LABELS = ("decision", "reason", "consolidation_type")

DECISIONS = Counter("karpenter_voluntary_disruption_decisions_total", "Moves begun.", _DECISION_LABELS)
FAILURES = Counter(
    "karpenter_voluntary_disruption_queue_failures_total", "Moves rolled back.", _DECISION_LABELS
)
ELIGIBLE = Gauge(
    "karpenter_voluntary_disruption_eligible_nodes",
    "Nodes that no annotation, PDB or policy keeps.",
    ("reason",),
)
EVALUATION_SECONDS = Histogram(
    "karpenter_voluntary_disruption_decision_evaluation_duration_seconds",
    "Time taken to look for moves.",
    ("reason", "consolidation_type"),
    buckets=(0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
)
PARTIAL_SEARCHES = Counter(
    "karpenter_voluntary_disruption_consolidation_timeouts_total",
    "Searches that used up their work and left some nodes for the next.",
    ("consolidation_type",),
).labels("multi")
ALLOWED = Gauge(
    "karpenter_nodepools_allowed_disruptions", "Nodes that budgets would let go now.", ("nodepool", "reason")
)

SAVINGS = Counter(
    "moksu_savings_hourly_dollars_total", "What finished moves took off the hourly bill.", ("reason",)
)
PLANNED_SAVINGS = Gauge(
    "moksu_planned_savings_hourly_dollars",
    "What the moves of the last search save. A dry run only plans them.",
)
BLOCKED_SAVINGS = Gauge(
    "moksu_blocked_savings_hourly_dollars",
    "What lifting each blocker would save, by planning without it. Absent above 1,000 NodeClaims.",
    ("nodepool", "reason"),
)
LOWER_BOUND = Gauge(
    "moksu_lower_bound_hourly_dollars",
    "The least that the pool's pods could cost on its types, if nodes could be split.",
    ("nodepool",),
)
LOWER_BOUND_GAP = Gauge(
    "moksu_lower_bound_gap_ratio",
    "How far the pool's price lies above its lower bound: 0.1 is 10%.",
    ("nodepool",),
)


def decision_labels(record: MoveRecord) -> tuple[str, str, str]:
    kinds = {Reason.EMPTY: "empty", Reason.UNDERUTILIZED: "multi" if record.nodes > 1 else "single"}
    return "replace" if record.launches else "delete", record.reason.lower(), kinds.get(record.reason, "")
