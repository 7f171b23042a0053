"""Changes that a user could make, each applied to a copy of the cluster so that it can be planned again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import replace as with_fields
from typing import Any

from msgspec.structs import replace

from moksu.api import labels
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod
from moksu.api.podspec import PodSpec
from moksu.api.requirements import Requirement
from moksu.api.settings import Settings
from moksu.planning.model.admission import admitted_spec
from moksu.planning.plan import NewNode
from moksu.planning.snapshot import Snapshot

SETTINGS = "settings"


@dataclass(frozen=True)
class World:
    snapshot: Snapshot
    settings: Settings
    edited_pods: frozenset[str]
    """The keys of the pods that a change to the workload reaches."""


@dataclass(frozen=True, eq=False)
class Edit:
    object: str
    """What the user changes: `Kind/name`, a workload, or the controller's settings."""
    description: str
    apply: Callable[[World], World]
    removes_rule: bool = False
    corrects_spelling: bool = False
    milder: Callable[[Sequence[NewNode]], "EditScale"] | None = None
    """Given all that is launched with this edit, the lesser edits that might do as well."""


@dataclass(frozen=True)
class EditScale:
    """Edits by number, the mildest first. If one works, those after it are taken to."""

    size: int
    edit: Callable[[int], Edit]

    @property
    def drastic(self) -> Edit:
        """The last, to be made milder once it is known to work."""
        return with_fields(self.edit(self.size - 1), milder=lambda _: self)


def on_pods(change: Callable[[Pod], Pod]) -> Callable[[World], World]:
    def apply(world: World) -> World:
        by_node = dict(world.snapshot.pods_by_node)
        for name, pods in by_node.items():
            if any(pod.key in world.edited_pods for pod in pods):
                by_node[name] = tuple(change(pod) if pod.key in world.edited_pods else pod for pod in pods)
        return with_fields(world, snapshot=with_fields(world.snapshot, pods_by_node=by_node))

    return apply


def on_specs(change: Callable[[PodSpec], PodSpec]) -> Callable[[World], World]:
    """Replicas go on sharing one spec, which is what lets the planner treat them together."""

    def apply(world: World) -> World:
        changed: dict[int, PodSpec] = {}

        def edited(pod: Pod) -> Pod:
            if id(pod.spec) not in changed:
                changed[id(pod.spec)] = change(admitted_spec(pod, world.snapshot))
            # A version marks the pod as admitted, so that no default undoes the change.
            metadata = replace(pod.metadata, resource_version=pod.metadata.resource_version or "edited")
            return replace(pod, metadata=metadata, spec=changed[id(pod.spec)])

        return on_pods(edited)(world)

    return apply


def with_annotation(key: str, value: str, base: Mapping[str, str]) -> Callable[[World], World]:
    shared = {**base, key: value}
    return on_pods(lambda pod: replace(pod, metadata=replace(pod.metadata, annotations=shared)))


def on_pool(name: str, change: Callable[[NodePool], NodePool]) -> Callable[[World], World]:
    def apply(world: World) -> World:
        pools = {**world.snapshot.pools, name: change(world.snapshot.pools[name])}
        return with_fields(world, snapshot=with_fields(world.snapshot, pools=pools))

    return apply


def on_requirement(name: str, old: Requirement, new: Requirement | None) -> Callable[[World], World]:
    def change(pool: NodePool) -> NodePool:
        template = pool.spec.template
        kept = filter(None, (new if each == old else each for each in template.spec.requirements))
        spec = replace(template.spec, requirements=tuple(kept))
        return with_spec(pool, template=replace(template, spec=spec))

    return on_pool(name, change)


def with_node_label(pool: NodePool, key: str, value: str) -> NodePool:
    """The pool's recorded hash goes, as it would no longer be that of the template."""
    template = pool.spec.template
    metadata = replace(template.metadata, labels={**(template.metadata.labels or {}), key: value})
    annotations = {name: text for name, text in pool.annotations.items() if name != labels.POOL_HASH}
    pool = replace(pool, metadata=replace(pool.metadata, annotations=annotations))
    return with_spec(pool, template=replace(template, metadata=metadata))


def with_spec(pool: NodePool, **fields: Any) -> NodePool:
    return replace(pool, spec=replace(pool.spec, **fields))


def on_planning(**fields: Any) -> Callable[[World], World]:
    def apply(world: World) -> World:
        planning = with_fields(world.settings.planning, **fields)
        return with_fields(world, settings=with_fields(world.settings, planning=planning))

    return apply
