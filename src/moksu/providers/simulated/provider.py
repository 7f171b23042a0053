"""The controller's side of the simulated cloud. Like any provider, it may be killed between two calls."""

import asyncio
import hashlib
import logging
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from moksu.api import labels as keys
from moksu.api.core import UNREGISTERED
from moksu.api.model import Json
from moksu.api.nodeclaim import NodeClaim
from moksu.api.nodeclass import EC2NodeClass
from moksu.api.timestamps import format_timestamp
from moksu.catalog.devices import expected_devices
from moksu.catalog.types import Choice, InstanceType
from moksu.kube import conditions
from moksu.kube.errors import Conflict, WriteRefused
from moksu.kube.queue import WorkQueue
from moksu.providers.aws.catalog.tenancy import TenancyDemand
from moksu.providers.base import (
    ClaimTypes,
    CloudError,
    Instance,
    InsufficientCapacity,
    NodeClassNotReady,
    ProviderContext,
    RepairPolicy,
    launch_choices,
)
from moksu.providers.ranking import Ranking, record_launched_price
from moksu.providers.simulated.cloud import SimulatedCloud
from moksu.providers.simulated.faults import Offerings, any_match
from moksu.providers.simulated.instances import ID_PREFIX, SimulatedInstance, name_for, name_in
from moksu.providers.simulated.machine import SimulatedMachine
from moksu.providers.simulated.market import SHORTAGE_MEMORY_SECONDS, Market
from moksu.providers.simulated.region import catalog_for
from moksu.providers.simulated.spot import by_capacity

log = logging.getLogger(__name__)

_REPAIR_SECONDS = 30 * 60


class SimulatedProvider:
    name = "simulated"
    repair_policies: Sequence[RepairPolicy] = (
        RepairPolicy("Ready", "False", _REPAIR_SECONDS),
        RepairPolicy("Ready", "Unknown", _REPAIR_SECONDS),
    )

    def __init__(
        self,
        context: ProviderContext,
        cloud: SimulatedCloud,
        run_cloud: Callable[[], Coroutine[Any, Any, None]] | None = None,
    ) -> None:
        """Without `run_cloud`, the caller runs the cloud, and it outlives this provider."""
        self.cloud = cloud
        self._context = context
        self._run_cloud = run_cloud
        self._market = Market(
            catalog_for(context, cloud),
            cloud.reserved_in,
            use_reservations=context.settings.gates.reserved_capacity,
            count_disks=context.settings.aws.count_disks,
        )
        self._claim_types = ClaimTypes(context.cache, self.instance_types)
        self._wants_tenancy = TenancyDemand(context.cache, self._tenancy_changed)
        self._market.offer_tenancies(bool(self._wants_tenancy))
        self._reserving = asyncio.Lock()
        self._market_updates = WorkQueue("simulated.market", self._update_market)
        self._classes = WorkQueue("simulated.nodeclass", self._mark_ready)
        self._notices = WorkQueue("simulated.interruption", self._heed_notice)

    async def run(self) -> None:
        cache = self._context.cache
        self.cloud.listeners.append(self._cloud_changed)
        try:
            async with asyncio.TaskGroup() as tasks:
                if self._run_cloud:
                    tasks.create_task(self._run_cloud())
                await self.cloud.synced.wait()
                for instance in (None, *self.cloud.instances()):
                    self._cloud_changed(instance)
                self._market_updates.follow(cache.pools, lambda _: ("market",))
                tasks.create_task(self._market_updates.run())
                if not self._context.settings.core.dry_run:
                    self._classes.follow(cache.node_classes)
                    tasks.create_task(self._classes.run())
                    tasks.create_task(self._notices.run())
        finally:
            self.cloud.listeners.remove(self._cloud_changed)

    def class_problem(self, node_class: EC2NodeClass) -> str | None:
        return None

    def instance_types(self, node_class: EC2NodeClass) -> tuple[InstanceType, ...]:
        return self._market.instance_types(node_class)

    async def launch(self, claim: NodeClaim) -> Instance:
        await self._call()
        instance = await self.cloud.fetch(name_for(claim))
        if instance is None:
            # One at a time only where two launches could take a reservation's last slot.
            if self._choose(claim)[1].offering.remaining is None:
                instance = await self._start(claim)
            else:
                async with self._reserving:
                    instance = await self._start(claim)
        self._answer()
        return instance.as_instance()

    async def get(self, provider_id: str) -> Instance | None:
        await self._call()
        name = name_in(provider_id)
        instance = await self.cloud.fetch(name) if name else None
        return instance.as_instance() if instance else None

    async def list_instances(self) -> Sequence[Instance]:
        await self._call()
        return [instance.as_instance() for instance in await self.cloud.fetch_all()]

    async def terminate(self, claim: NodeClaim) -> bool:
        await self._end(name_in(claim.provider_id) or name_for(claim))
        return True

    async def terminate_orphan(self, instance: Instance) -> None:
        if name := name_in(instance.provider_id):
            await self._end(name)

    def drift_reason(self, claim: NodeClaim) -> tuple[str, str] | None:
        node_class = self._class_of(claim)
        instance = self.cloud.instance(name_in(claim.provider_id) or "")
        if node_class is None or instance is None:
            return None
        if instance.class_digest != _class_digest(node_class):
            return "NodeClassDrift", f"EC2NodeClass {node_class.name} has changed since the launch"
        if instance.image_id != (wanted := self._image_id(node_class)):
            return "AMIDrift", f"the node runs {instance.image_id}, and its class now selects {wanted}"
        return None

    async def default_node_class(self, role: str) -> Json:
        discovered = [{"tags": {"karpenter.sh/discovery": self.name}}]
        return {
            "role": role or "node",
            "subnetSelectorTerms": discovered,
            "securityGroupSelectorTerms": discovered,
        }

    async def _call(self) -> None:
        await self.cloud.synced.wait()
        if self._happens(self.cloud.faults.throttled_share):
            raise CloudError("the simulated cloud throttled the request", "RequestLimitExceeded")

    def _answer(self) -> None:
        if self._happens(self.cloud.faults.lost_answer_share):
            raise CloudError("the simulated cloud did not answer in time", "RequestTimeout")

    def _happens(self, share: float) -> bool:
        return share > 0 and self.cloud.random.random() < share

    def _check_may_write(self) -> None:
        if not self._context.may_write():
            raise WriteRefused("the cloud was not called: this process may not write")

    async def _end(self, name: str) -> None:
        await self._call()
        self._check_may_write()
        await self.cloud.end(name)
        self._answer()

    def _class_of(self, claim: NodeClaim) -> EC2NodeClass | None:
        return self._context.cache.node_classes.get(claim.spec.node_class_ref.name)

    def _required_class(self, claim: NodeClaim) -> EC2NodeClass:
        if (node_class := self._class_of(claim)) is None:
            raise NodeClassNotReady(f"there is no EC2NodeClass {claim.spec.node_class_ref.name}")
        return node_class

    def _choose(self, claim: NodeClaim) -> tuple[Choice, Choice]:
        """The claim's first choice, and the one that the cloud gives."""
        faults, ranking = self.cloud.faults, Ranking.of(claim, self._context)
        ranked = ranking.ordered(
            launch_choices(claim, self._claim_types.of(claim, self._required_class(claim)))
        )
        choices = list(ranked)
        if faults.uneven_spot and ranked and ranked[0].offering.capacity_type == keys.SPOT:
            spot = [choice for choice in ranked if choice.offering.capacity_type == keys.SPOT]
            choices = list(dict.fromkeys([*by_capacity(ranking.near_best(spot, 0)), *ranked]))
        if faults.launch_dearest:
            kinds = [choice.offering.capacity_type for choice in choices]
            choices.sort(key=lambda choice: (kinds.index(choice.offering.capacity_type), -choice.price))
        for choice in choices:
            offered = (choice.instance_type.name, choice.offering.zone, choice.offering.capacity_type)
            shortage = next((each for each in faults.sold_out if each.covers(*offered)), None)
            if shortage is None:
                return ranked[0], choice
            self._remember(shortage)
        raise InsufficientCapacity(
            f"no capacity in any of the {len(choices)} offerings that the claim allows"
        )

    async def _start(self, claim: NodeClaim) -> SimulatedInstance:
        planned, choice = self._choose(claim)
        instance = self._describe(claim, choice)
        if any_match(self.cloud.faults.launch_errors, instance.machine.node_labels, instance.machine.image):
            raise CloudError("the simulated cloud refused the launch")
        self._check_may_write()
        try:
            await self.cloud.start(instance)
        except Conflict:
            if (earlier := await self.cloud.fetch(instance.name)) is None:
                raise
            return earlier
        record_launched_price(planned, choice)
        return instance

    def _describe(self, claim: NodeClaim, choice: Choice) -> SimulatedInstance:
        faults, now, name = self.cloud.faults, self._context.clock.now(), name_for(claim)
        node_class, startup_taints = self._required_class(claim), claim.spec.startup_taints or ()
        machine = SimulatedMachine(
            name=name,
            provider_id=ID_PREFIX + name,
            capacity=choice.instance_type.capacity,
            allocatable=choice.instance_type.allocatable,
            labels=claim.labels | choice.labels,
            taints=(*(claim.spec.taints or ()), *startup_taints, UNREGISTERED),
            image=faults.image,
            devices=expected_devices(choice.instance_type),
        )
        doomed = any_match(faults.never_join, machine.node_labels, faults.image)
        return SimulatedInstance(
            machine=machine,
            claim_name=claim.name,
            launched_at=now,
            joins_at=None
            if doomed or self._happens(faults.never_join_share)
            else now + self.cloud.boot_delay,
            cloud_labels=choice.labels,
            startup_taints=startup_taints,
            image_id=self._image_id(node_class),
            class_digest=_class_digest(node_class),
        )

    def _image_id(self, node_class: EC2NodeClass) -> str:
        return "ami-" + _digest((node_class.spec.ami_selector_terms, self.cloud.faults.image))

    def _remember(self, shortage: Offerings) -> None:
        if shortage not in self._market.shortages:
            self._market.shortages[shortage] = self._context.clock.now() + SHORTAGE_MEMORY_SECONDS
            self._market_updates.add("market")
            self._offerings_changed()

    def _tenancy_changed(self) -> None:
        self._market.offer_tenancies(bool(self._wants_tenancy))
        self._context.offerings_changed()

    def _offerings_changed(self) -> None:
        self._market.refresh()
        self._context.offerings_changed()

    def _cloud_changed(self, instance: SimulatedInstance | None) -> None:
        if instance is None:
            self._market.reservations = self.cloud.faults.reservations
            self._market.make_spot_uneven(self.cloud.faults.uneven_spot)
        elif instance.ends_at is not None:
            self._notices.add(instance.name)
        if instance is None or keys.RESERVATION_ID in instance.cloud_labels:
            self._offerings_changed()
        if instance is None or self.cloud.instance(instance.name) is None:
            self._market_updates.add("market")

    async def _update_market(self, _: str) -> float | None:
        market, now = self._market, self._context.clock.now()
        catalog = catalog_for(self._context, self.cloud)
        remembered = {shortage: until for shortage, until in market.shortages.items() if until > now}
        if catalog is not market.catalog or remembered != market.shortages:
            market.use_catalog(catalog)
            market.shortages = remembered
            self._offerings_changed()
        return min(remembered.values()) - now if remembered else None

    async def _mark_ready(self, name: str) -> None:
        node_class = self._context.cache.node_classes.get(name)
        if node_class is None:
            self._market.forget_class(name)
        else:
            ready = [conditions.true(conditions.READY)]
            await conditions.set_status(self._context.client, node_class, self._context.clock.now(), ready)

    async def _heed_notice(self, name: str) -> None:
        instance = self.cloud.instance(name)
        claim = self._context.cache.claims.get(instance.claim_name) if instance else None
        if instance is None or instance.ends_at is None or claim is None or claim.deleting:
            return
        own = instance.cloud_labels
        if own[keys.CAPACITY_TYPE] == keys.SPOT:
            self._remember(
                Offerings(instance_type=own[keys.INSTANCE_TYPE], zone=own[keys.ZONE], capacity_type=keys.SPOT)
            )
        ends_at = format_timestamp(instance.ends_at)
        self._context.events.warning(claim, "SpotInterrupted", f"The instance will be reclaimed at {ends_at}")
        log.info("interrupted", extra={"claim": claim.name, "endsAt": ends_at})
        await self._context.disrupt(claim, "spot_interrupted")


def _class_digest(node_class: EC2NodeClass) -> str:
    """Of what is built into a node. Selectors drift a real node only if they stop matching it."""
    selectors = ("ami", "subnet", "security_group", "capacity_reservation")
    return _digest(replace(node_class.spec, **{f"{name}_selector_terms": () for name in selectors}))


def _digest(value: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(value, order="deterministic"), digest_size=8).hexdigest()
