"""One seeded fault run: a random world, twenty minutes of mischief, ten of calm, and then recovery."""

import logging
import random
from dataclasses import replace

from moksu.simulation.kubernetes.scheduler import Scheduler
from tests.faults.harm import HarmCheckers
from tests.faults.mischief import Mischief
from tests.faults.outcome import check_outcome
from tests.faults.safety import SafetyCheckers
from tests.faults.world import CATALOG, OTHER_SCHEDULER, random_world
from tests.simulation.harness import run

log = logging.getLogger("moksu.faults")

MISCHIEF_SECONDS = 20 * 60
CALM_SECONDS = 10 * 60
"""Without faults, but with protections and limits, so that a node that waits for them in vain is seen."""


def fault_run(seed, watch=lambda sim: None):
    """Raises at the first violation. Returns how often each checker had something to judge, and each fault came."""
    world = random_world(random.Random(seed))

    async def scenario(sim):
        checkers, mischief = SafetyCheckers(sim), Mischief(sim, world, sim.random("mischief"))
        harm = HarmCheckers(sim)
        Scheduler(sim.server, sim.random(OTHER_SCHEDULER), OTHER_SCHEDULER)
        watch(sim)
        log.info("settings", extra=world.flags)
        sim.apply(world.others, world.pools, world.workloads)
        sim.spawn(mischief.keep_controllers_running())
        await mischief.run(MISCHIEF_SECONDS)
        mischief.end_faults()
        await sim.advance(CALM_SECONDS)
        mischief.lift_obstacles()
        _lift_cluster_limits(sim)
        await check_outcome(sim)
        return checkers.seen + harm.seen + mischief.done

    return run(scenario, seed=seed, catalog=CATALOG, start_controller=False, **world.flags)


def _lift_cluster_limits(sim):
    """Only a run that has them ends with a restart, which would hide a controller that is stuck."""
    unlimited = replace(sim.settings.planning, cluster_limits=(), max_hourly_cost=None)
    if unlimited != sim.settings.planning:
        sim.settings = replace(sim.settings, planning=unlimited)
        sim.kill_controller()
