// Package atomicfile replaces files so that neither a reader nor a crash ever
// finds half of one.
package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
)

// Write puts data at path, whole and on disk, or leaves what was there.
func Write(path string, data []byte) error {
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	if err := errors.Join(err, draft.Chmod(0o644), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
