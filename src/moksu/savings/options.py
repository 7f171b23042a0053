"""What else would pay: each change is made to the settled cluster, and the planner then settles it again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from moksu.api import labels as keys
from moksu.api.nodepool import NodePool
from moksu.api.requirements import Requirement
from moksu.api.settings import Settings
from moksu.catalog.types import InstanceType
from moksu.planning.model.decisions import Cause
from moksu.planning.model.node_labels import canonical_key
from moksu.planning.model.policy import SURGE
from moksu.planning.model.pool_rules import pool_rules
from moksu.planning.projection import BlockerCosts
from moksu.planning.projection.edits import annotated, with_pools
from moksu.planning.snapshot import Snapshot
from moksu.providers.aws.catalog.ec2 import aws_label

_ARM = "arm64"
_CATEGORY, _GENERATION, _CPUS = aws_label("category"), aws_label("generation"), aws_label("cpu")
_NAMING = (keys.INSTANCE_TYPE, aws_label("family"), aws_label("cpu-manufacturer"))
_NARROWING = (
    keys.INSTANCE_TYPE,
    _CATEGORY,
    _GENERATION,
    _CPUS,
    *map(aws_label, ("family", "size", "memory")),
)
_GENERAL_CATEGORIES = ("c", "m", "r")
_OLDEST_GENERATION = 3

Requirements = tuple[Requirement, ...]
Edit = Callable[[Requirements, Sequence[InstanceType], Sequence[InstanceType]], Requirements]
"""From a pool's requirements, the types that it allows and those that its class offers, to new requirements."""


@dataclass(frozen=True, kw_only=True)
class WhatIf:
    name: str
    change: str
    caveat: str
    snapshot: Snapshot
    settings: Settings


def what_ifs(costs: BlockerCosts, settings: Settings) -> Iterator[WhatIf]:
    """Only those that would change something."""
    snapshot = costs.settled.snapshot
    on_ec2 = any(_CATEGORY in node.labels for node in snapshot.nodes.values())
    edits: list[tuple[str, Edit, str, str]] = [
        ("wider-pool", _wider, "Allow every c, m and r type in", "Pods meet other CPUs and node sizes"),
        (
            "graviton",
            _with_arm,
            f"Allow arm64{' (Graviton)' * on_ec2} in",
            "Every image must be built for arm64",
        ),
        ("spot", _with_spot, "Allow spot in", "A node can be taken back at short notice"),
    ]
    for name, edit, change, caveat in edits:
        if pools := _edited_pools(snapshot, edit):
            change += f" pool{'s' * (len(pools) > 1)} {', '.join(pool.name for pool in pools)}"
            edited = with_pools(snapshot, *pools)
            yield WhatIf(name=name, change=change, caveat=caveat, snapshot=edited, settings=settings)
    if any(blocker.cause is Cause.PDB for blocker in costs.blockers):
        yield WhatIf(
            name="surge",
            change=f'Annotate the pools with {SURGE}: "true"',
            caveat="A single replica runs twice for a moment",
            snapshot=with_pools(
                snapshot, *(annotated(pool, {SURGE: "true"}) for pool in snapshot.pools.values())
            ),
            settings=replace(settings, disruption=replace(settings.disruption, surge=True)),
        )
        strict = {
            key for key, pdb in snapshot.pdbs.items() if pdb.status and not pdb.status.disruptions_allowed
        }
        yield WhatIf(
            name="pdbs",
            change=f"Let one pod go under each PDB that allows none ({len(strict)})",
            caveat="A single replica is down while it moves",
            snapshot=replace(
                snapshot, pdbs={key: pdb for key, pdb in snapshot.pdbs.items() if key not in strict}
            ),
            settings=settings,
        )


def _edited_pools(snapshot: Snapshot, edit: Edit) -> list[NodePool]:
    """The pools with nodes that the edit lets launch something more, and nothing less."""
    in_use = {claim.pool_name for claim in snapshot.claims.values()}
    edited = []
    for name, pool in sorted(snapshot.pools.items()):
        offered = snapshot.instance_types.get(name, ())
        before = pool_rules(pool, offered).allowed
        types = list(dict.fromkeys(instance_type for instance_type, _ in before))
        if name in in_use and types and not pool.is_static:
            template = pool.spec.template
            spec = structs.replace(
                template.spec, requirements=edit(template.spec.requirements, types, offered)
            )
            pool = structs.replace(
                pool, spec=structs.replace(pool.spec, template=structs.replace(template, spec=spec))
            )
            if set(pool_rules(pool, offered).allowed) > set(before):
                edited.append(pool)
    return edited


def _wider(
    requirements: Requirements, allowed: Sequence[InstanceType], _: Sequence[InstanceType]
) -> Requirements:
    """The architectures stay as they are, even where only a list of types chose them."""
    if any(_CATEGORY not in kind.labels or not _is_general(kind) for kind in allowed):
        return requirements
    generations = (int(text) for kind in allowed if (text := kind.labels.get(_GENERATION, "")).isdecimal())
    return (
        *(requirement for requirement in requirements if canonical_key(requirement.key) not in _NARROWING),
        _one_of(keys.ARCH, *(kind.labels.get(keys.ARCH, "") for kind in allowed)),
        _one_of(_CATEGORY, *_GENERAL_CATEGORIES, *(kind.labels[_CATEGORY] for kind in allowed)),
        Requirement(
            key=_GENERATION, operator="Gt", values=(str(min((_OLDEST_GENERATION, *generations)) - 1),)
        ),
    )


def _is_general(instance_type: InstanceType) -> bool:
    return not any(aws_label(f"{device}-count") in instance_type.labels for device in ("gpu", "accelerator"))


def _with_arm(
    requirements: Requirements, allowed: Sequence[InstanceType], offered: Sequence[InstanceType]
) -> Requirements:
    """A pool that names its types or families gains the arm64 ones of the same categories and sizes."""
    if any(kind.labels.get(keys.ARCH) == _ARM for kind in allowed):
        return requirements
    shapes = {(kind.labels.get(_CATEGORY), kind.labels.get(_CPUS)) for kind in allowed}
    peers = [
        kind
        for kind in offered
        if kind.labels.get(keys.ARCH) == _ARM
        and (kind.labels.get(_CATEGORY), kind.labels.get(_CPUS)) in shapes
    ]
    for key in (keys.ARCH, *_NAMING):
        requirements = _admitting(requirements, key, *(kind.labels.get(key, "") for kind in peers))
    return requirements


def _with_spot(requirements: Requirements, *_: Sequence[InstanceType]) -> Requirements:
    return _admitting(requirements, keys.CAPACITY_TYPE, keys.SPOT)


def _admitting(requirements: Requirements, key: str, *values: str) -> Requirements:
    def widened(requirement: Requirement) -> Requirement:
        if canonical_key(requirement.key) != key or requirement.operator not in ("In", "NotIn"):
            return requirement
        listed = set(requirement.values)
        listed = listed | set(values) if requirement.operator == "In" else listed - set(values)
        return structs.replace(requirement, values=tuple(sorted(listed)))

    return tuple(map(widened, requirements))


def _one_of(key: str, *values: str) -> Requirement:
    return Requirement(key=key, operator="In", values=tuple(sorted(set(values))))
