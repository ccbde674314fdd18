// The mutex of etcd's concurrency package under leasesoak. Edit it to match production.
// What it promises is in the scenario.
package main

import (
	"context"
	"math"
	"os"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

func soak(run Run) error {
	client, err := clientv3.NewFromURL(run.URL)
	if err != nil {
		return err
	}
	return run.Hold(func() error {
		// The session keeps its lease alive, which is 60 s by default. Closing it unlocks.
		session, err := concurrency.NewSession(client, concurrency.WithTTL(int(math.Ceil(run.Lease.Seconds()))))
		if err != nil {
			return err
		}
		defer session.Close()
		revision, err := acquire(run.Stopping, session, "/leasesoak/"+run.ID)
		if err != nil {
			return err
		}
		// Nothing stops the work when the session is lost, unless it uses the session's context.
		held := context.Background()
		if run.Safest {
			held = session.Ctx()
		}
		return Handle(held, run.ID, revision)
	})
}

// acquire waits for the mutex, or with RECIPE=election in the environment, to win an election.
func acquire(ctx context.Context, session *concurrency.Session, name string) (revision int64, err error) {
	if os.Getenv("RECIPE") == "election" {
		election := concurrency.NewElection(session, name)
		err = election.Campaign(ctx, "")
		return election.Rev(), err
	}
	mutex := concurrency.NewMutex(session, name)
	err = mutex.Lock(ctx)
	return mutex.Header().GetRevision(), err
}
