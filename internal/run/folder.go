package run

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

	"github.com/leasesoak/leasesoak/internal/cluster"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
)

// The files and folders of a run folder that this package owns.
const (
	manifestName = "run.json"
	scenarioName = "scenario.yaml"
	logsName     = "logs"
	// serversName holds the embedded servers' state until the run has finished.
	serversName = "servers"
	targetName  = "target"
	trialsName  = "trials"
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
	lock *os.File
}

// Create makes a run folder, or takes an existing folder that holds nothing
// which the run would overwrite.
func Create(dir string, manifest Manifest, s *scenario.Scenario) (*Folder, error) {
	for _, name := range []string{
		manifestName, scenarioName, serversName, targetName, trialsName, result.FileName,
		"history", "witnesses", "checkpoint", "report.html", "junit.xml", "latency.hlog", "repro.yaml",
	} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return nil, fmt.Errorf("%s already holds %s: choose another --out, or resume the run that is there", dir, name)
		}
	}
	manifest.Format, manifest.Started = manifestFormat, time.Now().UTC()
	manifest.ID = newID()
	folder := &Folder{Dir: dir, Manifest: manifest}
	if err := writeScenario(dir, s); err != nil {
		return nil, err
	}
	return folder, folder.save()
}

// newID has twelve random digits, to keep apart the runs that share a cluster or a target.
func newID() string { return "r" + strconv.FormatUint(1<<59+rand.Uint64N(1<<59), 36) }

func writeScenario(dir string, s *scenario.Scenario) error {
	if err := os.MkdirAll(filepath.Join(dir, logsName), 0o755); err != nil {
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

// Scenario reads the run's scenario, and exports any secret that was typed into it since it was stored.
func (f *Folder) Scenario(drivers []scenario.Driver) (*scenario.Scenario, error) {
	s, err := scenario.Load(filepath.Join(f.Dir, scenarioName), nil, drivers)
	if err != nil {
		return nil, err
	}
	return s, s.ExportSecrets()
}

// Finished returns the run's result if it has come to one.
func (f *Folder) Finished() (*result.Result, bool) { return finished(f.Dir) }

func finished(dir string) (*result.Result, bool) {
	found, err := result.Read(dir)
	return found, err == nil && found.Run != nil && !found.Run.Unfinished
}

// ErrRunning says that another process is carrying the run out.
var ErrRunning = errors.New("the run is still going in another process")

// acquire makes this process the run's only one. The lock ends with the process.
func (f *Folder) acquire() (err error) {
	if f.lock, err = os.Open(f.Dir); err != nil {
		return err
	}
	if err = syscall.Flock(int(f.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		f.lock.Close()
	}
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return ErrRunning
	}
	return err
}

// Running reports whether a process is carrying the run out.
func (f *Folder) Running() bool {
	err := f.acquire()
	if err == nil {
		f.lock.Close()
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

func openLog(dir, name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, logsName, name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
}
