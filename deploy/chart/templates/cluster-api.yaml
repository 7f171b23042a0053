{{- /* Where the management cluster is another one, the same Role is needed there: see docs/cluster-api.md. */}}
{{- define "moksu.clusterAPIRules" -}}
- apiGroups: [cluster.x-k8s.io]
  resources: [machinedeployments, machinesets, machines]
  verbs: [get, list, watch{{ if not .Values.settings.dryRun }}, patch{{ end }}]
{{- if not .Values.settings.dryRun }}
- apiGroups: [cluster.x-k8s.io]
  resources: [machines]
  verbs: [delete]
{{- end }}
# Each infrastructure provider has its own kind of machine template.
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: ["*"]
  verbs: [get]
{{- end }}

{{- if and (eq (include "moksu.provider" .) "cluster-api") (not .Values.settings.clusterAPIKubeconfig) }}
{{- $namespace := required "settings.clusterAPINamespace is required: the namespace of the Cluster and its MachineDeployments" .Values.settings.clusterAPINamespace }}
{{ include "moksu.grant" (dict "root" . "component" "machines" "account" (include "moksu.serviceAccount" .) "namespace" $namespace "rules" (include "moksu.clusterAPIRules" .)) }}
{{- end }}
