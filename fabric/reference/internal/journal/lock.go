package journal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// ErrLocked means that another process is using the folder.
var ErrLocked = errors.New("in use by another server")

// lockPatience lets a server that was just killed finish dying.
const lockPatience = 2 * time.Second

// Lock makes dir and takes it for this process, until Close or death.
func Lock(dir string) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for giveUp := time.Now().Add(lockPatience); ; time.Sleep(10 * time.Millisecond) {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			if time.Now().Before(giveUp) {
				continue
			}
			err = ErrLocked
		}
		file.Close()
		return nil, fmt.Errorf("data folder %s: %w", dir, err)
	}
}
