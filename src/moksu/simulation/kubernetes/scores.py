"""Which of the allowed nodes kube-scheduler's default profile prefers: the emptiest, away from the pod's twins."""

import math

from moksu.api.core import PREFER_NO_SCHEDULE, tolerates
from moksu.api.labels import HOSTNAME, ZONE
from moksu.api.pod import Pod
from moksu.api.podspec import TopologySpreadConstraint
from moksu.api.quantity import CPU, MEMORY
from moksu.api.requirements import LabelSelector
from moksu.simulation.kubernetes.filters import spread_counts
from moksu.simulation.kubernetes.occupancy import Host, Occupancy, assumed_requests

_DEFAULT_SKEWS = {HOSTNAME: 3, ZONE: 5}
_PER_POD_LABELS = ("statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index")


def best_hosts(cluster: Occupancy, pod: Pod, hosts: list[Host]) -> list[Host]:
    if len(hosts) == 1:
        return hosts
    columns = (
        (1, _least_allocated(pod, hosts)),
        (1, _balanced_allocation(pod, hosts)),
        (2, _spread(cluster, pod, hosts)),
        (2, _node_preferences(pod, hosts)),
        (2, _pod_preferences(cluster, pod, hosts)),
        (3, _unwanted_taints(pod, hosts)),
    )
    totals = [0] * len(hosts)
    for weight, scores in columns:
        for index, score in enumerate(scores):
            totals[index] += weight * score
    best = max(totals)
    return [host for host, total in zip(hosts, totals, strict=True) if total == best]


def _least_allocated(pod: Pod, hosts: list[Host]) -> list[int]:
    assumed = assumed_requests(pod)
    scores = [0] * len(hosts)
    for name in (CPU, MEMORY):
        asked = pod.requests.get(name, 0) + assumed.get(name, 0)
        for index, host in enumerate(hosts):
            size = host.allocatable.get(name) or 1
            scores[index] += 100 * max(0, size - host.used[name] - host.assumed[name] - asked) // size
    return [score // 2 for score in scores]


def _balanced_allocation(pod: Pod, hosts: list[Host]) -> list[int]:
    cpu, memory = pod.requests.get(CPU, 0), pod.requests.get(MEMORY, 0)
    if not cpu and not memory:
        return []
    gaps = (
        (host.used[CPU] + cpu) / (host.allocatable.get(CPU) or 1)
        - (host.used[MEMORY] + memory) / (host.allocatable.get(MEMORY) or 1)
        for host in hosts
    )
    return [int(100 - 50 * abs(gap)) for gap in gaps]


def _spread(cluster: Occupancy, pod: Pod, hosts: list[Host]) -> list[int]:
    crowding = [0.0] * len(hosts)
    for rule in _soft_spreads(pod):
        counts = spread_counts(cluster, pod, rule, {rule.topology_key})
        domains = [host.node.metadata.labels.get(rule.topology_key, "") for host in hosts]
        weight = math.log(len(set(domains)) + 2)
        for index, domain in enumerate(domains):
            crowding[index] += counts.get(domain, 0) * weight + rule.max_skew - 1
    rounded = [round(each) for each in crowding]
    least, most = min(rounded), max(rounded)
    return [100 * (most + least - each) // most for each in rounded] if most else []


def _soft_spreads(pod: Pod) -> list[TopologySpreadConstraint]:
    """A replica with no rules of its own is still spread over hosts and zones."""
    if own := pod.spec.topology_spread_constraints:
        return [rule for rule in own if rule.when_unsatisfiable == "ScheduleAnyway"]
    owner = pod.controller
    if owner is None or owner.kind not in ("ReplicaSet", "StatefulSet"):
        return []
    twins = LabelSelector(
        match_labels={key: value for key, value in pod.labels.items() if key not in _PER_POD_LABELS}
    )
    return [
        TopologySpreadConstraint(max_skew=skew, topology_key=key, label_selector=twins)
        for key, skew in _DEFAULT_SKEWS.items()
    ]


def _node_preferences(pod: Pod, hosts: list[Host]) -> list[int]:
    terms = pod.spec.affinity.node_affinity.preferred
    if not terms:
        return []
    return _out_of_100(
        [
            sum(term.weight for term in terms if term.preference.matches(host.node.labels, host.node.name))
            for host in hosts
        ]
    )


def _pod_preferences(cluster: Occupancy, pod: Pod, hosts: list[Host]) -> list[int]:
    affinity = pod.spec.affinity
    pulls = [0] * len(hosts)
    for sign, terms in ((1, affinity.pod_affinity.preferred), (-1, affinity.pod_anti_affinity.preferred)):
        for weighted in terms:
            term = weighted.pod_affinity_term
            counts = cluster.count_by_domain(pod, term)
            for index, host in enumerate(hosts):
                pulls[index] += sign * weighted.weight * counts[host.node.labels.get(term.topology_key, "")]
    least = min(pulls)
    return _out_of_100([pull - least for pull in pulls])


def _unwanted_taints(pod: Pod, hosts: list[Host]) -> list[int]:
    if not any(host.node.spec.taints for host in hosts):
        return []
    counts = [
        sum(
            each.effect == PREFER_NO_SCHEDULE and not tolerates(pod.spec.tolerations, each) for each in taints
        )
        for taints in (host.node.spec.taints for host in hosts)
    ]
    return [100 - score for score in _out_of_100(counts)]


def _out_of_100(scores: list[int]) -> list[int]:
    most = max(scores)
    return [100 * score // most for score in scores] if most else []
