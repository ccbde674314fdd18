// Package faketime moves the wall clock of a process and its descendants, by way of
// libfaketime. Their monotonic clocks, and the machine's own, are left alone.
//
// It knows nothing of faults, or of what the process is for.
package faketime

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/internal/sys/process"
)

// driftStep is the time between the small steps that make up a drift.
const driftStep = 20 * time.Millisecond

// Clock is the wall clock of the processes that were started on it. It is safe for concurrent use.
type Clock struct {
	library string
	// dir has only the file that says how far the clock is off. It is not in the run's
	// folder, which a process that gives up root may be unable to enter.
	dir string

	mu     sync.Mutex
	offset time.Duration
}

// New returns a clock that is right.
func New() (*Clock, error) {
	library, err := findLibrary()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "leasesoak-clock-")
	if err != nil {
		return nil, err
	}
	c := &Clock{library: library, dir: dir}
	if err := errors.Join(os.Chmod(dir, 0o755), c.add(0)); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close removes the clock's file. Its processes must have ended.
func (c *Clock) Close() {
	if c != nil {
		_ = os.RemoveAll(c.dir)
	}
}

func (c *Clock) file() string { return filepath.Join(c.dir, "offset") }

// add replaces the file whole, since the library reads it at every look at the clock.
func (c *Clock) add(more time.Duration) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offset += more
	next := c.file() + ".next"
	if err := os.WriteFile(next, fmt.Appendf(nil, "%+.6f\n", c.offset.Seconds()), 0o644); err != nil {
		return err
	}
	return errors.Join(os.Chmod(next, 0o644), os.Rename(next, c.file()))
}

// sharing lets a process that gives up root open the semaphore which the library made for it as root.
const sharing = `chmod a+rw /dev/shm/faketime_shm_$$ /dev/shm/sem.faketime_sem_$$ 2>/dev/null; exec "$@"`

// Start starts a [process.Command] on the clock. A nil clock is the machine's.
func (c *Clock) Start(cmd *exec.Cmd) (*process.Child, error) {
	if c == nil {
		return process.Start(cmd)
	}
	preload := c.library
	if usesJemalloc(cmd.Args) {
		// jemalloc reads the clock as it starts, while the library allocates as it starts, and the two deadlock.
		preload += ":libc.so.6"
	}
	env := cmd.Environ()
	for _, entry := range slices.Backward(env) {
		if others, has := strings.CutPrefix(entry, "LD_PRELOAD="); has {
			preload += ":" + others
			break
		}
	}
	cmd.Env = append(env, "LD_PRELOAD="+preload, "FAKETIME_TIMESTAMP_FILE="+c.file(), "FAKETIME_NO_CACHE=1",
		"FAKETIME_DONT_FAKE_MONOTONIC=1", "FAKETIME_FORCE_MONOTONIC_FIX=0", "NO_FAKE_STAT=1")
	if os.Getuid() == 0 && cmd.Err == nil {
		cmd.Path, cmd.Args = "/bin/sh", slices.Concat([]string{"sh", "-c", sharing, "sh", cmd.Path}, cmd.Args[1:])
	}
	child, err := process.Start(cmd)
	if err == nil {
		go func() {
			// The library tidies up only after a process that ends in good order.
			<-child.Done()
			_ = os.Remove("/dev/shm/faketime_shm_" + strconv.Itoa(child.Pid()))
			_ = os.Remove("/dev/shm/sem.faketime_sem_" + strconv.Itoa(child.Pid()))
		}()
	}
	return child, err
}

// ErrUnmoved marks the error of a move that the process cannot have felt.
var ErrUnmoved = errors.New("its clock did not move")

// Move is a part of a clock's error.
type Move struct {
	clock *Clock
	// made is how much of it has been added so far.
	made     time.Duration
	err      error
	stop     chan struct{}
	drifting sync.WaitGroup
	// wasRead reports whether the clock has been read since it first moved.
	wasRead func() bool
}

// Move puts the clock of a child forward, or back if by is negative: at once, or evenly over some time.
func (c *Clock) Move(child *process.Child, by, over time.Duration) (_ *Move, err error) {
	for _, pid := range child.Pids() {
		if err := checkRunning(pid); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnmoved, err)
		}
	}
	m, began := &Move{clock: c, stop: make(chan struct{})}, time.Now()
	advance := func() {
		wanted := by
		if elapsed := time.Since(began); elapsed < over {
			wanted = time.Duration(float64(by) * float64(elapsed) / float64(over))
		}
		m.err, m.made = cmp.Or(m.err, c.add(wanted-m.made)), wanted
	}
	advance()
	if m.wasRead, err = watchReads(c.dir); err != nil || m.err != nil {
		return nil, errors.Join(err, m.err, c.add(-m.made))
	}
	m.drifting.Go(func() {
		for ; m.made != by; advance() {
			select {
			case <-m.stop:
				return
			case <-time.After(driftStep):
			}
		}
	})
	return m, nil
}

// Undo takes the move back in one step. Call it once.
func (m *Move) Undo() error {
	close(m.stop)
	m.drifting.Wait()
	read := m.wasRead()
	if err := cmp.Or(m.clock.add(-m.made), m.err); err != nil || read {
		return err
	}
	return fmt.Errorf("%w: it did not read its wall clock meanwhile", ErrUnmoved)
}
