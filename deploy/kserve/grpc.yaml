# An ONNX model over gRPC. The claim named models holds iris/model.onnx.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
  annotations:
    serving.kserve.io/deploymentMode: Standard
    serving.kserve.io/enable-prometheus-scraping: "true"
spec:
  predictor:
    model:
      runtime: ortserve
      modelFormat: {name: onnx}
      protocolVersion: grpc-v2
      storageUri: pvc://models/iris
      ports:
        - {name: h2c, containerPort: 8081, protocol: TCP}
