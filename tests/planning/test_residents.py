from moksu.api.requirements import Requirement
from moksu.planning.capacity.cluster_nodes import fleet_of
from moksu.planning.model.pod_index import PodQuery
from tests import builders as build
from tests.planning.helpers import node


def hosts_of(fleet, app):
    query = PodQuery(frozenset({"default"}), (Requirement(key="app", operator="In", values=(app,)),))
    return sorted(fleet.hosts[index].name for each in fleet.residents.select(query) for index in each.active)


def test_a_rare_label_is_found_before_and_after_every_pod_is_indexed():
    names = [f"n{number:02}" for number in range(40)]
    common = [build.pod(f"common-{name}", labels={"app": "common"}, nodeName=name) for name in names]
    rare = [
        build.pod("wanted", labels={"app": "rare"}, nodeName="n07"),
        build.pod("other-key", labels={"tier": "rare"}, nodeName="n08"),
        build.pod("elsewhere", namespace="other", labels={"app": "rare"}, nodeName="n09"),
    ]
    snapshot = build.snapshot(build.pool(), list(map(node, names)), common, rare)
    fleet = fleet_of(snapshot)

    assert [hosts_of(fleet, app) for app in ("rare", "common", "rare")] == [["n07"], names, ["n07"]]
