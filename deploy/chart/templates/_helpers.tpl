{{- define "moksu.name" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Short enough to take a suffix and stay a valid label value. */}}
{{- define "moksu.fullname" -}}
{{- $name := include "moksu.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 46 | trimSuffix "-" }}
{{- end }}

{{- define "moksu.serviceAccount" -}}
{{- if .Values.serviceAccount.create }}
{{- .Values.serviceAccount.name | default (include "moksu.fullname" .) }}
{{- else }}
{{- required "serviceAccount.name is required when serviceAccount.create is false" .Values.serviceAccount.name }}
{{- end }}
{{- end }}

{{/* An upgrade with --reuse-values may bring no provider. */}}
{{- define "moksu.provider" -}}
{{- .Values.provider | default "aws" }}
{{- end }}

{{/* The group, kind and plural of the provider's node class, as YAML. */}}
{{- define "moksu.class" -}}
{{- get (.Files.Get "files/providers.yaml" | fromYaml) (include "moksu.provider" .) | toYaml }}
{{- end }}

{{- define "moksu.leaseNamespace" -}}
{{- .Values.settings.leaderElectionNamespace | default .Release.Namespace }}
{{- end }}

{{- define "moksu.leaseName" -}}
{{- .Values.settings.leaderElectionName | default "karpenter-leader-election" }}
{{- end }}

{{/* "true" or nothing. Takes (list $ "bindPods"). A dry run switches off all that writes. */}}
{{- define "moksu.isOn" -}}
{{- $root := first . }}
{{- $default := dig (last .) "default" "" ($root.Files.Get "files/settings.yaml" | fromYaml) }}
{{- if and (dig (last .) (eq $default "true") $root.Values.settings) (not $root.Values.settings.dryRun) }}true{{ end }}
{{- end }}

{{/* Takes (list $ component). */}}
{{- define "moksu.selector" -}}
app.kubernetes.io/name: {{ include "moksu.name" (first .) | quote }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes a dict of root and component, and optionally name, namespace, labels and annotations. */}}
{{- define "moksu.metadata" -}}
{{- $root := .root }}
{{- $suffix := eq .component "controller" | ternary "" (printf "-%s" .component) }}
{{- $own := include "moksu.selector" (list $root .component) | fromYaml }}
{{- $_ := set $own "app.kubernetes.io/part-of" "moksu" }}
{{- $_ = set $own "app.kubernetes.io/version" $root.Chart.AppVersion }}
{{- $_ = set $own "app.kubernetes.io/managed-by" $root.Release.Service }}
{{- $metadata := dict "name" (.name | default (print (include "moksu.fullname" $root) $suffix)) }}
{{- $_ = set $metadata "labels" (merge $own (.labels | default dict) ($root.Values.additionalLabels | default dict)) }}
{{- with merge dict (.annotations | default dict) ($root.Values.additionalAnnotations | default dict) }}
{{- $_ = set $metadata "annotations" . }}
{{- end }}
{{- if not .clusterWide }}
{{- $_ = set $metadata "namespace" (.namespace | default $root.Release.Namespace) }}
{{- end }}
{{- dict "metadata" $metadata | toYaml }}
{{- end }}

{{/* A role and its binding. Takes what moksu.metadata takes, and account and rules (YAML text). */}}
{{- define "moksu.grant" -}}
{{- $kind := .clusterWide | default false | ternary "ClusterRole" "Role" }}
{{- $metadata := include "moksu.metadata" . -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules:
  {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ ($metadata | fromYaml).metadata.name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ .account | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
