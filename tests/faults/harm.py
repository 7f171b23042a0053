"""What must hold all through a run: holds harm nobody, and no node is paid for to no purpose.

The checkers that allow some time count only time in which a controller leads and its API server is well.
"""

from collections import Counter

from msgspec.structs import replace

from moksu.api import labels as keys
from moksu.api import resources as kinds
from moksu.api.core import NO_SCHEDULE, Toleration
from moksu.simulation.kubernetes import volumes
from moksu.simulation.kubernetes.filters import feasible_hosts
from moksu.simulation.kubernetes.occupancy import Occupancy
from moksu.simulation.link import ApiFaults
from tests.faults.safety import is_protected_node, require
from tests.faults.world import MIN_NODES, protects_for_ever

LOOK_SECONDS = 10
HOLD_SECONDS = 30 + LOOK_SECONDS
CLOSED_ROOM_SECONDS = 60
IDLE_SECONDS = 8 * 60


class HarmCheckers:
    def __init__(self, sim):
        self.sim = sim
        self.seen = Counter()
        self._occupancy = Occupancy(sim.server)
        self._used = set()
        self._since = {}
        """By checker and message, since when it has been so."""
        self._kept_for_headroom = set()
        sim.on_change(kinds.NODES, self._node_changed)
        sim.on_change(kinds.EVENTS, self._event_changed)
        sim.spawn(self._keep_looking())

    def _node_changed(self, old, new):
        if (
            old
            and new
            and new.spec.unschedulable
            and not old.spec.unschedulable
            and self.sim.controller_is_writing
        ):
            self.seen["cordon"] += 1
            running = [pod.key for pod in self._ordinary_pods() if pod.node_name == new.name]
            require(not running, "cordon", f"{new.name} was cordoned under {running}")

    def _event_changed(self, old, new):
        """Headroom is a cause, if moksu says so. The `leak` checker sees that it ends."""
        if new and new.involved_object.kind == "Node" and "headroom" in new.message:
            self._kept_for_headroom.add(new.involved_object.name)

    async def _keep_looking(self):
        looked_at, findings = None, []
        while True:
            await self.sim.advance(LOOK_SECONDS)
            if looked_at != (looked_at := self.sim.server.revision):
                findings = list(self._findings())
            now = self.sim.elapsed
            self._since = {
                found: self._since.get(found, now) for found in findings if self._controller_is_well()
            }
            for (checker, message, allowed), since in self._since.items():
                self.seen[checker] += 1
                require(now - since < allowed, checker, f"for {now - since:.0f} s, {message}")

    def _controller_is_well(self):
        return any(
            process.context
            and not process.link.partitioned
            and process.link.faults == ApiFaults(stall_seconds=process.link.faults.stall_seconds)
            for process in self.sim.processes
        )

    def _ordinary_pods(self):
        return [pod for pod in self.sim.pods() if pod.active and not pod.is_daemon]

    def _findings(self):
        pods = self._ordinary_pods()
        used = {pod.node_name for pod in pods}
        self._used |= used
        nodes = [node for node in self.sim.nodes() if node.ready and not node.deleting]
        for node in nodes:
            if node.spec.unschedulable and node.name in used:
                yield "cordon", f"{node.name} has been cordoned and has had pods", HOLD_SECONDS
            if node.name not in used and node.labels.get(keys.INITIALIZED) and not self._may_idle(node):
                yield "idle", f"{node.name} has had no pods", IDLE_SECONDS
        closed = {node.name: node for node in nodes if node.spec.unschedulable or _own_taints(node)}
        for pod in pods if closed else ():
            for name in self._room_for(pod, closed) if not pod.node_name else ():
                yield "closed room", f"{pod.key} has waited beside room on {name}", CLOSED_ROOM_SECONDS

    def _room_for(self, pod, closed):
        """The closed nodes that the pod's scheduler would take if they were open."""
        if pod.spec.resource_claims:
            return []
        lifted = {keys.UNSCHEDULABLE_TAINT, *(key for node in closed.values() for key in _own_taints(node))}
        tolerations = (*pod.spec.tolerations, *(Toleration(key=key, operator="Exists") for key in lifted))
        tolerant = replace(pod, spec=replace(pod.spec, tolerations=tolerations))
        return [
            host.node.name
            for host in feasible_hosts(self._occupancy, tolerant)
            if host.node.name in closed
            and host.node.labels.get(keys.INITIALIZED)
            and all(
                volumes.is_reachable(self.sim.server, claim, host.node) for claim in volumes.claim_keys(pod)
            )
        ]

    def _may_idle(self, node):
        """It is asked for, it waits for another node to start, or others use up its pool's budget."""
        sim, name = self.sim, node.labels.get(keys.NODE_POOL)
        pool, selector = sim.get(kinds.NODE_POOLS, name), f"{keys.NODE_POOL}={name}"
        if pool is None or pool.is_static or is_protected_node(node) or sim.objects(kinds.CAPACITY_BUFFERS):
            return True
        if node.name in self._kept_for_headroom:
            return True
        siblings = sim.nodes(selector)
        staying = [sibling for sibling in siblings if not sibling.deleting]
        return (
            len(staying) <= int(pool.annotations.get(MIN_NODES, 0))
            or not all(claim.is_true("Initialized") for claim in sim.claims())
            or not all(sibling.ready for sibling in siblings)
            or (len(staying) < len(siblings) and not self._was_bought_for_a_drain(node))
        )

    def _was_bought_for_a_drain(self, node):
        """Such a node is the fault of whoever bought it for a protected pod. A PDB's block cannot be foreseen."""
        claims = {claim.name: claim for claim in self.sim.claims()}
        own = (claim for claim in claims.values() if claim.status.node_name == node.name)
        names = (name for claim in own for name in claim.annotations.get("moksu.sh/replaces", "").split(","))
        replaced = {claims[name].status.node_name for name in names if name in claims}
        return node.name not in self._used and any(
            pod.node_name in replaced and protects_for_ever(pod.annotations) for pod in self._ordinary_pods()
        )


def _own_taints(node):
    return [
        taint.key
        for taint in node.spec.taints
        if taint.key.startswith("moksu.sh/") and taint.effect == NO_SCHEDULE
    ]
