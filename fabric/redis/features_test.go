package redis

import (
	"fmt"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/fabrictest"
	"github.com/leasesoak/leasesoak/fabric/internal/testserver"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/scenario/starter"
)

var wholeStream = Options{Stream: Stream{Batch: true, Wait: true, Tokens: true, Attempts: 3}}

func (s server) features(t *testing.T) {
	started, _ := starter.For("redis")
	for name, driver := range map[string]fabric.Driver{
		"stream":  s.driver(t, wholeStream),
		"starter": testserver.FromScenario(t, "redis", started, s.target, New),
		"full":    testserver.FromScenario(t, "redis", read(t, "../../docs/examples/redis-full.yaml"), s.target, New),
	} {
		t.Run(name, func(t *testing.T) {
			if name == "starter" && !testenv.Full() {
				t.Skip("the full example has all that it has; LEASESOAK_FULL=1 runs it")
			}
			fabrictest.Lifecycle(t, driver, fabrictest.LifecycleOptions{Parallel: true})
			if testenv.Full() {
				testserver.Soak(t, driver, 0)
			}
		})
	}
	t.Run("switches", s.optionsSwitchFeaturesOn)
	t.Run("batches", s.repliesOfBatches)
	t.Run("duplicates", s.repliesOfUniqueCreates)
	t.Run("kill connections", func(t *testing.T) {
		testserver.CheckKillConnections(t, func() fabric.Driver { return s.driver(t, Options{}) })
	})
}

func (s server) optionsSwitchFeaturesOn(t *testing.T) {
	for name, c := range map[string]struct {
		options Options
		want    string
	}{
		"plain stream": {}, "plain scripts": {options: example(t)}, "stream": {wholeStream, "batch, wait"},
		"starter": {testserver.StarterOptions[Options](t, "redis"), "delay, batch"},
	} {
		queue := testserver.OpenQueue(t, s.driver(t, c.options), time.Minute)
		if p := queue.Profile; p.Features.String() != c.want || p.Offers(queue.Client, fabric.OpFail) != (c.want != "") {
			t.Errorf("%s: got %q and lacks %v, want %q", name, p.Features, p.Lacks, c.want)
		}
	}
}

func (s server) repliesOfBatches(t *testing.T) {
	for reply, want := range map[string]string{
		"{}": "empty []", "nil": "empty []", "{a, 1}": "ok [1]", "{{a, 1}}": "ok [1]",
		"{{a, 1}, {b, 1, 'payload'}}": "ok [1 2]", "{a, 1, b, 1}": "ok [1 2]", "{a, 1, a, 2, b, 1}": "ok [1 1 2]",
		"{{a, 1}, {}}": "unknown []", "{{a, 1}, {b}}": "unknown []", "{a, 1, b}": "unknown []", "{a, 1, 'payload', 5}": "unknown []", "{0, {a, 1}}": "unknown []",
	} {
		options := example(t)
		options.Batch, options.ClaimNext.Script = 2, "local a, b = 'leasesoak-r-1', 'leasesoak-r-2' return "+reply
		tasks, err := testserver.OpenQueue(t, s.driver(t, options), time.Minute).Batch(t, 2)
		if got := fmt.Sprint(fabric.OutcomeOf(err), tasks); got != want {
			t.Errorf("%s: got %s (%v), want %s", reply, got, err, want)
		}
	}
}

func (s server) repliesOfUniqueCreates(t *testing.T) {
	for reply, want := range map[string]fabric.Outcome{
		"ARGV[1]": fabric.OK, "7": fabric.OK, "nil": fabric.Refused, "0": fabric.Refused, "'leasesoak-r-9'": fabric.Refused, "-1": fabric.Unknown,
	} {
		options := example(t)
		options.Create = Call{Script: "return " + reply, Args: []string{"{key}", "{unique}"}, Returns: []string{"id"}}
		if err := testserver.OpenQueue(t, s.driver(t, options), time.Minute).AddWith(t, 1, fabric.CreateOptions{Unique: "u"}); fabric.OutcomeOf(err) != want {
			t.Errorf("%s: got %v, want %v", reply, err, want)
		}
	}
}
