"""Keeps every test away from real clouds and clusters, and shares one real control plane in each worker."""

import gc
import os

import pytest

pytest.register_assert_rewrite("tests.e2e.harness", "tests.providers.contract")

# Set on import, so that it holds for module-level code and for every subprocess.
for inherited in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "KUBERNETES_"))]:
    del os.environ[inherited]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    CHECKPOINT_DISABLE="1",
    KUBECONFIG=os.devnull,
    OPENBLAS_NUM_THREADS="1",  # The workers use every core already.
)


def pytest_collection_finish():
    """Every module and test lives for the whole run, so no collection need visit them again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def control_plane():
    """Real etcd, API server, scheduler and controller manager, with moksu's CRDs. Prefer `cluster`."""
    from moksu.api.crds import all_crds
    from moksu.sandbox.control_plane import ControlPlane

    with ControlPlane(all_crds()) as plane:
        yield plane


@pytest.fixture(scope="session")
def shared_cluster(control_plane):
    from tests.e2e.harness import Cluster

    return Cluster(control_plane)


@pytest.fixture
def cluster(shared_cluster):
    """The worker's control plane, emptied after the test."""
    yield shared_cluster
    shared_cluster.reset()


@pytest.fixture
def moksu(cluster):
    """Starts `moksu run` on the cluster, and stops it after the test. A failure shows its log."""
    from tests.e2e.harness import Controllers

    controllers = Controllers(cluster)
    yield controllers
    controllers.kill_all()


@pytest.fixture
def kubelet(cluster):
    """Plays kubelet for every Node but the simulated provider's; `kubelet.add_node(name)` makes one."""
    from tests.e2e.harness.kubelet import BackgroundKubelet

    with BackgroundKubelet(cluster) as running:
        yield running


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    fixtures = getattr(item, "funcargs", {})
    if report.failed and call.when == "call":
        if "moksu" in fixtures:
            report.sections.extend(fixtures["moksu"].log_sections())
        if "cluster" in fixtures:
            report.sections.append(("cluster", fixtures["cluster"].describe()))
    return report
