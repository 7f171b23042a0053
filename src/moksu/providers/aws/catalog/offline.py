"""What a class offers by the catalog and its own status, for commands that do not call AWS."""

from dataclasses import replace

import msgspec

from moksu.api import labels
from moksu.api.errors import InputError
from moksu.api.nodeclass import KUBELET_ANNOTATION, AMISelectorTerm, EC2NodeClass, EC2NodeClassSpec, Kubelet
from moksu.api.nodepool import NodePool
from moksu.api.requirements import Requirement, satisfies
from moksu.api.validation import object_problems
from moksu.catalog.types import Catalog, InstanceType, Offering
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.providers.aws.catalog.class_capacity import (
    ResolvedCapacity,
    image_for,
    resolved_capacity,
    with_class_capacity,
)
from moksu.providers.aws.catalog.node_settings import WINDOWS_BUILDS, types_under
from moksu.providers.aws.catalog.regions import infer_region
from moksu.providers.aws.catalog.tenancy import names_tenancy, with_tenancies
from moksu.providers.declaration import Offline, Sources, Types


def default_catalog(sources: Sources) -> Catalog:
    return bundled_catalog(sources.region or infer_region(sources.objects, sources.warn))


def class_types(node_class: EC2NodeClass, offline: Offline) -> Types:
    aws = offline.settings.aws
    types = types_under(
        offline.catalog.instance_types,
        node_class.spec,
        reserved_enis=aws.reserved_enis,
        count_disks=aws.count_disks,
    )
    if images := node_class.status.amis:
        # A type whose catalog names no architecture is taken to suit an amd64 image.
        types = tuple(
            listed for listed in types if image_for(images, {labels.ARCH: "amd64", **listed.labels})
        )
    types = _with_wanted_tenancies(_with_class_capacity(types, node_class, offline), offline)
    return _in_subnets(types, node_class, offline)


def _with_wanted_tenancies(types: Types, offline: Offline) -> Types:
    return with_tenancies(types) if any(map(names_tenancy, offline.objects)) else types


def _in_subnets(types: Types, node_class: EC2NodeClass, offline: Offline) -> Types:
    """Zone names stand for other zones in each account, so the status's ids outrank the catalog's."""
    subnets = [subnet for subnet in node_class.status.subnets if subnet.zone in offline.catalog.zones]
    zone_labels = {
        subnet.zone: {labels.ZONE_ID: subnet.zone_id} if subnet.zone_id else {} for subnet in subnets
    }
    if not zone_labels:
        return types

    def offerings_of(listed: InstanceType) -> tuple[Offering, ...]:
        return tuple(
            replace(offering, labels={**offering.labels, **zone_labels[offering.zone]})
            for offering in listed.offerings
            if offering.zone in zone_labels
        )

    return tuple(replace(listed, offerings=offerings_of(listed)) for listed in types)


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
    """Default settings, but for an older pool's own kubelet settings, and Windows where the pool requires it."""
    try:
        kubelet = msgspec.json.decode(pool.annotations.get(KUBELET_ANNOTATION, "{}"), type=Kubelet)
    except msgspec.DecodeError:
        kubelet = Kubelet()
        offline.note(pool, ("metadata", "annotations", KUBELET_ANNOTATION), "cannot be read, and is left out")
    problems = object_problems(EC2NodeClass(spec=EC2NodeClassSpec(kubelet=kubelet)))
    if any(problem.path[:2] == ("spec", "kubelet") for problem in problems):
        kubelet = Kubelet()
    spec = EC2NodeClassSpec(kubelet=kubelet, ami_selector_terms=_windows_images(pool))
    types = offline.catalog.instance_types
    return _with_wanted_tenancies(
        types if spec == EC2NodeClassSpec() else types_under(types, spec, count_disks=False), offline
    )


def _windows_images(pool: NodePool) -> tuple[AMISelectorTerm, ...]:
    """Empty for a pool that allows Linux."""
    template = pool.spec.template
    wanted = [
        Requirement(key=key, operator=requirement.operator, values=requirement.values)
        for requirement in template.spec.requirements
        if (key := labels.ALIASES.get(requirement.key, requirement.key)) in (labels.OS, labels.WINDOWS_BUILD)
    ]
    fixed = template.metadata.labels or {}
    if fixed.get(labels.OS) != "windows" and satisfies({labels.OS: "linux"}, wanted):
        return ()
    for family, build in sorted(WINDOWS_BUILDS.items(), key=lambda pair: pair[0] != "Windows2022"):
        if satisfies({labels.OS: "windows", labels.WINDOWS_BUILD: build}, wanted):
            return (AMISelectorTerm(alias=f"{family.lower()}@latest"),)
    return ()
