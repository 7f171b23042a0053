"""From a scenario file to runs that are ready to play. Every mistake is found before any time is simulated."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from moksu.advice.snapshots import SnapshotBuilder
from moksu.advice.workloads import scaled_manifests
from moksu.api.errors import InputError
from moksu.api.fields import FieldPath, lookup, shown, suggestion
from moksu.api.nodepool import NodePool
from moksu.api.resources import NODE_CLASSES, NODE_POOLS
from moksu.api.settings import Settings, parse_settings
from moksu.api.settings.sharing import over_controllers
from moksu.api.workloads import Workload
from moksu.catalog.file import load_catalog
from moksu.catalog.types import Catalog
from moksu.manifests.document import Document, Warn
from moksu.manifests.files import read_documents
from moksu.manifests.loading import Manifests, from_documents
from moksu.manifests.source import Source
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.providers.aws.catalog.regions import infer_region
from moksu.simulation.apiserver.storage import merge
from moksu.simulation.restoring import moment_of
from moksu.simulation.restoring.fleet import ANY_NODE_CLASS
from moksu.simulation.scenario.format import (
    KIND,
    MAX_REPLICAS,
    NODES,
    ScenarioSpec,
    ScenarioVariant,
    decode_scenario,
)
from moksu.simulation.scenario.real_start import LiveCluster, RealStart, snapshot_at_start
from moksu.simulation.scenario.timeline import Timeline, span_at
from moksu.simulation.virtual_time import START

_SHORTEST_SECONDS = 60
_MADE_BY_THE_CLUSTER = ("Node", "NodeClaim", "Event", "Lease", "CSINode", "VolumeAttachment")


@dataclass(frozen=True, kw_only=True)
class Run:
    """One variant of a scenario."""

    name: str
    documents: tuple[Document, ...]
    settings: Settings
    timeline: Timeline
    start: RealStart | None = None


@dataclass(frozen=True, kw_only=True)
class Scenario:
    name: str
    description: str
    seconds: float
    seed: int
    catalog: Catalog
    node_startup: float
    pod_startup: float
    pod_shutdown: float
    runs: tuple[Run, ...]


def load_scenario(
    path: Path, warn: Warn, catalog: Catalog | None = None, cluster: LiveCluster | None = None
) -> Scenario:
    """Paths in the file are relative to it. `catalog` outranks the one that it names, and `cluster` its start."""
    warn = cache(warn)  # variants share most of their manifests, and so their warnings
    inline = read_documents([path], warn)
    found = [each for each in inline if each.kind == KIND]
    if not found:
        raise InputError(f"{path}: found no object of kind {KIND}")
    if len(found) > 1:
        raise found[1].error((), f"only one can be played, and there is another at {found[0].place()}")
    reader = _Reader(found[0], path if path.is_dir() else path.parent, warn, cluster)
    return reader.scenario([each for each in inline if each.kind != KIND], catalog)


class _Reader:
    def __init__(self, document: Document, folder: Path, warn: Warn, cluster: LiveCluster | None) -> None:
        self._document = document
        self._spec: ScenarioSpec = decode_scenario(document)
        self._folder = folder
        self._warn = warn
        self._cluster = cluster
        self._from_nodes = cluster is not None or self._spec.start_from == NODES

    def scenario(self, inline: list[Document], catalog: Catalog | None) -> Scenario:
        document, spec = self._document, self._spec
        seconds = span_at(document, ("spec", "duration"), spec.duration)
        if seconds < _SHORTEST_SECONDS:
            raise document.error(("spec", "duration"), "must be at least 1m")
        live = self._cluster.documents if self._cluster else ()
        written = from_documents([*live, *self._read(("spec",), spec.manifests), *inline], self._warn)
        catalog = catalog or self._catalog(written)
        shared = tuple(document for document in written.documents if document.kind not in spec.leave_out)
        runs: list[Run] = []
        for index, variant in enumerate(spec.variants or (ScenarioVariant(name="as written"),)):
            path = ("spec", "variants", index) if spec.variants else ("spec",)
            if any(run.name == variant.name for run in runs):
                raise document.error((*path, "name"), "another variant has this name")
            runs.append(self._run(path, variant, shared, catalog))
        return Scenario(
            name=document.name or Path(document.source.name).stem,
            description=spec.description.strip(),
            seconds=seconds,
            seed=spec.seed,
            catalog=catalog,
            node_startup=span_at(document, ("spec", "nodeStartup"), spec.node_startup),
            pod_startup=span_at(document, ("spec", "podStartup"), spec.pod_startup),
            pod_shutdown=span_at(document, ("spec", "podShutdown"), spec.pod_shutdown),
            runs=tuple(runs),
        )

    def _catalog(self, written: Manifests) -> Catalog:
        spec = self._spec
        objects = tuple(written.objects.values()) if self._from_nodes else ()
        try:
            if spec.catalog:
                return load_catalog(self._folder / spec.catalog)
            return bundled_catalog(spec.region or infer_region(objects, self._warn))
        except InputError as error:
            raise self._document.error(
                ("spec", "catalog" if spec.catalog else "region"), str(error)
            ) from None

    def _read(self, path: FieldPath, names: Iterable[str]) -> Iterator[Document]:
        for index, name in enumerate(names):
            try:
                documents = read_documents(
                    [(self._folder / name).absolute() if name == "-" else self._folder / name], self._warn
                )
            except InputError as error:
                raise self._document.error((*path, "manifests", index), str(error)) from None
            yield from (each for each in documents if each.kind != KIND)

    def _run(
        self, path: FieldPath, variant: ScenarioVariant, shared: tuple[Document, ...], catalog: Catalog
    ) -> Run:
        own = from_documents(self._read(path, variant.manifests), self._warn).documents
        replaced = {each.label for each in own}
        documents = [*(each for each in shared if each.label not in replaced), *own]
        manifests = from_documents(self._with_pool_changes(path, variant, documents), self._warn)
        manifests, minimums = scaled_manifests(manifests, self._warn)
        flags = self._flags(("spec",), self._spec.settings) | self._flags(path, variant.settings)
        settings = parse_settings(flags)
        if self._cluster:
            settings = over_controllers(settings, self._cluster.controller_settings, self._warn)
        if not settings.auto.auto and not any(each.kind == NODE_POOLS.kind for each in manifests.documents):
            raise self._document.error(path, "there is no NodePool: add one to this file or to manifests")
        played = [*self._playable(manifests), *_missing_classes(manifests)]
        timeline = Timeline(self._document, self._spec, self._folder, played, catalog, minimums)
        at_start = tuple(each for each in played if each not in timeline.job_templates)
        start = self._real_start(manifests, timeline, catalog, settings) if self._from_nodes else None
        return Run(name=variant.name, documents=at_start, settings=settings, timeline=timeline, start=start)

    def _real_start(
        self, manifests: Manifests, timeline: Timeline, catalog: Catalog, settings: Settings
    ) -> RealStart:
        objects = [
            obj for document, obj in manifests.objects.items() if document not in timeline.job_templates
        ]
        objects += self._cluster.undocumented if self._cluster else ()
        snapshot = snapshot_at_start(objects, SnapshotBuilder(catalog, settings, self._warn))
        if not snapshot.nodes:
            raise self._document.error(("spec", "startFrom"), "there is no Node among the manifests")
        now = self._cluster.now if self._cluster else moment_of(snapshot) or START
        return RealStart(snapshot=snapshot, now=now, manifests=manifests)

    def _with_pool_changes(
        self, path: FieldPath, variant: ScenarioVariant, documents: list[Document]
    ) -> list[Document]:
        pools = {each.name: each for each in documents if each.kind == NODE_POOLS.kind}
        changed = {}
        for name, patch in variant.pools.items():
            where = (*path, "pools", name)
            if name not in pools:
                raise self._document.error(
                    where, f"no NodePool is named {shown(name)}{suggestion(name, pools)}"
                )
            # A mistake in a changed field is reported where the change was written.
            pool = pools[name]
            origins = {
                field: (self._document, (*where, *field)) for field in _changed_fields(pool.body, patch)
            }
            changed[pool] = Document(
                merge(pool.body, patch), pool.source, pool.prefix, {(): (pool, ()), **origins}
            )
        return [changed.get(each, each) for each in documents]

    def _flags(self, path: FieldPath, settings: Mapping[str, Any]) -> dict[str, str]:
        flags = {}
        for name, value in settings.items():
            flag = name.removeprefix("--").replace("-", "_").lower()
            try:
                if isinstance(value, dict | list):
                    raise InputError(f"must be written as on the command line, not as {shown(value)}")
                flags[flag] = str(value).lower() if isinstance(value, bool) else str(value)
                parse_settings({flag: flags[flag]})
            except InputError as error:
                raise self._document.error((*path, "settings", name), str(error)) from None
        return flags

    def _playable(self, manifests: Manifests) -> Iterator[Document]:
        """From a dump of a cluster, only what its users made."""
        for document in manifests.documents:
            typed = manifests.objects.get(document)
            if document.kind == "VerticalPodAutoscaler":
                self._warn(document.describe((), "is not simulated: put its effect in the timeline"))
            elif document.kind in _MADE_BY_THE_CLUSTER or (typed is not None and typed.controller):
                if not self._from_nodes:
                    self._warn(f"left out each {document.kind} that a cluster makes for itself")
            elif (
                isinstance(typed, Workload)
                and max(typed.spec.replicas, typed.spec.parallelism) > MAX_REPLICAS
            ):
                raise document.error(("spec",), f"at most {MAX_REPLICAS} replicas can be simulated")
            else:
                yield document


def _changed_fields(original: Any, patch: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    if isinstance(original, dict) and isinstance(patch, dict):
        for key, child in patch.items():
            yield from _changed_fields(original.get(key), child, (*path, key))
    else:
        yield path


def _missing_classes(manifests: Manifests) -> Iterator[Document]:
    given = {
        lookup(each.body, "metadata", "name")
        for each in manifests.documents
        if each.kind == NODE_CLASSES.kind
    }
    named = {pool.node_class_name for pool in manifests.objects.values() if isinstance(pool, NodePool)}
    for name in sorted(named - given):
        body = {"apiVersion": NODE_CLASSES.api_version, "kind": NODE_CLASSES.kind, "metadata": {"name": name}}
        yield Document(body | {"spec": ANY_NODE_CLASS}, Source("the default node class"))
