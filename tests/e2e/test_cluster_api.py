"""`moksu run --provider cluster-api`, with the chart's rights, between the real control plane and the stand-in."""

import asyncio
import json
import os
import subprocess

import pytest

from moksu.kube.client import Client
from moksu.kube.clock import SystemClock
from moksu.kube.http import connect
from moksu.providers.cluster_api.node_class import KIND
from tests import builders as make
from tests.e2e.harness import MOKSU, wait_until
from tests.e2e.harness.installation import install
from tests.providers.cluster_api import stand_in
from tests.providers.cluster_api.stand_in import CLASS_REF, NAMESPACE


@pytest.fixture
async def cluster_api(cluster, kubelet):
    cluster.plane.install_crds([KIND.definition.manifest(), *stand_in.crds()])
    transport = await connect(cluster.kubeconfig)
    controllers = stand_in.StandIn(Client(transport), Client(transport), SystemClock())
    running = asyncio.create_task(controllers.run())
    yield controllers
    assert running.cancel(), running.exception()
    await asyncio.wait([running])
    await transport.close()


def command(cluster, *arguments):
    environment = {**os.environ, "KUBECONFIG": str(cluster.kubeconfig)}
    return subprocess.run([MOKSU, *arguments], env=environment, capture_output=True, text=True)


async def test_machines_come_and_go_with_pods_across_a_crash(cluster, moksu, cluster_api):
    def story():
        template = {"apiVersion": stand_in.TEMPLATES.api_version, "kind": stand_in.TEMPLATES.kind}
        cluster.apply(template | {"metadata": {"name": "small", "namespace": NAMESPACE}})
        status = {"status": {"capacity": {"cpu": "2", "memory": "8Gi"}}}
        cluster.patch(stand_in.TEMPLATES.kind, "small", status, NAMESPACE, subresource="status")
        pool = make.pool(template={"nodeClassRef": CLASS_REF}, disruption={"consolidateAfter": "1s"})
        cluster.apply(stand_in.machine_deployment("small"), stand_in.node_class(), pool, make.pool("of-ec2"))
        moksu.installation = install(
            cluster, provider="cluster-api", settings={"clusterAPINamespace": NAMESPACE}
        )
        controller = moksu.start(provider="cluster-api")

        cluster.apply(make.deployment("web", 2, cpu="1500m"))
        wait_until(lambda: cluster_api.created)
        controller.restart()
        cluster.wait_for_pods(2)
        assert len(cluster_api.created) == 2

        checks = json.loads(command(cluster, "doctor", "--provider=cluster-api", "-o", "json").stdout)[
            "checks"
        ]
        assert [check["status"] for check in checks if check["check"] in ("crds", "machines")] == ["ok", "ok"]

        assert "_dollars" not in controller.metrics_text()

        cluster.scale("web", 1)
        cluster.wait_for_count("NodeClaim", 1)
        [pod] = cluster.ready_pods()
        assert cluster.names("Machine") == cluster.names("Node") == [pod["spec"]["nodeName"]]
        assert cluster.get("MachineDeployment", "small", NAMESPACE)["spec"]["replicas"] == 1

    await asyncio.to_thread(story)
