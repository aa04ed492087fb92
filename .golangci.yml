version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    gocritic:
      # It misreads the code that cgo generates.
      disabled-checks: [dupSubExpr]
    # Imports run one way: cmd -> models -> runtimes -> codecs -> v2, and conformance -> v2.
    depguard:
      rules:
        v2:
          files: ["${config-path}/v2/**"]
          deny:
            - pkg: github.com/ortserve/ortserve/codecs
            - pkg: github.com/ortserve/ortserve/runtimes
            - pkg: github.com/ortserve/ortserve/models
            - pkg: github.com/ortserve/ortserve/conformance
        codecs:
          files: ["${config-path}/codecs/**"]
          deny:
            - pkg: github.com/ortserve/ortserve/runtimes
            - pkg: github.com/ortserve/ortserve/models
            - pkg: github.com/ortserve/ortserve/conformance
        # Inside codecs: the APIs -> resolve -> params -> the root.
        codecs-root:
          files: ["${config-path}/codecs/*.go", "!$test"]
          deny:
            - pkg: github.com/ortserve/ortserve/codecs/
        params:
          files: ["${config-path}/codecs/params/**", "!$test"]
          deny:
            - pkg: github.com/ortserve/ortserve/codecs/resolve
            - pkg: github.com/ortserve/ortserve/codecs/tensors
            - pkg: github.com/ortserve/ortserve/codecs/openai
            - pkg: github.com/ortserve/ortserve/codecs/tgi
            - pkg: github.com/ortserve/ortserve/codecs/endpoints
            - pkg: github.com/ortserve/ortserve/codecs/kserve
            - pkg: github.com/ortserve/ortserve/codecs/internal/route
            - pkg: github.com/ortserve/ortserve/codecs/internal/textgen
        resolve:
          files: ["${config-path}/codecs/resolve/**", "!$test"]
          deny:
            - pkg: github.com/ortserve/ortserve/codecs/tensors
            - pkg: github.com/ortserve/ortserve/codecs/openai
            - pkg: github.com/ortserve/ortserve/codecs/tgi
            - pkg: github.com/ortserve/ortserve/codecs/endpoints
            - pkg: github.com/ortserve/ortserve/codecs/kserve
            - pkg: github.com/ortserve/ortserve/codecs/internal/route
            - pkg: github.com/ortserve/ortserve/codecs/internal/textgen
        runtimes:
          files: ["${config-path}/runtimes/**"]
          deny:
            - pkg: github.com/ortserve/ortserve/models
            - pkg: github.com/ortserve/ortserve/conformance
        # Inside runtimes: huggingface -> generate, encode -> build, text -> ort.
        runtimes-root:
          files: ["${config-path}/runtimes/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/ortserve/ortserve/runtimes/internal/memory
          deny:
            - pkg: github.com/ortserve/ortserve/runtimes/
        generate:
          files: ["${config-path}/runtimes/internal/generate/**", "!$test"]
          deny:
            - pkg: github.com/ortserve/ortserve/runtimes/internal/encode
        encode:
          files: ["${config-path}/runtimes/internal/encode/**", "!$test"]
          deny:
            - pkg: github.com/ortserve/ortserve/runtimes/internal/generate
        build:
          files: ["${config-path}/runtimes/internal/build/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb
            - github.com/ortserve/ortserve/runtimes/internal/ort/onnxfile
          deny:
            - pkg: github.com/ortserve/ortserve/runtimes/internal/generate
            - pkg: github.com/ortserve/ortserve/runtimes/internal/encode
            - pkg: github.com/ortserve/ortserve/runtimes/internal/text
            - pkg: github.com/ortserve/ortserve/runtimes/internal/ort
        text:
          files: ["${config-path}/runtimes/internal/text/**", "!$test"]
          deny:
            - pkg: github.com/ortserve/ortserve/runtimes/internal/generate
            - pkg: github.com/ortserve/ortserve/runtimes/internal/encode
            - pkg: github.com/ortserve/ortserve/runtimes/internal/build
            - pkg: github.com/ortserve/ortserve/runtimes/internal/ort
        ort:
          files: ["${config-path}/runtimes/internal/ort/**", "!**/orttest/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/ortserve/ortserve/runtimes/internal/ort
            - github.com/ortserve/ortserve/runtimes/internal/memory
            - github.com/ortserve/ortserve/runtimes/cached
          deny:
            - pkg: github.com/ortserve/ortserve/runtimes
            - pkg: github.com/ortserve/ortserve/codecs
        below-the-runtimes:
          files: ["${config-path}/runtimes/internal/**", "!$test"]
          deny:
            - pkg: github.com/ortserve/ortserve/runtimes/huggingface
            - pkg: github.com/ortserve/ortserve/runtimes/handler
            - pkg: github.com/ortserve/ortserve/runtimes/onnx
        pipelines:
          files: ["${config-path}/runtimes/huggingface/internal/generate/**", "${config-path}/runtimes/huggingface/internal/encode/**", "${config-path}/runtimes/huggingface/internal/pipeline/**", "${config-path}/runtimes/huggingface/internal/convert/**", "${config-path}/runtimes/huggingface/internal/source/**", "!$test"]
          deny:
            - pkg: github.com/ortserve/ortserve/runtimes/huggingface/internal/generate
            - pkg: github.com/ortserve/ortserve/runtimes/huggingface/internal/encode
        engine:
          files: ["${config-path}/runtimes/internal/generate/engine/**"]
          deny:
            - pkg: github.com/ortserve/ortserve/v2
              desc: the engine knows no protocol
            - pkg: github.com/ortserve/ortserve/runtimes/internal/ort
              desc: the engine knows no native runtime
        models:
          files: ["${config-path}/models/**"]
          deny:
            - pkg: github.com/ortserve/ortserve/conformance
        repository:
          files: ["${config-path}/models/**", "!${config-path}/models/server/**", "!**/example_test.go"]
          list-mode: lax
          allow: [github.com/ortserve/ortserve/runtimes/cached, github.com/ortserve/ortserve/runtimes/setting, github.com/ortserve/ortserve/runtimes/realpath]
          deny:
            - pkg: github.com/ortserve/ortserve/runtimes/
              desc: models/server hands the concrete runtimes in
        conformance:
          files: ["${config-path}/conformance/**"]
          deny:
            - pkg: github.com/ortserve/ortserve/codecs
            - pkg: github.com/ortserve/ortserve/runtimes
            - pkg: github.com/ortserve/ortserve/models
  exclusions:
    generated: strict
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/ortserve/ortserve]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
