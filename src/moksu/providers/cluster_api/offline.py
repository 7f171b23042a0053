"""A class's instance types from the MachineDeployments and infrastructure templates among a command's files."""

from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from moksu.api import labels
from moksu.api.errors import InputError
from moksu.api.model import Json, without_nulls
from moksu.api.settings import Settings
from moksu.catalog.types import Catalog
from moksu.providers.cluster_api.instance_types import instance_types, priced
from moksu.providers.cluster_api.node_class import ClusterAPINodeClass
from moksu.providers.cluster_api.objects import GROUP, MEMBER_LABEL, MachineDeployment
from moksu.providers.cluster_api.offers import Offer, offer_of, template_status
from moksu.providers.declaration import Offline, Sources, Types


def default_catalog(sources: Sources) -> Catalog:
    in_files = _in_files(sources.documents, sources.settings, None, lambda message: None)
    offers = {offer.deployment: offer for _, offer in in_files}
    zones = tuple(sorted({offer.zone for offer in offers.values()} - {""}))
    regions = (offer.labels.get(labels.REGION) for offer in offers.values())
    return Catalog(next(filter(None, regions), "the cluster"), zones, "", instance_types(offers.values()))


def class_types(node_class: ClusterAPINodeClass, offline: Offline) -> Types:
    def note(message: str) -> None:
        offline.note(node_class, (), message)

    in_files = _in_files(offline.documents, offline.settings, offline.catalog, note)
    offers = [offer for deployment, offer in in_files if node_class.selects(deployment)]
    if not offers:
        note(
            f"selects no MachineDeployment with the label {MEMBER_LABEL}. Give them with -f, "
            "or start `moksu run --provider cluster-api`, which publishes what they offer"
        )
    return instance_types(offers)


def _in_files(
    documents: Sequence[Json], settings: Settings, catalog: Catalog | None, warn: Callable[[str], None]
) -> list[tuple[MachineDeployment, Offer]]:
    by_name = {_identity(document): document for document in documents}
    found = []
    for (kind, namespace, name), document in by_name.items():
        if kind != "MachineDeployment" or not str(document.get("apiVersion")).startswith(f"{GROUP}/"):
            continue
        try:
            deployment = msgspec.convert(without_nulls(document), MachineDeployment)
            if deployment.opted_in:
                reference = deployment.spec.template.spec.infrastructure_ref
                template = template_status(
                    without_nulls(by_name.get((reference.kind, namespace, reference.name), {}))
                )
                offer = offer_of(deployment, template, settings.aws.vm_memory_overhead_percent)
                found.append((deployment, replace(offer, deployment=f"{namespace}/{name}")))
        except (msgspec.ValidationError, InputError) as error:
            warn(f"MachineDeployment {namespace}/{name} is left out: {error}")
    found.sort(key=lambda pair: (pair[0].created_at, pair[0].name))
    offers = priced([offer for _, offer in found], catalog)
    return [(deployment, offer) for (deployment, _), offer in zip(found, offers, strict=True)]


def _identity(document: Json) -> tuple[str, str, str]:
    metadata = document.get("metadata")
    named = metadata if isinstance(metadata, dict) else {}
    return str(document.get("kind")), str(named.get("namespace") or "default"), str(named.get("name"))
