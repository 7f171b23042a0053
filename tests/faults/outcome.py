"""What must hold once the faults have ended and the cluster has had time to recover."""

from moksu.api import labels as keys
from moksu.api import resources as kinds
from tests.faults.safety import Violation, is_protected_node, require
from tests.faults.world import MIN_NODES, SPARE_MILLICORES, UNPLACEABLE

QUIET_SECONDS = 20 * 60  # longer than the wait for a node that never joins
RECOVERY_SECONDS = 3 * 3600

_UNWANTED = "moksu.sh/scale-down-candidate:PreferNoSchedule"
_MARKS = ("moksu.sh/hold-until", "moksu.sh/move", "moksu.sh/surging")


async def check_outcome(sim):
    try:
        await sim.settle(QUIET_SECONDS, RECOVERY_SECONDS)
    except TimeoutError:
        raise Violation("quiet", "pods, nodes or claims are still changing") from None
    for check in (
        _check_pods_run,
        _check_nothing_leaked,
        _check_nothing_held,
        _check_pool_sizes,
        _check_buffers,
    ):
        check(sim)


def _check_pods_run(sim):
    """A daemon that finds a full node is no fault: kube-scheduler may have filled the node before it came."""
    for pod in sim.pods():
        if pod.labels.get("app") != UNPLACEABLE and not pod.terminal and not pod.is_daemon:
            require(
                pod.ready and not pod.deleting, "pods run", f"{pod.key} is {pod.phase} on {pod.node_name!r}"
            )


def _check_nothing_leaked(sim):
    instances = {instance.machine.provider_id for instance in sim.cloud.instances()}
    for name, objects in (("claims", sim.claims()), ("nodes", sim.nodes())):
        odd = instances ^ {each.provider_id for each in objects}
        require(
            not odd and len(objects) == len(instances),
            "leak",
            f"instances and {name} differ in {sorted(odd)}",
        )
        for each in objects:
            require(not each.deleting, "leak", f"{each.name} is stuck deleting")
    for claim in sim.claims():
        require(claim.is_true("Initialized"), "leak", f"{claim.name} never initialised")


def _check_nothing_held(sim):
    for each in (*sim.nodes(), *sim.claims(), *sim.pods()):
        marks = [mark for mark in _MARKS if mark in each.annotations]
        require(
            not marks and not each.is_true("DisruptionReason"), "held", f"{each.key} is still marked: {marks}"
        )
    # A node may wait for ever for its pods to come and go, but no pod elsewhere may be nudged.
    unwanted = {node.name for node in sim.nodes() if _UNWANTED in map(str, node.spec.taints)}
    for pod in sim.pods():
        nudged = "moksu.sh/nudged" in pod.annotations and pod.node_name not in unwanted
        require(not nudged, "held", f"{pod.key} is nudged off {pod.node_name}, which is to stay")
    for node in sim.nodes():
        taints = [
            str(taint) for taint in node.spec.taints if taint.key != "dedicated" and str(taint) != _UNWANTED
        ]
        require(
            not taints and not node.spec.unschedulable,
            "held",
            f"{node.name} is cordoned or tainted: {taints}",
        )


def _check_pool_sizes(sim):
    busy = {pod.node_name for pod in sim.pods() if pod.active and not pod.is_daemon}
    for pool in sim.objects(kinds.NODE_POOLS):
        nodes = sim.nodes(f"{keys.NODE_POOL}={pool.name}")
        least = pool.spec.replicas or int(pool.annotations.get(MIN_NODES, 0))
        most = least if pool.is_static else len(nodes)
        require(
            least <= len(nodes) <= most,
            "pool size",
            f"{pool.name} has {len(nodes)} nodes, and asks for {least}",
        )
        idle = [each.name for each in nodes if each.name not in busy and not is_protected_node(each)]
        if len(nodes) > least and not sim.objects(kinds.CAPACITY_BUFFERS):
            require(not idle, "leak", f"the empty nodes {idle} stay")


def _check_buffers(sim):
    open_nodes = (node for node in sim.nodes() if set(map(str, node.spec.taints)) <= {_UNWANTED})
    free = {node.name: node.allocatable["cpu"] for node in open_nodes}
    for pod in sim.pods():
        if pod.active and pod.node_name in free:
            free[pod.node_name] -= pod.requests["cpu"]
    seats = sum(max(cpu, 0) // SPARE_MILLICORES for cpu in free.values())
    wanted = sum(buffer.spec.replicas for buffer in sim.objects(kinds.CAPACITY_BUFFERS))
    require(seats >= wanted, "buffer", f"there is room for {seats} of its {wanted} pods")
