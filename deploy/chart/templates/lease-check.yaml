{{- /* An autoscaler that leads through a Lease in another namespace would act on the same nodes as this one.
Without a live cluster this finds nothing, and the controller's own check is what holds it back. */}}
{{- if not (or .Values.settings.dryRun .Values.settings.ignoreOtherLeases) }}
{{- $namespace := include "moksu.leaseNamespace" . }}
{{- $name := include "moksu.leaseName" . }}
{{- range dig "items" list (lookup "coordination.k8s.io/v1" "Lease" "" "") }}
{{- $holder := dig "spec" "holderIdentity" "" . }}
{{- if and $holder (eq .metadata.name $name) (ne .metadata.namespace $namespace) }}
{{- fail (printf "%s holds the Lease %s/%s. Set settings.leaderElectionNamespace=%s so that the two never act together, or, if it no longer runs, delete that Lease" $holder .metadata.namespace $name .metadata.namespace) }}
{{- end }}
{{- end }}
{{- end }}
