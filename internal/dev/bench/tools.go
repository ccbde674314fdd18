package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/internal/dev/bench/responder"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/sys/process"
)

// responders holds each by the name that -responder takes.
var responders = map[string]func(net.Listener) error{"fast": responder.Serve, "plain": responder.ServePlain}

func respond(shape string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("http://%s/mcp\n", listener.Addr())
	return responders[shape](listener)
}

// startResponder runs this program again as the responder, until ctx ends.
func startResponder(ctx context.Context, shape string) (url string, err error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	command := process.Command(ctx, []string{self, "-mode", "respond", "-responder", shape})
	command.Stderr = os.Stderr
	_, stdin, stdout, err := process.StartPiped(command)
	if err != nil {
		return "", err
	}
	defer stdin.Close()
	defer stdout.Close()
	url, err = bufio.NewReader(stdout).ReadString('\n')
	return strings.TrimSpace(url), err
}

// cost is the calls that a tool made, and what it spent on them.
type cost struct {
	calls     uint64
	cpu, wall time.Duration
}

func (c cost) perCPUSecond() float64 { return float64(c.calls) / c.cpu.Seconds() }

func (c cost) plus(other cost) cost {
	return cost{c.calls + other.calls, c.cpu + other.cpu, c.wall + other.wall}
}

func (c cost) print(name string) {
	fmt.Printf("%-24s %10d calls %7.1f s %7.1f CPU-s %8.0f calls/CPU-s\n", name, c.calls, c.wall.Seconds(), c.cpu.Seconds(), c.perCPUSecond())
}

// timed runs a program. Its CPU time includes the descendants that it waited for.
func timed(ctx context.Context, argv ...string) (stdout []byte, spent cost, err error) {
	var output, log bytes.Buffer
	command := process.Command(ctx, argv)
	command.Stdout, command.Stderr = &output, &log
	began := time.Now()
	child, err := process.Start(command)
	if err != nil {
		return nil, cost{}, err
	}
	if err = child.Wait(); err != nil {
		err = fmt.Errorf("%s: %w\n%s", argv[0], err, log.Bytes()[max(0, log.Len()-2000):])
	}
	return output.Bytes(), cost{cpu: command.ProcessState.UserTime() + command.ProcessState.SystemTime(), wall: time.Since(began)}, err
}

// soak runs the throughput scenario. Only a pass counts, and only the calls that were checked.
func (b *bench) soak(ctx context.Context, name string, flags ...string) (found result.Result, spent cost, err error) {
	out := filepath.Join(b.dir, "run")
	defer os.RemoveAll(out)
	stdout, spent, err := timed(ctx, append([]string{b.leasesoak, "run", "throughput", "--target", b.url, "--json", "--out", out}, flags...)...)
	if unread := json.Unmarshal(stdout, &found); unread != nil {
		return found, spent, errors.Join(err, unread)
	}
	if err != nil || found.Load == nil || found.Run == nil {
		return found, spent, fmt.Errorf("%s: %s: %s", name, found.Verdict, strings.Join(found.Reasons, "; "))
	}
	spent.calls = found.Calls
	spent.print(name)
	return found, spent, nil
}
