"""Brings each MachineDeployment in line with the claims that chose it.

Cluster API cannot be asked for one Machine. A replica is added and the Machine that turns up is given to a
claim; to remove one, it is marked and a replica is taken back. Every pass starts from what is there, so
any of them may be the first after a crash.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial

from moksu.api.nodeclaim import DISRUPTION_PAUSED, NodeClaim
from moksu.kube.patches import set_annotations
from moksu.kube.queue import WorkQueue
from moksu.kube.store import Index
from moksu.providers.base import ProviderContext
from moksu.providers.cluster_api.adoption import adopt
from moksu.providers.cluster_api.ledger import LEDGER, Ledger, LedgerView, Settlement, ledger_of
from moksu.providers.cluster_api.management import Management
from moksu.providers.cluster_api.objects import (
    DEPLOYMENT_ANNOTATION,
    MACHINE_ANNOTATION,
    MEMBER_LABEL,
    OWNER,
    Family,
    Machine,
    MachineDeployment,
    Owner,
    set_name,
)
from moksu.providers.cluster_api.offers import growth_limit

log = logging.getLogger(__name__)

Write = Callable[[], Awaitable[object]]

_LOOK_AGAIN_SECONDS = 30.0
_GATHER_SECONDS = 0.05


class ReplicaScaler:
    def __init__(self, context: ProviderContext, management: Management) -> None:
        self._context = context
        self._management = management
        self._queue = WorkQueue("machinedeployment", self._reconcile)
        self._claims = Index(context.cache.claims, lambda claim: claim.annotations.get(DEPLOYMENT_ANNOTATION))
        self._by_machine = Index(
            context.cache.claims, lambda claim: claim.annotations.get(MACHINE_ANNOTATION)
        )
        self.locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """By MachineDeployment. While one is held, no claim gets a replica or a Machine there."""

    async def run(self) -> None:
        queue, management = self._queue, self._management
        queue.follow(management.deployments)
        queue.follow(management.sets, lambda machine_set: [machine_set.deployment_key])
        queue.follow(management.machines, lambda machine: [machine.deployment_key])
        queue.follow(
            self._context.cache.claims,
            lambda claim: filter(None, [claim.annotations.get(DEPLOYMENT_ANNOTATION)]),
        )
        await queue.run()

    async def _reconcile(self, key: str) -> float | None:
        """The watches tell whether there is anything to do, and a fresh reading tells what."""
        await asyncio.sleep(_GATHER_SECONDS)
        family = self._management.family(key)
        if family is None:
            return None
        if self._next_writes(family):
            async with self.locks[key]:
                while (family := await self._management.read_family(key)) and (
                    writes := self._next_writes(family)
                ):
                    for write in writes:
                        await write()
                    await asyncio.sleep(_GATHER_SECONDS)
        return _LOOK_AGAIN_SECONDS if self._claims.get(key) else None

    def _next_writes(self, family: Family) -> list[Write]:
        """Those of the first step that has any, since each step counts on the ones before it."""
        deployment = family.deployment
        concerns_us = LEDGER in deployment.annotations or self._claims.get(deployment.key)
        if deployment.paused or deployment.deleting or not (concerns_us or deployment.opted_in):
            return []
        if any(obj.unreadable for obj in (deployment, *family.sets, *family.machines)):
            return []
        steps = (self._link, self._settle, self._hand_out, self._remove, self._update_claims)
        return next(filter(None, (list(step(family)) for step in steps)), [])

    def _link(self, family: Family) -> Iterator[Write]:
        """Completes the link from either end: after a crash, an adoption, or a takeover from Karpenter."""
        cache = self._context.cache
        for machine in family.machines:
            if claim := self._claim_of(machine):
                chosen = claim.annotations.get(DEPLOYMENT_ANNOTATION, machine.deployment_key)
                own = claim.annotations.get(MACHINE_ANNOTATION, machine.key)
                if (chosen, own) != (machine.deployment_key, machine.key):
                    if machine.staying:
                        yield partial(self._management.mark, machine)
                elif machine.staying:
                    link = {DEPLOYMENT_ANNOTATION: chosen, MACHINE_ANNOTATION: own}
                    yield from self._annotate(claim, link)
            elif machine.staying:
                claim = self._by_machine.first(machine.key) or cache.claims_by_provider_id.first(
                    machine.spec.provider_id
                )
                if claim and not (machine.owner and self._management.by_claim_uid.first(claim.uid)):
                    yield partial(self._give, machine, claim)

    def _settle(self, family: Family) -> Iterator[Write]:
        deployment, kinds = family.deployment, self._management.kinds
        before = ledger_of(deployment)
        now = self._context.clock.now()
        after = Settlement(family, self._waiting(family), now).settle(self._joined, growth_limit(deployment))
        if after.ledger == before or (
            before == Ledger() and after.ledger == Ledger(others=after.ledger.others)
        ):
            return
        if family.mixed and not family.rolling:
            # Under OnDelete the oldest MachineSet would shrink, so the right one is shrunk first.
            for machine_set in family.sets:
                own = [machine for machine in family.machines if set_name(machine) == machine_set.name]
                staying = sum(machine.staying for machine in own)
                going = any(machine.marked and machine.name not in before.released for machine in own)
                if going and staying < machine_set.spec.replicas:
                    yield partial(
                        self._management.patch, kinds.sets, machine_set, {"spec": {"replicas": staying}}
                    )
        yield partial(self._write_ledger, deployment, after)

    def _hand_out(self, family: Family) -> Iterator[Write]:
        account = LedgerView(family, ledger_of(family.deployment), self._waiting(family))
        # The newest go to the claims: an older one may be a replacement that has pods already.
        free = account.free
        for claim in account.requesting[: len(free)]:
            yield partial(self._give, free.pop(), claim)
        for machine, pool_name in zip(free, sorted(account.spare.elements()), strict=False):
            pool = self._context.cache.pools.get(pool_name)
            needed = family.rolling or self._joined(machine)
            if needed and pool and not pool.deleting and not machine.failure:
                yield partial(adopt, self._context, machine, pool)
            elif not family.rolling:
                yield partial(self._management.mark, machine, pool_name)

    def _remove(self, family: Family) -> Iterator[Write]:
        """A MachineSet that has shrunk deletes the marked Machine, unless another one was going already."""
        ledger, management = ledger_of(family.deployment), self._management
        shrunk = (
            sum(machine_set.spec.replicas for machine_set in family.sets) <= family.deployment.spec.replicas
        )
        for machine in family.machines:
            if machine.marked and not machine.deleting and (family.rolling or shrunk):
                yield partial(management.client.delete, machine, resource=management.kinds.machines)
            elif machine.staying and machine.name in ledger.failed and not self._joined(machine):
                yield partial(management.mark, machine)

    def _update_claims(self, family: Family) -> Iterator[Write]:
        deployment = family.deployment
        by_key, ledger = {machine.key: machine for machine in family.machines}, ledger_of(deployment)
        paused = f"Cluster API is rolling out MachineDeployment {deployment.key}" if family.rolling else None
        for claim in self._claims.get(deployment.key):
            if claim.deleting or not claim.provider_id:
                continue
            machine = by_key.get(claim.annotations.get(MACHINE_ANNOTATION, ""))
            if machine is None:
                if claim.uid not in ledger.requests:
                    yield partial(self._end, claim, deployment, ledger)
            elif not machine.staying and not self._joined(machine):
                yield partial(self._end, claim, deployment, ledger)
            elif machine.spec.provider_id and claim.provider_id == Owner.of(claim).interim_id:
                yield partial(self._record_provider_id, claim, machine.spec.provider_id)
            yield from self._annotate(claim, {DISRUPTION_PAUSED: paused})

    def _waiting(self, family: Family) -> list[NodeClaim]:
        served = {machine.owner.uid for machine in family.machines if machine.owner}
        requests = ledger_of(family.deployment).requests
        waiting = (
            claim
            for claim in self._claims.get(family.deployment.key)
            if not (claim.deleting or claim.uid in served or MACHINE_ANNOTATION in claim.annotations)
            and (claim.uid in requests or not claim.provider_id)
        )
        return sorted(waiting, key=lambda claim: (claim.created_at, claim.name))

    def _claim_of(self, machine: Machine) -> NodeClaim | None:
        owner = machine.owner
        claim = self._context.cache.claims.get(owner.claim) if owner else None
        return claim if claim and owner and claim.uid == owner.uid else None

    def _joined(self, machine: Machine) -> bool:
        nodes = self._context.cache.nodes_by_provider_id
        return machine.status.node_ref is not None or nodes.first(machine.spec.provider_id) is not None

    def _annotate(self, claim: NodeClaim, annotations: Mapping[str, str | None]) -> Iterator[Write]:
        if set_annotations(claim, annotations):
            yield partial(
                self._context.client.update, claim, lambda latest: set_annotations(latest, annotations)
            )

    async def _give(self, machine: Machine, claim: NodeClaim) -> None:
        owned = {"labels": {MEMBER_LABEL: ""}, "annotations": {OWNER: str(Owner.of(claim))}}
        patch = {"metadata": {"uid": machine.uid, **owned}}
        await self._management.client.patch(self._management.kinds.machines, machine.key, patch)

    async def _record_provider_id(self, claim: NodeClaim, provider_id: str) -> None:
        await self._context.client.update(claim, lambda _: {"status": {"providerID": provider_id}}, "status")

    async def _write_ledger(self, deployment: MachineDeployment, after: Settlement) -> None:
        patch = {
            "metadata": {"annotations": {LEDGER: after.ledger.encode()}},
            "spec": {"replicas": after.replicas},
        }
        await self._management.patch(self._management.kinds.deployments, deployment, patch)
        details = {"machineDeployment": deployment.key}
        if after.replicas != deployment.spec.replicas:
            log.info("scaled a MachineDeployment", extra={**details, "replicas": after.replicas})
        if after.ledger.blocked_until != ledger_of(deployment).blocked_until:
            log.warning("blocked a MachineDeployment", extra={**details, "error": after.ledger.failure})

    async def _end(self, claim: NodeClaim, deployment: MachineDeployment, ledger: Ledger) -> None:
        if not claim.status.node_name and self._context.clock.now() < ledger.blocked_until:
            message = f"MachineDeployment {deployment.key}: {ledger.failure}"
            self._context.events.warning(claim, "MachineFailed", message)
        await self._context.disrupt(claim, "machine_lost")
