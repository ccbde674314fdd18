// Package starter holds a commented scenario for each driver, which init writes
// and the drivers' tests run. It does not know what they mean.
package starter

import "embed"

//go:embed *.yaml
var files embed.FS

// For returns the scenario for the driver of that name.
func For(driver string) ([]byte, error) { return files.ReadFile(driver + ".yaml") }
