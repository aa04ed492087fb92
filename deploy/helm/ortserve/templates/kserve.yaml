{{- if eq .Values.platform "kserve" }}
{{- $args := list "--model_name={{.Name}}" "--model_dir=/mnt/models" "--http_port=8080" "--grpc_port=8081" "--disable-load-api" }}
{{- $formats := list "onnx" "huggingface" }}
{{- if .Values.kserve.huggingface }}
{{- $args = append $args "--backend=auto" }}
{{- $formats = list "huggingface" }}
{{- end -}}
apiVersion: serving.kserve.io/v1alpha1
kind: {{ .Values.kserve.namespaced | ternary "ServingRuntime" "ClusterServingRuntime" }}
metadata:
  name: {{ include "ortserve.name" . | quote }}
spec:
  labels:
    {{- include "ortserve.podLabels" . | nindent 4 }}
  annotations:
    {{- merge (dict "prometheus.kserve.io/port" "8082" "prometheus.kserve.io/path" "/metrics") .Values.podAnnotations | toYaml | nindent 4 }}
  supportedModelFormats:
    {{- range $formats }}
    - {name: {{ . }}, version: "1", {{ with $.Values.kserve.priority }}autoSelect: true, priority: {{ . }}{{ else }}autoSelect: false{{ end }}}
    {{- end }}
  protocolVersions: [v2, grpc-v2, v1]
  {{- include "ortserve.placement" (list 2 .) }}
  containers:
    - name: kserve-container
      {{- include "ortserve.container" (dict "root" . "args" $args "probePort" 8080) | nindent 6 }}
  volumes:
    {{- include "ortserve.volumes" . | nindent 4 }}
{{- end }}
