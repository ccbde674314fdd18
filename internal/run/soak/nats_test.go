package soak

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
)

func connect(t *testing.T) *bus.Bus {
	nats, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	if err != nil {
		t.Fatal(err)
	}
	nats.Start()
	t.Cleanup(nats.WaitForShutdown)
	t.Cleanup(nats.Shutdown)
	nats.ReadyForConnections(time.Minute)
	connection, err := bus.Connect(bus.Access{URL: nats.ClientURL()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(connection.Close)
	return connection
}
