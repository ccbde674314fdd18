package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/dev/bench/responder"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

const (
	leastVegetaRatio = 2.5
	leastWrkRatio    = 0.5
	mostStartLagMS   = 2.0
)

func (b *bench) speed(ctx context.Context) error {
	for _, program := range []string{b.leasesoak, b.vegeta, b.wrk} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w (see -help)", err)
		}
	}
	flags := []string{"--duration", b.duration.String()}
	if b.agents > 0 {
		flags = append(flags, "--agents", strconv.Itoa(b.agents))
	}
	var full result.Result
	besideVegeta, besideWrk := comparison{peer: "vegeta"}, comparison{peer: "wrk"}
	for range max(b.rounds, 1) {
		var ours cost
		var err error
		if full, ours, err = b.soak(ctx, "leasesoak", flags...); err != nil {
			return err
		}
		vegeta, wrk, err := b.peers(ctx, full.Run.Agents)
		if err != nil {
			return err
		}
		besideVegeta.add(ours, vegeta)
		besideWrk.add(ours, wrk)
	}
	rate := strconv.Itoa(int(full.Load.CreatedPerSecond / 2))
	half, _, err := b.soak(ctx, "leasesoak --rate "+rate, append(flags, "--rate", rate)...)
	if err != nil {
		return err
	}
	b.compare(besideWrk, leastWrkRatio)
	b.compare(besideVegeta, leastVegetaRatio)
	lag := half.Load.StartLag.P99
	b.goal(lag < mostStartLagMS, "start lag at half the rate %.2f ms at p99 (under %g)", lag, mostStartLagMS)
	return nil
}

// peers has vegeta and wrk read one task over and over, with the headers that the driver sends.
func (b *bench) peers(ctx context.Context, connections int) (vegeta, wrk cost, err error) {
	header, body, err := b.peerRequest(ctx)
	if err != nil {
		return vegeta, wrk, err
	}
	targets, script := "POST "+b.url+"\n", fmt.Sprintf("wrk.method = \"POST\"\nwrk.body = %q\n", body)
	for name := range header {
		targets += name + ": " + header.Get(name) + "\n"
		script += fmt.Sprintf("wrk.headers[%q] = %q\n", name, header.Get(name))
	}
	in := func(name string) string { return filepath.Join(b.dir, name) }
	for name, text := range map[string]string{"body": body, "targets": targets + "@" + in("body") + "\n", "wrk.lua": script} {
		if err := os.WriteFile(in(name), []byte(text), 0o600); err != nil {
			return vegeta, wrk, err
		}
	}
	count, seconds := strconv.Itoa(connections), fmt.Sprintf("%ds", max(1, b.duration/time.Second))
	// vegeta writes its results as we write our history; its report is not charged to it.
	vegeta, err = b.peer(ctx, "vegeta", b.vegeta, "attack", "-rate=0", "-workers="+count, "-max-workers="+count,
		"-duration="+seconds, "-targets="+in("targets"), "-output="+in("results"))
	if err == nil {
		wrk, err = b.peer(ctx, "wrk", b.wrk, "-t1", "-c"+count, "-d"+seconds, "-s", in("wrk.lua"), b.url)
	}
	return vegeta, wrk, err
}

func (b *bench) peerRequest(ctx context.Context) (http.Header, string, error) {
	dialer, err := mcpwire.NewDialer(fabric.Target{URLs: []string{b.url}}, 0)
	if err != nil {
		return nil, "", err
	}
	session, err := dialer.Connect(ctx, fabric.Agent{Name: "peer"})
	if err != nil {
		return nil, "", err
	}
	// The plain responder goes on knowing a session that has been closed.
	defer session.Close()
	version, meta := responder.Legacy, ""
	if b.responder == "fast" {
		version, meta = mcpwire.Modern, `,"_meta":{"io.modelcontextprotocol/protocolVersion":"`+mcpwire.Modern+
			`","io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":{"name":"peer","version":"1"}}`
	}
	if _, err := session.Negotiate(ctx, version); err != nil {
		return nil, "", err
	}
	created, err := session.CallTool(ctx, "create_task", []byte(`{"title":"peer","body":"A task that is only read.","domain":"peers"}`))
	body := `{"jsonrpc":"2.0","id":"peer-1","method":"tools/call","params":{"name":"get_task","arguments":{"id":` +
		created.Tool.Payload().Get("task.id").Raw + "}" + meta + "}}"
	return session.Headers("tools/call", "get_task"), body, err
}

// peer credits a tool with the calls that the responder answered while it ran.
func (b *bench) peer(ctx context.Context, name string, argv ...string) (cost, error) {
	before, err := b.answered()
	if err != nil {
		return cost{}, err
	}
	_, spent, err := timed(ctx, argv...)
	if err != nil {
		return cost{}, err
	}
	after, err := b.answered()
	if spent.calls = after - before; err == nil && spent.calls == 0 {
		err = fmt.Errorf("the responder answered no call of %s", name)
	}
	if err == nil {
		spent.print(name)
	}
	return spent, err
}

func (b *bench) answered() (uint64, error) {
	response, err := http.Get(strings.TrimSuffix(b.url, "/mcp") + "/answered")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(string(text), 10, 64)
}
