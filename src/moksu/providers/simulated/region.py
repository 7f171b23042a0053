"""Which catalog the simulated cloud sells from."""

from itertools import islice

from moksu.api import labels as keys
from moksu.catalog.types import Catalog
from moksu.providers.aws.catalog.bundled import DEFAULT_REGION, bundled_catalog, region_of
from moksu.providers.base import ProviderContext
from moksu.providers.simulated.cloud import SimulatedCloud


def catalog_for(context: ProviderContext, cloud: SimulatedCloud) -> Catalog:
    """Unless one is given, the region follows the zones that pools name, but never moves under instances."""
    if context.catalog:
        return context.catalog
    if region := context.settings.simulated.simulated_region:
        return bundled_catalog(region)
    in_use = [instance.cloud_labels.get(keys.REGION, "") for instance in islice(cloud.instances(), 1)]
    named = [
        value
        for _, pool in sorted(context.cache.pools.frozen().items())
        for requirement in pool.spec.template.spec.requirements
        if keys.ALIASES.get(requirement.key, requirement.key) in (keys.ZONE, keys.ZONE_ID, keys.REGION)
        and requirement.operator == "In"
        for value in requirement.values
    ]
    return bundled_catalog(next(filter(None, map(region_of, in_use + named)), DEFAULT_REGION))
