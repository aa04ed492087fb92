{{- if eq .Values.platform "deployment" }}
{{- $sources := list }}
{{- range $name, $source := .Values.models }}{{ $sources = append $sources (print $name "=" $source) }}{{ end }}
{{- $claim := .Values.cache.claim -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "ortserve.name" . | quote }}
  labels:
    {{- include "ortserve.labels" . | nindent 4 }}
spec:
  {{- if not .Values.keda.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  # A new pod downloads and converts its models before it is ready.
  progressDeadlineSeconds: 1800
  strategy:
    {{- if .Values.strategy }}
    {{- toYaml .Values.strategy | nindent 4 }}
    {{- else if and $claim.size (ne $claim.accessMode "ReadWriteMany") }}
    # A new pod cannot mount the claim until the old one lets it go.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "ortserve.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "ortserve.podLabels" . | nindent 8 }}
      {{- include "ortserve.given" (list 6 (dict "annotations" .Values.podAnnotations)) }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ include "ortserve.graceSeconds" . }}
      {{- include "ortserve.given" (list 6 (pick .Values "serviceAccountName")) }}
      {{- include "ortserve.placement" (list 6 .) }}
      securityContext:
        {{- include "ortserve.podSecurityContext" . | nindent 8 }}
      containers:
        - name: ortserve
          {{- include "ortserve.container" (dict "root" . "args" (append ($sources | default (list "/mnt/models")) "--disable-load-api") "probePort" "metrics") | nindent 10 }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 8081}
            - {name: metrics, containerPort: 8082}
      volumes:
        {{- include "ortserve.volumes" . | nindent 8 }}
{{- if $claim.size }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "ortserve.name" . | quote }}
  labels:
    {{- include "ortserve.labels" . | nindent 4 }}
spec:
  accessModes: [{{ $claim.accessMode }}]
  {{- include "ortserve.given" (list 2 (pick $claim "storageClassName")) }}
  resources:
    requests: {storage: {{ $claim.size }}}
{{- end }}
{{- if or .Values.keda.enabled (gt (int .Values.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "ortserve.name" . | quote }}
  labels:
    {{- include "ortserve.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "ortserve.labels" . | nindent 6 }}
{{- end }}
{{- end }}
