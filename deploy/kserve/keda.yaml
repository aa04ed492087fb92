# KEDA adds replicas as the queue grows. Point serverAddress at your Prometheus.
# Change the namespace in all three places: without it, the queries would count
# every model of this name in the cluster. The label is your scrape job's.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: smol-scaled
  namespace: default
  annotations:
    serving.kserve.io/deploymentMode: Standard
    serving.kserve.io/enable-prometheus-scraping: "true"
    serving.kserve.io/autoscalerClass: keda
spec:
  predictor:
    # Pod Security `restricted` asks this of KServe's storage initializer.
    securityContext:
      seccompProfile: {type: RuntimeDefault}
    minReplicas: 1
    maxReplicas: 8
    autoScaling:
      metrics:
        - type: External
          external:
            metric:
              backend: prometheus
              serverAddress: http://prometheus.monitoring.svc:9090
              query: sum(ortserve_queue_depth{namespace="default",model_name="smol-scaled"})
            target: {type: Value, value: "4"}
        # An empty queue alone would take away the replicas that keep it empty.
        - type: External
          external:
            metric:
              backend: prometheus
              serverAddress: http://prometheus.monitoring.svc:9090
              query: sum(vllm:num_requests_running{namespace="default",model_name="smol-scaled"})
            target: {type: Value, value: "12"}
    model:
      runtime: ortserve
      modelFormat: {name: huggingface}
      protocolVersion: v2
      storageUri: hf://HuggingFaceTB/SmolLM2-135M-Instruct
      args: [--max-sequences=16]
