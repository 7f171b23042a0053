"""Random pools, workloads and settings. Every workload can be placed, but for the one named `huge`."""

import random
from dataclasses import dataclass, field

from moksu.api import labels as keys
from tests import builders as build
from tests.devices import builders as devices

GPU = "nvidia.com/gpu"
UNPLACEABLE = "huge"
OTHER_SCHEDULER = "other"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
NODE_PROTECTIONS = (keys.DO_NOT_DISRUPT, "cluster-autoscaler.kubernetes.io/scale-down-disabled")
MIN_NODES = "moksu.sh/min-nodes"
SPARE_MILLICORES = 1500
GATES = "StaticCapacity=true,CapacityBuffer=true,NodeOverlay=true"
CATALOG = build.catalog(
    build.instance_type("c2", 2, "4Gi", 0.085, spot=0.034, pods=12),
    build.instance_type("c4", 4, "8Gi", 0.16, spot=0.07, pods=24),
    build.instance_type("c8", 8, "16Gi", 0.33, spot=0.11),
    build.instance_type("m2", 2, "8Gi", 0.10, spot=0.04, pods=12),
    build.instance_type("m4", 4, "16Gi", 0.19, spot=0.08, zones=build.ZONES[:2]),
    build.instance_type("m16", 16, "64Gi", 0.75, spot=0.31),
    build.instance_type("r4", 4, "32Gi", 0.25, spot=0.09),
    build.instance_type("g4", 4, "16Gi", 0.55, extra={GPU: 1}),
    build.instance_type("g16", 16, "64Gi", 2.0, extra={GPU: 4}),
)

_STARTING = {"key": "example.com/starting", "effect": "NoSchedule"}
_TAINT = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}


@dataclass
class World:
    flags: dict = field(default_factory=dict)
    pools: list = field(default_factory=list)
    workloads: list = field(default_factory=list)
    """Deployments and StatefulSets."""
    others: list = field(default_factory=list)
    startup_taint_seconds: float = 10
    replicas: int = 1
    """Of the controller. With two, they elect a leader."""


def random_world(rng: random.Random) -> World:
    world = World(flags=_flags(rng), replicas=2 if rng.random() < 0.25 else 1)
    world.pools.append(_pool(rng, "default"))
    if rng.random() < 0.4:
        spot = build.requirement(keys.CAPACITY_TYPE, "In", keys.SPOT)
        world.pools.append(_pool(rng, "preferred", weight=10, requirements=[spot]))
    if has_tainted_pool := rng.random() < 0.3:
        world.pools.append(_pool(rng, "batch", labels={"dedicated": "batch"}, taints=[_TAINT]))
    if rng.random() < 0.25:
        budgets = {"budgets": [{"nodes": rng.choice(["1", "50%"])}]}
        world.pools.append(build.pool("static", replicas=rng.randint(0, 3), disruption=budgets))
    for number in range(rng.randint(2, 5)):
        _add_workload(rng, world, f"app{number}", has_tainted_pool)
    if rng.random() < 0.15:
        world.workloads.append(build.deployment(UNPLACEABLE, 1, cpu=900))
    world.others += _extras(rng)
    if rng.random() < 0.25:
        _add_claiming_workload(rng, world)
    _add_awkward_cases(rng, world)
    return world


def protects_for_ever(annotations):
    return annotations.get(keys.DO_NOT_DISRUPT) == "true" or annotations.get(SAFE_TO_EVICT) == "false"


def _add_awkward_cases(rng, world):
    """Pods that moksu cannot bind, nodes as slow to initialise as GPU drivers make them, and long drains."""
    scratch = {
        "name": "scratch",
        "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "zonal"}}},
    }
    for workload in world.workloads:
        template = workload["spec"]["template"]
        if "resourceClaims" not in template["spec"]:
            template["spec"] |= rng.choice(
                [{}] * 8 + [{"schedulerName": OTHER_SCHEDULER}, {"volumes": [scratch]}]
            )
        if rng.random() < 0.08:
            template["metadata"]["annotations"] = {SAFE_TO_EVICT: "false"}
    is_slow = rng.random() < 0.2
    world.startup_taint_seconds = 140 if is_slow else 10
    for pool in world.pools:
        spec = pool["spec"]["template"]["spec"]
        spec |= {"startupTaints": [_STARTING]} if is_slow else {}
        spec |= {"terminationGracePeriod": "24h"} if rng.random() < 0.15 else {}


def _flags(rng):
    gates = [f"{name}={rng.choice(['true', 'false'])}" for name in ("NodeRepair", "SpotToSpotConsolidation")]
    flags = {
        "feature_gates": ",".join([GATES, *gates]),
        "simulated_boot_delay": rng.choice(["0s", "20s", "60s"]),
    }
    optional = {
        "cluster_limits": (0.15, rng.choice(["cpu=24", "nodes=6", "memory=96Gi,gpu=1"])),
        "max_hourly_cost": (0.15, rng.choice(["0.8", "1.5"])),
        "reserved_instances": (0.1, "m2=2,c4@test-1a=1"),
        "savings_plans": (0.1, "compute=0.4"),
        "bind_pods": (0.1, "false"),
    }
    return flags | {name: value for name, (chance, value) in optional.items() if rng.random() < chance}


def _pool(rng, name, *, requirements=(), taints=None, **spec):
    requirements = list(requirements)
    if not requirements and rng.random() < 0.5:
        requirements.append(build.requirement(keys.CAPACITY_TYPE, "In", keys.ON_DEMAND, keys.RESERVED))
    template = {"taints": taints, "expireAfter": rng.choice(["720h", "720h", "720h", "Never", "15m"])}
    if rng.random() < 0.25:
        template["terminationGracePeriod"] = "5m"
    if rng.random() < 0.15:
        template["startupTaints"] = [_STARTING]
    if rng.random() < 0.3:
        spec["limits"] = rng.choice([{"cpu": "16"}, {"cpu": "30"}, {"nodes": "4"}, {"memory": "64Gi"}])
    budgets = [{"nodes": rng.choice(["10%", "10%", "50%", "1", "2", "100%"])}]
    if rng.random() < 0.15:
        budgets.append({"nodes": "0", "reasons": [rng.choice(["Drifted", "Underutilized"])]})
    disruption = {
        "consolidationPolicy": rng.choice(["WhenEmptyOrUnderutilized"] * 3 + ["WhenEmpty", "Balanced"]),
        "consolidateAfter": rng.choice(["0s", "0s", "30s", "3m"]),
        "budgets": budgets,
    }
    optional = {"min-nodes": "2", "return-after": "5m", "surge": "true", "expiry": "within-budgets"}
    annotations = {f"moksu.sh/{key}": value for key, value in optional.items() if rng.random() < 0.12}
    return build.pool(
        name,
        requirements=requirements,
        template=template,
        disruption=disruption,
        annotations=annotations,
        **spec,
    )


def _add_workload(rng, world, name, has_tainted_pool):
    spec = rng.choice([{}, {}, *_placement_rules(name)])
    if has_tainted_pool and rng.random() < 0.5:
        spec |= {"tolerations": [_TAINT], "nodeSelector": {"dedicated": "batch"}}
    protections = [
        {keys.DO_NOT_DISRUPT: "true"},
        {keys.DO_NOT_DISRUPT: "10m"},
        {"moksu.sh/max-spot-share": "50%"},
    ]
    annotations = rng.choice([{}] * 7 + protections)
    cpu, memory = rng.choice(["100m", "250m", "500m", "1", "1500m", "3"]), rng.choice(["256Mi", "1Gi", "3Gi"])
    replicas = rng.choice([1, 1, 2, 3, 5, 8, 12])
    workload = build.deployment(name, replicas, cpu, memory, annotations=annotations, **spec)
    if rng.random() < 0.2:
        workload["kind"] = "StatefulSet"
        claim = {"metadata": {"name": "data"}, "spec": {"storageClassName": "zonal"}}
        workload["spec"]["volumeClaimTemplates"] = [] if spec else [claim]
    world.workloads.append(workload)
    budgets = [{"maxUnavailable": 1}, {"maxUnavailable": "25%"}, {"minAvailable": 1}, {"maxUnavailable": 0}]
    if rng.random() < 0.5:
        world.others.append(build.pdb(name, **rng.choices(budgets, weights=[4, 3, 2, 1])[0]))


def _add_claiming_workload(rng, world):
    one, pair = devices.need(1), devices.need(2, f"{devices.ATTRIBUTES}.type == 'gpu'")
    asked = rng.choice([one, one, pair, devices.need("All"), [devices.need(8), one]])
    world.others += [devices.device_class(), devices.template("gpus", asked)]
    cpu, replicas = rng.choice(["250m", "3"]), rng.choice([1, 3, 6])
    world.workloads.append(build.deployment("train", replicas, cpu, **devices.using("gpus")))
    if rng.random() < 0.5:
        world.others.append(build.pdb("train", maxUnavailable=1))


def _placement_rules(name):
    apart = {"topologyKey": keys.HOSTNAME, "labelSelector": {"matchLabels": {"app": name}}}
    return [
        {"topologySpreadConstraints": [build.spread(name)]},
        {"topologySpreadConstraints": [build.spread(name, whenUnsatisfiable="ScheduleAnyway")]},
        {"topologySpreadConstraints": [build.spread(name, keys.HOSTNAME, 2)]},
        {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}},
        {"nodeSelector": {keys.ZONE: build.ZONES[1]}},
        {"extra": {GPU: "1"}},
    ]


def _extras(rng):
    waits = {"provisioner": "ebs.csi.aws.com", "volumeBindingMode": "WaitForFirstConsumer"}
    extras = [
        _manifest("storage.k8s.io/v1", "StorageClass", "zonal", **waits),
        _manifest("v1", "PodTemplate", "spare", template={"spec": build.pod_spec(f"{SPARE_MILLICORES}m")}),
    ]
    if rng.random() < 0.5:
        extras.append(build.daemon_set("logs", tolerations=rng.choice([[], [{"operator": "Exists"}]])))
    return extras + [make(rng) for make in (random_buffer, random_overlay) if rng.random() < 0.15]


def random_buffer(rng):
    spec = {"podTemplateRef": {"name": "spare"}, "replicas": rng.randint(1, 4)}
    return _manifest("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "spare", spec=spec)


def random_overlay(rng):
    """No overlay makes a type cheaper, so a cost limit holds at the catalog's prices too."""
    types = build.requirement(keys.INSTANCE_TYPE, "In", *rng.sample(["c2", "c4", "m2", "m4", "r4"], 2))
    change = rng.choice(
        [{"priceAdjustment": "+50%"}, {"price": "2"}, {"capacity": {"example.com/fuse": "1"}}]
    )
    return _manifest("karpenter.sh/v1alpha1", "NodeOverlay", "odd", spec={"requirements": [types], **change})


def _manifest(api_version, kind, name, **body):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **body}
