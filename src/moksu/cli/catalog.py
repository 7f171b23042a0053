"""`moksu catalog`."""

import asyncio
import os
import re
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter
from rich.table import Table

from moksu.api import labels
from moksu.api.errors import InputError
from moksu.api.fields import suggestion
from moksu.api.model import Json, to_json
from moksu.api.quantity import CPU, MEMORY, PODS, fits, format_resources, parse_amount
from moksu.api.requirements import Requirement, satisfies
from moksu.catalog.file import catalog_head, entry_from_type, load_catalog, save_catalog
from moksu.catalog.types import Catalog, InstanceType
from moksu.cli.options import ESTIMATE_NOTE, CatalogFile, Output, plain_console, print_json
from moksu.providers.aws.catalog.bundled import DEFAULT_REGION, bundled_catalog
from moksu.providers.aws.catalog.ec2 import aws_label
from moksu.providers.azure.offline import fetch_catalog as azure_catalog

command = App(
    name="catalog",
    help="List instance types, or save real ones and their prices.",
    result_action="return_value",
)

_CONDITION = re.compile(r"([^=!<>\s]+)\s*(=|!=|>=|<=|>|<)\s*(.*)")
_OPERATORS = {"=": "In", "!=": "NotIn", ">": "Gt", "<": "Lt", ">=": "Gte", "<=": "Lte"}
_SHORT_KEYS = {"arch": labels.ARCH, "zone": labels.ZONE, "capacity-type": labels.CAPACITY_TYPE}
_GIB = 2**30


@command.command
def refresh(*, region: str, file: Path | None = None, provider: Literal["aws", "azure"] = "aws") -> None:
    """Save a region's real instance types and prices as a catalog file, for --catalog.

    It reads from the cloud with your own credentials, and changes nothing there.

    Parameters
    ----------
    region
        The region, such as us-east-1 or westeurope.
    file
        Where to save it. By default, catalog-REGION.json.
    provider
        The cloud. For azure, set AZURE_SUBSCRIPTION_ID.
    """
    target = file or Path(f"catalog-{region}.json")
    catalog = asyncio.run(azure_catalog(region, os.environ) if provider == "azure" else _aws_catalog(region))
    save_catalog(catalog, target)
    print(
        f"Saved {len(catalog.instance_types)} instance types in {len(catalog.zones)} zones of {region} to {target}"
    )


async def _aws_catalog(region: str) -> Catalog:
    from moksu.providers.aws.gateway import Gateway
    from moksu.providers.aws.market.export import fetch_catalog

    if not re.fullmatch(r"[a-z]{2,4}(-[a-z]+)+-\d+", region):
        raise InputError(f"--region: {region!r} is not the name of a region, such as us-east-1")
    return await fetch_catalog(Gateway(region), time.time())


@command.command(name="list")
def list_types(
    *patterns: str,
    catalog: CatalogFile = None,
    region: str = DEFAULT_REGION,
    where: Annotated[list[str] | None, Parameter(negative=(), json_list=False)] = None,
    cpu: str = "0",
    memory: str = "0",
    sort: Literal["price", "spot", "name", "cpu", "memory"] = "price",
    output: Output = "table",
) -> None:
    """List instance types with their allocatable resources and lowest prices.

    Parameters
    ----------
    patterns
        Names to show, such as 'm7*' or '*.xlarge'. By default, all.
    region
        The bundled catalog's region.
    where
        A condition on a label, such as arch=arm64, category=c,m or 'generation>5'. Can be repeated.
    cpu
        Only types with at least this much allocatable CPU.
    memory
        Only types with at least this much allocatable memory, such as 16Gi.
    sort
        The order of the rows.
    """
    source = load_catalog(catalog) if catalog else bundled_catalog(region)
    room = {CPU: _amount(CPU, cpu), MEMORY: _amount(MEMORY, memory)}
    conditions = _conditions(where or (), source)
    named = [
        each for each in source.instance_types if any(fnmatchcase(each.name, p) for p in patterns or ("*",))
    ]
    rows = [
        (each, prices)
        for each in named
        if fits(room, each.allocatable) and (prices := _prices(each, conditions))
    ]
    rows.sort(key=lambda row: (_rank(row[0], row[1], sort), row[0].name))
    if output == "json":
        listed = [_as_json(*row, conditions) for row in rows]
        print_json(catalog_head(source) | {"instanceTypes": listed})
    elif rows:
        plain_console().print(_table(rows))
    print(f"{len(rows)} of {len(source.instance_types)} types in {source.region}.", file=sys.stderr)
    if source.estimated:
        print(ESTIMATE_NOTE, file=sys.stderr)


def _amount(resource: str, text: str) -> int:
    try:
        return parse_amount(resource, text)
    except InputError as error:
        raise InputError(f"--{resource}: {error}") from None


def _conditions(texts: Sequence[str], source: Catalog) -> list[Requirement]:
    known = {key for each in source.instance_types for key in each.labels} | {
        *_SHORT_KEYS.values(),
        labels.ZONE_ID,
    }
    spellings = {**{key.removeprefix(aws_label("")): key for key in sorted(known)}, **_SHORT_KEYS}
    conditions = []
    for text in texts:
        if not (parts := _CONDITION.fullmatch(text.strip())):
            raise InputError(f"--where: {text!r} is not a condition: write it like arch=arm64 or 'cpu>=8'")
        name, sign, values = parts.groups()
        if name not in known and name not in spellings:
            raise InputError(f"--where: no type has the label {name!r}{suggestion(name, spellings)}")
        if sign not in ("=", "!=") and not values.isdecimal():
            raise InputError(f"--where: {sign} needs a whole number, not {values!r}")
        wanted = tuple(value.strip() for value in values.split(","))
        conditions.append(
            Requirement(key=spellings.get(name, name), operator=_OPERATORS[sign], values=wanted)
        )
    return conditions


def _prices(instance_type: InstanceType, conditions: Sequence[Requirement]) -> dict[str, float]:
    """By capacity type, the lowest among the offerings that meet the conditions."""
    prices: dict[str, float] = {}
    for offering in sorted(instance_type.offerings, key=lambda each: each.price):
        if satisfies(instance_type.node_labels(offering), conditions):
            prices.setdefault(offering.capacity_type, offering.price)
    return prices


def _rank(instance_type: InstanceType, prices: dict[str, float], sort: str) -> float:
    if sort == "price":
        return prices.get(labels.ON_DEMAND, min(prices.values()))
    if sort == "spot":
        return prices.get(labels.SPOT, float("inf"))
    return instance_type.allocatable.get(sort, 0)


def _as_json(
    instance_type: InstanceType, prices: dict[str, float], conditions: Sequence[Requirement]
) -> Json:
    """An entry of a catalog file, with only the offerings that meet the conditions."""
    offerings = tuple(
        offering
        for offering in instance_type.offerings
        if satisfies(instance_type.node_labels(offering), conditions)
    )
    entry: Json = to_json(entry_from_type(replace(instance_type, offerings=offerings), ()))
    return entry | {
        "name": instance_type.name,
        "labels": dict(instance_type.labels),
        "capacity": format_resources(instance_type.capacity),
        "allocatable": format_resources(instance_type.allocatable),
        "zones": sorted({offering.zone for offering in offerings}),
        "prices": prices,
        "estimated": instance_type.estimated_prices,
    }


def _table(rows: Sequence[tuple[InstanceType, dict[str, float]]]) -> Table:
    table = Table("TYPE", "ARCH", box=None, pad_edge=False)
    for heading in ("CPU", "MEMORY GiB", "PODS", "GPUS", "ON-DEMAND $/h", "SPOT $/h"):
        table.add_column(heading, justify="right")
    for each, prices in rows:
        room = each.allocatable
        table.add_row(
            each.name,
            each.labels.get(labels.ARCH, ""),
            f"{room.get(CPU, 0) / 1000:.2f}",
            f"{room.get(MEMORY, 0) / _GIB:.1f}",
            str(room.get(PODS, 0)),
            each.labels.get(aws_label("gpu-count"), ""),
            *(f"{prices[kind]:.4f}" if kind in prices else "" for kind in (labels.ON_DEMAND, labels.SPOT)),
        )
    return table
