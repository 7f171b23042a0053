"""The CloudProvider for AWS: wires the parts together and answers the controllers' calls."""

import asyncio
from collections.abc import Coroutine, Iterator, Sequence
from typing import Any

from moksu.api import labels
from moksu.api.model import Json
from moksu.api.nodeclaim import NodeClaim
from moksu.api.nodeclass import EC2NodeClass
from moksu.catalog.types import InstanceType
from moksu.providers.aws import names, operations
from moksu.providers.aws.catalog.ec2 import EFA
from moksu.providers.aws.classes.controller import NodeClasses
from moksu.providers.aws.classes.discovery import discover_class
from moksu.providers.aws.classes.profiles import Profiles
from moksu.providers.aws.classes.resolved import ResolvedClass
from moksu.providers.aws.classes.resolver import Resolver
from moksu.providers.aws.classes.validation import Validator
from moksu.providers.aws.cluster import ClusterLookup
from moksu.providers.aws.drift import drift_reasons, withdrawn_type
from moksu.providers.aws.gateway import AwsError, Gateway
from moksu.providers.aws.instances import Ec2Instance, Instances
from moksu.providers.aws.interruptions.queue import InterruptionQueue
from moksu.providers.aws.interruptions.status_checks import StatusChecks
from moksu.providers.aws.launch.attempts import Attempt, pending_token
from moksu.providers.aws.launch.launcher import Launcher
from moksu.providers.aws.launch.outcomes import Launched, Outcomes
from moksu.providers.aws.launch.templates import Templates
from moksu.providers.aws.market.availability import Availability
from moksu.providers.aws.market.feed import MarketFeed
from moksu.providers.aws.market.metrics import TYPE_METRICS
from moksu.providers.aws.market.shelves import Shelves
from moksu.providers.aws.periodic import every
from moksu.providers.aws.reservations import follow_reservations
from moksu.providers.aws.tagging import Tagger
from moksu.providers.base import ClaimTypes, CloudError, Instance, ProviderContext, RepairPolicy

_MINUTE = 60.0


class AwsProvider:
    """Holds no task or connection until `run`."""

    name = "aws"
    repair_policies: Sequence[RepairPolicy] = (
        RepairPolicy("Ready", "False", 30 * _MINUTE),
        RepairPolicy("Ready", "Unknown", 30 * _MINUTE),
        # The rest are set by EKS's node monitoring agent.
        RepairPolicy("AcceleratedHardwareReady", "False", 10 * _MINUTE),
        RepairPolicy("StorageReady", "False", 30 * _MINUTE),
        RepairPolicy("NetworkingReady", "False", 30 * _MINUTE),
        RepairPolicy("KernelReady", "False", 30 * _MINUTE),
        RepairPolicy("ContainerRuntimeReady", "False", 30 * _MINUTE),
    )

    def __init__(self, context: ProviderContext, gateway: Gateway) -> None:
        cluster_name = context.settings.aws.cluster_name
        self._context = context
        self._gateway = gateway
        self._cluster = ClusterLookup(context, gateway)
        self._availability = availability = Availability(context.offerings_changed)
        self._instances = instances = Instances(context, gateway)
        self._claim_types = ClaimTypes(context.cache, self.instance_types)
        self.feed = MarketFeed(context, gateway)
        self.profiles = Profiles(gateway, cluster_name)
        self.templates = Templates(gateway, context.clock, cluster_name)
        self.status_checks = StatusChecks(context, gateway, instances, availability)
        self._shelves = Shelves(context, self.feed, availability)
        resolver = Resolver(
            context,
            gateway,
            cluster=self._cluster,
            profiles=self.profiles,
            validator=Validator(context, gateway, self.templates),
            feed=self.feed,
            shelves=self._shelves,
            availability=availability,
        )
        self._refresh_seconds = resolver.interval
        self._classes = NodeClasses(
            context,
            resolver,
            profiles=self.profiles,
            templates=self.templates,
            shelves=self._shelves,
            availability=availability,
        )
        outcomes = Outcomes(context, gateway, instances, availability, self.feed.vcpus_of)
        self._launcher = Launcher(context, self._stock, self.templates, outcomes, availability)

    async def run(self) -> None:
        TYPE_METRICS.source = self._shelves.all_types
        async with asyncio.TaskGroup() as tasks:
            for job in self._jobs():
                tasks.create_task(job)

    def class_problem(self, node_class: EC2NodeClass) -> str | None:
        resolved = self._classes.current(node_class.name)
        return resolved.problem if resolved else "it is being resolved"

    def instance_types(self, node_class: EC2NodeClass) -> tuple[InstanceType, ...]:
        resolved = self._classes.resolved.get(node_class.name)
        return self._shelves.types_of(resolved) if resolved else ()

    async def launch(self, claim: NodeClaim) -> Instance:
        latest = self._context.cache.claims.get(claim.name)
        if latest and latest.uid == claim.uid and latest.provider_id:
            return _as_recorded(latest)
        try:
            attempt, launched = await self._launcher.launch(claim)
        except AwsError as error:
            if error.refused:
                self._classes.recheck(claim.spec.node_class_ref.name)
            raise
        return await self._as_launched(claim, attempt, launched)

    async def get(self, provider_id: str) -> Instance | None:
        if (instance_id := names.instance_id(provider_id)) is None:
            return None
        instance = await self._instances.describe(instance_id)
        if instance is None and self._instances.may_be_invisible(instance_id):
            raise CloudError(f"EC2 does not list the new instance {instance_id} yet", "InstanceNotVisible")
        return _as_listed(instance) if instance and instance.state != "terminated" else None

    async def list_instances(self) -> Sequence[Instance]:
        listed = await self._instances.list_all()
        pending = {pending_token(claim) for claim in self._context.cache.claims.values()} - {None}
        return [
            _as_listed(each, launch_pending=each.tags.get(names.TOKEN_TAG) in pending)
            for each in listed.values()
            if not each.ending
        ]

    async def terminate(self, claim: NodeClaim) -> bool:
        if claim.labels.get(labels.ZONE_ID) in self._availability.shifted_zone_ids:
            return False  # a call into an impaired zone may hang, and hold up the others in its batch
        instance_id = names.instance_id(claim.provider_id)
        if not claim.provider_id:
            known, launched = await self._launcher.unrecorded_instance(claim)
            if not known:
                return False
            instance_id = launched.id if launched else None
        return instance_id is None or await self._instances.terminate(instance_id)

    async def terminate_orphan(self, instance: Instance) -> None:
        if instance_id := names.instance_id(instance.provider_id):
            await self._instances.terminate(instance_id)

    def drift_reason(self, claim: NodeClaim) -> tuple[str, str] | None:
        resolved = self._classes.resolved.get(claim.spec.node_class_ref.name)
        instance_id = names.instance_id(claim.provider_id)
        if resolved is None or instance_id is None:
            return None
        reasons = drift_reasons(claim, resolved, self._instances.last_listed.get(instance_id))
        return next(reasons, None) or withdrawn_type(
            claim, self.feed.inventory.zones, self._context.clock.now()
        )

    async def default_node_class(self, role: str) -> Json:
        return await discover_class(self._context, self._gateway, await self._cluster.describe(), role)

    async def follow_instances(self) -> None:
        """Refreshes what drift is judged by, and what became of reservations."""
        await self._instances.list_all()
        images = {ami.id for resolved in self._classes.resolved.values() for ami in resolved.amis}
        claims = self._context.cache.claims.values()
        self._shelves.observed.forget_all_but(images | {claim.status.image_id for claim in claims})
        if not self._context.settings.core.dry_run:
            await follow_reservations(self._context, self._classes, self._instances)

    def _jobs(self) -> Iterator[Coroutine[Any, Any, None]]:
        context, settings = self._context, self._context.settings.aws
        yield self.feed.run()
        yield self._classes.run()
        yield every(self._refresh_seconds, "instance.refresh", self.follow_instances)
        if settings.enable_zonal_shift:
            yield every(_MINUTE / 2, "zonalshift", self._follow_zonal_shifts)
        if context.settings.core.dry_run:
            return  # even receiving from the queue would hide its messages from the controller that acts
        yield Tagger(context, self._gateway, self._instances).run()
        yield every(_MINUTE, "interruption.instancestatus", self.status_checks.poll)
        yield every(_MINUTE, "launchtemplate.garbagecollection", self.templates.sweep)
        if settings.interruption_queue:
            yield InterruptionQueue(context, self._gateway, self._instances, self._availability).run()
        if not settings.isolated_vpc:
            yield every(
                30 * _MINUTE, "instanceprofile.garbagecollection", lambda: self.profiles.sweep(context.cache)
            )

    async def _follow_zonal_shifts(self) -> None:
        cluster = await self._cluster.get()
        answer = await self._gateway.call(operations.GET_MANAGED_RESOURCE, resourceIdentifier=cluster.arn)
        shifts = [*answer.get("zonalShifts", ()), *answer.get("autoshifts", ())]
        self._availability.shift_away_from(
            frozenset(each["awayFrom"] for each in shifts if each["appliedStatus"] == "APPLIED")
        )

    async def _stock(self, claim: NodeClaim) -> tuple[ResolvedClass, tuple[InstanceType, ...]]:
        resolved = await self._classes.ready(claim.spec.node_class_ref.name)
        return resolved, self._claim_types.of(claim, resolved.node_class)

    async def _as_launched(self, claim: NodeClaim, attempt: Attempt, launched: Launched) -> Instance:
        """The instance exists, so it is reported even if its class has since broken or dropped its type."""
        self._instances.note_launch(launched.id)
        try:
            _, types = await self._stock(claim)
        except CloudError:
            types = ()
        await self.feed.wait_for_first_try()
        instance_type = next(
            (each for each in (*types, *self.feed.instance_types) if each.name == launched.type), None
        )
        if instance_type is None:
            raise self.feed.error or CloudError(f"EC2 no longer describes {launched.type}")
        own_labels = {
            **instance_type.labels,
            labels.ZONE: launched.zone,
            labels.CAPACITY_TYPE: attempt.capacity_type,
        }
        if reservation_id := attempt.reservation_for(launched.type, launched.zone):
            own_labels[labels.RESERVATION_ID] = reservation_id
        if offering := instance_type.offering_of(own_labels):
            own_labels |= offering.labels
        # Fabric interfaces are attached only on request.
        has_efa = EFA in claim.requests or self._configures_interfaces(claim)
        return Instance(
            provider_id=names.provider_id(launched.zone, launched.id),
            claim_name=claim.name,
            launched_at=attempt.started_at,
            labels=own_labels | attempt.labels,
            annotations=attempt.annotations,
            capacity={key: size for key, size in instance_type.capacity.items() if key != EFA or has_efa},
            allocatable={
                key: size for key, size in instance_type.allocatable.items() if key != EFA or has_efa
            },
            image_id=launched.image_id,
        )

    def _configures_interfaces(self, claim: NodeClaim) -> bool:
        node_class = self._context.cache.node_classes.get(claim.spec.node_class_ref.name)
        return bool(node_class and node_class.spec.network_interfaces)


def _as_recorded(claim: NodeClaim) -> Instance:
    return Instance(
        provider_id=claim.provider_id,
        claim_name=claim.name,
        launched_at=claim.created_at,
        labels=claim.labels,
        capacity=claim.capacity,
        allocatable=claim.allocatable,
        image_id=claim.status.image_id,
    )


def _as_listed(instance: Ec2Instance, *, launch_pending: bool = False) -> Instance:
    own_labels = {
        labels.INSTANCE_TYPE: instance.type,
        labels.ZONE: instance.zone,
        labels.CAPACITY_TYPE: instance.capacity_type,
        **{key: instance.tags[key] for key in (labels.NODE_POOL, labels.NODE_CLASS) if key in instance.tags},
    }
    return Instance(
        provider_id=instance.provider_id,
        claim_name=instance.tags.get(names.CLAIM_TAG, ""),
        launched_at=instance.launched_at,
        labels=own_labels,
        image_id=instance.image_id,
        launch_pending=launch_pending,
    )
