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
          files: [$all, "!**/internal/embedded/*.go"]
          deny:
            - pkg: go.temporal.io/server
              desc: it takes minutes to build, so only internal/embedded imports it
        embedded:
          files: [$all, "!**/cmd/leasesoak/*.go", "!**/internal/embedded/*.go"]
          deny:
            - pkg: github.com/leasesoak/leasesoak/internal/embedded
              desc: only cmd wires servers together
        pure:
          files: ["**/agents/*.go", "**/internal/check/*.go", "**/internal/history/*.go", "**/internal/latency/*.go", "**/fabric/fabrictest/*.go"]
          deny:
            - pkg: go.temporal.io
              desc: orchestration stays above the agents and the checker
            - pkg: github.com/nats-io
              desc: transport stays above the agents and the checker
            - pkg: github.com/leasesoak/leasesoak/internal/scenario
              desc: scenarios are translated before they get here
        drivers:
          files: ["**/agents/*.go", "**/workflows/*.go", "**/internal/check/*.go", "**/internal/judge/*.go", "**/internal/scenario/*.go", "!$test"]
          deny:
            - pkg: github.com/leasesoak/leasesoak/fabric/
              desc: these work through the contract, whatever the driver
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
