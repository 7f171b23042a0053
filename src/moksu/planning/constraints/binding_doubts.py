"""Where a plan may count on what will soon be true, a binding may not.

A plan expects a terminating pod to give up its volume, a node to get its remaining labels, and a pod to arrive
where kube-scheduler has promised it room. Until they have, the pods that depend on it are not bound.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from moksu.api import labels as keys
from moksu.api.pod import Pod
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.spread import is_hard
from moksu.planning.model.bits import Bits, members
from moksu.planning.model.pod_index import PodQuery, namespace_labels, spread_query, term_query

_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"


def bindable_now(classes: Sequence[PodClass], scope: Scope, nodes: Bits) -> list[PodClass]:
    """Leaves out the classes that are in doubt, and narrows the others to those of `nodes` that suit as they are."""
    doubts = _Doubts(scope)
    bindable = [pod_class for pod_class in classes if not doubts.apply_to(pod_class)]
    for pod_class in bindable:
        for index in members(pod_class.nodes & nodes):
            if not doubts.labels_suit(pod_class, index):
                pod_class.nodes &= ~(1 << index)
    return bindable


class _Doubts:
    def __init__(self, scope: Scope) -> None:
        self._snapshot = scope.snapshot
        self._cluster = scope.cluster
        self._promised = [pod for pods in scope.snapshot.promised_pods.values() for pod in pods]

    def apply_to(self, pod_class: PodClass) -> bool:
        volumes = pod_class.volumes
        return (
            pod_class.problem is not None
            or volumes.unbound
            or not all(map(self._is_bound, _claim_keys(pod_class.pods[0])))
            or any(self._users[claim] > 1 for claim in volumes.exclusive)
            or any(map(self._is_missing_alias, _topology_keys(pod_class)))
            or self._counts_promised_pods(pod_class)
        )

    def labels_suit(self, pod_class: PodClass, index: int) -> bool:
        node, spec = self._cluster.nodes[index].node, pod_class.spec
        selectors = (spec.affinity.node_affinity.required, *pod_class.volumes.topology)
        return (
            node is not None
            and spec.node_selector.items() <= node.labels.items()
            and all(selector.matches(node.labels, node.name) for selector in selectors if selector)
        )

    def _is_bound(self, claim_key: str) -> bool:
        """A claim may name its volume before Kubernetes has bound the two."""
        claim = self._snapshot.volume_claims.get(claim_key)
        return claim is not None and (claim.status.phase == "Bound" or _BIND_COMPLETED in claim.annotations)

    @cached_property
    def _users(self) -> Counter[str]:
        """By claim. A terminating pod still has its volume, and kube-scheduler may be binding a pending one."""
        return Counter(key for pod in self._snapshot.pods() if pod.spec.volumes for key in _claim_keys(pod))

    def _is_missing_alias(self, key: str) -> bool:
        """The planner would count pods in a domain that kube-scheduler does not see yet."""
        return key in keys.ALIASES and any(
            key not in node.labels and keys.ALIASES[key] in node.labels
            for node in self._snapshot.nodes.values()
        )

    def _counts_promised_pods(self, pod_class: PodClass) -> bool:
        """kube-scheduler wants a spread or an affinity to hold both with and without a nominated pod."""
        return bool(self._promised) and any(
            query.matches(pod) for query in self._queries(pod_class) for pod in self._promised
        )

    def _queries(self, pod_class: PodClass) -> Iterator[PodQuery]:
        for constraint in filter(is_hard, pod_class.spec.topology_spread_constraints):
            yield spread_query(constraint, pod_class)
        for term in pod_class.spec.affinity.pod_affinity.required:
            namespaces = namespace_labels(self._snapshot, (pod.namespace for pod in self._promised))
            yield term_query(term, pod_class, namespaces)


def _claim_keys(pod: Pod) -> set[str]:
    sources = (volume.persistent_volume_claim for volume in pod.spec.volumes)
    return {f"{pod.namespace}/{source.claim_name}" for source in sources if source}


def _topology_keys(pod_class: PodClass) -> list[str]:
    spec = pod_class.spec
    terms = (*spec.affinity.pod_affinity.required, *spec.affinity.pod_anti_affinity.required)
    spreads = filter(is_hard, spec.topology_spread_constraints)
    return [term.topology_key for term in terms] + [spread.topology_key for spread in spreads]
