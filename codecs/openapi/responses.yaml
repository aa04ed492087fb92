routes:
  POST /v1/responses: {summary: Answer a conversation with items, request: ResponseRequest, reply: Response, event: ResponseEvent, error: OpenAIError}
  POST /v1/responses/input_tokens: {summary: Count the tokens of a response's prompt, request: ResponseRequest, reply: ResponseInputTokens, error: OpenAIError}

schemas:
  ResponseRequest:
    description: The server keeps no state, so input has the whole conversation.
    type: object
    required: [input]
    additionalProperties: {description: Any of RequestParameters.}
    properties:
      model: {$ref: "#/components/schemas/ModelName"}
      instructions: {type: string}
      input: {type: [string, array], items: {$ref: "#/components/schemas/ResponseItem"}}
      max_output_tokens: {type: integer, minimum: 1}
      temperature: {type: number}
      top_p: {type: number}
      stream: {type: boolean}
      tools: {type: array, items: {$ref: "#/components/schemas/ResponseTool"}}
      tool_choice: {$ref: "#/components/schemas/ResponseToolChoice"}
      parallel_tool_calls: {type: boolean}
      text: {$ref: "#/components/schemas/ResponseText"}
      reasoning: {$ref: "#/components/schemas/ResponseReasoning"}
      metadata: {type: object, additionalProperties: {type: string}}
  ResponseTool:
    type: object
    required: [type, name]
    properties:
      type: {enum: [function, namespace]}
      name: {type: string}
      description: {type: [string, "null"]}
      parameters: {type: [object, "null"]}
      strict: {type: [boolean, "null"]}
      tools: {type: array, items: {$ref: "#/components/schemas/ResponseTool"}, description: A namespace's functions.}
  ResponseToolChoice:
    anyOf:
      - enum: [auto, none, required]
      - {type: object, properties: {type: {const: function}, name: {type: string}, namespace: {type: string}}}
      - {type: object, properties: {type: {const: allowed_tools}, mode: {enum: [auto, required]}, tools: {type: array, items: {type: object}}}}
  ResponseText:
    type: object
    properties:
      format: {type: object, properties: {type: {enum: [text, json_object, json_schema]}, name: {type: string}, schema: {type: object}, strict: {type: boolean}}}
  ResponseReasoning:
    type: [object, "null"]
    properties: {effort: {enum: [none, minimal, low, medium, high, xhigh, max]}}
  ResponseItem:
    type: object
    properties:
      type: {enum: [message, reasoning, function_call, function_call_output, additional_tools], default: message}
      id: {type: string}
      status: {enum: [in_progress, completed, incomplete]}
      role: {enum: [user, assistant, system, developer]}
      content: {type: [string, array], items: {$ref: "#/components/schemas/ResponsePart"}}
      summary: {type: array, items: {$ref: "#/components/schemas/ResponsePart"}}
      call_id: {type: string}
      name: {type: string}
      namespace: {type: string}
      arguments: {type: string, description: JSON text.}
      output: {type: [string, array], items: {$ref: "#/components/schemas/ResponsePart"}}
      tools: {type: array, items: {$ref: "#/components/schemas/ResponseTool"}}
  ResponsePart:
    type: object
    required: [type]
    properties:
      type: {enum: [input_text, output_text, reasoning_text, summary_text, refusal]}
      text: {type: string}
      refusal: {type: string}
      annotations: {type: array}
      logprobs: {type: array}
  Response:
    type: object
    required: [id, object, created_at, model, status, output]
    properties:
      id: {type: string}
      object: {const: response}
      created_at: {type: integer}
      completed_at: {type: [integer, "null"]}
      model: {type: string}
      model_version: {type: string}
      status: {enum: [in_progress, completed, incomplete, failed]}
      incomplete_details: {type: [object, "null"], properties: {reason: {const: max_output_tokens}}}
      error: {type: [object, "null"], properties: {code: {type: string}, message: {type: string}}}
      output: {type: array, items: {$ref: "#/components/schemas/ResponseItem"}}
      usage:
        type: [object, "null"]
        properties:
          input_tokens: {type: integer}
          input_tokens_details: {type: object, properties: {cached_tokens: {type: integer}, cache_write_tokens: {const: 0}}}
          output_tokens: {type: integer}
          output_tokens_details: {type: object, properties: {reasoning_tokens: {type: integer}}}
          total_tokens: {type: integer}
      instructions: {type: [string, "null"]}
      max_output_tokens: {type: [integer, "null"]}
      temperature: {type: [number, "null"]}
      top_p: {type: [number, "null"]}
      tools: {type: array, items: {$ref: "#/components/schemas/ResponseTool"}}
      tool_choice: {$ref: "#/components/schemas/ResponseToolChoice"}
      parallel_tool_calls: {type: boolean}
      text: {$ref: "#/components/schemas/ResponseText"}
      reasoning: {$ref: "#/components/schemas/ResponseReasoning"}
      metadata: {type: object, additionalProperties: {type: string}}
      previous_response_id: {const: null}
      truncation: {const: disabled}
      store: {const: false}
      background: {const: false}
  ResponseEvent:
    description: Each event is named for its type.
    type: object
    required: [type, sequence_number]
    properties:
      type:
        enum:
          - response.created
          - response.in_progress
          - response.output_item.added
          - response.content_part.added
          - response.reasoning_text.delta
          - response.reasoning_text.done
          - response.output_text.delta
          - response.output_text.done
          - response.function_call_arguments.delta
          - response.function_call_arguments.done
          - response.content_part.done
          - response.output_item.done
          - response.completed
          - response.incomplete
          - error
          - response.failed
      sequence_number: {type: integer}
      response: {$ref: "#/components/schemas/Response"}
      output_index: {type: integer}
      item: {$ref: "#/components/schemas/ResponseItem"}
      item_id: {type: string}
      content_index: {type: integer}
      part: {$ref: "#/components/schemas/ResponsePart"}
      delta: {type: string}
      text: {type: string}
      logprobs: {type: array, maxItems: 0}
      name: {type: string}
      arguments: {type: string}
      code: {type: string}
      message: {type: string}
      param: {const: null}
      error: {$ref: "#/components/schemas/OpenAIProblem"}
  ResponseInputTokens:
    type: object
    required: [object, input_tokens]
    properties: {object: {const: response.input_tokens}, input_tokens: {type: integer}}
