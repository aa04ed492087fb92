# Apply this in the namespace of Seldon's operator. Give the two Seldon images the tag of your installation.
# Written from deploy/helm/ortserve, whose values can change more than this file shows.
apiVersion: mlops.seldon.io/v1alpha1
kind: ServerConfig
metadata:
  name: "ortserve"
spec:
  volumeClaimTemplates:
    - name: models
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
  podSpec:
    serviceAccountName: "seldon-server"
    # The agent first has 90 seconds to move the pod's models elsewhere.
    terminationGracePeriodSeconds: 120
    securityContext:
      fsGroup: 2000
      fsGroupChangePolicy: OnRootMismatch
      runAsNonRoot: true
      runAsUser: 1000
      seccompProfile:
        type: RuntimeDefault
    volumes:
      - emptyDir: {}
        name: ortserve-cache
      - {name: agent-config, configMap: {name: seldon-agent}}
      - {name: tracing-config, configMap: {name: seldon-tracing}}
    containers:
      - name: ortserve
        image: "ortserve:cpu"
        args:
        - serve
        - --skip-startup-load
        - --host=127.0.0.1
        - --allow-host=*
        - --metrics-host=0.0.0.0
        - --http-port=9000
        - --grpc-port=9500
        - --grpc-stream-format=mlserver
        - --device=cpu
        - --log-format=json
        - --drain-delay=5s
        - --drain-timeout=22s
        env:
        - name: MLSERVER_MODELS_DIR
          value: /mnt/agent/models
        readinessProbe:
          httpGet: {path: /v2/health/ready, port: server-metrics}
          periodSeconds: 2
        livenessProbe:
          httpGet: {path: /v2/health/live, port: server-metrics}
          timeoutSeconds: 5
        resources:
          limits:
            cpu: "2"
            memory: 4Gi
          requests:
            cpu: "2"
            memory: 4Gi
        securityContext:
          runAsNonRoot: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /mnt/agent
          name: models
          readOnly: true
        - mountPath: /cache
          name: ortserve-cache
        ports:
          - {name: server-http, containerPort: 9000}
          - {name: server-grpc, containerPort: 9500}
          - {name: server-metrics, containerPort: 8082}
        # This returns once the agent has moved the pod's models elsewhere.
        lifecycle:
          preStop:
            httpGet: {path: /terminate, port: 9007}

      - name: agent
        image: "seldonio/seldon-agent:2.10.2"
        command: [/bin/agent, --tracing-config-path=/mnt/tracing/tracing.json]
        env:
          # The type decides how the agent lays a model's files out.
          - {name: SELDON_SERVER_TYPE, value: mlserver}
          - {name: SELDON_SERVER_CAPABILITIES, value: "ortserve,onnx,huggingface"}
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
          runAsNonRoot: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
          - {name: models, mountPath: /mnt/agent}
          - {name: agent-config, mountPath: /mnt/config}
          - {name: tracing-config, mountPath: /mnt/tracing}

      - name: rclone
        image: "seldonio/seldon-rclone:2.10.2"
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
          runAsNonRoot: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
          - {name: models, mountPath: /mnt/agent}
