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
          files: ["**/agents/*.go", "**/internal/check/*.go", "**/internal/history/*.go", "**/internal/latency/*.go", "**/fabric/fabrictest/*.go"]
          deny:
            - pkg: go.temporal.io
              desc: orchestration stays above the agents and the checker
            - pkg: github.com/nats-io
              desc: transport stays above the agents and the checker
            - pkg: github.com/leasesoak/leasesoak/internal/scenario
              desc: scenarios are translated before they get here
        sources:
          files: ["**/agents/*.go", "**/internal/history/*.go", "**/internal/latency/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/leasesoak/leasesoak/fabric$
            - github.com/leasesoak/leasesoak/internal/sys/phrase$
          deny:
            - pkg: github.com/leasesoak/leasesoak/
              desc: what makes and records calls knows only the contract
        checker:
          files: ["**/internal/check/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/leasesoak/leasesoak/fabric$
            - github.com/leasesoak/leasesoak/internal/history$
            - github.com/leasesoak/leasesoak/internal/sys/phrase$
          deny:
            - pkg: github.com/leasesoak/leasesoak/
              desc: the checker knows only the history
        results:
          files: ["**/internal/result/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/leasesoak/leasesoak/fabric$
            - github.com/leasesoak/leasesoak/internal/check$
            - github.com/leasesoak/leasesoak/internal/latency$
          deny:
            - pkg: github.com/leasesoak/leasesoak/
              desc: a result knows neither how it was run nor how it is shown
        scenarios:
          files: ["**/internal/scenario/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/leasesoak/leasesoak/configs$
            - github.com/leasesoak/leasesoak/fabric$
            - github.com/leasesoak/leasesoak/internal/check$
            - github.com/leasesoak/leasesoak/internal/history$
            - github.com/leasesoak/leasesoak/internal/sys/secrets$
            - github.com/leasesoak/leasesoak/internal/sys/spelling$
          deny:
            - pkg: github.com/leasesoak/leasesoak/
              desc: a scenario knows the names and limits that it must keep to, and nothing that runs it
        targets:
          files: ["**/fabric/**/*.go", "!**/testserver/*.go", "!$test"]
          deny:
            - pkg: go.temporal.io
              desc: a driver is usable without a run
            - pkg: github.com/leasesoak/leasesoak/internal/scenario
              desc: a driver is given its options
            - pkg: github.com/leasesoak/leasesoak/internal/cluster/bus
              desc: a driver is usable without a run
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
