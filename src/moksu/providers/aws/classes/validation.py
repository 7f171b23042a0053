"""Finds out before any pod waits on it whether a class can launch: its fields, its user data, our permissions."""

import uuid
from collections.abc import Sequence
from dataclasses import replace

from moksu.api import labels
from moksu.api.nodeclass import EC2NodeClass
from moksu.api.nodepool import NodePool
from moksu.api.validation import object_problems
from moksu.catalog.types import InstanceType
from moksu.providers.aws import names, operations
from moksu.providers.aws.classes.resolved import ResolvedClass, Unresolved
from moksu.providers.aws.classes.trials import trial_for_pool, trial_without_pool
from moksu.providers.aws.gateway import AwsError, Gateway, Record
from moksu.providers.aws.launch.order import Order, in_one_place, order_for
from moksu.providers.aws.launch.request import RequestWriter, overrides_of
from moksu.providers.aws.launch.template_data import template_data, variant_of
from moksu.providers.aws.launch.templates import Templates
from moksu.providers.aws.operations import Operation
from moksu.providers.aws.userdata import UserDataError
from moksu.providers.base import ProviderContext

_PASS_STANDS_SECONDS = 30 * 60
_LEFT_TO_THE_TEMPLATE = ("UserData",)
_MAX_CLASS_TAGS = 43  # of EC2's 50, after the five set at launch and the two set later
_MAX_POOLS_TRIED = 3


def check_fields(node_class: EC2NodeClass) -> None:
    """What can be told without AWS."""
    if problems := object_problems(node_class):
        is_tags = all(str(problem).startswith("spec.tags") for problem in problems)
        raise Unresolved("; ".join(map(str, problems)), "TagValidationFailed" if is_tags else "InvalidSpec")
    spec = node_class.spec
    for key, value in spec.tags.items():
        if key == names.TOKEN_TAG or key.lower().startswith("aws:") or len(key) > 128 or len(value) > 256:
            raise Unresolved(
                f"spec.tags: {key[:128]!r} is reserved, or too long for EC2", "TagValidationFailed"
            )
    if len(spec.tags) > _MAX_CLASS_TAGS:
        raise Unresolved(f"spec.tags: EC2 leaves room for {_MAX_CLASS_TAGS} tags", "TagValidationFailed")


class Validator:
    def __init__(self, context: ProviderContext, gateway: Gateway, templates: Templates) -> None:
        self._context = context
        self._gateway = gateway
        self._use_reservations = context.settings.gates.reserved_capacity
        self._writer = RequestWriter(templates, use_reservations=self._use_reservations)
        self._passed: dict[str, tuple[object, float]] = {}

    def forget(self, class_name: str) -> None:
        self._passed.pop(class_name, None)

    async def check(self, resolved: ResolvedClass, types: Sequence[InstanceType]) -> None:
        """Raises Unresolved for a class that cannot launch."""
        name = resolved.node_class.name
        pools = [pool for pool in self._context.cache.pools.values() if pool.node_class_name == name]
        pools.sort(key=lambda pool: (-(pool.spec.weight or 0), pool.name))
        inputs = (
            [(pool.name, pool.spec.template) for pool in pools[:_MAX_POOLS_TRIED]],
            resolved.spec,
            resolved.amis,
            resolved.subnets,
            resolved.security_groups,
            resolved.instance_profile,
        )
        passed, passed_at = self._passed.get(name, (None, 0.0))
        now, settings = self._context.clock.now(), self._context.settings
        if passed == inputs and now < passed_at + _PASS_STANDS_SECONDS:
            return
        orders = _trial_orders(resolved, pools, types)
        try:
            contents = [self._template_data(order) for order in orders]
        except UserDataError as error:
            raise Unresolved(str(error), error.reason) from error
        if not (settings.aws.disable_dry_run or settings.core.dry_run):
            await self._try_until_one_passes(list(zip(orders, contents, strict=True)))
        self._passed[name] = (inputs, now)

    def _template_data(self, order: Order) -> Record:
        variant, cluster = variant_of(order, order.choices[0]), order.resolved.require_cluster()
        return template_data(order, variant, cluster, use_reservations=self._use_reservations)

    async def _try_until_one_passes(self, trials: Sequence[tuple[Order, Record]]) -> None:
        """A denial of one pool's nodes must not stop the class's other pools."""
        for order, content in trials[:-1]:
            try:
                return await self._try_permissions(order, content)
            except Unresolved as error:
                self._context.events.warning(order.resolved.node_class, "DryRunFailed", str(error))
        return await self._try_permissions(*trials[-1])

    async def _try_permissions(self, order: Order, content: Record) -> None:
        subnets = {subnet.zone: subnet for subnet in order.resolved.subnets}
        try:
            request = await self._writer.write(order, subnets, 1, str(uuid.uuid4()))
        except AwsError as error:
            if not error.refused:
                raise
            raise Unresolved(
                str(error), f"CreateLaunchTemplate{'AuthCheck' if error.denied else ''}Failed"
            ) from error
        await self._dry_run(order, operations.CREATE_FLEET, [request])
        # A fleet's own dry run does not check what it would go on to do for each instance.
        runs = [_run_request(order, request, content, override) for override in overrides_of(request)]
        await self._dry_run(order, operations.RUN_INSTANCES, runs)

    async def _dry_run(self, order: Order, operation: Operation, alternatives: Sequence[Record]) -> None:
        """Only a denial of every alternative fails the class: another refusal may be about this one type."""
        errors = []
        for parameters in alternatives:
            try:
                return await self._gateway.dry_run(operation, **parameters)
            except AwsError as error:
                errors.append(error)
                if not error.refused:
                    break
        message = f"{errors[0]}, when tried with {order.choices[0].instance_type.name} for {order.pool}"
        if all(error.denied for error in errors):
            raise Unresolved(message, f"{operation.name}AuthCheckFailed")
        self._context.events.warning(order.resolved.node_class, "DryRunFailed", message)
        return None


def _run_request(order: Order, fleet: Record, content: Record, override: Record) -> Record:
    """The template's content is spelt out, since a policy's conditions may see only the request's own."""
    (config,) = fleet["LaunchTemplateConfigs"]
    tags = [
        specification
        for specification in fleet["TagSpecifications"]
        if specification["ResourceType"] != "fleet"
    ]
    return {
        **{name: value for name, value in content.items() if name not in _LEFT_TO_THE_TEMPLATE},
        **({"InstanceMarketOptions": {"MarketType": "spot"}} if order.capacity_type == labels.SPOT else {}),
        "MinCount": 1,
        "MaxCount": 1,
        "InstanceType": override["InstanceType"],
        "LaunchTemplate": config["LaunchTemplateSpecification"],
        "NetworkInterfaces": [
            {**interface, "SubnetId": override["SubnetId"]} for interface in content["NetworkInterfaces"]
        ],
        "TagSpecifications": [*tags, *content["TagSpecifications"]],
    }


def _trial_orders(
    resolved: ResolvedClass, pools: Sequence[NodePool], types: Sequence[InstanceType]
) -> list[Order]:
    """A shortage passes, and says nothing of the class, so every offering counts as available."""
    stocked = [_all_available(instance_type) for instance_type in types]
    trials = [trial for pool in pools[:_MAX_POOLS_TRIED] if (trial := trial_for_pool(pool, stocked))]
    if not trials and (trial := trial_without_pool(stocked)):
        trials = [trial]
    if not trials:
        raise Unresolved("no instance type suits the class's images, zones and settings", "NoInstanceTypes")
    return [order_for(claim, resolved, in_one_place(choices, resolved, 0)) for claim, choices in trials]


def _all_available(instance_type: InstanceType) -> InstanceType:
    if all(offering.available for offering in instance_type.offerings):
        return instance_type
    offerings = tuple(replace(offering, available=True) for offering in instance_type.offerings)
    return replace(instance_type, offerings=offerings)
