package mcpwire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	children "github.com/leasesoak/leasesoak/internal/sys/process"
	"github.com/leasesoak/leasesoak/internal/wire/httpconn"
)

// exitGrace is how long a server gets to exit by itself once its input or output has closed.
const exitGrace = time.Second

// process is a server on stdio, in a process group of its own.
type process struct {
	argv []string
	// abort kills the process, for a reason that calls then report.
	abort  context.CancelCauseFunc
	stdin  *os.File
	stderr tail
	// writing is held while a line is written.
	writing chan struct{}
	// done is closed when the group is gone and its output is read; why is then set.
	done chan struct{}
	why  error

	strayOutput, answering atomic.Bool

	mu    sync.Mutex
	owed  map[string]chan string
	limit int
}

func startProcess(template []string, agent fabric.Agent, onEnd func(*process)) (*process, error) {
	p := &process{writing: make(chan struct{}, 1), done: make(chan struct{}), owed: map[string]chan string{}, limit: MaxReply}
	for _, argument := range template {
		p.argv = append(p.argv, strings.ReplaceAll(argument, "{agent}", agent.Name))
	}
	var life context.Context
	life, p.abort = context.WithCancelCause(context.Background())
	command := children.Command(life, p.argv)
	command.Stderr = &p.stderr
	child, stdin, stdout, err := children.StartPiped(command)
	if err != nil {
		p.abort(err)
		return nil, fmt.Errorf("%w: cannot start the server: %w", fabric.ErrFailed, err)
	}
	p.stdin = stdin
	go func() {
		p.supervise(child, stdout)
		if p.why = context.Cause(life); p.why == nil {
			p.why = fmt.Errorf("the server's process ended (%s)%s", command.ProcessState, p.lastStderrLine())
		}
		p.abort(nil)
		close(p.done)
		onEnd(p)
	}()
	return p, nil
}

// supervise returns once the process is gone and its last answers are handed out.
func (p *process) supervise(child *children.Child, stdout *os.File) {
	drained := make(chan struct{})
	go func() {
		p.readOutput(stdout)
		close(drained)
	}()
	select {
	case <-child.Done():
		_ = stdout.SetReadDeadline(time.Now().Add(exitGrace))
		<-drained
	case <-drained:
		kill := time.AfterFunc(exitGrace, func() { p.abort(errors.New("the server closed its output")) })
		<-child.Done()
		kill.Stop()
	}
	_, _ = stdout.Close(), p.stdin.Close()
}

func (p *process) lastStderrLine() string {
	text := bytes.TrimSpace(p.stderr.last)
	if len(text) == 0 {
		return ""
	}
	last := string(text[bytes.LastIndexByte(text, '\n')+1:])
	return ": " + httpconn.Quote(last, p.secretsIn(last))
}

// secretsIn takes the process's arguments and environment for secrets, as any of them may be one.
func (p *process) secretsIn(text string) []string {
	const shortestSecret = 8
	var secrets []string
	for _, setting := range append(os.Environ(), p.argv[1:]...) {
		if _, value, assigns := strings.Cut(setting, "="); assigns {
			setting = value
		}
		for word := range strings.FieldsSeq(setting) {
			if len(word) >= shortestSecret && !strings.HasPrefix(word, "--") && strings.Contains(text, word) {
				secrets = append(secrets, word)
			}
		}
	}
	return secrets
}

func (p *process) ended() error {
	select {
	case <-p.done:
		return p.why
	default:
		return nil
	}
}

// stop closes the server's input, and kills it if it does not take the hint.
func (p *process) stop() {
	_ = p.stdin.Close()
	select {
	case <-p.done:
	case <-time.After(exitGrace):
		p.abort(errors.New("the server's process was stopped"))
		<-p.done
	}
}

// tail keeps the end of what is written to it.
type tail struct{ last []byte }

func (t *tail) Write(text []byte) (int, error) {
	const kept = 4 << 10
	t.last = append(t.last, text[max(0, len(text)-kept):]...)
	t.last = t.last[max(0, len(t.last)-kept):]
	return len(text), nil
}
