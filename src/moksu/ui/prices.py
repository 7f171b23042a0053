"""What each pool may launch, and what any node costs, whoever launched it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from moksu.advice.node_groups import listed_price
from moksu.advice.snapshots import SnapshotBuilder
from moksu.api.errors import InputError
from moksu.api.meta import Object
from moksu.api.settings import Settings
from moksu.catalog.types import Catalog, InstanceType
from moksu.planning.snapshot import Snapshot
from moksu.providers.aws.catalog.regions import infer_region
from moksu.providers.declaration import Sources
from moksu.providers.registry import DEFAULT_PROVIDER, provider_for

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Prices:
    offer: Snapshot = field(default_factory=Snapshot)
    """The pools' instance types and problems, with no nodes or pods."""
    by_name: Mapping[str, InstanceType] = field(default_factory=dict)
    estimated: bool = False
    catalog: Catalog | None = None

    def of(self, node_or_claim: Object) -> float | None:
        """Dollars an hour. A pool's own price comes first, since overlays may have changed it."""
        if (price := self.offer.price_of(node_or_claim)) is not None:
            return price
        return listed_price(node_or_claim.labels, self.by_name)


def region_named_by(objects: Sequence[Object]) -> str:
    return infer_region(objects, lambda _: None)


def _default_catalog(objects: Sequence[Object], region: str, settings: Settings) -> Catalog:
    """Nodes and pods are worth showing even where the provider has no prices without a catalog file."""
    provider = provider_for(objects)
    own_region = region if provider is DEFAULT_PROVIDER else None
    try:
        return provider.default_catalog(Sources(objects=objects, region=own_region, settings=settings))
    except InputError as error:
        log.warning("no prices are shown: %s", error)
        return Catalog("", (), "", ())


def work_out_prices(objects: Sequence[Object], catalog: Catalog | str, settings: Settings) -> Prices:
    """`objects` are the pools, classes and overlays. `catalog` may be a region of the bundled one."""
    if isinstance(catalog, str):
        catalog = _default_catalog(objects, catalog, settings)
    offer = SnapshotBuilder(catalog, settings).from_cluster(objects)
    return Prices(offer, {each.name: each for each in catalog.instance_types}, catalog.estimated, catalog)
