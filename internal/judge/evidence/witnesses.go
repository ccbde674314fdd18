package evidence

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
)

const witnessDir = "witnesses"

// witnessFiles keeps a run folder's witnesses in step with its report.
type witnessFiles struct {
	runDir string
	// saved holds a hash of each file, so that a frequent report rewrites none.
	saved map[string][sha256.Size]byte
}

// SaveWitnesses saves the report's witnesses under dir, as a run does, and sets
// their File.
func SaveWitnesses(dir string, report *check.Report) error {
	return (&witnessFiles{runDir: dir}).save(report)
}

// witnessNames returns each witness's place in the run folder, such as
// witnesses/exclusive-1.jsonl.
func witnessNames(witnesses []check.Witness) []string {
	counts := map[string]int{}
	var names []string
	for _, witness := range witnesses {
		kind := cmp.Or(witness.Invariant, witness.Hazard)
		counts[kind]++
		names = append(names, path.Join(witnessDir, fmt.Sprintf("%s-%d.jsonl", kind, counts[kind])))
	}
	return names
}

func (w *witnessFiles) update(report *check.Report) error {
	if err := w.save(report); err != nil {
		return err
	}
	// A finding can be voided, or cut off by a resume, and its file would mislead.
	present, err := fs.Glob(os.DirFS(w.runDir), path.Join(witnessDir, "*-[0-9]*.jsonl"))
	current := witnessNames(report.Witnesses)
	for _, name := range present {
		if !slices.Contains(current, name) {
			delete(w.saved, name)
			err = errors.Join(err, os.Remove(filepath.Join(w.runDir, name)))
		}
	}
	return err
}

func (w *witnessFiles) save(report *check.Report) error {
	if w.saved == nil {
		w.saved = map[string][sha256.Size]byte{}
	}
	report.Witnesses = slices.Clone(report.Witnesses)
	for i, name := range witnessNames(report.Witnesses) {
		if err := w.saveAs(name, &report.Witnesses[i]); err != nil {
			return fmt.Errorf("saving a witness: %w", err)
		}
	}
	return nil
}

func (w *witnessFiles) saveAs(name string, witness *check.Witness) error {
	var text bytes.Buffer
	if err := history.WriteLines(&text, witness.Header, witness.Records); err != nil {
		return err
	}
	if hash := sha256.Sum256(text.Bytes()); w.saved[name] != hash {
		if err := os.MkdirAll(filepath.Join(w.runDir, witnessDir), 0o755); err != nil {
			return err
		}
		if err := atomicfile.Write(filepath.Join(w.runDir, name), text.Bytes()); err != nil {
			return err
		}
		w.saved[name] = hash
	}
	witness.File = name
	return nil
}

// linkWitnesses points the report's witnesses at the files that their run saved.
func linkWitnesses(runDir string, report *check.Report) {
	for i, name := range witnessNames(report.Witnesses) {
		if _, err := os.Stat(filepath.Join(runDir, name)); err == nil {
			report.Witnesses[i].File = name
		}
	}
}
