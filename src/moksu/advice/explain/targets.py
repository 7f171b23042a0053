"""From what the user typed, such as `deploy/shop/web`, to the one object that it names."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from moksu.api.errors import InputError
from moksu.api.pod import Pod
from moksu.api.text import listing, printable
from moksu.planning.snapshot import Snapshot

POD = "Pod"
NODE = "Node"
CLAIM = "NodeClaim"
POOL = "NodePool"
BUFFER = "CapacityBuffer"
DAEMON_SET = "DaemonSet"

_WORKLOADS = ("Deployment", "StatefulSet", "Job", DAEMON_SET, "ReplicaSet")
_CLUSTER_SCOPED = (NODE, CLAIM, POOL)
_KINDS = (POD, *_WORKLOADS, *_CLUSTER_SCOPED, BUFFER)
_SPELLINGS: dict[str, tuple[str, ...]] = {
    **{kind.lower() + plural: (kind,) for kind in _KINDS for plural in ("", "s")},
    "po": (POD,),
    "no": (NODE,),
    "deploy": ("Deployment",),
    "sts": ("StatefulSet",),
    "ds": (DAEMON_SET,),
    "rs": ("ReplicaSet",),
    "pool": (POOL,),
    "claim": (CLAIM,),
    "buffer": (BUFFER,),
    "workload": _WORKLOADS,
}
# In files a pod is known only by its workload, and until it joins a node only by its claim.
_STAND_INS = {POD: _WORKLOADS, NODE: (CLAIM,)}
_LONGEST = 600
_USAGE = "write pod/NAME, deployment/NAME, node/NAME, nodeclaim/NAME or nodepool/NAME"


class UnknownObject(InputError):
    """The text names no object, or more than one."""


@dataclass(frozen=True)
class Target:
    kind: str
    key: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.key}"


@dataclass(frozen=True)
class Query:
    kinds: tuple[str, ...]
    namespace: str
    """Empty for any."""
    name: str


def parse_query(text: str, namespace: str = "") -> Query:
    """`KIND/NAME`, `KIND/NAMESPACE/NAME`, or a name alone. A kind may carry its API group, as kubectl prints it."""
    parts = text.strip().split("/")
    shown = printable(text[:80])
    if len(text) > _LONGEST or len(parts) > 3 or not all(parts):
        raise InputError(f"'{shown}' does not name an object: {_USAGE}")
    if len(parts) == 1:
        return Query(_KINDS, namespace, parts[0])
    kinds = _SPELLINGS.get(parts[0].lower().partition(".")[0])
    if kinds is None:
        raise InputError(f"'{shown}' is not of a kind that can be explained: {_USAGE}")
    if len(parts) == 3 and kinds[0] in _CLUSTER_SCOPED:
        raise InputError(f"'{shown}' has a namespace, and a {kinds[0]} has none")
    if len(parts) == 3 and namespace not in ("", parts[1]):
        raise InputError(f"'{shown}' is not in the namespace {printable(namespace)}: give only one")
    return Query(kinds, parts[1] if len(parts) == 3 else namespace, parts[-1])


def find(query: Query, snapshot: Snapshot) -> Target:
    stand_ins = _STAND_INS.get(query.kinds[0], ()) if len(query.kinds) == 1 else ()
    known: list[Target] = []
    for kinds in (query.kinds, stand_ins):
        targets = [Target(kind, key) for kind in kinds for key in sorted(set(_keys(kind, snapshot)))]
        found = [each for each in targets if _matches(each, query)]
        # A node and its claim have one explanation, whatever their names.
        if len(found) == 1 or [each.kind for each in found] == [NODE, CLAIM]:
            return found[0]
        if found:
            choices = printable(listing(map(_as_typed, found)))
            raise UnknownObject(f"{printable(query.name)} could mean {choices}: name one of them in full")
        known += targets
    raise UnknownObject(printable(_not_found(query, known)))


def pods_of(target: Target, snapshot: Snapshot) -> list[Pod]:
    """Those of a workload, or the pod itself."""
    namespace = target.key.partition("/")[0]
    return [
        pod
        for pod in snapshot.pods()
        if pod.namespace == namespace and _key_as(target.kind, pod) == target.key
    ]


def _key_as(kind: str, pod: Pod) -> str:
    """The key of the pod's owner of this kind; empty if it has none."""
    if kind == POD:
        return pod.key
    if (owner := pod.controller) is None:
        return ""
    key = f"{pod.namespace}/{owner.name}"
    if kind == "Deployment":
        return pod.workload if pod.workload != key else ""
    return key if owner.kind == kind else ""


def _keys(kind: str, snapshot: Snapshot) -> Iterable[str]:
    listed: dict[str, Iterable[str]] = {
        NODE: snapshot.nodes,
        CLAIM: snapshot.claims,
        POOL: snapshot.pools,
        BUFFER: snapshot.buffers,
        "Deployment": snapshot.deployments,
        "StatefulSet": snapshot.stateful_sets,
        "ReplicaSet": snapshot.replica_sets,
        DAEMON_SET: snapshot.daemon_sets,
    }
    yield from listed.get(kind, ())
    if kind == POD or kind in _WORKLOADS:
        yield from filter(None, (_key_as(kind, pod) for pod in snapshot.pods()))


def _matches(target: Target, query: Query) -> bool:
    namespace, _, name = target.key.rpartition("/")
    return name == query.name and (not namespace or query.namespace in ("", namespace))


def _as_typed(target: Target) -> str:
    return f"{target.kind.lower()}/{target.key}"


def _not_found(query: Query, known: list[Target]) -> str:
    kind = query.kinds[0] if len(query.kinds) == 1 else "object"
    where = f" in the namespace {query.namespace}" if query.namespace and kind not in _CLUSTER_SCOPED else ""
    message = f"there is no {kind} named {query.name}{where}{', or it has finished' * (kind in (POD, 'Job'))}"
    by_name = {each.key.rpartition("/")[2]: each for each in known}
    alike = [name for name in by_name if name[:1] == query.name[:1]][:2000]
    if close := get_close_matches(query.name, alike, n=1, cutoff=0.7):
        return f"{message}: did you mean {_as_typed(by_name[close[0]])}?"
    return message
