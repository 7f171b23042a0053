"""A large cluster served over loopback HTTP, for `benchmarks.scale`. It prints its port and runs until ended.

Every kind but pods lives in the in-memory API server and takes writes. Pods are stamped from templates as
they are asked for, at the size that a real API server sends: about 6 KB each.
"""

import asyncio
import random
import sys
import time

import msgspec
from aiohttp import web

from moksu.api import labels as keys
from moksu.api import resources as kinds
from moksu.api.hashing import POOL_HASH_VERSION, pool_hash
from moksu.api.timestamps import format_timestamp
from moksu.kube.clock import SystemClock
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.providers.simulated.machine import SimulatedMachine
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.transport import MemoryTransport
from tests import builders as build

REPLICAS = 30
NEW_PODS = 100
ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")

_TYPES = ("m5.4xlarge", "m6i.4xlarge", "m6a.4xlarge", "r5.4xlarge")
_NODE_STRIDE = 167  # between one replica's node and the next one's
_EVENTS_A_BATCH = 20
_AN_HOUR_AGO = format_timestamp(time.time() - 3600)


class LargeCluster:
    """As many nodes as workloads, each holding 30 pods."""

    def __init__(self, size):
        self.size = size
        self.api = ApiServer(SystemClock(), random.Random(0))
        self.transport = MemoryTransport(self.api, random.Random(0))
        self.pod_version = 1
        self.watches = []
        self._add_nodes()
        rng = random.Random(0)
        self.templates = [self._add_workload(index, rng) for index in range(size)]

    def _add_nodes(self):
        self.api.create(kinds.NODE_CLASSES, build.node_class())
        requirements = [
            build.requirement(keys.ZONE, "In", *ZONES),
            build.requirement(keys.CAPACITY_TYPE, "In", keys.ON_DEMAND),
            build.requirement(f"{keys.AWS_GROUP}/instance-category", "In", "c", "m", "r"),
        ]
        # The budget keeps the controller from changing the cluster that is being measured.
        disruption = {"consolidateAfter": "0s", "budgets": [{"nodes": "0"}]}
        pool = self.api.create(kinds.NODE_POOLS, build.pool(requirements=requirements, disruption=disruption))
        types = [each for each in bundled_catalog().instance_types if each.name in _TYPES]
        for index in range(self.size):
            self._add_node(f"node-{index}", pool, types[index % len(types)], ZONES[index % len(ZONES)])

    def _add_node(self, name, pool, instance_type, zone):
        offering = instance_type.offering_of({keys.ZONE: zone})
        labels = instance_type.node_labels(offering) | {keys.NODE_POOL: "default", keys.NODE_CLASS: "default"}
        hashes = {keys.POOL_HASH: pool_hash(pool.view), keys.POOL_HASH_VERSION: POOL_HASH_VERSION}
        metadata = {"annotations": hashes, "finalizers": [keys.TERMINATION_FINALIZER]}
        machine = SimulatedMachine(
            name=name,
            provider_id=f"benchmark://{name}",
            capacity=instance_type.capacity,
            allocatable=instance_type.allocatable,
            labels=labels | {keys.REGISTERED: "true", keys.INITIALIZED: "true"},
        )
        owners = {"name": name, "labels": labels, "ownerReferences": [kinds.owner_reference(pool.view)]}
        claim = {"metadata": metadata | owners, "spec": pool.spec["template"]["spec"]}
        claim = self.api.create(kinds.NODE_CLAIMS, claim)
        conditions = [
            {"type": type, "status": "True", "reason": type, "lastTransitionTime": _AN_HOUR_AGO}
            for type in (
                "Launched",
                "Registered",
                "Initialized",
                "Ready",
                "Consolidatable",
                "ConsistentStateFound",
            )
        ]
        status = {"nodeName": name, "providerID": machine.provider_id, "conditions": conditions}
        self.api.patch(kinds.NODE_CLAIMS, name, {"status": status | machine.resources()}, "status")
        self.api.create(kinds.NODES, machine.node_manifest(time.time() - 3600))
        metadata["ownerReferences"] = [kinds.owner_reference(claim.view)]
        self.api.patch(kinds.NODES, name, {"metadata": metadata, "spec": {"taints": None}})

    def _add_workload(self, index, rng):
        """Returns the template of its pods. A tenth spread over zones, and a fifth have a budget."""
        name = f"app-{index}"
        cpu, memory = rng.choice([100, 200, 250, 500, 500, 600]), rng.choice([256, 512, 1024, 2048])
        rules = [build.spread(name, max_skew=2)] if index % 10 == 0 else []
        manifest = build.deployment(name, REPLICAS, f"{cpu}m", f"{memory}Mi", topologySpreadConstraints=rules)
        deployment = self.api.create(kinds.DEPLOYMENTS, manifest)
        metadata = {"name": f"{name}-1", "ownerReferences": [_controller(deployment)]}
        replica_set = self.api.create(kinds.REPLICA_SETS, manifest | {"metadata": metadata})
        if index % 5 == 0:
            budget = self.api.create(kinds.PDBS, build.pdb(name, maxUnavailable=3))
            counts = {"expectedPods": REPLICAS, "currentHealthy": REPLICAS, "desiredHealthy": REPLICAS - 3}
            status = counts | {"disruptionsAllowed": 3, "observedGeneration": 1}
            self.api.patch(kinds.PDBS, budget.key, {"status": status}, "status")
        return _pod_template(name, manifest["spec"]["template"]["spec"], _controller(replica_set))

    def pod(self, number, version, *, ready=True):
        workload, replica = divmod(number, REPLICAS)
        node = (workload + replica * _NODE_STRIDE) % self.size
        values = {
            b"number": number,
            b"version": version,
            b"node": node,
            b"ready": b"True" if ready else b"False",
        }
        return self.templates[workload] % values

    async def pods(self, request):
        if "watch" in request.query:
            return await _stream(request, self._pod_events())
        first = int(request.query.get("continue", 0))
        end = min(first + int(request.query["limit"]), self.size * REPLICAS)
        metadata = {"resourceVersion": "1", "continue": str(end) if end < self.size * REPLICAS else ""}
        items = b",".join(self.pod(number, 1) for number in range(first, end))
        return web.Response(body=b'{"metadata":%b,"items":[%b]}' % (msgspec.json.encode(metadata), items))

    async def _pod_events(self):
        self.watches.append(queue := asyncio.Queue())
        while True:
            yield await queue.get()

    def _send(self, type, pods):
        lines = b"\n".join(b'{"type":"%b","object":%b}' % (type, pod) for pod in pods)
        for queue in self.watches:
            queue.put_nowait(lines)

    async def churn(self, request):
        """Pods turn unready and ready again at the given rate. Answers with the last event's version."""
        rate, seconds = int(request.query["rate"]), int(request.query["seconds"])
        rng, started = random.Random(0), time.monotonic()
        for sent in range(0, rate * seconds, _EVENTS_A_BATCH):
            await asyncio.sleep(started + sent / rate - time.monotonic())
            pods = []
            for number in rng.sample(range(self.size * REPLICAS), _EVENTS_A_BATCH // 2):
                pods += [
                    self.pod(number, self.pod_version + 1, ready=False),
                    self.pod(number, self.pod_version + 2),
                ]
                self.pod_version += 2
            self._send(b"MODIFIED", pods)
        return web.json_response(self.pod_version)

    async def add_pending(self, request):
        """Ten workloads, of which half fit on the nodes that are there and half need new ones."""
        pods = []
        for workload in range(10):
            name = f"new-{self.pod_version}-{workload}"
            rules = [build.spread(name)] if workload % 3 == 0 else []
            cpu = 1 if workload % 2 else 12
            for pod in build.replicas(name, NEW_PODS // 10, cpu, "2Gi", topologySpreadConstraints=rules):
                self.pod_version += 1
                pod["metadata"] |= {"uid": pod["metadata"]["name"], "resourceVersion": str(self.pod_version)}
                pods.append(msgspec.json.encode(pod))
        self._send(b"ADDED", pods)
        return web.json_response(self.pod_version)

    async def anything_else(self, request):
        if "watch" in request.query:
            return await _stream(request, self.transport.stream(request.path, request.query))
        answer = await self.transport.request(
            request.method,
            request.path,
            query=request.query,
            body=await request.read(),
            content_type=request.content_type,
        )
        return web.Response(status=answer.status, body=answer.body)


async def _stream(request, lines):
    response = web.StreamResponse()
    await response.prepare(request)
    async for line in lines:
        await response.write(line + b"\n")
    return response


def _controller(owner):
    return kinds.owner_reference(owner.view) | {"controller": True}


def _pod_template(app, spec, owner):
    """With placeholders for `bytes % dict`."""
    env = [
        {"name": f"SETTING_{index}", "value": f"a value for setting {index} of {app}"} for index in range(15)
    ]
    token = {
        "name": "kube-api-access-%(number)d",
        "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]},
    }
    patient = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    fields = {f"f:field{index}": {".": {}, "f:name": {}, "f:value": {}} for index in range(70)}
    resources = spec["containers"][0]["resources"]
    metadata = {
        "name": f"{app}-1-%(number)d",
        "namespace": "default",
        "uid": "00000000-0000-4000-8000-%(number)012d",
        "resourceVersion": "%(version)d",
        "creationTimestamp": _AN_HOUR_AGO,
        "labels": {"app": app, keys.POD_TEMPLATE_HASH: "1"},
        "ownerReferences": [owner],
        "managedFields": [{"manager": "kube-controller-manager", "fieldsV1": fields}],
    }
    spec = spec | {
        "nodeName": "node-%(node)d",
        "containers": [spec["containers"][0] | {"env": env}],
        "volumes": [token],
        "tolerations": [
            patient | {"key": f"node.kubernetes.io/{key}"} for key in ("not-ready", "unreachable")
        ],
    }
    truths = dict.fromkeys(
        ("PodReadyToStartContainers", "Initialized", "ContainersReady", "PodScheduled"), "True"
    )
    status = {
        "phase": "Running",
        "startTime": _AN_HOUR_AGO,
        "conditions": [
            {"type": type, "status": value, "lastTransitionTime": _AN_HOUR_AGO}
            for type, value in (truths | {"Ready": "%(ready)b"}).items()
        ],
        "containerStatuses": [
            {
                "name": "main",
                "containerID": "containerd://%(number)064d",
                "resources": resources,
                "allocatedResources": resources["requests"],
            }
        ],
    }
    return msgspec.json.encode({"metadata": metadata, "spec": spec, "status": status})


async def serve(size):
    cluster, app = LargeCluster(size), web.Application()
    app.router.add_get("/api/v1/pods", cluster.pods)
    app.router.add_post("/churn", cluster.churn)
    app.router.add_post("/pending", cluster.add_pending)
    app.router.add_route("*", "/{path:.*}", cluster.anything_else)
    runner = web.AppRunner(app, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
