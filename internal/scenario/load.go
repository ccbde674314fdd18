package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/leasesoak/leasesoak/configs"
	"github.com/leasesoak/leasesoak/internal/sys/spelling"
)

// Check is a rule of the caller's own, for what this package must not know.
type Check func(*Scenario) *KeyError

// Load reads a built-in scenario or a file. Relative paths become absolute: those
// in a file from its folder, those in an override from the working directory.
func Load(nameOrPath string, overrides []Override, drivers []Driver, checks ...Check) (*Scenario, error) {
	name, data, err := fetch(nameOrPath)
	if err != nil {
		return nil, err
	}
	d, err := readDocument(name, data)
	if err != nil {
		return nil, err
	}
	if len(d.root.Content) == 0 {
		return nil, fmt.Errorf("%s: the scenario is empty: `leasesoak init` writes one to start from", name)
	}
	s, err := d.scenario(overrides, drivers, checks)
	if err != nil {
		return nil, err
	}
	d.noteUses(s)
	d.noteSteps(s)
	if err := d.resolvePaths(s); err != nil {
		return nil, err
	}
	return s, nil
}

// Parse reads a scenario, fills in its defaults and checks it. Errors call it
// name. It has no side effects: secrets typed into it become references, whose values
// stay in memory until [Scenario.ExportSecrets].
//
// With no drivers, the target's driver and options are taken as they are.
func Parse(name string, data []byte, overrides []Override, drivers []Driver) (*Scenario, error) {
	d, err := readDocument(name, data)
	if err != nil {
		return nil, err
	}
	return d.scenario(overrides, drivers, nil)
}

func fetch(nameOrPath string) (name string, data []byte, err error) {
	if data, builtIn := configs.Scenario(strings.ToLower(nameOrPath)); builtIn {
		return strings.ToLower(nameOrPath), data, nil
	}
	if strings.Contains(nameOrPath, "://") {
		return "", nil, errors.New("a scenario is a file or a built-in name: give a URL with --target")
	}
	file, err := os.Open(nameOrPath)
	if errors.Is(err, fs.ErrNotExist) {
		hint := "the built-in ones are " + strings.Join(configs.Names(), ", ")
		if near := spelling.Nearest(stem(nameOrPath), configs.Names()); near != "" {
			hint = fmt.Sprintf("did you mean the built-in %q?", near)
		}
		return "", nil, fmt.Errorf("no scenario file %q: %s", nameOrPath, hint)
	}
	if err != nil {
		return "", nil, err
	}
	defer file.Close()
	data, err = io.ReadAll(io.LimitReader(file, maxFileSize+1))
	return nameOrPath, data, err
}

func stem(path string) string {
	return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
}

func (d *document) scenario(overrides []Override, drivers []Driver, checks []Check) (*Scenario, error) {
	for _, override := range overrides {
		if err := d.apply(override); err != nil {
			return nil, err
		}
	}
	d.dropRemoved(d.root)
	if err := d.checkFormat(); err != nil {
		return nil, err
	}
	s := d.defaults()
	if err := d.decode(d.root, "", reflect.ValueOf(s).Elem()); err != nil {
		return nil, err
	}
	d.fillIn(s)
	if err := cmp.Or(d.fillInLibrary(s), d.fillInScript(s)); err != nil {
		return nil, err
	}
	options := find(d.root, "target", "options")
	if err := hideSecrets(s, options); err != nil {
		return nil, d.problem(origin{}, "", err)
	}
	builtIn := []Check{
		func(s *Scenario) *KeyError { return s.Target.chooseDriver(drivers, s.typed) },
		checkTarget, checkLibrary, checkLoad, checkSpans, checkPhases, checkRaces, checkFaults, checkJudging, checkScript,
	}
	for _, check := range append(builtIn, checks...) {
		if mistake := check(s); mistake != nil {
			return nil, d.locate(mistake)
		}
	}
	if err := d.readOptions(s, options, drivers); err != nil {
		return nil, err
	}
	// Defaults and quoting make it longer, and workers must still be able to read it.
	if _, err := readDocument(d.name+", with its defaults filled in", s.YAML()); err != nil {
		return nil, err
	}
	return s, nil
}

// checkFormat comes before the keys, since a newer format may have new ones.
func (d *document) checkFormat() error {
	n, format := find(d.root, "format"), Format
	if n == nil {
		return nil
	}
	switch err := d.decode(n, "format", reflect.ValueOf(&format).Elem()); {
	case err != nil:
		return err
	case format > Format:
		return d.at(n, "format", fmt.Errorf("%d is newer than this leasesoak, which reads format %d: upgrade it", format, Format))
	case format < 1:
		return d.at(n, "format", fmt.Errorf("%d is not a format: write %d", format, Format))
	}
	return nil
}
