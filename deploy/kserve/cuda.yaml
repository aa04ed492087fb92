# A text model on a GPU, with an API key from the secret named ortserve.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: smol-cuda
  annotations:
    serving.kserve.io/deploymentMode: Standard
    serving.kserve.io/enable-prometheus-scraping: "true"
spec:
  predictor:
    # Pod Security `restricted` asks this of KServe's storage initializer.
    securityContext:
      seccompProfile: {type: RuntimeDefault}
    model:
      runtime: ortserve-cuda
      modelFormat: {name: huggingface}
      protocolVersion: v2
      storageUri: hf://HuggingFaceTB/SmolLM2-135M-Instruct
      args: [--max-context=4096]
      env:
        - name: ORTSERVE_API_KEY
          valueFrom:
            secretKeyRef: {name: ortserve, key: api-key}
