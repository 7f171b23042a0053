{{- /* These are templates, since Helm never upgrades what is in crds/. Deleting one would delete every node. */}}
{{- if and .Values.crds.install .Values.crds.skipExisting (not (lookup "v1" "Namespace" "" "kube-system")) }}
# No CRD is rendered: without a live cluster, the chart cannot tell whether Karpenter's are installed.
# If they are not, set crds.skipExisting=false.
{{- else if .Values.crds.install }}
{{- $release := printf "%s/%s" .Release.Namespace .Release.Name }}
{{- $others := list }}
{{- range $name, $class := .Files.Get "files/providers.yaml" | fromYaml }}
{{- if ne $name (include "moksu.provider" $) }}{{ $others = append $others (printf "files/crds/%s.%s.yaml" $class.plural $class.group) }}{{ end }}
{{- end }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- if has $path $others }}{{ continue }}{{ end }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $present := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $marks := dig "metadata" "annotations" dict $present }}
{{- $owner := printf "%s/%s" (get $marks "meta.helm.sh/release-namespace") (get $marks "meta.helm.sh/release-name") }}
{{- if or (not $present) (eq $owner $release) (not $.Values.crds.skipExisting) }}
---
{{ merge (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" "kustomize.toolkit.fluxcd.io/prune" "disabled"))) $crd | toYaml }}
{{- end }}
{{- end }}
{{- end }}
