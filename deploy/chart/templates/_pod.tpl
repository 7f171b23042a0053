{{/* What the controller's, the dashboard's and the hooks' containers share. */}}
{{- define "moksu.container" -}}
{{- $image := .Values.controller.image }}
{{- $repository := required "controller.image.repository is required: push an image with `make image IMAGE=…`" $image.repository }}
{{- $digest := empty $image.digest | ternary "" (print "@" $image.digest) }}
{{- $locked := dict "runAsUser" 65532 "runAsGroup" 65532 "runAsNonRoot" true "readOnlyRootFilesystem" true "allowPrivilegeEscalation" false "capabilities" (dict "drop" (list "ALL")) }}
{{- range $key, $value := .Values.controller.securityContext }}
{{- if not (and (kindIs "map" $value) (empty $value)) }}{{ $_ := set $locked $key $value }}{{ end }}
{{- end -}}
image: {{ printf "%s:%s%s" $repository ($image.tag | default .Chart.AppVersion) $digest | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- toYaml $locked | nindent 2 }}
{{- end }}

{{/* What their pods share. */}}
{{- define "moksu.pod" -}}
{{- $fields := dict "securityContext" .Values.podSecurityContext "enableServiceLinks" false }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "dnsPolicy" "dnsConfig" "schedulerName" }}
{{- with get $.Values $key }}{{ $_ := set $fields $key . }}{{ end }}
{{- end }}
{{- toYaml $fields }}
{{- end }}

{{/* The controller's affinity and spread, with its own selector wherever one is left out. */}}
{{- define "moksu.placement" -}}
{{- $placement := pick (deepCopy .Values.AsMap) "affinity" "topologySpreadConstraints" }}
{{- $terms := $placement.topologySpreadConstraints | default list }}
{{- range $kind := list "podAffinity" "podAntiAffinity" }}
{{- $rules := get ($placement.affinity | default dict) $kind | default dict }}
{{- $terms = concat $terms ($rules.requiredDuringSchedulingIgnoredDuringExecution | default list) }}
{{- range $rules.preferredDuringSchedulingIgnoredDuringExecution }}
{{- $terms = append $terms .podAffinityTerm }}
{{- end }}
{{- end }}
{{- range $terms }}
{{- if not (hasKey . "labelSelector") }}
{{- $_ := set . "labelSelector" (dict "matchLabels" (include "moksu.selector" (list $ "controller") | fromYaml)) }}
{{- end }}
{{- end }}
{{- with $placement }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* The variables that carry `settings`, as a list. */}}
{{- define "moksu.env" -}}
{{- $settings := .Values.settings }}
{{- $_ := required "settings.clusterName is required: the name of the cluster" $settings.clusterName }}
{{- $gates := list }}
{{- range $gate, $on := $settings.featureGates }}
{{- $gates = append $gates (printf "%s=%t" (title $gate) $on) }}
{{- end }}
{{- $env := dict "FEATURE_GATES" (join "," $gates) "LOG_LEVEL" .Values.logLevel }}
{{- $_ = set $env "LOG_OUTPUT_PATHS" (join "," .Values.logOutputPaths) }}
{{- $_ = set $env "LOG_ERROR_OUTPUT_PATHS" (join "," (.Values.logErrorOutputPaths | default list)) }}
{{- $_ = set $env "METRICS_PORT" .Values.controller.metrics.port }}
{{- $_ = set $env "HEALTH_PROBE_PORT" .Values.controller.healthProbe.port }}
{{- if eq (include "moksu.provider" .) "aws" }}
{{- $_ = set $env "AWS_REGION" $settings.region }}
{{- $_ = set $env "AWS_DEFAULT_REGION" $settings.region }}
{{- end }}
{{- $known := .Files.Get "files/settings.yaml" | fromYaml }}
{{- range $name, $setting := $known }}
{{- if hasKey $settings $name }}{{ $_ = set $env $setting.variable (get $settings $name) }}{{ end }}
{{- end }}
{{- $_ = set $env "LEADER_ELECTION_NAMESPACE" (include "moksu.leaseNamespace" .) }}
{{- range $extra := .Values.controller.env }}
{{- range $name := list "auto" "bindPods" "surge" "nudgePods" "dryRun" "leaderElectionName" "leaderElectionNamespace" }}
{{- if eq $extra.name (dig $name "variable" "" $known) }}
{{- fail (printf "controller.env sets %s, on which RBAC depends: set settings.%s instead" $extra.name $name) }}
{{- end }}
{{- end }}
{{- $_ = unset $env $extra.name }}
{{- end }}
{{- $list := list }}
{{- range $name, $value := $env }}
{{- if and (not (kindIs "invalid" $value)) (ne (toString $value) "") }}
{{- /* toJson spells a large number out, where toString would give it an exponent. */}}
{{- $list = append $list (dict "name" $name "value" (kindIs "string" $value | ternary $value (toJson $value))) }}
{{- end }}
{{- end }}
{{- concat $list (.Values.controller.env | default list) | toYaml }}
{{- end }}

{{/* A hook that runs one command off moksu's own nodes. Takes what moksu.metadata takes, and account and command. */}}
{{- define "moksu.job" -}}
{{- $root := .root -}}
---
apiVersion: batch/v1
kind: Job
{{ include "moksu.metadata" . }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "moksu.selector" (list $root .component) | nindent 8 }}
    spec:
      serviceAccountName: {{ .account | quote }}
      restartPolicy: Never
      {{- include "moksu.pod" $root | nindent 6 }}
      {{- with ($root.Values.affinity | default dict).nodeAffinity }}
      affinity:
        nodeAffinity:
          {{- toYaml . | nindent 10 }}
      {{- end }}
      containers:
        - name: {{ .component }}
          command: {{ toJson .command }}
          {{- include "moksu.container" $root | nindent 10 }}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
{{- end }}
