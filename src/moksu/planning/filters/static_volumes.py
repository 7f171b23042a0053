"""Volumes of a `no-provisioner` class, which must exist before a claim can have one.

Local ones are counted on each node like a resource. A new node is taken to have enough, since a DaemonSet makes
them once it is up. The others are a fixed stock, which no new node adds to, so each goes to one claim.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from moksu.api import labels as keys
from moksu.api.errors import InputError
from moksu.api.pod import Pod
from moksu.api.podspec import PodSpec
from moksu.api.quantity import Quantity, parse_amount
from moksu.api.requirements import NodeSelector
from moksu.api.storage import PersistentVolume, PersistentVolumeClaim
from moksu.planning.filters.node_affinity import matching_selector
from moksu.planning.model.bits import Bits, members, union
from moksu.planning.model.label_index import NAME_FIELD, LabelIndex
from moksu.planning.model.selectors import selector_requirements
from moksu.planning.snapshot import Snapshot

LOCAL_DRIVER = "local:"
"""Stands where a driver's name does, followed by `class:bytes`."""
DISCOVERY_SECONDS = 300.0
"""How long a node may take to get its local volumes."""


class StaticVolumes:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def are_local(self, class_name: str) -> bool:
        volumes = self._by_class.get(class_name, ())
        return not volumes or any(map(_is_local, volumes))

    def local_driver(self, class_name: str, claim: PersistentVolumeClaim) -> str:
        return f"{LOCAL_DRIVER}{class_name}:{_size(claim.spec.resources.requests)}"

    def free_on(self, nodes: LabelIndex, driver: str) -> Counter[int]:
        class_name, size = driver.removeprefix(LOCAL_DRIVER).rsplit(":", 1)
        fitting = (volume for volume in self._free(class_name) if _size(volume.spec.capacity) >= int(size))
        return Counter(index for volume in fitting for index in members(_reach(nodes, volume)))

    def discovered_on(self, nodes: LabelIndex, driver: str) -> Bits:
        """The nodes that have any volume of the class, and so will get no more."""
        class_name = driver.removeprefix(LOCAL_DRIVER).rpartition(":")[0]
        return union(_reach(nodes, volume) for volume in self._by_class.get(class_name, ()))

    def reserved_for(self, claim_key: str) -> PersistentVolume | None:
        return self._reserved.get(claim_key)

    def share_out(
        self, class_name: str, waiting: Sequence[tuple[Pod, PersistentVolumeClaim]]
    ) -> dict[str, list[PersistentVolume]]:
        """By claim, one volume for each place where it can count on one. Earlier claims come first."""
        stock: dict[NodeSelector | None, list[PersistentVolume]] = defaultdict(list)
        for volume in sorted(self._free(class_name), key=lambda volume: _size(volume.spec.capacity)):
            stock[volume.spec.node_affinity.required].append(volume)
        shares: dict[str, list[PersistentVolume]] = {}
        for pod, claim in waiting:
            if claim.key in shares:
                continue
            size, shares[claim.key] = _size(claim.spec.resources.requests), []
            for place, volumes in stock.items():
                fitting = [volume for volume in volumes if _size(volume.spec.capacity) >= size]
                if not fitting or _rules_out(pod.spec, place):
                    continue
                if not shares[claim.key]:
                    volumes.remove(fitting[0])
                elif len(fitting) < len(waiting):
                    continue  # the other claims could use this place up
                shares[claim.key].append(fitting[0])
        return shares

    def _free(self, class_name: str) -> Iterator[PersistentVolume]:
        for volume in self._by_class.get(class_name, ()):
            if volume.spec.claim_ref is None and not volume.deleting and volume.name not in self._taken:
                yield volume

    @cached_property
    def _taken(self) -> set[str]:
        return {claim.spec.volume_name for claim in self._snapshot.volume_claims.values()}

    @cached_property
    def _by_class(self) -> dict[str, list[PersistentVolume]]:
        found = defaultdict(list)
        for _, volume in sorted(self._snapshot.volumes.items()):
            found[volume.spec.storage_class_name].append(volume)
        return dict(found)

    @cached_property
    def _reserved(self) -> dict[str, PersistentVolume]:
        """A released volume still names its old claim, which a namesake cannot take over."""
        return {
            f"{reference.namespace}/{reference.name}": volume
            for volume in self._snapshot.volumes.values()
            if (reference := volume.spec.claim_ref) and volume.status.phase not in ("Released", "Failed")
        }


def _size(amounts: dict[str, Quantity]) -> int:
    with suppress(InputError):
        return parse_amount("storage", amounts.get("storage", 0))
    return 0


def _is_local(volume: PersistentVolume) -> bool:
    required = volume.spec.node_affinity.required
    return required is not None and (
        volume.spec.local is not None
        or any(
            requirement.key in (keys.HOSTNAME, NAME_FIELD)
            for term in required.node_selector_terms
            for requirement in term.match_expressions + term.match_fields
        )
    )


def _reach(nodes: LabelIndex, volume: PersistentVolume) -> Bits:
    required = volume.spec.node_affinity.required
    return nodes.all if required is None else matching_selector(nodes, required)


def _rules_out(spec: PodSpec, place: NodeSelector | None) -> bool:
    """Whether the pod's own rules on a label leave none of the values that the volume needs."""
    if place is None:
        return False
    own = spec.affinity.node_affinity.required
    alternatives = [term.match_expressions for term in own.node_selector_terms] if own else [()]
    return not any(
        all(
            any(map(wanted.admits, needed.values))
            for wanted in (*selector_requirements(spec), *alternative)
            for needed in term.match_expressions
            if needed.operator == "In"
            and keys.ALIASES.get(needed.key, needed.key) == keys.ALIASES.get(wanted.key, wanted.key)
        )
        for alternative in alternatives
        for term in place.node_selector_terms
    )
