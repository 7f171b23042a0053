"""Where a document came from. Lines are worked out only when a message needs one."""

from dataclasses import dataclass
from functools import cached_property

import yaml

from moksu.api.fields import FieldPath


class _Composer(yaml.CBaseLoader):
    """Only positions are wanted, so the Python that would work out each node's tag is cut short."""

    def resolve(self, *_: object) -> str:
        return ""


@dataclass(frozen=True)
class Source:
    """One document's text within a file. Without text, as in a large dump, at most its first line is known."""

    name: str
    text: str = ""
    first_line: int = 1

    def line(self, path: FieldPath = ()) -> int | None:
        """The line of a field, or of its nearest parent that is present."""
        if not self.text:
            return self.first_line if self.first_line > 1 else None
        node = self._root
        if node is None:
            return self.first_line
        line: int = node.start_mark.line
        for step in path:
            found = _child(node, step)
            if found is None:
                break
            line, node = found
        return self.first_line + line

    def place(self, path: FieldPath = ()) -> str:
        line = self.line(path)
        return self.name if line is None else f"{self.name}:{line}"

    @cached_property
    def may_hold_variables(self) -> bool:
        return not self.text or "$" in self.text or "<<" in self.text

    @cached_property
    def _root(self) -> yaml.Node | None:
        # JSON is read as YAML here, which fails on a few rare escapes.
        try:
            root: yaml.Node | None = yaml.compose(self.text, Loader=_Composer)
        except yaml.YAMLError:
            return None
        return root


def _child(node: yaml.Node, step: str | int) -> tuple[int, yaml.Node] | None:
    if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
        return node.value[step].start_mark.line, node.value[step]
    if isinstance(node, yaml.MappingNode):
        for key, value in reversed(node.value):
            if key.value == step:
                return key.start_mark.line, value
    return None
