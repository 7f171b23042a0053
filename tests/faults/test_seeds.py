"""About a minute of seeded fault runs. `make soak` runs 5,000, and `soak.py --replay` shows one."""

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
    37: "static nodes become dearer types than planned, under a limit on the cluster's cost",
    1484: "a pod's twin holds a drain in the zone where the pod's node is bought",
    2181: "each consolidation buys a second, dearer node for a buffer, and the next replaces that",
    3520: "a node is bought at a loss for later moves that never come, given up, and bought again",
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
