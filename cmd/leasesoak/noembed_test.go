package main

import (
	"context"
	"net"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/leasesoak/leasesoak/internal/cluster/embedded"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/sys/process"
)

// standIn is one Temporal CLI server for all tests, which takes the place of the
// embedded server under -tags noembed.
var standIn struct {
	once    sync.Once
	address string
	stop    func()
}

// withTemporal adds --temporal to a command that would need the embedded server,
// if this build has none.
func (u *user) withTemporal(args []string) []string {
	if embedded.HasTemporal || !slices.Contains([]string{"run", "hunt", "capacity"}, args[0]) || slices.Contains(args, "--temporal") {
		return args
	}
	temporal := temporalCLI(u)
	standIn.once.Do(func() {
		standIn.address = testenv.FreeAddress(u)
		_, port, _ := net.SplitHostPort(standIn.address)
		server, err := process.Start(process.Command(context.Background(),
			[]string{temporal, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port, "--log-level", "error"}))
		if err != nil {
			u.Fatal(err)
		}
		standIn.stop = server.Kill
		u.await("the namespace", func() bool {
			return u.startProgram(temporal, "operator", "namespace", "describe", "--address", standIn.address, "--namespace", "default").status() == 0
		})
	})
	return slices.Concat(args, []string{"--temporal", standIn.address})
}

func TestABuildWithoutTemporalSaysWhatToPass(t *testing.T) {
	if embedded.HasTemporal {
		t.Skip("needs -tags noembed")
	}
	u := newUser(t)
	for _, args := range [][]string{{"run"}, {"run", "--out", "out"}, {"run", "--dry-run"}, {"hunt"}, {"capacity"}} {
		u.startProgram(append([]string{self(t)}, args...)...).exits(2, "--temporal", "temporal server start-dev")
	}
	if left, err := os.ReadDir(u.dir); err != nil || len(left) > 0 {
		t.Errorf("it left %v (%v)", left, err)
	}
}
