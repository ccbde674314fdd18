version: 2
project_name: leasesoak

builds:
  - main: ./cmd/leasesoak
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/leasesoak/leasesoak/cli.release={{ .Tag }}"]

archives:
  - formats: [tar.gz]
    name_template: "{{ .ProjectName }}_{{ .Os }}_{{ .Arch }}"
    files: [README.md, docs, configs/scenario.schema.json]

checksum:
  name_template: checksums.txt

release:
  github: {owner: leasesoak, name: leasesoak}
