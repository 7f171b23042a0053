"""`moksu plan`."""

import gc
import time

from moksu.advice.workloads import left_out
from moksu.api.settings import Settings
from moksu.cli.inputs import read_inputs
from moksu.cli.options import (
    CatalogFile,
    Context,
    Files,
    Kubeconfig,
    Output,
    Region,
    plain_console,
    print_json,
    showing_prices,
    warn,
)
from moksu.cli.plan_disruption import disruption_json, print_disruption
from moksu.cli.plan_exposure import exposure_json, planned_exposure, print_exposure
from moksu.cli.plan_report import plan_json, print_plan, print_price_note
from moksu.cli.settings import PLANNING_GROUPS, with_settings
from moksu.planning.launches import plan_launches


@with_settings(*PLANNING_GROUPS)
def command(
    *,
    files: Files = None,
    catalog: CatalogFile = None,
    region: Region = None,
    output: Output = "table",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    settings: Settings,
) -> int:
    """Show what would be launched and removed, from files or, without -f, from the cluster.

    Nothing is changed. The exit status is 1 if some pods cannot be placed.
    """
    inputs = read_inputs(
        files, settings, catalog=catalog, region=region, kubeconfig=kubeconfig, context=context
    )
    prices, settings = inputs.catalog, inputs.settings
    gc.disable()  # planning makes many objects and little garbage; collecting would add a fifth to its time
    started = time.perf_counter()
    snapshot = inputs.snapshot
    plan = plan_launches(snapshot, inputs.now, settings)
    report = plan_json(plan, snapshot, prices, solve_seconds=time.perf_counter() - started)
    gc.enable()
    report["exposure"] = exposure_json(planned_exposure(plan, snapshot))
    if snapshot.claims:
        report["disruption"] = disruption_json(snapshot, inputs.now, settings)
    if not inputs.from_cluster:
        for document in left_out(inputs.manifests):
            warn(document.describe((), "its pods are left out of the plan"))
    for failure in plan.verifier_failures:
        warn(f"a cheaper plan was dropped because it broke a rule, which is a bug in moksu: {failure}")
    for pod, problem in plan.warnings:
        warn(f"{pod.workload}: {problem}")
    with showing_prices(inputs.snapshot.relative_prices, output):
        if output == "json":
            print_json(report)
        else:
            console = plain_console()
            print_plan(console, report)
            print_exposure(console, report["exposure"], "With these nodes" if plan.new_nodes else "Now")
            if "disruption" in report:
                print_disruption(console, report["disruption"])
            print_price_note(console, report)
    return 1 if plan.unschedulable else 0
