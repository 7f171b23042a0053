"""What a provider declares about itself. docs/providers.md shows how to write one.

Every command that reads a cluster or files loads each installed declaration, so a declaration's module
imports the cloud's SDK only inside the functions that call it.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from moksu.api.class_kinds import NodeClassKind
from moksu.api.fields import FieldPath
from moksu.api.meta import Object
from moksu.api.model import Json
from moksu.api.nodepool import NodePool
from moksu.api.settings import Settings, declare_group
from moksu.catalog.types import Catalog, InstanceType
from moksu.kube.client import Client
from moksu.kube.rights import Right
from moksu.providers.base import CloudProvider, ProviderContext, ProviderFactory
from moksu.providers.findings import Finding

Types = tuple[InstanceType, ...]


@dataclass(frozen=True, kw_only=True)
class Sources:
    """What a command has read, when it was given no `--catalog`."""

    objects: Sequence[Object]
    documents: Sequence[Json] = ()
    """Every manifest in the files, those of kinds that moksu has no type for included."""
    region: str | None = None
    """From `--region`."""
    settings: Settings = field(default_factory=Settings)
    warn: Callable[[str], None] = lambda message: None


@dataclass(frozen=True, kw_only=True)
class Offline:
    """All that `plan`, `explain`, `check`, `savings` and the dashboard know, since they call no cloud."""

    catalog: Catalog
    settings: Settings
    objects: Sequence[Object] = ()
    documents: Sequence[Json] = ()
    note: Callable[[Object, FieldPath, str], None] = lambda obj, path, message: None
    """Warns about a field of an object."""


@dataclass(frozen=True, kw_only=True)
class AutoMode:
    """The class and the pools' requirements that `--auto` keeps."""

    first_class_spec: Callable[[Any, Settings], Awaitable[Json]]
    """Given the running CloudProvider. It is written once, since finding it anew could drift every node."""
    kept_class_fields: Callable[[Settings], Json]
    """A merge patch that is applied again whenever the class differs."""
    requirements: Sequence[Json] = ()


class Installation(Protocol):
    """What `moksu doctor` has found of the controller."""

    @property
    def client(self) -> Client: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def variables(self) -> Mapping[str, str]:
        """The controller's environment, as far as its Deployment shows, over this process's."""

    @property
    def node_classes(self) -> Sequence[Any]: ...


Check = Callable[[Installation], AsyncIterator[Finding]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Provider:
    """What a `moksu.providers` entry point names."""

    name: str
    """As in `--provider`."""
    node_class: NodeClassKind
    """From `declare_kind`. The provider is given exactly the pools and claims of this kind."""
    create: ProviderFactory
    default_catalog: Callable[[Sources], Catalog]
    """Raises InputError, saying how to get a catalog file, if there is nothing to go by."""
    offline_types: Callable[[Any, Offline], Types] = lambda node_class, offline: (
        offline.catalog.instance_types
    )
    """What a valid class offers."""
    types_without_class: Callable[[NodePool, Offline], Types] = lambda pool, offline: (
        offline.catalog.instance_types
    )
    """What a pool is taken to offer when its class is not among the files."""
    settings: type | None = None
    """A dataclass of `setting` fields. Each becomes a flag, a variable and a chart value; `Settings.of` reads them."""
    checks: Mapping[str, Check] = field(default_factory=dict)
    """For `moksu doctor`, by name."""
    rights: Callable[[Settings], Iterable[Right]] = lambda settings: ()
    """In the cluster that it scales, beyond reading and patching its node classes."""
    auto_mode: AutoMode | None = None

    def __post_init__(self) -> None:
        if self.settings is not None:
            declare_group(self.name, self.settings)

    async def __call__(self, context: ProviderContext) -> CloudProvider:
        """A declaration serves wherever a ProviderFactory does."""
        return await self.create(context)
