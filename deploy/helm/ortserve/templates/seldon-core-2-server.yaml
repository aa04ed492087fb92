{{- if eq .Values.platform "seldon-core-2" -}}
apiVersion: mlops.seldon.io/v1alpha1
kind: Server
metadata:
  name: {{ include "ortserve.name" . | quote }}
  labels:
    {{- include "ortserve.podLabels" . | nindent 4 }}
  {{- include "ortserve.given" (list 2 (dict "annotations" .Values.podAnnotations)) }}
spec:
  serverConfig: {{ include "ortserve.name" . | quote }}
  replicas: {{ .Values.replicas }}
{{- end }}
