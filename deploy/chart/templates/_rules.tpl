{{/* All that the planner looks at. No Secret or ConfigMap is among it. */}}
{{- define "moksu.readRules" -}}
{{- $class := include "moksu.class" . | fromYaml -}}
- apiGroups: [karpenter.sh]
  resources: [nodepools, nodeclaims, nodeoverlays]
  verbs: [get, list, watch]
- apiGroups: [{{ $class.group }}]
  resources: [{{ $class.plural }}]
  verbs: [get, list, watch]
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacitybuffers]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [nodes, pods, podtemplates, namespaces, services, limitranges, persistentvolumes, persistentvolumeclaims]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [daemonsets, deployments, replicasets, statefulsets]
  verbs: [get, list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csinodes, volumeattachments]
  verbs: [get, list, watch]
{{- if not .Values.settings.ignoreDRARequests }}
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
  verbs: [get, list, watch]
{{- end }}
- apiGroups: [autoscaling.k8s.io]
  resources: [verticalpodautoscalers]
  verbs: [get, list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [get, list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [get, list, watch]
{{- end }}

{{- define "moksu.writeRules" -}}
{{- $class := include "moksu.class" . | fromYaml -}}
- apiGroups: [karpenter.sh]
  resources: [nodeclaims]
  verbs: [create, patch, delete]
- apiGroups: [karpenter.sh]
  resources: [nodepools, nodepools/status, nodeclaims/status, nodeoverlays/status]
  verbs: [patch]
# Where the OwnerReferencesPermissionEnforcement plugin is on, an owner reference that blocks deletion needs this.
- apiGroups: [karpenter.sh]
  resources: [nodepools/finalizers, nodeclaims/finalizers]
  verbs: [update]
- apiGroups: [{{ $class.group }}]
  resources: [{{ $class.plural }}, {{ $class.plural }}/status]
  verbs: [patch]
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacitybuffers/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [patch, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [delete]
- apiGroups: [""]
  resources: [events, pods/eviction]
  verbs: [create]
{{- end }}

{{- define "moksu.controllerRules" -}}
{{- $class := include "moksu.class" . | fromYaml -}}
{{ include "moksu.readRules" . }}
{{- if not .Values.settings.dryRun }}
{{ include "moksu.writeRules" . }}
# To notice an autoscaler that leads through a Lease in another namespace.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "moksu.leaseName" . | quote }}]
  verbs: [list]
{{- end }}
{{- if include "moksu.isOn" (list . "bindPods") }}
- apiGroups: [""]
  resources: [pods/binding]
  verbs: [create]
{{- end }}
{{- if or (include "moksu.isOn" (list . "surge")) (include "moksu.isOn" (list . "nudgePods")) }}
- apiGroups: [""]
  resources: [pods]
  verbs: [patch]
{{- end }}
{{- if include "moksu.isOn" (list . "auto") }}
- apiGroups: [karpenter.sh]
  resources: [nodepools]
  verbs: [create]
- apiGroups: [karpenter.sh]
  resources: [nodepools]
  resourceNames: [general-purpose, system]
  verbs: [delete]
- apiGroups: [{{ $class.group }}]
  resources: [{{ $class.plural }}]
  verbs: [create]
{{- end }}
{{- with .Values.additionalClusterRoleRules }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "moksu.leaseRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "moksu.leaseName" . | quote }}]
  # An older release renews with patch, and leads until its pod is replaced.
  verbs: [get, update, patch]
# RBAC cannot confine a creation to one name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [moksu-controller]
  verbs: [patch]
{{- if include "moksu.isOn" (list . "auto") }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [moksu-teardown]
  verbs: [get]
{{- end }}
{{- end }}
