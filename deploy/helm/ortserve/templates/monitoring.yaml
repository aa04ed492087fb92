{{- $platform := .Values.platform }}
{{- $labels := merge (include "ortserve.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.scrape }}
---
apiVersion: monitoring.coreos.com/v1
kind: {{ eq $platform "deployment" | ternary "ServiceMonitor" "PodMonitor" }}
metadata:
  name: {{ include "ortserve.name" . | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ include "ortserve.name" . | quote }}
      {{- /* Seldon Core 2 gives its pods a name of its own. */}}
      app.kubernetes.io/name: {{ eq $platform "seldon-core-2" | ternary "seldon-server" "ortserve" }}
  {{- if eq $platform "deployment" }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
  {{- else if eq $platform "seldon-core-1" }}
  podMetricsEndpoints:
    - port: metrics
      path: /prometheus
  {{- else if eq $platform "seldon-core-2" }}
  podMetricsEndpoints:
    - port: server-metrics
  {{- else }}
  namespaceSelector: {any: {{ not .Values.kserve.namespaced }}}
  podMetricsEndpoints:
    # KServe sends calls to the port that a container declares, so the metrics port is not declared.
    - relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_container_name], regex: kserve-container, action: keep}
        - {sourceLabels: [__meta_kubernetes_pod_ip], regex: "([^:]+)", targetLabel: __address__, replacement: "$1:8082"}
        - {sourceLabels: [__meta_kubernetes_pod_ip], regex: "(.*:.*)", targetLabel: __address__, replacement: "[$1]:8082"}
  {{- end }}
      interval: {{ .Values.monitoring.interval }}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "ortserve.name" . | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "ortserve.name" . }}-dashboard
  labels:
    {{- include "ortserve.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  ortserve.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
