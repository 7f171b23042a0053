"""`check` and `doctor` beside the descheduler."""

import json

import pytest

from moksu.advice.descheduler import PLUGIN
from moksu.cli.main import run
from moksu.manifests.writer import to_yaml
from tests.advice.check_helpers import check, cron_job, manifest

RULE = "descheduler-acts-on-taints"
CORDON, DISRUPTED = "node.kubernetes.io/unschedulable", "karpenter.sh/disrupted"
NUDGE = "moksu.sh/scale-down-candidate"


def descheduler(*arguments, **spec):
    workload = cron_job("0 0 29 2 *")
    workload["spec"] |= spec
    pods = workload["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    pods["containers"][0] |= {
        "image": "registry.k8s.io/descheduler/descheduler:v0.34.0",
        "args": list(arguments),
    }
    pods["volumes"] = [{"name": "policy", "configMap": {"name": "policy"}}]
    return workload


def policy(enabled=PLUGIN, **arguments):
    profile = {
        "pluginConfig": [{"name": PLUGIN, "args": arguments}],
        "plugins": {"deschedule": {"enabled": [enabled]}},
    }
    body = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy", "profiles": [profile]}
    return manifest("v1", "ConfigMap", "policy", data={"policy.yaml": to_yaml([body])})


@pytest.mark.parametrize(
    ("manifests", "flags", "severity", "taints"),
    [
        ([descheduler(), policy()], {}, "warning", [CORDON, DISRUPTED]),
        ([descheduler()], {}, "info", [CORDON, DISRUPTED]),
        ([descheduler(), policy()], {"bind_pods": "false"}, "warning", [DISRUPTED]),
        ([descheduler(), policy(excludedTaints=[DISRUPTED])], {}, "warning", [CORDON]),
        ([descheduler(), policy(includePreferNoSchedule=True)], {}, "warning", [CORDON, NUDGE, DISRUPTED]),
        (
            [descheduler(), policy(includePreferNoSchedule=True)],
            {"nudge_pods": "false"},
            "warning",
            [CORDON, DISRUPTED],
        ),
        ([descheduler(), policy(includedTaints=["dedicated"])], {}, None, []),
        ([descheduler(), policy("RemoveDuplicates")], {}, None, []),
        ([descheduler("--dry-run"), policy()], {}, None, []),
        ([descheduler(suspend=True), policy()], {}, None, []),
    ],
)
def test_only_the_taints_that_its_policy_acts_on_are_named(manifests, flags, severity, taints):
    found = [finding for finding in check(*manifests, **flags) if finding.rule == RULE]
    assert [finding.severity for finding in found] == ([severity] if severity else [])
    for finding in found:
        assert f"add {', '.join(taints)} to" in finding.fix
        assert ("--bind-pods=false" in finding.fix) == (CORDON in taints)
        assert ("--nudge-pods=false" in finding.fix) == (NUDGE in taints)


def test_check_and_doctor_read_its_policy_from_the_cluster_and_from_files(cluster, capsys, tmp_path):
    def said():
        (tmp_path / "in.yaml").write_text(to_yaml(manifests))
        cluster.apply(*manifests)
        live = f"--kubeconfig={cluster.kubeconfig}"
        for arguments in (["check", live], ["check", "-f", str(tmp_path)], ["doctor", live]):
            run([*arguments, "-o", "json"])
            report = json.loads(capsys.readouterr().out)
            yield from (
                finding["severity"] for finding in report.get("findings", ()) if finding["rule"] == RULE
            )
            yield from (
                line["status"] for line in report.get("checks", ()) if "descheduler" in line["message"]
            )

    manifests = [descheduler(), policy()]
    assert list(said()) == ["warning"] * 3
    manifests = [descheduler(), policy(excludedTaints=[CORDON, DISRUPTED])]
    assert list(said()) == ["ok"]
