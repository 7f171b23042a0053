{{- define "moksu.teardownRules" -}}
{{- $class := include "moksu.class" . | fromYaml -}}
- apiGroups: [karpenter.sh]
  resources: [nodepools]
  verbs: [list, delete]
- apiGroups: [karpenter.sh]
  resources: [nodeclaims]
  verbs: [get, list, patch, delete]
- apiGroups: [{{ $class.group }}]
  resources: [{{ $class.plural }}]
  verbs: [list, delete]
{{- end }}

{{- define "moksu.teardownLeaseRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "moksu.leaseName" . | quote }}]
  verbs: [get]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [moksu-teardown]
  verbs: [patch]
{{- end }}

{{- $namespace := include "moksu.leaseNamespace" . }}
{{- $teardown := dict "root" . "component" "teardown" }}
{{- if .Values.settings.auto }}
# `moksu teardown` marks this, and auto mode then stops putting its pools back. An uninstall removes
# it after the controller's rights.
apiVersion: v1
kind: ConfigMap
{{ include "moksu.metadata" (merge (dict "name" "moksu-teardown" "namespace" $namespace) $teardown) }}
{{- end }}
{{- if and .Values.uninstall.removeNodes (not .Values.settings.dryRun) }}
{{- $account := printf "%s-teardown" (include "moksu.fullname" .) }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $first := merge (dict "account" $account "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook)) $teardown }}
{{- $command := list "moksu" "teardown" "--yes" (print "--grace-period=" .Values.uninstall.gracePeriod) (print "--lease=" $namespace "/" (include "moksu.leaseName" .)) }}
{{- with ne (include "moksu.provider" .) "aws" }}{{ $command = append $command (print "--provider=" $.Values.provider) }}{{ end }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "moksu.metadata" $first }}
{{ include "moksu.grant" (merge (dict "clusterWide" true "rules" (include "moksu.teardownRules" .)) $first) }}
{{ include "moksu.grant" (merge (dict "namespace" $namespace "rules" (include "moksu.teardownLeaseRules" .)) $first) }}
{{ include "moksu.job" (merge (dict "account" $account "annotations" $hook "command" $command) $teardown) }}
{{- end }}
