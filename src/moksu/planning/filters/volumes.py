"""Volumes: where they let a pod run, and how many of a node's attachments they take.

An attachment is counted like a resource, named by `attachment_resource`. Pods that share a claim
on one node share its attachment.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from moksu.api import labels as keys
from moksu.api.class_kinds import is_zonal_driver
from moksu.api.meta import ObjectMeta
from moksu.api.pod import Pod
from moksu.api.podspec import VolumeClaimSpec
from moksu.api.requirements import NodeSelector, NodeSelectorTerm, Requirement
from moksu.api.storage import (
    MIGRATED_PROVISIONERS,
    SELECTED_NODE,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from moksu.planning.filters.static_volumes import LOCAL_DRIVER, StaticVolumes
from moksu.planning.model.admission import is_admitted
from moksu.planning.model.label_index import NAME_FIELD
from moksu.planning.snapshot import Snapshot

ATTACHMENTS = "attachable-volumes-"
LOCAL_VOLUMES = ATTACHMENTS + LOCAL_DRIVER
UNLIMITED_ATTACHMENTS = 1 << 30

_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_ZONAL_LABELS = (
    keys.ZONE,
    keys.REGION,
    *(alias for alias in keys.ALIASES if alias.startswith("failure-domain")),
)


def attachment_resource(driver: str) -> str:
    return ATTACHMENTS + driver


@dataclass(frozen=True)
class PodVolumes:
    problem: str = ""
    """Why kube-scheduler will place the pod nowhere."""
    topology: tuple[NodeSelector, ...] = ()
    """A node must match them all."""
    claims: frozenset[tuple[str, str]] = frozenset()
    """Attachments that other pods may share, as resource and claim."""
    private: tuple[str, ...] = ()
    """The resource of each attachment that is the pod's alone."""
    exclusive: tuple[str, ...] = ()
    """Claims that only one pod in the cluster may use."""
    unbound: bool = False
    """A volume is still to be made, which only kube-scheduler can set off."""
    zonal_unbound: tuple[str, ...] = ()
    """Claims whose volume will be made in the zone of their first pod."""


NO_VOLUMES = PodVolumes()


@dataclass
class _Needs:
    problem: str = ""
    driver: str = ""
    topology: list[NodeSelector] = field(default_factory=list)
    unbound: bool = False


class Storage:
    """Reads pods' volumes against one snapshot."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.static = StaticVolumes(snapshot)
        self._shares: dict[str, dict[str, list[PersistentVolume]]] = {}

    def volumes_of(self, pod: Pod) -> PodVolumes:
        if not pod.spec.volumes:
            return NO_VOLUMES
        found = list(self._claims_of(pod))
        attached = [(name, attachment_resource(needs.driver)) for name, _, needs in found if needs.driver]
        return PodVolumes(
            problem=next((needs.problem for _, _, needs in found if needs.problem), ""),
            topology=tuple(selector for _, _, needs in found for selector in needs.topology),
            claims=frozenset((resource, name) for name, resource in attached if name),
            private=tuple(resource for name, resource in attached if not name),
            exclusive=tuple(
                name for name, spec, _ in found if name and "ReadWriteOncePod" in spec.access_modes
            ),
            unbound=any(needs.unbound for _, _, needs in found),
            zonal_unbound=tuple(
                name for name, _, needs in found if name and needs.unbound and is_zonal_driver(needs.driver)
            ),
        )

    def _claims_of(self, pod: Pod) -> Iterator[tuple[str, VolumeClaimSpec, _Needs]]:
        """Each claim's key, which is empty where no other pod can name it, with its spec and needs."""
        for volume in pod.spec.volumes:
            if volume.in_tree_driver:
                yield "", VolumeClaimSpec(), _Needs(driver=volume.in_tree_driver)
            elif volume.ephemeral is not None:
                read = self._remade if pod.node_name else self._read
                yield "", *read(pod, f"{pod.name}-{volume.name}", volume.ephemeral.volume_claim_template.spec)
            elif volume.persistent_volume_claim is not None:
                name = volume.persistent_volume_claim.claim_name
                yield f"{pod.namespace}/{name}", *self._read(pod, name, self._template_of(pod, name))

    def _template_of(self, pod: Pod, claim_name: str) -> VolumeClaimSpec | None:
        owner = self._snapshot.stateful_sets.get(pod.workload)
        templates = owner.spec.volume_claim_templates if owner else ()
        return next(
            (
                claim_template.spec
                for claim_template in templates
                if claim_name == f"{claim_template.name}-{pod.name}"
            ),
            None,
        )

    def _remade(self, pod: Pod, name: str, template: VolumeClaimSpec) -> tuple[VolumeClaimSpec, _Needs]:
        """A generic ephemeral volume is deleted with its pod, so where it is says nothing of the next one."""
        needs = self._unbound(PersistentVolumeClaim(spec=template), pod)
        driver = (
            self._read(pod, name, template)[1].driver if needs.problem or not needs.driver else needs.driver
        )
        return template, _Needs(driver=driver, topology=needs.topology, unbound=True)

    def _read(self, pod: Pod, name: str, template: VolumeClaimSpec | None) -> tuple[VolumeClaimSpec, _Needs]:
        claim = self._snapshot.volume_claims.get(f"{pod.namespace}/{name}")
        if claim is None and template is None:
            return VolumeClaimSpec(), _Needs(problem=f"its PersistentVolumeClaim {name} does not exist")
        claim = claim or _to_be_made(pod, name, template)
        if claim.deleting or claim.status.phase == "Lost":
            needs = _Needs(problem="is being deleted" if claim.deleting else "has lost its volume")
        elif claim.spec.volume_name:
            needs = self._bound(claim.spec.volume_name)
        else:
            needs = self._unbound(claim, pod)
        if needs.problem:
            needs.problem = f"its PersistentVolumeClaim {name} {needs.problem}"
        return claim.spec, needs

    def _bound(self, volume_name: str) -> _Needs:
        volume = self._snapshot.volumes.get(volume_name)
        if volume is None:
            return _Needs(problem=f"is bound to the PersistentVolume {volume_name}, which does not exist")
        return _Needs(driver=volume.spec.driver, topology=_topology_of(volume))

    def _class_of(self, claim: PersistentVolumeClaim) -> StorageClass | None:
        name = claim.spec.storage_class_name
        return self._default_class if name is None else self._snapshot.storage_classes.get(name)

    def _unbound(self, claim: PersistentVolumeClaim, pod: Pod) -> _Needs:
        name, storage_class = claim.spec.storage_class_name, self._class_of(claim)
        if storage_class is None:
            if name != "" and not is_admitted(pod) and not self._snapshot.storage_classes:
                return _Needs(unbound=True)  # manifests seldom come with their cluster's classes
            missing = f"its StorageClass {name} does not exist" if name else "it has no StorageClass"
            return _Needs(problem=f"is not bound, and {missing}")
        if storage_class.volume_binding_mode != "WaitForFirstConsumer":
            return _Needs(
                problem=f"is not bound yet, and its StorageClass {storage_class.name} binds Immediately, "
                "so the volume's zone is unknown"
            )
        if storage_class.provisioner == _NO_PROVISIONER:
            return self._awaiting_volume(claim, storage_class, pod)
        driver = MIGRATED_PROVISIONERS.get(storage_class.provisioner, storage_class.provisioner)
        topology = _allowed_topology(storage_class)
        if (node_name := claim.annotations.get(SELECTED_NODE)) in self._snapshot.nodes:
            named = Requirement(key=NAME_FIELD, operator="In", values=(str(node_name),))
            topology.append(NodeSelector(node_selector_terms=(NodeSelectorTerm(match_fields=(named,)),)))
        return _Needs(driver=driver, topology=topology, unbound=True)

    def _awaiting_volume(self, claim: PersistentVolumeClaim, storage_class: StorageClass, pod: Pod) -> _Needs:
        name = storage_class.name
        if reserved := self.static.reserved_for(claim.key):
            return _Needs(topology=_topology_of(reserved), unbound=True)
        if self.static.are_local(name):
            driver = self.static.local_driver(name, claim)
            return _Needs(driver=driver, topology=_allowed_topology(storage_class), unbound=True)
        if name not in self._shares:
            self._shares[name] = self.static.share_out(name, list(self._waiting_for(storage_class)))
        free = self._shares[name].get(claim.key)
        if free is None:
            free = self.static.share_out(name, [(pod, claim)])[claim.key]
        if not free:
            return _Needs(problem=f"is not bound, and no volume of the class {name} is free")
        selectors = [volume.spec.node_affinity.required for volume in free]
        if None in selectors:
            return _Needs(unbound=True)
        terms = tuple(term for selector in selectors if selector for term in selector.node_selector_terms)
        return _Needs(topology=[NodeSelector(node_selector_terms=terms)], unbound=True)

    def _waiting_for(self, storage_class: StorageClass) -> Iterator[tuple[Pod, PersistentVolumeClaim]]:
        """The unbound claims of the pods that have no node, oldest pod first."""
        pods = (pod for pod in self._snapshot.unbound_pods if pod.spec.volumes and pod.active)
        for pod in sorted(pods, key=lambda pod: (pod.created_at, len(pod.name), pod.key)):
            for volume in pod.spec.volumes:
                if volume.ephemeral is not None:
                    name = f"{pod.name}-{volume.name}"
                    template: VolumeClaimSpec | None = volume.ephemeral.volume_claim_template.spec
                elif volume.persistent_volume_claim is not None:
                    name = volume.persistent_volume_claim.claim_name
                    template = self._template_of(pod, name)
                else:
                    continue
                claim = self._snapshot.volume_claims.get(f"{pod.namespace}/{name}")
                if claim is None and template is not None:
                    claim = _to_be_made(pod, name, template)
                waits = claim and not claim.spec.volume_name and not self.static.reserved_for(claim.key)
                if claim and waits and self._class_of(claim) is storage_class:
                    yield pod, claim

    @cached_property
    def topology_keys(self) -> set[str]:
        """The node labels that any volume or storage class selects on."""
        selectors = chain(
            *map(_topology_of, self._snapshot.volumes.values()),
            *map(_allowed_topology, self._snapshot.storage_classes.values()),
        )
        terms = (term for selector in selectors for term in selector.node_selector_terms)
        return {requirement.key for term in terms for requirement in term.match_expressions}

    @cached_property
    def _default_class(self) -> StorageClass | None:
        classes = self._snapshot.storage_classes.values()
        defaults = [
            storage_class
            for storage_class in classes
            if storage_class.annotations.get(_DEFAULT_CLASS) == "true"
        ]
        return min(
            defaults, key=lambda storage_class: (-storage_class.created_at, storage_class.name), default=None
        )


def _to_be_made(pod: Pod, name: str, template: VolumeClaimSpec | None) -> PersistentVolumeClaim:
    metadata = ObjectMeta(name=name, namespace=pod.namespace)
    return PersistentVolumeClaim(metadata=metadata, spec=template or VolumeClaimSpec())


def _topology_of(volume: PersistentVolume) -> list[NodeSelector]:
    """Older volumes give their zones as a label, joined by two underscores."""
    required = volume.spec.node_affinity.required
    labelled = tuple(
        Requirement(key=key, operator="In", values=tuple(volume.labels[key].split("__")))
        for key in _ZONAL_LABELS
        if key in volume.labels
    )
    by_label = NodeSelector(node_selector_terms=(NodeSelectorTerm(match_expressions=labelled),))
    return ([required] if required else []) + ([by_label] if labelled else [])


def _allowed_topology(storage_class: StorageClass) -> list[NodeSelector]:
    terms = tuple(
        NodeSelectorTerm(
            match_expressions=tuple(
                Requirement(key=topology_values.key, operator="In", values=topology_values.values)
                for topology_values in term.match_label_expressions
            )
        )
        for term in storage_class.allowed_topologies
    )
    return [NodeSelector(node_selector_terms=terms)] if terms else []
