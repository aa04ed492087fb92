{{- if eq .Values.platform "seldon-core-2" }}
{{- /* Only the agent may load models, and it passes each caller's Host on. */}}
{{- $args := list "--skip-startup-load" "--host=127.0.0.1" "--allow-host=*" "--metrics-host=0.0.0.0"
  "--http-port=9000" "--grpc-port=9500" "--grpc-stream-format=mlserver" }}
{{- /* Unlike an argument, this folder may appear after the start. */}}
{{- $env := list (dict "name" "MLSERVER_MODELS_DIR" "value" "/mnt/agent/models") }}
{{- $mounts := list (dict "name" "models" "mountPath" "/mnt/agent" "readOnly" true) -}}
apiVersion: mlops.seldon.io/v1alpha1
kind: ServerConfig
metadata:
  name: {{ include "ortserve.name" . | quote }}
  {{- include "ortserve.given" (list 2 (dict "namespace" .Values.seldon.operatorNamespace)) }}
spec:
  volumeClaimTemplates:
    - name: models
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ .Values.seldon.storage }}}
  podSpec:
    serviceAccountName: {{ .Values.serviceAccountName | default "seldon-server" | quote }}
    # The agent first has 90 seconds to move the pod's models elsewhere.
    terminationGracePeriodSeconds: {{ include "ortserve.graceSeconds" . | add 90 }}
    {{- include "ortserve.placement" (list 4 .) }}
    securityContext:
      {{- include "ortserve.podSecurityContext" . | nindent 6 }}
    volumes:
      {{- include "ortserve.volumes" . | nindent 6 }}
      - {name: agent-config, configMap: {name: seldon-agent}}
      - {name: tracing-config, configMap: {name: seldon-tracing}}
    containers:
      - name: ortserve
        {{- include "ortserve.container" (dict "root" . "args" $args "env" $env "mounts" $mounts "probePort" "server-metrics") | nindent 8 }}
        ports:
          - {name: server-http, containerPort: 9000}
          - {name: server-grpc, containerPort: 9500}
          - {name: server-metrics, containerPort: 8082}
        # This returns once the agent has moved the pod's models elsewhere.
        lifecycle:
          preStop:
            httpGet: {path: /terminate, port: 9007}

      - name: agent
        image: {{ quote .Values.seldon.agentImage }}
        command: [/bin/agent, --tracing-config-path=/mnt/tracing/tracing.json]
        env:
          # The type decides how the agent lays a model's files out.
          - {name: SELDON_SERVER_TYPE, value: {{ .Values.seldon.serverType }}}
          - {name: SELDON_SERVER_CAPABILITIES, value: {{ join "," .Values.seldon.capabilities | quote }}}
          - {name: SELDON_SERVER_HTTP_PORT, value: "9000"}
          - {name: SELDON_SERVER_GRPC_PORT, value: "9500"}
          - {name: SELDON_REVERSE_PROXY_HTTP_PORT, value: "9001"}
          - {name: SELDON_REVERSE_PROXY_GRPC_PORT, value: "9501"}
          - {name: SELDON_METRICS_PORT, value: "9006"}
          - {name: SELDON_DRAINER_PORT, value: "9007"}
          - {name: SELDON_READINESS_PORT, value: "9008"}
          - {name: SELDON_SCHEDULER_HOST, value: seldon-scheduler}
          - {name: SELDON_SCHEDULER_PORT, value: "9005"}
          - {name: SELDON_SCHEDULER_TLS_PORT, value: "9055"}
          - {name: SELDON_ENVOY_HOST, value: seldon-mesh}
          - {name: SELDON_ENVOY_PORT, value: "80"}
          - {name: SELDON_LOG_LEVEL, value: warn}
          - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          - {name: MEMORY_REQUEST, valueFrom: {resourceFieldRef: {containerName: ortserve, resource: requests.memory}}}
        ports:
          - {name: http, containerPort: 9001}
          - {name: grpc, containerPort: 9501}
          - {name: metrics, containerPort: 9006}
        readinessProbe:
          httpGet: {path: /ready, port: 9008}
          periodSeconds: 5
        lifecycle:
          preStop:
            httpGet: {path: /terminate, port: 9007}
        resources:
          requests: {cpu: 250m, memory: 512Mi}
        securityContext:
          {{- include "ortserve.restricted" . | nindent 10 }}
        volumeMounts:
          - {name: models, mountPath: /mnt/agent}
          - {name: agent-config, mountPath: /mnt/config}
          - {name: tracing-config, mountPath: /mnt/tracing}

      - name: rclone
        image: {{ quote .Values.seldon.rcloneImage }}
        command: [rclone, rcd, --rc-no-auth, "--rc-addr=127.0.0.1:5572", --config=/rclone/rclone.conf]
        readinessProbe:
          exec: {command: [rclone, rc, "--url=http://127.0.0.1:5572", rc/noop]}
          periodSeconds: 5
          timeoutSeconds: 5
        lifecycle:
          preStop:
            httpGet: {path: /terminate, port: 9007}
        resources:
          requests: {cpu: 100m, memory: 256Mi}
        securityContext:
          {{- include "ortserve.restricted" . | nindent 10 }}
        volumeMounts:
          - {name: models, mountPath: /mnt/agent}
{{- end }}
