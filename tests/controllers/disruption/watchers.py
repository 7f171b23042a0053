"""Set-ups and standing checks for disruption on the simulated cluster."""

from dataclasses import dataclass

from moksu.api import labels as keys
from moksu.api import resources
from moksu.api.nodeclaim import DISRUPTION_REASON
from moksu.planning.model.records import MOVE
from tests import builders as b

ALL_AT_ONCE = {"budgets": [{"nodes": "100%"}]}
FROZEN = {"budgets": [{"nodes": "0"}]}
HOUR = 3600


def only(*type_names):
    return [b.requirement(keys.INSTANCE_TYPE, "In", *type_names)]


def types_of(sim, labels=""):
    return sorted(claim.labels.get(keys.INSTANCE_TYPE) for claim in sim.claims(labels))


def names_of(objects):
    return {each.name for each in objects}


def edit_pool(sim, name="default", *, annotations=None, template=None, labels=None, **disruption):
    """`labels` go on the nodes, so changing them is drift."""
    spec = {"disruption": disruption, "template": {"spec": template or {}}}
    if labels:
        spec["template"]["metadata"] = {"labels": labels}
    sim.patch(resources.NODE_POOLS, name, {"metadata": {"annotations": annotations or {}}, "spec": spec})


async def start_on(sim, type_name, *deployments, **pool):
    """Runs the pods on nodes of one type, then lets the pool have any type."""
    sim.apply(b.pool(requirements=only(type_name), **pool), *deployments)
    await sim.until_ready(sum(each["spec"]["replicas"] for each in deployments))
    edit_pool(sim, pool.get("name", "default"), template={"requirements": []})


def assert_clean(sim):
    """Nothing is left tainted, held, marked or running without a claim."""
    assert [node.name for node in sim.nodes() if node.spec.taints or node.spec.unschedulable] == []
    marked = [each for each in sim.claims() if MOVE in each.annotations or each.is_true(DISRUPTION_REASON)]
    assert names_of(marked) == set()
    assert len(list(sim.cloud.instances())) == len(sim.claims()) == len(sim.nodes())


@dataclass
class Extreme:
    value: int


def most_disrupted(sim, labels=""):
    """From now on, the most nodes that have had Karpenter's taint at one time."""
    most = Extreme(0)

    def changed(old, new):
        tainted = [
            node for node in sim.nodes(labels) if any(t.key == keys.DISRUPTED_TAINT for t in node.spec.taints)
        ]
        most.value = max(most.value, len(tainted))

    sim.on_change(resources.NODES, changed)
    return most


def fewest_ready(sim, labels=""):
    """From now on, the fewest pods that have been Ready at one time."""
    fewest = Extreme(len(sim.ready_pods(labels)))

    def changed(old, new):
        if old is not None and old.ready and old.active and not (new and new.ready and new.active):
            fewest.value = min(fewest.value, len(sim.ready_pods(labels)))

    sim.on_change(resources.PODS, changed)
    return fewest


def deletion_times(sim):
    """A list that grows by the virtual time at which each claim starts to be deleted."""
    times = []

    def changed(old, new):
        if old and new and new.deleting and not old.deleting:
            times.append(sim.elapsed)

    sim.on_change(resources.NODE_CLAIMS, changed)
    return times


def changes_after(sim):
    """A list that grows by the name of each claim that is created or deleted from now on."""
    before, changed = names_of(sim.claims()), []

    def note(old, new):
        if new is None or (old is None and new.name not in before):
            changed.append((new or old).name)

    sim.on_change(resources.NODE_CLAIMS, note)
    return changed


def pool_condition(sim, type, name="default"):
    return sim.get(resources.NODE_POOLS, name).condition(type)


def messages(sim, reason):
    return [event.message for event in sim.events(reason)]
