"""Puts a real cluster's snapshot into a simulated one, which then runs on from that moment."""

from moksu.api import resources
from moksu.manifests.document import Warn
from moksu.planning.snapshot import FIELDS, Snapshot
from moksu.simulation.cluster import SimulatedCluster
from moksu.simulation.restoring.devices import restore_claims
from moksu.simulation.restoring.fleet import restore_fleet
from moksu.simulation.restoring.workloads import restore_workloads
from moksu.simulation.restoring.writer import Writer

_REBUILT = (
    resources.NODE_POOLS,
    resources.NODE_CLASSES,
    resources.NODE_CLAIMS,
    resources.NODES,
    resources.DEPLOYMENTS,
    resources.REPLICA_SETS,
    resources.STATEFUL_SETS,
    resources.DAEMON_SETS,
    resources.PDBS,
    resources.RESOURCE_CLAIMS,
)
_LEFT_OUT = (resources.VERTICAL_AUTOSCALERS,)
"""Their webhook does not run here, so a pod comes back at the size that it has."""


def restore(cluster: SimulatedCluster, snapshot: Snapshot, warn: Warn) -> None:
    """Call it on a new cluster, before any time passes and before its controller starts."""
    writer = Writer(cluster.server)
    restore_fleet(cluster, writer, snapshot)
    for resource, field in FIELDS.items():
        if resource not in _REBUILT and resource not in _LEFT_OUT:
            for obj in getattr(snapshot, field).values():
                writer.copy(obj)
    restore_workloads(writer, snapshot, warn)
    restore_claims(writer, snapshot)


def moment_of(snapshot: Snapshot) -> float | None:
    """When a dump was taken, as far as its objects tell."""
    objects = (*snapshot.nodes.values(), *snapshot.claims.values(), *snapshot.pods())
    changes = (condition.since for obj in objects for condition in obj.conditions)
    return max((*changes, *(obj.created_at for obj in objects)), default=0.0) or None
