"""A snapshot made without the controller: from files or one reading of a cluster, priced from a catalog."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from dataclasses import replace as with_fields
from typing import Any

from msgspec.structs import replace

from moksu.advice.expansion import Describe, missing_pods
from moksu.api import labels
from moksu.api.capacity import CapacityBuffer, NodeOverlay
from moksu.api.class_kinds import NodeClassKind, kind_of
from moksu.api.core import Node
from moksu.api.errors import InputError
from moksu.api.fields import FieldPath
from moksu.api.meta import Object
from moksu.api.model import Json
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod
from moksu.api.settings import Settings
from moksu.api.text import listing
from moksu.api.validation import object_problems, pool_problems
from moksu.catalog.overlays import OverlayCache
from moksu.catalog.scores import scoring_of, scoring_problem
from moksu.catalog.types import Catalog
from moksu.planning.model.policy import policy_of
from moksu.planning.model.pool_size import min_nodes
from moksu.planning.snapshot import Snapshot
from moksu.providers.declaration import Offline, Types
from moksu.providers.registry import provider_for


def _by_name(obj: Object, path: FieldPath, message: str) -> str:
    return f"{type(obj).__name__}/{obj.key}: {message}"


@dataclass(frozen=True)
class SnapshotBuilder:
    catalog: Catalog
    settings: Settings
    warn: Callable[[str], None] = lambda _: None
    describe: Describe = _by_name
    documents: Sequence[Json] = ()
    """Every manifest in the files, for a provider whose offerings are objects of other kinds."""

    def from_files(self, objects: Sequence[Object]) -> Snapshot:
        """Workloads get their pods, and every pod without a node waits for one."""
        waiting = self._with_waiting_pods(objects)
        return self._snapshot([*waiting, *missing_pods(waiting, self.describe)], whole_cluster=False)

    def as_written(self, objects: Sequence[Object]) -> Snapshot:
        """Just the objects in the files: workloads get no pods."""
        return self._snapshot(objects, whole_cluster=False)

    def from_cluster(self, objects: Sequence[Object]) -> Snapshot:
        return self._snapshot(objects, whole_cluster=True)

    def _snapshot(self, objects: Sequence[Object], whole_cluster: bool) -> Snapshot:
        pools = {each.name: each for each in objects if isinstance(each, NodePool)}
        provider = provider_for(objects)
        kind = provider.node_class
        classes: dict[str, Any] = {obj.name: obj for obj in objects if kind_of(obj) is kind}
        offline = with_fields(self._offline, objects=objects)
        published = self.catalog.types_by_pool
        unpublished = [pool for pool in pools.values() if pool.name not in published]
        by_class = {
            name: provider.offline_types(classes[name], offline)
            for name in dict.fromkeys(pool.node_class_name for pool in unpublished)
            if name in classes and not (classes[name].uid and object_problems(classes[name]))
        }
        types, problems = {}, {}
        for name, pool in pools.items():
            known = published.get(name, by_class.get(pool.node_class_name))
            types[name] = provider.types_without_class(pool, offline) if known is None else known
            problem = self.catalog.pool_problems.get(name, "")
            # A dump may hold an invalid pool or class, which a written file cannot.
            invalid = pool.uid and (
                pool_problems(pool) or (known is None and pool.node_class_name in classes)
            )
            node_class = classes.get(pool.node_class_name)
            if (whole_cluster or invalid or (node_class and node_class.conditions)) and not problem:
                problem = _launch_problem(pool, node_class, kind)
            elif known is None and node_class is None:
                missing = f"{kind.name} {pool.node_class_name} is missing from the inputs"
                self._note(
                    pool, ("spec", "template", "spec", "nodeClassRef"), f"{missing}, so defaults are assumed"
                )
            if problem:
                problems[name] = problem
                self._note(pool, (), f"can launch nothing: {problem}")
            self._check_zones(pool)
            self._check_types(pool)
            self._check_annotations(pool)
        overlays = {each.name: each for each in objects if isinstance(each, NodeOverlay)}
        overlaid = OverlayCache().apply(
            overlays.values() if self.settings.gates.node_overlay else (), pools, types
        )
        for name, rejection in overlaid.rejected.items():
            self._note(overlays[name], (), f"is not applied: {rejection.message}")
        self._check_gates(objects)
        return with_fields(Snapshot.of(objects, overlaid.instance_types, problems), node_classes=classes)

    def _with_waiting_pods(self, objects: Sequence[Object]) -> list[Object]:
        """A dump without Nodes stands for an empty cluster, in which controllers would remake their pods."""
        has_nodes = any(isinstance(each, Node) for each in objects)
        result, moved, left = [], 0, []
        for each in objects:
            if isinstance(each, Pod) and each.active:
                if each.node_name and not has_nodes and each.controller and each.movable:
                    moved += 1
                    each = replace(each, node_name="", phase="Pending", ready=False)
                elif each.node_name and not has_nodes and each.movable:
                    left.append(each)
                if not each.node_name:
                    metadata = replace(each.metadata, uid=each.uid or each.key)
                    each = replace(each, metadata=metadata, unschedulable=not each.unreadable)
            result.append(each)
        if moved:
            self.warn(f"the inputs have no Nodes, so the pods that ran on them ({moved}) are planned afresh")
        if left:
            self._note(
                left[0], ("spec", "nodeName"), f"bare pods that have a node ({len(left)}) are not planned"
            )
        return result

    def types_of(self, node_class: Object) -> Types:
        return provider_for([node_class]).offline_types(node_class, self._offline)

    @property
    def _offline(self) -> Offline:
        return Offline(
            catalog=self.catalog, settings=self.settings, documents=self.documents, note=self._note
        )

    def _check_zones(self, pool: NodePool) -> None:
        for index, requirement in enumerate(pool.spec.template.spec.requirements):
            unknown = [zone for zone in requirement.values if zone not in self.catalog.zones]
            if unknown and labels.ALIASES.get(requirement.key, requirement.key) == labels.ZONE:
                path = ("spec", "template", "spec", "requirements", index, "values")
                known = f"the catalog's zones in {self.catalog.region} are {', '.join(self.catalog.zones)}"
                self._note(pool, path, f"unknown zone {', '.join(unknown)}: {known}")

    def _check_types(self, pool: NodePool) -> None:
        """The pool may be right, and the catalog behind."""
        for index, requirement in enumerate(pool.spec.template.spec.requirements):
            key = labels.ALIASES.get(requirement.key, requirement.key)
            if requirement.operator == "In" and key.endswith(("/instance-type", "/instance-family")):
                priced = {
                    listed.labels.get(key) for listed in self.catalog.instance_types if listed.offerings
                }
                if self.catalog.instance_types and (
                    lacking := [name for name in requirement.values if name not in priced]
                ):
                    path = ("spec", "template", "spec", "requirements", index, "values")
                    self._note(pool, path, f"the catalog lacks {listing(lacking)}, or has no price")
        scoring = scoring_of(pool)
        if scoring.by_performance and not all(
            listed.cpu_performance for listed in self.catalog.instance_types
        ):
            self._note(
                pool,
                (),
                "rough estimates of CPU performance stand in for those that the catalog lacks",
            )

    def _check_annotations(self, pool: NodePool) -> None:
        problems = list(policy_of(pool, self.settings).problems)
        problems += filter(None, [scoring_problem(pool)])
        try:
            min_nodes(pool)
        except InputError as error:
            problems.append(str(error))
        for problem in problems:
            self._note(pool, (), problem)

    def _check_gates(self, objects: Iterable[Object]) -> None:
        gates = self.settings.gates
        for each in objects:
            if isinstance(each, NodeOverlay) and not gates.node_overlay:
                gate = "NodeOverlay"
            elif isinstance(each, CapacityBuffer) and not gates.capacity_buffer:
                gate = "CapacityBuffer"
            elif isinstance(each, NodePool) and each.is_static and not gates.static_capacity:
                gate = "StaticCapacity"
            else:
                continue
            self._note(each, (), f"has no effect without --feature-gates {gate}=true")

    def _note(self, obj: Object, path: FieldPath, message: str) -> None:
        self.warn(self.describe(obj, path, message))


def _launch_problem(pool: NodePool, node_class: Object | None, kind: NodeClassKind) -> str:
    """A class that no controller has judged yet counts as ready, so that a plan can precede the install."""
    reference = pool.spec.template.spec.node_class_ref
    if not kind.matches(reference):
        return f"its class is a {reference.kind} of {reference.group}, which moksu does not run"
    if invalid := pool_problems(pool):
        return f"the pool is invalid: {'; '.join(invalid)}"
    name = f"{kind.name} {reference.name}"
    if node_class is None:
        return f"{name} does not exist"
    if node_class.deleting:
        return f"{name} is being deleted"
    if problems := object_problems(node_class):
        return f"{name} is invalid: {problems[0]}"
    ready = node_class.condition("Ready")
    return (
        f"{name} is not ready: {ready.message or ready.reason}" if ready and ready.status == "False" else ""
    )
