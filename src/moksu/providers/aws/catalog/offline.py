"""What a class offers by the catalog and its own status, for commands that do not call AWS."""

from dataclasses import replace

import msgspec

from moksu.api.errors import InputError
from moksu.api.nodeclass import KUBELET_ANNOTATION, EC2NodeClass, EC2NodeClassSpec, Kubelet
from moksu.api.nodepool import NodePool
from moksu.api.validation import object_problems
from moksu.catalog.types import Catalog
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.providers.aws.catalog.class_capacity import (
    ResolvedCapacity,
    resolved_capacity,
    with_class_capacity,
)
from moksu.providers.aws.catalog.node_settings import types_under
from moksu.providers.aws.catalog.regions import infer_region
from moksu.providers.declaration import Offline, Sources, Types


def default_catalog(sources: Sources) -> Catalog:
    return bundled_catalog(sources.region or infer_region(sources.objects, sources.warn))


def class_types(node_class: EC2NodeClass, offline: Offline) -> Types:
    types = types_under(
        offline.catalog.instance_types, node_class.spec, reserved_enis=offline.settings.aws.reserved_enis
    )
    types = _with_class_capacity(types, node_class, offline)
    zones = {subnet.zone for subnet in node_class.status.subnets} & set(offline.catalog.zones)
    if not zones:
        return types
    return tuple(
        replace(listed, offerings=tuple(offering for offering in listed.offerings if offering.zone in zones))
        for listed in types
    )


def _with_class_capacity(types: Types, node_class: EC2NodeClass, offline: Offline) -> Types:
    try:
        known = resolved_capacity(node_class)
    except InputError as error:
        known = ResolvedCapacity()
        offline.note(node_class, ("metadata", "annotations"), str(error))
    spec, enabled = node_class.spec, offline.settings.gates.reserved_capacity
    if spec.capacity_reservation_selector_terms and not (enabled and known.unused):
        gated = "has no effect without --feature-gates ReservedCapacity=true"
        found = "no free reserved capacity is known, so the plan uses only what the catalog lists"
        offline.note(node_class, ("spec", "capacityReservationSelectorTerms"), found if enabled else gated)
    if spec.placement_group_selector and not known.placement_group:
        offline.note(
            node_class,
            ("spec", "placementGroupSelector"),
            "moksu has not looked the group up, so the plan leaves it out",
        )
    return with_class_capacity(types, node_class.status.capacity_reservations if enabled else (), known)


def types_without_class(pool: NodePool, offline: Offline) -> Types:
    """Default settings, but for the kubelet settings that an older pool carried itoffline."""
    try:
        kubelet = msgspec.json.decode(pool.annotations.get(KUBELET_ANNOTATION, "{}"), type=Kubelet)
    except msgspec.DecodeError:
        kubelet = Kubelet()
        offline.note(pool, ("metadata", "annotations", KUBELET_ANNOTATION), "cannot be read, and is left out")
    spec = EC2NodeClassSpec(kubelet=kubelet)
    problems = object_problems(EC2NodeClass(spec=spec))
    if kubelet == Kubelet() or any(problem.path[:2] == ("spec", "kubelet") for problem in problems):
        return offline.catalog.instance_types
    return types_under(offline.catalog.instance_types, spec)
