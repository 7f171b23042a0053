"""Stand-ins for kube-controller-manager and kube-scheduler, driven by changes rather than by polling."""

import random

from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.kubernetes.budgets import DisruptionBudgets
from moksu.simulation.kubernetes.daemonsets import DaemonSets
from moksu.simulation.kubernetes.deployments import Deployments
from moksu.simulation.kubernetes.devices import ResourceClaims
from moksu.simulation.kubernetes.garbage import GarbageCollector
from moksu.simulation.kubernetes.jobs import Jobs
from moksu.simulation.kubernetes.nodes import NodeLifecycle, StrandedPods
from moksu.simulation.kubernetes.replicasets import ReplicaSets
from moksu.simulation.kubernetes.scheduler import Scheduler
from moksu.simulation.kubernetes.statefulsets import StatefulSets

_CONTROLLERS = (
    Deployments,
    ReplicaSets,
    StatefulSets,
    DaemonSets,
    Jobs,
    ResourceClaims,
    DisruptionBudgets,
    NodeLifecycle,
    StrandedPods,
    GarbageCollector,
)


def start_kubernetes(server: ApiServer, rng: random.Random) -> None:
    """They live on as listeners of the server's tables."""
    for controller in _CONTROLLERS:
        controller(server)
    Scheduler(server, rng)
