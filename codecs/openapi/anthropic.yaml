routes:
  POST /v1/messages: {summary: Answer a conversation with blocks, request: MessageRequest, reply: Message, event: MessageEvent, error: AnthropicError}
  POST /v1/messages/count_tokens: {summary: Count the tokens of a message's prompt, request: MessageRequest, reply: MessageTokens, error: AnthropicError}

schemas:
  AnthropicError:
    type: object
    required: [type, error]
    properties:
      type: {const: error}
      error: {type: object, required: [type, message], properties: {type: {type: string}, message: {type: string}}}
  MessageRequest:
    type: object
    required: [messages]
    additionalProperties: {description: Any of RequestParameters.}
    properties:
      model: {$ref: "#/components/schemas/ModelName"}
      system: {$ref: "#/components/schemas/MessageContent"}
      messages:
        description: If the last is the assistant's, the reply continues it.
        type: array
        items: {type: object, required: [role], properties: {role: {enum: [user, assistant, system]}, content: {$ref: "#/components/schemas/MessageContent"}}}
      max_tokens: {type: integer, minimum: 0, description: "The reply also ends with the context. 0 only caches the prompt."}
      stop_sequences: {type: array, items: {type: string}}
      stream: {type: boolean}
      tools:
        type: array
        items:
          type: object
          required: [name]
          properties: {name: {type: string}, description: {type: string}, input_schema: {type: object}, input_examples: {type: array}, strict: {type: boolean}, defer_loading: {type: boolean}}
      tool_choice:
        type: object
        required: [type]
        properties: {type: {enum: [auto, any, tool, none]}, name: {type: string}, disable_parallel_tool_use: {type: boolean}}
      thinking:
        type: object
        required: [type]
        properties: {type: {enum: [enabled, adaptive, disabled]}, display: {type: string}}
      output_config:
        type: object
        properties:
          effort: {enum: [low, medium, high, xhigh, max]}
          format: {type: object, required: [type, schema], properties: {type: {const: json_schema}, schema: {type: object}}}
  MessageContent: {type: [string, array], items: {$ref: "#/components/schemas/MessageBlock"}}
  MessageBlock:
    type: object
    required: [type]
    properties:
      type: {enum: [text, thinking, redacted_thinking, tool_use, tool_result, tool_reference, tool_addition, tool_removal]}
      text: {type: string}
      thinking: {type: string}
      signature: {type: string}
      id: {type: string}
      name: {type: string}
      input: {type: object}
      tool_use_id: {type: string}
      content: {$ref: "#/components/schemas/MessageContent"}
      is_error: {type: boolean}
      tool_name: {type: string}
      tool: {type: object}
  StopReason: {enum: [end_turn, tool_use, stop_sequence, max_tokens, model_context_window_exceeded, null]}
  MessageUsage:
    description: The three counts of input add up to the prompt.
    type: object
    required: [input_tokens, output_tokens]
    properties: {input_tokens: {type: integer}, cache_read_input_tokens: {type: integer}, cache_creation_input_tokens: {const: 0}, output_tokens: {type: integer}}
  Message:
    type: object
    required: [id, type, role, model, content, stop_reason, stop_sequence, usage]
    properties:
      id: {type: string}
      type: {const: message}
      role: {const: assistant}
      model: {type: string}
      model_version: {type: string}
      content: {type: array, items: {$ref: "#/components/schemas/MessageBlock"}}
      stop_reason: {$ref: "#/components/schemas/StopReason"}
      stop_sequence: {type: [string, "null"]}
      usage: {$ref: "#/components/schemas/MessageUsage"}
  MessageEvent:
    description: Each event is named for its type.
    anyOf:
      - {$ref: "#/components/schemas/AnthropicError"}
      - type: object
        required: [type]
        properties:
          type: {enum: [message_start, content_block_start, content_block_delta, content_block_stop, message_delta, message_stop, ping]}
          message: {$ref: "#/components/schemas/Message"}
          index: {type: integer}
          content_block: {$ref: "#/components/schemas/MessageBlock"}
          usage: {$ref: "#/components/schemas/MessageUsage"}
          delta:
            type: object
            properties:
              type: {enum: [text_delta, thinking_delta, signature_delta, input_json_delta]}
              text: {type: string}
              thinking: {type: string}
              signature: {type: string}
              partial_json: {type: string}
              stop_reason: {$ref: "#/components/schemas/StopReason"}
              stop_sequence: {type: [string, "null"]}
  MessageTokens:
    type: object
    required: [input_tokens]
    properties: {input_tokens: {type: integer}}
