# Apply this in the namespace of your Models.
# Written from deploy/helm/ortserve, whose values can change more than this file shows.
apiVersion: mlops.seldon.io/v1alpha1
kind: Server
metadata:
  name: "ortserve"
  labels:
    app.kubernetes.io/instance: ortserve
    app.kubernetes.io/name: ortserve
spec:
  serverConfig: "ortserve"
  replicas: 1
