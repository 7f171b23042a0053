"""All that was public in 0.1.0 is still there, and programs written against it still run."""

import gzip
import json
import re
import subprocess
from types import SimpleNamespace

import pytest

from moksu.api.resources import NODE_CLAIMS
from moksu.providers.simulated.provider import SimulatedProvider
from moksu.simulation.process import SimulatedProcess
from tests import builders
from tests.e2e.harness import MOKSU
from tests.released import surface
from tests.simulation.harness import run

RELEASED = gzip.decompress((surface.STORED / "surface.txt.gz").read_bytes()).decode().splitlines()
PROVIDER_MEMBERS = (
    *("name", "repair_policies", "run", "class_problem", "instance_types", "launch", "get"),
    *("list_instances", "terminate", "terminate_orphan", "drift_reason"),
)


def released(part):
    names = {line.partition(": ")[2] for line in RELEASED if line.startswith(f"{part.__name__}: ")}
    assert names
    return names


@pytest.mark.parametrize("part", [part for part in surface.PARTS if part is not surface.defaults])
def test_nothing_is_gone_or_newly_required(part):
    then, now = released(part), set(part())

    def required(names):
        return {name for name in names if name.endswith(" required")}

    def without_requirement(names):
        return {name.removesuffix(" required") for name in names}

    assert sorted(without_requirement(then) - without_requirement(now)) == []
    assert sorted(required(now) - required(then)) == []


def test_the_upgrade_guide_names_each_setting_whose_default_has_changed():
    guide = re.search(
        r"^## Upgrade\n.*?^## ", (surface.ROOT / "docs" / "install.md").read_text(), re.M | re.S
    )[0]

    changed = released(surface.defaults) - set(surface.defaults())

    assert [setting for setting in changed if setting.partition("=")[0] not in guide] == []


def test_doctor_keeps_its_json_keys(cluster):
    command = [MOKSU, "doctor", "--kubeconfig", cluster.kubeconfig, "-o", "json"]

    checks = json.loads(subprocess.run(command, capture_output=True, text=True).stdout)["checks"]

    assert set.intersection(*map(set, checks)) >= {"check", "status", "message", "fix"}


def test_a_program_that_calls_the_planner_still_runs():
    from moksu.api.resources import resource_for
    from moksu.api.settings import Settings
    from moksu.catalog.file import load_catalog
    from moksu.planning.disruption.planner import plan_disruption
    from moksu.planning.planner import narrow_types, plan_placement, plan_provisioning
    from moksu.planning.snapshot import Snapshot

    items = json.loads((surface.STORED / "shop.json").read_text())["items"]
    objects = [resource_for(item["apiVersion"], item["kind"]).from_json(item) for item in items]
    snapshot = Snapshot.of(objects, {"default": load_catalog(surface.STORED / "catalog.json").instance_types})
    pods, now = {pod.name: pod for pod in snapshot.pods()}, 1_790_000_000.0

    plan = plan_provisioning(snapshot, now, Settings(), optimise=True)
    [node], [refused] = plan.new_nodes, plan.unschedulable
    assert (node.pool, node.choice.instance_type.name, node.pods, plan.hourly_cost) == (
        "default",
        "m",
        (pods["wide"],),
        0.2,
    )
    assert "900" in refused.reason
    placed = plan_placement(snapshot, [pods["report"]], now, Settings(), without_nodes=["pinned"])
    assert list(placed.on_nodes.values()) == [(pods["report"],)]
    [narrowing] = narrow_types(snapshot, pods["wide"], now, Settings())
    assert narrowing.cheapest.price == 0.2
    disruption = plan_disruption(snapshot, now, Settings())
    assert "idle" in [claim.name for move in disruption.moves for claim in move.claims]
    assert disruption.saving > 0
    assert disruption.stays["pinned"].message


def test_a_provider_with_only_the_old_interface_scales_up_and_down_in_auto_mode(monkeypatch):
    async def default_node_class(role):
        spec = builders.node_class()["spec"]
        return {key: spec[key] for key in ("role", "subnetSelectorTerms", "securityGroupSelectorTerms")}

    async def create(process, context):
        inner = SimulatedProvider(context, process._cloud)
        members = {name: getattr(inner, name) for name in PROVIDER_MEMBERS}
        return SimpleNamespace(**members, default_node_class=default_node_class)

    async def scenario(sim):
        sim.apply(builders.deployment("web", 3))
        await sim.until_ready(3)
        sim.scale("web", 0)
        for claim in sim.claims():
            sim.delete(NODE_CLAIMS, claim.name)
        await sim.until(lambda: not sim.claims() and not list(sim.cloud.instances()))

    monkeypatch.setattr(SimulatedProcess, "_provider", create)
    modern = {"karpenter.k8s.aws/instance-category": "m", "karpenter.k8s.aws/instance-generation": "7"}
    run(
        scenario,
        catalog=builders.catalog(builders.instance_type("m", 4, "16Gi", 0.2, labels=modern)),
        auto="true",
    )
