// Package atomicfile replaces files so that neither a reader nor a crash ever
// finds half of one. It does not know what they hold.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Write puts data at path, whole and on disk, or leaves what was there.
func Write(path string, data []byte) error {
	return Stream(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Stream is [Write] for content that is written piece by piece.
func Stream(path string, write func(io.Writer) error) error {
	// Unlike os.CreateTemp, this leaves the file's permissions to the umask.
	draft, err := os.Create(path + ".partial-" + rand.Text()[:8])
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(write(draft), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// SyncDir puts a folder's new and removed names on disk.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
