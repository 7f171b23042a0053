from moksu.api.requirements import Requirement
from moksu.planning.capacity.cluster_nodes import cluster_nodes
from moksu.planning.model.pod_index import PodQuery
from tests import builders as build
from tests.planning.helpers import node


def nodes_of(cluster, app):
    query = PodQuery(frozenset({"default"}), (Requirement(key="app", operator="In", values=(app,)),))
    return sorted(
        cluster.nodes[index].name for each in cluster.running_pods.select(query) for index in each.active
    )


def test_a_rare_label_is_found_before_and_after_every_pod_is_indexed():
    names = [f"n{number:02}" for number in range(40)]
    common = [build.pod(f"common-{name}", labels={"app": "common"}, nodeName=name) for name in names]
    rare = [
        build.pod("wanted", labels={"app": "rare"}, nodeName="n07"),
        build.pod("other-key", labels={"tier": "rare"}, nodeName="n08"),
        build.pod("elsewhere", namespace="other", labels={"app": "rare"}, nodeName="n09"),
    ]
    snapshot = build.snapshot(build.pool(), list(map(node, names)), common, rare)
    cluster = cluster_nodes(snapshot)

    assert [nodes_of(cluster, app) for app in ("rare", "common", "rare")] == [["n07"], names, ["n07"]]
