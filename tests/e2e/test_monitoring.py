"""The shipped dashboard and alerts, and Karpenter's metrics, against what a running controller exports."""

import gzip
import json
import re
import urllib.request
from collections import defaultdict
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from moksu.catalog.file import save_catalog
from moksu.controllers import cloud_metrics
from tests.builders import catalog, daemon_set, deployment, node_class, pdb, pool, spread
from tests.e2e.harness import wait_until

MONITORING = Path(__file__).parents[2] / "deploy" / "monitoring"
FROM_PROMETHEUS = {"job", "cluster"}

# Karpenter v1.14's stable and beta metrics, but for the AWS provider's, each with labels that its series must have.
KARPENTER = {
    "karpenter_build_info": "version goversion goarch",
    "karpenter_nodeclaims_created_total": "reason nodepool min_values_relaxed",
    "karpenter_nodeclaims_terminated_total": "nodepool capacity_type zone",
    "karpenter_nodeclaims_{termination,instance_termination}_duration_seconds_bucket": "nodepool",
    "karpenter_nodes_{created,terminated}_total": "nodepool zone",
    "karpenter_nodes_termination_duration_seconds": "nodepool quantile",
    "karpenter_nodes_{allocatable,system_overhead}": "node_name managed resource_type nodepool zone arch os",
    "karpenter_nodes_total_{pod,daemon}_{requests,limits}": "node_name resource_type capacity_type instance_type",
    "karpenter_pods_startup_duration_seconds": "quantile",
    "karpenter_pods_state": "name namespace owner node scheduled nodepool zone arch capacity_type phase ready managed",
    "karpenter_scheduler_{scheduling_duration_seconds_bucket,queue_depth}": "controller",
    "karpenter_cluster_state_{node_count,synced,unsynced_time_seconds}": "",
    "karpenter_voluntary_disruption_decisions_total": "decision reason consolidation_type",
    "karpenter_voluntary_disruption_eligible_nodes": "reason",
    "karpenter_voluntary_disruption_decision_evaluation_duration_seconds_bucket": "reason consolidation_type",
    "karpenter_voluntary_disruption_consolidation_timeouts_total": "consolidation_type",
    "karpenter_cloudprovider_duration_seconds_bucket": "controller method provider",
    "operator_{nodepool,nodeclaim,node,ec2nodeclass}_status_condition_count": "name type status",
    "operator_{nodepool,nodeclaim,node,ec2nodeclass}_status_condition_current_status_seconds": "name type status",
    "operator_{nodepool,nodeclaim,ec2nodeclass}_status_condition_transitions_total": "type status reason",
    "operator_nodeclaim_status_condition_transition_seconds_bucket": "type status karpenter_sh_nodepool",
    "operator_{nodeclaim,node}_termination_current_time_seconds": "name karpenter_k8s_aws_ec2nodeclass",
    "operator_{nodeclaim,node}_termination_duration_seconds_bucket": "karpenter_sh_nodepool",
    "controller_runtime_reconcile_{,errors_,panics_,timeouts_}total": "controller",
    "controller_runtime_{reconcile_time_seconds_bucket,terminal_reconcile_errors_total}": "controller",
    "controller_runtime_{max_concurrent_reconciles,active_workers}": "controller",
    "controller_runtime_conversion_webhook_panics_total": "",
    "workqueue_{depth,adds_total,retries_total,unfinished_work_seconds,longest_running_processor_seconds}": "name",
    "workqueue_{queue,work}_duration_seconds_bucket": "name controller",
    "client_go_request_total": "code method",
    "client_go_request_duration_seconds_bucket": "verb group version kind subresource",
    "leader_election_{master_status,slowpath_total}": "name",
}


def expanded(pattern):
    choice = re.search(r"\{(.*?)\}", pattern)
    if choice is None:
        return [pattern]
    return [name for each in choice[1].split(",") for name in expanded(pattern.replace(choice[0], each, 1))]


def queries():
    """Each with the text that names labels of its result."""
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    for panel in dashboard["panels"]:
        yield from ((each["expr"], each["legendFormat"]) for each in panel.get("targets", ()))
    for each in dashboard["templating"]["list"]:
        if values := re.fullmatch(r"label_values\((.*), (\w+)\)", each["query"]):
            yield values[1], "{{" + values[2] + "}}"
    for group in yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]:
        yield from ((each["expr"], str(each["annotations"])) for each in group["rules"])


def needs():
    """Pairs of a metric and the labels that are selected, grouped by or shown."""
    for query, legend in queries():
        groupings = r"\b(?:by|on) \((.*?)\)"
        shared = {label for each in re.findall(groupings, query) for label in each.split(", ")}
        shared |= set(re.findall(r"\{\{(?: \$labels\.)?(\w+)", legend))
        bare = re.sub(rf"{groupings}|\[.*?\]|\b(?:or|offset|group_left)\b|\b\d[\w.]*", "", query)
        metrics = re.findall(r"\b([a-z]\w*)\b(?!\s*\()(\{.*?\})?", bare)
        assert metrics, query
        for position, (name, selector) in enumerate(metrics):
            # A divisor may be grouped by less than what it divides.
            grouped = shared if position == 0 else set()
            yield name, ({*re.findall(r"(\w+)[=!]~?=?\"", selector)} | grouped) - FROM_PROMETHEUS


def test_everything_that_dashboards_and_alerts_use_is_exported(cluster, moksu, tmp_path):
    save_catalog(catalog(), tmp_path / "catalog.json")
    flags = (f"--catalog={tmp_path}/catalog.json", "--batch-idle-duration=100ms")
    controller = moksu.start(*flags, leader_election=True)
    wanted = [
        (name, set(labels.split())) for pattern, labels in KARPENTER.items() for name in expanded(pattern)
    ]
    wanted += needs()
    # Nothing fails in this story, so this one has only its declaration to show.
    seen = defaultdict(set, karpenter_cloudprovider_errors_total=set(cloud_metrics.ERRORS._labelnames))

    def missing():
        for family in text_string_to_metric_families(controller.metrics_text()):
            for sample in family.samples:
                seen[sample.name].update(sample.labels)
        return [
            (name, labels - seen.get(name, set()))
            for name, labels in wanted
            if name not in seen or labels - seen[name]
        ]

    wait_until(lambda: controller.metric("karpenter_cluster_state_synced") == 1)
    apart = {"topologySpreadConstraints": [spread("web", "kubernetes.io/hostname", minDomains=3)]}
    quick = {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}
    cluster.apply(node_class(), pool(limits={"cpu": 100}, disruption=quick), daemon_set("agent"))
    cluster.apply(deployment("web", 3, "1500m", **apart))
    cluster.wait_for_pods(3, "app=web")
    assert controller.metric("moksu_hourly_cost_dollars") == pytest.approx(0.3)

    # One node is left empty and goes. The budget keeps the others, which could not be cheaper, and then holds a drain.
    cluster.apply(pdb("web", maxUnavailable=0))
    cluster.scale("web", 2)
    wait_until(lambda: controller.metric("moksu_savings_hourly_dollars_total") == pytest.approx(0.1))
    wait_until(
        lambda: (
            'moksu_blocked_savings_hourly_dollars{nodepool="default",reason="pdb"} 0.0'
            in controller.metrics_text()
        )
    )
    missing()
    cluster.delete("Node", cluster.ready_pods("app=web")[0]["spec"]["nodeName"])
    try:
        wait_until(lambda: not missing())
    finally:
        assert missing() == []

    request = urllib.request.Request(
        f"http://127.0.0.1:{controller.metrics_port}/metrics", headers={"Accept-Encoding": "gzip"}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        text = gzip.decompress(response.read()).decode()
    declared = re.findall(r"^# TYPE (\S+)", text, flags=re.MULTILINE)
    assert len(declared) == len(set(declared))
    assert {"karpenter_cloudprovider_errors_total", "karpenter_voluntary_disruption_queue_failures_total"} < {
        *declared
    }
