{{- $account := include "moksu.serviceAccount" . }}
{{- $controller := dict "root" . "component" "controller" }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
{{ include "moksu.metadata" (merge (dict "name" $account "annotations" .Values.serviceAccount.annotations) $controller) }}
{{- end }}
{{ include "moksu.grant" (merge (dict "account" $account "clusterWide" true "rules" (include "moksu.controllerRules" .)) $controller) }}
{{- if not .Values.settings.dryRun }}
{{ include "moksu.grant" (merge (dict "account" $account "namespace" (include "moksu.leaseNamespace" .) "rules" (include "moksu.leaseRules" .)) $controller) }}
---
# The controller publishes its settings and prices here, for `moksu plan` and the like.
apiVersion: v1
kind: ConfigMap
{{ include "moksu.metadata" (merge (dict "name" "moksu-controller" "namespace" (include "moksu.leaseNamespace" .)) $controller) }}
{{- end }}
