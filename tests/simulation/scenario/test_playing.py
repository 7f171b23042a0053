import json
from html.parser import HTMLParser

import pytest

from moksu.catalog.file import save_catalog
from moksu.cli.main import run
from moksu.simulation.scenario.loading import load_scenario
from moksu.simulation.scenario.playing import play
from tests import builders as build
from tests.simulation.scenario.files import CATALOG, JOB, ON_DEMAND, write_scenario

WEB = build.deployment("web", 2, cpu=2)


def results(folder, spec, *manifests, warn=pytest.fail):
    scenario = load_scenario(write_scenario(folder, spec, *manifests), warn, CATALOG)
    return [play(scenario, each, warn, lambda share: None) for each in scenario.runs]


def timeline(*steps):
    return "duration: 1h\ntimeline:\n" + "".join(f"  - {{{step}}}\n" for step in steps)


def test_a_steady_cluster_costs_its_list_price(tmp_path):
    (result,) = results(tmp_path, "duration: 2h")
    assert (result.cost, result.mean_nodes, result.peak_nodes, result.cpu_utilisation) == (0.4, 2, 2, 1)
    assert result.memory_utilisation == pytest.approx(128 / 8192, abs=1e-4)
    assert (result.wait_seconds.pods, result.evictions, result.nodes_launched, result.nodes_removed) == (
        0,
        0,
        0,
        0,
    )


def test_a_new_pod_waits_for_its_node_to_start(tmp_path):
    (result,) = results(
        tmp_path, timeline("at: 30m, scale: {workload: web, replicas: 3}") + "nodeStartup: 2m"
    )
    assert 120 < result.wait_seconds.median == result.wait_seconds.p99 < 125
    assert result.cost == pytest.approx(0.25, abs=0.001)
    assert [
        result.series[0].nodes,
        result.series[-1].nodes,
        max(each.pending_pods for each in result.series),
    ] == [2, 3, 1]


def test_variants_differ_by_the_time_that_an_empty_node_lingers(tmp_path):
    slow = "{name: slow, pools: {default: {spec: {disruption: {consolidateAfter: 20m30s}}}}}"
    spec = (
        timeline("at: 5m, job: {name: batch, pods: 3, runFor: 10m}") + f"variants: [{{name: quick}}, {slow}]"
    )
    quick, slow = results(
        tmp_path, spec, build.pool(requirements=[ON_DEMAND], disruption={"budgets": [{"nodes": "9"}]}), JOB
    )
    assert slow.cost - quick.cost == pytest.approx(3 * 0.10 * 20 / 60, abs=0.002)
    assert (quick.nodes_launched, quick.removals_by_reason, quick.evictions) == (3, {"Empty": 3}, 0)


def test_an_interruption_drains_spot_nodes_and_a_shortage_falls_back(tmp_path):
    spec = timeline(
        "at: 1m, shortage: {capacityType: spot, for: 10m}", "at: 2m, spotInterruption: {percent: 100}"
    )
    (result,) = results(tmp_path, spec, build.pool(disruption={"consolidationPolicy": "WhenEmpty"}), WEB)
    assert (result.removals_by_reason, result.evictions, result.pods_lost) == ({"Interrupted": 2}, 2, 0)
    assert [result.series[0].hourly_cost, result.series[-1].hourly_cost] == [0.08, 0.2]


def test_a_zone_outage_loses_pods_until_it_is_over(tmp_path):
    pinned = build.deployment("web", 2, cpu=2, nodeSelector={"topology.kubernetes.io/zone": "test-1a"})
    (result,) = results(
        tmp_path, timeline("at: 1m, zoneOutage: {zone: test-1a, for: 10m}"), build.pool(), pinned
    )
    assert (result.pods_lost, result.evictions, result.pending_at_end) == (2, 0, 0)
    assert 600 < result.wait_seconds.median < 900


def test_a_new_ami_replaces_every_node(tmp_path):
    (result,) = results(tmp_path, timeline("at: 1m, newAMI: true"))
    assert (result.removals_by_reason, result.nodes_launched, result.evictions) == ({"Drifted": 2}, 2, 2)


def test_pods_that_never_get_a_node_are_counted_and_explained(tmp_path):
    warnings = []
    (result,) = results(
        tmp_path, "duration: 1h", build.pool(), build.deployment("huge", 2, 900), warn=warnings.append
    )
    assert (result.pending_at_end, result.cost) == (2, 0)
    assert result.wait_seconds.median >= 3600
    assert len(warnings) == 1
    assert "default/huge" in warnings[0]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def test_the_command_writes_a_table_json_and_a_page(tmp_path, capsys):
    name = "<script>[/b]:smile:\u00eb"
    path = write_scenario(
        tmp_path,
        f"duration: 1h\ncatalog: types.json\ndescription: '{name}'\nvariants: [{{name: '{name}'}}, {{name: b}}]",
    )
    save_catalog(CATALOG, tmp_path / "types.json")
    assert run(["simulate", str(path), "--html", str(tmp_path / "page.html")]) == 0
    table, progress = capsys.readouterr()
    assert (table.count(name), table.count("$0.20"), "b: 100%" in progress) == (2, 2, True)
    page = Page((tmp_path / "page.html").read_text())
    assert (page.tags.count("svg"), page.tags.count("polyline")) == (6, 12)
    assert name in page.texts
    assert "script" not in page.tags
    assert not page.attributes & {"src", "href"}
    assert run(["simulate", str(path), "-o", "json", "--seed", "7"]) == 0
    report = json.loads(capsys.readouterr().out.encode("ascii"))
    assert (report["seed"], report["estimatedPrices"], report["variants"][1]["cost"]) == (7, False, 0.2)


def test_a_page_that_cannot_be_written_is_refused_before_the_run(tmp_path, capsys):
    assert (
        run(["simulate", str(write_scenario(tmp_path, "duration: 30d")), "--html", str(tmp_path / "no/page")])
        == 2
    )
    assert capsys.readouterr().err.startswith("moksu: cannot write")
