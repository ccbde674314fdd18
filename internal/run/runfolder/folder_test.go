package runfolder

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
)

const fixture = "../../judge/testdata/killed-1"

func TestAFormatOneRunFolderOpens(t *testing.T) {
	folder, err := Open(fixture)
	if err != nil {
		t.Fatal(err)
	}
	if folder.ID != "r617a1h4hmhnb" || folder.Workflow != workflowapi.Soak || folder.Access().NATS != "nats://127.0.0.1:39525" || folder.Cluster.Shared() {
		t.Errorf("%+v", folder.Manifest)
	}
	if s, err := ReadScenario(fixture, nil); err != nil || s.Agents != 10 || s.Target.Reference.Flaws[0] != "hollow-renew" {
		t.Errorf("%+v, %v", s, err)
	}
}

func TestARunFolderHasOneProcessAndOverwritesNothing(t *testing.T) {
	s, err := ReadScenario(fixture, nil)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	first, err := Create(dir, Manifest{}, s)
	if err != nil || first.Running() {
		t.Fatal(err)
	}
	unlock, err := first.Lock()
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	second, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := second.Lock(); !second.Running() || !errors.Is(err, ErrRunning) {
		t.Errorf("a second process could take the run: %v", err)
	}

	users := filepath.Join(t.TempDir(), scenarioName)
	if err := os.WriteFile(users, []byte("agents: 5"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err = Create(filepath.Dir(users), Manifest{}, s)
	if kept, _ := os.ReadFile(users); err == nil || string(kept) != "agents: 5" {
		t.Errorf("the user's scenario is now %q: %v", kept, err)
	}
}
