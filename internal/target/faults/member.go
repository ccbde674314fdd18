package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/leasesoak/leasesoak/internal/sys/process"
	"github.com/leasesoak/leasesoak/internal/sys/secrets"
	"github.com/leasesoak/leasesoak/internal/target/faketime"
	"github.com/leasesoak/leasesoak/internal/target/mesh"
)

// stopGrace is how long a process has between SIGTERM and SIGKILL.
const stopGrace = 5 * time.Second

// member is one process of a fleet, through all its restarts.
type member struct {
	name, dir           string
	setup, command, env []string
	probe               probe
	log                 *logFile
	incarnation         atomic.Pointer[incarnation]
	starvation          process.Starvation
	// mesh is nil unless the process has a network of its own there.
	mesh    *mesh.Mesh
	network int
	// clock is nil unless a fault may move the process's.
	clock *faketime.Clock

	// busy lets one fault at a time begin or end, and guards harms, which are those in force.
	busy  sync.Mutex
	harms map[ID]harm
}

// incarnation is one start of a member.
type incarnation struct {
	child *process.Child
	tail  process.Tail
	// endedByUs says that its end is our doing.
	endedByUs atomic.Bool
}

func newMember(parent string, spec Process) (*member, error) {
	if !filepath.IsLocal(spec.Name) || spec.Name == "." || strings.Contains(spec.Name, "/") {
		return nil, errors.New("its name must be fit for a folder")
	}
	dir, err := filepath.Abs(filepath.Join(parent, spec.Name))
	if err != nil {
		return nil, err
	}
	var failures error
	resolve := func(texts []string) []string {
		expanded, err := secrets.ExpandAll(texts)
		failures = errors.Join(failures, err)
		for i := range expanded {
			expanded[i] = strings.ReplaceAll(expanded[i], "{dir}", dir)
		}
		return expanded
	}
	var env []string
	for name, value := range spec.Env {
		env = append(env, name+"="+value)
	}
	m := &member{name: spec.Name, dir: dir, harms: map[ID]harm{}, setup: resolve(spec.Setup), command: resolve(spec.Command), env: resolve(env)}
	written := strings.Join(slices.Concat(spec.Setup, spec.Command, env, []string{spec.Ready}), " ")
	m.log = &logFile{path: dir + ".log", limit: maxLogSize, redact: secrets.Environment{}.Redactor(written)}
	m.probe, err = newProbe(spec.Ready)
	return m, errors.Join(failures, err)
}

// ensureRunning makes the process run, whatever state it is in.
func (m *member) ensureRunning(ctx context.Context) error {
	if current := m.incarnation.Load(); current != nil && !current.child.Ended() {
		return current.child.SignalTree(syscall.SIGCONT)
	}
	if err := m.exited(); err != nil {
		return err // starting it again would hide a crash
	}
	if err := m.launch(ctx); err != nil {
		return m.redacted(fmt.Errorf("process %s: %w", m.name, err))
	}
	return nil
}

func (m *member) launch(ctx context.Context) error {
	m.refreshMesh()
	if err := m.probe.awaitFree(ctx); err != nil {
		return err
	}
	if err := m.setUp(ctx); err != nil {
		return fmt.Errorf("setup: %w", err)
	}
	next := &incarnation{}
	argv := m.command
	if m.mesh != nil {
		program, err := exec.LookPath(argv[0])
		if err != nil {
			return err
		}
		// The setup may have had a server on the same port.
		m.refreshMesh()
		argv = m.mesh.Inside(m.network, append([]string{program}, argv[1:]...))
	}
	cmd := process.Command(context.WithoutCancel(ctx), argv)
	cmd.Env = append(os.Environ(), m.env...)
	cmd.Stdout = io.MultiWriter(&next.tail, m.log)
	cmd.Stderr = cmd.Stdout
	cmd.WaitDelay = stopGrace // a server may still be shutting down when its wrapper has gone
	m.log.note("starting")
	var err error
	if next.child, err = m.clock.Start(cmd); err == nil {
		m.incarnation.Store(next)
	}
	return err
}

// setUp runs the setup command, unless it has succeeded in this folder before.
func (m *member) setUp(ctx context.Context) error {
	// The marker is beside the folder, which programs like initdb want empty.
	marker := m.dir + ".setup-done"
	if _, err := os.Stat(marker); err == nil {
		return nil
	}
	if err := os.MkdirAll(m.dir, 0o755); err != nil {
		return err
	}
	if len(m.setup) > 0 {
		ctx, cancel := context.WithTimeout(ctx, commandTimeout)
		defer cancel()
		if err := process.Run(ctx, m.setup, m.env, m.log); err != nil {
			return err
		}
	}
	return os.WriteFile(marker, nil, 0o644)
}

func (m *member) kill() error {
	current := m.incarnation.Load()
	current.endedByUs.Store(true)
	m.log.note("killing")
	if err := current.child.SignalTree(syscall.SIGKILL); err != nil {
		return err
	}
	current.child.Kill()
	return nil
}

// refreshMesh closes the ports of a process that has ended, without the usual delay.
func (m *member) refreshMesh() {
	if m.mesh != nil {
		_ = m.mesh.Refresh() // Fleet.Exited reports it
	}
}

// terminate asks the process to end, and kills it if it has not in time.
func (m *member) terminate() {
	current := m.incarnation.Load()
	if current == nil || current.child.Ended() {
		return
	}
	current.endedByUs.Store(true)
	m.log.note("stopping")
	_ = current.child.SignalTree(syscall.SIGCONT)
	_ = syscall.Kill(-current.child.Pid(), syscall.SIGTERM)
	select {
	case <-current.child.Done():
	case <-time.After(stopGrace):
		_ = m.kill()
	}
}

func (m *member) exited() error {
	current := m.incarnation.Load()
	if current == nil || !current.child.Ended() || current.endedByUs.Load() {
		return nil
	}
	how := current.child.Wait()
	if how == nil {
		how = errors.New("exit status 0; it must stay in the foreground")
	}
	return m.redacted(current.tail.Explain(fmt.Errorf("process %s ended by itself (%w); its log is %s", m.name, how, m.log.path)))
}

// redacted hides the secrets that the process was given, and may have printed.
func (m *member) redacted(err error) error {
	if text := m.log.redact(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}
