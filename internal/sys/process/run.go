package process

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"
)

// Run runs a program to its end, with env (NAME=value) added to ours. Its
// stdout and stderr go to output, which may be nil, and their tail is in the
// error. What it leaves in the background lives until this process ends.
func Run(ctx context.Context, argv []string, env []string, output io.Writer) error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	cmd := Command(ctx, argv)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout, cmd.Stderr = writer, writer
	child, err := start(cmd, unwatchWhenEmpty)
	writer.Close()
	if err != nil {
		reader.Close()
		return err
	}
	var tail Tail
	copyOutput(child, reader, &tail, output)
	if err = child.Wait(); err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return tail.Explain(fmt.Errorf("%s: %w", argv[0], err))
}

// copyOutput returns soon after the child has ended, even if something that it
// left in the background holds the pipe.
func copyOutput(child *Child, reader *os.File, tail *Tail, output io.Writer) {
	go func() {
		<-child.Done()
		_ = reader.SetReadDeadline(time.Now().Add(outputGrace))
	}()
	buffer := make([]byte, 4096)
	for {
		n, err := reader.Read(buffer)
		if err != nil {
			break
		}
		_, _ = tail.Write(buffer[:n])
		if output != nil {
			_, _ = output.Write(buffer[:n]) // a full log must not block the program
		}
	}
	go func() {
		// Closing the pipe now would kill the background writer with SIGPIPE.
		<-child.Done()
		_ = reader.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, reader)
		reader.Close()
	}()
}

const tailSize = 1024

// Tail is a writer that keeps the last kilobyte. It is safe for concurrent use.
type Tail struct {
	mu   sync.Mutex
	kept []byte
	// cut says that earlier output has been dropped.
	cut bool
}

func (t *Tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cut = t.cut || len(t.kept)+len(data) > tailSize
	t.kept = append(t.kept, data[max(0, len(data)-tailSize):]...)
	t.kept = t.kept[max(0, len(t.kept)-tailSize):]
	return len(data), nil
}

// String returns the tail as one line that is safe to print.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := string(t.kept)
	if t.cut {
		// The first word may be the end of a secret, which could no longer be recognised.
		text = strings.TrimLeftFunc(text, func(r rune) bool { return !unicode.IsSpace(r) })
	}
	lines := strings.FieldsFunc(strings.TrimSpace(text), func(r rune) bool { return r == '\n' || r == '\r' })
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, strings.Join(lines, " | "))
}

// Explain adds the tail, if there is any, to an error.
func (t *Tail) Explain(err error) error {
	if text := t.String(); text != "" {
		return fmt.Errorf("%w; its output ends: %s", err, text)
	}
	return err
}
