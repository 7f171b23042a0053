"""Dumps of running clusters: large ones, and ones with objects that moksu cannot use."""

import json

import pytest

from moksu.api.errors import InputError
from moksu.manifests import files, large_json
from moksu.manifests.loading import load
from tests import builders as make
from tests.manifests.helpers import read, refusal


def stored(manifest):
    return {**manifest, "metadata": {**manifest["metadata"], "uid": manifest["metadata"]["name"]}}


def running_pod(index):
    pod = stored(make.pod(f"web-{index}", owner=("ReplicaSet", "web"), nodeName="n1"))
    pod["metadata"] |= {"managedFields": [{"manager": "kubelet"}], "annotations": {"note": "종료"}}
    pod["spec"]["containers"][0]["env"] = [{"name": "INDEX", "value": str(index)}]
    pod["spec"]["volumes"] = [{"name": f"token-{index}", "projected": {}}, {"name": "a", "emptyDir": {}}]
    resized = {"name": "main", "resources": {"requests": {"cpu": "3"}}, "containerID": str(index)}
    pod["status"] |= {"containerStatuses": [resized], "startTime": "2026-01-01T00:00:00Z"}
    return pod


ITEMS = [stored(make.pool()), make.deployment("web", 3), *map(running_pod, range(20))]
LISTED = json.dumps({"apiVersion": "v1", "items": ITEMS, "kind": "List"}, indent=4, ensure_ascii=False)


@pytest.fixture
def read_as_large(monkeypatch, tmp_path):
    def read_file(data):
        monkeypatch.setattr(files, "MAX_YAML_BYTES", 100)
        monkeypatch.setattr(large_json, "MAX_DUMP_OBJECT_BYTES", 3001)
        (tmp_path / "dump.json").write_bytes(data)
        return load([tmp_path / "dump.json"], pytest.fail)

    return read_file


@pytest.mark.parametrize(
    "data",
    [
        LISTED.encode(),
        LISTED.replace("\n", "\r\n").encode("utf-16"),
        json.dumps(ITEMS).encode("utf-8-sig"),
        "\n".join(map(json.dumps, ITEMS)).encode(),
    ],
    ids=["kubectl", "PowerShell", "array", "jq"],
)
def test_a_large_dump_gives_the_objects_of_a_small_one(read_as_large, data):
    expected = list(read(*ITEMS)[0].objects.values())

    large = read_as_large(data)

    assert list(large.objects.values()) == expected
    first, second = (document.body["spec"] for document in large.documents[-2:])
    assert first["containers"] is second["containers"]


def test_mistakes_in_a_large_dump_name_their_line(read_as_large, monkeypatch):
    line = LISTED[: LISTED.index('"web-7"')].count("\n") + 1
    with pytest.raises(InputError, match=f"dump.json:{line}: invalid JSON"):
        read_as_large(LISTED.replace('"web-7"', "web-7", 1).encode())
    with pytest.raises(InputError, match="cut short"):
        read_as_large(LISTED[: LISTED.rindex("]")].encode())
    monkeypatch.setattr(large_json, "MAX_DUMP_OBJECTS", 10)
    with pytest.raises(InputError, match="10 objects; read the cluster itself"):
        read_as_large(LISTED.encode())


@pytest.mark.parametrize("amount", [2**31 - 1, "050%"])
def test_a_budget_may_be_as_large_as_kubernetes_allows(amount):
    assert len(read(make.pdb("web", minAvailable=amount))[0].objects) == 1


@pytest.mark.parametrize(
    "manifest",
    [
        make.daemon_set("odd", memory="1e120"),
        make.pod("odd", memory="1" * 80, nodeName="n1"),
        make.pod("odd") | {"status": {"startTime": "0000-01-01T00:00:00Z"}},
        make.pool("odd", limits={"cpu": "1e120"}),
        make.pool("odd", disruption={"budgets": [{"nodes": "1", "schedule": "a b c d e", "duration": "1h"}]}),
    ],
)
def test_what_a_cluster_has_accepted_gets_a_warning_and_what_is_written_an_error(manifest):
    manifests, warnings = read(stored(manifest), make.pool())

    assert len(manifests.objects) == 2
    assert "odd" in warnings
    assert "odd" in refusal(manifest)


def test_a_slip_in_editing_a_dump_is_still_an_error():
    assert "is not a quantity" in refusal(stored(make.deployment("web", 1, memory="2GB")))
