# Prometheus alert rules for moksu. For the Prometheus Operator, use this file as a PrometheusRule's `spec`.
# Series are grouped by `cluster`, which is harmless where there is no such label.
groups:
  - name: moksu
    rules:
      - alert: MoksuHasNoLeader
        expr: absent(karpenter_cluster_state_synced)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of moksu is leading, or none can be scraped.
          description: No node is launched or removed. Run `moksu doctor`.

      - alert: MoksuCannotReadCluster
        expr: max by (cluster) (karpenter_cluster_state_synced) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: moksu's watches of the API server are failing.
          description: Its log names the kind and the error.

      - alert: MoksuPodsWaiting
        expr: max by (cluster) (moksu_oldest_pending_pod_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A pod has had no node for {{ $value | humanizeDuration }}.
          description: Run `moksu explain pod/NAME` on a Pending pod.

      - alert: MoksuPoolNotReady
        expr: max by (cluster, name) (operator_nodepool_status_condition_count{type="Ready", status!="True"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: NodePool {{ $labels.name }} can launch nothing.
          description: The conditions in `kubectl describe nodepool {{ $labels.name }}` say why.

      - alert: MoksuNodesDoNotJoin
        expr: >-
          max by (cluster, name)
          (operator_nodepool_status_condition_count{type="NodeRegistrationHealthy", status="False"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The instances of NodePool {{ $labels.name }} do not join the cluster.
          description: Look at the node role's access entry, the security groups and the user data. Run `moksu doctor`.

      - alert: MoksuPoolNearLimit
        expr: >-
          max by (cluster, nodepool, resource_type)
          (karpenter_nodepools_usage / (karpenter_nodepools_limit > 0)) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            NodePool {{ $labels.nodepool }} uses {{ $value | humanizePercentage }} of its limit on
            {{ $labels.resource_type }}.
          description: At the limit, pods stay Pending and nodes cannot be replaced.

      - alert: MoksuCloudCallsFailing
        expr: sum by (cluster, method, error) (rate(karpenter_cloudprovider_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Calls to {{ $labels.method }} keep failing with {{ $labels.error }}.
          description: The NodeClaims' events and moksu's log have the cloud's answer.

      - alert: MoksuDrainStuck
        expr: max by (cluster, name) (operator_nodeclaim_termination_current_time_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: NodeClaim {{ $labels.name }} has been draining for {{ $value | humanizeDuration }}.
          description: Its `Drained` condition names what holds it.

      - alert: MoksuReconcilesFailing
        expr: >-
          sum by (cluster, controller) (rate(controller_runtime_reconcile_errors_total[10m]))
          / sum by (cluster, controller) (rate(controller_runtime_reconcile_total[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most of the work of moksu's {{ $labels.controller }} controller is failing.
          description: Its log has the errors.

      - alert: MoksuControllerCrashing
        expr: sum by (cluster, controller) (increase(controller_runtime_reconcile_panics_total[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: moksu's {{ $labels.controller }} controller keeps failing through a bug.
          description: Its work may have stopped. The log has the traceback; please report it.

      - alert: MoksuCannotReadObject
        expr: max by (cluster, kind) (moksu_unreadable_objects) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A {{ $labels.kind }} has a field that moksu cannot read.
          description: "`kubectl get events -A --field-selector reason=Unreadable` names it."

      - alert: MoksuPlanFailedVerification
        expr: sum by (cluster) (increase(moksu_plan_verifier_failures_total[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: moksu threw away a plan that broke a scheduling rule.
          description: It used a simpler plan, which may cost more. This is a bug; please report it with the log.

      - alert: MoksuIdleBesideAnotherAutoscaler
        expr: max by (cluster) (moksu_rival_leader) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: moksu does nothing, since another autoscaler leads through a Lease in another namespace.
          description: Stop that one, or share its Lease with `settings.leaderElectionNamespace`. The log names it.

      - alert: MoksuSavingsBlocked
        expr: >-
          sum by (cluster, reason) (moksu_blocked_savings_hourly_dollars)
          / on (cluster) group_left sum by (cluster) (moksu_hourly_cost_dollars) > 0.2
        for: 6h
        labels: {severity: info}
        annotations:
          summary: '{{ $value | humanizePercentage }} of the bill could be saved, but for: {{ $labels.reason }}.'
          description: "`moksu explain node/NAME` names what keeps a node."

      - alert: MoksuCostDoubled
        expr: >-
          sum by (cluster) (moksu_hourly_cost_dollars)
          > 2 * max_over_time(sum by (cluster) (moksu_hourly_cost_dollars)[7d:15m] offset 6h)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Nodes cost ${{ $value | printf "%.2f" }} an hour, over twice the peak of the past week.
          description: Look for a runaway workload with `moksu top`.
