"""Rebuilds the table of Kubernetes' own field names, by which misspelt ones are found in manifests.

    uv run python scripts/build_fields.py

The names come from the models of kubernetes_asyncio (Apache-2.0), which take half a second to import.
Run it after upgrading that package.
"""

import json
import re
from pathlib import Path

from kubernetes_asyncio.client import models

from moksu.api import resources
from moksu.manifests import builtin_kinds

# Nobody writes these by hand.
UNCHECKED = re.compile(
    r"V1(?!Node)\w+Status|V1ManagedFieldsEntry|V1Node(Condition|SystemInfo)|V1ContainerImage"
)


def add(model_name: str, table: dict[str, dict[str, str]]) -> str:
    """Adds a model and those within it. Returns its name in the table, or "" for a plain value."""
    # The core group has a ResourceClaim too, so the generator has put a prefix on both.
    model = getattr(
        models, "ResourceV1ResourceClaim" if model_name == "V1ResourceClaim" else model_name, None
    )
    if model is None or UNCHECKED.fullmatch(model_name):
        return ""
    name = model_name.removeprefix("V1")
    if name not in table:
        table[name] = {}
        for attribute, declared in model.openapi_types.items():
            inner = re.sub(r"^list\[(.*)\]$", r"\1", declared, flags=re.IGNORECASE)
            table[name][model.attribute_map[attribute]] = add(inner, table)
    return name


def main() -> None:
    table: dict[str, dict[str, str]] = {}
    for resource in resources.ALL:
        add(f"V1{resource.kind}", table)
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(fields)}" for name, fields in sorted(table.items()))
    target = Path(builtin_kinds.__file__).with_name(builtin_kinds.FIELDS_FILE)
    target.write_text(f"{{\n{lines}\n}}\n")
    print(f"{len(table)} types: {target}")


if __name__ == "__main__":
    main()
