"""What a fresh plan for a case's pods costs, when nothing but the price matters.

Costs are kept in the user's cache folder by case and catalog. Delete `bench-ideals` there after a change
that makes the planner's plans cheaper.
"""

import hashlib
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from benchmarks import flags
from benchmarks.cases import Case
from moksu.advice.snapshots import SnapshotBuilder
from moksu.catalog.file import load_catalog
from moksu.catalog.types import Catalog
from moksu.manifests.loading import load
from moksu.planning.launches import plan_launches
from moksu.simulation.virtual_time import START


def ideal_costs(demands: Sequence[Case], catalog_file: Path) -> list[float]:
    """In dollars an hour."""
    content = json.dumps([case.items for case in demands]).encode() + catalog_file.read_bytes()
    kept = platformdirs.user_cache_path("moksu") / "bench-ideals" / hashlib.sha256(content).hexdigest()
    if not kept.is_file():
        catalog = load_catalog(catalog_file)
        costs = [_cost(case, catalog) for case in demands]
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(costs))
    return json.loads(kept.read_text())


def _cost(case: Case, catalog: Catalog) -> float:
    settings = flags.settings(flags.PRICE_ALONE)
    with tempfile.TemporaryDirectory() as folder:
        objects = list(load([case.save(Path(folder))], print).objects.values())
    plan = plan_launches(SnapshotBuilder(catalog, settings).from_files(objects), START, settings)
    if plan.unschedulable:
        raise SystemExit(f"{case.name} has pods that no node of the catalog can run")
    return float(plan.hourly_cost)
