package compare

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/leasesoak/leasesoak/internal/result"
)

const scenarioFile = "scenario.yaml"

// Folder is a run folder's result, and the settings that shaped its load.
type Folder struct {
	*result.Result
	Name string
	// settings is nil if the folder has no scenario. It is read without a schema,
	// so that runs of different versions compare.
	settings map[string]any
}

// Read reads a run folder.
func Read(dir string) (Folder, error) {
	r, err := result.Read(dir)
	if err != nil {
		return Folder{}, err
	}
	run := Folder{Result: r, Name: dir}
	path := filepath.Join(dir, scenarioFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return run, nil
	}
	if err != nil {
		return Folder{}, err
	}
	if err := yaml.Unmarshal(text, &run.settings); err != nil {
		return Folder{}, fmt.Errorf("%s: %w", path, err)
	}
	delete(run.settings, "seed")
	delete(run.settings, "target")
	return run, nil
}

func scenarioWarning(baseline, candidate Folder) string {
	if baseline.settings == nil || candidate.settings == nil {
		return fmt.Sprintf("%s and %s may have had different loads: a %s is missing", baseline.Name, candidate.Name, scenarioFile)
	}
	all := maps.Clone(baseline.settings)
	maps.Copy(all, candidate.settings)
	var differing []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		before, now := baseline.settings[key], candidate.settings[key]
		if reflect.DeepEqual(before, now) {
			continue
		}
		if scalar(before) && scalar(now) {
			key += fmt.Sprintf(" (%v, then %v)", before, now)
		}
		differing = append(differing, key)
	}
	if len(differing) == 0 {
		return ""
	}
	return fmt.Sprintf("the scenarios of %s and %s differ in %s", baseline.Name, candidate.Name, strings.Join(differing, ", "))
}

func scalar(value any) bool {
	return !slices.Contains([]reflect.Kind{reflect.Invalid, reflect.Map, reflect.Slice}, reflect.ValueOf(value).Kind())
}
