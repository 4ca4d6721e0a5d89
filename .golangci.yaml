version: "2"
linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - depguard
  - errorlint
  - exhaustive
  - gocritic
  - misspell
  - nilerr
  - nolintlint
  - unconvert
  - unparam
  - usestdlibvars
  settings:
    depguard:
      rules:
        frameworks:
          deny:
          - pkg: sigs.k8s.io/controller-runtime
            desc: Berth is built on client-go alone.
          - pkg: k8s.io/kubernetes
            desc: It cannot be imported without replace directives.
    exhaustive:
      default-signifies-exhaustive: true
    staticcheck:
      checks: [all, -QF1008]
  exclusions:
    presets: [std-error-handling]
    rules:
    # A test reads better when it names its values.
    - path: _test\.go
      linters: [unparam]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/berth-project/berth]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
