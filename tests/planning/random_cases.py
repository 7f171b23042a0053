"""Small seeded clusters that mix every kind of rule."""

import random
from dataclasses import dataclass, replace

from moksu.api import labels as keys
from moksu.planning.model.spot_share import MAX_SPOT_SHARE
from tests.builders import ZONES, daemon_set, instance_type, pod, pool, replicas, requirement, spread
from tests.planning.helpers import PREFERRED, apart, near, node, node_affinity, term
from tests.planning.rules.test_volumes import EBS, bound, claim, storage_class

TYPES = (
    instance_type("s", 2, "8Gi", 0.11, spot=0.05),
    instance_type("c", 4, "8Gi", 0.17, zones=ZONES[:2]),
    instance_type("m", 4, "16Gi", 0.20, spot=0.12),
    instance_type("g", 4, "16Gi", 0.16, labels={keys.ARCH: "arm64"}),
    instance_type("l", 8, "32Gi", 0.38),
)
TYPES = tuple(replace(kind, volume_limits={EBS: 2 if kind.name == "s" else 3}) for kind in TYPES)
TAINT = {"key": "team", "value": "b", "effect": "NoSchedule"}
_KEYS = (keys.ZONE, keys.ZONE, keys.HOSTNAME, keys.HOSTNAME, keys.CAPACITY_TYPE, keys.ARCH, "rack")


@dataclass
class Case:
    manifests: list
    flags: dict

    def of_kind(self, kind):
        return [each for each in self.manifests if each["kind"] == kind]


def random_case(seed, *, most_replicas=4, purchasing=True):
    """Without `purchasing`, it has no spot shares, minValues or volumes, which a scheduler alone cannot judge."""
    rng = random.Random(seed)
    apps = [f"app{number}" for number in range(rng.randint(1, 4))]
    manifests = _pools(rng)
    if rng.random() < 0.4:
        where = rng.choice(
            [{}, {"nodeSelector": {keys.INSTANCE_TYPE: "m"}}, {"tolerations": [{"operator": "Exists"}]}]
        )
        manifests.append(daemon_set("agent", rng.choice(["100m", "600m"]), **where))
    for number in range(rng.choice([0, 0, 1, 3])):
        name = f"old-{number}"
        manifests.append(
            node(name, rng.choice(TYPES[2:4]), rng.choice(ZONES), pool=rng.choice(["default", None]))
        )
        app = rng.choice(apps)
        rules = {"affinity": apart(rng.choice(apps), rng.choice(_KEYS))} if rng.random() < 0.2 else {}
        manifests.append(
            pod(f"on-{name}", rng.choice([1, 2, 3]), labels={"app": app}, nodeName=name, **rules)
        )
    for app in apps:
        manifests += _workload(rng, app, apps, rng.randint(1, most_replicas))
    flags = rng.choice(
        [{}, {}, {}, {}, {"max_hourly_cost": "0.7"}, {"cluster_limits": "nodes=4"}, {"bind_pods": "false"}]
    )
    case = Case(manifests, flags)
    if purchasing:
        _add_purchasing_rules(rng, case, apps)
    return case


def _add_purchasing_rules(rng, case, apps):
    if rng.random() < 0.25:
        key = rng.choice([keys.INSTANCE_TYPE, keys.INSTANCE_TYPE, keys.ZONE, keys.ARCH])
        rules = case.manifests[0]["spec"]["template"]["spec"]["requirements"]
        rules.append(requirement(key, "Exists", minValues=rng.choice([2, 2, 3])))
        case.flags |= rng.choice([{}, {}, {"min_values_policy": "BestEffort"}])
    case.manifests.append(storage_class())
    for app in apps:
        pods = [pod for pod in case.of_kind("Pod") if pod["metadata"]["name"].startswith(f"{app}-")]
        share = {MAX_SPOT_SHARE: rng.choice(["0%", "34%", "50%"])} if rng.random() < 0.2 else {}
        volume = rng.choice([None] * 12 + ["own", "shared", "new"])
        for pod_manifest in pods:
            pod_manifest["metadata"]["annotations"] = share
            name = app if volume == "shared" else pod_manifest["metadata"]["name"]
            if volume:
                pod_manifest["spec"]["volumes"] = [
                    {"name": "data", "persistentVolumeClaim": {"claimName": name}}
                ]
            if volume == "new":
                case.manifests.append(claim(name))
            elif volume == "own" or (volume == "shared" and pod_manifest is pods[0]):
                its_claim, made = bound(name, rng.choice(ZONES))
                case.manifests += [its_claim | {"status": {"phase": "Bound"}}, made]


def _pools(rng):
    options = [
        requirement(keys.CAPACITY_TYPE, "In", keys.ON_DEMAND),
        requirement(keys.ZONE, "In", *rng.sample(ZONES, 2)),
        requirement(keys.ARCH, "In", "amd64"),
        requirement("rack", "In", "r1", "r2"),
    ]
    limits = {"limits": rng.choice([{"cpu": "12"}, {"nodes": "2"}])} if rng.random() < 0.2 else {}
    pools = [pool(requirements=[each for each in options if rng.random() < 0.4], **limits)]
    if rng.random() < 0.35:
        more = rng.choice(
            [{}, {"weight": 10}, {"weight": 10, "limits": {"cpu": "4"}}, {"template": {"taints": [TAINT]}}]
        )
        pools.append(pool("second", requirements=rng.sample(options, 1), labels={"team": "b"}, **more))
    return pools


def _workload(rng, app, apps, count):
    spec, affinity = {}, {}

    def whom():
        return app if rng.random() < 0.6 else rng.choice(apps)

    for _ in range(rng.choice([0, 1, 1, 2, 3])):
        key = rng.choice(_KEYS)
        match rng.randrange(11):
            case 0 | 1 | 2:
                more = rng.choice(
                    [
                        {},
                        {},
                        {"minDomains": 3},
                        {"nodeTaintsPolicy": "Honor"},
                        {"nodeAffinityPolicy": "Ignore"},
                        {"whenUnsatisfiable": "ScheduleAnyway"},
                    ]
                )
                others = [
                    each for each in spec.get("topologySpreadConstraints", []) if each["topologyKey"] != key
                ]
                spec["topologySpreadConstraints"] = [
                    *others,
                    spread(whom(), key, rng.choice([1, 1, 2]), **more),
                ]
            case 3 | 4:
                affinity |= apart(whom(), key)
            case 5:
                affinity |= near(whom(), key)
            case 6:
                spec["nodeSelector"] = rng.choice(
                    [{keys.ZONE: rng.choice(ZONES)}, {keys.ARCH: "amd64"}, {"team": "b"}]
                )
            case 7:
                one = [requirement(keys.ZONE, "In", ZONES[0]), requirement(keys.INSTANCE_TYPE, "NotIn", "s")]
                affinity |= node_affinity(
                    one,
                    [
                        requirement(keys.INSTANCE_TYPE, "In", "l", "s"),
                        requirement(keys.ZONE, "NotIn", ZONES[0]),
                    ],
                )
            case 8:
                affinity.setdefault("podAntiAffinity", {})[PREFERRED] = [
                    {"weight": 1, "podAffinityTerm": term(whom(), key)}
                ]
            case 9:
                spec["tolerations"] = [{"key": "team", "operator": "Exists"}]
            case 10:
                spec["ports"] = True
    has_port = spec.pop("ports", False)
    pods = replicas(
        app,
        count,
        rng.choice(["250m", "900m", "1500m", "3"]),
        rng.choice(["256Mi", "3Gi", "7Gi"]),
        affinity=affinity,
        **spec,
    )
    for each in pods if has_port else ():
        each["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return pods
