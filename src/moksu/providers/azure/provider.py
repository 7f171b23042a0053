"""The CloudProvider for AKS: keeps classes and machines in view, and answers the controllers' calls."""

import asyncio
import logging
import re
from collections.abc import Sequence
from dataclasses import replace

from moksu.api import labels
from moksu.api.nodeclaim import REGISTERED, NodeClaim
from moksu.catalog.types import InstanceType
from moksu.kube import patches
from moksu.kube.conditions import false, set_status, true
from moksu.kube.queue import WorkQueue
from moksu.providers.azure import names
from moksu.providers.azure.drift import drift_reasons
from moksu.providers.azure.gateway import AzureGateway
from moksu.providers.azure.machines import Machines, failure_of
from moksu.providers.azure.market import AzureMarket
from moksu.providers.azure.nodeclass import AKSNodeClass
from moksu.providers.azure.records import AksMachine
from moksu.providers.azure.settings import AzureSettings
from moksu.providers.azure.sizes import offering_labels
from moksu.providers.base import (
    ClaimTypes,
    CloudError,
    Instance,
    NodeClassNotReady,
    ProviderContext,
    RepairPolicy,
)

log = logging.getLogger(__name__)

REFRESH_SECONDS = 30.0
_CLUSTER_READY = "ClusterReady"
_VALIDATION_SUCCEEDED = "ValidationSucceeded"


class AzureProvider:
    """Holds no task or connection until `run`."""

    name = "azure"
    repair_policies: Sequence[RepairPolicy] = (
        RepairPolicy("Ready", "False", 600),
        RepairPolicy("Ready", "Unknown", 600),
        # These two are set by AKS's agents on the node.
        RepairPolicy(f"{names.AKS_DOMAIN}/NodeHealthy", "False", 0),
        RepairPolicy("PreemptionScheduled", "True", 0),
    )

    def __init__(self, context: ProviderContext, gateway: AzureGateway) -> None:
        self._context = context
        self._gateway = gateway
        self._pool_name = context.settings.of(AzureSettings).aks_machines_pool_name
        self._market = AzureMarket(context, gateway)
        self._machines = Machines(context, gateway, self._market, self._stock)
        self._claim_types = ClaimTypes(context.cache, self.instance_types)
        self._classes = WorkQueue("nodeclass", self._reconcile_class)
        self._tried = asyncio.Event()
        self._problem: CloudError | None = CloudError("the cluster is being read", "AwaitingReconciliation")

    async def run(self) -> None:
        refresh = WorkQueue("instance.refresh", self._refresh, workers=1, longest_retry=REFRESH_SECONDS)
        refresh.add("all")
        self._context.cache.node_classes.subscribe(
            lambda _, new: self._classes.add(new.name) if new else None
        )
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(refresh.run())
                await self._tried.wait()
                tasks.create_task(self._classes.run())
        finally:
            await self._gateway.aclose()

    def class_problem(self, node_class: AKSNodeClass) -> str | None:
        return _unsupported(node_class) or (str(self._problem) if self._problem else None)

    def instance_types(self, node_class: AKSNodeClass) -> tuple[InstanceType, ...]:
        return self._market.types_of(node_class)

    async def launch(self, claim: NodeClaim) -> Instance:
        await self._tried.wait()
        if self._problem:
            raise CloudError(str(self._problem), self._problem.reason)
        machine = await self._machines.launch(claim)
        instance = self._as_instance(machine)
        # The machine exists, so it is reported even if its class has since gone or dropped its size.
        node_class = self._context.cache.node_classes.get(claim.spec.node_class_ref.name)
        types = (*(self._claim_types.of(claim, node_class) if node_class else ()), *self._market.sizes)
        size = next((size for size in types if size.name.lower() == machine.size.lower()), None)
        if size is None:
            raise CloudError(f"Azure no longer lists the size {machine.size}")
        own_labels = {**instance.labels, **size.labels}
        return replace(instance, labels=own_labels, capacity=size.capacity, allocatable=size.allocatable)

    async def get(self, provider_id: str) -> Instance | None:
        vm = re.search(f"/virtualMachines/aks-{re.escape(self._pool_name)}-(.+)-[^-]+-vm$", provider_id)
        claim = self._context.cache.claims_by_provider_id.first(provider_id)
        if claim and names.MACHINE_ID in claim.annotations:
            machine = await self._gateway.machine(self._machines.name_of(claim))
        elif vm:
            machine = await self._gateway.machine(vm[1])
        else:
            raise self._not_a_machine(provider_id)
        return self._as_instance(machine) if machine and not machine.evicted else None

    async def list_instances(self) -> Sequence[Instance]:
        """An evicted machine that no claim owns is listed, so that garbage collection deletes it."""
        await self._tried.wait()
        owners = self._context.cache.claims_by_provider_id
        return [
            self._as_instance(machine)
            for machine in (await self._machines.list_all()).values()
            if machine.state != "Deleting" and not (machine.evicted and owners.get(machine.provider_id))
        ]

    async def terminate(self, claim: NodeClaim) -> bool:
        if claim.provider_id and names.MACHINE_ID not in claim.annotations:
            raise self._not_a_machine(claim.provider_id)
        machine = await self._gateway.machine(self._machines.name_of(claim))
        if machine:
            await self._machines.delete(machine)
        return machine is None

    async def terminate_orphan(self, instance: Instance) -> None:
        await self._gateway.delete_machine(instance.annotations[names.MACHINE_ID].rpartition("/")[2])

    def drift_reason(self, claim: NodeClaim) -> tuple[str, str] | None:
        node_class = self._context.cache.node_classes.get(claim.spec.node_class_ref.name)
        if node_class is None or self.class_problem(node_class):
            return None
        machine = self._machines.last_listed.get(self._machines.name_of(claim))
        return next(drift_reasons(claim, node_class, machine, self._market), None)

    async def _refresh(self, _: str) -> float:
        self._market.lift_old_blocks()
        try:
            await self._read_cluster()
        except CloudError as error:
            # Once the cluster has been read, a failure to read it again stops no launch.
            log.warning("could not read the AKS cluster", extra={"error": str(error)})
            self._problem = self._problem and error
        finally:
            self._tried.set()
        for node_class in self._context.cache.node_classes.values():
            self._classes.add(node_class.name)
        if not self._problem:
            await self._follow_machines()
        return REFRESH_SECONDS

    async def _read_cluster(self) -> None:
        await self._market.refresh()
        if self._problem:
            await self._gateway.require_pool()
            self._problem = None
            self._context.offerings_changed()

    async def _follow_machines(self) -> None:
        """Ends the claims whose machine failed after the launch had returned, or lost its VM."""
        context = self._context
        for machine in (await self._machines.list_all()).values():
            claim = context.cache.claims_by_provider_id.first(machine.provider_id)
            if claim is None or claim.deleting or context.settings.core.dry_run:
                continue
            if machine.state == "Failed" and not claim.is_true(REGISTERED):
                if not self._machines.is_alive(machine):
                    error = failure_of(machine)
                    context.events.warning(claim, error.reason, str(error))
                    sold_out = self._machines.note_failure(machine)
                    await context.disrupt(claim, "insufficient_capacity" if sold_out else "launch_failed")
            elif machine.evicted:
                await context.disrupt(claim, "instance_terminated", deadline=context.clock.now())

    async def _reconcile_class(self, name: str) -> None:
        context = self._context
        node_class = context.cache.node_classes.get(name)
        if node_class is None or context.settings.core.dry_run:
            return
        claims = [claim for claim in context.cache.claims.values() if claim.spec.node_class_ref.name == name]
        if node_class.deleting:
            if not claims:
                await context.client.update(
                    node_class, lambda current: patches.remove_finalizer(current, names.CLASS_FINALIZER)
                )
            return
        # A claim that Azure's provider launched is taken to match its class as it is now.
        stamp = {names.CLASS_HASH: node_class.spec.hash}
        for claim in claims:
            if claim.provider_id and names.CLASS_HASH not in claim.annotations:
                await context.client.update(claim, lambda current: patches.set_annotations(current, stamp))
        problem, unsupported = self._problem, _unsupported(node_class)
        conditions = [
            false(_CLUSTER_READY, problem.reason, str(problem)) if problem else true(_CLUSTER_READY),
            false(_VALIDATION_SUCCEEDED, "UnsupportedField", unsupported)
            if unsupported
            else true(_VALIDATION_SUCCEEDED),
        ]
        await set_status(
            context.client,
            node_class,
            context.clock.now(),
            conditions,
            ready_depends_on=(_CLUSTER_READY, _VALIDATION_SUCCEEDED),
            fields={"kubernetesVersion": self._market.kubernetes_version or None},
        )
        await context.client.update(
            context.cache.node_classes.get(name) or node_class,
            lambda current: patches.add_finalizer(current, names.CLASS_FINALIZER),
        )

    def _stock(self, claim: NodeClaim) -> tuple[AKSNodeClass, Sequence[InstanceType]]:
        name = claim.spec.node_class_ref.name
        node_class = self._context.cache.node_classes.get(name)
        if node_class is None or node_class.deleting:
            raise NodeClassNotReady(f"AKSNodeClass {name} is missing or being deleted")
        if problem := self.class_problem(node_class):
            raise NodeClassNotReady(f"AKSNodeClass {name} is not ready: {problem}")
        return node_class, self._claim_types.of(claim, node_class)

    def _as_instance(self, machine: AksMachine) -> Instance:
        tags, created = machine.properties.tags, machine.properties.status.creation_timestamp
        zone = machine.zone(self._market.region)
        class_hash = {names.CLASS_HASH: tags[names.CLASS_HASH_TAG]} if names.CLASS_HASH_TAG in tags else {}
        return Instance(
            provider_id=machine.provider_id,
            claim_name=tags.get(names.CLAIM_TAG, ""),
            launched_at=created.timestamp() if created else self._context.clock.now(),
            labels={
                labels.INSTANCE_TYPE: machine.size,
                labels.ZONE: zone,
                labels.CAPACITY_TYPE: machine.capacity_type,
                **offering_labels(zone, machine.capacity_type),
            },
            annotations={names.MACHINE_ID: machine.id, **class_hash},
            image_id=machine.properties.node_image_version,
        )

    def _not_a_machine(self, provider_id: str) -> CloudError:
        message = (
            f"{provider_id} is not a machine of agent pool {self._pool_name}, so moksu cannot see or end it"
        )
        return CloudError(message, "NotAMachine")


def _unsupported(node_class: AKSNodeClass) -> str | None:
    fields = ", ".join(f"spec.{name}" for name in node_class.spec.unsupported)
    return f"moksu does not support {fields}" if fields else None
