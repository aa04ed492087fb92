routes:
  POST /v1/chat/completions: {summary: Answer a chat, request: ChatRequest, reply: ChatCompletion, event: ChatEvent, error: OpenAIError}
  POST /v1/completions: {summary: Continue texts, request: CompletionRequest, reply: Completion, event: CompletionEvent, error: OpenAIError}
  POST /v1/embeddings: {summary: Embed texts, request: EmbeddingsRequest, reply: Embeddings, error: OpenAIError}
  POST /v1/rerank: &rerank {summary: "Rank documents for a query, as Cohere, Jina and vLLM do", request: RerankRequest, reply: Ranking, error: OpenAIError}
  POST /v2/rerank: *rerank
  POST /detokenize: {summary: Spell out token ids, request: DetokenizeRequest, reply: Detokenized, error: OpenAIError}
  GET /v1/parameters: {summary: "List the parameters of a model's task, with its defaults", reply: ParameterList, error: OpenAIError}
  GET /v1/models: {summary: List the models, reply: OpenAIModels, error: OpenAIError}
  GET /v1/models/{id:.+}: {summary: "Describe a model, and check that it is ready", reply: OpenAIModel, error: OpenAIError}
  POST /v1/load_lora_adapter: {summary: Load a LoRA adapter, request: AdapterRequest, text: true, error: OpenAIError}
  POST /v1/unload_lora_adapter: {summary: Unload a LoRA adapter, request: AdapterRequest, text: true, error: OpenAIError}

schemas:
  ModelName: {type: string, description: "A served name, NAME@VERSION, or the Hub id or path that a model came from."}
  ParameterList:
    type: object
    required: [object, data, chat]
    properties:
      object: {const: list}
      data:
        type: array
        items:
          type: object
          required: [name, description, schema]
          properties: {name: {type: string}, description: {type: string}, schema: {type: object, additionalProperties: true}, default: {}}
      chat: {type: boolean, description: Whether the model has a chat template.}
      mask_token: {type: string}
  OpenAIError:
    type: object
    required: [error]
    properties: {error: {$ref: "#/components/schemas/OpenAIProblem"}}
  OpenAIProblem:
    type: object
    required: [message, type, param, code]
    properties: {message: {type: string}, type: {type: string}, param: {type: [string, "null"]}, code: {type: [string, "null"]}}
  EndOfStream: {const: "[DONE]", description: "The last event, which is this text and not JSON."}
  StreamOptions:
    type: object
    properties: {include_usage: {type: boolean, description: Adds a last chunk that has the usage.}}
  ResponseFormat:
    type: object
    properties:
      type: {enum: [text, json_object, json_schema, json, regex]}
      json_schema: {type: object, properties: {name: {type: string}, schema: {type: object}}}
      value: {description: TGI's place for a schema or a regular expression.}
  OpenAIUsage:
    type: [object, "null"]
    required: [prompt_tokens, total_tokens]
    properties:
      prompt_tokens: {type: integer}
      completion_tokens: {type: integer}
      total_tokens: {type: integer}
      prompt_tokens_details: {type: object, properties: {cached_tokens: {type: integer}}}
  OpenAIFinishReason: {enum: [stop, length, tool_calls, null]}

  ChatRequest:
    type: object
    allOf: [{$ref: "#/components/schemas/RequestParameters"}]
    required: [messages]
    properties:
      model: {$ref: "#/components/schemas/ModelName"}
      messages: {type: array, items: {$ref: "#/components/schemas/ChatMessage"}}
      stream: {type: boolean}
      stream_options: {$ref: "#/components/schemas/StreamOptions"}
      response_format: {$ref: "#/components/schemas/ResponseFormat"}
      logprobs: {type: boolean}
      top_logprobs: {type: integer, minimum: 0, maximum: 20}
  ChatMessage:
    type: object
    properties:
      role: {type: string}
      content:
        type: [string, array, "null"]
        items: {type: object, properties: {type: {enum: [text, refusal]}, text: {type: string}, refusal: {type: string}}}
      reasoning: {type: string}
      reasoning_content: {type: string, description: The same as reasoning.}
      tool_call_id: {type: string, description: The call that a message of the role tool answers.}
      tool_calls:
        type: array
        items:
          type: object
          properties:
            index: {type: integer, description: "In a stream, the call that this is a piece of."}
            id: {type: string}
            type: {const: function}
            function: {type: object, properties: {name: {type: string}, arguments: {type: string, description: JSON text.}}}
  ChatCompletion:
    type: object
    required: [id, object, created, model, choices]
    properties:
      id: {type: string}
      object: {enum: [chat.completion, chat.completion.chunk]}
      created: {type: integer}
      model: {type: string}
      model_version: {type: string}
      system_fingerprint: {type: string}
      usage: {$ref: "#/components/schemas/OpenAIUsage"}
      choices:
        type: array
        items:
          type: object
          properties:
            index: {type: integer}
            message: {$ref: "#/components/schemas/ChatMessage"}
            delta: {$ref: "#/components/schemas/ChatMessage"}
            finish_reason: {$ref: "#/components/schemas/OpenAIFinishReason"}
            logprobs: {type: [object, "null"], properties: {content: {type: array, items: {$ref: "#/components/schemas/ChatToken"}}}}
  ChatToken:
    type: object
    required: [token, logprob, bytes]
    properties:
      token: {type: string}
      logprob: {type: number}
      bytes: {type: array, items: {type: integer}}
      top_logprobs: {type: array, items: {$ref: "#/components/schemas/ChatToken"}}
  ChatEvent:
    anyOf: [{$ref: "#/components/schemas/ChatCompletion"}, {$ref: "#/components/schemas/OpenAIError"}, {$ref: "#/components/schemas/EndOfStream"}]

  TextsOrTokenIDs:
    description: A text, a list of token ids, or a list of either.
    type: [string, array]
    items: {type: [string, integer, array], items: {type: integer}}
  CompletionRequest:
    type: object
    allOf: [{$ref: "#/components/schemas/RequestParameters"}]
    required: [prompt]
    properties:
      model: {$ref: "#/components/schemas/ModelName"}
      prompt: {$ref: "#/components/schemas/TextsOrTokenIDs"}
      stream: {type: boolean}
      stream_options: {$ref: "#/components/schemas/StreamOptions"}
      response_format: {$ref: "#/components/schemas/ResponseFormat"}
      logprobs: {type: integer, minimum: 0, maximum: 20}
  Completion:
    type: object
    required: [id, object, created, model, choices]
    properties:
      id: {type: string}
      object: {const: text_completion}
      created: {type: integer}
      model: {type: string}
      model_version: {type: string}
      system_fingerprint: {type: string}
      usage: {$ref: "#/components/schemas/OpenAIUsage"}
      choices:
        type: array
        items:
          type: object
          properties:
            index: {type: integer}
            text: {type: string}
            finish_reason: {$ref: "#/components/schemas/OpenAIFinishReason"}
            logprobs:
              type: [object, "null"]
              properties:
                tokens: {type: array, items: {type: string}}
                token_logprobs: {type: array, items: {type: [number, "null"]}}
                top_logprobs: {type: array, items: {type: [object, "null"], additionalProperties: {type: number}}}
                text_offset: {type: array, items: {type: integer}}
  CompletionEvent:
    anyOf: [{$ref: "#/components/schemas/Completion"}, {$ref: "#/components/schemas/OpenAIError"}, {$ref: "#/components/schemas/EndOfStream"}]

  EmbeddingsRequest:
    type: object
    allOf: [{$ref: "#/components/schemas/RequestParameters"}]
    required: [input]
    properties:
      model: {$ref: "#/components/schemas/ModelName"}
      input: {$ref: "#/components/schemas/TextsOrTokenIDs"}
      encoding_format: {enum: [float, base64]}
  Embeddings:
    type: object
    required: [object, data, model, usage]
    properties:
      object: {const: list}
      model: {type: string}
      model_version: {type: string}
      usage: {$ref: "#/components/schemas/OpenAIUsage"}
      data:
        type: array
        items:
          type: object
          properties: {object: {const: embedding}, index: {type: integer}, embedding: {type: [array, string], items: {type: number}}}

  RerankRequest:
    type: object
    required: [query, documents]
    additionalProperties: {description: Any of RequestParameters.}
    properties:
      model: {$ref: "#/components/schemas/ModelName"}
      query: {type: string}
      documents: {type: array, items: {type: [string, object]}}
      top_n: {type: integer, minimum: 0, description: Unset or 0 returns all.}
      return_documents: {type: boolean}
      rank_fields: {type: array, maxItems: 1, items: {type: string}, description: "The member that holds an object's text, unless that is text."}
  Ranking:
    type: object
    required: [results]
    properties:
      id: {type: string}
      model: {type: string}
      model_version: {type: string}
      usage: {$ref: "#/components/schemas/OpenAIUsage"}
      meta: {type: object, properties: {tokens: {type: object, properties: {input_tokens: {type: integer}}}}}
      results:
        description: Best first.
        type: array
        items: {type: object, required: [index, relevance_score], properties: {index: {type: integer}, relevance_score: {type: number}, document: {type: object}}}

  TokenizeRequest:
    description: vLLM's body, with a prompt or with a chat and its options.
    type: object
    anyOf: [{required: [prompt]}, {required: [messages]}]
    properties:
      model: {$ref: "#/components/schemas/ModelName"}
      prompt: {type: string}
      messages: {type: array, items: {$ref: "#/components/schemas/ChatMessage"}}
      add_special_tokens: {type: boolean}
      return_token_strs: {type: boolean}
  Tokenized:
    type: object
    required: [count, tokens]
    properties:
      count: {type: integer}
      max_model_len: {type: integer}
      tokens: {type: array, items: {type: integer}}
      token_strs: {type: [array, "null"], items: {type: string}}
  DetokenizeRequest:
    type: object
    required: [tokens]
    properties: {model: {$ref: "#/components/schemas/ModelName"}, tokens: {type: array, items: {type: integer}}}
  Detokenized:
    type: object
    required: [prompt]
    properties: {prompt: {type: string}}

  OpenAIModels:
    type: object
    required: [object, data, models]
    properties:
      object: {const: list}
      data: {type: array, items: {$ref: "#/components/schemas/OpenAIModel"}}
      models: {type: array, items: {type: string}, description: "KServe's list, which also has the models that read no text."}
  OpenAIModel:
    type: object
    properties:
      id: {type: string}
      object: {const: model}
      created: {type: integer}
      owned_by: {type: string}
      max_model_len: {type: integer}
      model_version: {type: string}
      versions: {type: array, items: {type: string}}
      root: {type: string, description: Where an adapter came from.}
      parent: {type: string, description: An adapter's base model.}
      name: {type: string}
      ready: {type: boolean}
  AdapterRequest:
    type: object
    required: [lora_name]
    properties:
      lora_name: {type: string}
      lora_path: {type: string, description: The path or Hub id to load.}
      load_inplace: {type: boolean, description: Replaces an adapter that has the name.}
