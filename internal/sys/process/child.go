// Package process runs other programs, each in a process group of its own that
// is gone when this process ends, however it ends.
//
// It knows nothing of what the programs are for. Its errors name a program but
// never its arguments, which may hold secrets.
package process

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// outputGrace is how long output may stay open after a program has ended.
const outputGrace = 2 * time.Second

// Command describes a child for [Start] or [StartPiped]. Its whole group is
// killed when the context ends. No shell reads the arguments.
func Command(ctx context.Context, argv []string) *exec.Cmd {
	if len(argv) == 0 {
		return &exec.Cmd{Err: errors.New("the command is empty")}
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.SysProcAttr = attributes()
	cmd.Cancel = func() error { return signalGroup(cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = outputGrace
	return cmd
}

// Child is a started program. It is safe for concurrent use.
type Child struct {
	pid  int
	done chan struct{}
	err  error
}

// Start starts a [Command]. When the program ends, so does the rest of its
// group. Start also waits for it, so do not call cmd.Wait or cmd.StdoutPipe.
func Start(cmd *exec.Cmd) (*Child, error) {
	return start(cmd, func(group int) {
		_ = signalGroup(group, syscall.SIGKILL)
		unwatch(group)
	})
}

func start(cmd *exec.Cmd, ended func(group int)) (*Child, error) {
	child := &Child{done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the death signal when the forking thread ends, so no other
		// goroutine may have this thread, and end it, while the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := cmd.Start(); err != nil {
			started <- err
			return
		}
		child.pid = cmd.Process.Pid
		watch(child.pid)
		started <- nil
		if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
			child.err = err
		}
		ended(child.pid)
		close(child.done)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return child, nil
}

// StartPiped is [Start] with pipes to the child's stdin and from its stdout.
// Both take deadlines, outlast the child, and are the caller's to close.
func StartPiped(cmd *exec.Cmd) (child *Child, stdin, stdout *os.File, err error) {
	childIn, stdin, err := os.Pipe()
	if err != nil {
		return nil, nil, nil, err
	}
	defer childIn.Close()
	stdout, childOut, err := os.Pipe()
	if err != nil {
		stdin.Close()
		return nil, nil, nil, err
	}
	defer childOut.Close()
	cmd.Stdin, cmd.Stdout = childIn, childOut
	if child, err = Start(cmd); err != nil {
		stdin.Close()
		stdout.Close()
		return nil, nil, nil, err
	}
	return child, stdin, stdout, nil
}

// Pid returns the id of the child, which is also that of its group.
func (c *Child) Pid() int { return c.pid }

// Done is closed once the child has ended.
func (c *Child) Done() <-chan struct{} { return c.done }

// Ended reports whether the child has ended.
func (c *Child) Ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// Wait waits for the child and returns how it ended, as [exec.Cmd.Wait] does.
func (c *Child) Wait() error {
	<-c.done
	return c.err
}

// Kill ends the child's group at once, and waits for the child.
func (c *Child) Kill() {
	if !c.Ended() {
		_ = signalGroup(c.pid, syscall.SIGKILL)
	}
	<-c.done
}

// Stop asks the child's group to end, and kills it after the grace period.
func (c *Child) Stop(grace time.Duration) {
	if c.Ended() {
		return
	}
	_ = signalGroup(c.pid, syscall.SIGTERM)
	select {
	case <-c.done:
	case <-time.After(grace):
		c.Kill()
	}
}

func signalGroup(group int, signal syscall.Signal) error {
	err := syscall.Kill(-group, signal)
	if errors.Is(err, syscall.ESRCH) {
		return os.ErrProcessDone
	}
	return err
}
