package postgres

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/fabrictest"
	"github.com/leasesoak/leasesoak/fabric/internal/testserver"
)

// server is a PostgreSQL, or a PgBouncer in front of one, that asks for TLS and a password.
type server struct{ target fabric.Target }

func serverAt(started testserver.Postgres) server {
	return server{fabric.Target{URLs: []string{started.URL()}, TLS: started.Trust, Credential: testserver.Credential(testserver.Password)}}
}

func (s server) driver(t *testing.T, options Options) fabric.Driver {
	t.Helper()
	driver, err := New(s.target, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = driver.Close() })
	return driver
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func example(t *testing.T) Options {
	return testserver.OptionsOf[Options](t, "postgres", read(t, "testdata/plain.yaml"))
}

// reaped is a fabric with no token and no heartbeat, whose leases only a reaper ends.
func reaped() Options {
	return Options{
		Setup:     []string{`CREATE TABLE jobs (key text, state text DEFAULT 'proposed', worker text, since timestamptz)`},
		Create:    []string{`INSERT INTO jobs VALUES (@key)`},
		Admit:     []string{`UPDATE jobs SET state = 'open' WHERE key = @key AND state = 'proposed'`},
		ClaimNext: []string{`SELECT key FROM jobs WHERE state = 'open' LIMIT 1`, `UPDATE jobs SET state = 'claimed', worker = @agent, since = now() WHERE key = @key`},
		Complete:  []string{`DELETE FROM jobs WHERE key = @key AND worker = @agent AND state = 'claimed'`},
		Reaper:    []string{`UPDATE jobs SET state = 'open' WHERE state = 'claimed' AND since < now() - make_interval(secs => @lease)`},
		Isolation: "Repeatable Read",
		Pause:     time.Millisecond,
	}
}

func TestAgainstServer(t *testing.T) {
	t.Parallel()
	s := serverAt(testserver.StartPostgres(t))
	s.keepsTheContract(t, 0)
	t.Run("features", s.features)
	t.Run("profile", s.profileFollowsTheSQL)
	t.Run("mistakes", s.mistakesStopPrepare)
	t.Run("admit", s.admitNeedNotSayNo)
	t.Run("reads", s.readsOfNothing)
	t.Run("procedure", s.procedureMayHaveCommitted)
	t.Run("round trips", func(t *testing.T) { s.countRoundTrips(t, 1, 4) })
	t.Run("prepared", s.preparedAnswersAlike)
	t.Run("prepared and unanswered", s.unansweredPreparedEndsItsConnection)
	t.Run("cursor", s.cursorGivesItsOwnColumns)
	t.Run("ended session", s.endedSessionIsNoticedAtOnce)
	t.Run("second try", s.failedTryLeavesTheNextAlone)
	t.Run("pool wait", s.poolWaitIsReported)
	t.Run("reaper without prepare", s.reaperRunsWithoutPrepare)
	t.Run("idle reaper", s.columnOfNoRowIsNull)
	t.Run("failing reaper", s.failingReaperVoidsEmptyAnswers)
}

// keepsTheContract tests what must hold however the server is reached. A lone
// statement is sent after as many round trips as begins says.
func (s server) keepsTheContract(t *testing.T, begins int32) {
	for name, options := range map[string]Options{"own table": {Connections: 4}, "example": example(t), "reaper": reaped()} {
		t.Run(name, func(t *testing.T) {
			fabrictest.Lifecycle(t, s.driver(t, options), fabrictest.LifecycleOptions{Parallel: true})
		})
	}
	testserver.CheckOutcomesAfter(t, s.target, func(target fabric.Target) (fabric.Driver, error) { return New(target, Options{Connections: 1}) }, begins)
	testserver.Soak(t, s.driver(t, Options{}), 2*time.Second)
	t.Run("racy lesson", s.racyLessonIsCaught)
	t.Run("outcomes of complete", s.outcomesOfComplete)
	t.Run("outcomes of claims", s.outcomesOfClaims)
	t.Run("settings of the URL", s.settingsOfTheURLHold)
}

func (s server) racyLessonIsCaught(t *testing.T) {
	lesson := read(t, "../../configs/lessons/racy-sql.yaml")
	driver := s.driver(t, testserver.OptionsOf[Options](t, "postgres", lesson))
	err := fabrictest.Soak(t.Context(), driver, fabrictest.SoakOptions{Agents: 200, Duration: 2 * time.Second})
	if !errors.Is(err, fabrictest.ErrViolated) || !strings.Contains(err.Error(), "violated: exclusive") {
		t.Fatalf("got %v, want exclusive to be violated", err)
	}
}

func (s server) profileFollowsTheSQL(t *testing.T) {
	own := testserver.OpenQueue(t, s.driver(t, Options{}), time.Second).Profile
	if !own.Tokens || own.Guarantees.LateAccepted || !strings.Contains(own.Notes[0], "leasesoak's own") {
		t.Errorf("own table: %+v", own)
	}
	queue := testserver.OpenQueue(t, s.driver(t, reaped()), time.Second)
	_, lists := queue.Client.(fabric.Lister)
	if p := queue.Profile; p.Tokens || lists || !slices.Contains(p.Lacks, fabric.OpHeartbeat) || !p.Guarantees.Admission || p.Guarantees.ExpirySlack != time.Second {
		t.Errorf("reaped: %+v, lists: %v", p, lists)
	}
}

// An admit may be repeated, so one that cannot say no misleads nobody.
func (s server) admitNeedNotSayNo(t *testing.T) {
	options := reaped()
	options.Setup = append(options.Setup, `CREATE FUNCTION admit(job text) RETURNS void LANGUAGE sql AS
		$$ UPDATE jobs SET state = 'open' WHERE key = job AND state = 'proposed' $$`)
	options.Admit = []string{"SELECT admit(@key)"}
	queue := testserver.OpenQueue(t, s.driver(t, options), time.Minute)
	if _, err := queue.Client.(fabric.Admitter).Admit(t.Context(), queue.Add(t, 1)); err != nil {
		t.Fatal(err)
	}
	testserver.Take(t, queue, time.Minute)
}

func (s server) mistakesStopPrepare(t *testing.T) {
	const reapAndCount = "WITH lapsed AS (UPDATE jobs SET status = 'open' WHERE status = 'claimed' AND deadline < now() RETURNING 1) SELECT count(*) FROM lapsed"
	for want, spoil := range map[string]func(*Options){
		"complete: statement 1: ERROR: syntax error":   func(o *Options) { o.Complete = []string{"UPDAT jobs"} },
		"release: statement 1: there is no @tokn here": func(o *Options) { o.Release = []string{"SELECT @tokn"} },
		"name the parameters":                          func(o *Options) { o.Release = []string{"SELECT $1::text"} },
		"as a YAML list":                               func(o *Options) { o.Release = []string{"SELECT 1; SELECT 2"} },
		"claim_next must return a column named key":    func(o *Options) { o.ClaimNext = o.ClaimNext[:1] },
		"claim_next returns no column named token":     func(o *Options) { o.ClaimNext = []string{"SELECT key FROM jobs"} },
		"get must return a column named status":        func(o *Options) { o.Get = []string{"SELECT 1"} },
		"its column concat does not say":               func(o *Options) { o.Complete = []string{"SELECT concat('done')"} },
		"statement 2: its column to_json does not say": func(o *Options) { o.ClaimNext[1] = "SELECT to_json(1)" },
		"complete has no way to turn a call down":      func(o *Options) { o.Complete = []string{"SELECT pg_sleep(0)"} },
		"release has no way to turn a call down":       func(o *Options) { o.Release = []string{"INSERT INTO jobs (id) VALUES (@id)", "DO 'BEGIN END'"} },
		"heartbeat has no way to turn a call down":     func(o *Options) { o.Heartbeat[0] = "-- optional\n" + o.Heartbeat[0] },
		"claim_next: statement 1 returns a number":     func(o *Options) { o.ClaimNext = append([]string{reapAndCount}, o.ClaimNext...) },
		"get: statement 1 returns a number":            func(o *Options) { o.Get = append([]string{reapAndCount}, o.Get...) },
		"complete: statement 2 returns a number":       func(o *Options) { o.Complete = append(o.Complete, reapAndCount) },
		"create must return the id":                    func(o *Options) { o.Create = []string{"INSERT INTO jobs (key) VALUES (@key)"} },
	} {
		options := example(t)
		spoil(&options)
		// The run's id is the same each time: a schema left behind would skip the setup.
		_, err := s.driver(t, options).Prepare(t.Context(), fabric.Run{ID: "mistake", Lease: time.Second})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func (s server) poolWaitIsReported(t *testing.T) {
	const loginTakes = 200 * time.Millisecond
	s.target.Dialer = func(ctx context.Context, _ fabric.Agent, address string) (net.Conn, error) {
		time.Sleep(loginTakes)
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	answer, err := testserver.OpenQueue(t, s.driver(t, Options{}), time.Minute).ClaimNext(t.Context(), time.Minute)
	if !errors.Is(err, fabric.ErrEmpty) || answer.Waited < loginTakes {
		t.Fatalf("waited %v (%v), though the pool had no connection for %v", answer.Waited, err, loginTakes)
	}
}

func (s server) reaperRunsWithoutPrepare(t *testing.T) {
	const lease = 100 * time.Millisecond
	options := reaped()
	options.Admit, options.Create = nil, []string{`INSERT INTO jobs VALUES (@key, 'open')`}
	queue := testserver.OpenQueue(t, s.driver(t, options), lease)
	task := queue.Add(t, 1)
	_ = queue.Driver.Close()
	queue.Driver = s.driver(t, options)
	resumed := queue.Another(t, "a2")
	testserver.Take(t, resumed, lease)
	if again := testserver.Take(t, resumed, lease); again.Task != task {
		t.Fatalf("got %+v, want %+v", again.Task, task)
	}
}

func (s server) columnOfNoRowIsNull(t *testing.T) {
	options := reaped()
	options.Reaper = []string{"SELECT 1 AS id, 1 AS priority FROM jobs", "SELECT 1 / (@id::int IS NULL AND @priority::int IS NULL)::int"}
	queue := testserver.OpenQueue(t, s.driver(t, options), time.Second)
	if _, err := queue.ClaimNext(t.Context(), time.Second); !errors.Is(err, fabric.ErrEmpty) {
		t.Fatalf("got %v, want no task", err)
	}
}

func (s server) failingReaperVoidsEmptyAnswers(t *testing.T) {
	options := reaped()
	options.Reaper = []string{"SELECT 1 / count(*) FROM jobs"}
	queue := testserver.OpenQueue(t, s.driver(t, options), time.Second)
	if _, err := queue.ClaimNext(t.Context(), time.Second); fabric.OutcomeOf(err) != fabric.Failed {
		t.Fatalf("got %v, want a failure", err)
	}
}

func TestValidate(t *testing.T) {
	for want, options := range map[string]Options{
		"isolation":      {Isolation: "snapshot"},
		"connections":    {Connections: -1},
		"no reaper":      {ReaperEvery: time.Second},
		"at least":       {Heartbeat: []string{"SELECT 1"}},
		"batch must be":  {Batch: 1},
		"cleanup is for": {Setup: []string{"SELECT 1"}, Cleanup: []string{"SELECT 1"}},
		"five-character": {RefusedCodes: []string{"unique"}},
	} {
		if err := options.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTransactionsAreLeftToTheDriver(t *testing.T) {
	for _, texts := range [][]string{{"SELECT 1", "/* now */ commit", "SELECT 2"}, {"SELECT 1", "ROLLBACK"}, {"BEGIN"}} {
		options := example(t)
		options.Complete = texts
		if _, err := New(fabric.Target{URLs: []string{"postgres://127.0.0.1"}}, options); err == nil || !strings.Contains(err.Error(), "leave transactions") {
			t.Errorf("%q: got %v", texts, err)
		}
	}
}
