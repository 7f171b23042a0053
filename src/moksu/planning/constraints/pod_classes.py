"""Pods that are interchangeable form a class. The planner's work grows with classes, not pods."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from moksu.api.pod import Pod
from moksu.api.podspec import PodSpec
from moksu.api.quantity import Resources, total
from moksu.api.settings import Settings
from moksu.planning.capacity.min_values import attainable, stated_minimums
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.device_claims import ClassDevices, with_devices
from moksu.planning.constraints.last_resorts import spared, without_unasked
from moksu.planning.filters.node_affinity import matching_selector, selected
from moksu.planning.filters.taints import tolerated
from moksu.planning.filters.volumes import PodVolumes
from moksu.planning.model.admission import is_admitted
from moksu.planning.model.bits import Bits, members
from moksu.planning.model.buffers import is_virtual
from moksu.planning.model.host_ports import HostPort, host_ports
from moksu.planning.model.label_index import LabelIndex
from moksu.planning.model.planned_pods import class_key
from moksu.planning.model.planned_specs import planned_spec
from moksu.planning.model.selectors import affinity_terms
from moksu.planning.model.spot_share import declared_share
from moksu.planning.model.successors import successor_key
from moksu.planning.snapshot import Snapshot


@dataclass(slots=True, eq=False)
class Replicas:
    """Pods that share their spec, labels, annotations and owner."""

    spec: PodSpec
    """The spec by which the pods are placed."""
    pods: list[Pod]


@dataclass(slots=True, eq=False)
class PodClass:
    pods: list[Pod]
    """The pods get room in this order, oldest first."""
    spec: PodSpec
    namespace: str
    labels: Mapping[str, str]
    """The labels of one pod. The others differ only in labels that no rule reads."""
    volumes: PodVolumes
    ports: tuple[HostPort, ...]
    requests: Resources
    """What one pod requests, with the attachments that it cannot share."""
    spot_share: str | None
    virtual: bool
    devices: ClassDevices | None = None
    offerings: Bits = 0
    """The offerings that one pod could be launched on, other pods aside."""
    nodes: Bits = 0
    """The nodes whose labels and taints suit."""
    problem: tuple[str, str] | None = None
    """A rule and a message, where no node at all will do."""
    vector: list[int] = field(default_factory=list)
    """`requests` in the order of the pass's resources."""

    @property
    def key(self) -> str:
        return class_key(self.pods[0])

    @property
    def priority(self) -> int:
        return self.spec.priority or 0

    @property
    def displaced(self) -> bool:
        """Whether any of the pods still runs on a node that is to go."""
        return any(pod.node_name for pod in self.pods)

    def suiting(self, labelled: LabelIndex) -> Bits:
        result = selected(labelled, self.spec) & tolerated(labelled, self.spec.tolerations)
        for selector in self.volumes.topology:
            result &= matching_selector(labelled, selector)
        return result & self.devices.suiting(labelled) if self.devices else result


def group_replicas(pods: Iterable[Pod], snapshot: Snapshot, settings: Settings) -> list[Replicas]:
    """A quick first sort, by the identity of what replicas share."""
    groups: dict[tuple[object, ...], list[Pod]] = defaultdict(list)
    for pod in pods:
        meta = pod.metadata
        # A bare pod is a workload of its own, and an ephemeral volume is named after its pod.
        alone = not meta.owner_references or any(volume.ephemeral for volume in pod.spec.volumes)
        shared = (id(pod.spec), id(meta.labels), id(meta.annotations), id(meta.owner_references))
        groups[
            meta.namespace, meta.name if alone else "", is_admitted(pod), successor_key(pod), shared
        ].append(pod)
    return [Replicas(planned_spec(same[0], snapshot, settings), same) for same in groups.values()]


def classify(groups: Sequence[Replicas], scope: Scope) -> list[PodClass]:
    """The classes in the order of their workloads' names, which does not depend on that of the pods."""
    read_labels = sorted(_labels_read(groups, scope))
    by_workload: dict[tuple[str, str], list[Replicas]] = defaultdict(list)
    for group in groups:
        kind, workload = group.pods[0].workload_id
        by_workload[workload, kind].append(group)
    classes = []
    for _, own in sorted(by_workload.items()):
        merged: dict[tuple[object, ...], PodClass] = {}
        for group in own:
            found = _class_of(group, scope)
            key: tuple[object, ...] = ()
            if len(own) > 1:
                labels = tuple(map(found.labels.get, read_labels))
                key = (found.key, found.spec.digest, labels, found.volumes, found.spot_share, found.virtual)
            if merged.setdefault(key, found) is not found:
                merged[key].pods += found.pods
        for member in merged.values():
            member.pods.sort(key=_seniority)
        classes += sorted(merged.values(), key=lambda pod_class: _seniority(pod_class.pods[0]))
    classes = with_devices(_with_exclusive_claims(classes, scope), scope)
    strict = [minimum for minimum in stated_minimums(scope) if minimum.strict]
    for pod_class in classes:
        _find_places(pod_class, scope)
        if strict:
            pod_class.offerings, _ = attainable(strict, scope.table, pod_class.offerings)
    unneeded = spared(scope.table, (pod_class.offerings for pod_class in classes))
    for pod_class in classes:
        # A preference may be for just such a type.
        if not pod_class.spec.affinity.node_affinity.preferred:
            pod_class.offerings &= ~unneeded
    return classes


def _seniority(pod: Pod) -> tuple[float, int, str]:
    """`web-2` comes before `web-10`."""
    meta = pod.metadata
    return pod.created_at if meta.creation_timestamp else 0.0, len(meta.name), meta.name


def _class_of(group: Replicas, scope: Scope) -> PodClass:
    pod, spec = group.pods[0], group.spec
    volumes = scope.cluster.storage.volumes_of(pod)
    requests = (
        total((spec.requests, *({name: 1} for name in volumes.private))) if volumes.private else spec.requests
    )
    found = PodClass(
        pods=list(group.pods),
        spec=spec,
        namespace=pod.namespace,
        labels=pod.labels,
        volumes=volumes,
        ports=host_ports(spec),
        requests=requests,
        spot_share=declared_share(pod, scope.snapshot),
        virtual=is_virtual(pod),
    )
    if volumes.problem:
        found.problem = ("volumes", volumes.problem)
    return found


def _labels_read(groups: Sequence[Replicas], scope: Scope) -> set[str]:
    """The pod labels on which some rule depends."""
    terms = [owners.term for owners in scope.cluster.anti_affinity_owners]
    terms += [
        term for daemon in scope.cluster.daemons for term in daemon.spec.affinity.pod_anti_affinity.required
    ]
    terms += [term for group in groups for term in affinity_terms(group.spec)]
    spreads = [constraint for group in groups for constraint in group.spec.topology_spread_constraints]
    read = {key for term in terms for key in (*term.match_label_keys, *term.mismatch_label_keys)}
    read.update(key for spread in spreads for key in spread.match_label_keys)
    for selector in [term.label_selector for term in terms] + [spread.label_selector for spread in spreads]:
        if selector is not None:
            read.update(
                selector.match_labels, (requirement.key for requirement in selector.match_expressions)
            )
    return read


def _with_exclusive_claims(classes: list[PodClass], scope: Scope) -> list[PodClass]:
    """A ReadWriteOncePod claim goes to its first pod, and the others are split off with the reason."""
    if not any(pod_class.volumes.exclusive for pod_class in classes):
        return classes
    cluster = scope.cluster
    running = (
        pod
        for index in members(scope.present)
        for pod in cluster.nodes[index].usage.with_volumes
        if pod.active
    )
    in_use = {claim for pod in running for claim in cluster.storage.volumes_of(pod).exclusive}
    result = []
    for pod_class in classes:
        claims = pod_class.volumes.exclusive
        allowed = len(pod_class.pods) if not claims else 1 if in_use.isdisjoint(claims) else 0
        in_use.update(claims)
        if allowed:
            result.append(replace(pod_class, pods=pod_class.pods[:allowed]))
        if refused := pod_class.pods[allowed:]:
            message = f"another pod uses its ReadWriteOncePod claim {', '.join(claims)}"
            result.append(replace(pod_class, pods=refused, problem=("volumes", message)))
    return result


def _find_places(pod_class: PodClass, scope: Scope) -> None:
    if pod_class.problem:
        return
    offerings = pod_class.suiting(scope.table)
    if pod_class.ports:
        offerings &= ~scope.room.clashing(pod_class.ports)
    if scope.usable:
        pod_class.nodes = scope.usable & scope.nodes_like(offerings, pod_class.suiting(scope.cluster))
        pod_class.nodes &= ~scope.cluster.without_local_volumes(pod_class.volumes, scope.now)
    if pod_class.devices:
        pod_class.nodes &= pod_class.devices.nodes
    offerings &= scope.room.holding(needs_alone(pod_class))
    pod_class.offerings = without_unasked(scope.table, offerings & scope.launchable, offerings)


def needs_alone(pod_class: PodClass) -> Resources:
    """What one pod takes from a node where it shares no volume."""
    claims = pod_class.volumes.claims
    return (
        total((pod_class.requests, *({name: 1} for name, _ in sorted(claims))))
        if claims
        else pod_class.requests
    )
