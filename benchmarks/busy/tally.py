"""Measures a run from the changes of its pods, nodes and claims, the same way live and on virtual time."""

import asyncio
from collections import Counter, defaultdict

from moksu.api import labels
from moksu.api.core import Node
from moksu.api.nodeclaim import NodeClaim
from moksu.api.pod import Pod
from moksu.catalog.types import Catalog

# Levels, which are summed over time.
BILL, NODES, CORDONED, PODS, WAITING, ON_ONE_NODE = "bill", "nodes", "cordoned", "pods", "waiting", "one node"
# Counts.
EVICTIONS, LAUNCHES, YOUNG_REMOVALS = "evictions", "launches", "young removals"

YOUNG_SECONDS = 900


class Tally:
    def __init__(self, catalog: Catalog) -> None:
        self.levels: defaultdict[str, float] = defaultdict(float)
        self.ready_pods = 0
        # When a claim or a placed pod last came or went.
        self.last_change = 0.0
        self._totals: Counter[str] = Counter()
        self._now = asyncio.get_running_loop().time
        self._summed_to = self._now()
        self._types = {instance_type.name: instance_type for instance_type in catalog.instance_types}
        self._launched_at: dict[str, float] = {}
        self._replicas_by_node: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._replicated = self._on_one_node = 0

    def totals(self) -> Counter[str]:
        """Each count so far, and each level times the seconds for which it held."""
        self._catch_up()
        return self._totals.copy()

    def pod_evicted(self) -> None:
        self._totals[EVICTIONS] += 1

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        before, after = (pod if pod and pod.active and not pod.is_daemon else None for pod in (old, new))
        self.ready_pods += bool(after and after.ready) - bool(before and before.ready)
        if (before and before.node_name) == (after and after.node_name):
            return
        self._catch_up()
        self.last_change = self._now()
        for pod, change in ((before, -1), (after, 1)):
            if pod is not None:
                self.levels[PODS] += change
                if pod.node_name:
                    self._place(pod, change)
                else:
                    self.levels[WAITING] += change

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        self._catch_up()
        self.levels[CORDONED] += bool(new and new.spec.unschedulable) - bool(old and old.spec.unschedulable)

    def claim_changed(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        """An instance is paid for from its launch until its claim is gone."""
        was_launched, is_launched = (bool(claim and claim.status.provider_id) for claim in (old, new))
        self._catch_up()
        self.levels[BILL] += self._price(new) - self._price(old)
        if was_launched == is_launched:
            return
        self.last_change = self._now()
        self.levels[NODES] += is_launched - was_launched
        if is_launched:
            self._totals[LAUNCHES] += 1
            self._launched_at[new.uid] = self._now()
        else:
            self._totals[YOUNG_REMOVALS] += self._now() - self._launched_at.pop(old.uid) < YOUNG_SECONDS

    def _price(self, claim: NodeClaim | None) -> float:
        if claim is None or not claim.status.provider_id or labels.INSTANCE_TYPE not in claim.labels:
            return 0.0
        offering = self._types[claim.labels[labels.INSTANCE_TYPE]].offering_of(claim.labels)
        return offering.price if offering else 0.0

    def _place(self, pod: Pod, change: int) -> None:
        if pod.controller is None or pod.controller.kind == "Job":
            return
        by_node = self._replicas_by_node[pod.workload]
        self._count_workload(by_node, -1)
        by_node[pod.node_name] += change
        if not by_node[pod.node_name]:
            del by_node[pod.node_name]
        self._count_workload(by_node, 1)
        self.levels[ON_ONE_NODE] = self._on_one_node / max(self._replicated, 1)

    def _count_workload(self, by_node: Counter[str], change: int) -> None:
        if by_node.total() > 1:
            self._replicated += change
            self._on_one_node += change * (len(by_node) == 1)

    def _catch_up(self) -> None:
        if seconds := self._now() - self._summed_to:
            self._summed_to += seconds
            for name, level in self.levels.items():
                self._totals[name] += level * seconds
