package bus

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"
)

// Worker is a process that takes cohorts.
type Worker struct {
	Format int    `json:"format"`
	Name   string `json:"name"`
	// Namespace and Queue are where Temporal finds it.
	Namespace string `json:"namespace"`
	Queue     string `json:"queue"`
	// Cohorts is how many it is running, for any run.
	Cohorts int `json:"cohorts"`
}

const (
	workersSubject = "leasesoak.workers"
	workersWait    = 400 * time.Millisecond
)

// ServeWorker answers for a worker until the returned function is called.
func (b *Bus) ServeWorker(describe func() Worker) (func(), error) {
	subscription, err := serve(b, workersSubject, func(nothing) (Worker, error) { return describe(), nil })
	return Subscriptions{subscription}.End, err
}

// Workers returns the workers of a Temporal namespace that answer promptly.
// Asking, rather than keeping a list, leaves out the frozen as well as the dead.
func (b *Bus) Workers(namespace string) []Worker {
	inbox := b.conn.NewInbox()
	replies, err := b.conn.SubscribeSync(inbox)
	if err != nil {
		return nil
	}
	defer Subscriptions{replies}.End()
	if b.conn.PublishRequest(workersSubject, inbox, []byte("{}")) != nil {
		return nil
	}
	var workers []Worker
	for deadline := time.Now().Add(workersWait); ; {
		message, err := replies.NextMsg(time.Until(deadline))
		if err != nil {
			slices.SortFunc(workers, func(a, b Worker) int { return cmp.Compare(a.Name, b.Name) })
			return workers
		}
		var reply answer[Worker]
		if json.Unmarshal(message.Data, &reply) == nil && reply.Value.Namespace == namespace && reply.Value.Format == Format {
			workers = append(workers, reply.Value)
		}
	}
}
