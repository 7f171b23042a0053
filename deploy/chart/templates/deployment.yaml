{{- $selector := include "moksu.selector" (list . "controller") | fromYaml }}
{{- if and .Values.settings.disableLeaderElection (gt (int .Values.replicas) 1) }}
{{- fail "settings.disableLeaderElection needs replicas: 1, or both replicas would launch nodes" }}
{{- end }}
{{- if eq (int .Values.controller.metrics.port) (int .Values.controller.healthProbe.port) }}
{{- fail "controller.metrics.port and controller.healthProbe.port must differ" }}
{{- end }}
{{- $extraArgs := .Values.controller.extraArgs | default list }}
{{- range $extraArgs }}
{{- if regexMatch "^--(no-)?(provider|auto|bind-pods|surge|nudge-pods|dry-run|feature-gates|disable-leader-election|leader-election-name|leader-election-namespace)(=|$)" . }}
{{- fail (printf "controller.extraArgs has %s, on which the rest of the chart depends: set its value under settings instead" .) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "moksu.metadata" (dict "root" . "component" "controller") }}
spec:
  replicas: {{ .Values.replicas }}
  revisionHistoryLimit: {{ .Values.revisionHistoryLimit }}
  {{- with .Values.strategy }}
  strategy:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge dict $selector (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "moksu.serviceAccount" . | quote }}
      automountServiceAccountToken: true
      {{- range $key := list "priorityClassName" "hostNetwork" "terminationGracePeriodSeconds" "initContainers" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- include "moksu.pod" . | nindent 6 }}
      {{- include "moksu.placement" . | nindent 6 }}
      {{- with concat (include "moksu.catalogVolumes" . | fromJsonArray) (.Values.extraVolumes | default list) }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: {{ .Values.controller.containerName }}
          args: {{ concat (list "run" (print "--provider=" (include "moksu.provider" .))) (include "moksu.catalogArgs" . | fromJsonArray) $extraArgs | toJson }}
          {{- include "moksu.container" . | nindent 10 }}
          env:
            {{- include "moksu.env" . | nindent 12 }}
          {{- with .Values.controller.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: http-metrics
              containerPort: {{ .Values.controller.metrics.port }}
            - name: http
              containerPort: {{ .Values.controller.healthProbe.port }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 30
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 30
          resources:
            {{- toYaml .Values.controller.resources | nindent 12 }}
          {{- with concat (include "moksu.catalogMounts" . | fromJsonArray) (.Values.controller.extraVolumeMounts | default list) }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
        {{- range $sidecar := deepCopy (.Values.controller.sidecarContainer | default list) }}
        {{- with $.Values.controller }}
        {{- with concat ($sidecar.volumeMounts | default list) (.extraVolumeMounts | default list) (.sidecarVolumeMounts | default list) }}
        {{- $_ := set $sidecar "volumeMounts" . }}
        {{- end }}
        {{- end }}
        {{- list $sidecar | toYaml | nindent 8 }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "moksu.metadata" (dict "root" . "component" "controller" "name" .Values.podDisruptionBudget.name) }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
