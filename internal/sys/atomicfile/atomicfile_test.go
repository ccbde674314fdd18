package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestAFailedWriteLeavesWhatWasThere(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	if err := errors.Join(Write(path, []byte("first")), Write(path, []byte("second"))); err != nil {
		t.Fatal(err)
	}
	err := Stream(path, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		return io.ErrUnexpectedEOF
	})
	data, _ := os.ReadFile(path)
	left, _ := os.ReadDir(dir)
	if !errors.Is(err, io.ErrUnexpectedEOF) || string(data) != "second" || len(left) != 1 {
		t.Errorf("left %q and %v, with the error %v", data, left, err)
	}
}
