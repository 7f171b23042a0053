"""One thing that RBAC may allow."""

from dataclasses import dataclass
from typing import Any

from moksu.api.resources import Resource


@dataclass(frozen=True, order=True)
class Right:
    group: str
    resource: str
    """With its subresource, as in `pods/binding`."""
    verb: str
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        plural, slash, subresource = self.resource.partition("/")
        text = f"{self.verb} {plural}{'.' if self.group else ''}{self.group}{slash}{subresource}"
        return (
            text
            + (f" {self.name}" if self.name else "")
            + (f" in {self.namespace}" if self.namespace else "")
        )


def rights_on(resource: Resource[Any], verbs: str, subresource: str = "", **scope: str) -> list[Right]:
    path = f"{resource.plural}/{subresource}" if subresource else resource.plural
    return [Right(resource.group, path, verb, **scope) for verb in verbs.split()]
