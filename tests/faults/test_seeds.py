"""About a minute of seeded fault runs. `make soak` runs 2,000, and `soak.py --replay` shows one."""

from collections import Counter
from dataclasses import fields

import pytest

from moksu.simulation.link import ApiFaults
from tests.faults.mischief import FAULTS
from tests.faults.runs import fault_run

CHECKERS = (
    "pdb",
    "do-not-disrupt",
    "budget",
    "limit",
    "one instance",
    "drain",
    "binding",
    "leader",
    "cordon",
    "idle",
)

ONCE_FAILED = {
    17: "a new image calls a move off, and its unused replacements go at once",
    37: "static nodes become dearer types than planned, under a limit on the cluster's cost",
    19: "a StatefulSet is scaled up while it can add no pod, so its budget is not recounted",
    30: "a scale-up undoes a surge while the pod's node drains",
    32: "a move loses a replacement while the answers to its other launches are lost",
    183: "without binding, a consolidated pod takes a buffer's room, which buys the node again",
    207: "a binding's answer is lost while the watch of pods is stalled",
    750: "kube-scheduler fills a node just before a move holds it, while the watch of pods is stalled",
    840: "a Node is forced out, and its successor launches before its claim is deleted",
    1837: "a late event shows a pod that moksu has bound as pending again",
    1966: "a claim is forced out while the answer to its creation is lost, and is created again",
}


@pytest.mark.timeout(900)
def test_a_dozen_runs_meet_every_fault_and_break_no_guarantee():
    seen = sum(map(fault_run, range(12)), Counter())

    api_faults = [each.name for each in fields(ApiFaults) if each.name != "stall_seconds"]
    expected = (*CHECKERS, *api_faults, *(act.__name__ for act in FAULTS))
    assert [name for name in expected if not seen[name]] == []


@pytest.mark.parametrize("seed", ONCE_FAILED)
def test_a_seed_that_once_failed(seed):
    assert fault_run(seed)["one instance"], ONCE_FAILED[seed]
