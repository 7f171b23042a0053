"""Keeps a leader idle while a Lease of the same name is renewed in another namespace.

Its holder is a Karpenter, or another moksu, that does not share our election and would act on the same nodes.
A Lease counts as renewed while it keeps changing, so no two machines' clocks are compared.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from prometheus_client import Gauge

from moksu.api.core import Lease, LeaseSpec
from moksu.api.resources import LEASES
from moksu.kube.client import Client
from moksu.kube.errors import Forbidden, KubeError
from moksu.kube.lease import CALL_SECONDS, LEASE_SECONDS

log = logging.getLogger(__name__)

POLL_SECONDS = 5.0

RIVAL = Gauge(
    "moksu_rival_leader", "1 while moksu is idle because another namespace's Lease has a live holder."
)


class Rivals:
    def __init__(self, client: Client, own_lease: str) -> None:
        """`own_lease` is a namespace and a name."""
        self._client = client
        self._own_lease = own_lease
        self._changed_at: dict[str, tuple[LeaseSpec, float]] = {}
        self._rival: Lease | None = None
        self._warned = False

    async def lead_without(self, lead: Callable[[], Awaitable[None]]) -> None:
        """Runs `lead()` whenever there is no rival, and cancels it when one appears. Ends when `lead` does."""
        while True:
            await self._wait_until(rivalled=False)
            work = asyncio.ensure_future(lead())
            watch = asyncio.ensure_future(self._wait_until(rivalled=True))
            try:
                await asyncio.wait((work, watch), return_when=asyncio.FIRST_COMPLETED)
            finally:
                work.cancel()
                watch.cancel()
                await asyncio.wait((work, watch))
            if not work.cancelled():
                return work.result()
            watch.result()

    async def _wait_until(self, *, rivalled: bool) -> None:
        while True:
            if await self._look() and (self._rival is not None) == rivalled:
                return
            await asyncio.sleep(POLL_SECONDS)

    async def _look(self) -> bool:
        """False if the API server gave no answer."""
        try:
            async with asyncio.timeout(CALL_SECONDS):
                leases = await self._client.list(
                    LEASES, fields=f"metadata.name={self._own_lease.partition('/')[2]}"
                )
        except Forbidden as error:
            if not self._warned:
                log.warning("cannot look for other autoscalers' Leases", extra={"error": str(error)})
            self._warned, leases = True, []
        except (KubeError, TimeoutError):
            return False
        live = [lease for lease in leases if lease.key != self._own_lease and self._is_renewed(lease)]
        if live and self._rival is None:
            log.error(
                "not acting while another autoscaler leads: stop it, or share its Lease with "
                f"--leader-election-namespace={live[0].metadata.namespace}",
                extra={"lease": live[0].key, "leader": live[0].spec.holder_identity},
            )
        self._rival = live[0] if live else None
        RIVAL.set(bool(live))
        return True

    def _is_renewed(self, lease: Lease) -> bool:
        now = asyncio.get_running_loop().time()
        spec, changed_at = self._changed_at.get(lease.key, (None, now))
        if spec != lease.spec:
            changed_at = now
            self._changed_at[lease.key] = (lease.spec, now)
        lapses_at = changed_at + (lease.spec.lease_duration_seconds or LEASE_SECONDS)
        return bool(lease.spec.holder_identity) and now < lapses_at
