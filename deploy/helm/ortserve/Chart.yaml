apiVersion: v2
name: ortserve
description: Serves Hugging Face and ONNX models, as a Deployment or as a runtime of KServe or Seldon.
type: application
version: 0.1.0
