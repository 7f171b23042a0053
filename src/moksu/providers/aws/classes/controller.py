"""Keeps each EC2NodeClass resolved, writes its status and hash, and cleans up after it."""

import asyncio
from dataclasses import fields

from moksu.api.model import Json, to_json
from moksu.api.nodeclaim import NodeClaim
from moksu.api.nodeclass import EC2NodeClass
from moksu.kube import patches
from moksu.kube.conditions import set_status
from moksu.kube.queue import WorkQueue
from moksu.kube.store import Index
from moksu.providers.aws import names
from moksu.providers.aws.catalog.class_capacity import RESOLVED_CAPACITY, ResolvedCapacity
from moksu.providers.aws.classes import hashing, soak
from moksu.providers.aws.classes import resolved as parts
from moksu.providers.aws.classes.profiles import Profiles
from moksu.providers.aws.classes.resolved import ResolvedClass
from moksu.providers.aws.classes.resolver import Resolver
from moksu.providers.aws.launch.templates import Templates
from moksu.providers.aws.market.availability import Availability
from moksu.providers.aws.market.shelves import Shelves
from moksu.providers.base import CloudError, NodeClassNotReady, ProviderContext

_UNREADY_RETRY_SECONDS = 15.0
_PATIENCE_SECONDS = 60.0


class NodeClasses:
    def __init__(
        self,
        context: ProviderContext,
        resolver: Resolver,
        *,
        profiles: Profiles,
        templates: Templates,
        shelves: Shelves,
        availability: Availability,
    ) -> None:
        self._context = context
        self._resolver = resolver
        self._profiles = profiles
        self._templates = templates
        self._shelves = shelves
        self._availability = availability
        self._queue = WorkQueue("nodeclass", self._reconcile)
        self._claims = Index(context.cache.claims, lambda claim: claim.spec.node_class_ref.name)
        self._progress = asyncio.Condition()
        self.resolved: dict[str, ResolvedClass] = {}

    async def run(self) -> None:
        self._context.cache.node_classes.subscribe(self._class_changed)
        self._context.cache.claims.subscribe(self._claim_changed)
        await self._queue.run()

    def current(self, name: str) -> ResolvedClass | None:
        """None while the class's latest edit has not been resolved."""
        node_class, resolved = self._context.cache.node_classes.get(name), self.resolved.get(name)
        return resolved if node_class and resolved and resolved.describes(node_class) else None

    async def ready(self, name: str) -> ResolvedClass:
        """Waits for a class that is being resolved, as all are after a restart, rather than give up on it."""

        def is_settled() -> bool:
            node_class = self._context.cache.node_classes.get(name)
            return node_class is None or node_class.deleting or self.current(name) is not None

        try:
            async with asyncio.timeout(_PATIENCE_SECONDS), self._progress:
                await self._progress.wait_for(is_settled)
        except TimeoutError:
            raise CloudError(f"EC2NodeClass {name} is still being resolved") from None
        if (resolved := self.current(name)) is None:
            raise NodeClassNotReady(f"EC2NodeClass {name} is missing or being deleted")
        if resolved.problem:
            raise NodeClassNotReady(f"EC2NodeClass {name} is not ready: {resolved.problem}")
        return resolved

    def recheck(self, name: str) -> None:
        """For when a launch fails in a way that the class's conditions should show."""
        self._resolver.forget(name)
        self._queue.add(name, delay=1)

    def _class_changed(self, old: EC2NodeClass | None, new: EC2NodeClass | None) -> None:
        def watched(each: EC2NodeClass | None) -> object:
            return each and (each.uid, each.metadata.generation, each.annotations.get(soak.SOAK_TIME))

        if (node_class := new or old) and watched(old) != watched(new):
            self._queue.add(node_class.name)

    def _claim_changed(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if old is not None and new is None:
            node_class = self._context.cache.node_classes.get(old.spec.node_class_ref.name)
            if node_class and node_class.deleting:
                self._queue.add(node_class.name)

    async def _reconcile(self, name: str) -> float | None:
        try:
            node_class = self._context.cache.node_classes.get(name)
            if node_class is None:
                self.resolved.pop(name, None)
                self._resolver.forget(name)
                self._shelves.discard(name)
                return None
            return await (self._finalize(node_class) if node_class.deleting else self._refresh(node_class))
        finally:
            async with self._progress:
                self._progress.notify_all()

    async def _refresh(self, node_class: EC2NodeClass) -> float | None:
        context = self._context
        writing = not context.settings.core.dry_run
        # The finalizer comes before anything is made in AWS, and the stamp before any claim carries it.
        if writing and not await context.client.update(
            node_class, lambda each: patches.add_finalizer(each, names.CLASS_FINALIZER)
        ):
            return None
        if (
            node_class.spec.capacity_reservation_selector_terms
            and not context.settings.gates.reserved_capacity
        ):
            message = "spec.capacityReservationSelectorTerms have no effect without the feature gate ReservedCapacity"
            context.events.warning(node_class, "FeatureGateOff", message)
        earlier = self.resolved.get(node_class.name)
        resolved = await self._resolver.resolve(node_class, earlier)
        if writing and resolved.cluster and resolved.hash:
            await self._stamp(resolved)
        if earlier is None or _content(earlier) != _content(resolved):
            self.resolved[node_class.name] = resolved
            context.offerings_changed()
        if writing:
            await self._write_status(resolved)
        return (
            min(self._resolver.interval, _UNREADY_RETRY_SECONDS)
            if resolved.problem
            else self._resolver.interval
        )

    async def _stamp(self, resolved: ResolvedClass) -> None:
        client, node_class = self._context.client, resolved.node_class
        await asyncio.gather(
            *(
                client.update(claim, lambda each: hashing.restamp(each, node_class, resolved.hash))
                for claim in self._claims.get(node_class.name)
            )
        )
        annotations: dict[str, str | None] = {**hashing.stamp(resolved.hash)}
        unused = {each.id: self._availability.unused(each.id) for each in resolved.reservations}
        capacity = ResolvedCapacity(unused=unused, placement_group=resolved.placement_group)
        annotations[RESOLVED_CAPACITY] = capacity.encode()
        if resolved.knows(parts.AMIS_READY):
            version = resolved.require_cluster().version
            annotations[soak.FOLLOWED_VERSION] = soak.followed_version(
                node_class, version, self._context.clock.now()
            )[1]
        await client.update(self._latest(node_class), lambda each: patches.set_annotations(each, annotations))

    async def _write_status(self, resolved: ResolvedClass) -> None:
        def shown(part: str, value: object) -> Json | None:
            return (to_json(value) or None) if resolved.knows(part) else None

        node_class = self._latest(resolved.node_class)
        if not resolved.describes(node_class):
            return  # the conditions would claim a generation that they did not see
        status = {
            "amis": shown(parts.AMIS_READY, resolved.amis),
            "subnets": shown(parts.SUBNETS_READY, self._availability.roomiest_first(resolved.subnets)),
            "securityGroups": shown(parts.SECURITY_GROUPS_READY, resolved.security_groups),
            "instanceProfile": resolved.instance_profile or None,
            "capacityReservations": shown(parts.RESERVATIONS_READY, resolved.reservations),
        }
        await set_status(
            self._context.client,
            node_class,
            self._context.clock.now(),
            resolved.conditions,
            ready_depends_on=[condition.type for condition in resolved.conditions],
            fields=status,
        )

    async def _finalize(self, node_class: EC2NodeClass) -> float | None:
        context = self._context
        if context.settings.core.dry_run or names.CLASS_FINALIZER not in node_class.metadata.finalizers:
            return None
        if claims := sorted(claim.name for claim in self._claims.get(node_class.name)):
            message = f"Waiting on the termination of {len(claims)} NodeClaims, such as {claims[0]}"
            context.events.normal(node_class, "WaitingOnNodeClaimTermination", message)
            return self._resolver.interval
        try:
            await self._templates.delete_all(node_class.name)
            if not context.settings.aws.isolated_vpc:
                await self._profiles.delete_all(node_class)
        except CloudError as error:
            context.events.warning(node_class, "FailedTermination", str(error))
            raise
        await context.client.update(
            node_class, lambda each: patches.remove_finalizer(each, names.CLASS_FINALIZER)
        )
        return None

    def _latest(self, node_class: EC2NodeClass) -> EC2NodeClass:
        cached = self._context.cache.node_classes.get(node_class.name)
        return cached if cached and cached.uid == node_class.uid else node_class


def _content(resolved: ResolvedClass) -> object:
    node_class = resolved.node_class
    own = [getattr(resolved, each.name) for each in fields(resolved) if each.name != "node_class"]
    return own, node_class.uid, node_class.metadata.generation, node_class.annotations.get(soak.SOAK_TIME)
