"""The resources and modules in Terraform files. Expressions stay as they were written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from moksu.manifests.hcl import parsing

# Parsing is slow, and a file without one of these words cannot matter.
_RELEVANT = re.compile(r"aws_eks_node_group|aws_autoscaling_group|/autoscaling/aws|CriticalAddonsOnly")


@dataclass(frozen=True, eq=False)
class TerraformBlock:
    kind: str
    """A resource's type, or `module`."""
    name: str
    body: dict[str, Any]
    file: str
    line: int
    text: str
    """With the comments directly above it."""

    @property
    def label(self) -> str:
        return f"{self.kind}/{self.name}"

    def nested(self, name: str) -> dict[str, Any]:
        blocks = self.body.get(name)
        return blocks[0] if isinstance(blocks, list) and blocks and isinstance(blocks[0], dict) else {}


def read_blocks(path: str, text: str) -> list[TerraformBlock]:
    return list(_blocks(path, text)) if _RELEVANT.search(text) else []


def _blocks(path: str, text: str) -> Iterator[TerraformBlock]:
    parsed = _parse(path, text)
    lines = text.split("\n")
    entries = [(kind, each) for entry in _mappings(parsed.get("resource")) for kind, each in entry.items()]
    entries += [("module", each) for each in _mappings(parsed.get("module"))]
    for kind, by_name in entries:
        for name, body in by_name.items() if isinstance(by_name, dict) else ():
            if isinstance(body, dict) and "__start_line__" in body:
                first = line = body["__start_line__"]
                while first > 1 and lines[first - 2].lstrip().startswith(("#", "//")):
                    first -= 1
                written = "\n".join(lines[first - 1 : body["__end_line__"]])
                yield TerraformBlock(kind.strip('"'), name.strip('"'), body, path, line, written)


def _mappings(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _parse(path: str, text: str) -> dict[str, Any]:
    import hcl2  # most runs meet no Terraform

    with parsing(path, text):
        options = hcl2.SerializationOptions(with_meta=True, with_comments=False)
        return dict(hcl2.loads(text + "\n", serialization_options=options))
