{{- /* A region's catalog is larger than a ConfigMap may be, so it is cut into parts, which moksu joins again.
Each part also fits the annotation in which `kubectl apply` keeps a copy. */}}
{{- define "moksu.catalogParts" -}}
{{- div (add (len .Values.catalog) 149999) 150000 }}
{{- end }}

{{- /* Named after the content, so that a new catalog restarts the pods, and no pod sees parts of two. Takes (list $ index). */}}
{{- define "moksu.catalogPartName" -}}
{{- printf "%s-catalog-%s-%03d" (include "moksu.fullname" (first .)) (sha256sum (first .).Values.catalog | trunc 8) (last .) }}
{{- end }}

{{- /* These three give a list of one, or an empty one. */}}
{{- define "moksu.catalogVolumes" -}}
{{- $sources := list }}
{{- if .Values.catalog }}
{{- range $index := until (include "moksu.catalogParts" . | int) }}
{{- $sources = append $sources (dict "configMap" (dict "name" (include "moksu.catalogPartName" (list $ $index)))) }}
{{- end }}
{{- end }}
{{- empty $sources | ternary list (list (dict "name" "catalog" "projected" (dict "sources" $sources))) | toJson }}
{{- end }}

{{- define "moksu.catalogMounts" -}}
{{- empty .Values.catalog | ternary list (list (dict "name" "catalog" "mountPath" "/etc/moksu/catalog" "readOnly" true)) | toJson }}
{{- end }}

{{- define "moksu.catalogArgs" -}}
{{- empty .Values.catalog | ternary list (list "--catalog=/etc/moksu/catalog") | toJson }}
{{- end }}

{{- with $catalog := .Values.catalog }}
{{- if not (contains "\"instanceTypes\"" $catalog) }}
{{- fail "catalog must be the content of a catalog file: pass --set-file catalog=FILE" }}
{{- end }}
{{- range $index := until (include "moksu.catalogParts" $ | int) }}
---
apiVersion: v1
kind: ConfigMap
{{ include "moksu.metadata" (dict "root" $ "component" "catalog" "name" (include "moksu.catalogPartName" (list $ $index))) }}
binaryData:
  {{ printf "part-%03d" $index }}: {{ substr (mul $index 150000 | int) (mul (add1 $index) 150000 | int) $catalog | b64enc | quote }}
{{- end }}
{{- end }}
