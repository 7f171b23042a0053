"""Text to documents: as kubectl reads it, however it was saved, within limits."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moksu.api.errors import InputError
from moksu.manifests.files import parse_documents, read_documents
from moksu.manifests.limits import MAX_JSON_BYTES, MAX_YAML_BYTES
from moksu.manifests.writer import to_yaml
from tests.builders import deployment, pool
from tests.manifests.helpers import refusal

HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n"
AWKWARD = (
    HEAD
    + """
scalars: [y, N, on, "on", Off, yEs, ~, Null, 0644, 0o14, 0x1F, 0b11, 089, 1_000, 1e3, 1.5, 3.0, .5, +1, 1e999,
  12:30, 2026-01-02, 2026-01-02T03:04:05Z, 1.2.3, !!str 5, !!int "5", =, 500m]
keys: {1: a, yes: b, 1.5: c}
repeated: {a: 1, a: 2}
base: &base {a: 1, b: 2}
merged: {a: 0, <<: [*base, {b: 9, c: 3}], c: 4}
folded: >-
  one
  two
empty:
"""
)
OBJECTS = [pool(), deployment("web", 3, annotations={"note": "종료 시간"})]
CLEAN = to_yaml(OBJECTS)
AS_LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}


def bodies(text):
    return [each.body for each in parse_documents("in.yaml", text, lambda _: None)]


def test_values_are_those_that_kubectl_reads(control_plane):
    seen = control_plane.kubectl(
        "patch", "--local", "-f", "-", "--type=merge", "-p", "{}", "-o", "json", stdin=AWKWARD
    )
    assert json.dumps(bodies(AWKWARD)[0], sort_keys=True) == json.dumps(json.loads(seen), sort_keys=True)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        b"\n".join(("---\n" + to_yaml([each])).encode("utf-8-sig") for each in OBJECTS),
        (
            "%YAML 1.1\n---\n# Source: a.yaml\n---\n\n" + CLEAN.replace("---", "...\n--- # b") + "---\nnull"
        ).encode(),
        to_yaml([AS_LIST]).encode(),
        json.dumps(AS_LIST, indent="\t").encode("utf-16"),
        json.dumps(OBJECTS).encode(),
        "\n".join(map(json.dumps, OBJECTS)).encode(),
        "\n---\n".join(map(json.dumps, OBJECTS)).encode(),
    ],
    ids=lambda _: "",
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, saved):
    (tmp_path / "a").write_bytes(saved)
    assert [each.body for each in read_documents([tmp_path / "a"], pytest.fail)] == OBJECTS


def test_a_folder_is_read_in_depth_and_strays_are_skipped(tmp_path):
    for name, text in {
        "b/deep.yml": to_yaml(OBJECTS[1:]),
        "a.YAML": to_yaml(OBJECTS[:1]),
        "Chart.yaml": "apiVersion: v2\nname: chart",
        "README.md": ": [",
        ".git/x.json": "{",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    warnings = []
    assert [each.body for each in read_documents([tmp_path, tmp_path / "a.YAML"], warnings.append)] == OBJECTS
    assert warnings == [f"{tmp_path}/Chart.yaml:1: skipped: not a Kubernetes object"]


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("kind: NodePool\nmetadata:\nspec:\n- key: a\noperator: In\n- key: b\n", "6: invalid YAML"),
        (
            "kind: NodePool\nmetadata:\nspec:\n- key: a\noperator: In\n- key: b\n",
            "indentation was probably lost",
        ),
        ("apiVersion: v1\nkind: Pod\nmetadata:\nname: a\n", "indentation was probably lost"),
        (HEAD + "---\n" + HEAD + "spec:\n\ta: 1\n", "in.yaml:9: invalid YAML"),
        (HEAD + "spec:\n\ta: 1\n", "spaces, not tabs"),
        (HEAD + "replicas: {{ .Values.count }}\n", "render it first"),
        (HEAD + HEAD, "in.yaml:4: 'apiVersion' is already set on line 1; separate objects"),
        (HEAD + "a: \x07\n", "in.yaml:4: invalid YAML: control characters"),
        (HEAD + "a: &a [*a]\n", "no complete anchor"),
        ("just text", "in.yaml:1: expected a Kubernetes object"),
        ("apiVersion: v1\nknid: Pod\n", "in.yaml:2: not a Kubernetes object: kind is missing; is 'knid'"),
        (LAUGHS, "aliases expand past the limit"),
        ("a: " + "[" * 100_000, "nested past the limit"),
        ("[" * 101 + "]" * 101, "nested past the limit"),
        ("[" * 100_000, "nested past the limit"),
    ],
    ids=lambda _: "",
)
def test_bad_text_is_refused_with_its_cause(text, expected):
    assert expected in refusal(text)


def test_files_that_cannot_be_read(tmp_path):
    with (tmp_path / "huge.json").open("wb") as huge:
        huge.truncate(MAX_JSON_BYTES + 1)
    (tmp_path / "long.yaml").write_text("#" * (MAX_YAML_BYTES + 1))
    (tmp_path / "korean.yaml").write_bytes("a: 1\n# 종료".encode("cp949"))
    (tmp_path / "cut.json").write_text('{\n"kind": ')
    for name, message in {
        "huge.json": "use `kubectl get -o json`",
        "long.yaml": "32 MiB for YAML",
        "korean.yaml": "korean.yaml:2: not UTF-8",
        "cut.json": "cut.json:2: invalid JSON",
        "absent.yaml": "absent.yaml: No such file",
    }.items():
        with pytest.raises(InputError, match=message):
            read_documents([tmp_path / name], pytest.fail)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text() | st.text("0123456789.eE+-_xoyn<~: \n"))
def test_written_text_reads_back_as_the_same_text(text):
    body = {"apiVersion": "v1", "kind": "ConfigMap", "data": {text: text}}
    assert bodies(to_yaml([body])) == [body]
