"""The core knows no cloud, and finds what it needs in a provider's declaration."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path

import pytest
import yaml

import moksu
from moksu.api.class_kinds import DEFAULT_KIND
from moksu.api.errors import InputError
from moksu.api.settings import declare_group
from moksu.api.settings.aws import AwsSettings
from moksu.providers import registry, simulated
from tests import builders

CLOUD_NAMES = re.compile(
    r"(?<![a-z])(aws|amazon|ec2|eks|ebs|amis?|azure|aks|cluster.?api|machinedeployment)(?![a-z])"
    r"|EC2NodeClass|(?-i:NODE_CLASSES|\.NODE_CLASS\b)",
    re.IGNORECASE,
)


@pytest.mark.parametrize("package", ["controllers", "kube", "planning"])
def test_the_core_names_no_cloud(package):
    files = sorted((Path(moksu.__file__).parent / package).rglob("*.py"))
    named = [
        f"{path.name}:{number}: {line.strip()}"
        for path in files
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1)
        if CLOUD_NAMES.search(line)
    ]

    assert files
    assert named == []


@pytest.fixture
def install(monkeypatch):
    def with_entry_points(**targets):
        points = EntryPoints(EntryPoint(name, target, registry.GROUP) for name, target in targets.items())
        monkeypatch.setattr(registry, "entry_points", lambda group: points)

    return with_entry_points


def test_an_entry_point_that_names_a_bare_factory_is_given_the_default_kind(install):
    install(old="moksu.providers.simulated:create")

    provider = registry.load_provider("old")

    assert (provider.name, provider.create, provider.node_class) == ("old", simulated.create, DEFAULT_KIND)
    assert provider.auto_mode is not None


def test_a_provider_that_cannot_be_imported_stops_only_itself(install, caplog):
    install(broken="no_such_package:PROVIDER", aws="moksu.providers.aws:PROVIDER")

    assert registry.installed_providers.__wrapped__() == (registry.DEFAULT_PROVIDER,)
    assert "broken cannot be loaded" in caplog.text


def test_a_provider_cannot_take_the_name_of_another_setting():
    class Rival(AwsSettings):
        pass

    with pytest.raises(InputError, match="rival reuse a name"):
        declare_group("rival", Rival)


def test_the_provider_in_the_docs_is_planned_for_once_it_is_installed(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "providers.md").read_text("utf-8")
    (tmp_path / "moksu_metal.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    distribution = tmp_path / "moksu_metal-1.dist-info"
    distribution.mkdir()
    (distribution / "METADATA").write_text("Name: moksu-metal\nVersion: 1\n")
    (distribution / "entry_points.txt").write_text("[moksu.providers]\nmetal = moksu_metal:PROVIDER\n")
    reference = {"group": "metal.example.com", "kind": "MetalNodeClass", "name": "default"}
    node_class = {
        "apiVersion": "metal.example.com/v1",
        "kind": "MetalNodeClass",
        "metadata": {"name": "default"},
    }
    manifests = [
        node_class | {"spec": {"image": "talos"}},
        builders.pool(template={"nodeClassRef": reference}),
        builders.deployment("web", 1),
    ]

    done = subprocess.run(
        [sys.executable, "-m", "moksu", "plan", "-f", "-", "-o", "json"],
        input=yaml.safe_dump_all(manifests),
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )

    assert done.stderr == ""
    assert [node["instanceType"] for node in json.loads(done.stdout)["nodes"]] == ["server"]
