// Package atomicfile replaces files so that neither a reader nor a crash ever
// finds half of one. It does not know what they hold.
package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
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
	draft, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer draft.Cleanup() //nolint:errcheck // It has work to do only after another error.
	if err := write(draft); err != nil {
		return err
	}
	if err := draft.CloseAtomicallyReplace(); err != nil {
		return err
	}
	// The library leaves the new name unsynced, and a checkpoint must outlast a crash.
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
