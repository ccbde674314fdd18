// Package testtarget serves the reference server in virtual time, to scenarios that name [URL].
package testtarget

import (
	"net/http"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/mcp"
	"github.com/leasesoak/leasesoak/fabric/reference"
	"github.com/leasesoak/leasesoak/internal/dev/testnet"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// URL stands for the server. Nothing is ever sent to that address.
const URL = "http://127.0.0.1/mcp"

// Serve starts a server until the test ends, behind any layers, and returns the drivers that reach it.
func Serve(t *testing.T, options reference.Options, layers ...func(http.Handler) http.Handler) []scenario.Driver {
	// A call takes time, or no two could overlap.
	options.ServiceTime = 100 * time.Microsecond
	server, err := reference.New(options)
	if err != nil {
		t.Fatal(err)
	}
	front, network := &http.Server{Handler: server.Handler()}, testnet.Listen()
	for _, layer := range layers {
		front.Handler = layer(front.Handler)
	}
	go func() { _ = front.Serve(network) }()
	t.Cleanup(func() {
		front.Close()
		server.Close()
		// A request that is under way must end before the bubble does.
		time.Sleep(time.Minute)
	})
	return []scenario.Driver{scenario.NewDriver("mcp", func(target fabric.Target, options mcp.Options) (fabric.Driver, error) {
		// A call of the legacy protocol takes the server half the work.
		target.Dialer, options.Protocol = network.Dial, "legacy"
		return mcp.New(target, options)
	})}
}
