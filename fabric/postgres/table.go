package postgres

// locked begins every write by id. It takes the row lock before the clock is read, since a
// deadline computed before waiting for the lock would be too early.
const locked = `WITH locked AS MATERIALIZED (SELECT * FROM tasks WHERE id = @id FOR UPDATE)`

const (
	granting = ` UPDATE tasks SET status = 'claimed', holder = @agent, token = locked.token + 1,
		free_at = clock_timestamp() + make_interval(secs => @lease)
		FROM locked WHERE tasks.id = locked.id`
	granted = ` RETURNING tasks.id, tasks.token, tasks.free_at AS deadline`
	ifHeld  = ` FROM locked WHERE tasks.id = locked.id AND locked.status = 'claimed'
		AND locked.token = @token AND locked.free_at > clock_timestamp()`
	unfinished = `status IN ('open', 'claimed')`
)

// withOwnTable fills in a correct lease table. A task can be claimed from
// free_at on, so one index serves both open tasks and lapsed ones.
func (o Options) withOwnTable() Options {
	o.Setup = []string{
		`CREATE TABLE tasks (
			id text PRIMARY KEY,
			payload text NOT NULL,
			status text NOT NULL DEFAULT 'open',
			holder text,
			token bigint NOT NULL DEFAULT 0,
			free_at timestamptz NOT NULL DEFAULT now())`,
		`CREATE INDEX ON tasks (free_at) WHERE ` + unfinished,
	}
	o.Create = []string{`INSERT INTO tasks (id, payload) VALUES (@key, @payload)`}
	// Without MATERIALIZED the planner may rerun the subquery and claim several rows.
	o.ClaimNext = []string{`WITH locked AS MATERIALIZED (
		SELECT id, token FROM tasks WHERE ` + unfinished + ` AND free_at <= statement_timestamp()
		ORDER BY free_at LIMIT 1 FOR UPDATE SKIP LOCKED)` + granting + granted}
	o.Claim = []string{locked + granting + ` AND (locked.status = 'open'
		OR locked.status = 'claimed' AND locked.free_at <= clock_timestamp())` + granted}
	o.Heartbeat = []string{locked + ` UPDATE tasks SET free_at = clock_timestamp() + make_interval(secs => @lease)` +
		ifHeld + ` RETURNING tasks.free_at AS deadline`}
	o.Complete = []string{locked + ` UPDATE tasks SET status = 'completed', holder = NULL` + ifHeld}
	o.Release = []string{locked + ` UPDATE tasks SET status = 'open', holder = NULL, free_at = now()` + ifHeld}
	o.Invalidate = []string{`UPDATE tasks SET status = 'invalidated', holder = NULL WHERE id = @id AND ` + unfinished}
	o.Get = []string{`SELECT status, holder, CASE status WHEN 'claimed' THEN free_at END AS deadline FROM tasks WHERE id = @id`}
	o.List = []string{`SELECT id, status FROM tasks WHERE ` + unfinished}
	return o
}
