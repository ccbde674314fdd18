package command

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/sys/process"
	"github.com/leasesoak/leasesoak/internal/wire/httpconn"
	"github.com/leasesoak/leasesoak/internal/wire/templated"
)

var (
	errTooLarge = fmt.Errorf("the reply is larger than the limit of %d MiB", templated.MaxReply>>20)
	errTimeout  = errors.New("no answer in time, so the program was killed")
)

// perCallDriver runs the program once for each call.
type perCallDriver struct {
	program
	fabric *templated.Fabric
	calls  map[templated.Name]templated.Call
}

func (d perCallDriver) Prepare(ctx context.Context, run fabric.Run) (fabric.Profile, error) {
	if _, err := exec.LookPath(d.target.Command[0]); err != nil {
		return fabric.Profile{}, err
	}
	profile := d.fabric.Profile(run, d.target.Credential != nil)
	profile.Notes = append(profile.Notes, "Each call's latency includes starting the program.")
	return profile, d.callIfDefined(ctx, run, templated.Setup)
}

func (d perCallDriver) Outline() fabric.Profile { return d.fabric.Profile(fabric.Run{}, false) }

func (d perCallDriver) Open(ctx context.Context, run fabric.Run, _ fabric.Profile, agent fabric.Agent) (fabric.Client, error) {
	c, err := d.caller(ctx, run, agent)
	if err != nil {
		return nil, err
	}
	return d.fabric.Client(perCall{c, d.calls}, run, agent), nil
}

func (d perCallDriver) Cleanup(ctx context.Context, run fabric.Run, _ fabric.Profile) error {
	return d.callIfDefined(ctx, run, templated.Cleanup)
}

func (d perCallDriver) callIfDefined(ctx context.Context, run fabric.Run, name templated.Name) error {
	c, err := d.caller(ctx, run, templated.Preparer)
	if err != nil {
		return err
	}
	return d.fabric.CallIfDefined(ctx, perCall{c, d.calls}, run, name)
}

// perCall is one agent's transport.
type perCall struct {
	caller
	calls map[templated.Name]templated.Call
}

func (perCall) Close() error { return nil }

func (t perCall) Call(ctx context.Context, name templated.Name, values *templated.Values) (templated.Reply, error) {
	args, err := fillArgs(t.calls[name].Templates, values)
	if err != nil {
		return templated.Reply{}, err
	}
	if expired(ctx) {
		return templated.Reply{}, httpconn.ErrTooLate
	}
	ctx, cancel := httpconn.Bound(ctx)
	defer cancel()
	stdout := capped{full: make(chan struct{})}
	var stderr process.Tail
	cmd := t.command(args...)
	cmd.Env = append(cmd.Env, "LEASESOAK_REQUEST="+values.Text(templated.Request))
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	child, err := process.Start(cmd)
	if err != nil {
		return templated.Reply{}, fmt.Errorf("%w: %w", fabric.ErrFailed, err)
	}
	select {
	case <-child.Done():
	case <-stdout.full:
	case <-ctx.Done():
		err = errTimeout
	}
	child.Kill()
	got := templated.Reply{Status: cmd.ProcessState.ExitCode(), Unit: "exit status", Err: child.Wait(), Stderr: stderr.String()}
	switch {
	case stdout.overflowed:
		return got, errTooLarge
	case err == nil && !cmd.ProcessState.Exited():
		err = got.Err // what it printed before a signal ended it is no answer
	}
	got.Body = stdout.text.String()
	return got, err
}

func expired(ctx context.Context) bool {
	deadline, bounded := ctx.Deadline()
	return ctx.Err() != nil || bounded && !time.Now().Before(deadline)
}

func fillArgs(templates []templated.Template, values *templated.Values) ([]string, error) {
	args := make([]string, len(templates))
	for i, template := range templates {
		args[i] = template.Fill(values, nil)
		if template[0].Literal == "" && strings.HasPrefix(args[i], "-") && !slices.Contains(args[:i], "--") {
			return nil, fmt.Errorf("%w: {%s} starts with a dash and would be read as an option: write --flag={%[2]s}, or put -- before it",
				fabric.ErrFailed, template[0].Name)
		}
	}
	return args, nil
}

// capped keeps a reply, and closes full if it passes the limit.
type capped struct {
	text       strings.Builder
	full       chan struct{}
	overflowed bool
}

func (c *capped) Write(data []byte) (int, error) {
	if c.text.Len()+len(data) <= templated.MaxReply {
		return c.text.Write(data)
	}
	if !c.overflowed {
		c.overflowed = true
		close(c.full)
	}
	return 0, errTooLarge
}
