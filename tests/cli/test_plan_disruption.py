"""`moksu plan` on a dump of a running cluster."""

import json

import pytest

from moksu.api import labels as keys
from moksu.catalog.file import save_catalog
from moksu.cli.main import run
from tests import builders as b
from tests.planning.disruption.clusters import node


@pytest.fixture
def plan(tmp_path, capsys, monkeypatch):
    items = [
        b.node_class(),
        b.pool(disruption={"budgets": [{"nodes": "100%"}]}),
        *node("empty", b.S),
        *node("wasteful", b.L, "1500m"),
        *node("protected", b.S, "1", annotations={keys.DO_NOT_DISRUPT: "true"}),
        *node("full", b.M, "4"),
    ]
    (tmp_path / "dump.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    save_catalog(b.catalog(), tmp_path / "catalog.json")
    monkeypatch.setattr("time.time", lambda: b.NOW)

    def output(*flags):
        assert (
            run(["plan", "-f", f"{tmp_path}/dump.json", "--catalog", f"{tmp_path}/catalog.json", *flags]) == 0
        )
        return capsys.readouterr().out

    return output


def test_json_lists_the_moves_their_saving_and_why_each_other_node_stays(plan):
    report = json.loads(plan("-o", "json"))["disruption"]
    moves = [
        (
            move["reason"],
            [each["node"] for each in move["remove"]],
            [each["instanceType"] for each in move["launch"]],
        )
        for move in report["moves"]
    ]
    assert moves == [("Empty", ["empty"], []), ("Underutilized", ["wasteful"], ["s"])]
    assert (report["hourlySaving"], report["podsMoved"]) == (0.4, 1)
    assert {each["node"]: (each["cause"], each["blocker"]) for each in report["staying"]} == {
        "full": ("no-cheaper-fleet", None),
        "protected": ("pod-annotation", "Pod/default/protected-0"),
    }


def test_the_table_says_the_same(plan):
    table = " ".join(plan().split())
    assert "Replace 2 nodes with 1, moving 1 pod: saves $0.4000 an hour" in table
    assert "pod default/protected-0 has karpenter.sh/do-not-disrupt" in table


def test_a_flag_shows_what_another_setting_would_do(plan):
    report = json.loads(plan("-o", "json", "--consolidation-min-saving", "5"))["disruption"]
    assert [move["reason"] for move in report["moves"]] == ["Empty"]


def test_a_pool_edit_that_drifts_every_node_says_where_the_first_moves_lead(command, tmp_path):
    edited = b.pool(requirements=[b.requirement(keys.INSTANCE_TYPE, "In", "m")])
    nodes = [manifest for number in range(20) for manifest in node(f"n{number}", b.S, "2")]
    save_catalog(b.catalog(), tmp_path / "catalog.json")
    arguments = ("plan", "-f", "-", "--catalog", tmp_path / "catalog.json")
    report = json.loads(command(*arguments, "-o", "json", stdin=[edited, *nodes]).out)
    end = report["disruption"]["leadsTo"]
    assert sum(len(move["remove"]) for move in report["disruption"]["moves"]) <= 2
    assert (end["complete"], end["nodesRemoved"], end["nodesLaunched"], end["podsMoved"]) == (
        True,
        20,
        10,
        20,
    )
    assert report["exposure"] == {"services": 1, "onOneNode": [], "inOneZone": ["default/web-2"]}
    assert "replace 20 nodes with 10, moving 20 pods" in command(*arguments, stdin=[edited, *nodes]).out
