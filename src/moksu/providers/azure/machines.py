"""Creates and ends the machines of claims.

A machine's name follows from its claim, so a launch that is repeated finds the machine of the last one. When a
machine fails, the next gets another name, since AKS takes a while to free the first. That name is written on the
claim before the machine is asked for.
"""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from zlib import crc32

from moksu.api.nodeclaim import NodeClaim
from moksu.catalog.types import Choice, InstanceType, Offering
from moksu.kube.patches import set_annotations
from moksu.providers.azure import names
from moksu.providers.azure.gateway import AzureError, AzureGateway
from moksu.providers.azure.market import AzureMarket, block_for, version_key
from moksu.providers.azure.nodeclass import AKSNodeClass
from moksu.providers.azure.records import AksMachine
from moksu.providers.azure.request import machine_request
from moksu.providers.base import CloudError, InsufficientCapacity, ProviderContext, launch_choices

POLL_SECONDS = 5.0
PATIENCE_SECONDS = 60.0
"""How long a launch waits to learn whether Azure has the capacity. A later failure ends the claim."""

Stock = Callable[[NodeClaim], tuple[AKSNodeClass, Sequence[InstanceType]]]


class Machines:
    def __init__(
        self, context: ProviderContext, gateway: AzureGateway, market: AzureMarket, stock: Stock
    ) -> None:
        self._context = context
        self._gateway = gateway
        self._market = market
        self._stock = stock
        self._cluster_name = context.settings.aws.cluster_name
        self._listing = asyncio.Lock()
        self._listed_at = -POLL_SECONDS
        self.last_listed: dict[str, AksMachine] = {}

    async def list_all(self, max_age: float = 0.0) -> dict[str, AksMachine]:
        """This cluster's tagged machines by name. Launches share a listing, so their number costs no calls."""
        now = asyncio.get_running_loop().time
        oldest = now() - max_age
        async with self._listing:
            if self._listed_at <= oldest:
                started = now()
                self.last_listed = {
                    machine.name: machine
                    for machine in await self._gateway.machines()
                    if machine.properties.tags.get(names.CLUSTER_TAG, "").lower()
                    == self._cluster_name.lower()
                }
                self._listed_at = started
        return self.last_listed

    def name_of(self, claim: NodeClaim) -> str:
        cached = self._context.cache.claims.get(claim.name)
        annotations = claim.annotations | (cached.annotations if cached and cached.uid == claim.uid else {})
        return annotations.get(names.MACHINE_ID, "").rpartition("/")[2] or _next_name(claim, "")

    async def launch(self, claim: NodeClaim) -> AksMachine:
        deadline = self._context.clock.now() + PATIENCE_SECONDS
        name, refusal = self.name_of(claim), None
        while True:
            machine = await self._gateway.machine(name)
            if machine is None:
                node_class, choice = self._choose(claim, refusal)
                try:
                    machine = await self._create(name, claim, node_class, choice)
                except AzureError as error:
                    if not self._block(error, choice.instance_type.name, choice.offering):
                        raise
                    refusal = error
                    continue
            machine = await self._outcome(machine, deadline)
            if self.is_alive(machine):
                return machine
            is_sold_out = machine.state != "Failed" or self.note_failure(machine)
            await self.delete(machine)
            if not is_sold_out:
                raise failure_of(machine)
            refusal = failure_of(machine) if machine.state == "Failed" else refusal
            name = await self._rename(claim, _next_name(claim, name))

    def is_alive(self, machine: AksMachine) -> bool:
        """A failed update leaves a machine in the state Failed too, with its node still at work."""
        never_booted = machine.state == "Failed" and not self._has_node(machine)
        return not (never_booted or machine.evicted or machine.state == "Deleting")

    def note_failure(self, machine: AksMachine) -> bool:
        """Blocks what a failed machine shows cannot be had. False if its failure is of another kind."""
        offering = Offering(machine.zone(self._market.region), machine.capacity_type, 0)
        return self._block(failure_of(machine), machine.size, offering)

    async def delete(self, machine: AksMachine) -> None:
        if machine.state != "Deleting":
            await self._gateway.delete_machine(machine.name)

    def _choose(self, claim: NodeClaim, refusal: AzureError | None) -> tuple[AKSNodeClass, Choice]:
        node_class, types = self._stock(claim)
        choices = launch_choices(claim, types)
        if not choices:
            raise InsufficientCapacity(str(refusal or "every offering that the claim allows has just failed"))
        # A size costs the same in every zone, so the first would always win.
        best = choices[0]
        alike = [
            choice
            for choice in choices
            if (choice.offering.capacity_type, choice.price) == (best.offering.capacity_type, best.price)
        ]
        return node_class, alike[crc32(claim.uid.encode()) % len(alike)]

    async def _create(
        self, name: str, claim: NodeClaim, node_class: AKSNodeClass, choice: Choice
    ) -> AksMachine:
        tags = {
            names.CLUSTER_TAG: self._cluster_name,
            names.CLAIM_TAG: claim.name,
            names.POOL_TAG: claim.pool_name,
            names.CLASS_HASH_TAG: node_class.spec.hash,
            names.NEWEST_IMAGE_TAG: max(self._market.newest_images.values(), key=version_key, default=""),
        }
        request = machine_request(claim, node_class.spec, choice, self._market.kubernetes_version, tags)
        return await self._gateway.create_machine(name, request)

    async def _outcome(self, machine: AksMachine, deadline: float) -> AksMachine:
        """AKS's first answer need not name the VM, without which there is no provider id."""
        while self.is_alive(machine):
            undecided = machine.state == "Creating" and not self._has_node(machine)
            if machine.properties.resource_id and not (undecided and self._context.clock.now() < deadline):
                break
            await asyncio.sleep(POLL_SECONDS)
            listed = (await self.list_all(POLL_SECONDS)).get(machine.name)
            if (latest := listed or await self._gateway.machine(machine.name)) is None:
                raise CloudError(f"machine {machine.name} was deleted while it was being created")
            machine = latest
        return machine

    async def _rename(self, claim: NodeClaim, name: str) -> str:
        annotation = {names.MACHINE_ID: self._gateway.machine_id(name)}
        if not await self._context.client.update(claim, lambda current: set_annotations(current, annotation)):
            raise CloudError(f"NodeClaim {claim.name} has gone")
        return name

    def _block(self, error: AzureError, size_name: str, offering: Offering) -> bool:
        size = next((size for size in self._market.sizes if size.name.lower() == size_name.lower()), None)
        if block := size and block_for(error, size, offering):
            self._market.block(*block)
        return block is not None

    def _has_node(self, machine: AksMachine) -> bool:
        return bool(self._context.cache.nodes_by_provider_id.get(machine.provider_id))


def failure_of(machine: AksMachine) -> AzureError:
    """The VM's own error is the first detail of AKS's."""
    error = machine.properties.status.provisioning_error
    cause = error.details[0] if error.details else error
    return AzureError(f"creating machine {machine.name}", cause.code, cause.message)


def _next_name(claim: NodeClaim, previous: str) -> str:
    """At most 34 characters, which is AKS's limit."""
    digest = hashlib.sha256(f"{claim.uid} {previous}".encode()).hexdigest()[:8]
    return f"{claim.name.replace('.', '-')[:25].rstrip('-')}-{digest}"
