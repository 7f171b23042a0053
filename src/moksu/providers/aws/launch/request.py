"""The parameters of a CreateFleet call for an order."""

import asyncio
from collections.abc import Mapping

from moksu.api import labels
from moksu.api.nodeclass import Subnet
from moksu.catalog.types import Choice
from moksu.providers.aws import names
from moksu.providers.aws.catalog.class_capacity import RESERVATION_INTERRUPTIBLE, RESERVATION_TYPE
from moksu.providers.aws.cluster import Cluster
from moksu.providers.aws.gateway import Record, tag_list
from moksu.providers.aws.launch.order import Order
from moksu.providers.aws.launch.template_data import Variant, launch_tags, template_data, variant_of
from moksu.providers.aws.launch.templates import Templates

_MAX_TEMPLATES = 50  # in one fleet


class RequestWriter:
    def __init__(self, templates: Templates, *, use_reservations: bool) -> None:
        self._templates = templates
        self._use_reservations = use_reservations

    async def write(self, order: Order, subnets: Mapping[str, Subnet], count: int, token: str) -> Record:
        """Makes the launch templates that it names. `subnets` has one for each of the order's zones."""
        cluster = order.resolved.require_cluster()
        by_variant: dict[Variant, list[Choice]] = {}
        for choice in order.choices:
            by_variant.setdefault(variant_of(order, choice), []).append(choice)
        configs = await asyncio.gather(
            *(
                self._config(order, cluster, variant, choices, subnets)
                for variant, choices in list(by_variant.items())[:_MAX_TEMPLATES]
            )
        )
        tags = tag_list({**launch_tags(order, cluster), names.TOKEN_TAG: token})
        target, options = _purchase(order)
        context = order.resolved.spec.context
        return {
            "Type": "instant",
            "ClientToken": token,
            "LaunchTemplateConfigs": configs,
            "TargetCapacitySpecification": {
                "TotalTargetCapacity": count,
                "DefaultTargetCapacityType": target,
            },
            "TagSpecifications": [
                {"ResourceType": kind, "Tags": tags} for kind in ("instance", "volume", "fleet")
            ],
            **options,
            **({"Context": context} if context and not order.min_values_relaxed else {}),
        }

    async def _config(
        self,
        order: Order,
        cluster: Cluster,
        variant: Variant,
        choices: list[Choice],
        subnets: Mapping[str, Subnet],
    ) -> Record:
        data = template_data(order, variant, cluster, use_reservations=self._use_reservations)
        name = await self._templates.ensure(data, launch_tags(order, cluster))
        ranks = {choice: rank for rank, choice in enumerate(order.choices)}  # EC2 takes whole numbers
        overrides = [
            {
                "InstanceType": choice.instance_type.name,
                "SubnetId": subnets[choice.offering.zone].id,
                "AvailabilityZone": choice.offering.zone,
                "ImageId": variant.image_id,
                **({"Priority": ranks[choice]} if order.prioritized else {}),
            }
            for choice in choices
        ]
        return {
            "LaunchTemplateSpecification": {"LaunchTemplateName": name, "Version": "$Latest"},
            "Overrides": overrides,
        }


def overrides_of(request: Record) -> list[Record]:
    return [override for config in request["LaunchTemplateConfigs"] for override in config["Overrides"]]


def template_names(request: Record) -> list[str]:
    return [
        config["LaunchTemplateSpecification"]["LaunchTemplateName"]
        for config in request["LaunchTemplateConfigs"]
    ]


def _purchase(order: Order) -> tuple[str, Record]:
    """The fleet's target capacity type and its options."""
    if order.capacity_type == labels.SPOT:
        strategy = "capacity-optimized-prioritized" if order.prioritized else "price-capacity-optimized"
        return "spot", {"SpotOptions": {"AllocationStrategy": strategy}}
    if order.label(RESERVATION_TYPE) == names.CAPACITY_BLOCK:
        return "capacity-block", {}
    if order.label(RESERVATION_INTERRUPTIBLE) == "true":
        return "reserved-capacity", {
            "ReservedCapacityOptions": {"ReservationTypes": ["interruptible-capacity-reservation"]}
        }
    strategy = "prioritized" if order.prioritized else "lowest-price"
    return "on-demand", {"OnDemandOptions": {"AllocationStrategy": strategy}}
