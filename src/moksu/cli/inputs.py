"""From files or a cluster to a snapshot, for every command that works on either."""

import asyncio
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from moksu.advice.descheduler import read_policies
from moksu.advice.snapshots import SnapshotBuilder
from moksu.advice.workloads import with_running_replicas
from moksu.api import resources
from moksu.api.errors import InputError
from moksu.api.fields import FieldPath
from moksu.api.meta import Object
from moksu.api.model import Json
from moksu.api.pod import Pod
from moksu.api.resources import Resource
from moksu.api.settings import Settings
from moksu.api.settings.sharing import over_controllers
from moksu.catalog.file import load_catalog
from moksu.catalog.types import Catalog
from moksu.cli.options import warn
from moksu.controllers.published import Published, read_published
from moksu.kube.client import Client, decode_metadata
from moksu.kube.errors import Forbidden, KubeError, NotFound
from moksu.manifests.document import Document
from moksu.manifests.loading import Manifests, load
from moksu.manifests.source import Source
from moksu.planning.snapshot import FIELDS, Snapshot
from moksu.providers.declaration import Sources
from moksu.providers.registry import installed_providers, provider_for

installed_providers()  # their node classes can be read only once they are declared

_CLUSTER = Source("cluster")
_CLUSTER_KINDS = (
    *FIELDS,
    resources.PODS,
    resources.JOBS,
    resources.NODE_OVERLAYS,
)
# Only checks read these, and they do without them where the user has no right to.
_UNTYPED_KINDS = (
    resources.untyped("batch/v1", "CronJob", "cronjobs", namespaced=True),
    resources.untyped(
        "autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", namespaced=True
    ),
)
# Their raw form is bulky, and nobody wrote it.
_TYPED_ONLY = (
    resources.NODES,
    resources.CSI_NODES,
    resources.VOLUMES,
    resources.RESOURCE_SLICES,
    resources.RESOURCE_CLAIMS,
)


@dataclass(frozen=True)
class Inputs:
    """The catalog and the snapshot are made when first asked for."""

    manifests: Manifests
    """The objects as written. From a cluster: all but Nodes, volumes and what workloads make."""
    objects: tuple[Object, ...]
    """Every typed object. Workloads get their pods only in the snapshot."""
    from_cluster: bool
    now: float
    settings: Settings
    catalog_file: Path | None = None
    region: str | None = None
    published: Published | None = None
    """The running controller's. `settings` has its settings already."""
    cluster: str = ""
    """The context's name, or else the server's address."""

    @cached_property
    def catalog(self) -> Catalog:
        if self.published and self.published.catalog and not (self.catalog_file or self.region):
            return self.published.catalog
        if self.catalog_file is None:
            return provider_for(self.objects).default_catalog(
                Sources(
                    objects=self.objects,
                    documents=self.bodies,
                    region=self.region,
                    settings=self.settings,
                    warn=warn,
                )
            )
        catalog = load_catalog(self.catalog_file)
        if self.region not in (None, catalog.region):
            warn(f"--catalog overrides --region: {self.catalog_file} is for {catalog.region}")
        return catalog

    @cached_property
    def snapshot(self) -> Snapshot:
        builder = SnapshotBuilder(self.catalog, self.settings, warn, self.describe, self.bodies)
        if self.from_cluster:
            snapshot = builder.from_cluster(self.objects)
            return replace(snapshot, load=self.published.load) if self.published else snapshot
        return builder.from_files(tuple(with_running_replicas(self.manifests, warn).objects.values()))

    @property
    def bodies(self) -> list[Json]:
        return [document.body for document in self.manifests.documents]

    def document_of(self, obj: Object) -> Document | None:
        return self._documents.get((type(obj), obj.key))

    def describe(self, obj: Object, path: FieldPath, message: str) -> str:
        document = self.document_of(obj)
        return document.describe(path, message) if document else f"{type(obj).__name__}/{obj.key}: {message}"

    @cached_property
    def _documents(self) -> dict[tuple[type, str], Document]:
        return {(type(obj), obj.key): document for document, obj in self.manifests.objects.items()}


def read_inputs(
    files: Sequence[str] | None,
    settings: Settings,
    *,
    catalog: Path | None = None,
    region: str | None = None,
    kubeconfig: Path | None = None,
    context: str | None = None,
    more_kinds: Sequence[Resource[Object]] = (),
) -> Inputs:
    """From the files, or without any from the cluster, which is only read. Warnings go to standard error."""
    if files and context:
        raise InputError("--context names a cluster to read, so it cannot go with -f")
    if files:
        manifests = load(files, warn)
        objects = tuple(manifests.objects.values())
        return Inputs(manifests, objects, False, time.time(), settings, catalog, region)
    manifests, objects, published, name = asyncio.run(_read_cluster(kubeconfig, context, more_kinds))
    if published:
        print(f"Using the running controller's settings, from ConfigMap {published.key}.", file=sys.stderr)
        settings = over_controllers(settings, published.settings, warn)
    return Inputs(manifests, objects, True, time.time(), settings, catalog, region, published, name)


async def _read_cluster(
    kubeconfig: Path | None, context: str | None, more_kinds: Sequence[Resource[Object]]
) -> tuple[Manifests, tuple[Object, ...], Published | None, str]:
    from moksu.kube.http import connect  # half a second of imports that files do not need

    transport = await connect(kubeconfig, context)
    written: dict[Document, Object] = {}
    objects: list[Object] = []
    try:
        client = Client(transport)
        for resource in _CLUSTER_KINDS:
            objects += await _read_kind(client, resource, written)
        objects += await _read_kind(client, provider_for(objects).node_class.resource, written)
        untyped = [each for resource in _UNTYPED_KINDS for each in await _read_untyped(client, resource)]
        policies = await read_policies(client, (document.body for document in (*written, *untyped)))
        untyped += [Document(policy, _CLUSTER) for policy in policies]
        for resource in more_kinds:
            try:
                untyped += await _read_untyped(client, resource)
            except KubeError as error:  # an aggregated API can be down while the cluster is up
                warn(f"{resource.kind} cannot be read: {error}")
        published = await read_published(client, time.time(), warn)
    finally:
        await transport.close()
    return (
        Manifests((*written, *untyped), written),
        tuple(objects),
        published,
        transport.context or transport.server,
    )


def _is_replica(obj: Object) -> bool:
    """What an operator controls is kept, since nothing else here describes it."""
    owner = obj.controller
    return owner is not None and (isinstance(obj, Pod) or owner.kind in ("Deployment", "CronJob"))


async def _read_untyped(client: Client, resource: Resource[Object]) -> list[Document]:
    kind = {"apiVersion": resource.api_version, "kind": resource.kind}
    try:
        items = [item async for page in client.pages(resource) for item in page.items or ()]
    except (NotFound, Forbidden):
        return []
    return [Document(kind | msgspec.json.decode(item), _CLUSTER) for item in items]


async def _read_kind(
    client: Client, resource: Resource[Any], written: dict[Document, Object]
) -> list[Object]:
    objects = []
    kind = {"apiVersion": resource.api_version, "kind": resource.kind}
    try:
        async for page in client.pages(resource):
            for item in page.items or ():
                try:
                    obj = resource.decode(item)
                except (msgspec.ValidationError, InputError) as error:
                    warn(f"{resource.kind}/{decode_metadata(item).key} is left out: {error}")
                    continue
                objects.append(obj)
                if resource not in _TYPED_ONLY and not _is_replica(obj):
                    written[Document(kind | msgspec.json.decode(item), _CLUSTER)] = obj
    except Forbidden:
        if resource not in resources.DISPENSABLE:
            raise
        warn(f"{resource.plural} are left out, since this user may not list them")
    except NotFound:
        if resource is resources.NODE_POOLS:
            warn(f"the cluster does not serve NodePools of {resource.api_version}: `moksu crds` prints them")
    return objects
