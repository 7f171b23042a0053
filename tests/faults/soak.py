"""Runs many seeds, or replays one with every change shown: `python -m tests.faults.soak --help`."""

import argparse
import gc
import logging
import os
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import msgspec

from moksu.api import resources as kinds
from tests.faults.runs import fault_run


def attempt(seed):
    try:
        return seed, fault_run(seed), ""
    except Exception as error:
        return seed, Counter(), f"{type(error).__name__}: {error}"


def collect_less_often():
    gc.freeze()
    gc.set_threshold(20_000)


def soak(seeds, jobs):
    started, judged, failed = time.monotonic(), Counter(), []
    with ProcessPoolExecutor(jobs, initializer=collect_less_often) as workers:
        for done, (seed, seen, failure) in enumerate(workers.map(attempt, seeds), 1):
            judged += seen
            if failure:
                failed.append(seed)
                print(f"seed {seed}: {failure}", flush=True)
            if done % 100 == 0:
                print(f"{done} of {len(seeds)} seeds, {len(failed)} failed", file=sys.stderr)
    print(f"{len(seeds)} seeds in {time.monotonic() - started:.0f} s; failed: {failed or 'none'}")
    print("judged and done: " + ", ".join(f"{name} {count:,}" for name, count in sorted(judged.items())))
    return 1 if failed else 0


def show_changes(sim):
    def listener(kind):
        def changed(old, new):
            user = sim.server.call.user if sim.server.call else "cluster"
            news = "gone" if new is None else _difference(*map(msgspec.to_builtins, (old or {}, new)))
            print(f"{sim.elapsed:9.3f} {user} {kind.kind}/{(new or old).name} {news}")

        return changed

    for kind in (kinds.PODS, kinds.NODES, kinds.NODE_CLAIMS, kinds.NODE_POOLS, kinds.EVENTS):
        sim.on_change(kind, listener(kind))
    printer = logging.Handler()
    printer.emit = lambda record: print(sim.journal.entries[-1])
    logging.getLogger("moksu").addHandler(printer)


def _difference(old, new):
    if isinstance(old, dict) and isinstance(new, dict):
        changed = (key for key in old | new if old.get(key) != new.get(key) and key != "resourceVersion")
        return {key: _difference(old.get(key), new.get(key)) for key in changed}
    if isinstance(new, list | tuple) and new and isinstance(new[0], dict) and "status" in new[0]:
        return [f"{each['type']}={each['status']}" for each in new]
    return new


def main():
    parser = argparse.ArgumentParser(description="Seeded fault runs on a simulated cluster.")
    parser.add_argument("--seeds", type=int, default=5000, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--replay", type=int, metavar="SEED", help="run one seed and print every change")
    options = parser.parse_args()
    if options.replay is None:
        return soak(range(options.first, options.first + options.seeds), options.jobs)
    try:
        fault_run(options.replay, show_changes)
    except Exception:
        traceback.print_exc(file=sys.stdout)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
