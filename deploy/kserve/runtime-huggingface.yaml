# Answers as KServe's Hugging Face runtime does, on the CPU.
# Written from deploy/helm/ortserve, whose values can change more than this file shows.
apiVersion: serving.kserve.io/v1alpha1
kind: ClusterServingRuntime
metadata:
  name: "ortserve-huggingface"
spec:
  labels:
    app.kubernetes.io/instance: ortserve-huggingface
    app.kubernetes.io/name: ortserve
  annotations:
    prometheus.kserve.io/path: /metrics
    prometheus.kserve.io/port: "8082"
  supportedModelFormats:
    - {name: huggingface, version: "1", autoSelect: false}
  protocolVersions: [v2, grpc-v2, v1]
  containers:
    - name: kserve-container
      image: "ortserve:cpu"
      args:
      - serve
      - --model_name={{.Name}}
      - --model_dir=/mnt/models
      - --http_port=8080
      - --grpc_port=8081
      - --disable-load-api
      - --backend=auto
      - --device=cpu
      - --log-format=json
      - --drain-delay=5s
      - --drain-timeout=22s
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        timeoutSeconds: 5
      resources:
        limits:
          cpu: "2"
          memory: 4Gi
        requests:
          cpu: "1"
          memory: 2Gi
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /cache
        name: ortserve-cache
  volumes:
    - emptyDir: {}
      name: ortserve-cache
