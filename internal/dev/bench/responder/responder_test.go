package responder

import (
	"net"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/fabrictest"
	"github.com/leasesoak/leasesoak/fabric/mcp"
)

func TestLifecycle(t *testing.T) {
	t.Run("fast", func(t *testing.T) { testLifecycle(t, Serve) })
	t.Run("plain", func(t *testing.T) { testLifecycle(t, ServePlain) })
}

func testLifecycle(t *testing.T, serve func(net.Listener) error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() { _ = serve(listener) }()
	driver, err := mcp.New(fabric.Target{URLs: []string{"http://" + listener.Addr().String() + "/mcp"}}, mcp.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer driver.Close()
	fabrictest.Lifecycle(t, driver, fabrictest.LifecycleOptions{Lease: time.Second, Parallel: true})
}

func TestFinishedTasksAreForgottenYetStayFinished(t *testing.T) {
	b := board{live: map[uint64]*task{}, queues: map[string]*queue{}}
	for range 1000 {
		created := b.create("d", "", "")
		for _, tool := range []string{"admit_task", "claim", "complete"} {
			if err := b.change(created, &call{tool: tool, seconds: 1, generation: 1}, 0); err != nil {
				t.Fatal(tool, err)
			}
		}
	}
	if found, _ := b.find(500); len(b.live) != 0 || b.queues["d"].Len() != 0 || found.status != fabric.StatusCompleted {
		t.Fatalf("%d live, %d queued, and task 500 is %s", len(b.live), b.queues["d"].Len(), found.status)
	}
}
