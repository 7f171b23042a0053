import io
import json
from types import SimpleNamespace

import pytest

from moksu.catalog.file import save_catalog
from moksu.cli.main import run
from moksu.manifests.writer import to_yaml
from tests.builders import catalog


@pytest.fixture
def command(capsys, monkeypatch):
    def run_command(*arguments, stdin=()):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(to_yaml(stdin).encode())))
        status = run([str(each) for each in arguments])
        return SimpleNamespace(status=status, **capsys.readouterr()._asdict())

    return run_command


@pytest.fixture
def plan(command, tmp_path):
    """As JSON, on the builders' three types."""
    save_catalog(catalog(), tmp_path / "catalog.json")

    def plan_for(*manifests, flags=()):
        files = ("-f", "-") if manifests else ()
        result = command(
            "plan", *files, "--catalog", tmp_path / "catalog.json", "-o", "json", *flags, stdin=manifests
        )
        result.json = json.loads(result.out)
        return result

    return plan_for
