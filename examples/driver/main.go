// Command dirsoak is leasesoak with one more driver, for a queue kept in a directory.
package main

import (
	_ "embed"

	"github.com/leasesoak/leasesoak/cli"
)

//go:embed starter.yaml
var starter string

func main() {
	cli.Main(cli.Driver[Options]{Name: "dir", Schemes: []string{"dir"}, New: New, Starter: starter})
}
