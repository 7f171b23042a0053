"""Pools whose requirements leave more combinations of labels open than can be listed."""

from tests.builders import pod, pool, replicas, requirement, spread
from tests.planning.helpers import bought, claims_for, node_affinity, plan, refusal, thing

WIDE = pool(
    requirements=[
        requirement(key, "In", *(f"{key}{number}" for number in range(20)))
        for key in ("team", "app", "stage")
    ]
)


def wanting(number, **spec):
    return pod(
        f"web-{number}", nodeSelector={key: f"{key}{number}" for key in ("team", "app", "stage")}, **spec
    )


def test_every_pod_gets_its_combination():
    result = plan(WIDE, [wanting(number) for number in range(20)])

    assert len(result.new_nodes) == 20
    assert all(new.labels == new.pods[0].spec.node_selector for new in result.new_nodes)


def test_pods_whose_demands_agree_share_a_node():
    pods = [
        pod("a", "500m", nodeSelector={"team": "team19"}),
        pod("b", "500m", affinity=node_affinity([requirement("app", "In", "app18", "app19")])),
        pod("c", "500m", affinity=node_affinity([requirement("app", "NotIn", "app18")])),
    ]

    (new,) = plan(WIDE, pods).new_nodes

    assert (new.labels["team"], new.labels["app"]) == ("team19", "app19")


def test_a_spread_reaches_every_value():
    rules = {
        "nodeSelector": {"team": "team19", "app": "app19"},
        "topologySpreadConstraints": [spread("web", "stage")],
    }

    result = plan(WIDE, replicas("web", 20, **rules))

    assert len({new.labels["stage"] for new in result.new_nodes}) == 20


def test_a_volume_chooses_a_value_too():
    allowed = [{"matchLabelExpressions": [{"key": "stage", "values": ["stage7"]}]}]
    fields = {"provisioner": "a", "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": allowed}
    scratch = {"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "a"}}}}

    (new,) = plan(
        WIDE, thing("storage.k8s.io/v1", "StorageClass", "a", **fields), pod("db", volumes=[scratch])
    ).new_nodes

    assert new.labels["stage"] == "stage7"


def test_a_claim_for_one_combination_is_no_room_for_another():
    coming = claims_for(plan(WIDE, wanting(5)), WIDE, stage="created")

    assert bought(plan(WIDE, coming, wanting(6))) == ["s"]
    assert bought(plan(WIDE, coming, wanting(5))) == []


def test_a_refusal_names_the_value_that_the_pool_lacks():
    why = refusal(plan(WIDE, pod("web", nodeSelector={"team": "team19", "app": "other", "stage": "stage19"})))

    assert why.message.startswith("its nodeSelector needs app=other; the pool offers app0, app1")
