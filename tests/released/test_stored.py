"""The files, the half-done migration and the launch attempt that 0.1.0 stored all open, whole."""

import asyncio
import json
import re
import shutil

import pytest
import yaml

from moksu.api.model import to_json
from moksu.api.resources import NODE_CLAIMS
from moksu.api.settings import parse_settings
from moksu.catalog.file import format_catalog, load_catalog
from moksu.manifests.document import Document
from moksu.manifests.source import Source
from moksu.providers.aws.groups.model import Size
from moksu.providers.base import CloudError
from moksu.simulation.cluster import simulate
from moksu.simulation.scenario.format import decode_scenario
from moksu.simulation.scenario.loading import load_scenario
from tests.awsbed import Refusal
from tests.awsbed.fixtures import bed  # noqa: F401
from tests.deploy import helm
from tests.migration import estate
from tests.migration.world import CATALOG, SMALL, World
from tests.providers.aws.conftest import idle_rig  # noqa: F401
from tests.providers.aws.test_recovery import no_retries  # noqa: F401
from tests.released.restoring import STORED, restore, stored

CLASS_HASH = "karpenter.k8s.aws/ec2nodeclass-hash"


def part_like(value, model):
    """`value` without the keys that `model` lacks, since a later release may add some."""
    if isinstance(value, dict) and isinstance(model, dict):
        return {key: part_like(child, model[key]) for key, child in value.items() if key in model}
    if isinstance(value, list) and isinstance(model, list) and len(value) == len(model):
        return list(map(part_like, value, model))
    return value


@pytest.mark.parametrize("name", ["catalog.json", "catalog-aws.json"])
def test_a_catalog_file_loses_nothing(name):
    written = json.loads((STORED / name).read_text())

    assert part_like(json.loads(format_catalog(load_catalog(STORED / name))), written) == written


def test_a_scenario_with_every_field_loses_nothing():
    path = STORED / "scenario.yaml"
    written = yaml.safe_load(path.read_text())

    read = to_json(decode_scenario(Document(written, Source(path.name))))

    assert part_like(read, written["spec"]) == written["spec"]
    assert [run.name for run in load_scenario(path, pytest.fail).runs] == ["as it is", "slower"]


@pytest.mark.parametrize(
    "values", [{}, {"settings": {"auto": True, "autoNodeRole": "node"}, "ui": {"enabled": True}}]
)
def test_the_chart_renders_the_same_objects_from_the_old_defaults(values, tmp_path):
    """`helm upgrade --reuse-values` puts the old chart's defaults in place of the new one's."""
    reused = shutil.copytree(helm.CHART, tmp_path / "chart")
    shutil.copy(STORED / "chart-values.yaml", reused / "values.yaml")

    def objects(chart):
        text = helm.helm("template", "moksu", chart, values=helm.with_required(values))
        return re.findall(r"^kind: .*|^  name: .*", text, re.MULTILINE)

    assert objects(reused) == objects(helm.CHART)


@pytest.mark.parametrize("direction", ["forward", "back"])
def test_a_migration_that_died_in_its_second_batch_goes_on_or_back(direction):
    """Of the group's two nodes, one has been ended. The other is cordoned, and room is reserved for its pods."""
    backup = stored("migration")

    async def scenario(sim):
        world = World(sim, SMALL, estate.service("web", 6, "general", "1", unavailable=1))
        restore(sim.server, backup["objects"])
        world.groups = {
            name: Size(**size | {"instances": frozenset(size["instances"])})
            for name, size in backup["groups"].items()
        }
        await world.adopt({"system": (1, 1, 1, True), "general": (2, 2, 2, True)})
        assert (world.state.phase, list(world.state.batch.nodes.values())) == ("Moving", ["i-2"])

        if direction == "forward":
            await world.migrate(batch_size=1)
            world.assert_migrated()
        else:
            await world.roll_back()
            await world.assert_restored()

    settings = parse_settings({"simulated_boot_delay": "30s"})
    simulate(scenario, catalog=CATALOG, settings=settings, start=backup["now"], start_controller=False)


async def test_a_saved_launch_attempt_is_sent_again_unchanged_and_its_class_keeps_its_hash(bed, idle_rig):  # noqa: F811
    """Two claims share one CreateFleet call, whose request was lost."""
    rig, backup = idle_rig, stored("launch")
    rig.clock.skipped = backup["now"] - rig.clock.now()
    restore(rig.api, backup["objects"])
    old_hash = backup["objects"][0]["metadata"]["annotations"][CLASS_HASH]
    await rig.start(cluster_ca_bundle="Y2E=")
    await rig.edit_class(ipPrefixCount=1)  # which is not hashed, but has the class stamped again

    def refuse(parameters):
        raise Refusal("InternalError", status=500)

    bed.front.before["ec2:CreateFleet"] = refuse
    claims = await rig.client.list(NODE_CLAIMS)
    results = await asyncio.gather(*map(rig.provider.launch, claims), return_exceptions=True)

    assert [isinstance(result, CloudError) for result in results] == [True, True]
    assert [call.parameters for call in bed.calls("ec2:CreateFleet")] == [backup["request"]]
    assert rig.node_class.annotations[CLASS_HASH] == old_hash
