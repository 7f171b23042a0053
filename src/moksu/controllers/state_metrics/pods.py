"""The gauges of pods."""

from collections.abc import Iterable, Iterator

from moksu.api import labels
from moksu.api.meta import OwnerReference
from moksu.api.pod import Pod
from moksu.kube.metrics import ScrapedGauge, label_text
from moksu.planning.model.planned_pods import is_provisionable
from moksu.planning.snapshot import Snapshot

_OF_NODE = {
    "nodepool": labels.NODE_POOL,
    "zone": labels.ZONE,
    "arch": labels.ARCH,
    "capacity_type": labels.CAPACITY_TYPE,
    "instance_type": labels.INSTANCE_TYPE,
}

STATE = ScrapedGauge(
    "karpenter_pods_state",
    "Always 1; the labels describe a pod.",
    ("name", "namespace", "owner", "phase", "ready", "node", "scheduled", "managed", *_OF_NODE),
)
PENDING = ScrapedGauge("moksu_pending_pods", "Pods for which kube-scheduler has found no node.")
OLDEST_PENDING = ScrapedGauge(
    "moksu_oldest_pending_pod_seconds", "The age of the oldest of the pending pods."
)


def pending_lines(snapshot: Snapshot, now: float) -> Iterator[str]:
    waiting, oldest = 0, now
    for pod in snapshot.unbound_pods:
        if is_provisionable(pod):
            waiting += 1
            oldest = min(oldest, pod.created_at)
        yield ""
    yield from PENDING.lines([("", waiting)])
    yield from OLDEST_PENDING.lines([("", round(now - oldest, 3))])


def state_lines(pods: Iterable[Pod], snapshot: Snapshot) -> Iterator[str]:
    return STATE.lines(_states(pods, snapshot))


def _states(pods: Iterable[Pod], snapshot: Snapshot) -> Iterator[tuple[str, float]]:
    """The text that pods share is made once. The API server allows nothing in a name that needs escaping."""
    nodes: dict[str, str] = {}
    kinds: dict[tuple[str, int, str, bool], str] = {}
    for pod in pods:
        meta = pod.metadata
        kind = (meta.namespace, id(meta.owner_references), pod.phase, pod.ready)
        if kind not in kinds:
            owner = _link(meta.namespace, meta.owner_references[0]) if meta.owner_references else ""
            state = {
                "namespace": meta.namespace,
                "owner": owner,
                "phase": pod.phase,
                "ready": _flag(pod.ready),
            }
            kinds[kind] = label_text(state.items())
        if pod.node_name not in nodes:
            nodes[pod.node_name] = _place(pod.node_name, snapshot)
        yield f'name="{meta.name}",{kinds[kind]},{nodes[pod.node_name]}', 1


def _link(namespace: str, owner: OwnerReference) -> str:
    return f"/apis/{owner.api_version}/namespaces/{namespace}/{owner.kind.lower()}s/{owner.name}"


def _place(node_name: str, snapshot: Snapshot) -> str:
    node = snapshot.nodes.get(node_name)
    known = node.labels if node else {}
    own = {
        "node": node_name,
        "scheduled": _flag(bool(node_name)),
        "managed": _flag(labels.NODE_POOL in known),
    }
    return label_text((own | {name: known.get(key, "") for name, key in _OF_NODE.items()}).items())


def _flag(value: bool) -> str:
    return "true" if value else "false"
