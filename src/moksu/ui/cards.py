"""A card for each node: all that a viewer gets to see of it and its pods.

Cards name their fields one by one, so nothing else of an object, such as an annotation, reaches a browser.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from moksu.advice.node_groups import AUTOSCALER_DRAIN, capacity_type_of, group_of
from moksu.api import labels
from moksu.api.core import DISRUPTED, UNREGISTERED, Node
from moksu.api.errors import InputError
from moksu.api.meta import Object
from moksu.api.model import Model
from moksu.api.nodeclaim import DISRUPTION_REASON, DRAINED, DRIFTED, INITIALIZED, LAUNCHED, NodeClaim
from moksu.api.pod import SURGING, Pod
from moksu.api.quantity import CPU, MEMORY, Resources, total
from moksu.api.text import count
from moksu.planning.model.planned_pods import awaited_pods, bought_for, is_held
from moksu.planning.model.records import MOVE
from moksu.planning.snapshot import Snapshot
from moksu.ui.prices import Prices

GPU = "nvidia.com/gpu"

# What a unit of each resource is taken to cost, in GiB of memory.
_WEIGHTS = {CPU: 9 / 1000, MEMORY: 1 / 2**30, GPU: 270.0}
_SHOWN_ELSEWHERE = (labels.HOSTNAME, labels.NODE_POOL, labels.REGISTERED, labels.INITIALIZED)


class PodBox(Model, array_like=True):
    name: str
    workload: str
    state: str
    cpu: int
    memory: int


class Gauge(Model):
    requested: int
    allocatable: int
    used: int | None

    @property
    def share(self) -> float:
        return self.requested / self.allocatable if self.allocatable else 0.0


class Card(Model):
    id: str
    """The claim's name where there is one, so that a card lasts from the launch to the end."""
    name: str
    subject: str
    """What `moksu explain` calls it."""
    pool: str
    zone: str
    instance_type: str
    capacity_type: str
    price: float | None
    waste: float
    """The part of the price that no pod asks for."""
    state: str
    note: str
    created: float
    cpu: Gauge
    memory: Gauge
    gpu: Gauge
    labels: tuple[str, ...]
    other_labels: tuple[str, ...]
    """Those that the card shows in other ways, or not at all. Only a search for `key=value` finds them."""
    pods: tuple[PodBox, ...]


@dataclass(frozen=True)
class CardEntry:
    card: Card
    by_namespace: Mapping[str, float]
    """Dollars an hour."""
    bought_for: tuple[str, ...]
    """Workloads, the one with the most pods first."""
    launched: bool
    sources: tuple[object, ...]


class Deck:
    """Makes a card again only when something that it was made from has changed."""

    def __init__(self) -> None:
        self._entries: dict[str, CardEntry] = {}

    def update(
        self, snapshot: Snapshot, prices: Prices, usage: Mapping[str, Resources]
    ) -> dict[str, CardEntry]:
        entries = {}
        for key, claim, node in _machines(snapshot):
            pods, used = (snapshot.pods_on(node), usage.get(node.name)) if node else ((), None)
            sources = (claim, node, pods, used, prices)
            entry = self._entries.get(key)
            if entry is None or any(old is not new for old, new in zip(entry.sources, sources, strict=True)):
                entry = _entry(key, *sources)
            entries[key] = entry
        self._entries = entries
        return entries


def _machines(snapshot: Snapshot) -> Iterator[tuple[str, NodeClaim | None, Node | None]]:
    for claim in snapshot.claims.values():
        yield claim.name, claim, snapshot.node_of(claim)
    for node in snapshot.nodes.values():
        # An unregistered node's claim is about to name it.
        if snapshot.claim_of(node) is None and not (node.has_taint(UNREGISTERED) and snapshot.claims):
            yield f"node/{node.name}", None, node


def _entry(
    key: str,
    claim: NodeClaim | None,
    node: Node | None,
    pods: tuple[Pod, ...],
    used: Resources | None,
    prices: Prices,
) -> CardEntry:
    first: Object = claim or node or Object()
    own = {**(node.labels if node else {}), **(claim.labels if claim else {})}
    room = _allocatable(node) or _allocatable(claim)
    requested = total(pod.requests for pod in pods)
    price = prices.of(first)
    by_namespace = _costs(price or 0.0, room, requested, pods)
    state, note = _state(claim, node, pods)
    label_texts = {label: f"{label}={value}" for label, value in sorted(own.items())}

    def gauge(resource: str) -> Gauge:
        amount = used.get(resource) if used else None
        return Gauge(requested=requested.get(resource, 0), allocatable=room.get(resource, 0), used=amount)

    card = Card(
        id=key,
        name=node.name if node else key,
        subject=f"nodeclaim/{key}" if claim else key,
        pool=own.get(labels.NODE_POOL) or group_of(own),
        zone=own.get(labels.ZONE, ""),
        instance_type=own.get(labels.INSTANCE_TYPE, ""),
        capacity_type=capacity_type_of(own),
        price=price,
        waste=round(max(0.0, (price or 0.0) - sum(by_namespace.values())), 6),
        state=state,
        note=note,
        created=first.created_at,
        cpu=gauge(CPU),
        memory=gauge(MEMORY),
        gpu=gauge(GPU),
        labels=tuple(text for label, text in label_texts.items() if _worth_showing(label)),
        other_labels=tuple(text for label, text in label_texts.items() if not _worth_showing(label)),
        pods=tuple(sorted(map(_box, pods), key=lambda box: (box.workload, box.name))),
    )
    workloads = tuple(name for name, _ in bought_for(claim).most_common()) if claim else ()
    launched = claim is None or bool(claim.provider_id)
    return CardEntry(card, by_namespace, workloads, launched, (claim, node, pods, used, prices))


def _allocatable(machine: Node | NodeClaim | None) -> Resources:
    try:
        return machine.allocatable if machine else {}
    except InputError:
        return {}


def _worth_showing(label: str) -> bool:
    if label.endswith("nodeclass"):
        return False
    return label == labels.ARCH or not (labels.is_set_by_cloud(label) or label in _SHOWN_ELSEWHERE)


def _costs(price: float, room: Resources, requested: Resources, pods: tuple[Pod, ...]) -> dict[str, float]:
    """The price is split between the node's resources by weight, and each part between the pods by request."""
    worth = {name: weight * room[name] for name, weight in _WEIGHTS.items() if room.get(name, 0) > 0}
    rates = {
        name: price * part / sum(worth.values()) / max(room[name], requested.get(name, 0))
        for name, part in worth.items()
    }
    costs: dict[str, float] = defaultdict(float)
    for pod in pods:
        requests = pod.requests
        costs[pod.namespace] += sum(rate * requests.get(name, 0) for name, rate in rates.items())
    return costs


def _box(pod: Pod) -> PodBox:
    if pod.deleting or SURGING in pod.annotations:
        state = "leaving"
    elif not pod.ready:
        state = "starting" if pod.phase == "Pending" else "unready"
    else:
        state = "daemon" if pod.is_daemon or pod.is_static else "running"
    requests = pod.requests
    return PodBox(
        name=pod.name,
        workload=pod.workload,
        state=state,
        cpu=requests.get(CPU, 0),
        memory=requests.get(MEMORY, 0),
    )


def _state(claim: NodeClaim | None, node: Node | None, pods: tuple[Pod, ...]) -> tuple[str, str]:
    """With a note on why."""
    why = claim.condition(DISRUPTION_REASON) if claim else None
    reason = why.reason if why else ""
    if (claim and claim.deleting) or (node and (node.deleting or _has_taint(node, AUTOSCALER_DRAIN))):
        return "draining", _unmet(claim, DRAINED) or reason
    if (claim and MOVE in claim.annotations) or (node and node.has_taint(DISRUPTED)):
        return "retiring", reason
    if node is None or is_held(node) or (claim and not claim.is_true(INITIALIZED)):
        awaited = awaited_pods(claim, pods).total() if claim else 0
        note = f"{count(awaited, 'pod')} on the way" if awaited else ""
        held = node and is_held(node) and claim and claim.is_true(INITIALIZED)
        return "held" if held else "starting" if node else "launching", _unmet(claim, LAUNCHED) or note
    if not node.ready:
        return "not-ready", _unmet(node, "Ready")
    drifted = claim.condition(DRIFTED) if claim else None
    note = f"Drifted: {drifted.reason}" if drifted and drifted.status == "True" else ""
    return "cordoned" if node.spec.unschedulable else "ready", note


def _unmet(obj: Object | None, type: str) -> str:
    found = obj.condition(type) if obj else None
    unmet = found and found.status != "True" and found.reason != "AwaitingReconciliation"
    return found.message if found and unmet else ""


def _has_taint(node: Node, key: str) -> bool:
    return any(taint.key == key for taint in node.spec.taints)
