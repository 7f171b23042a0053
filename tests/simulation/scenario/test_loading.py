from pathlib import Path

import pytest

from moksu.api.errors import InputError
from moksu.simulation.scenario.loading import load_scenario
from tests import builders as build
from tests.simulation.scenario.files import CATALOG, write_scenario

EXAMPLES = Path(__file__).parents[3] / "examples" / "scenarios"


def step(text):
    return f"duration: 1h\ntimeline:\n  - scale: {{workload: web, replicas: 1}}\n  - {{{text}}}"


def variant(text):
    return f"duration: 1h\nvariants:\n  - name: a\n  - {{{text}}}"


def replicas(path):
    timeline = load_scenario(path, pytest.fail, CATALOG).runs[0].timeline
    return [(moment, action.replicas) for moment, action in timeline.actions(0)]


@pytest.mark.parametrize(
    ("spec", "line", "message"),
    [
        ("description: none", 3, "spec.duration: is required"),
        ("duration: soon", 4, "'soon' is not a duration"),
        ("duration: 24", 4, "24 is not a duration"),
        ("duration: 100d", 4, "not between 0s and 92d"),
        ("duration: 1h\ntimelin: []", 5, "did you mean 'timeline'?"),
        ("duration: 1h\nmanifests: [missing.yaml]", 5, "cannot read"),
        ("duration: 1h\nsettings:\n  bind-pods: maybe", 6, "--bind-pods"),
        ("duration: 1h\nsettings:\n  colour: red", 6, "no setting named 'colour'"),
        (step("at: 5m"), 7, "needs exactly one of"),
        (step("newAMI: true, csv: a.csv"), 7, "needs exactly one of"),
        (step("at: 2h, newAMI: true"), 7, "is not before the end"),
        (step("every: 1s, newAMI: true"), 7, "must be at least 10s"),
        (step("until: 5m, newAMI: true"), 7, "needs every"),
        (step("scale: {workload: wep, replicas: 1}"), 7, "no workload is named 'wep'"),
        (step("scale: {workload: web, replicas: -1}"), 7, "must be at least 0"),
        (step("scale: {workload: web, replicas: 1000000}"), 7, "must be at most 20000"),
        (step("curve: {workload: web, min: 5, max: 2}"), 7, "is less than min"),
        (step("job: {name: web, pods: 1, runFor: 1m}"), 7, "no Job is named 'web'"),
        (step("zoneOutage: {zone: test-1x, for: 1m}"), 7, "the catalog has no zone 'test-1x'; did you mean"),
        (step("shortage: {capacityType: cheap, for: 1m}"), 7, "must be one of"),
        (step("csv: missing.csv"), 7, "cannot read"),
        (variant("name: a"), 7, "another variant has this name"),
        (variant("name: b, pools: {defualt: {}}"), 7, "did you mean 'default'?"),
        (variant("name: b, pools: {default: {spec: {weight: 500}}}"), 7, "must be at most 100"),
        (variant("name: b, pools: {default: {spec: {disruptoin: {budgets: []}}}}"), 7, "unknown field"),
        (variant("name: b, pools: {default: {disruption: {budgets: []}}}"), 7, "unknown field"),
    ],
)
def test_a_mistake_is_named_by_line(tmp_path, spec, line, message):
    path = write_scenario(tmp_path, spec)
    with pytest.raises(InputError) as error:
        load_scenario(path, pytest.fail, CATALOG)
    assert str(error.value).startswith(f"{path}:{line}: ")
    assert message in str(error.value)


def test_a_later_version_is_refused(tmp_path):
    path = write_scenario(tmp_path, "duration: 1h")
    path.write_text(path.read_text().replace("moksu.sh/v1", "moksu.sh/v2"))
    with pytest.raises(InputError, match=r"scenario\.yaml:1: .*reads moksu\.sh/v1"):
        load_scenario(path, pytest.fail, CATALOG)


def test_a_scenario_needs_a_pool(tmp_path):
    with pytest.raises(InputError, match="there is no NodePool"):
        load_scenario(
            write_scenario(tmp_path, "duration: 1h", build.deployment("web", 1)), pytest.fail, CATALOG
        )


def test_a_curve_peaks_once_a_day(tmp_path):
    spec = "duration: 1d6h\ntimeline:\n  - {every: 6h, curve: {workload: web, min: 2, max: 10, peakAt: 12h}}"
    hours = [(moment / 3600, count) for moment, count in replicas(write_scenario(tmp_path, spec))]
    assert hours == [(0, 2), (6, 6), (12, 10), (18, 6), (24, 2)]


def test_a_csv_is_shifted_repeated_and_cut_off(tmp_path):
    (tmp_path / "load.csv").write_bytes("time;default/web\r\n0:00;1\r\n0:10;2\r\n0:45;3\r\n".encode("utf-16"))
    spec = "duration: 2h\ntimeline:\n  - {at: 1m, every: 30m, until: 40m, csv: load.csv}"
    assert replicas(write_scenario(tmp_path, spec)) == [(60, 1), (660, 2), (1860, 1)]


def test_what_is_not_simulated_is_reported(tmp_path):
    scaler = {
        "apiVersion": "autoscaling.k8s.io/v1",
        "kind": "VerticalPodAutoscaler",
        "metadata": {"name": "web"},
    }
    path = write_scenario(tmp_path, "duration: 1h", build.pool(), scaler, *build.replicas("web", 2))
    warnings = []
    (run,) = load_scenario(path, warnings.append, CATALOG).runs
    assert [each.kind for each in run.documents] == ["NodePool", "EC2NodeClass"]
    assert ["is not simulated" in warnings[0], "left out each Pod" in warnings[1], len(warnings)] == [
        True,
        True,
        2,
    ]


@pytest.mark.parametrize("name", ["consolidate-after", "spot-or-on-demand", "new-ami-and-outage"])
def test_the_examples_load_without_warnings(name):
    assert len(load_scenario(EXAMPLES / f"{name}.yaml", pytest.fail).runs) > 1
