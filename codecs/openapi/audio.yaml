routes:
  POST /v1/audio/transcriptions: {summary: Transcribe a recording, form: AudioForm, reply: Transcription, event: TranscriptEvent, text: true, error: OpenAIError}
  POST /v1/audio/translations: {summary: Translate a recording into English, form: AudioForm, reply: Transcription, event: TranscriptEvent, text: true, error: OpenAIError}

schemas:
  AudioForm:
    type: object
    description: Any other parameter of automatic-speech-recognition may be a field too.
    required: [file]
    properties:
      file: {type: string, contentMediaType: application/octet-stream, description: "WAV, FLAC, MP3, Ogg Vorbis, or what the server's ffmpeg reads."}
      model: {$ref: "#/components/schemas/ModelName"}
      language: {type: string}
      prompt: {type: string}
      temperature: {type: number, minimum: 0}
      response_format: {enum: [json, text, verbose_json, srt, vtt]}
      "timestamp_granularities[]": {enum: [segment]}
      stream: {type: boolean, description: Sends the finished text as events.}
  Transcription:
    type: object
    description: Only verbose_json has more than the text and the usage.
    required: [text, usage]
    properties:
      text: {type: string}
      usage: {type: object, properties: {type: {const: duration}, seconds: {type: number}}}
      task: {enum: [transcribe, translate]}
      language: {type: string}
      duration: {type: number}
      segments:
        type: array
        items:
          type: object
          properties:
            id: {type: integer}
            seek: {type: integer}
            start: {type: number}
            end: {type: number}
            text: {type: string}
            tokens: {type: array, items: {type: integer}}
            temperature: {type: number}
            avg_logprob: {type: number}
            compression_ratio: {type: number}
            no_speech_prob: {type: number}
  TranscriptEvent:
    type: object
    required: [type]
    properties: {type: {enum: [transcript.text.delta, transcript.text.done]}, delta: {type: string}, text: {type: string}}
