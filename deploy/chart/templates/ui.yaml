{{- define "moksu.uiRules" -}}
{{ include "moksu.readRules" . }}
- apiGroups: [""]
  resources: [events]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [moksu-controller]
  verbs: [list]
- apiGroups: [metrics.k8s.io]
  resources: [nodes]
  verbs: [list]
{{- end }}

{{- if .Values.ui.enabled }}
{{- $ui := dict "root" . "component" "ui" }}
{{- $account := printf "%s-ui" (include "moksu.fullname" .) }}
apiVersion: v1
kind: ServiceAccount
{{ include "moksu.metadata" $ui }}
{{ include "moksu.grant" (merge (dict "account" $account "clusterWide" true "rules" (include "moksu.uiRules" .)) $ui) }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "moksu.metadata" $ui }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "moksu.selector" (list . "ui") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "moksu.selector" (list . "ui") | nindent 8 }}
    spec:
      serviceAccountName: {{ $account | quote }}
      {{- include "moksu.pod" . | nindent 6 }}
      volumes: {{ include "moksu.catalogVolumes" . }}
      containers:
        - name: ui
          args:
            - ui
            - --port={{ .Values.ui.port }}
            {{- /* Port-forwarding reaches loopback, so other pods get in only once a host is allowed. */}}
            - --address={{ empty .Values.ui.allowedHosts | ternary "127.0.0.1" "0.0.0.0" }}
            {{- range .Values.ui.allowedHosts }}
            - {{ printf "--allowed-host=%s" . | quote }}
            {{- end }}
            {{- range include "moksu.catalogArgs" . | fromJsonArray }}
            - {{ . }}
            {{- end }}
          volumeMounts: {{ include "moksu.catalogMounts" . }}
          {{- include "moksu.container" . | nindent 10 }}
          env:
            {{- include "moksu.env" . | nindent 12 }}
          ports:
            - name: http
              containerPort: {{ .Values.ui.port }}
          {{- if .Values.ui.allowedHosts }}
          readinessProbe:
            tcpSocket: {port: http}
          {{- end }}
          resources:
            {{- toYaml .Values.ui.resources | nindent 12 }}
---
apiVersion: v1
kind: Service
{{ include "moksu.metadata" $ui }}
spec:
  selector:
    {{- include "moksu.selector" (list . "ui") | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.ui.port }}
      targetPort: http
{{- end }}
