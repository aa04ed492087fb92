# Point storageUri at a model's folder. Seldon needs a model-settings.json
# there, which may hold just {}.
apiVersion: mlops.seldon.io/v1alpha1
kind: Model
metadata:
  name: smol
spec:
  storageUri: s3://models/smol
  requirements: [ortserve]
  memory: 1Gi
  parameters:
    - {name: task, value: text-generation}
