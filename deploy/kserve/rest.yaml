# A text model from the Hub, over REST.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: smol
  annotations:
    serving.kserve.io/deploymentMode: Standard
    serving.kserve.io/enable-prometheus-scraping: "true"
spec:
  predictor:
    # Pod Security `restricted` asks this of KServe's storage initializer.
    securityContext:
      seccompProfile: {type: RuntimeDefault}
    model:
      runtime: ortserve
      modelFormat: {name: huggingface}
      protocolVersion: v2
      storageUri: hf://HuggingFaceTB/SmolLM2-135M-Instruct
