"""Recognises well-known programs, by their images and labels."""

from moksu.advice.check.pod_sets import PodSet
from moksu.api.core import NO_SCHEDULE, Taint

SYSTEM_TAINT = Taint(key="CriticalAddonsOnly", effect=NO_SCHEDULE)

_DATA_STORES = (
    *("cassandra", "clickhouse-server", "cockroach", "dynamodb-local", "elasticsearch", "etcd", "kafka"),
    *("mariadb", "memcached", "mongo", "mongodb", "mysql", "nats", "opensearch", "postgres", "postgresql"),
    *("rabbitmq", "redis", "valkey", "zookeeper"),
)
_DATA_STORE_PORTS = frozenset(
    {1433, 2181, 2379, 3306, 4222, 5432, 5672, 6379, 9042, 9092, 11211, 26257, 27017}
)


def is_data_store(pod_set: PodSet) -> bool:
    """A database, cache or broker, by its name or by the port that its protocol has."""
    ports = (port.container_port for container in pod_set.spec.containers for port in container.ports)
    return _runs(pod_set, *_DATA_STORES) or not _DATA_STORE_PORTS.isdisjoint(ports)


def is_cluster_autoscaler(pod_set: PodSet) -> bool:
    return pod_set.replicated and _runs(pod_set, "cluster-autoscaler", "aws-cluster-autoscaler")


def is_termination_handler(pod_set: PodSet) -> bool:
    return not pod_set.is_job and _runs(pod_set, "aws-node-termination-handler")


def is_coredns(pod_set: PodSet) -> bool:
    return pod_set.replicated and _runs(pod_set, "coredns", "kube-dns")


def is_controller(pod_set: PodSet) -> bool:
    """moksu's own, or Karpenter's. The dashboard runs from the same image."""
    if not pod_set.replicated or not _runs(pod_set, "moksu", "karpenter", "controller"):
        return False
    processes = pod_set.runtime.containers
    if _runs(pod_set, "moksu"):
        words = [word for process in processes for word in (*process.command, *process.args)]
        return not words or "run" in words
    return _runs(pod_set, "karpenter") or any(
        p.repository.endswith("karpenter/controller") for p in processes
    )


def is_addon(pod_set: PodSet) -> bool:
    """Whether it may well be meant to stay on the system group."""
    return (
        pod_set.namespace == "kube-system"
        or pod_set.spec.priority_class_name.startswith("system-")
        or any(each.key == SYSTEM_TAINT.key for each in pod_set.spec.tolerations)
        or is_coredns(pod_set)
        or is_controller(pod_set)
        or is_cluster_autoscaler(pod_set)
    )


def _runs(pod_set: PodSet, *names: str) -> bool:
    return not pod_set.programs.isdisjoint(names)
