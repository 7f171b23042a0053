"""moksu's account of a MachineDeployment's replicas.

It is an annotation, written in the same patch as `spec.replicas` and only on the version that was read.
So a replica is added once for each claim and taken back once for each Machine, wherever the process dies.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from moksu.api.annotations import declare
from moksu.api.duration import format_duration
from moksu.api.meta import Model
from moksu.api.nodeclaim import NodeClaim
from moksu.providers.cluster_api.objects import DELETE_MACHINE, Family, Machine, MachineDeployment

LEDGER = declare(
    "moksu.sh/replicas",
    "MachineDeployment",
    "The replicas that moksu has added, the Machines that are not its own, and recent failures.",
    set_by_moksu=True,
)

MACHINE_SECONDS = 5 * 60.0
"""How long a claim waits for Cluster API to create its Machine."""
_JOIN_SECONDS = 10 * 60.0
_FIRST_BLOCK_SECONDS = 3 * 60.0
_LONGEST_BLOCK_SECONDS = 60 * 60.0


class Ledger(Model):
    added: dict[str, int] = {}
    """By pool, the replicas that are moksu's."""
    requests: dict[str, int] = {}
    """By uid, the claims that have a replica and no Machine yet, and since when."""
    released: tuple[str, ...] = ()
    """Machines that still exist, though their replica has been taken back."""
    others: tuple[str, ...] = ()
    """Machines that fill replicas which moksu did not add. They are never given to a claim or removed."""
    failed: tuple[str, ...] = ()
    """Machines whose failure has been counted."""
    failure: str = ""
    blocks: int = 0
    blocked_until: int = 0

    def encode(self) -> str:
        return msgspec.json.encode(self, order="deterministic").decode()


def ledger_of(deployment: MachineDeployment) -> Ledger:
    """A lost or garbled ledger is rebuilt from the Machines that name an owner, which errs towards leaving be."""
    return _decode(deployment.annotations.get(LEDGER, "{}"))


@lru_cache(maxsize=1024)
def _decode(text: str) -> Ledger:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text, type=Ledger)
    return Ledger()


@dataclass(frozen=True)
class LedgerView:
    """A ledger, read against the Machines and claims that there are."""

    family: Family
    ledger: Ledger
    waiting: Sequence[NodeClaim]
    """The claims that have chosen this MachineDeployment and have no Machine, oldest first."""

    @property
    def requesting(self) -> list[NodeClaim]:
        return [claim for claim in self.waiting if claim.uid in self.ledger.requests]

    @property
    def free(self) -> list[Machine]:
        """Nobody's yet, oldest first."""
        others = set(self.ledger.others)
        unowned = (
            machine
            for machine in self.family.machines
            if machine.owner is None and not machine.deleting and DELETE_MACHINE not in machine.annotations
        )
        return sorted(
            (machine for machine in unowned if machine.name not in others),
            key=lambda machine: (machine.created_at, machine.name),
        )

    @property
    def filled(self) -> Counter[str]:
        """By pool, the replicas that a Machine or a request stands for. Each outdated one awaits a successor."""
        family, released = self.family, set(self.ledger.released)
        pools = Counter(claim.pool_name for claim in self.requesting)
        pools.update(
            machine.owner.pool
            for machine in family.machines
            if machine.owner
            and machine.name not in released
            and not (family.rolling and family.outdated(machine))
        )
        return pools

    @property
    def spare(self) -> Counter[str]:
        """By pool, moksu's replicas whose claim has gone, or whose Machine Cluster API is replacing."""
        return Counter(self.ledger.added) - self.filled


class Settlement:
    """Works out the next ledger and number of replicas. Settling its own result changes nothing."""

    def __init__(self, family: Family, waiting: Sequence[NodeClaim], now: float) -> None:
        self.ledger = ledger_of(family.deployment)
        self.replicas = family.deployment.spec.replicas
        self._family = family
        self._waiting = waiting
        self._now = now

    def settle(self, joined: Callable[[Machine], bool], max_size: int | None) -> "Settlement":
        self._forget()
        self._count_failures(joined)
        self._recount()
        if not self._family.rolling:
            self._take_back()
        if self._now >= self.ledger.blocked_until:
            self._grant(max_size)
        return self

    @property
    def _account(self) -> LedgerView:
        return LedgerView(self._family, self.ledger, self._waiting)

    def _forget(self) -> None:
        ledger = self.ledger
        present = {machine.name for machine in self._family.machines}
        unowned = {machine.name for machine in self._family.machines if machine.owner is None}
        waiting = {claim.uid for claim in self._waiting}
        self.ledger = replace(
            ledger,
            requests={uid: since for uid, since in ledger.requests.items() if uid in waiting},
            released=tuple(name for name in ledger.released if name in present),
            others=tuple(name for name in ledger.others if name in unowned),
            failed=tuple(name for name in ledger.failed if name in present),
        )

    def _count_failures(self, joined: Callable[[Machine], bool]) -> None:
        for machine in self._family.machines:
            fresh = machine.owner and machine.name not in self.ledger.failed and not joined(machine)
            if fresh and (failure := self._failure_of(machine)):
                self.ledger = replace(self.ledger, failed=(*self.ledger.failed, machine.name))
                self._block(f"Machine {machine.name} failed: {failure}")
        requests = self.ledger.requests
        timely = {uid: since for uid, since in requests.items() if self._now < since + MACHINE_SECONDS}
        if timely != requests and not self._account.free:
            self.ledger = replace(self.ledger, requests=timely)
            self._block(f"Cluster API created no Machine within {format_duration(MACHINE_SECONDS)}")

    def _failure_of(self, machine: Machine) -> str:
        """v1beta2 has no terminal failures: a Machine that cannot start just never gets a node."""
        if machine.marked and self._now > machine.created_at + _JOIN_SECONDS:
            return machine.failure or "its node never joined"
        if machine.deleting and not machine.marked and not self._family.outdated(machine):
            return machine.failure or "it was deleted before its node joined"
        return machine.failure

    def _block(self, failure: str) -> None:
        """Twice as long each time, until an hour has passed without a failure."""
        ledger = self.ledger
        if self._now >= ledger.blocked_until:
            earlier = ledger.blocks if self._now < ledger.blocked_until + _LONGEST_BLOCK_SECONDS else 0
            span = min(_FIRST_BLOCK_SECONDS * 2 ** min(earlier, 10), _LONGEST_BLOCK_SECONDS)
            self.ledger = replace(
                ledger, failure=failure, blocks=earlier + 1, blocked_until=int(self._now + span)
            )

    def _recount(self) -> None:
        """Follows what others have done: scaled the MachineDeployment, or run it before moksu did."""
        account = self._account
        added, spare = Counter(self.ledger.added), account.spare
        if not self._family.rolling:
            staying = {machine.name for machine in self._family.machines if machine.staying}
            too_many = added.total() + len(staying.intersection(self.ledger.others)) - self.replicas
            lost = Counter(sorted(spare.elements())[: max(too_many, 0)])
            added, spare = added - lost, spare - lost
        free = account.free
        not_ours = free[: max(len(free) - len(account.requesting) - spare.total(), 0)]
        others = (*self.ledger.others, *(machine.name for machine in not_ours))
        self.ledger = replace(self.ledger, added=dict(added | account.filled), others=others)

    def _take_back(self) -> None:
        machines, account = self._family.machines, self._account
        going = [
            machine for machine in machines if machine.marked and machine.name not in self.ledger.released
        ]
        returned = Counter(machine.owner.pool for machine in going if machine.owner)
        if self._now < self.ledger.blocked_until and not self._family.mixed:
            unmade = self.replicas - len(machines) - len(account.requesting)
            returned.update(sorted(account.spare.elements())[: max(unmade, 0)])
        # Whoever else has scaled it down meanwhile, a Machine that is to stay keeps its replica.
        floor = sum(machine.staying for machine in machines)
        self.replicas = max(self.replicas - returned.total(), min(self.replicas, floor))
        self.ledger = replace(
            self.ledger,
            added=dict(Counter(self.ledger.added) - returned),
            released=(*self.ledger.released, *(machine.name for machine in going)),
        )

    def _grant(self, max_size: int | None) -> None:
        spare = Counter[str]() if self._family.rolling else self._account.spare
        added, requests = Counter(self.ledger.added), dict(self.ledger.requests)
        for claim in self._waiting:
            if claim.uid in requests:
                continue
            if spare[claim.pool_name]:
                spare[claim.pool_name] -= 1
            elif max_size is None or self.replicas < max_size:
                self.replicas += 1
                added[claim.pool_name] += 1
            else:
                continue
            requests[claim.uid] = int(self._now)
        self.ledger = replace(self.ledger, added=dict(added), requests=requests)
