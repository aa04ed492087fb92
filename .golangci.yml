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
        runtimes:
          files: ["${config-path}/runtimes/**"]
          deny:
            - pkg: github.com/ortserve/ortserve/models
            - pkg: github.com/ortserve/ortserve/conformance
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
          allow: [github.com/ortserve/ortserve/runtimes/setting]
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
