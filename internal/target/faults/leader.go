package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/internal/sys/process"
	"github.com/leasesoak/leasesoak/internal/sys/secrets"
	"github.com/leasesoak/leasesoak/internal/target"
)

// Leader is the process name that stands for whichever process leads at the time.
const Leader = "leader"

const (
	// leaderPatience covers an election, and leaderTimeout one answer.
	leaderPatience = 30 * time.Second
	leaderTimeout  = 15 * time.Second
	leaderRetry    = 250 * time.Millisecond
)

// FindLeader runs the command until it names exactly one process, and returns that name.
// The command gets env (NAME=value), and its error output goes to log, which may be nil.
func (f *Fleet) FindLeader(ctx context.Context, command target.Command, env []string, log io.Writer) (string, error) {
	argv, err := secrets.ExpandAll(command)
	if err != nil {
		return "", err
	}
	for deadline := time.Now().Add(leaderPatience); ; {
		name, err := f.askForLeader(ctx, argv, env, log)
		if err == nil {
			return name, nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(leaderRetry):
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return "", fmt.Errorf("the leader command %w", err)
		}
	}
}

func (f *Fleet) askForLeader(ctx context.Context, argv, env []string, log io.Writer) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, leaderTimeout)
	defer cancel()
	var answer, complaint process.Tail
	cmd := process.Command(ctx, argv)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Environ(), env...), &answer, &complaint
	if log != nil {
		cmd.Stderr = io.MultiWriter(&complaint, log)
	}
	child, err := process.Start(cmd)
	if err == nil {
		err = child.Wait()
	}
	// Its exit status does not count against an answer: a loop over the nodes ends with the last one's.
	switch named := f.namedIn(answer.String()); {
	case len(named) == 1:
		return named[0], nil
	case len(named) > 1:
		return "", errors.New("names several processes: " + strings.Join(named, ", "))
	case err != nil:
		return "", complaint.Explain(fmt.Errorf("failed: %w", err))
	}
	return "", complaint.Explain(fmt.Errorf("printed %.80q, and must print the name of a process in target.start or the port of its ready address", answer.String()))
}

var wordPattern = regexp.MustCompile(`\w([\w.-]*\w)?`)

// namedIn returns the processes whose names are words of the text, or else those whose ports are.
func (f *Fleet) namedIn(text string) []string {
	if f == nil {
		return nil
	}
	words := wordPattern.FindAllString(text, -1)
	var byName, byPort []string
	for _, m := range f.members {
		if slices.Contains(words, m.name) {
			byName = append(byName, m.name)
		}
		if _, port, _ := net.SplitHostPort(m.probe.address); slices.Contains(words, port) {
			byPort = append(byPort, m.name)
		}
	}
	if len(byName) > 0 {
		return byName
	}
	return byPort
}

// AimsAtLeader reports whether the fault's process is picked by a leader command. A
// process that is called leader is simply itself.
func (f Fault) AimsAtLeader(processes []Process) bool {
	return f.Process == Leader && !slices.ContainsFunc(processes, func(p Process) bool { return p.Name == Leader })
}
