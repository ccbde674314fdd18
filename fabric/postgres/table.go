package postgres

// locked begins every write by id. It takes the row lock before the clock is
// read: a deadline computed before a lock wait is born stale.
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
	o.Setup = Statements{
		`CREATE TABLE tasks (
			id text PRIMARY KEY,
			payload text NOT NULL,
			status text NOT NULL DEFAULT 'open',
			holder text,
			token bigint NOT NULL DEFAULT 0,
			free_at timestamptz NOT NULL DEFAULT now())`,
		`CREATE INDEX ON tasks (free_at) WHERE ` + unfinished,
	}
	o.Create = Statements{`INSERT INTO tasks (id, payload) VALUES (@key, @payload)`}
	// Without MATERIALIZED the planner may rerun the subquery and claim several rows.
	o.ClaimNext = Statements{`WITH locked AS MATERIALIZED (
		SELECT id, token FROM tasks WHERE ` + unfinished + ` AND free_at <= statement_timestamp()
		ORDER BY free_at LIMIT 1 FOR UPDATE SKIP LOCKED)` + granting + granted}
	o.Claim = Statements{locked + granting + ` AND (locked.status = 'open'
		OR locked.status = 'claimed' AND locked.free_at <= clock_timestamp())` + granted}
	o.Heartbeat = Statements{locked + ` UPDATE tasks SET free_at = clock_timestamp() + make_interval(secs => @lease)` +
		ifHeld + ` RETURNING tasks.free_at AS deadline`}
	o.Complete = Statements{locked + ` UPDATE tasks SET status = 'completed', holder = NULL` + ifHeld}
	o.Release = Statements{locked + ` UPDATE tasks SET status = 'open', holder = NULL, free_at = now()` + ifHeld}
	o.Invalidate = Statements{`UPDATE tasks SET status = 'invalidated', holder = NULL WHERE id = @id AND ` + unfinished}
	o.Get = Statements{`SELECT status, holder, CASE status WHEN 'claimed' THEN free_at END AS deadline FROM tasks WHERE id = @id`}
	o.List = Statements{`SELECT id, status FROM tasks WHERE ` + unfinished}
	return o
}
