package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// Options is what a scenario may put under target.options.
type Options struct {
	// Prefix comes before the run's id in the name of the run's folder.
	Prefix string `yaml:"prefix"`
	// Tolerance is how far the clocks of the workers' machines may differ.
	Tolerance time.Duration `yaml:"tolerance"`
}

// Validate is called when a scenario is read. An error that starts with a key is
// shown with that key's line.
func (o Options) Validate() error {
	if strings.Contains(o.Prefix, "/") {
		return errors.New("prefix must not hold a slash")
	}
	return nil
}

// driver gives each run a folder of its own under root.
type driver struct {
	root    string
	options Options
}

// New returns a driver for the directory that the target's URL names.
func New(target fabric.Target, options Options) (fabric.Driver, error) {
	return driver{root: strings.TrimPrefix(target.URLs[0], "dir://"), options: options}, nil
}

func (d driver) folder(run fabric.Run) string { return filepath.Join(d.root, d.options.Prefix+run.ID) }

// Prepare makes the run's folder, and declares what the queue promises. It may be
// called again for the same run.
func (d driver) Prepare(_ context.Context, run fabric.Run) (fabric.Profile, error) {
	if err := os.Mkdir(d.folder(run), 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return fabric.Profile{}, err
	}
	// A lease that has lapsed still works until someone else claims its task.
	promised := fabric.Guarantees{LateAccepted: true, Tolerance: d.options.Tolerance}
	return fabric.Profile{Lease: run.Lease, Tokens: true, Guarantees: promised}, nil
}

// Open is called for each agent, on whichever worker runs it.
func (d driver) Open(_ context.Context, run fabric.Run, _ fabric.Profile, _ fabric.Agent) (fabric.Client, error) {
	return client{d.folder(run)}, nil
}

func (d driver) Cleanup(_ context.Context, run fabric.Run, _ fabric.Profile) error {
	return os.RemoveAll(d.folder(run))
}

func (driver) Close() error { return nil }
