"""Lists a checkout's public names. `stored/surface.txt.gz` is what this printed in a checkout of 0.1.0.

To record another release, run this file from the root of its checkout, with PYTHONPATH=. set.
"""

import asyncio
import dataclasses
import inspect
import io
import json
import re
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path

import aiohttp
import hcl2
import yaml

import moksu
from moksu.api.settings import GROUPS
from moksu.api.settings.fields import settings_of
from moksu.cli.main import build_app, run
from tests.ui.rig import Rig

ROOT = Path(moksu.__file__).parents[2]
STORED = Path(__file__).parent / "stored"
SHOP = ("-f", STORED / "shop.json", "--catalog", STORED / "catalog.json")

PYTHON_NAMES = {
    "moksu.planning.planner": "plan_provisioning plan_placement narrow_types",
    "moksu.planning.disruption.planner": "plan_disruption",
    "moksu.planning.snapshot": "Snapshot",
    "moksu.planning.plan": "Plan NewNode Unschedulable Refusal Narrowing",
    "moksu.providers.base": "ProviderContext Instance RepairPolicy ClaimTypes launch_choices"
    " CloudError InsufficientCapacity NodeClassNotReady",
    "moksu.catalog.types": "Catalog InstanceType Offering Choice",
}
KEYED_BY_DATA = ("onNodes", "removalsByReason", "dueToGo")
JSON_COMMANDS = {
    "plan": ("plan", *SHOP),
    "check": ("check", *SHOP),
    "explain pod": ("explain", "pod/huge-0", *SHOP),
    "explain node": ("explain", "node/pinned", *SHOP),
    "explain nodepool": ("explain", "nodepool/default", *SHOP),
    "catalog list": ("catalog", "list", "--catalog", STORED / "catalog.json"),
    "migrate plan": ("migrate", "plan", "-f", STORED / "cluster-autoscaler.yaml"),
    "simulate": ("simulate", STORED / "scenario.yaml"),
}


def commands(app=None, title="moksu"):
    app = app or build_app()
    if app.default_command is not None:
        yield title
        arguments = app.assemble_argument_collection()
        flags = {name for argument in arguments for name in argument.names if name.startswith("-")}
        yield from (f"{title} {flag}" for flag in flags)
    for name in app:
        if not name.startswith("-"):
            yield from commands(app[name], f"{title} {name}")


def settings():
    for group in GROUPS.values():
        yield from (f"{setting.flag} {setting.variable}" for setting in settings_of(group))


def defaults():
    for group in GROUPS.values():
        yield from (f"{setting.flag}={setting.default}" for setting in settings_of(group))


def annotations():
    for key, kinds, _ in _reference_rows("annotations"):
        yield from (f"{key} on {kind}" for kind in kinds.split(", "))


def metrics():
    for name, kind, labels, _ in _reference_rows("metrics"):
        yield f"{name} {kind}"
        yield from (f"{name} label {label}" for label in labels.split(", ") if label)


def chart():
    def paths(schema, prefix):
        for name, child in schema.get("properties", {}).items():
            yield prefix + name
            yield from paths(child, f"{prefix}{name}.")

    folder = ROOT / "deploy" / "chart"
    yield from paths(json.loads((folder / "values.schema.json").read_text()), "")
    yield from yaml.safe_load((folder / "values.yaml").read_text())


def terraform():
    for name, kind in (("variables.tf", "variable"), ("outputs.tf", "output")):
        for block in hcl2.loads((ROOT / "deploy" / "terraform" / name).read_text())[kind]:
            [(label, body)] = block.items()
            required = kind == "variable" and "default" not in body
            yield f"{kind} {label.strip(chr(34))}{' required' * required}"


def json_keys():
    for title, arguments in JSON_COMMANDS.items():
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            status = run([*map(str, arguments), "-o", "json"])
        assert status < 2, err.getvalue()
        yield from _key_paths(json.loads(out.getvalue()), f"{title} ")


def dashboard():
    async def ask():
        rig = Rig()
        rig.put(json.loads((STORED / "shop.json").read_text())["items"])
        async with rig.running(), rig.served(), aiohttp.ClientSession(rig.url, raise_for_status=True) as http:
            await rig.seen()
            assert (await http.get("/")).content_type == "text/html"
            routes = ("/api/picture?since=", "/api/explanation?subject=node/pinned")
            return {route: await (await http.get(route)).json() for route in routes}

    for route, answer in asyncio.run(ask()).items():
        yield from _key_paths(answer, f"{route} ")


def python():
    """A parameter that can be given by position is listed with that position, and a default is marked."""
    for module, names in PYTHON_NAMES.items():
        for name in names.split():
            member = getattr(import_module(module), name)
            for index, parameter in enumerate(inspect.signature(member).parameters.values()):
                yield f"{name}({parameter.name})"
                if parameter.kind is not parameter.KEYWORD_ONLY:
                    yield f"{name}({parameter.name}) at {index}"
                if parameter.default is parameter.empty:
                    yield f"{name}({parameter.name}) required"
            fields = (
                {field.name for field in dataclasses.fields(member)}
                if dataclasses.is_dataclass(member)
                else ()
            )
            own = vars(member) if inspect.isclass(member) else ()
            yield from (f"{name}.{key}" for key in own if not key.startswith("_") and key not in fields)


PARTS = (commands, settings, defaults, annotations, metrics, chart, terraform, json_keys, dashboard, python)


def _reference_rows(page):
    """Another test keeps these pages true to the code."""
    lines = (ROOT / "docs" / "reference" / f"{page}.md").read_text().splitlines()
    return [
        [cell.strip(" `") for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
        for line in lines
        if line[:3] == "| `"
    ]


def _key_paths(value, path):
    """Keys that are data, such as a label or a workload, are left out. So are manifests."""
    if isinstance(value, list):
        for item in value:
            yield from _key_paths(item, f"{path}[]")
    elif isinstance(value, dict) and "apiVersion" not in value:
        for key, child in value.items():
            if key.isalnum():
                yield f"{path}.{key}"
                yield from _key_paths(None if key in KEYED_BY_DATA else child, f"{path}.{key}")


if __name__ == "__main__":
    for part in PARTS:
        print(*(f"{part.__name__}: {name}" for name in sorted(set(part()))), sep="\n")
