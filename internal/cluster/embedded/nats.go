// Package embedded runs a Temporal server and a NATS server inside this
// process, on loopback. Only cli imports it, because the Temporal server takes
// minutes to build. The build tag noembed leaves that server out.
package embedded

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	loopback     = "127.0.0.1"
	startTimeout = time.Minute
)

// NATS starts a server with JetStream, and returns its URL and how to stop it.
func NATS(stateDir, logFile string) (url string, stop func(), err error) {
	nats, err := server.NewServer(&server.Options{
		Host: loopback, Port: server.RANDOM_PORT, NoSigs: true,
		JetStream: true, StoreDir: stateDir, LogFile: logFile, Logtime: true,
	})
	if err != nil {
		return "", nil, fmt.Errorf("embedded NATS: %w", err)
	}
	nats.ConfigureLogger()
	nats.Start()
	if !nats.ReadyForConnections(startTimeout) {
		return "", nil, errors.New("embedded NATS did not start; see " + logFile)
	}
	return nats.ClientURL(), func() {
		nats.Shutdown()
		nats.WaitForShutdown()
	}, nil
}
