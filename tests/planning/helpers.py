"""Short ways to state a planning case and to read its plan."""

from collections import Counter

from moksu.api import labels as keys
from moksu.api.model import to_json
from moksu.api.quantity import format_resources
from moksu.api.settings import parse_settings
from moksu.api.timestamps import format_timestamp
from moksu.planning.model.node_labels import with_aliases
from moksu.planning.model.planned_pods import HOLD_UNTIL, PLANNED_PODS, count_classes, encode_planned
from moksu.planning.planner import plan_provisioning
from tests.builders import CLASS_REF, NOW, ZONES, L, M, S, snapshot, typed

A, B, C = ZONES
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def plan(*manifests, types=(S, M, L), **flags):
    result = plan_provisioning(snapshot(*manifests, types=types), NOW, parse_settings(flags))
    assert result.verifier_failures == ()
    return result


def bought(result):
    return sorted(node.choice.instance_type.name for node in result.new_nodes)


def zones(result, app=None):
    """The planned pods on new nodes, by zone."""
    return Counter(
        node.choice.offering.zone
        for node in result.new_nodes
        for pod in node.pods
        if app in (None, pod.labels.get("app"))
    )


def left_out(result):
    return sum(len(each.pods) for each in result.unschedulable)


def refusal(result):
    (unschedulable,) = result.unschedulable
    (only,) = unschedulable.refusals
    return only


def listed(node, key):
    (requirement,) = [each for each in node.requirements if each.key == key and each.operator == "In"]
    return set(requirement.values)


def thing(api_version, kind, name, *, namespace=None, labels=None, annotations=None, **body):
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    metadata |= {"namespace": namespace} if namespace else {}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def node(name, kind=M, zone=A, *, pool="default", labels=None, capacity_type=keys.ON_DEMAND, **spec):
    own = {**kind.labels, keys.ZONE: zone, keys.HOSTNAME: name, keys.CAPACITY_TYPE: capacity_type}
    own |= {keys.NODE_POOL: pool} if pool else {}
    room = format_resources(kind.allocatable)
    status = {
        "capacity": room,
        "allocatable": dict(room),
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    return thing(
        "v1",
        "Node",
        name,
        labels=own | (labels or {}),
        spec={"providerID": f"id://{name}", **spec},
        status=status,
    )


def deleting(manifest):
    manifest["metadata"]["deletionTimestamp"] = format_timestamp(NOW)
    return manifest


def node_affinity(*terms):
    """Each term is a list of requirements."""
    return {
        "nodeAffinity": {
            REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": list(term)} for term in terms]}
        }
    }


def term(app, key=keys.HOSTNAME, **more):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **more}


def near(app, key=keys.HOSTNAME, **more):
    return {"podAffinity": {REQUIRED: [term(app, key, **more)]}}


def apart(app, key=keys.HOSTNAME, **more):
    return {"podAntiAffinity": {REQUIRED: [term(app, key, **more)]}}


def claim_for(new_node, name, *, stage="held", age=0.0):
    """The objects that a planned node has become: `created`, `launched`, `registered` or `held`."""
    planned = {PLANNED_PODS: encode_planned(count_classes(new_node.pods))}
    labels = {keys.NODE_POOL: new_node.pool, **new_node.labels}
    spec = {"nodeClassRef": CLASS_REF, "requirements": to_json(new_node.requirements)}
    claim = thing("karpenter.sh/v1", "NodeClaim", name, labels=labels, annotations=planned, spec=spec)
    since = claim["metadata"]["creationTimestamp"] = format_timestamp(NOW - age)
    if stage == "created":
        return [claim]
    kind = new_node.choice.instance_type
    labels |= with_aliases(new_node.choice.labels)
    reached = {"launched": 1, "registered": 2, "held": 3}[stage]
    claim["status"] = {
        "providerID": f"id://{name}",
        "capacity": format_resources(kind.capacity),
        "allocatable": format_resources(kind.allocatable),
        "conditions": [
            {"type": each, "status": "True", "lastTransitionTime": since}
            for each in ("Launched", "Registered", "Initialized")[:reached]
        ],
    }
    if stage == "launched":
        return [claim]
    joined = node(name, kind, pool=new_node.pool, labels=labels, unschedulable=True)
    joined["metadata"]["annotations"] = {HOLD_UNTIL: format_timestamp(NOW + 120)}
    return [claim, joined]


def claims_for(result, *manifests, **options):
    """`manifests` supply the pools whose labels and taints the nodes get."""
    templates = {
        each["metadata"]["name"]: typed(each).spec.template
        for each in manifests
        if each["kind"] == "NodePool"
    }
    objects = []
    for number, new_node in enumerate(result.new_nodes):
        for each in claim_for(new_node, f"new-{number}", **options):
            if template := templates.get(new_node.pool):
                each["metadata"]["labels"] |= template.metadata.labels or {}
                each["spec"]["taints"] = to_json(template.spec.taints or ())
            objects.append(each)
    return objects
