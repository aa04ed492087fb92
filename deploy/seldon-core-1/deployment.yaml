# Seldon Core 1 downloads modelUri, and passes the name and ports as MLSERVER_* variables.
apiVersion: machinelearning.seldon.io/v1
kind: SeldonDeployment
metadata:
  name: iris
spec:
  protocol: v2
  predictors:
    - name: default
      replicas: 2
      graph:
        # The model's name, which must also be the container's.
        name: iris
        type: MODEL
        modelUri: pvc://models/iris
      componentSpecs:
        - spec:
            terminationGracePeriodSeconds: 40
            containers:
              - name: iris
                image: ortserve:cpu
                args: [serve, --disable-load-api, --log-format=json, --drain-delay=10s, --drain-timeout=25s]
                ports:
                  - {name: http, containerPort: 9000, protocol: TCP}
                  - {name: grpc, containerPort: 9500, protocol: TCP}
                  - {name: metrics, containerPort: 6000, protocol: TCP}
                readinessProbe:
                  httpGet: {path: /v2/health/ready, port: http}
                  periodSeconds: 2
                livenessProbe:
                  httpGet: {path: /v2/health/live, port: http}
                  timeoutSeconds: 5
                # Without this, Seldon adds a preStop hook that needs a shell.
                lifecycle: {}
                resources:
                  requests: {cpu: "1", memory: 1Gi}
                  limits: {cpu: "1", memory: 1Gi}
                securityContext:
                  runAsNonRoot: true
                  readOnlyRootFilesystem: true
                  allowPrivilegeEscalation: false
                  capabilities: {drop: [ALL]}
                  seccompProfile: {type: RuntimeDefault}
                volumeMounts:
                  - {name: ortserve-cache, mountPath: /cache}
            volumes:
              - name: ortserve-cache
                emptyDir: {}
