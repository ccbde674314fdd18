// Package runfolder makes, finds and locks a run folder, and reads and writes its
// manifest, scenarios, logs and results.
package runfolder

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"

	"github.com/leasesoak/leasesoak/internal/cluster"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
)

// The files and folders of a run folder that this package owns.
const (
	manifestName = "run.json"
	scenarioName = "scenario.yaml"
	// LogsDir holds the logs of servers and commands.
	LogsDir = "logs"
	// ServersDir holds the embedded servers' state until the run has finished.
	ServersDir = "servers"
	targetName = "target"
	trialsName = "trials"
)

const manifestFormat = 1

// Manifest is run.json: what resume, status and stop need to find a run again.
type Manifest struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	// Workflow is Soak, Hunt or Capacity.
	Workflow string         `json:"workflow"`
	Started  time.Time      `json:"started"`
	Cluster  cluster.Access `json:"cluster"`
	TakeOver bool           `json:"take_over,omitempty"`
	// Budget is how long a hunt may look for a violation.
	Budget time.Duration `json:"budget_ns,omitempty"`
	// EmbeddedNATS is where the latest process's own NATS server listens.
	EmbeddedNATS string `json:"embedded_nats,omitempty"`
}

// Folder is a run folder.
type Folder struct {
	Dir string
	Manifest
}

// Create makes a run folder, or takes an existing folder that holds nothing
// which the run would overwrite.
func Create(dir string, manifest Manifest, s *scenario.Scenario) (*Folder, error) {
	if err := CheckUnused(dir); err != nil {
		return nil, err
	}
	manifest.Format, manifest.Started = manifestFormat, time.Now().UTC()
	manifest.ID = NewID()
	folder := &Folder{Dir: dir, Manifest: manifest}
	if err := WriteScenario(dir, s); err != nil {
		return nil, err
	}
	return folder, folder.save()
}

// CheckUnused refuses a folder that holds something which a run would overwrite.
func CheckUnused(dir string) error {
	for _, name := range []string{
		manifestName, scenarioName, ServersDir, targetName, trialsName, result.FileName,
		"history", "witnesses", "checkpoint", "report.html", "junit.xml", "latency.hlog", "repro.yaml", "repro.calls.yaml",
	} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s already holds %s: choose another --out, or resume the run that is there", dir, name)
		}
	}
	return nil
}

// NewID returns a run's id. It has twelve random digits, to keep apart the runs that share a cluster or a target.
func NewID() string { return "r" + strconv.FormatUint(1<<59+rand.Uint64N(1<<59), 36) }

// WriteScenario stores the scenario of a run or a trial in its folder.
func WriteScenario(dir string, s *scenario.Scenario) error {
	if err := os.MkdirAll(filepath.Join(dir, LogsDir), 0o755); err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(dir, scenarioName), s.YAML())
}

// Open finds the run in a folder.
func Open(dir string) (*Folder, error) {
	path := filepath.Join(dir, manifestName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a run folder: it has no %s", dir, manifestName)
	}
	folder := &Folder{Dir: dir}
	if err == nil {
		err = json.Unmarshal(data, &folder.Manifest)
	}
	if err == nil && folder.Format != manifestFormat {
		err = fmt.Errorf("it has format %d, and this leasesoak reads %d", folder.Format, manifestFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return folder, nil
}

func (f *Folder) save() error {
	data, err := json.MarshalIndent(f.Manifest, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(f.Dir, manifestName), append(data, '\n'))
}

// SetEmbeddedNATS records where this process's own NATS server listens.
func (f *Folder) SetEmbeddedNATS(url string) error {
	f.EmbeddedNATS = url
	return f.save()
}

// ReadScenario reads the scenario in a run's or a trial's folder, and exports any
// secret that was typed into it since it was stored.
func ReadScenario(dir string, drivers []scenario.Driver) (*scenario.Scenario, error) {
	s, err := scenario.Load(filepath.Join(dir, scenarioName), nil, drivers)
	if err != nil {
		return nil, err
	}
	return s, s.ExportSecrets()
}

// TrialID names a search's trial by its round and its place in that, both from 0.
func (f *Folder) TrialID(round, index int) workflowapi.SoakID {
	return workflowapi.SoakID{
		Run:    fmt.Sprintf("%sx%dx%d", f.ID, round+1, index+1),
		Folder: filepath.Join(trialsName, fmt.Sprintf("%03d-%d", round+1, index+1)),
	}
}

// DirOf returns the folder of the run itself or of one of its trials.
func (f *Folder) DirOf(id workflowapi.SoakID) string { return filepath.Join(f.Dir, id.Folder) }

// TargetDir is where, in a run's or a trial's folder, a started target keeps its files.
func TargetDir(dir string) string { return filepath.Join(dir, targetName) }

// ServerFiles returns where an embedded server keeps its state and its log.
func (f *Folder) ServerFiles(name string) (stateDir, logFile string) {
	return filepath.Join(f.Dir, ServersDir, name), filepath.Join(f.Dir, LogsDir, name+".log")
}

// ErrRunning says that another process is carrying the run out.
var ErrRunning = errors.New("the run is still going in another process")

// Lock makes this process the run's only one, until it calls unlock or ends.
func (f *Folder) Lock() (unlock func(), err error) {
	dir, err := os.Open(f.Dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		dir.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrRunning
		}
		return nil, err
	}
	return func() { dir.Close() }, nil
}

// Running reports whether a process is carrying the run out.
func (f *Folder) Running() bool {
	unlock, err := f.Lock()
	if err == nil {
		unlock()
	}
	return errors.Is(err, ErrRunning)
}

// Access returns how to reach the servers that the run is using.
func (f *Folder) Access() cluster.Access {
	access := f.Cluster
	if access.NATS == "" {
		access.NATS = f.EmbeddedNATS
	}
	return access
}

// OpenLog opens a log in a run's or a trial's folder, to append to it.
func OpenLog(dir, name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, LogsDir, name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
}
