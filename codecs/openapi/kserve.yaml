routes:
  "POST /v1/models/{name}:predict": &predict {summary: Run a model of any kind, request: PredictRequest, reply: Predictions, error: Error}
  "POST /v1/models/{name}/versions/{version}:predict": *predict
  "POST /v1/models/{name}:explain": {summary: "Answer 501, since this server explains no predictions", error: Error}

schemas:
  PredictRequest:
    type: object
    oneOf: [{required: [instances]}, {required: [inputs]}]
    properties:
      instances: {type: array, description: "Texts, or rows of the model's inputs."}
      inputs: {description: "Each input's whole tensor, by name. The only input needs no name."}
      signature_name: {const: serving_default}
      parameters: {$ref: "#/components/schemas/RequestParameters"}
  Predictions:
    type: object
    properties:
      predictions: {description: "One for each instance, or a handler's value."}
      outputs: {description: "The whole tensors for a body with inputs, or a tagger's offsets."}
