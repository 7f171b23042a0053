"""The CloudProvider. It records what each claim wants, and the scaler does the rest."""

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext

from moksu.api.nodeclaim import NodeClaim
from moksu.catalog.types import Choice, InstanceType
from moksu.kube.client import Client
from moksu.kube.errors import KubeError
from moksu.kube.patches import set_annotations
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
from moksu.providers.cluster_api.inventory import ClassOffers
from moksu.providers.cluster_api.ledger import ledger_of
from moksu.providers.cluster_api.management import ClusterScope, Management, management_transport
from moksu.providers.cluster_api.node_class import ClusterAPINodeClass
from moksu.providers.cluster_api.objects import DEPLOYMENT_ANNOTATION, MACHINE_ANNOTATION, Machine, Owner
from moksu.providers.cluster_api.offers import growth_limit
from moksu.providers.cluster_api.scaler import ReplicaScaler
from moksu.providers.ranking import Ranking

# Long enough to see a prompt failure and fall back, and well short of the planner's patience.
_PROVIDER_ID_SECONDS = 10.0
_POLL_SECONDS = 0.1


class ClusterApiProvider:
    name = "cluster-api"
    repair_policies: Sequence[RepairPolicy] = ()
    """None: repair is the job of MachineHealthChecks."""

    def __init__(self, context: ProviderContext, scope: ClusterScope) -> None:
        self._context = context
        core = context.settings.core
        client = Client(
            context.client.transport,
            qps=core.kube_client_qps,
            burst=core.kube_client_burst,
            may_write=context.may_write,
        )
        self._management = Management(client, scope)
        self._inventory = ClassOffers(context, self._management)
        self._scaler = ReplicaScaler(context, self._management)
        self._claim_types = ClaimTypes(context.cache, self.instance_types)

    async def run(self) -> None:
        context, management = self._context, self._management
        async with (
            management_transport(context.client.transport, context.settings) as management.client.transport,
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(management.run())
            await management.wait_until_synced()
            tasks.create_task(self._inventory.run())
            if not context.settings.core.dry_run:
                tasks.create_task(self._scaler.run())

    def class_problem(self, node_class: ClusterAPINodeClass) -> str | None:
        problem = self._inventory.problem(node_class)
        return problem[1] if problem else None

    def instance_types(self, node_class: ClusterAPINodeClass) -> tuple[InstanceType, ...]:
        return self._inventory.resolve(node_class).types

    async def launch(self, claim: NodeClaim) -> Instance:
        """An instance may take minutes to get its provider id. The claim has an interim one until then."""
        await self._inventory.started.wait()
        clock, refused = self._context.clock, dict[str, str]()
        patience = clock.now() + _PROVIDER_ID_SECONDS
        while True:
            claim = self._latest(claim)
            if claim.deleting:
                raise CloudError(f"NodeClaim {claim.name} is being deleted")
            key, machine = claim.annotations.get(DEPLOYMENT_ANNOTATION, ""), self._machine_of(claim)
            if not key and machine:
                await asyncio.sleep(_POLL_SECONDS)  # Karpenter's claim, which the scaler is about to link
            elif not key or (refusal := self._refusal(claim, key, machine)):
                refused |= {key: refusal} if key else {}
                await self._choose(claim, refused)
                patience = clock.now() + _PROVIDER_ID_SECONDS
            elif (machine and machine.spec.provider_id) or (
                clock.now() >= patience and self._has_replica(claim, key)
            ):
                return self._launched(claim, key, machine)
            else:
                await asyncio.sleep(_POLL_SECONDS)

    async def get(self, provider_id: str) -> Instance | None:
        self._require_current()
        if machine := self._management.by_provider_id.first(provider_id):
            return self._instance(machine)
        claim = self._context.cache.claims_by_provider_id.first(provider_id)
        if claim and provider_id == Owner.of(claim).interim_id:
            if self._management.family(claim.annotations.get(DEPLOYMENT_ANNOTATION, "")):
                return Instance(provider_id=provider_id, claim_name=claim.name, launched_at=claim.created_at)
            return None
        try:
            machines = await self._management.read_machines()
        except KubeError as error:
            raise CloudError(f"the management cluster's Machines cannot be listed: {error}") from None
        return next((self._instance(machine) for machine in machines if _id_of(machine) == provider_id), None)

    async def list_instances(self) -> Sequence[Instance]:
        self._require_current()
        machines = filter(self._management.is_ours, self._management.machines.values())
        return [self._instance(machine) for machine in machines if machine.owner and machine.staying]

    async def terminate(self, claim: NodeClaim) -> bool:
        self._require_current()
        management = self._management

        def is_its(machine: Machine) -> bool:
            by_id = bool(claim.provider_id) and machine.spec.provider_id == claim.provider_id
            by_name = machine.owner is None and machine.key == claim.annotations.get(MACHINE_ANNOTATION)
            return by_id or by_name or (machine.owner is not None and machine.owner.uid == claim.uid)

        machines = [
            *management.by_claim_uid.get(claim.uid),
            *management.by_provider_id.get(claim.provider_id),
        ]
        if not machines:
            key = self._latest(claim).annotations.get(DEPLOYMENT_ANNOTATION, "")
            async with self._scaler.locks[key]:
                family = await management.read_family(key) if key else None
                machines = list(
                    filter(is_its, family.machines if family else await management.read_machines())
                )
        for machine in {machine.key: machine for machine in machines}.values():
            await self._remove(machine, claim.pool_name)
        return not machines

    async def terminate_orphan(self, instance: Instance) -> None:
        self._require_current()
        for machine in await self._management.read_machines():
            if _id_of(machine) == instance.provider_id:
                await self._remove(machine, "")

    def drift_reason(self, claim: NodeClaim) -> tuple[str, str] | None:
        node_class = self._context.cache.node_classes.get(claim.spec.node_class_ref.name)
        machine = self._machine_of(claim)
        family = self._management.family(machine.deployment_key) if machine else None
        if not (node_class and machine and family):
            return None
        deployment = family.deployment
        if not (deployment.opted_in and node_class.selects(deployment)):
            return "NodeClassDrift", f"the class no longer selects MachineDeployment {deployment.key}"
        # A rolling update replaces outdated Machines itself.
        if deployment.on_delete and (difference := family.outdated(machine)):
            return "MachineDeploymentDrift", difference
        return None

    def _require_current(self) -> None:
        if outage := self._management.outage:
            raise CloudError(outage, "ManagementClusterUnreachable")
        if len(self._management.clusters()) > 1:
            raise CloudError("it is not known which Cluster this is: set --cluster-name", "ClusterUnknown")

    def _latest(self, claim: NodeClaim) -> NodeClaim:
        latest = self._context.cache.claims.get(claim.name)
        return latest if latest and latest.uid == claim.uid else claim

    def _machine_of(self, claim: NodeClaim) -> Machine | None:
        return self._management.machines.get(claim.annotations.get(MACHINE_ANNOTATION, ""))

    def _has_replica(self, claim: NodeClaim, key: str) -> bool:
        deployment = self._management.deployments.get(key)
        return MACHINE_ANNOTATION in claim.annotations or bool(
            deployment and claim.uid in ledger_of(deployment).requests
        )

    def _refusal(self, claim: NodeClaim, key: str, machine: Machine | None) -> str:
        """Why the MachineDeployment that the claim chose will give it no node."""
        deployment = self._management.deployments.get(key)
        if deployment is None:
            return "it does not exist"
        owned = [
            machine
            for machine in self._management.by_claim_uid.get(claim.uid)
            if machine.deployment_key == key
        ]
        unavailable = self._inventory.unavailability(deployment)
        if machine or owned:
            return "" if (machine or owned[0]).staying else unavailable or "its Machine was deleted"
        if MACHINE_ANNOTATION in claim.annotations:
            return unavailable or "its Machine was deleted"
        ledger = ledger_of(deployment)
        if claim.uid in ledger.requests:
            return ""
        most = growth_limit(deployment)
        return unavailable or (
            "it is at its maximum size" if most is not None and deployment.spec.replicas >= most else ""
        )

    async def _choose(self, claim: NodeClaim, refused: dict[str, str]) -> None:
        """The choice is on the claim before any replica is added, so that a restart does not make another."""
        node_class = self._class_of(claim)
        allowed = launch_choices(claim, self._claim_types.of(claim, node_class))
        choices = Ranking.of(claim, self._context).ordered(allowed)
        chosen = next(
            (choice.offering.source for choice in choices if choice.offering.source not in refused), None
        )
        annotations = {DEPLOYMENT_ANNOTATION: chosen, MACHINE_ANNOTATION: None}
        earlier = claim.annotations.get(DEPLOYMENT_ANNOTATION, "")
        async with self._scaler.locks[earlier] if earlier else nullcontext():
            latest = self._latest(claim)
            if earlier and not self._refusal(latest, earlier, self._machine_of(latest)):
                return  # the scaler has served it meanwhile
            if (
                await self._context.client.update(latest, lambda latest: set_annotations(latest, annotations))
                is None
            ):
                raise CloudError(f"NodeClaim {claim.name} is gone")
        if chosen is None:
            reasons = "; ".join(f"MachineDeployment {key}: {reason}" for key, reason in refused.items())
            raise InsufficientCapacity(reasons or "no MachineDeployment that it allows can grow")

    def _class_of(self, claim: NodeClaim) -> ClusterAPINodeClass:
        self._require_current()
        name = claim.spec.node_class_ref.name
        node_class: ClusterAPINodeClass | None = self._context.cache.node_classes.get(name)
        if node_class is None:
            raise NodeClassNotReady(f"there is no ClusterAPINodeClass {name}")
        return node_class

    def _launched(self, claim: NodeClaim, key: str, machine: Machine | None) -> Instance:
        offered = (
            Choice(instance_type, offering)
            for instance_type in self._claim_types.of(claim, self._class_of(claim))
            for offering in instance_type.offerings
            if offering.source == key
        )
        if (choice := next(offered, None)) is None:
            raise CloudError(f"the class does not offer MachineDeployment {key} now")
        deployment = self._management.deployments.get(key)
        assert deployment, "a missing one is a refusal"
        return Instance(
            provider_id=(machine and machine.spec.provider_id) or Owner.of(claim).interim_id,
            claim_name=claim.name,
            launched_at=machine.created_at if machine else self._context.clock.now(),
            labels=choice.labels,
            capacity=choice.instance_type.capacity,
            allocatable=choice.instance_type.allocatable,
            image_id=deployment.spec.template.spec.infrastructure_ref.name,
        )

    def _instance(self, machine: Machine) -> Instance:
        owner = machine.owner or Owner("")
        claim = self._context.cache.claims.get(owner.claim)
        return Instance(
            provider_id=_id_of(machine),
            claim_name=owner.claim,
            launched_at=machine.created_at,
            launch_pending=claim is not None and claim.uid == owner.uid,
        )

    async def _remove(self, machine: Machine, pool: str) -> None:
        management = self._management
        if machine.deleting:
            return
        if await management.client.get(management.kinds.deployments, machine.deployment_key) is None:
            await management.client.delete(machine, resource=management.kinds.machines)
        elif not machine.marked:
            await management.mark(machine, pool)


def _id_of(machine: Machine) -> str:
    return machine.spec.provider_id or (machine.owner or Owner("")).interim_id
