"""Seeded workloads, and nodes that run them, for tests that reach the optimiser through the planner."""

from moksu.api import labels as keys
from moksu.api.quantity import format_resources
from moksu.api.settings import parse_settings
from tests import builders as b

SETTINGS = parse_settings({"spread_replicas": "false"}, {})

TYPES = tuple(
    b.instance_type(
        f"{family}{cpus}", cpus, f"{cpus * ratio}Gi", cpus * per_cpu + 0.004, spot=cpus * per_cpu * 0.6
    )
    for family, ratio, per_cpu in (("c", 2, 0.038), ("m", 4, 0.043), ("r", 8, 0.057))
    for cpus in (2, 4, 8, 16, 32)
)
BY_NAME = {each.name: each for each in TYPES}
ON_DEMAND = b.requirement(keys.CAPACITY_TYPE, "In", keys.ON_DEMAND)


def affinity(kind, app, key):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def random_rules(random, name, other):
    return random.choice(
        [
            {},
            {},
            {"topologySpreadConstraints": [b.spread(name, max_skew=random.randint(1, 2))]},
            {"topologySpreadConstraints": [b.spread(name, keys.HOSTNAME, 2)]},
            {
                "topologySpreadConstraints": [b.spread(name)],
                **affinity("podAntiAffinity", name, keys.HOSTNAME),
            },
            affinity("podAntiAffinity", name, keys.HOSTNAME),
            affinity("podAntiAffinity", other, keys.HOSTNAME),
            affinity("podAffinity", name, keys.ZONE),
            {"nodeSelector": {keys.ZONE: random.choice(b.ZONES)}},
        ]
    )


def random_workloads(random, count, most=10):
    """Lists of pending pods, one for each workload."""
    workloads = []
    for index in range(count):
        cpu = random.choice((200, 500, 1000, 1700, 3000))
        memory = f"{int(cpu * random.choice((1, 3, 7)))}Mi"
        rules = random_rules(random, f"w{index}", f"w{random.randrange(count)}")
        workloads.append(b.replicas(f"w{index}", random.randint(1, most), f"{cpu}m", memory, **rules))
    return workloads


def node(name, type_name, pods=(), *, zone=b.ZONES[0]):
    """The manifests of a ready on-demand node in the default pool, and of the pods running on it."""
    kind = BY_NAME[type_name]
    place = {keys.ZONE: zone, keys.CAPACITY_TYPE: keys.ON_DEMAND, keys.NODE_POOL: "default"}
    metadata = {"name": name, "labels": {**kind.labels, **place, keys.HOSTNAME: name}}
    room = format_resources(kind.allocatable)
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    running = [
        pod | {"spec": pod["spec"] | {"nodeName": name}, "status": {"phase": "Running"}} for pod in pods
    ]
    return [{"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}, *running]


def launched(plan, pods):
    """The plan's new nodes, running those of their pods that are among the manifests `pods`."""
    by_name = {pod["metadata"]["name"]: pod for pod in pods}
    return [
        node(
            f"node-{index}",
            new.choice.instance_type.name,
            [by_name[pod.name] for pod in new.pods if pod.name in by_name],
            zone=new.choice.offering.zone,
        )
        for index, new in enumerate(plan.new_nodes)
    ]
