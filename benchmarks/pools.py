"""How planning time grows with NodePools. Each pool has a taint, a label and nine pods of its own.

python -m benchmarks.pools [--catalog FILE] [POOLS...]
"""

import argparse
import gc
import random
import time
from pathlib import Path

from moksu.api.settings import Settings
from moksu.catalog.file import load_catalog
from moksu.planning.planner import plan_provisioning
from moksu.providers.aws.catalog.bundled import bundled_catalog
from tests import builders as build


def team(number, rng):
    name = f"team-{number}"
    own = {"nodeSelector": {"team": name}, "tolerations": [{"key": "team", "value": name}]}
    taints = [{"key": "team", "value": name, "effect": "NoSchedule"}]
    yield build.pool(name, labels={"team": name}, template={"taints": taints})
    for app in ("web", "api", "worker"):
        cpu, memory = rng.choice(["250m", "500m", "1", "2"]), rng.choice(["512Mi", "1Gi", "4Gi"])
        yield build.replicas(f"{name}-{app}", 3, cpu, memory, **own)


def main():
    gc.disable()  # as `moksu plan` does
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", type=int, nargs="*", default=[10, 50, 200])
    parser.add_argument("--catalog", type=Path)
    arguments = parser.parse_args()
    types = (load_catalog(arguments.catalog) if arguments.catalog else bundled_catalog()).instance_types
    for pools in arguments.pools:
        rng = random.Random(0)
        snapshot = build.snapshot(
            *(item for number in range(pools) for item in team(number, rng)), types=types
        )
        started = time.process_time()
        plan = plan_provisioning(snapshot, build.NOW, Settings())
        seconds = time.process_time() - started
        print(
            f"{pools:4} pools: {seconds:5.2f} CPU s, {len(plan.new_nodes)} nodes, ${plan.hourly_cost:.2f} an hour"
        )


if __name__ == "__main__":
    main()
