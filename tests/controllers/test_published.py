"""What the controller publishes for other commands, and when they trust it."""

from dataclasses import astuple, replace

import pytest

from moksu.advice.explain import Explainer
from moksu.api.core import ConfigMap
from moksu.api.load import LoadTrend
from moksu.api.meta import ObjectMeta
from moksu.api.settings import parse_settings
from moksu.api.settings.sharing import over_controllers, planning_flags
from moksu.api.timestamps import format_timestamp
from moksu.controllers import published, publishing
from moksu.controllers.published import choose_published, pack_offerings, read_published, unpack_offerings
from moksu.planning.model.buffers import stand_in
from moksu.planning.model.records import BACK_OFF, Pause, encode
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.providers.simulated.faults import Offerings
from tests.builders import S, deployment, pod, pool, snapshot, typed
from tests.dumps import node, running
from tests.simulation.harness import simulated

NOW = 1_800_000_000


def config(namespace="moksu", age=0, **data):
    data = {"renewedAt": format_timestamp(NOW - age), "settings": "{}", **data}
    return ConfigMap(metadata=ObjectMeta(name=published.NAME, namespace=namespace), data=data)


def test_five_classes_of_a_whole_region_fill_little_of_a_config_map_and_come_back_whole():
    region = bundled_catalog().instance_types
    by_pool = {
        f"pool-{number}": tuple(
            replace(offered, allocatable={**offered.allocatable, "pods": number}) for offered in region
        )
        for number in range(5)
    }
    packed = pack_offerings(by_pool, {"pool-1": "no subnets"})
    catalog = unpack_offerings(packed, "")
    assert len(packed) < 350_000
    assert list(map(astuple, catalog.types_by_pool["pool-3"][:20])) == list(
        map(astuple, by_pool["pool-3"][:20])
    )
    assert (catalog.region, catalog.pool_problems) == ("us-east-1", {"pool-1": "no subnets"})
    assert len(catalog.instance_types) == len(region)


def test_a_flag_overrides_only_its_own_setting_even_with_the_default_value():
    controllers = {"bind_pods": "false", "max_hourly_cost": "5", "feature_gates": "NodeRepair=true"}
    own = parse_settings({"bind_pods": "true", "feature_gates": "NodeOverlay=true"})
    warnings = []
    flags = planning_flags(parse_settings(controllers)) | {"surge": "perhaps", "added_later": "1"}
    settings = over_controllers(own, flags, warnings.append)
    assert (settings.planning.bind_pods, settings.planning.max_hourly_cost) == (True, 5)
    assert (settings.gates.node_repair, settings.gates.node_overlay) == (True, True)
    assert [warning.split()[2] for warning in warnings] == ["--surge"]


@pytest.mark.parametrize(
    ("found", "chosen", "warning"),
    [
        ([config()], "moksu", ""),
        ([config(renewedAt="")], None, ""),
        ([config(age=1000)], None, "no controller has renewed"),
        ([config(), config("tenant")], None, "each claim to be"),
        ([config("kube-system"), config("tenant")], "kube-system", ""),
        ([config(offerings="bm90IHpsaWI=")], None, "cannot be read"),
        ([config(settings="[]")], None, "cannot be read"),
    ],
)
def test_only_one_live_and_readable_copy_is_trusted(found, chosen, warning):
    warnings = []
    result = choose_published(found, NOW, warnings.append)
    assert (result and result.key.partition("/")[0]) == chosen
    assert [warning in text for text in warnings] == [True] * bool(warning)


@simulated(max_hourly_cost="5")
async def test_settings_and_a_shortage_reach_a_reader(sim):
    sim.set_faults(sold_out=(Offerings(instance_type=S.name),))
    sim.apply(pool(), deployment("web", 1))
    await sim.until(lambda: sim.controller.context)
    sim.spawn(publishing.run(sim.controller.context, "kube-system"))

    async def on_sale():
        found = await read_published(sim.client, sim.clock.now(), pytest.fail)
        assert found.settings["max_hourly_cost"] == "5"
        return {kind.name for kind in found.catalog.types_by_pool["default"] if kind.offerings[0].available}

    await sim.advance(30)
    assert await on_sale() == {"m", "l"}
    await sim.advance(3600)
    assert S.name in await on_sale()


def test_explain_knows_the_controllers_headroom():
    load = LoadTrend(churning=True, headroom=(stand_in(typed(pod("web", 2)), 0),))
    cluster = snapshot(pool(), node("spare", S))

    def explained(seen):
        return Explainer(seen, NOW, parse_settings({})).explain("node/spare").verdict

    found = choose_published([config(load=published.pack(load))], NOW, pytest.fail)
    assert explained(cluster).state == "removable"
    assert "headroom for 1 pod" in explained(replace(cluster, load=found.load)).headline


def test_explain_does_not_call_a_node_due_to_go_while_the_controller_backs_off():
    itself, claim = node("wasteful")
    claim["metadata"] = claim["metadata"] | {
        "annotations": {BACK_OFF: encode(Pause(until=NOW + 3000, seconds=3600))}
    }
    cluster = snapshot(pool(), itself, claim, running("web", "wasteful"))
    verdict = Explainer(cluster, NOW, parse_settings({})).explain("node/wasteful").verdict
    assert (verdict.state, format_timestamp(NOW + 3000) in verdict.headline) == ("staying", True)
