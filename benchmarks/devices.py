"""Pods with GPU claims, beside the same pods with `nvidia.com/gpu` requests and binding off.

Exits 1 if the claims leave pods out, cost over 2% more, or take over 3 s to plan.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.planner import plan_once
from moksu.catalog.devices import NVIDIA_DRIVER, NVIDIA_GPU
from moksu.catalog.file import save_catalog
from moksu.providers.aws.catalog.bundled import bundled_catalog

_MAX_COST_RATIO = 1.02
_MAX_SECONDS = 3.0
_GPU_COUNTS = (1, 1, 1, 1, 2, 2, 4, 8)

Json = dict[str, Any]


def manifests(seed: int, pods: int, workloads: int, *, claims: bool) -> list[Json]:
    rng = random.Random(seed)
    on_demand = {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}
    node_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    node_spec = {"nodeClassRef": node_class, "requirements": [on_demand]}
    selector = {"cel": {"expression": f"device.attributes['{NVIDIA_DRIVER}'].type == 'gpu'"}}
    objects = [
        _object("karpenter.sh/v1", "NodePool", "default", {"template": {"spec": node_spec}}),
        _object("resource.k8s.io/v1", "DeviceClass", NVIDIA_DRIVER, {"selectors": [selector]}),
    ]
    cuts = [0, *sorted(rng.sample(range(1, pods), workloads - 1)), pods]
    for number in range(workloads):
        name, gpus = f"app-{number}", rng.choice(_GPU_COUNTS)
        requests = {
            "cpu": gpus * rng.choice([1, 2, 3, 6]),
            "memory": f"{gpus * rng.choice([2, 6, 12, 24])}Gi",
        }
        limits = {} if claims else {NVIDIA_GPU: gpus}
        spec: Json = {"containers": [{"name": "main", "resources": {"requests": requests, "limits": limits}}]}
        if claims:
            spec["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": name}]
            request = {"name": "gpu", "exactly": {"deviceClassName": NVIDIA_DRIVER, "count": gpus}}
            claim = {"spec": {"devices": {"requests": [request]}}}
            objects.append(_object("resource.k8s.io/v1", "ResourceClaimTemplate", name, claim))
        workload = {
            "replicas": cuts[number + 1] - cuts[number],
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": spec},
        }
        objects.append(_object("apps/v1", "Deployment", name, workload))
    return objects


def _object(api_version: str, kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--catalog", type=Path, help="by default, the bundled one")
    parser.add_argument("--pods", type=int, default=2000)
    arguments = parser.parse_args()
    missed = False
    print("workloads  claims $/h  requests $/h  ratio  claims s  requests s")
    with tempfile.TemporaryDirectory() as folder:
        case, catalog = Path(folder, "case.json"), arguments.catalog or Path(folder, "catalog.json")
        if not arguments.catalog:
            save_catalog(bundled_catalog("us-east-1"), catalog)
        for seed, workloads in enumerate((5, 40, 200)):
            results = []
            for claims, flags in ((True, ()), (False, ("--bind-pods=false",))):
                items = manifests(seed, arguments.pods, workloads, claims=claims)
                case.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
                results.append(plan_once(case, catalog, *flags))
            claimed, requested = results
            cost, reference = claimed.plan["hourlyCost"], requested.plan["hourlyCost"]
            print(
                f"{workloads:9}  {cost:10.2f}  {reference:12.2f}  {cost / reference:5.3f}  "
                f"{claimed.seconds:8.2f}  {requested.seconds:10.2f}"
            )
            too_dear, too_slow = cost > _MAX_COST_RATIO * reference, claimed.seconds > _MAX_SECONDS
            missed |= bool(claimed.plan["unschedulable"]) or too_dear or too_slow
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
