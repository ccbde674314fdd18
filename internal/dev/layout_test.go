// Package dev holds what only tests and benchmarks use, and the test of the layout.
package dev

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/leasesoak/leasesoak/"

// shared are the folders below the stages, which any stage may import.
var shared = []string{"fabric", "agents", "configs", "target", "cluster", "latency", "wire", "sys"}

// mayImport says what each folder may import beside its own packages. No two
// import each other, so data flows one way.
var mayImport = map[string][]string{
	"fabric":     nil,
	"adapters":   nil,
	"configs":    nil,
	"dashboards": nil,
	"sys":        nil,
	"agents":     {"fabric", "sys"},
	"latency":    {"fabric"},
	"wire":       {"fabric", "fabric/custom", "sys"},
	"target":     {"fabric", "sys"},
	"cluster":    {"target", "sys"},
	"workflows":  {"cluster"},

	"fabric/custom":     nil,
	"fabric/fabrictest": {"fabric", "agents", "wire", "check", "result", "run"},
	"drivers":           {"fabric", "fabric/custom", "wire", "sys"},

	"scenario": shared,
	"history":  {"fabric", "sys"},
	"load":     slices.Concat(shared, []string{"scenario", "history"}),
	"check":    {"fabric", "sys", "history"},
	"result":   {"fabric", "latency", "sys", "check"},
	"judge":    slices.Concat(shared, []string{"scenario", "history", "load", "check", "result"}),
	"report":   slices.Concat(shared, []string{"check", "result"}),
	"run":      slices.Concat(shared, []string{"scenario", "history", "load", "check", "result", "judge", "report", "workflows"}),
	"search":   slices.Concat(shared, []string{"scenario", "history", "load", "check", "result", "judge", "run"}),
	"conform":  slices.Concat(shared, []string{"result", "report"}),
	"probe":    {"fabric"},
	"cmd":      {"cli"},
}

// folderOf names the part of the layout that a package belongs to.
func folderOf(path string) string {
	path = strings.TrimPrefix(path, "internal/")
	top, rest, _ := strings.Cut(path, "/")
	switch {
	case top != "fabric" || rest == "":
		return top
	case rest == "custom" || rest == "fabrictest":
		return path
	case rest == "internal/testserver":
		return "dev"
	}
	return "drivers"
}

func TestImportsRunOneWay(t *testing.T) {
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		from := folderOf(strings.TrimPrefix(paths[0], module))
		allowed, placed := mayImport[from]
		// These two wire everything else together.
		free := from == "cli" || from == "dev"
		if !placed && !free {
			t.Errorf("%s has no place in the layout", paths[0])
		}
		for _, imported := range paths[1:] {
			path, ours := strings.CutPrefix(imported, module)
			if to := folderOf(path); ours && to != from && (to == "dev" || !free && !slices.Contains(allowed, to)) {
				t.Errorf("%s imports %s, but %s may not import %s", paths[0], imported, from, to)
			}
		}
	}
}
