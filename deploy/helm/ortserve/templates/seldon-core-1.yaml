{{- if eq .Values.platform "seldon-core-1" }}
{{- range $model, $source := .Values.models }}
{{- $isURI := contains "://" $source }}
{{- $args := list (print $model "=" (ternary "/mnt/models" $source $isURI)) "--disable-load-api" -}}
apiVersion: machinelearning.seldon.io/v1
kind: SeldonDeployment
metadata:
  name: {{ include "ortserve.name" $ | quote }}
spec:
  protocol: v2
  predictors:
    - name: default
      replicas: {{ $.Values.replicas }}
      labels:
        {{- include "ortserve.podLabels" $ | nindent 8 }}
      annotations:
        {{- merge (dict "seldon.io/no-engine" (not $.Values.seldon.executor | toString)) $.Values.podAnnotations | toYaml | nindent 8 }}
      graph:
        # The model's name, which must also be the container's.
        name: {{ quote $model }}
        type: MODEL
        {{- if $isURI }}
        modelUri: {{ quote $source }}
        {{- end }}
      componentSpecs:
        - spec:
            terminationGracePeriodSeconds: {{ include "ortserve.graceSeconds" $ }}
            {{- include "ortserve.given" (list 12 (pick $.Values "serviceAccountName")) }}
            {{- include "ortserve.placement" (list 12 $) }}
            securityContext:
              {{- include "ortserve.podSecurityContext" $ | nindent 14 }}
            containers:
              - name: {{ quote $model }}
                {{- include "ortserve.container" (dict "root" $ "args" $args "probePort" "http") | nindent 16 }}
                # Seldon passes these on as MLSERVER_* variables.
                ports:
                  - {name: http, containerPort: 9000, protocol: TCP}
                  - {name: grpc, containerPort: 9500, protocol: TCP}
                  - {name: metrics, containerPort: 6000, protocol: TCP}
                # Without this, Seldon adds a preStop hook that needs a shell.
                lifecycle: {}
            volumes:
              {{- include "ortserve.volumes" $ | nindent 14 }}
{{- end }}
{{- end }}
