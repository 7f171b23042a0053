"""Keeps each node class's offers and instance types current, and its status with them."""

import asyncio
from dataclasses import dataclass

from msgspec.structs import replace

from moksu.api.errors import InputError
from moksu.api.nodeclaim import NodeClaim
from moksu.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Resources
from moksu.api.validation import object_problems
from moksu.catalog.types import InstanceType
from moksu.kube.conditions import false, set_status, true
from moksu.kube.errors import KubeError
from moksu.kube.queue import WorkQueue, wait_for
from moksu.kube.store import Index
from moksu.providers.base import ProviderContext
from moksu.providers.cluster_api.instance_types import instance_types, priced
from moksu.providers.cluster_api.ledger import ledger_of
from moksu.providers.cluster_api.management import Management, read_template
from moksu.providers.cluster_api.node_class import ClusterAPINodeClass
from moksu.providers.cluster_api.objects import (
    DEPLOYMENT_ANNOTATION,
    MACHINE_ANNOTATION,
    MEMBER_LABEL,
    MachineDeployment,
    Reference,
)
from moksu.providers.cluster_api.offers import Offer, TemplateStatus, offer_of

_REFRESH_SECONDS = 10.0
_TEMPLATE_SECONDS = 60.0
_UNREAD = "its infrastructure template is being read"
_LEARNT = (CPU, MEMORY, PODS, EPHEMERAL_STORAGE)


@dataclass(frozen=True)
class Resolved:
    offers: tuple[Offer, ...] = ()
    left_out: tuple[str, ...] = ()
    """Why, for each selected MachineDeployment that cannot be used."""
    types: tuple[InstanceType, ...] = ()


class ClassOffers:
    def __init__(self, context: ProviderContext, management: Management) -> None:
        self._context = context
        self._management = management
        self._templates: dict[tuple[str, Reference], TemplateStatus | str] = {}
        """Or why it cannot be read."""
        self._templates_read_at = 0.0
        self._learnt: dict[str, tuple[object, Resources]] = {}
        self._offers: list[tuple[MachineDeployment, Offer | str]] | None = None
        self._resolved: dict[str, tuple[object, Resolved]] = {}
        self._changed = asyncio.Event()
        self.started = asyncio.Event()
        self._statuses = WorkQueue("nodeclass", self._write_status)
        self._unlaunched = Index(
            context.cache.claims,
            lambda claim: None if claim.provider_id else claim.annotations.get(DEPLOYMENT_ANNOTATION),
        )
        management.deployments.subscribe(lambda old, new: self._invalidate())
        context.cache.claims.listen(self._claim_changed)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            await self._read_templates()
            self._offers = None
            self.started.set()
            if not self._context.settings.core.dry_run:
                self._statuses.follow(self._context.cache.node_classes)
                tasks.create_task(self._statuses.run())
            seen: object = None
            while True:
                self._changed.clear()
                await self._read_templates()
                self._offers = None  # blocks end, and nodes join, with no change to a MachineDeployment
                offers = [offer for _, offer in self._all_offers()]
                if seen != (seen := (offers, self._management.outage)):
                    self._context.offerings_changed()
                    for node_class in self._context.cache.node_classes.values():
                        self._statuses.add(node_class.name, 1)
                await wait_for(self._changed, _REFRESH_SECONDS)

    def resolve(self, node_class: ClusterAPINodeClass) -> Resolved:
        """The same object until an offer changes."""
        everything = self._all_offers()
        basis, known = self._resolved.get(node_class.name, (None, Resolved()))
        if basis != node_class.spec:
            selected = [offer for deployment, offer in everything if node_class.selects(deployment)]
            offers = tuple(offer for offer in selected if isinstance(offer, Offer))
            left_out = tuple(reason for reason in selected if isinstance(reason, str))
            known = Resolved(
                offers, left_out, known.types if offers == known.offers else instance_types(offers)
            )
            self._resolved[node_class.name] = (node_class.spec, known)
        return known

    def problem(self, node_class: ClusterAPINodeClass) -> tuple[str, str] | None:
        """A reason and a message."""
        if invalid := object_problems(node_class):
            return "ValidationFailed", str(invalid[0])
        if outage := self._management.outage:
            return "ManagementClusterUnreachable", outage
        # A plan from only some of the offers could buy a dearer node.
        if not self.started.is_set():
            return "AwaitingReconciliation", "the infrastructure templates are being read"
        if len(clusters := self._management.clusters()) > 1:
            names = ", ".join("/".join(cluster) for cluster in clusters)
            return (
                "ClusterUnknown",
                f"this may be any of {names}: set --cluster-name and --cluster-api-namespace",
            )
        resolved = self.resolve(node_class)
        if not resolved.offers:
            nothing = f"it selects no MachineDeployment of this cluster with the label {MEMBER_LABEL}"
            return "MachineDeploymentsNotFound", "; ".join(resolved.left_out) or nothing
        return None

    def _invalidate(self) -> None:
        self._offers = None
        self._changed.set()

    def _claim_changed(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if old and not old.provider_id and (new is None or new.provider_id):
            self._invalidate()

    def _members(self) -> list[MachineDeployment]:
        management = self._management
        members = filter(management.is_ours, management.deployments.values())
        return sorted(
            (deployment for deployment in members if deployment.opted_in),
            key=lambda deployment: (deployment.created_at, deployment.name),
        )

    async def _read_templates(self) -> None:
        """They are of any kind and hardly change, so they are polled."""
        now = self._context.clock.now()
        stale = now >= self._templates_read_at + _TEMPLATE_SECONDS
        wanted = dict.fromkeys(map(_template_key, self._members()))
        for key in wanted:
            if stale or key not in self._templates:
                try:
                    self._templates[key] = await read_template(self._management.client, *key)
                except (KubeError, InputError) as error:
                    if not isinstance(self._templates.get(key), TemplateStatus):
                        self._templates[key] = str(error)
        self._templates = {key: self._templates[key] for key in wanted}
        if stale:
            self._templates_read_at = now

    def _all_offers(self) -> list[tuple[MachineDeployment, Offer | str]]:
        if self._offers is None:
            self._resolved = {name: (None, known) for name, (_, known) in self._resolved.items()}
            read = [(deployment, self._offer(deployment)) for deployment in self._members()]
            usable = iter(
                priced([offer for _, offer in read if isinstance(offer, Offer)], self._context.catalog)
            )
            self._offers = [
                (deployment, next(usable) if isinstance(offer, Offer) else offer)
                for deployment, offer in read
            ]
        return self._offers

    def _offer(self, deployment: MachineDeployment) -> Offer | str:
        template = self._templates.get(_template_key(deployment))
        if template is None:
            return f"MachineDeployment {deployment.key}: {_UNREAD}"
        try:
            status = TemplateStatus() if isinstance(template, str) else template
            offer = offer_of(deployment, status, self._context.settings.aws.vm_memory_overhead_percent)
        except InputError as error:
            unread = f" ({template})" if isinstance(template, str) else ""
            return f"MachineDeployment {deployment.key}: {error}{unread}"
        return replace(
            offer,
            allocatable=offer.allocatable | self._learn(deployment),
            remaining=None if offer.remaining is None else offer.remaining + self._unrecorded(deployment),
            unavailable=self.unavailability(deployment),
        )

    def unavailability(self, deployment: MachineDeployment) -> str:
        if deployment.deleting or deployment.paused:
            return "it is being deleted" if deployment.deleting else "it is paused"
        ledger = ledger_of(deployment)
        return ledger.failure if self._context.clock.now() < ledger.blocked_until else ""

    def _unrecorded(self, deployment: MachineDeployment) -> int:
        """The replicas of claims that have not launched, which the planner counts by itself."""
        requests = ledger_of(deployment).requests
        return sum(
            claim.uid in requests or MACHINE_ANNOTATION in claim.annotations
            for claim in self._unlaunched.get(deployment.key)
        )

    def _learn(self, deployment: MachineDeployment) -> Resources:
        """What its nodes really have left for pods. It is remembered until the template changes."""
        family, cache = self._management.family(deployment.key), self._context.cache
        template = deployment.spec.template.spec.rollout_fields
        current = [machine for machine in family.machines if not family.outdated(machine)] if family else []
        nodes = (cache.nodes_by_provider_id.first(machine.spec.provider_id) for machine in current)
        if rooms := [node.allocatable for node in nodes if node and node.ready]:
            least = {resource: min(room.get(resource, 0) for room in rooms) for resource in _LEARNT}
            self._learnt[deployment.key] = (
                template,
                {name: amount for name, amount in least.items() if amount},
            )
        learnt_from, allocatable = self._learnt.get(deployment.key, (None, {}))
        return allocatable if learnt_from == template else {}

    async def _write_status(self, name: str) -> None:
        context = self._context
        if (node_class := context.cache.node_classes.get(name)) is None:
            self._resolved.pop(name, None)
            return
        resolved, problem = self.resolve(node_class), self.problem(node_class)
        for reason in resolved.left_out:
            if not reason.endswith(_UNREAD):
                context.events.warning(node_class, "MachineDeploymentLeftOut", reason)
        ready = false("Ready", *problem) if problem else true("Ready")
        await set_status(context.client, node_class, context.clock.now(), [ready])


def _template_key(deployment: MachineDeployment) -> tuple[str, Reference]:
    return deployment.namespace, deployment.spec.template.spec.infrastructure_ref
