"""Rules on PodDisruptionBudgets."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator

from moksu.advice.check.finding import Fault, Severity, rule
from moksu.advice.check.fixes import Fix, identity, patch
from moksu.advice.check.matching import SelectorIndex
from moksu.advice.check.pod_sets import PodSet, namespace_of
from moksu.advice.check.subject import Coverage, Subject
from moksu.api.core import DISRUPTED, tolerates
from moksu.api.fields import lookup
from moksu.api.model import to_json
from moksu.api.requirements import LabelSelector, Requirement
from moksu.api.resources import PDBS
from moksu.api.text import count, listing
from moksu.api.workloads import DisruptionBudgetSpec
from moksu.manifests.document import Document
from moksu.planning.model.pdbs import Pdbs, ever_allows, is_evicted_by_drain
from moksu.planning.model.selectors import describe

# Controllers add these to each pod, so no template shows them.
_GENERATED_LABELS = frozenset(
    {
        "statefulset.kubernetes.io/pod-name",
        "apps.kubernetes.io/pod-index",
        "controller-revision-hash",
        "pod-template-hash",
    }
)
_ONE_AT_A_TIME_UP_TO = 10


@rule(
    "no-pdb",
    "warning",
    "No PodDisruptionBudget covers a workload",
    why="A drain evicts all of a node's pods at once, and several nodes can drain together, so every replica "
    "may be down at the same moment.",
    remedy="Add a PodDisruptionBudget with `maxUnavailable`.",
    details="Info while the workload has fewer than two replicas.",
)
def no_pdb(subject: Subject) -> Iterator[Fault]:
    taken = {each.pdb.key for each in subject.coverages}
    for each in subject.services:
        if subject.budgets_of[each] or subject.is_protected(each):
            continue
        name = each.document.name
        while f"{each.namespace}/{name}" in taken:
            name = f"{name}-{each.kind.lower()}"
        taken.add(f"{each.namespace}/{name}")
        # A selector that reaches another workload's pods could put them under two budgets.
        exclusive = len(subject.templates.select(each.namespace, each.selector)) == 1
        body = {
            "apiVersion": PDBS.api_version,
            "kind": PDBS.kind,
            "metadata": identity(each.document) | {"name": name},
            "spec": {
                "maxUnavailable": 1 if each.replicas <= _ONE_AT_A_TIME_UP_TO else "10%",
                "unhealthyPodEvictionPolicy": "AlwaysAllow",
                "selector": to_json(each.selector),
            },
        }
        advice = (
            "Add this budget." if exclusive else "Add this budget, with a label that only these pods have."
        )
        fix = Fix(advice, body, safe=exclusive)
        if each.replicas > 1:
            yield Fault(each.document, (), f"no PodDisruptionBudget covers its {each.replicas} replicas", fix)
        else:
            yield Fault(
                each.document, (), "has no PodDisruptionBudget, which it needs once it grows", fix, "info"
            )


@rule(
    "pdb-blocks-eviction",
    "error",
    "A PodDisruptionBudget allows no eviction",
    why="Its pods' nodes can never be consolidated or updated. A drain waits for ever, or until the pool's "
    "`terminationGracePeriod` ends it by force.",
    remedy="Use `maxUnavailable: 1`, or run more replicas than the budget keeps.",
    details="A warning where it will block only at the workload's smallest size (one replica, or its "
    "autoscaler's minimum), only while pods are unready, or only until a Job ends.",
)
def pdb_blocks_eviction(subject: Subject) -> Iterator[Fault]:
    for coverage in subject.coverages:
        if verdict := _blockage(coverage):
            spec = coverage.pdb.spec
            field = "minAvailable" if spec.max_unavailable is None else "maxUnavailable"
            yield Fault(coverage.document, ("spec", field), *verdict)


def _blockage(coverage: Coverage) -> tuple[str, Fix, Severity | None] | None:
    spec, status = coverage.pdb.spec, coverage.pdb.status
    evicted = [each for each in coverage.whole if _is_evicted(each)]
    if not evicted and not coverage.pods:
        return None
    stated, names = _stated(spec), _names([*evicted, *coverage.pods])
    change = {"minAvailable": None} if spec.min_available is not None else {}
    advice = "Let one pod go at a time. With one replica that means a short outage."
    fix = patch(coverage.document, ("spec",), {**change, "maxUnavailable": 1}, advice)
    if status is not None and status.disruptions_allowed > 0 and not any(each.autoscaled for each in evicted):
        return None
    ends = not coverage.pods and all(each.is_job for each in evicted)
    unscalable = [each for each in coverage.whole if not each.replicated]
    bare = all(each.kind == "Pod" for each in unscalable)
    if unscalable and not isinstance(spec.min_available, int) and (not bare or unscalable == coverage.whole):
        message = (
            f"{stated} allows no eviction, since Kubernetes cannot count the replicas of {_names(unscalable)}"
        )
        advice = "Select only replicated pods, or use a whole number under minAvailable."
        return message, Fix(advice), "warning" if ends else None
    if any(each.is_job or each.kind == "DaemonSet" for each in coverage.whole):
        return None  # how many pods they have is not written down
    others = coverage.pods.total()
    present = others + sum(each.replicas for each in coverage.whole)
    fewest = others + sum(each.fewest for each in coverage.whole if each.replicas) or 1
    if present and not ever_allows(spec, present):
        return f"{stated} allows no eviction from the {count(present, 'replica')} of {names}", fix, None
    if not ever_allows(spec, fewest):
        return f"{stated} will block every drain when {names} has {count(fewest, 'replica')}", fix, "warning"
    if status is not None and status.expected_pods and not status.disruptions_allowed:
        ready = f"{status.current_healthy} of {count(status.expected_pods, 'pod')} ready"
        policy = {"unhealthyPodEvictionPolicy": "AlwaysAllow"}
        fix = patch(
            coverage.document, ("spec",), policy, "Mend the unready pods, and let such pods be evicted."
        )
        return f"{stated} allows no eviction just now, with {ready}", fix, "warning"
    return None


def _is_evicted(pod_set: PodSet) -> bool:
    return pod_set.kind != "DaemonSet" or not tolerates(pod_set.spec.tolerations, DISRUPTED)


def _stated(spec: DisruptionBudgetSpec) -> str:
    if spec.max_unavailable is not None:
        return f"maxUnavailable: {spec.max_unavailable}"
    if spec.min_available is not None:
        return f"minAvailable: {spec.min_available}"
    return "a budget with neither minAvailable nor maxUnavailable"


def _names(owners: Iterable[PodSet | str]) -> str:
    return listing((each if isinstance(each, str) else each.document.label for each in owners), 3)


@rule(
    "pdb-overlap",
    "error",
    "Two PodDisruptionBudgets cover the same pods",
    why="The Eviction API refuses a pod that has more than one budget, whatever they allow.",
    remedy="Delete one budget, or narrow its selector.",
    details="A warning while the workload has no replicas.",
)
def pdb_overlap(subject: Subject) -> Iterator[Fault]:
    shared: dict[tuple[Coverage, Coverage], dict[PodSet | str, None]] = defaultdict(dict)
    for each, coverages in subject.budgets_of.items():
        whole = [coverage for coverage in coverages if each not in coverage.pods] if _is_evicted(each) else []
        for later in whole[1:]:
            shared[whole[0], later][each] = None
    # Budgets for a primary and for its replicas divide one workload, so only real pods can tell.
    by_key = {each.pdb.key: each for each in subject.coverages}
    order = {each: position for position, each in enumerate(subject.coverages)}
    pdbs = Pdbs(subject.snapshot)
    for pod, owner in subject.live_pods:
        if len(covering := pdbs.covering(pod)) > 1 and is_evicted_by_drain(pod):
            first, *rest = sorted((by_key[pdb.key] for pdb in covering), key=order.__getitem__)
            for later in rest:
                shared[first, later][owner] = None
    for (first, later), owners in shared.items():
        running = any(isinstance(each, str) or each.replicas for each in owners)
        message = f"covers {_names(owners)}, as {first.document.label} does"
        command = shlex.join(["kubectl", "delete", "pdb", "-n", later.pdb.namespace, later.pdb.name])
        fix = Fix("Keep one budget for these pods: narrow a selector, or delete one.", code=command)
        yield Fault(later.document, ("spec", "selector"), message, fix, None if running else "warning")


@rule(
    "pdb-matches-nothing",
    "warning",
    "A PodDisruptionBudget selects no pods",
    why="It protects nothing, while it looks as if it does.",
    remedy="Correct its selector or namespace, or delete it.",
    details="In files, a selector that names a custom resource with replicas is left alone, since an operator "
    "makes its pods. Info where charts, releases or files in error may hold its workload.",
)
def pdb_matches_nothing(subject: Subject) -> Iterator[Fault]:
    anywhere = SelectorIndex(("", each.labels, each) for each in subject.pod_sets)
    custom: dict[str, list[Document]] = defaultdict(list)
    for document in subject.manifests.documents:
        if "." in document.group and not document.group.endswith(".k8s.io"):
            custom[namespace_of(document)].append(document)
    by_name = {(each.namespace, each.document.name): each for each in subject.services}
    for coverage in subject.coverages:
        pdb, selector = coverage.pdb, coverage.pdb.spec.selector
        keys = (
            {*selector.match_labels, *(each.key for each in selector.match_expressions)}
            if selector
            else set()
        )
        if coverage.whole or coverage.pods or (keys & _GENERATED_LABELS and not subject.from_cluster):
            continue
        if selector and not subject.from_cluster and _has_operator(custom[pdb.namespace], selector):
            continue
        message = "has no selector"
        if selector and keys:
            wanted = [
                Requirement(key=k, operator="In", values=(v,)) for k, v in selector.match_labels.items()
            ]
            message = (
                f"no pod in namespace {pdb.namespace} has {describe([*wanted, *selector.match_expressions])}"
            )
        elif selector:
            message = f"selects no pod in namespace {pdb.namespace}"
        fix = Fix("Give it the selector of the workload that it is meant for, or delete it.")
        if namesake := by_name.get((pdb.namespace, pdb.name.removesuffix("-pdb"))):
            stale = dict.fromkeys(selector.match_labels if selector else ())
            labels = {"matchLabels": stale | namesake.selector.match_labels, "matchExpressions": None}
            fix = patch(coverage.document, ("spec", "selector"), labels, f"Select {namesake.document.label}.")
        elif keys and (elsewhere := anywhere.select("", selector)):
            message += f"; {elsewhere[0].document.label} does, in another namespace"
            fix = Fix(f"Move it to the namespace {elsewhere[0].namespace}.")
        unseen = subject.has_unread_workloads and selector is not None and not namesake
        yield Fault(coverage.document, ("spec", "selector"), message, fix, "info" if unseen else None)


def _has_operator(custom_resources: list[Document], selector: LabelSelector) -> bool:
    named = {
        *selector.match_labels.values(),
        *(v for each in selector.match_expressions for v in each.values),
    }
    return any(
        (each.name in named or each.kind.lower() in named)
        and any(lookup(each.body, "spec", key) for key in ("replicas", "instances", "size", "nodeSets"))
        for each in custom_resources
    )
