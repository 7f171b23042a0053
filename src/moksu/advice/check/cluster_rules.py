"""Rules on the add-ons that scaling depends on, or competes with."""

import shlex
from collections.abc import Callable, Iterator

from moksu.advice.check import addons
from moksu.advice.check.finding import Fault, rule
from moksu.advice.check.fixes import Fix, snippet
from moksu.advice.check.placement_rules import avoids_pools, demanded
from moksu.advice.check.pod_sets import PodSet
from moksu.advice.check.subject import Subject
from moksu.advice.descheduler import PLUGIN, conflict_with
from moksu.api import labels
from moksu.api.core import PREFER_NO_SCHEDULE, Node, Taint, tolerates
from moksu.api.model import to_json
from moksu.api.requirements import Requirement, satisfies
from moksu.api.text import listing
from moksu.planning.model.selectors import selector_requirements

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_OFF_POOLS = {"key": labels.NODE_POOL, "operator": "DoesNotExist"}


@rule(
    "controller-on-managed-nodes",
    "error",
    "The controller can land on nodes that it manages",
    why="It can remove its own node, and then nothing is left to launch another.",
    remedy=f"Require `{labels.NODE_POOL}` not to exist, and keep a small node group or a Fargate profile for it.",
)
def controller_on_managed_nodes(subject: Subject) -> Iterator[Fault]:
    return _on_managed_nodes(subject, addons.is_controller)


@rule(
    "coredns-on-managed-nodes",
    "warning",
    "CoreDNS can land on nodes that moksu manages",
    why="Every replacement then moves DNS. If all of its pods are Pending, the controller cannot resolve AWS's "
    "endpoints to launch nodes for them.",
    remedy="Keep CoreDNS on the system group. For the EKS add-on, set `affinity` in its configuration values.",
)
def coredns_on_managed_nodes(subject: Subject) -> Iterator[Fault]:
    return _on_managed_nodes(subject, addons.is_coredns)


def _on_managed_nodes(subject: Subject, recognise: Callable[[PodSet], bool]) -> Iterator[Fault]:
    for each in filter(recognise, subject.pod_sets):
        if not each.replicas or avoids_pools(each):
            continue
        if subject.snapshot.pools:
            pools = subject.placement.pools_suiting(each)
            message = f"can run on the nodes of NodePool {listing(pools)}" if pools else ""
        else:
            message = (
                "" if demanded(each.spec, _needs_own_label) else "nothing keeps it off the nodes of pools"
            )
        if message:
            written = each.written("affinity", "nodeAffinity", _REQUIRED, "nodeSelectorTerms") or [{}]
            terms = [
                term | {"matchExpressions": [*(term.get("matchExpressions") or ()), _OFF_POOLS]}
                for term in written
            ]
            affinity = {"affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}}}}
            fix = each.patch_spec(affinity, "Keep it on a node group that moksu does not manage.")
            yield Fault(each.document, each.path("affinity"), message, fix)


def _needs_own_label(requirement: Requirement) -> bool:
    key = requirement.key
    return not (requirement.admits(None) or labels.is_set_by_cloud(key) or key.startswith("karpenter.sh/"))


@rule(
    "addon-lacks-toleration",
    "warning",
    "An add-on does not tolerate the system group's taint",
    why="It cannot run on the nodes that always exist, so it is Pending whenever moksu has launched no others.",
    remedy="Add the toleration.",
    details="Add-ons are the workloads in `kube-system` or of a system priority. The system group is the nodes outside "
    "pools that run the controller or are tainted `CriticalAddonsOnly`. Without Nodes, that taint is assumed if a "
    "pool or a Terraform file names it.",
)
def addon_lacks_toleration(subject: Subject) -> Iterator[Fault]:
    nodes = _system_nodes(subject)
    assumed = [] if subject.snapshot.nodes else _declared_taints(subject)
    for each in subject.pod_sets if nodes or assumed else ():
        if not addons.is_addon(each) or each.is_job or each.kind == "Pod" or _competes(each):
            continue
        options = [_hard_taints(node) for node in nodes if _selects(each, node)] if nodes else [assumed]
        untolerated = ([t for t in taints if not tolerates(each.spec.tolerations, t)] for taints in options)
        if each.replicas and (missing := min(untolerated, key=len, default=[])):
            added = [{"key": taint.key, "operator": "Exists", "effect": taint.effect} for taint in missing]
            tolerations = {"tolerations": [*to_json(each.spec.tolerations), *added]}
            fix = each.patch_spec(tolerations, "Let it run on the system group.", safe=True)
            message = f"does not tolerate the system group's taint {listing(map(str, missing))}"
            yield Fault(each.document, each.path("tolerations"), message, fix)


def _competes(pod_set: PodSet) -> bool:
    return addons.is_cluster_autoscaler(pod_set) or addons.is_termination_handler(pod_set)


def _system_nodes(subject: Subject) -> list[Node]:
    hosts = {pod.node_name for each in subject.pod_sets if addons.is_controller(each) for pod in each.pods}
    return [
        node
        for node in subject.snapshot.nodes.values()
        if labels.NODE_POOL not in node.labels
        and not node.name.startswith("fargate-")
        and (node.name in hosts or any(taint.key == addons.SYSTEM_TAINT.key for taint in node.spec.taints))
    ]


def _declared_taints(subject: Subject) -> list[Taint]:
    key = addons.SYSTEM_TAINT.key
    on_pools = (
        taint for pool in subject.snapshot.pools.values() for taint in pool.spec.template.spec.taints or ()
    )
    found = [taint for taint in on_pools if taint.key == key]
    if not found and any(key in str(block.body) for block in subject.terraform):
        # Its value is not known, and `true` is the usual one.
        return [Taint(key=key, value="true", effect=addons.SYSTEM_TAINT.effect)]
    return found[:1]


def _hard_taints(node: Node) -> list[Taint]:
    return [
        taint
        for taint in node.spec.taints
        if taint.effect != PREFER_NO_SCHEDULE
        and not taint.ephemeral
        and not taint.key.startswith("node.kubernetes.io/")
    ]


def _selects(pod_set: PodSet, node: Node) -> bool:
    required = pod_set.spec.affinity.node_affinity.required
    return satisfies(node.labels, selector_requirements(pod_set.spec)) and (
        required is None or required.matches(node.labels, node.name)
    )


@rule(
    "cluster-autoscaler-running",
    "warning",
    "Cluster Autoscaler is still running",
    why="Both autoscalers answer the same pending pods, so nodes are bought twice.",
    remedy="Scale it to zero, also in whatever deploys it. `moksu migrate run` does so at the right moment.",
)
def cluster_autoscaler_running(subject: Subject) -> Iterator[Fault]:
    for each in filter(addons.is_cluster_autoscaler, subject.pod_sets):
        if each.replicas:
            command = _kubectl("scale", each, "--replicas=0")
            fix = Fix("Stop it once the pools exist, or let `moksu migrate run` do so.", code=command)
            yield Fault(each.document, ("spec", "replicas"), "Cluster Autoscaler is still running", fix)


@rule(
    "termination-handler-running",
    "warning",
    "Node Termination Handler is still running",
    why="It drains nodes that moksu is already replacing, and on a rebalance recommendation it drains a node that "
    "moksu would launch again.",
    remedy="Give moksu an interruption queue, then uninstall the handler or confine it to node groups.",
    details="A DaemonSet that cannot run on the nodes of pools is left alone.",
)
def termination_handler_running(subject: Subject) -> Iterator[Fault]:
    for each in filter(addons.is_termination_handler, subject.pod_sets):
        confined = each.kind == "DaemonSet" and (
            avoids_pools(each) or (subject.snapshot.pools and not subject.placement.pools_suiting(each))
        )
        if each.replicas and not confined:
            fix = Fix("Remove it once moksu has an interruption queue.", code=_kubectl("delete", each))
            yield Fault(each.document, (), "Node Termination Handler is still running", fix)


@rule(
    "descheduler-acts-on-taints",
    "warning",
    "The descheduler evicts pods because of moksu's taints",
    why=f"Its `{PLUGIN}` plugin empties any tainted node, whatever `karpenter.sh/do-not-disrupt` and the "
    "pool's budgets say. moksu taints nodes only to steer new pods.",
    remedy="List the taints under the plugin's `excludedTaints`. The finding also names the flags with which moksu "
    "does without them.",
    details="Info where the policy's ConfigMap is not among the inputs, and the chart's default is assumed.",
)
def descheduler_acts_on_taints(subject: Subject) -> Iterator[Fault]:
    config_maps = [document.body for document in subject.manifests.documents if document.kind == "ConfigMap"]
    for workload in subject.pod_sets:
        if conflict := conflict_with(workload.document.body, config_maps, subject.settings):
            excluded = {
                "name": PLUGIN,
                "args": {"excludedTaints": [risk.taint.key for risk in conflict.risks]},
            }
            fix = Fix(f"In its policy, {conflict.remedy}.", code=snippet({"pluginConfig": [excluded]}))
            yield Fault(
                workload.document, (), conflict.message, fix, None if conflict.policy_known else "info"
            )


def _kubectl(verb: str, pod_set: PodSet, *flags: str) -> str:
    name = f"{pod_set.kind.lower()}/{pod_set.document.name}"
    return shlex.join(["kubectl", verb, "-n", pod_set.namespace, name, *flags])
