"""From one reading of a cluster to its figures."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from moksu.advice.node_groups import group_of, node_price
from moksu.advice.snapshots import SnapshotBuilder
from moksu.api import labels
from moksu.api.duration import format_duration
from moksu.api.errors import InputError
from moksu.api.exposure import running_exposure
from moksu.api.model import Json
from moksu.api.relative_prices import without_dollars
from moksu.api.text import listing
from moksu.catalog.types import HOURS_A_MONTH, Catalog
from moksu.manifests.document import Warn
from moksu.migration.proposal import GroupSurvey
from moksu.planning.projection import BlockerCosts, blocker_costs, project
from moksu.planning.snapshot import Snapshot
from moksu.savings.options import what_ifs
from moksu.savings.report import (
    BillPoint,
    CauseSaving,
    ClusterSavings,
    Concentration,
    PoolBill,
    PricedBlocker,
    PricedOption,
)
from moksu.savings.settling import Settled, settle
from moksu.savings.takeover import take_over
from moksu.savings.usage import usage_of

NO_POOL = "(no pool)"

_MOST_NAMES = 3


@dataclass(frozen=True, kw_only=True)
class ClusterReading:
    name: str
    snapshot: Snapshot
    survey: GroupSurvey
    """The objects that the snapshot was made from, and their moment."""
    builder: SnapshotBuilder
    pod_metrics: Sequence[Json] = ()


def estimate(reading: ClusterReading, warn: Warn, progress: Callable[[str], None]) -> ClusterSavings:
    """`progress` is told what is being done."""
    if not reading.snapshot.nodes:
        raise InputError(
            f"{reading.name} has no Nodes: a dump must include them, and `moksu plan` needs none"
        )
    catalog, settings, now = reading.builder.catalog, reading.builder.settings, reading.survey.now
    if all(price is None for _, _, price in _prices(reading.snapshot, reading.snapshot, catalog)):
        raise InputError(
            f"the catalog has a price for none of the nodes of {reading.name}: pass one that does with --catalog"
        )
    takeover = take_over(reading.snapshot, reading.survey, reading.builder)
    before = takeover.snapshot

    def played(seconds: float) -> None:
        progress(f"playing the controllers: {format_duration(seconds // 60 * 60)} of virtual time")

    settled = settle(before, now, settings, catalog, warn, played)
    after = settled.snapshot
    progress("pricing blockers")
    costs = blocker_costs(after, settled.now, settings)
    pools = _pool_bills(before, after, catalog)
    current = _money(sum(pool.current_hourly_cost for pool in pools))
    final = _money(sum(pool.settled_hourly_cost for pool in pools))
    causes = sorted(settled.saving_by_cause.items(), key=lambda entry: -entry[1])
    return ClusterSavings(
        name=reading.name,
        current_hourly_cost=current,
        settled_hourly_cost=final,
        monthly_saving=round((current - final) * HOURS_A_MONTH, 2),
        pods_restarted=settled.pods_restarted,
        pods=sum(pod.movable for pod in before.pods()),
        current_nodes=sum(pool.current_nodes for pool in pools),
        settled_nodes=sum(pool.settled_nodes for pool in pools),
        current_pending_pods=_pending(before),
        settled_pending_pods=_pending(after),
        settled=settled.quiet,
        seconds_to_settle=round(settled.seconds),
        pools=pools,
        causes=[CauseSaving(cause=cause, hourly_saving=_money(saving)) for cause, saving in causes],
        current_exposure=_concentration(before),
        settled_exposure=_concentration(after),
        minutes_down=dict(settled.minutes_down),
        blockers=[
            PricedBlocker(
                cause=str(blocker.cause),
                subject=blocker.subject,
                message=without_dollars(blocker.stay.message)
                if before.relative_prices
                else blocker.stay.message,
                nodes=len(blocker.claims),
                hourly_cost=blocker.hourly,
            )
            for blocker in costs.blockers
        ],
        options=sorted(_options(costs, reading, progress), key=lambda option: -option.hourly_saving),
        usage=usage_of(reading.pod_metrics, before),
        bill=[BillPoint(seconds=round(moment, 1), hourly_cost=_money(cost)) for moment, cost in settled.bill],
        assumptions=[*takeover.assumptions, *_caveats(before, settled, reading)],
        region=catalog.region,
        prices_estimated=catalog.estimated,
        prices_relative=before.relative_prices or catalog.relative,
    )


def _money(hourly: float) -> float:
    return round(hourly, 6) + 0.0  # adding zero turns -0.0 into 0.0


def _pending(snapshot: Snapshot) -> int:
    return sum(pod.movable for pod in snapshot.unbound_pods)


def _prices(
    snapshot: Snapshot, priced_by: Snapshot, catalog: Catalog
) -> Iterator[tuple[str, str, float | None]]:
    """Every instance that is paid for, with its name, its pool or group, and its price."""
    listed = {instance_type.name: instance_type for instance_type in catalog.instance_types}
    booting = (
        claim for claim in snapshot.claims.values() if claim.provider_id and not snapshot.node_of(claim)
    )
    for obj in (*snapshot.nodes.values(), *booting):
        owner = obj.labels.get(labels.NODE_POOL) or group_of(obj.labels) or NO_POOL
        yield obj.name, owner, node_price(obj, priced_by, listed)


def _pool_bills(before: Snapshot, after: Snapshot, catalog: Catalog) -> list[PoolBill]:
    prices: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for index, snapshot in enumerate((before, after)):
        for _, owner, price in _prices(snapshot, before, catalog):
            prices[owner][index].append(price or 0.0)
    bills = [
        PoolBill(
            name=name,
            current_nodes=len(current),
            settled_nodes=len(settled),
            current_hourly_cost=_money(sum(current)),
            settled_hourly_cost=_money(sum(settled)),
        )
        for name, (current, settled) in prices.items()
    ]
    return sorted(bills, key=lambda bill: (bill.settled_hourly_cost - bill.current_hourly_cost, bill.name))


def _concentration(snapshot: Snapshot) -> Concentration:
    exposure = running_exposure(snapshot.pods(), snapshot.nodes)
    return Concentration(
        services=exposure.services,
        on_one_node=[service.workload for service in exposure.on_one_node],
        in_one_zone=[service.workload for service in exposure.in_one_zone],
    )


def _options(
    costs: BlockerCosts, reading: ClusterReading, progress: Callable[[str], None]
) -> Iterator[PricedOption]:
    for what_if in what_ifs(costs, reading.builder.settings):
        progress(f"trying {what_if.name}")
        outcome = project(what_if.snapshot, costs.settled.now, what_if.settings)
        yield PricedOption(
            name=what_if.name,
            change=what_if.change,
            caveat=what_if.caveat,
            hourly_saving=_money(outcome.saving),
            pods_moved=outcome.pods_moved,
        )


def _caveats(before: Snapshot, settled: Settled, reading: ClusterReading) -> Iterator[str]:
    catalog, planning = reading.builder.catalog, reading.builder.settings.planning
    if stuck := [name for name, claim in settled.snapshot.claims.items() if claim.deleting]:
        yield f"Pods that cannot be evicted hold up the drain of {listing(stuck, _MOST_NAMES)}, which still cost."
    if unpriced := [name for name, _, price in _prices(before, before, catalog) if price is None]:
        yield f"The catalog has no price for {listing(unpriced, _MOST_NAMES)}, which the bill leaves out."
    if absent := sorted(before.pods_by_node.keys() - before.nodes.keys() - {""}):
        yield f"The pods on {listing(absent, _MOST_NAMES)} are left out, since the Nodes themselves are missing."
    bare = [pod for pod in before.pods() if pod.movable and pod.node_name and pod.controller is None]
    if lost := [pod.key for pod in bare if pod.node_name not in settled.snapshot.nodes]:
        yield f"Nothing would bring back {listing(lost, _MOST_NAMES)}, for lack of a controller. Room is kept."
    claimed = {
        f"{pod.namespace}/{volume.persistent_volume_claim.claim_name}"
        for pod in before.pods()
        for volume in pod.spec.volumes
        if volume.persistent_volume_claim
    }
    if missing := sorted(claimed - before.volume_claims.keys()):
        yield f"Pods stay where they are for want of their PersistentVolumeClaims: {listing(missing, _MOST_NAMES)}."
    if not before.pdbs:
        yield "No PodDisruptionBudget was found, so nothing limits how many of a service's pods move at once."
    if planning.reserved_instances or planning.savings_plans:
        yield "Reserved Instances and Savings Plans are filled first, but the bill is at list prices."
