"""Adds a node role to the `aws-auth` ConfigMap, and takes it out again. The chart's hooks run this.

Every other entry is someone's way into the cluster. So a write succeeds only on the version that was
read, a list that cannot be read is left alone, and only an entry that was added here is removed.
Terraform's own ConfigMap resources would not do: they own all of `mapRoles`, and a destroy erases it.
"""

import argparse
import asyncio
import sys
from collections.abc import Sequence

import yaml

from moksu.api.annotations import declare
from moksu.api.core import ConfigMap
from moksu.api.errors import InputError, MoksuError
from moksu.api.model import Json
from moksu.api.resources import CONFIG_MAPS
from moksu.kube.client import Client
from moksu.kube.http import connect

KEY = "kube-system/aws-auth"
NODE_GROUPS = ("system:bootstrappers", "system:nodes")
MAPPED_ROLES = declare(
    "moksu.sh/mapped-roles",
    "ConfigMap",
    "On `aws-auth`: the node roles that the chart added, and will remove on uninstall.",
    set_by_moksu=True,
)


def role_entries(config_map: ConfigMap) -> list[Json]:
    try:
        entries = yaml.safe_load(config_map.data.get("mapRoles", "")) or []
    except yaml.YAMLError as error:
        raise InputError(f"mapRoles in {KEY} is not YAML: {error}") from None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"mapRoles in {KEY} is not a list of mappings")
    return entries


async def add_role(client: Client, role_arn: str) -> None:
    arn = _without_path(role_arn)
    entry = {"rolearn": arn, "username": "system:node:{{EC2PrivateDNSName}}", "groups": list(NODE_GROUPS)}

    def change(config_map: ConfigMap) -> Json | None:
        entries = role_entries(config_map)
        if any(_arn_of(each) == arn for each in entries):
            return None
        return _patch([*entries, entry], _added_here(config_map) | {arn})

    metadata = {"name": "aws-auth", "namespace": "kube-system"}
    current = await client.get(CONFIG_MAPS, KEY) or await client.create(CONFIG_MAPS, {"metadata": metadata})
    await client.update(current, change)


async def remove_role(client: Client, role_arn: str) -> None:
    arn = _without_path(role_arn)

    def change(config_map: ConfigMap) -> Json | None:
        if arn not in _added_here(config_map):
            return None
        others = [each for each in role_entries(config_map) if _arn_of(each) != arn]
        return _patch(others, _added_here(config_map) - {arn})

    if current := await client.get(CONFIG_MAPS, KEY):
        await client.update(current, change)


def maps_node_role(config_map: ConfigMap, role_name: str, group: str = "system:nodes") -> bool:
    return any(
        _arn_of(entry).endswith(f":role/{role_name}") and group in (entry.get("groups") or ())
        for entry in role_entries(config_map)
    )


def _arn_of(entry: Json) -> str:
    """The authenticator reads the key in any case."""
    return next((str(value) for key, value in entry.items() if str(key).lower() == "rolearn"), "")


def _without_path(role_arn: str) -> str:
    """aws-auth matches no ARN that has a path."""
    return f"{role_arn.partition('/')[0]}/{role_arn.rpartition('/')[2]}"


def _added_here(config_map: ConfigMap) -> set[str]:
    return set(config_map.annotations.get(MAPPED_ROLES, "").split())


def _patch(entries: list[Json], added_here: set[str]) -> Json:
    return {
        "metadata": {"annotations": {MAPPED_ROLES: " ".join(sorted(added_here)) or None}},
        "data": {"mapRoles": yaml.safe_dump(entries, sort_keys=False)},
    }


async def main(arguments: Sequence[str]) -> None:
    actions = {"add": add_role, "remove": remove_role}
    parser = argparse.ArgumentParser()
    parser.add_argument("action", choices=actions)
    parser.add_argument("role_arn")
    options = parser.parse_args(arguments)
    transport = await connect()
    try:
        await actions[options.action](Client(transport), options.role_arn)
    finally:
        await transport.close()


if __name__ == "__main__":
    try:
        asyncio.run(main(sys.argv[1:]))
    except MoksuError as failure:
        sys.exit(f"moksu: {failure}")
