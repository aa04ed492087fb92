# An ONNX model. The claim named models holds iris/model.onnx.
# Written from deploy/helm/ortserve, whose values can change more than this file shows.
apiVersion: machinelearning.seldon.io/v1
kind: SeldonDeployment
metadata:
  name: "iris"
spec:
  protocol: v2
  predictors:
    - name: default
      replicas: 2
      labels:
        app.kubernetes.io/instance: iris
        app.kubernetes.io/name: ortserve
      annotations:
        seldon.io/no-engine: "true"
      graph:
        # The model's name, which must also be the container's.
        name: "iris"
        type: MODEL
      componentSpecs:
        - spec:
            terminationGracePeriodSeconds: 38
            securityContext:
              fsGroup: 65532
              fsGroupChangePolicy: OnRootMismatch
              runAsNonRoot: true
              seccompProfile:
                type: RuntimeDefault
            containers:
              - name: "iris"
                image: "ortserve:cpu"
                args:
                - serve
                - iris=/mnt/models/iris
                - --disable-load-api
                - --device=cpu
                - --log-format=json
                - --drain-delay=10s
                - --drain-timeout=25s
                readinessProbe:
                  httpGet: {path: /v2/health/ready, port: http}
                  periodSeconds: 2
                livenessProbe:
                  httpGet: {path: /v2/health/live, port: http}
                  timeoutSeconds: 5
                resources:
                  limits:
                    cpu: "1"
                    memory: 1Gi
                  requests:
                    cpu: "1"
                    memory: 1Gi
                securityContext:
                  runAsNonRoot: true
                  allowPrivilegeEscalation: false
                  capabilities: {drop: [ALL]}
                  seccompProfile: {type: RuntimeDefault}
                  readOnlyRootFilesystem: true
                volumeMounts:
                - mountPath: /cache
                  name: ortserve-cache
                - mountPath: /mnt/models
                  name: ortserve-models
                  readOnly: true
                # Seldon passes these on as MLSERVER_* variables.
                ports:
                  - {name: http, containerPort: 9000, protocol: TCP}
                  - {name: grpc, containerPort: 9500, protocol: TCP}
                  - {name: metrics, containerPort: 6000, protocol: TCP}
                # Without this, Seldon adds a preStop hook that needs a shell.
                lifecycle: {}
            volumes:
              - emptyDir: {}
                name: ortserve-cache
              - name: ortserve-models
                persistentVolumeClaim:
                  claimName: models
                  readOnly: true
