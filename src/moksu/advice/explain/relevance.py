"""Of all the pools' reasons for refusing a pod, those that its owner needs to read."""

from collections.abc import Mapping, Sequence

from moksu.api import labels
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod
from moksu.api.requirements import Requirement, satisfies
from moksu.planning.model.selectors import selector_requirements
from moksu.planning.plan import Refusal

# A pool that refuses for one of these is for other pods. Any other rule stopped a pod that belongs there.
_MISMATCHES = {"node-selector": 1, "node-affinity": 1, "taints": 2}


def relevant_refusals(pod: Pod, refusals: Sequence[Refusal], pools: Mapping[str, NodePool]) -> list[Refusal]:
    """Those of the pools that the pod asks for and that came nearest to taking it."""
    own_labels = {
        name: {**(pool.spec.template.metadata.labels or {}), labels.NODE_POOL: name}
        for name, pool in pools.items()
    }
    pool_keys = {key for own in own_labels.values() for key in own}
    required = pod.spec.affinity.node_affinity.required
    terms = [term.match_expressions for term in required.node_selector_terms] if required else [()]

    def admits(pool: str, requirements: Sequence[Requirement]) -> bool:
        about_pools = [requirement for requirement in requirements if requirement.key in pool_keys]
        return satisfies(own_labels.get(pool, {}), about_pools)

    def distance(refusal: Refusal) -> tuple[bool, int]:
        asked = any(admits(refusal.pool, (*selector_requirements(pod.spec), *term)) for term in terms)
        return not asked, _MISMATCHES.get(refusal.rule, 0)

    nearest = min(map(distance, refusals), default=None)
    return [refusal for refusal in refusals if distance(refusal) == nearest]


def main_reason(pod: Pod, refusals: Sequence[Refusal], pools: Mapping[str, NodePool]) -> str:
    relevant = relevant_refusals(pod, refusals, pools)
    if len({refusal.message for refusal in refusals}) == 1:
        return refusals[0].message
    by_message: dict[str, list[str]] = {}
    for refusal in relevant:
        by_message.setdefault(refusal.message, []).append(refusal.pool)
    return "; ".join(
        f"{', '.join(names)}: {message}".removeprefix(": ") for message, names in by_message.items()
    )
