"""Removes every pool, node and node class while the controller still runs, so that no instance outlives it.

Each round deletes whatever is there now, so it may be run again after an interruption, and an object
that comes back meanwhile goes too. Classes go last: nodes need their instance profiles while they drain.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from moksu.api.class_kinds import DEFAULT_KIND, NodeClassKind
from moksu.api.errors import MoksuError
from moksu.api.meta import Object
from moksu.api.nodeclaim import NodeClaim
from moksu.api.nodepool import NodePool
from moksu.api.resources import CONFIG_MAPS, LEASES, NODE_CLAIMS, NODE_POOLS, Resource
from moksu.controllers import auto
from moksu.kube.claim_deletion import stamp_deadline
from moksu.kube.client import Client
from moksu.kube.clock import Clock
from moksu.kube.errors import Forbidden, NotFound
from moksu.kube.lease import is_moksu

T = TypeVar("T", bound=Object)

_ROUND_SECONDS = 1.0


@dataclass(frozen=True)
class Remains:
    pools: Sequence[NodePool]
    claims: Sequence[NodeClaim]
    classes: Sequence[Any]

    def __bool__(self) -> bool:
        return bool(self.pools or self.claims or self.classes)

    def __str__(self) -> str:
        return f"pools: {len(self.pools)}, nodes: {len(self.claims)}, node classes: {len(self.classes)}"


async def find_remains(client: Client, kind: NodeClassKind = DEFAULT_KIND) -> Remains:
    """Pools and claims of another kind of node class belong to another controller, and are left out."""
    pools, claims = await _listed(client, NODE_POOLS), await _listed(client, NODE_CLAIMS)
    return Remains(
        [each for each in pools if kind.matches(each.spec.template.spec.node_class_ref)],
        [each for each in claims if kind.matches(each.spec.node_class_ref)],
        await _listed(client, kind.resource),
    )


async def tear_down(
    client: Client,
    clock: Clock,
    *,
    lease: str,
    grace_seconds: float,
    timeout: float,
    say: Callable[[str], None],
    kind: NodeClassKind = DEFAULT_KIND,
) -> Remains:
    """Returns what is still there when the time is up. `lease` is `namespace/name`."""
    remains = await find_remains(client, kind)
    if remains:
        await _check_leader(client, lease, say)
    await _pause_auto_mode(client, lease.partition("/")[0], remains, say)
    started, said = clock.now(), ""
    while (remains := await find_remains(client, kind)) and clock.now() < started + timeout:
        if str(remains) != said:
            say(f"Removing {(said := str(remains))}")
        await _remove(client, remains, started + grace_seconds)
        await asyncio.sleep(_ROUND_SECONDS)
    return remains


async def _check_leader(client: Client, key: str, say: Callable[[str], None]) -> None:
    lease = await client.get(LEASES, key)
    holder = lease.spec.holder_identity if lease else None
    if not holder:
        say(f"Nobody holds the Lease {key}. Nodes go only while the controller runs.")
    elif not is_moksu(holder):
        raise MoksuError(
            f"{holder} holds the Lease {key}, so these nodes are another autoscaler's, and nothing was removed. "
            "To uninstall moksu and keep them, first apply remove_nodes_on_destroy = false, or "
            "uninstall.removeNodes=false."
        )


async def _pause_auto_mode(
    client: Client, namespace: str, remains: Remains, say: Callable[[str], None]
) -> None:
    key, mark = f"{namespace}/{auto.TEARDOWN_MARKER}", {"data": {auto.TEARDOWN_STARTED: "true"}}
    try:
        await client.patch(CONFIG_MAPS, key, mark)
    except NotFound:
        if not any(map(auto.is_ours, [*remains.pools, *remains.classes])):
            return
        metadata = {"name": auto.TEARDOWN_MARKER, "namespace": namespace}
        try:
            await client.create(CONFIG_MAPS, {"metadata": metadata, **mark})
        except Forbidden:
            return  # The chart's hook may not create it, and needs none: the chart has one whenever auto mode is on.
    say(f"Auto mode is paused. To resume it: kubectl -n {namespace} delete configmap {auto.TEARDOWN_MARKER}")


async def _remove(client: Client, remains: Remains, deadline: float) -> None:
    """With no pool left, evicted pods have nowhere to go, so without a deadline a PDB would wait for ever."""
    for claim in remains.claims:
        await stamp_deadline(client, claim, deadline)
    for obj in [*remains.pools, *remains.claims] or remains.classes:
        if not obj.deleting:
            await client.delete(obj)


async def _listed(client: Client, resource: Resource[T]) -> list[T]:
    try:
        return await client.list(resource)
    except NotFound:
        return []
