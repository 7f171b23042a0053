"""The region that a set of objects is meant for, from the zones that they name."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from moksu.api import labels
from moksu.api.core import Node
from moksu.api.meta import Object
from moksu.api.nodeclass import EC2NodeClass
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod
from moksu.api.podspec import PodSpec
from moksu.api.requirements import NodeSelector, NodeSelectorTerm
from moksu.api.storage import PersistentVolume, StorageClass
from moksu.api.workloads import Workload
from moksu.providers.aws.catalog.bundled import DEFAULT_REGION, region_of

_PLACE_KEYS = (labels.ZONE, labels.ZONE_ID, labels.REGION)
# Nodes are where the cluster is; a workload may only be asking for the impossible.
_BY_AUTHORITY: tuple[tuple[type, ...], ...] = (
    (Node,),
    (NodePool, EC2NodeClass),
    (PersistentVolume, StorageClass),
    (Workload, Pod),
)


def infer_region(objects: Sequence[Object], warn: Callable[[str], None]) -> str:
    for kinds in _BY_AUTHORITY:
        named = Counter(
            region
            for each in objects
            if isinstance(each, kinds)
            for key, value in named_labels(each)
            if labels.ALIASES.get(key, key) in _PLACE_KEYS and (region := region_of(value))
        )
        if named:
            chosen = named.most_common(1)[0][0]
            if len(named) > 1:
                warn(
                    f"the inputs name zones of {' and '.join(named)}; planning for {chosen}: choose with --region"
                )
            return chosen
    return DEFAULT_REGION


def named_labels(obj: Object) -> Iterator[tuple[str, str]]:
    if isinstance(obj, Node):
        yield from obj.labels.items()
    elif isinstance(obj, NodePool):
        yield from (obj.spec.template.metadata.labels or {}).items()
        yield from _in_term(NodeSelectorTerm(match_expressions=obj.spec.template.spec.requirements))
    elif isinstance(obj, EC2NodeClass):
        yield from ((labels.ZONE, subnet.zone) for subnet in obj.status.subnets)
    elif isinstance(obj, PersistentVolume):
        yield from _in_selector(obj.spec.node_affinity.required)
    elif isinstance(obj, StorageClass):
        expressions = (each for term in obj.allowed_topologies for each in term.match_label_expressions)
        yield from ((each.key, value) for each in expressions for value in each.values)
    elif isinstance(obj, Pod | Workload):
        yield from _in_pod(obj.spec if isinstance(obj, Pod) else obj.spec.template.spec)


def _in_pod(spec: PodSpec) -> Iterator[tuple[str, str]]:
    yield from spec.node_selector.items()
    yield from _in_selector(spec.affinity.node_affinity.required)
    for preferred in spec.affinity.node_affinity.preferred:
        yield from _in_term(preferred.preference)


def _in_selector(selector: NodeSelector | None) -> Iterator[tuple[str, str]]:
    for term in selector.node_selector_terms if selector else ():
        yield from _in_term(term)


def _in_term(term: NodeSelectorTerm) -> Iterator[tuple[str, str]]:
    return ((each.key, value) for each in term.match_expressions for value in each.values)
