version: "2"
linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - depguard
  - errorlint
  - exhaustive
  - gocognit
  - gocritic
  - lll
  - misspell
  - nestif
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
        # The foundations know no controller, daemon or updater.
        foundations:
          files:
          - "${base-path}/internal/**"
          deny:
          - pkg: github.com/berth-project/berth/pkg/controller
            desc: Imports point down the layout in docs/architecture.md.
          - pkg: github.com/berth-project/berth/pkg/daemon
            desc: Imports point down the layout in docs/architecture.md.
          - pkg: github.com/berth-project/berth/pkg/inplace
            desc: Imports point down the layout in docs/architecture.md.
        # The updater knows no workload kind.
        inplace:
          files:
          - "${base-path}/pkg/inplace/**"
          deny:
          - pkg: github.com/berth-project/berth/pkg/controller
            desc: Imports point down the layout in docs/architecture.md.
          - pkg: github.com/berth-project/berth/pkg/daemon
            desc: Imports point down the layout in docs/architecture.md.
          - pkg: github.com/berth-project/berth/pkg/client
            desc: Imports point down the layout in docs/architecture.md.
          - pkg: github.com/berth-project/berth/internal/reconcile/loop
            desc: Imports point down the layout in docs/architecture.md.
          - pkg: github.com/berth-project/berth/internal/reconcile/owner
            desc: Imports point down the layout in docs/architecture.md.
        # The daemon runs on every node, and links no controller.
        daemon:
          files:
          - "${base-path}/pkg/daemon/**"
          deny:
          - pkg: github.com/berth-project/berth/pkg/controller
            desc: Imports point down the layout in docs/architecture.md.
        # What serves every kind knows none of their controllers.
        shared:
          files:
          - "${base-path}/pkg/controller/internal/**"
          deny:
          - pkg: github.com/berth-project/berth/pkg/controller/cloneset
            desc: Imports point down the layout in docs/architecture.md.
          - pkg: github.com/berth-project/berth/pkg/controller/image
            desc: Imports point down the layout in docs/architecture.md.
          - pkg: github.com/berth-project/berth/pkg/controller/workload
            desc: Imports point down the layout in docs/architecture.md.
          - pkg: github.com/berth-project/berth/pkg/controller/nodeimage
            desc: Imports point down the layout in docs/architecture.md.
        # The API types may use only the guard against huge quantities, which imports nothing of Berth's.
        apis:
          files:
          - "${base-path}/pkg/apis/**"
          - "${base-path}/internal/kube/quantities/**"
          list-mode: lax
          allow:
          - github.com/berth-project/berth/pkg/apis
          - github.com/berth-project/berth/internal/kube/quantities
          deny:
          - pkg: github.com/berth-project/berth
            desc: Imports point down the layout in docs/architecture.md.
        # These take values and return values. A test in test/compat follows their imports further.
        pure:
          files:
          - "${base-path}/pkg/controller/cloneset/internal/plan/**"
          - "${base-path}/pkg/controller/cloneset/internal/lifecycle/**"
          - "${base-path}/pkg/controller/workload/internal/plan/**"
          - "${base-path}/pkg/controller/internal/rollout/**"
          - "${base-path}/pkg/controller/internal/steps/**"
          - "${base-path}/pkg/controller/internal/forecast/**"
          - "${base-path}/internal/pod/**"
          - "${base-path}/internal/image/**"
          - "${base-path}/internal/kube/**"
          - "${base-path}/internal/reconcile/timing/**"
          deny:
          - pkg: k8s.io/client-go
            desc: This package decides, and does no I/O.
          - pkg: k8s.io/utils/clock
            desc: This package decides, and does no I/O.
          - pkg: github.com/prometheus
            desc: This package decides, and does no I/O.
          - pkg: github.com/berth-project/berth/pkg/client
            desc: This package decides, and does no I/O.
          - pkg: github.com/berth-project/berth/internal/process
            desc: This package decides, and does no I/O.
          - pkg: github.com/berth-project/berth/internal/reconcile/events
            desc: This package decides, and does no I/O.
          - pkg: github.com/berth-project/berth/internal/reconcile/executor
            desc: This package decides, and does no I/O.
          - pkg: github.com/berth-project/berth/internal/reconcile/loop
            desc: This package decides, and does no I/O.
          - pkg: github.com/berth-project/berth/internal/reconcile/owner
            desc: This package decides, and does no I/O.
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 15
    lll:
      line-length: 120
      tab-width: 4
    nestif:
      min-complexity: 4
    staticcheck:
      checks: [all, -QF1008]
  exclusions:
    presets: [std-error-handling]
    rules:
    # A test reads better when it names its values.
    - path: _test\.go
      linters: [unparam]
    # The generators read a marker from one line.
    - source: '^\s*// \+(kubebuilder|genclient):'
      linters: [lll]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/berth-project/berth]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
