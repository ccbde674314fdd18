package jetstream

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/testserver"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

// driverFor starts the system's NATS with the given settings.
func driverFor(t *testing.T, settings string) *driver {
	program := testenv.Program(t, "apt-get install nats-server", "nats-server", "/usr/sbin/nats-server")
	dir, address := testserver.Dir(t), testenv.FreeAddress(t)
	if err := os.WriteFile(filepath.Join(dir, "nats.conf"), fmt.Appendf(nil, "listen: %q\n%s\n", address, settings), 0o644); err != nil {
		t.Fatal(err)
	}
	testserver.Start(t, dir, address, program, "-c", "nats.conf")
	made := &driver{target: fabric.Target{URLs: []string{"nats://" + address}}}
	testserver.AwaitDriver(t, made)
	return made
}

func TestAPayloadPastMaxPayloadIsRefused(t *testing.T) {
	driver := driverFor(t, "max_payload: 5000\njetstream { store_dir: data }")
	_, err := driver.Prepare(t.Context(), fabric.Run{ID: "large", Lease: time.Second, Payload: 4990})
	if err == nil || !strings.Contains(err.Error(), "4990") || !strings.Contains(err.Error(), "5000") {
		t.Fatalf("got %v", err)
	}
	run := fabric.Run{ID: "large", Lease: time.Second}
	_, advice, _ := strings.Cut(err.Error(), "lower payload to ")
	if _, err := fmt.Sscanf(advice, "%d", &run.Payload); err != nil {
		t.Fatal(err)
	}
	profile, err := driver.Prepare(t.Context(), run)
	if err == nil {
		client := testserver.Queue{Driver: driver, Run: run, Profile: profile}.Another(t, "a1")
		_, err = client.Create(t.Context(), fabric.Key{Run: run.ID, Number: 1 << 63}, strings.Repeat("x", run.Payload))
	}
	if err != nil {
		t.Fatalf("with the advised %d bytes: %v", run.Payload, err)
	}
}

func TestAFullStreamLeavesRoomForOthers(t *testing.T) {
	for limit, settings := range map[string]string{
		"server":  "jetstream { store_dir: data, max_file_store: 1MB }",
		"account": "jetstream { store_dir: data }\naccounts { A { jetstream { max_file: 1MB }, users: [{user: a, password: a}] } }\nno_auth_user: a",
	} {
		t.Run(limit, func(t *testing.T) {
			driver := driverFor(t, settings)
			api, err := driver.operate(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			defer api.Conn().Close()
			if _, err := api.CreateStream(t.Context(), natsjs.StreamConfig{Name: "theirs"}); err != nil {
				t.Fatal(err)
			}
			if _, err := driver.Prepare(t.Context(), fabric.Run{ID: "large", Lease: time.Second, Payload: 500_000}); err == nil || !strings.Contains(err.Error(), "cannot spare") {
				t.Errorf("with a payload of half the storage: %v", err)
			}
			queue, payload := testserver.OpenQueue(t, driver, time.Hour), strings.Repeat("x", 10_000)
			for number := uint64(1); err == nil && number < 200; number++ {
				_, err = queue.Create(t.Context(), fabric.Key{Run: queue.Run.ID, Number: number}, payload)
			}
			if _, full := errors.AsType[fabric.FullError](err); !full {
				t.Errorf("the creates ended with %v", err)
			}
			if _, err := api.Publish(t.Context(), "theirs", make([]byte, 400_000)); err != nil {
				t.Errorf("another stream: %v", err)
			}
			if first := testserver.Take(t, queue, time.Hour); first.Task.Key.Number != 1 {
				t.Errorf("the oldest task is now %v", first.Task)
			}
		})
	}
}
