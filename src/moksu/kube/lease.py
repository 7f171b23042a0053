"""Leader election on a Lease, with Karpenter's timings so that the two can share one.

A leader counts its term from when it *sent* its last accepted renewal, and stops 10 s later. A rival counts
from when it *saw* that renewal, and waits 15 s. So the leader stops at least 5 s before anyone else may
start, and no two machines' clocks are ever compared.
"""

import asyncio
import logging
import socket
import uuid
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from prometheus_client import Counter, Gauge

from moksu.api.core import Lease, LeaseSpec
from moksu.api.model import Json, to_json
from moksu.api.resources import LEASES
from moksu.kube.client import Client
from moksu.kube.clock import Clock
from moksu.kube.errors import Conflict, Forbidden, KubeError
from moksu.kube.location import own_namespace
from moksu.kube.transport import Transport

log = logging.getLogger(__name__)

LEASE_SECONDS = 15
TERM_SECONDS = 10.0
RETRY_SECONDS = 2.0
CALL_SECONDS = 5.0
_MARK = "_moksu-"

LEADING = Gauge("leader_election_master_status", "1 while this process holds the lease, else 0.", ("name",))
SLOW_PATH = Counter("leader_election_slowpath_total", "Renewals that had to read the lease first.", ("name",))


def is_moksu(holder: str) -> bool:
    """Tells moksu's identities from those of Karpenter, which uses the same Lease."""
    return _MARK in holder


class LeaderElection:
    def __init__(
        self, transport: Transport, clock: Clock, *, name: str, namespace: str = "", identity: str = ""
    ) -> None:
        self.identity = identity or f"{socket.gethostname()}{_MARK}{uuid.uuid4()}"
        # A client of its own: the controllers' is fenced by this election, and may have a long queue.
        self._client = Client(transport)
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._name, self._namespace = name, namespace or own_namespace() or "kube-system"
        self._key = f"{self._namespace}/{name}"
        self._held: Lease | None = None
        self._term_ends: tuple[float, float] | None = None  # by the loop's clock, and by the wall's
        self._seen: tuple[LeaseSpec, float] | None = None
        self._failing = False
        self._may_update = True
        self._slow_path = SLOW_PATH.labels(name)
        LEADING.labels(name).set_function(self.is_leading)

    @property
    def lease_key(self) -> str:
        return self._key

    def is_leading(self) -> bool:
        """The fence to ask before each write. It reads the clocks, so it is right at once after a freeze."""
        return self._term_left() > 0

    async def run(self, lead: Callable[[], Awaitable[None]]) -> None:
        """Runs `lead()` during each term and cancels it when the term ends, then stands by again.

        Ends when `lead` ends or this is cancelled, and then hands the lease over at once.
        """
        try:
            while True:
                if not await self._try_to_hold():
                    await asyncio.sleep(RETRY_SECONDS)
                    continue
                log.info("became the leader", extra={"lease": self._key, "identity": self.identity})
                if await self._serve_term(lead):
                    return
        finally:
            await self._release()

    async def _serve_term(self, lead: Callable[[], Awaitable[None]]) -> bool:
        """Whether `lead` returned. It has stopped, one way or another, by the time this does."""
        work = asyncio.ensure_future(lead())
        renewing = asyncio.ensure_future(self._renew_until_lost())
        try:
            await asyncio.wait((work, renewing), return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._term_ends = None
            work.cancel()
            renewing.cancel()
            await asyncio.wait((work, renewing))
        for task in (work, renewing):
            if not task.cancelled():
                task.result()
        return not work.cancelled()

    async def _renew_until_lost(self) -> None:
        # A lapsed term is never renewed: the work that it covered restarts from the cluster's state.
        while True:
            await asyncio.sleep(min(RETRY_SECONDS, self._term_left()))
            if not self.is_leading():
                log.warning("lost the lease and stopped acting", extra={"lease": self._key})
                return
            await self._try_to_hold(min(CALL_SECONDS, self._term_left()))

    def _term_left(self) -> float:
        """The loop's clock stands still while the machine sleeps, and the wall's may be set back."""
        if self._term_ends is None:
            return 0.0
        return min(self._term_ends[0] - self._loop.time(), self._term_ends[1] - self._clock.now())

    async def _try_to_hold(self, timeout: float = CALL_SECONDS) -> bool:
        term_ends = (self._loop.time() + TERM_SECONDS, self._clock.now() + TERM_SECONDS)
        known, self._held = self._held, None  # After any failure, the next try reads before it writes.
        if known is None and self.is_leading():
            self._slow_path.inc()
        try:
            async with asyncio.timeout(timeout):
                self._held = await self._take(known or await self._client.get(LEASES, self._key))
        except Conflict:
            return False
        except (KubeError, TimeoutError) as error:
            details = {"lease": self._key, "error": str(error) or "no answer in time"}
            log.log(
                logging.DEBUG if self._failing else logging.WARNING, "cannot reach the lease", extra=details
            )
            self._failing = True
            return False
        self._failing = False
        self._term_ends = term_ends if self._held else None
        return self.is_leading()

    async def _take(self, lease: Lease | None) -> Lease | None:
        """Renews or acquires the lease. None if it is another's."""
        now = _micro_time(self._clock.now())
        spec: Json = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": now,
        }
        if lease is None:
            if self._is_anothers(self._seen[0] if self._seen else LeaseSpec()):
                return None  # Deleted by hand under a holder, who may still be within its term.
            metadata = {"name": self._name, "namespace": self._namespace}
            return await self._client.create(
                LEASES, {"metadata": metadata, "spec": spec | {"acquireTime": now}}
            )
        if self._is_anothers(lease.spec):
            return None
        if lease.spec.holder_identity != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": (lease.spec.lease_transitions or 0) + 1}
        return await self._write(lease, spec)

    def _is_anothers(self, spec: LeaseSpec) -> bool:
        holder, now = spec.holder_identity, self._loop.time()
        is_foreign = bool(holder) and holder != self.identity
        if is_foreign and (self._seen is None or self._seen[0].holder_identity != holder):
            log.info("standing by", extra={"lease": self._key, "leader": holder})
        if self._seen is None or self._seen[0] != spec:
            self._seen = (spec, now)
        return is_foreign and now < self._seen[1] + (spec.lease_duration_seconds or LEASE_SECONDS)

    async def _write(self, lease: Lease, spec: Json) -> Lease:
        """With PUT: the API server's `leader-election` priority level covers only get, create and update."""
        times = {"acquireTime": lease.spec.acquire_time, "renewTime": lease.spec.renew_time}
        kept = to_json(lease.spec) | {name: _micro_time(at.timestamp()) for name, at in times.items() if at}
        manifest = {"metadata": to_json(lease.metadata), "spec": kept | spec}
        if self._may_update:
            try:
                return await self._client.replace(LEASES, self._key, manifest)
            except Forbidden:
                # A role written for an older release allows only patch, and must not stop all scaling.
                log.warning(
                    "the role lacks update on the Lease, so it is patched", extra={"lease": self._key}
                )
                self._may_update = False
        try:
            return await self._client.patch(LEASES, self._key, manifest)
        except Forbidden:
            self._may_update = True
            raise

    async def _release(self) -> None:
        self._term_ends = None
        try:
            async with asyncio.timeout(RETRY_SECONDS):
                lease = await self._client.get(LEASES, self._key)
                if lease and lease.spec.holder_identity == self.identity:
                    await self._write(lease, {"holderIdentity": "", "leaseDurationSeconds": 1})
        except (KubeError, TimeoutError) as error:
            log.warning("could not release the lease, so it will lapse", extra={"error": str(error)})


def _micro_time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
