"""Asks the planner whether the pools could hold each workload if every present node were gone.

Each workload is asked about alone, so that one is never blamed for the room that another takes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace as with_fields
from functools import cached_property

from msgspec.structs import replace

from moksu.advice.check.pod_sets import PodSet
from moksu.api import labels
from moksu.api.meta import ObjectMeta, OwnerReference
from moksu.api.pod import Pod
from moksu.api.quantity import NODES, parse_resources
from moksu.api.settings import Settings
from moksu.planning.inspection import PodFit, fits_alone, rules_of_pool
from moksu.planning.model.pool_rules import PoolRules
from moksu.planning.plan import Refusal
from moksu.planning.planner import plan_placement
from moksu.planning.snapshot import Snapshot

# Enough to exhaust any topology, and to keep a mistyped replica count from taking minutes.
_MOST_REPLICAS = 2000


class PoolFit:
    def __init__(self, snapshot: Snapshot, sets: Sequence[PodSet], now: float, settings: Settings) -> None:
        # A static pool's nodes hold pods like any others, and a class that is not ready is no workload's fault.
        pools = {
            name: replace(pool, spec=replace(pool.spec, replicas=None))
            for name, pool in snapshot.pools.items()
        }
        self._empty = with_fields(
            snapshot, pools=pools, pool_problems={}, nodes={}, claims={}, pods_by_node={}
        )
        self._sets = [each for each in sets if each.spec.containers]
        self._now = now
        self._settings = settings
        self._limits = [parse_resources(pool.spec.limits) for pool in pools.values() if pool.spec.limits]

    def rules_of(self, pool: str) -> PoolRules:
        return rules_of_pool(self._empty.pools[pool], self._empty)

    def pools_suiting(self, pod_set: PodSet) -> list[str]:
        """The pools whose labels and taints admit the pods, whatever their size."""
        if not self._empty.pools:
            return []
        return list(self._fits[pod_set][0].pools) if pod_set in self._fits else []

    def refusals(self, pod_set: PodSet) -> tuple[Refusal, ...]:
        """Empty if the pods have a place, or if it cannot be told."""
        for fit in self._fits.get(pod_set, ()):
            if fit.refusals:
                return fit.refusals
        if pod_set not in self._fits or not self._count_matters(pod_set):
            return ()
        pods = _replicas(pod_set, min(max(pod_set.replicas, 1), _MOST_REPLICAS))
        plan = plan_placement(self._empty, pods, self._now, self._settings, optimise=False)
        return plan.unschedulable[0].refusals if plan.unschedulable else ()

    def _count_matters(self, pod_set: PodSet) -> bool:
        """Whether a place for one pod may not be a place for all. A pod that needs others cannot be tried alone."""
        spec = pod_set.spec
        if spec.affinity.pod_affinity.required:
            return False
        strict = [
            each for each in spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"
        ]
        needs = {name: amount * pod_set.replicas for name, amount in spec.requests.items()}
        needs[NODES] = pod_set.replicas if spec.affinity.pod_anti_affinity.required else 1
        return (
            any(term.topology_key != labels.HOSTNAME for term in spec.affinity.pod_anti_affinity.required)
            or any(
                each.min_domains or each.topology_key not in (labels.HOSTNAME, labels.ZONE) for each in strict
            )
            or any(needs.get(name, 0) > most for limits in self._limits for name, most in limits.items())
        )

    @cached_property
    def _fits(self) -> dict[PodSet, list[PodFit]]:
        samples = [(each, pod) for each in self._sets for pod in _samples(each)]
        owners = {id(pod): each for each, pod in samples}
        found: dict[PodSet, list[PodFit]] = {}
        for fit in fits_alone(self._empty, (pod for _, pod in samples), self._now, self._settings):
            found.setdefault(owners[id(fit.pod)], []).append(fit)
        return found


def _samples(pod_set: PodSet) -> Iterable[Pod]:
    """Real pods where their volumes tie them to zones; else one made from the template."""
    with_claims = {
        pod.spec.digest: replace(pod, node_name="")
        for pod in pod_set.pods
        if any(volume.persistent_volume_claim for volume in pod.spec.volumes)
    }
    return with_claims.values() or _replicas(pod_set, 1)


def _replicas(pod_set: PodSet, count: int) -> list[Pod]:
    name, namespace = f"{pod_set.kind.lower()}-{pod_set.document.name}", pod_set.namespace
    shared = ObjectMeta(
        namespace=namespace,
        resource_version="admitted",
        labels=dict(pod_set.labels),
        annotations=dict(pod_set.annotations),
        owner_references=(OwnerReference(kind="ReplicaSet", name=name, controller=True),),
    )
    spec = replace(pod_set.spec, volumes=(), node_name="", scheduling_gates=())
    return [
        Pod(metadata=replace(shared, name=f"{name}-{index}", uid=f"{namespace}/{name}-{index}"), spec=spec)
        for index in range(count)
    ]
