package bus

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// connectToNew starts the system's NATS, which on Debian 12 is the oldest that a run accepts.
func connectToNew(t *testing.T, maxPayload int) (*Bus, error) {
	program := testenv.Program(t, "apt-get install nats-server", "nats-server", "/usr/sbin/nats-server")
	dir, address := t.TempDir(), testenv.FreeAddress(t)
	config := filepath.Join(dir, "nats.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, "listen: %q\nmax_payload: %d\njetstream { store_dir: %q }\n", address, maxPayload, dir), 0o600); err != nil {
		t.Fatal(err)
	}
	server := exec.CommandContext(t.Context(), program, "-c", config)
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		bus, err := Connect(Access{URL: address})
		if err == nil {
			t.Cleanup(bus.Close)
		}
		if err == nil || errors.Is(err, ErrTooLarge) || time.Since(began) > time.Minute {
			return bus, err
		}
	}
}

func TestAServerWithTinyMessagesIsRefused(t *testing.T) {
	if _, err := connectToNew(t, 4096); !errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), "4096") {
		t.Fatalf("got %v", err)
	}
}

func publish(t *testing.T, channel Channel, messages ...string) {
	for _, message := range messages {
		if err := channel.Publish(t.Context(), []byte(message)); err != nil {
			t.Fatal(err)
		}
	}
}

// readAll returns the messages after a position, and the position of the last.
func readAll(t *testing.T, stream *Stream, position uint64) (messages []string, _ uint64) {
	for {
		message, at, err := stream.Next(t.Context(), position)
		if errors.Is(err, ErrCaughtUp) {
			return messages, position
		} else if err != nil {
			t.Fatal(err)
		}
		messages, position = append(messages, string(message)), at
	}
}

func TestAStreamGoesOnAfterTheJudgesPosition(t *testing.T) {
	channel := must(connectToNew(t, leastPayload)).Channel("lost")
	// First the stream is gone, and then it has lost its end.
	for _, position := range []uint64{40, 90} {
		stream := must(channel.OpenStream(t.Context(), position))
		publish(t, channel, "new")
		if got, at := readAll(t, stream, position); !slices.Equal(got, []string{"new"}) || at != position+1 {
			t.Errorf("after %d came %q at %d", position, got, at)
		}
	}
}

func TestAStreamKeepsItsOrderAndSkipsWhatIsGone(t *testing.T) {
	channel := must(connectToNew(t, leastPayload)).Channel("order")
	stream := must(channel.OpenStream(t.Context(), 0))
	var sent []string
	for i := range 3 * maxReadAhead {
		sent = append(sent, strconv.Itoa(i))
	}
	publish(t, channel, sent...)
	if got, _ := readAll(t, stream, 0); !slices.Equal(got, sent) {
		t.Errorf("got %q", got)
	}
	if err := stream.Trim(t.Context(), 100); err != nil {
		t.Fatal(err)
	}
	if got, at := readAll(t, must(channel.OpenStream(t.Context(), 50)), 50); !slices.Equal(got, sent[100:]) || at != uint64(len(sent)) {
		t.Errorf("after the trim, got %q up to %d", got, at)
	}
}

func TestAStreamOutOfReachIsNotCaughtUp(t *testing.T) {
	bus := must(connectToNew(t, leastPayload))
	stream := must(bus.Channel("away").OpenStream(t.Context(), 0))
	bus.Close()
	if _, _, err := stream.Next(t.Context(), 0); err == nil || errors.Is(err, ErrCaughtUp) {
		t.Errorf("got %v", err)
	}
}

func TestRequestsReachOnlyTheirOwnRun(t *testing.T) {
	bus := must(connectToNew(t, leastPayload))
	must(Serve(bus.Channel("one"), "half", func(n int) (int, error) {
		if n%2 == 1 {
			return 0, errors.New("it is odd")
		}
		return n / 2, nil
	}))
	if half, err := Ask[int](t.Context(), bus.Channel("one"), "half", 8); half != 4 || err != nil {
		t.Errorf("got %d, %v", half, err)
	}
	if _, err := Ask[int](t.Context(), bus.Channel("one"), "half", 7); err == nil || err.Error() != "it is odd" {
		t.Errorf("the server's error came as %v", err)
	}
	if _, err := Ask[int](t.Context(), bus.Channel("other"), "half", 8); err == nil {
		t.Error("another run was answered")
	}
}

func TestOnlyWorkersThatFitAreListed(t *testing.T) {
	bus := must(connectToNew(t, leastPayload))
	fitting := Worker{Format: Format, Name: "fits", Namespace: "ours", Queue: "q", Cohorts: 2}
	for _, worker := range []Worker{fitting, {Format: Format, Namespace: "theirs"}, {Format: Format - 1, Namespace: "ours"}} {
		defer must(bus.ServeWorker(func() Worker { return worker }))()
	}
	if got := bus.Workers("ours"); !slices.Equal(got, []Worker{fitting}) {
		t.Errorf("got %+v", got)
	}
}
