{{- if .Values.keda.enabled }}
{{- $name := include "ortserve.name" . }}
{{- with .Values.keda }}
{{- $selector := .selector | default (printf "namespace=%q,service=\"%s-metrics\"" $.Release.Namespace $name) -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ include "ortserve.name" $ | quote }}
  labels:
    {{- include "ortserve.labels" $ | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ include "ortserve.name" $ | quote }}
  minReplicaCount: {{ .minReplicas }}
  maxReplicaCount: {{ .maxReplicas }}
  # An empty queue alone would take away the replicas that keep it empty.
  triggers:
    {{- range $metric, $threshold := dict "ortserve_queue_depth" .queueDepth "ortserve_model_requests_in_flight" .requestsInFlight }}
    - type: prometheus
      metadata:
        serverAddress: {{ quote $.Values.keda.prometheusURL }}
        query: {{ printf "sum(%s{%s})" $metric $selector | quote }}
        threshold: {{ int $threshold | quote }}
    {{- end }}
{{- end }}
{{- end }}
