// Command leasesoak soaks a lease fabric and proves whether it kept its promises.
package main

import "github.com/leasesoak/leasesoak/cli"

func main() { cli.Main() }
