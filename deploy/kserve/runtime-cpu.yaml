# ONNX and Hugging Face models on the CPU.
apiVersion: serving.kserve.io/v1alpha1
kind: ClusterServingRuntime
metadata:
  name: ortserve
spec:
  annotations:
    prometheus.kserve.io/port: "8082"
    prometheus.kserve.io/path: /metrics
  # An InferenceService names this runtime, so installing it moves no other model.
  supportedModelFormats:
    - {name: onnx, version: "1", autoSelect: false}
    - {name: huggingface, version: "1", autoSelect: false}
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      image: ortserve:cpu
      args:
        - serve
        - --model_name={{.Name}}
        - --model_dir=/mnt/models
        - --http_port=8080
        - --grpc_port=8081
        - --device=cpu
        - --disable-load-api
        - --log-format=json
        # Together these stay within the pod's 30 seconds of grace.
        - --drain-delay=5s
        - --drain-timeout=22s
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        timeoutSeconds: 5
      resources:
        requests: {cpu: "2", memory: 4Gi}
        limits: {cpu: "2", memory: 4Gi}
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
