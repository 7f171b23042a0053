"""What the first release's module and chart made, upgraded in place. It needs the repository's history."""

import json
import subprocess

import pytest

from moksu.catalog.file import format_catalog
from moksu.providers.aws.catalog.bundled import bundled_catalog
from tests.awsbed.bed import REGION
from tests.awsbed.eks_module import EksModule
from tests.deploy.helm import CHART, DEPLOY, NAMESPACE, helm, with_required
from tests.deploy.slow.test_examples import IMAGE, add_system_nodes
from tests.deploy.slow.tofu import Tofu

FIRST_RELEASE = "ed69bcd"


@pytest.fixture
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "deploy"], cwd=DEPLOY.parent)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder / "deploy"


def test_a_second_apply_replaces_nothing_and_keeps_the_tags(
    tmp_path, released, bed, eks, cluster, kubelet, login, balancer_chart
):
    def tagged():
        wanted = [{"Name": "key", "Values": list(bed.discovery)}]
        return {tag["ResourceId"] for tag in bed.client("ec2").describe_tags(Filters=wanted)["Tags"]}

    add_system_nodes(kubelet)
    site = EksModule(bed)
    tofu = Tofu(tmp_path, "examples/existing-cluster", login, source=released)
    tofu.set_variables(region=REGION, cluster_name=bed.cluster_name, image=IMAGE)
    tofu.override_module(load_balancer_controller=balancer_chart)
    tofu("apply", "-auto-approve")
    assert tagged() == {*site.control_plane_subnets, bed.cluster_security_group_id}

    tofu.check_out(DEPLOY)
    tofu("plan", "-out=upgrade.plan")
    changes = json.loads(tofu("show", "-json", "upgrade.plan"))["resource_changes"]
    tofu("apply", "upgrade.plan")

    assert {action for change in changes for action in change["change"]["actions"]} == {
        "no-op",
        "update",
        "forget",
    }
    assert tagged() == {*site.control_plane_subnets, bed.cluster_security_group_id}
    assert "No changes." in tofu("plan", "-detailed-exitcode")


def test_the_first_releases_values_are_enough_for_the_chart(tmp_path, released, cluster):
    def run(*arguments, values=None):
        return helm(*arguments, f"--namespace={NAMESPACE}", values=values, kubeconfig=cluster.kubeconfig)

    def arguments():
        return cluster.get("Deployment", "moksu", NAMESPACE)["spec"]["template"]["spec"]["containers"][0][
            "args"
        ]

    run(
        "install",
        "moksu",
        released / "chart",
        values=with_required({"ui": {"enabled": True}, "settings": {"auto": True}}),
    )
    try:
        run("upgrade", "moksu", CHART, "--reuse-values")
        assert arguments() == ["run", "--provider=aws"]

        catalog = tmp_path / "catalog.json"
        catalog.write_text(format_catalog(bundled_catalog()))
        run("upgrade", "moksu", CHART, "--reuse-values", f"--set-file=catalog={catalog}")
        assert arguments()[2].startswith("--catalog=")
    finally:
        run("uninstall", "moksu")
