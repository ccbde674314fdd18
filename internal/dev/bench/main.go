// Command bench measures what leasesoak costs, against a responder in another
// process. Its figures are CPU time, user and system, of whole process trees.
//
//	go run ./internal/dev/bench -leasesoak PATH              beside vegeta and wrk
//	go run ./internal/dev/bench -leasesoak PATH -mode scale  ten times the agents, tasks or duration
//	go run ./internal/dev/bench -leasesoak PATH -mode postgres -target URL   beside pgbench; or redis, beside redis-benchmark
//	go run ./internal/dev/bench -mode driver                 the MCP driver alone
//
// It exits with 1 if a figure misses its goal, and with 2 if it could not measure.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// bench is one invocation.
type bench struct {
	leasesoak, vegeta, wrk string
	duration               time.Duration
	agents, rounds         int
	responder, cpuProfile  string

	// url is the responder's or the database's, and dir a scratch folder.
	url, dir string
	missed   bool
}

func main() {
	var b bench
	mode := flag.String("mode", "speed", "speed, scale, driver, postgres, redis, or respond to run only the responder")
	flag.StringVar(&b.responder, "responder", "fast", "fast, or plain for one on net/http that answers in text blocks")
	flag.StringVar(&b.leasesoak, "leasesoak", "leasesoak", "the leasesoak binary")
	flag.StringVar(&b.url, "target", "", "in postgres and redis mode, the server's URL")
	flag.StringVar(&b.vegeta, "vegeta", "vegeta", "the vegeta binary: go install github.com/tsenart/vegeta/v12@v12.13.0")
	flag.StringVar(&b.wrk, "wrk", "wrk", "the wrk binary: apt-get install wrk")
	flag.DurationVar(&b.duration, "duration", 30*time.Second, "how long each tool runs; in scale mode, the longest run is ten times this")
	flag.IntVar(&b.rounds, "rounds", 5, "how often leasesoak and its peers take turns")
	flag.IntVar(&b.agents, "agents", 0, "agents, and the peers' connections (default: the throughput scenario's)")
	flag.StringVar(&b.cpuProfile, "cpuprofile", "", "in driver mode, write a CPU profile to this file")
	flag.Parse()
	if err := b.run(*mode); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if b.missed {
		os.Exit(1)
	}
}

func (b *bench) run(mode string) (err error) {
	if responders[b.responder] == nil {
		return fmt.Errorf("responder %q is neither fast nor plain", b.responder)
	}
	if mode == "respond" {
		return respond(b.responder)
	}
	measure := map[string]func(context.Context) error{"speed": b.speed, "scale": b.scale, "driver": b.driver, "postgres": b.postgres, "redis": b.redis}[mode]
	if measure == nil {
		return fmt.Errorf("mode %q is not one of speed, scale, driver, postgres, redis, respond", mode)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if b.dir, err = os.MkdirTemp("", "leasesoak-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if mode != "postgres" && mode != "redis" {
		if b.url, err = startResponder(ctx, b.responder); err != nil {
			return err
		}
	}
	return measure(ctx)
}

// goal prints a figure beside its goal.
func (b *bench) goal(met bool, format string, values ...any) {
	verdict := "met"
	if !met {
		verdict, b.missed = "MISSED", true
	}
	fmt.Printf("%s: %s\n", fmt.Sprintf(format, values...), verdict)
}
