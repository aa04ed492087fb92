routes:
  POST /generate: {summary: Continue a text, request: TGIRequest, reply: TGIReply, error: TGIError}
  POST /generate_stream: {summary: "Continue a text, token by token", request: TGIRequest, event: TGIEvent, error: TGIError}
  POST /tokenize: {summary: "Split texts into tokens, as TGI or vLLM does", request: EitherTokenizeRequest, reply: EitherTokenized, error: EitherError}
  GET /info: {summary: Describe a model's task and limits, reply: TGIInfo, error: TGIError}
  GET /health: &health {summary: Check that the server is ready, text: true, error: TGIError}
  GET /ping: *health
  GET /: {summary: "Check that the server is ready, as KServe's V1 does", reply: Alive, text: true, error: TGIError}
  POST /: {summary: "Run a model's task, for InferenceClient", request: TaskRequest, reply: TaskReply, event: TGIEvent, error: TGIError}
  POST /predict: {summary: "Run a model's task, as the inference toolkit does", request: TaskRequest, reply: TaskReply, event: TGIEvent, error: TGIError}
  POST /embed: {summary: Embed texts, request: TEIEmbedRequest, reply: TEIEmbeddings, error: TGIError}
  POST /rerank: {summary: "Rank texts for a query, as TEI or Jina does", request: EitherRerankRequest, reply: EitherRanking, error: EitherError}

schemas:
  TGIError:
    type: object
    required: [error]
    properties: {error: {type: string}, error_type: {type: string}}
  TGIRequest:
    type: object
    required: [inputs]
    properties: {inputs: {type: string}, parameters: {$ref: "#/components/schemas/RequestParameters"}}
  TGIToken:
    type: object
    required: [id, text, logprob]
    properties: {id: {type: integer}, text: {type: string}, logprob: {type: [number, "null"]}, special: {type: boolean}}
  TGITokens: {type: array, items: {$ref: "#/components/schemas/TGIToken"}}
  TGIDetails:
    type: [object, "null"]
    properties:
      finish_reason: {enum: [length, eos_token, stop_sequence]}
      generated_tokens: {type: integer}
      seed: {type: [integer, "null"]}
      input_length: {type: integer}
      prefill: {$ref: "#/components/schemas/TGITokens"}
      tokens: {$ref: "#/components/schemas/TGITokens"}
      top_tokens: {type: array, items: {$ref: "#/components/schemas/TGITokens"}}
      best_of_sequences: {type: array, items: {$ref: "#/components/schemas/TGIDetails"}}
      generated_text: {type: string, description: The text of one of best_of_sequences.}
  TGIReply:
    type: object
    required: [generated_text]
    properties: {generated_text: {type: string}, details: {$ref: "#/components/schemas/TGIDetails"}}
  TGIEvent:
    anyOf:
      - {$ref: "#/components/schemas/TGIError"}
      - type: object
        required: [index, token]
        properties: {index: {type: integer}, token: {$ref: "#/components/schemas/TGIToken"}, top_tokens: {$ref: "#/components/schemas/TGITokens"}, generated_text: {type: [string, "null"]}, details: {$ref: "#/components/schemas/TGIDetails"}}
  TGITokenSpans:
    description: A list of texts, or an encoder, gives a list for each text.
    type: array
    items:
      anyOf:
        - {type: object, properties: {id: {type: integer}, text: {type: string}, start: {type: integer}, stop: {type: integer}, special: {type: boolean}}}
        - {$ref: "#/components/schemas/TGITokenSpans"}
  TGIInfo:
    type: object
    properties:
      model_id: {type: string}
      model_sha: {type: [string, "null"]}
      model_pipeline_tag: {type: string}
      max_concurrent_requests: {type: integer}
      max_best_of: {type: integer}
      max_stop_sequences: {type: integer}
      max_input_tokens: {type: integer}
      max_input_length: {type: integer}
      max_total_tokens: {type: integer}
      max_client_batch_size: {type: integer}
      validation_workers: {type: integer}
      router: {type: string}
      version: {type: string}
      sha: {type: [string, "null"]}
      docker_label: {type: [string, "null"]}
  Alive:
    type: object
    properties: {status: {const: alive}}

  TaskRequest:
    type: object
    properties:
      inputs: {description: "One input or a list of them, in the form of the model's task. A handler may do without."}
      parameters: {$ref: "#/components/schemas/RequestParameters"}
      stream: {type: boolean}
  TaskReply: {description: "What the task's pipeline in transformers returns, or a handler's value."}

  Texts: {type: [string, array], items: {type: string}}
  TEIEmbedRequest:
    type: object
    allOf: [{$ref: "#/components/schemas/RequestParameters"}]
    required: [inputs]
    properties: {inputs: {$ref: "#/components/schemas/Texts"}}
  TEIEmbeddings: {type: array, items: {type: array, items: {type: number}}}

  # Two APIs share each of these paths, and the body says which is meant.
  EitherError:
    anyOf: [{$ref: "#/components/schemas/TGIError"}, {$ref: "#/components/schemas/OpenAIError"}]
  EitherTokenizeRequest:
    anyOf:
      - {type: object, required: [inputs], properties: {inputs: {$ref: "#/components/schemas/Texts"}, add_special_tokens: {type: boolean}}}
      - {$ref: "#/components/schemas/TokenizeRequest"}
  EitherTokenized:
    anyOf: [{$ref: "#/components/schemas/TGITokenSpans"}, {$ref: "#/components/schemas/Tokenized"}]
  EitherRerankRequest:
    anyOf:
      - type: object
        allOf: [{$ref: "#/components/schemas/RequestParameters"}]
        required: [query, texts]
        properties: {query: {type: string}, texts: {type: array, items: {type: string}}}
      - {$ref: "#/components/schemas/RerankRequest"}
  EitherRanking:
    anyOf:
      - {type: array, items: {type: object, required: [index, score], properties: {index: {type: integer}, score: {type: number}, text: {type: string}}}}
      - {$ref: "#/components/schemas/Ranking"}
