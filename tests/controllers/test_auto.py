"""Auto mode, on virtual time."""

from moksu.api import labels
from moksu.api.duration import parse_duration
from moksu.api.resources import CONFIG_MAPS, NODE_CLASSES, NODE_POOLS
from moksu.api.settings import parse_settings
from moksu.controllers.auto import MANAGED_BY
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.simulation.cluster import simulate
from tests import builders

DAY = 24 * 3600
BUILT_IN = ["general-purpose", "system"]


def settings(**flags):
    return parse_settings({"auto": "true", **flags})


def in_auto_mode(scenario):
    """With real instance types and, unlike other simulated tests, no node class."""

    def test():
        simulate(
            scenario,
            seed=0,
            catalog=bundled_catalog("us-east-1"),
            settings=settings(),
            start_controller=False,
        )

    return test


def pool_names(sim):
    return sorted(each.name for each in sim.objects(NODE_POOLS))


async def start(sim, **flags):
    sim.start_controller(settings(**flags))
    await sim.advance(30)


@in_auto_mode
async def test_each_kind_of_workload_gets_its_node(sim):
    await start(sim)
    critical = {
        "tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}],
        "nodeSelector": {labels.ARCH: "arm64"},
    }
    sim.apply(
        builders.deployment("bare", 1),
        builders.deployment("critical", 1, **critical),
        builders.deployment("picky", 1, nodeSelector={"eks.amazonaws.com/instance-family": "r6i"}),
    )
    pods = await sim.until_ready(3)
    nodes = {node.name: node.labels for node in sim.nodes()}
    homes = {pod.labels["app"]: nodes[pod.node_name] for pod in pods}
    assert homes["bare"][labels.NODE_POOL] == "general-purpose"
    assert homes["critical"][labels.NODE_POOL] == "system"
    assert homes["picky"][labels.INSTANCE_TYPE].startswith("r6i.")
    assert {each[labels.CAPACITY_TYPE] for each in homes.values()} == {labels.ON_DEMAND}
    for claim in sim.claims():
        assert (
            parse_duration(claim.spec.expire_after) + parse_duration(claim.spec.termination_grace_period)
            == 21 * DAY
        )


@in_auto_mode
async def test_the_class_runs_bottlerocket_and_follows_the_settings(sim):
    await start(sim)
    assert sim.get(NODE_CLASSES, "default").spec.family == "Bottlerocket"
    sim.patch(NODE_CLASSES, "default", {"spec": {"subnetSelectorTerms": [{"id": "subnet-1"}]}})

    sim.restart_controller(settings(auto_node_role="other", auto_ami_soak_time="1h"))
    await sim.advance(30)

    node_class = sim.get(NODE_CLASSES, "default")
    assert (node_class.spec.role, node_class.annotations["moksu.sh/ami-soak-time"]) == ("other", "1h")
    assert [term.id for term in node_class.spec.subnet_selector_terms] == ["subnet-1"]


@in_auto_mode
async def test_objects_that_moksu_did_not_create_are_never_changed_or_deleted(sim):
    sim.apply(builders.node_class(), builders.pool("general-purpose"), builders.pool("system"))
    before = [each.spec for each in (*sim.objects(NODE_CLASSES), *sim.objects(NODE_POOLS))]

    await start(sim, auto_system_pool="false", auto_node_role="other")

    assert [each.spec for each in (*sim.objects(NODE_CLASSES), *sim.objects(NODE_POOLS))] == before
    assert len(sim.events("AutoModeSkipped")) == 2


@in_auto_mode
async def test_its_own_fields_are_put_back_until_the_user_takes_the_pool_over(sim):
    await start(sim)
    edit = {"spec": {"limits": {"cpu": "100"}, "template": {"spec": {"expireAfter": "Never"}}}}

    sim.patch(NODE_POOLS, "system", edit)
    sim.patch(NODE_POOLS, "general-purpose", {**edit, "metadata": {"labels": {MANAGED_BY: None}}})
    await sim.advance(30)

    kept, taken = sim.get(NODE_POOLS, "system").spec, sim.get(NODE_POOLS, "general-purpose").spec
    assert (kept.template.spec.expire_after, kept.limits) == ("480h", {"cpu": "100"})
    assert taken.template.spec.expire_after == "Never"


@in_auto_mode
async def test_a_restart_writes_nothing(sim):
    await start(sim)
    changed = []
    for resource in (NODE_POOLS, NODE_CLASSES):
        sim.on_change(resource, lambda old, new: old and changed.append(new))
    sim.restart_controller(settings())
    await sim.advance(600)
    assert (changed, sim.events("AutoModeUpdated")) == ([], [])


@in_auto_mode
async def test_a_pool_that_is_switched_off_goes_and_a_deleted_one_returns(sim):
    await start(sim)
    sim.delete(NODE_POOLS, "general-purpose")
    await sim.advance(30)
    assert pool_names(sim) == BUILT_IN

    sim.restart_controller(settings(auto_system_pool="false"))
    await sim.advance(30)
    assert pool_names(sim) == ["general-purpose"]


@in_auto_mode
async def test_a_custom_pool_works_beside_them_and_is_warned_of_a_long_life(sim):
    await start(sim)
    brief = {"expireAfter": "24h", "terminationGracePeriod": "1h"}
    sim.apply(builders.pool("batch", labels={"team": "a"}), builders.pool("brief", template=brief))
    sim.apply(builders.deployment("job", 1, nodeSelector={"team": "a"}))
    await sim.until_ready(1)
    assert [each.involved_object.name for each in sim.events("LongLivedNodes")] == ["batch"]


@in_auto_mode
async def test_a_teardown_pauses_it_until_the_marker_goes(sim):
    metadata = {"name": "moksu-teardown", "namespace": "kube-system"}
    sim.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"started": "true"}})
    await start(sim)
    assert (pool_names(sim), sim.objects(NODE_CLASSES)) == ([], [])

    sim.delete(CONFIG_MAPS, "kube-system/moksu-teardown")
    await sim.advance(30)
    assert pool_names(sim) == BUILT_IN
