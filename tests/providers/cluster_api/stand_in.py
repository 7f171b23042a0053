"""A stand-in for Cluster API's MachineDeployment, MachineSet and Machine controllers, on any API server.

It works on plain JSON and shares nothing with the provider. As with the real ones:

- a MachineSet counts Machines that are being deleted, and picks those first when it shrinks, then the ones
  annotated for deletion, then the ones without a node, and then by name;
- with several MachineSets, the oldest shrinks, whichever Machine is annotated;
- a rolling update surges by one, and waits for each new node; under OnDelete old MachineSets create nothing;
- a node joins before its Machine shows a provider id, and keeps a taint until Cluster API has seen it;
- a deleted Machine's node is cordoned and drained, and deleted after the instance.
"""

import asyncio
import itertools
from contextlib import suppress
from hashlib import sha256

from moksu.api.core import UNREGISTERED, Taint
from moksu.api.model import to_json
from moksu.api.quantity import parse_resources
from moksu.api.resources import NODES, PODS, untyped
from moksu.kube.errors import Conflict, NotFound, TooManyRequests
from moksu.kube.queue import wait_for
from moksu.kube.reflector import Reflector
from moksu.providers.simulated.machine import SimulatedMachine

GROUP = "cluster.x-k8s.io"
INFRASTRUCTURE = f"infrastructure.{GROUP}"
NAMESPACE = "fleet"
CLUSTER = "demo"
MEMBER = "node.cluster.x-k8s.io/karpenter-member"
DEPLOYMENT_LABEL = f"{GROUP}/deployment-name"
DELETE_MACHINE = f"{GROUP}/delete-machine"
REVISION = "machinedeployment.clusters.x-k8s.io/revision"
CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"
MAX_SIZE = f"{GROUP}/cluster-api-autoscaler-node-group-max-size"
UNINITIALIZED = Taint(key=f"node.{GROUP}/uninitialized", effect="NoSchedule")
KEPT_BY_KERNEL = 200 * 2**20

DEPLOYMENTS, SETS, MACHINES = (
    untyped(f"{GROUP}/v1beta2", kind, f"{kind.lower()}s", namespaced=True)
    for kind in ("MachineDeployment", "MachineSet", "Machine")
)
TEMPLATES = untyped(f"{INFRASTRUCTURE}/v1beta2", "DevMachineTemplate", "devmachinetemplates", namespaced=True)
RESOURCES = (DEPLOYMENTS, SETS, MACHINES, TEMPLATES)


def crds():
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {
        "name": "v1beta2",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": schema,
    }
    return [
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{resource.plural}.{resource.group}"},
            "spec": {
                "group": resource.group,
                "scope": "Namespaced",
                "names": {"kind": resource.kind, "plural": resource.plural},
                "versions": [version],
            },
        }
        for resource in RESOURCES
    ]


def machine_deployment(
    name,
    cpu=None,
    memory=None,
    *,
    replicas=0,
    zone="a",
    strategy="RollingUpdate",
    cluster=CLUSTER,
    annotations=None,
):
    capacity = {CAPACITY + "cpu": str(cpu), CAPACITY + "memory": memory} if cpu else {}
    machine = {
        "clusterName": cluster,
        "version": "v1.34.0",
        "bootstrap": {"dataSecretName": "join"},
        "infrastructureRef": {"apiGroup": INFRASTRUCTURE, "kind": TEMPLATES.kind, "name": name},
        **({"failureDomain": zone} if zone else {}),
    }
    return {
        "apiVersion": DEPLOYMENTS.api_version,
        "kind": DEPLOYMENTS.kind,
        "metadata": {
            "name": name,
            "namespace": NAMESPACE,
            "labels": {MEMBER: ""},
            "annotations": capacity | (annotations or {}),
        },
        "spec": {
            "clusterName": cluster,
            "replicas": replicas,
            "selector": {},
            "rollout": {"strategy": {"type": strategy}},
            "template": {"spec": machine},
        },
    }


def node_class(name="default", **selector):
    return {
        "apiVersion": "karpenter.cluster.x-k8s.io/v1alpha1",
        "kind": "ClusterAPINodeClass",
        "metadata": {"name": name},
        "spec": {"scalableResourceSelector": selector} if selector else {},
    }


CLASS_REF = {"group": "karpenter.cluster.x-k8s.io", "kind": "ClusterAPINodeClass", "name": "default"}


class StandIn:
    def __init__(self, management, workload, clock, *, boot_seconds=0.0):
        self.boot_seconds = boot_seconds
        self.boot_taints = (UNREGISTERED,)
        self.failing, self.hanging, self.stuck = set(), set(), set()
        """MachineDeployments whose Machines report a failure, never get an instance, or are never created."""
        self.created, self.removed = [], []
        self._management, self._workload, self._clock = management, workload, clock
        self._serials = itertools.count(1)
        self._born, self._joined = {}, set()
        self._busy = False

    async def run(self):
        changed = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            for resource in (DEPLOYMENTS, SETS, MACHINES):
                watch = Reflector(self._management, resource)
                watch.store.listen(lambda old, new: changed.set())
                tasks.create_task(watch.run())
            while True:
                changed.clear()
                self._busy = False
                with suppress(Conflict, NotFound):
                    await self._reconcile()
                await wait_for(changed, max(self.boot_seconds / 10, 0.5) if self._busy else 30)

    async def _reconcile(self):
        deployments, sets, machines = [await self._management.list_raw(kind) for kind in RESOURCES[:3]]
        for deployment in deployments:
            own_sets, own = (
                [obj for obj in objects if obj["metadata"]["labels"][DEPLOYMENT_LABEL] == _name(deployment)]
                for objects in (sets, machines)
            )
            if f"{GROUP}/paused" in deployment["metadata"].get("annotations", {}):
                continue
            for machine in own:
                await self._run_machine(deployment, machine)
            for machine_set in own_sets:
                await self._scale_set(deployment, machine_set, _machines_of(machine_set, own))
            await self._scale_sets(deployment, sorted(own_sets, key=_revision), own)

    async def _scale_sets(self, deployment, sets, machines):
        spec = deployment["spec"]
        if not sets or sets[-1]["spec"]["template"]["spec"] != spec["template"]["spec"]:
            return await self._create_set(deployment, len(sets) + 1)
        *old, new = sets
        wanted, rolling = spec["replicas"], spec["rollout"]["strategy"]["type"] == "RollingUpdate"
        sizes = {_name(one): one["spec"]["replicas"] for one in sets}
        counts = {_name(one): len(_machines_of(one, machines)) for one in sets}
        in_all = sum(max(sizes[name], counts[name]) for name in sizes)
        sizes[_name(new)] = min(sizes[_name(new)] + max(wanted + rolling - in_all, 0), wanted)
        if rolling:
            ready = sum("nodeRef" in machine.get("status", {}) for machine in _machines_of(new, machines))
            leaving = sum(max(counts[name] - sizes[name], 0) for name in sizes)
            excess = sum(sizes.values()) - leaving - wanted - max(sizes[_name(new)] - ready, 0)
        else:
            sizes |= {_name(one): min(sizes[_name(one)], counts[_name(one)]) for one in old}
            excess = sum(sizes.values()) - wanted
        for name in map(_name, old):
            cut = max(min(sizes[name], excess), 0)
            sizes[name], excess = sizes[name] - cut, excess - cut
        for one in sets:
            if (size := sizes[_name(one)]) != one["spec"]["replicas"]:
                lock = {"resourceVersion": one["metadata"]["resourceVersion"]}
                await self._management.patch(SETS, _key(one), {"metadata": lock, "spec": {"replicas": size}})
        return None

    async def _create_set(self, deployment, revision):
        spec, annotations = deployment["spec"], {REVISION: str(revision)}
        metadata = _child_metadata(deployment, deployment, f"{_name(deployment)}-{revision}")
        body = {"clusterName": spec["clusterName"], "replicas": 0, "template": spec["template"]}
        await self._management.create(
            SETS, {"metadata": metadata | {"annotations": annotations}, "spec": body}
        )
        await self._management.patch(
            DEPLOYMENTS, _key(deployment), {"metadata": {"annotations": annotations}}
        )

    async def _scale_set(self, deployment, machine_set, machines):
        spec = machine_set["spec"]
        for machine in sorted(machines, key=_deletion_order)[: max(len(machines) - spec["replicas"], 0)]:
            if "deletionTimestamp" not in machine["metadata"]:
                await self._management.request("DELETE", MACHINES.path(_key(machine)))
        outdated = spec["template"]["spec"] != deployment["spec"]["template"]["spec"]
        if _name(deployment) in self.stuck or (
            outdated and deployment["spec"]["rollout"]["strategy"]["type"] == "OnDelete"
        ):
            return
        for _ in range(spec["replicas"] - len(machines)):
            # As random as real names, so that nothing can rely on their order.
            name = f"{_name(machine_set)}-{sha256(str(next(self._serials)).encode()).hexdigest()[:5]}"
            metadata = _child_metadata(deployment, machine_set, name) | {"finalizers": [f"machine.{GROUP}"]}
            await self._management.create(MACHINES, {"metadata": metadata, "spec": spec["template"]["spec"]})
            self.created.append(name)

    async def _run_machine(self, deployment, machine):
        name, status = _name(machine), machine.get("status", {})
        if "deletionTimestamp" in machine["metadata"]:
            self._busy = True
            if "nodeRef" not in status or await self._drained(name):
                with suppress(NotFound):
                    await self._workload.request("DELETE", NODES.path(name))
                await self._management.patch(MACHINES, _key(machine), {"metadata": {"finalizers": None}})
                self.removed.append(name)
        elif status or _name(deployment) in self.hanging:
            return
        elif _name(deployment) in self.failing:
            failure = {
                "deprecated": {
                    "v1beta1": {"failureReason": "CreateError", "failureMessage": "no host has room"}
                }
            }
            await self._management.patch(MACHINES, _key(machine), {"status": failure}, "status")
        elif self._clock.now() < self._born.setdefault(name, self._clock.now()) + self.boot_seconds:
            self._busy = True
        elif name not in self._joined:
            self._busy = True
            self._joined.add(name)
            if machine["spec"]["clusterName"] == CLUSTER:
                await self._join(deployment, machine)
        else:
            await self._management.patch(MACHINES, _key(machine), {"spec": {"providerID": f"dev://{name}"}})
            if node := await self._workload.get(NODES, name):
                await self._workload.update(node, _initialised)
            await self._management.patch(
                MACHINES, _key(machine), {"status": {"nodeRef": {"name": name}}}, "status"
            )

    async def _join(self, deployment, machine):
        annotations = deployment["metadata"].get("annotations", {})
        template = await self._management.get_raw(TEMPLATES, _key(deployment)) or {}
        stated = {
            name: annotations[CAPACITY + name] for name in ("cpu", "memory") if CAPACITY + name in annotations
        }
        capacity = parse_resources({"pods": 110, **template.get("status", {}).get("capacity", {}), **stated})
        taints = [
            Taint(key=pair.partition("=")[0], value=pair.partition("=")[2], effect=effect)
            for pair, _, effect in (
                text.partition(":") for text in annotations.get(CAPACITY + "taints", "").split()
            )
        ]
        node = SimulatedMachine(
            name=_name(machine),
            provider_id=f"dev://{_name(machine)}",
            capacity=capacity,
            allocatable=capacity | {"memory": capacity["memory"] - KEPT_BY_KERNEL},
            taints=(
                *taints,
                UNINITIALIZED,
                *(self.boot_taints if MEMBER in deployment["metadata"]["labels"] else ()),
            ),
        ).node_manifest(self._clock.now())
        node["metadata"]["annotations"] = {
            f"{GROUP}/cluster-name": CLUSTER,
            f"{GROUP}/cluster-namespace": NAMESPACE,
        }
        with suppress(Conflict):
            await self._workload.create(NODES, node)

    async def _drained(self, name):
        try:
            await self._workload.patch(NODES, name, {"spec": {"unschedulable": True}})
        except NotFound:
            return True
        pods = [
            pod
            for pod in await self._workload.list(PODS, fields=f"spec.nodeName={name}")
            if not pod.is_daemon
        ]
        for pod in pods:
            with suppress(TooManyRequests):
                await self._workload.evict(pod)
        return not pods


def _initialised(node):
    return {"spec": {"taints": to_json([taint for taint in node.spec.taints if taint != UNINITIALIZED])}}


def _name(obj):
    return obj["metadata"]["name"]


def _key(obj):
    return f"{obj['metadata']['namespace']}/{_name(obj)}"


def _revision(machine_set):
    return int(machine_set["metadata"]["annotations"][REVISION])


def _machines_of(machine_set, machines):
    return [
        machine
        for machine in machines
        if machine["metadata"]["ownerReferences"][0]["name"] == _name(machine_set)
    ]


def _deletion_order(machine):
    metadata = machine["metadata"]
    marked = DELETE_MACHINE in metadata.get("annotations", {})
    return (
        "deletionTimestamp" not in metadata,
        not marked,
        "nodeRef" in machine.get("status", {}),
        metadata["name"],
    )


def _child_metadata(deployment, owner, name):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"name": _name(owner)}
    return {
        "name": name,
        "namespace": owner["metadata"]["namespace"],
        "labels": {
            DEPLOYMENT_LABEL: _name(deployment),
            f"{GROUP}/cluster-name": deployment["spec"]["clusterName"],
        },
        "ownerReferences": [reference | {"uid": owner["metadata"]["uid"], "controller": True}],
    }
