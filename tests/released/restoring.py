"""Puts back what release 0.1.0 stored. That release wrote each file in `stored/`: never edit or rewrite one."""

import gzip
import json
from pathlib import Path

from moksu.simulation.apiserver.storage import key_of

STORED = Path(__file__).parent / "stored"


def stored(name):
    """`objects` are all that its API server held at the moment `now`."""
    return json.loads(gzip.decompress((STORED / f"{name}.json.gz").read_bytes()))


def restore(server, objects):
    """As from a backup of etcd: with the same uids, times and status, and past admission."""
    for body in objects:
        table = server.table_of_kind(body["apiVersion"], body["kind"])
        server.store(table.resource, table.get(key_of(body["metadata"])), body)
