package target

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/sys/process"
	"github.com/leasesoak/leasesoak/internal/sys/units"
)

const (
	// maxCommands bounds the credential commands that run at once.
	maxCommands    = 8
	commandTimeout = 30 * time.Second
	maxSecret      = 64 << 10
	// mtimeStep is how coarse a file's modification time may be.
	mtimeStep = time.Second
)

type secretSource func(context.Context, fabric.Agent) (string, error)

// credential returns the source of each agent's secret, or nil if there is none.
func credential(c Credentials) (secretSource, error) {
	var source secretSource
	switch {
	case c.File != "":
		source = (&secretFile{path: c.File}).secret
		// A missing file is better found now than by every agent.
		if _, err := source(context.Background(), fabric.Agent{}); err != nil {
			return nil, err
		}
	case len(c.Command) > 0:
		source = secretCommand{c.Command, make(chan struct{}, maxCommands)}.secret
	default:
		return nil, nil
	}
	return func(ctx context.Context, agent fabric.Agent) (string, error) {
		secret, err := source(ctx, agent)
		if err != nil {
			return "", err
		}
		return c.Prefix + secret, nil
	}, nil
}

// secretFile shares out a file's lines, and reads it again only when it has changed.
type secretFile struct {
	path string

	mu      sync.Mutex
	secrets []string
	// read describes the file that secrets came from. It is nil while the file
	// is so new that another write might leave its time unchanged.
	read fs.FileInfo
}

func (f *secretFile) secret(_ context.Context, agent fabric.Agent) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.refresh(); err != nil {
		return "", fmt.Errorf("target.credentials.file: %w", err)
	}
	return f.secrets[agent.Number%len(f.secrets)], nil
}

func (f *secretFile) refresh() error {
	now, err := os.Stat(f.path)
	if err != nil {
		return withoutPath(err)
	}
	if f.read != nil && os.SameFile(f.read, now) && f.read.ModTime().Equal(now.ModTime()) && f.read.Size() == now.Size() {
		return nil
	}
	settled := time.Since(now.ModTime()).Abs() > mtimeStep
	data, err := readFile(f.path)
	if err != nil {
		return err
	}
	secrets, err := secretLines(data)
	if err != nil {
		return err
	}
	if f.secrets, f.read = secrets, nil; settled {
		f.read = now
	}
	return nil
}

func secretLines(data []byte) ([]string, error) {
	var secrets []string
	number := 0
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		number++
		switch line = strings.TrimSpace(line); {
		case strings.ContainsFunc(line, unicode.IsControl):
			return nil, fmt.Errorf("line %d holds a control character: a secret is one line of UTF-8 text", number)
		case line != "":
			secrets = append(secrets, line)
		}
	}
	if len(secrets) == 0 {
		return nil, errors.New("gave no secret")
	}
	return secrets, nil
}

// secretCommand runs a command for each secret. Its errors hold none of the
// command's output, which may be one.
type secretCommand struct {
	words []string
	slots chan struct{}
}

func (c secretCommand) secret(ctx context.Context, agent fabric.Agent) (string, error) {
	output, err := c.run(ctx, agent)
	var secrets []string
	if err == nil {
		secrets, err = secretLines(output)
	}
	if len(secrets) > 1 {
		err = fmt.Errorf("printed %d lines, not one secret", len(secrets))
	}
	if err != nil {
		return "", fmt.Errorf("target.credentials.command: %w", err)
	}
	return secrets[0], nil
}

func (c secretCommand) run(ctx context.Context, agent fabric.Agent) ([]byte, error) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	fill := strings.NewReplacer("{agent}", agent.Name, "{number}", strconv.Itoa(agent.Number))
	var words []string
	for _, word := range c.words {
		words = append(words, fill.Replace(word))
	}
	var output limitedBuffer
	command := process.Command(ctx, words)
	command.Stdout = &output
	child, err := process.Start(command)
	if err == nil {
		err = child.Wait()
	}
	switch {
	case output.full:
		return nil, errTooLong
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, err
	}
	return output.kept.Bytes(), nil
}

var errTooLong = fmt.Errorf("printed more than the limit of %s", units.Size(maxSecret))

type limitedBuffer struct {
	kept bytes.Buffer
	full bool
}

func (b *limitedBuffer) Write(data []byte) (int, error) {
	if b.full = b.kept.Len()+len(data) > maxSecret; b.full {
		return 0, errTooLong
	}
	return b.kept.Write(data)
}
