apiVersion: mlops.seldon.io/v1alpha1
kind: Server
metadata:
  name: ortserve
spec:
  serverConfig: ortserve
  replicas: 1
