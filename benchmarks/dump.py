"""Writes a large cluster as `kubectl get -o json` would, and measures `moksu plan` on the file.

python -m benchmarks.dump [NODES]; each node holds 30 pods.
"""

import os
import subprocess
import sys
import tempfile
from itertools import chain
from pathlib import Path

import msgspec

from benchmarks.large_cluster import REPLICAS, LargeCluster
from moksu.api import resources as kinds

_KINDS = (
    kinds.NODES,
    kinds.NODE_CLAIMS,
    kinds.NODE_POOLS,
    kinds.NODE_CLASSES,
    kinds.DEPLOYMENTS,
    kinds.REPLICA_SETS,
    kinds.PDBS,
)


def write_dump(path, nodes):
    cluster = LargeCluster(nodes)
    others = (record.encoded for kind in _KINDS for record in cluster.api.table(kind))
    pods = (
        b'{"apiVersion":"v1","kind":"Pod",' + cluster.pod(number, 1)[1:] for number in range(nodes * REPLICAS)
    )
    with path.open("wb") as dump:
        dump.write(b'{"apiVersion": "v1", "items": [\n')
        for index, item in enumerate(chain(others, pods)):
            dump.write((b",\n" if index else b"") + msgspec.json.format(item, indent=4))
        dump.write(b'\n], "kind": "List"}\n')


def main():
    nodes = int(sys.argv[1]) if sys.argv[1:] else 5000
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cluster.json")
        write_dump(path, nodes)
        with subprocess.Popen(
            [sys.executable, "-m", "moksu", "plan", "-f", path], stdout=subprocess.DEVNULL
        ) as plan:
            _, status, usage = os.wait4(plan.pid, 0)
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        seconds, code = usage.ru_utime + usage.ru_stime, os.waitstatus_to_exitcode(status)
        print(f"{nodes * REPLICAS:,} pods in {path.stat().st_size / 1e9:.2f} GB, exit status {code}")
        print(f"{seconds:.0f} CPU seconds, {peak / 1e9:.2f} GB at the peak")


if __name__ == "__main__":
    main()
