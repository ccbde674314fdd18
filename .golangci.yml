version: "2"
linters:
  default: standard
  enable: [depguard, errorlint, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    misspell:
      ignore-rules: [cancelled]
    depguard:
      rules:
        contract:
          files: ["${base-path}/fabric/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        temporal-server:
          files: [$all, "!**/internal/cluster/embedded/*.go"]
          deny:
            - pkg: go.temporal.io/server
              desc: it takes minutes to build, so only internal/cluster/embedded imports it
        embedded:
          files: [$all, "!**/cli/*.go", "!**/cmd/leasesoak/*.go", "!**/internal/cluster/embedded/*.go"]
          deny:
            - pkg: github.com/leasesoak/leasesoak/internal/cluster/embedded
              desc: only cli wires servers together
        pure:
          files:
            - "**/agents/*.go"
            - "**/internal/check/**/*.go"
            - "**/internal/check/*.go"
            - "**/internal/history/*.go"
            - "**/internal/latency/*.go"
            - "**/fabric/fabrictest/*.go"
          deny:
            - pkg: go.temporal.io
              desc: orchestration stays above the agents and the checker
            - pkg: github.com/nats-io
              desc: transport stays above the agents and the checker
        drivers:
          files: ["**/fabric/**/*.go"]
          deny:
            - pkg: go.temporal.io
              desc: a driver is usable without a run
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
