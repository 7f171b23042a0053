import json

from moksu.advice.explain import Explainer
from moksu.advice.snapshots import SnapshotBuilder
from moksu.api import labels as keys
from moksu.api.capacity import NodeOverlay
from moksu.api.resources import CAPACITY_BUFFERS, NODE_CLASSES, PODS
from moksu.api.settings import parse_settings
from moksu.api.timestamps import format_timestamp
from moksu.planning.snapshot import FIELDS
from tests.builders import CLASS_REF, NOW, M, catalog, typed
from tests.planning.helpers import node, thing


def explainer(*manifests, types=(), now=NOW, **flags):
    """As from files. Takes manifests and lists of them; `flags` are settings as text."""
    objects = [typed(each) for item in manifests for each in (item if isinstance(item, list) else [item])]
    settings, prices = parse_settings(flags), catalog(*types)
    snapshot = SnapshotBuilder(prices, settings).from_files(objects)
    overlays = [each for each in objects if isinstance(each, NodeOverlay)]
    return Explainer(snapshot, now, settings, catalog=prices, overlays=overlays)


def explain(target, *manifests, **options):
    return checked(explainer(*manifests, **options).explain(target))


def explain_live(sim, target):
    """As from a cluster: nothing is taken from the controller's memory."""
    objects = [each for kind in (*FIELDS, NODE_CLASSES, PODS) for each in sim.objects(kind)]
    snapshot = SnapshotBuilder(catalog(), sim.settings).from_cluster(objects)
    return checked(Explainer(snapshot, sim.clock.now(), sim.settings).explain(target))


def checked(explanation):
    """The JSON form, which must be what a page can lay out."""
    result = json.loads(json.dumps(explanation.to_json(), allow_nan=False))
    for section in result["sections"]:
        assert section["title"]
        assert {len(row) for row in section["rows"]} <= {len(section["columns"]) or 2}
        assert all(isinstance(cell, str) for row in section["rows"] for cell in row)
    return result


def section(result, title):
    (found,) = [each for each in result["sections"] if each["title"].startswith(title)]
    return found


def changes(result):
    """Each alternative's edits, in words."""
    return [[edit["description"] for edit in change["edits"]] for change in result["facts"]["changes"]]


def owned(name, kind=M, *, pool="default", conditions=(), requirements=(), **node_options):
    """A node and its claim, initialised ten minutes ago, as Karpenter leaves them."""
    joined, since = node(name, kind, pool=pool, **node_options), format_timestamp(NOW - 600)
    done = [
        {"type": each, "status": "True", "lastTransitionTime": since}
        for each in ("Launched", "Registered", "Initialized")
    ]
    claim = thing(
        "karpenter.sh/v1",
        "NodeClaim",
        f"{name}-claim",
        labels={key: value for key, value in joined["metadata"]["labels"].items() if key != keys.HOSTNAME},
        spec={"nodeClassRef": CLASS_REF, "requirements": list(requirements)},
        status={"providerID": f"id://{name}", "nodeName": name, "conditions": [*done, *conditions]},
    )
    claim["metadata"]["creationTimestamp"] = since
    return [joined, claim]


def buffer(name, workload, replicas):
    reference = {"apiGroup": "apps", "kind": "Deployment", "name": workload}
    spec = {"scalableRef": reference, "replicas": replicas}
    return thing(CAPACITY_BUFFERS.api_version, "CapacityBuffer", name, namespace="default", spec=spec)
