package postgres

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/testserver"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/inprocess"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// heldUntilReaped is a table whose holders may heartbeat and complete until a reaper has come.
const heldUntilReaped = `format: 1
target:
  driver: postgres
  url: postgres://127.0.0.1/postgres
  guarantees: {late_holder: accepted, expiry_slack: 3s}
  options:
    create: INSERT INTO jobs (key) VALUES (@key) RETURNING id
    claim_next: |
      UPDATE jobs SET status = 'claimed', token = token + 1, deadline = clock_timestamp() + make_interval(secs => @lease)
      WHERE id = (SELECT id FROM jobs WHERE status = 'open' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id, key, token
    heartbeat: |
      UPDATE jobs SET deadline = clock_timestamp() + make_interval(secs => @lease)
      WHERE id = @id AND token = @token AND status = 'claimed'
    complete: UPDATE jobs SET status = 'completed' WHERE id = @id AND token = @token AND status = 'claimed'
`

const lapsed = "status = 'claimed' AND deadline < clock_timestamp()"

// reapFromOutside reads the ids of lapsed tasks four times a second, waits 20 ms,
// and opens those that then meet a condition.
func reapFromOutside(t *testing.T, conn *pgconn.PgConn, table, condition string) {
	query := func(sql string, arguments ...[]byte) [][][]byte {
		answer := conn.ExecParams(context.Background(), strings.ReplaceAll(sql, "jobs", table), arguments, nil, nil, nil).Read()
		if answer.Err != nil {
			t.Error(answer.Err)
		}
		return answer.Rows
	}
	query("CREATE TABLE jobs (id bigserial PRIMARY KEY, key text, status text DEFAULT 'open', token bigint DEFAULT 0, deadline timestamptz)")
	var reaping sync.WaitGroup
	t.Cleanup(reaping.Wait)
	reaping.Go(func() {
		defer conn.Close(context.Background())
		for ; t.Context().Err() == nil && !t.Failed(); time.Sleep(250 * time.Millisecond) {
			for _, ids := range query("SELECT array_agg(id) FROM jobs WHERE " + lapsed) {
				time.Sleep(20 * time.Millisecond)
				query("UPDATE jobs SET status = 'open' WHERE id = ANY($1) AND "+condition, ids[0])
			}
		}
	})
}

func TestADefaultRunTellsAReaperThatLooksAgainFromOneThatDoesNot(t *testing.T) {
	started := testserver.StartPostgres(t)
	defaults, err := scenario.Parse("default", []byte("format: 1"), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	for table, c := range map[string]struct {
		condition string
		want      result.Verdict
	}{"blind": {"true", result.Fail}, "careful": {lapsed, result.Pass}} {
		t.Run(table, func(t *testing.T) {
			t.Parallel()
			conn, err := pgconn.Connect(t.Context(), started.URL()+"?sslmode=disable&password="+testserver.Password)
			if err != nil {
				t.Fatal(err)
			}
			reapFromOutside(t, conn, table, c.condition)
			driver := testserver.FromScenario(t, "postgres", []byte(strings.ReplaceAll(heldUntilReaped, "jobs", table)), serverAt(started).target, New)
			found, err := inprocess.Soak(t.Context(), driver, inprocess.Config{
				Run:  fabric.Run{ID: table, Lease: time.Second},
				Load: func(lease time.Duration) agents.Load { return cohort.LoadOf(defaults, lease) },
			})
			if err != nil {
				t.Fatal(err)
			}
			if t.Log(found.Reasons); found.Verdict != c.want {
				t.Errorf("want %v", c.want)
			}
		})
	}
}
