package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/fabrictest"
	"github.com/leasesoak/leasesoak/fabric/internal/testserver"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/scenario/starter"
)

func (s server) features(t *testing.T) {
	started, _ := starter.For("postgres")
	for name, text := range map[string][]byte{"starter": started, "full": read(t, "../../docs/examples/postgres-full.yaml")} {
		t.Run(name, func(t *testing.T) {
			if name == "starter" && !testenv.Full() {
				t.Skip("the full example has all that it has; LEASESOAK_FULL=1 runs it")
			}
			driver := testserver.FromScenario(t, "postgres", text, s.target, New)
			fabrictest.Lifecycle(t, driver, fabrictest.LifecycleOptions{Parallel: true})
			if testenv.Full() {
				testserver.Soak(t, driver, 0)
			}
		})
	}
	t.Run("switches", s.parametersSwitchFeaturesOn)
	t.Run("batches", s.outcomesOfBatches)
	t.Run("literal limit", s.literalLimit)
	t.Run("duplicates", s.duplicatesAreRefused)
	t.Run("wait", s.waitReachesTheSQL)
	t.Run("existing table", s.cleanupSparesOtherRows)
	t.Run("faults", s.faultsTakeHold)
}

func (s server) faultsTakeHold(t *testing.T) {
	testserver.CheckKillConnections(t, func() fabric.Driver { return s.driver(t, Options{}) })
	holder := s.driver(t, Options{})
	conn, err := holder.(*driver).operate(t.Context(), fabric.Run{ID: "observer"})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Disconnect()
	testserver.CheckLongTransaction(t, holder, func() string {
		const holding = "SELECT count(*) FROM pg_stat_activity WHERE backend_xmin IS NOT NULL AND application_name LIKE '% long transaction'"
		return string(conn.ExecParams(t.Context(), holding, nil, nil, nil, nil).Read().Rows[0][0])
	})
}

func (s server) parametersSwitchFeaturesOn(t *testing.T) {
	shadowed := example(t)
	shadowed.Create = []string{"SELECT max(id), 1 AS priority FROM jobs", "INSERT INTO jobs (key, payload, token) VALUES (@key, @payload, @priority) RETURNING id"}
	shadowed.ClaimNext = []string{"SELECT max(id) FROM jobs", "UPDATE jobs SET status = 'claimed' WHERE id = @max RETURNING id, key, token"}
	for name, c := range map[string]struct {
		options Options
		want    string
	}{
		"own table": {}, "plain": {options: example(t)}, "columns of those names": {options: shadowed},
		"starter": {testserver.StarterOptions[Options](t, "postgres"), "delay, batch"},
	} {
		queue := testserver.OpenQueue(t, s.driver(t, c.options), time.Minute)
		if p := queue.Profile; p.Features.String() != c.want || p.Offers(queue.Client, fabric.OpFail) != (c.want != "") {
			t.Errorf("%s: got %q and lacks %v, want %q", name, p.Features, p.Lacks, c.want)
		}
	}
}

func (s server) outcomesOfBatches(t *testing.T) {
	const (
		pick  = "SELECT id, key, token FROM jobs ORDER BY id LIMIT @max"
		grant = "UPDATE jobs SET status = 'claimed' WHERE "
	)
	for name, c := range map[string]struct {
		sql       []string
		isolation string
		want      fabric.Outcome
		tasks     []uint64
		// claimed is how many rows are so afterwards.
		claimed int
	}{
		"once for each":          {sql: []string{pick, grant + "id = @id RETURNING token"}, want: fabric.OK, tasks: []uint64{1, 2, 3}, claimed: 3},
		"once for all":           {sql: []string{pick, grant + "id = ANY(@ids)"}, want: fabric.OK, tasks: []uint64{1, 2, 3}, claimed: 3},
		"some come back":         {sql: []string{pick, grant + "id = ANY(@ids) AND id > 1 RETURNING id"}, want: fabric.OK, tasks: []uint64{2, 3}, claimed: 2},
		"a rival took one":       {sql: []string{pick, grant + "id = @id AND id <> 2"}, isolation: "none", want: fabric.OK, tasks: []uint64{1, 3}, claimed: 2},
		"a rival took all":       {sql: []string{pick, grant + "id = @id AND false"}, isolation: "none", want: fabric.Empty},
		"too many":               {sql: []string{grant + "@max > 0 RETURNING id, key, token"}, want: fabric.OK, tasks: []uint64{1, 2, 3, 4}, claimed: 4},
		"one twice":              {sql: []string{"WITH u AS (" + grant + "id = @max RETURNING id, key, token) TABLE u UNION ALL TABLE u"}, want: fabric.OK, tasks: []uint64{3, 3}, claimed: 1},
		"fewer, but which":       {sql: []string{pick, grant + "id = ANY(@ids) AND id > 1"}, want: fabric.Failed},
		"committed, but which":   {sql: []string{pick, grant + "id = ANY(@ids) AND id > 1"}, isolation: "none", want: fabric.Unknown, claimed: 2},
		"no after a write":       {sql: []string{pick, grant + "id = @id", grant + "id = @id AND id <> 2"}, want: fabric.Empty},
		"error after one commit": {sql: []string{pick, grant + "id = @id AND 1 / (2 - @id) = 1"}, isolation: "none", want: fabric.Unknown, claimed: 1},
		"a row with no token":    {sql: []string{grant + "id <= @max RETURNING id, key, nullif(id, 2) AS token"}, want: fabric.Unknown, claimed: 3},
	} {
		t.Run(name, func(t *testing.T) {
			options := example(t)
			options.ClaimNext, options.Isolation = c.sql, c.isolation
			queue := testserver.OpenQueue(t, s.driver(t, options), time.Minute)
			for number := range uint64(4) {
				queue.Add(t, number+1)
			}
			tasks, err := queue.Batch(t, 3)
			listed, _ := queue.Client.(fabric.Lister).List(t.Context())
			claimed := slices.DeleteFunc(listed, func(task fabric.Answer) bool { return task.Status != fabric.StatusClaimed })
			if fabric.OutcomeOf(err) != c.want || !slices.Equal(tasks, c.tasks) || len(claimed) != c.claimed {
				t.Errorf("got %v (%v) with %d claimed, want %v (%v) with %d", tasks, err, len(claimed), c.tasks, c.want, c.claimed)
			}
		})
	}
}

func (s server) literalLimit(t *testing.T) {
	options := example(t)
	options.ClaimNext = []string{"UPDATE jobs SET status = 'claimed' WHERE id IN (SELECT id FROM jobs LIMIT 10) RETURNING id, key, token"}
	open := func() testserver.Queue {
		queue := testserver.OpenQueue(t, s.driver(t, options), time.Minute)
		queue.Add(t, 1)
		queue.Add(t, 2)
		return queue
	}
	queue := open()
	if answer, err := queue.ClaimNext(t.Context(), time.Minute); err != nil || answer.WireFault == "" || queue.Profile.Features != 0 || !strings.Contains(fmt.Sprint(queue.Profile.Notes), "batch to 10") {
		t.Errorf("without batch: %+v (%v) under %+v", answer, err, queue.Profile)
	}
	options.Batch = 10
	queue = open()
	if tasks, err := queue.Batch(t, 10); len(tasks) != 2 || queue.Profile.FixedBatch != 10 || queue.Profile.Features != fabric.FeatureBatch {
		t.Errorf("with batch: %v (%v) under %+v", tasks, err, queue.Profile)
	}
}

func (s server) duplicatesAreRefused(t *testing.T) {
	const insert = "INSERT INTO jobs (key, payload, holder) VALUES (@key, '', @unique) "
	for _, ending := range []string{"RETURNING id", "ON CONFLICT DO NOTHING RETURNING id", "ON CONFLICT (holder) DO UPDATE SET payload = '' RETURNING id, key"} {
		options := example(t)
		options.Setup, options.Create = append(options.Setup, "ALTER TABLE jobs ADD UNIQUE (holder), ADD UNIQUE (key)"), []string{insert + ending}
		queue := testserver.OpenQueue(t, s.driver(t, options), time.Minute)
		unique := fabric.CreateOptions{Unique: "u"}
		if first, second := queue.AddWith(t, 1, unique), queue.AddWith(t, 2, unique); first != nil || !errors.Is(second, fabric.ErrRefused) {
			t.Errorf("%s: got %v, then %v", ending, first, second)
		}
		// With no unique value, a clash in some other index is no answer about one.
		if err := queue.AddWith(t, 1, fabric.CreateOptions{}); ending == "RETURNING id" && fabric.OutcomeOf(err) != fabric.Failed {
			t.Errorf("got %v, want a failure", err)
		}
	}
}

func (s server) waitReachesTheSQL(t *testing.T) {
	const wait = 50 * time.Millisecond
	options := example(t)
	options.ClaimNext = append([]string{"SELECT pg_sleep(@wait)"}, options.ClaimNext...)
	queue, began := testserver.OpenQueue(t, s.driver(t, options), time.Minute), time.Now()
	_, err := queue.Client.(fabric.BatchClaimer).ClaimBatch(t.Context(), time.Minute, fabric.ClaimOptions{Max: 1, Wait: wait})
	if !errors.Is(err, fabric.ErrEmpty) || time.Since(began) < wait || queue.Profile.Features != fabric.FeatureWait {
		t.Errorf("got %v after %v, with the features %q", err, time.Since(began), queue.Profile.Features)
	}
}

func (s server) cleanupSparesOtherRows(t *testing.T) {
	if err := s.stranger(t).Exec(t.Context(), "CREATE TABLE shared (key text, queue text); INSERT INTO shared VALUES ('theirs', 'mail')").Close(); err != nil {
		t.Fatal(err)
	}
	queue := testserver.OpenQueue(t, s.driver(t, Options{
		Create:    []string{"INSERT INTO shared VALUES (@key, @run)"},
		ClaimNext: []string{"SELECT key FROM shared WHERE queue = @run"},
		Complete:  []string{"DELETE FROM shared WHERE key = @key"},
		Cleanup:   []string{"DELETE FROM shared WHERE queue = @run"},
	}), time.Minute)
	queue.Add(t, 1)
	err := queue.Driver.Cleanup(t.Context(), queue.Run, queue.Profile)
	if left := s.ask(t, "SELECT string_agg(key, ' ') FROM shared"); err != nil || left != "theirs" {
		t.Errorf("%q are left (%v)", left, err)
	}
}
