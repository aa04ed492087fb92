# A misspelt value, or one that the platform cannot use, stops the installation.

# What to install:
#   deployment     a Deployment and a Service
#   kserve         a runtime for InferenceServices
#   seldon-core-1  a SeldonDeployment of one model
#   seldon-core-2  a ServerConfig and a Server, for Models
platform: deployment

# The name of every object, if not the release's.
fullnameOverride: ""

# cpu or cuda. With cuda, a pod asks for one GPU and fails if it cannot use it.
device: cpu

image:
  # No image is published, so build one and push it to your own registry.
  repository: ortserve
  # The default is the device's name.
  tag: ""
  # sha256:..., in place of the tag.
  digest: ""
  pullPolicy: ""
  # Names of Secrets.
  pullSecrets: []

# Each model's name, and its Hub id or its path under /mnt/models. Seldon Core 1
# takes one model, which may also be a URI for its own initializer, such as s3://...
# KServe and Seldon Core 2 take their models from resources of their own.
models: {}
#  smol: HuggingFaceTB/SmolLM2-135M-Instruct

# A volume to mount at /mnt/models, read-only. With no `models`, all of it is served.
modelVolume: {}
#  persistentVolumeClaim: {claimName: models}

# More flags for `ortserve serve`, which win over the chart's.
args: []
# These three are written as in a pod.
env: []
volumes: []
volumeMounts: []

# Each Secret must exist in the namespace of the pods.
apiKey:
  # Callers must send one of the keys in this Secret, which has one on each line.
  secret: ""
  key: api-key
hubToken:
  # For private and gated models that ortserve itself downloads.
  secret: ""
  key: token
tls:
  # A Secret of the type kubernetes.io/tls, for REST and gRPC. Only for a deployment.
  secret: ""

# The server takes its threads and its memory budget from the limits.
# The default is 2 CPUs and 4Gi, or with cuda 4 CPUs and 16Gi.
resources: {}

# /cache holds downloads and converted models. The default is an emptyDir.
cache:
  # Any other volume, written as in a pod.
  volume: {}
  # Or a claim that the chart makes, if it has a size. Only for a deployment.
  claim:
    size: ""
    storageClassName: ""
    # Several replicas need ReadWriteMany.
    accessMode: ReadWriteOnce

# The server is live while it loads its models, so it needs no startup probe.
probes:
  readiness: {periodSeconds: 2}
  liveness: {timeoutSeconds: 5}

# A stopping pod serves on for the delay, and then gives its calls the timeout to
# finish. Its grace period is their sum and 3 seconds more. A KServe runtime cannot
# set that, so above 30 give each predictor a terminationGracePeriodSeconds.
drain:
  delaySeconds: 5
  timeoutSeconds: 22

podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}

# On KServe, each InferenceService sets these for itself.
replicas: 1
serviceAccountName: ""
priorityClassName: ""
runtimeClassName: ""
topologySpreadConstraints: []
# It replaces the default, whose fsGroup OpenShift refuses.
podSecurityContext: {}

# Only for a deployment.
service:
  type: ClusterIP
  annotations: {}
# The default starts each new pod before it stops an old one, which takes a spare GPU with cuda.
strategy: {}

monitoring:
  # A ServiceMonitor for a deployment, and otherwise a PodMonitor.
  scrape: false
  interval: 15s
  # The next two cover every server that Prometheus scrapes, so turn them on in one release.
  # A PrometheusRule.
  alerts: false
  # A ConfigMap with the label that Grafana's sidecar looks for.
  dashboard: false
  # Labels by which your Prometheus selects monitors and rules, such as `release`.
  labels: {}

# A ScaledObject, in place of `replicas`. Only for a deployment.
keda:
  enabled: false
  # Such as http://prometheus-operated.monitoring.svc:9090
  prometheusURL: ""
  minReplicas: 1
  maxReplicas: 8
  # Replicas are added while the average one has more than either of these.
  queueDepth: 4
  requestsInFlight: 12
  # The labels of this release's series, such as job="smol". The default needs monitoring.scrape.
  selector: ""

kserve:
  # Answer as KServe's Hugging Face runtime does, for services that move from it.
  huggingface: false
  # A ServingRuntime in the release's namespace, in place of a ClusterServingRuntime.
  namespaced: false
  # Above 0, KServe gives this runtime the services that name none, unless another's is higher.
  priority: 0

seldon:
  # Core 1: put Seldon's executor before the model. Pod Security `restricted` refuses it.
  executor: false
  # Core 2: where the ServerConfig goes, if the operator is not in the release's namespace.
  operatorNamespace: ""
  # Core 2: give these the tag of your installation.
  agentImage: seldonio/seldon-agent:2.10.2
  rcloneImage: seldonio/seldon-rclone:2.10.2
  # Core 2: how the agent lays a model's files out, mlserver or triton.
  serverType: mlserver
  # Core 2: what a Model's `requirements` may name.
  capabilities: [ortserve, onnx, huggingface]
  # Core 2: each replica's room for models.
  storage: 10Gi
