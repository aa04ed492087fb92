# A service with the arguments of KServe's Hugging Face runtime, on the runtime that stands in for it.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: smol-moved
  annotations:
    serving.kserve.io/deploymentMode: Standard
spec:
  predictor:
    # Pod Security `restricted` asks this of KServe's storage initializer.
    securityContext:
      seccompProfile: {type: RuntimeDefault}
    model:
      runtime: ortserve-huggingface
      modelFormat: {name: huggingface}
      storageUri: hf://HuggingFaceTB/SmolLM2-135M-Instruct
      args: [--backend=huggingface, --max_model_len=1024]
