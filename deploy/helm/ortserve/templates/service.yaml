{{- if eq .Values.platform "deployment" }}
{{- $tls := not (empty .Values.tls.secret) -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "ortserve.name" . | quote }}
  labels:
    {{- include "ortserve.labels" . | nindent 4 }}
  {{- include "ortserve.given" (list 2 (pick .Values.service "annotations")) }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "ortserve.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http, appProtocol: {{ ternary "https" "http" $tls }}}
    - {name: grpc, port: 8081, targetPort: grpc, appProtocol: {{ ternary "https" "kubernetes.io/h2c" $tls }}}
---
# The metrics port asks for no key, so it stays off the Service that may be public.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "ortserve.name" . }}-metrics
  labels:
    {{- include "ortserve.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    {{- include "ortserve.labels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8082, targetPort: metrics}
{{- end }}
