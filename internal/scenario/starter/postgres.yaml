# Soak a lease table in PostgreSQL. Replace the SQL with your own, or remove
# options to test the server with leasesoak's table.
format: 1
name: postgres
agents: 200
lease: 2s
duration: 30s
# A run fails on any violation, and on limits of your own:
# thresholds: [claim_next.p99 < 50ms, error_rate < 1%]
target:
  driver: postgres
  # PGPASSWORD and the other libpq variables are read too. The URL may be
  # PgBouncer's, in session or transaction mode.
  url: postgres://postgres@127.0.0.1:5432/postgres
  guarantees:
    # This SQL checks the deadline as well as the token. If yours checks only
    # the token or the holder, make it "accepted".
    late_holder: refused
  options:
    # Runs once, in a schema that is made for the run and dropped after it.
    setup: |
      CREATE TABLE jobs (
        id bigserial PRIMARY KEY,
        key text NOT NULL,
        payload text NOT NULL,
        status text NOT NULL DEFAULT 'open',
        holder text,
        token bigint NOT NULL DEFAULT 0,
        deadline timestamptz);
      CREATE INDEX ON jobs (id) WHERE status <> 'completed';

    # Parameters are bound, never pasted: @key, @payload, @id, @token, @agent,
    # @lease (seconds), @lease_ms and @run. Store @key and return it on a claim.
    create: INSERT INTO jobs (key, payload) VALUES (@key, @payload) RETURNING id

    # A list is one transaction, and a column that one statement returns is a
    # parameter of the next. A statement that matches no row, or returns false, a
    # count of 0 or a row of NULLs, ends the call as empty or refused, unless its
    # first line is "-- optional". So SELECT * FROM finish(@id, @token) works too.
    claim_next:
      - |
        SELECT id FROM jobs
        WHERE status <> 'completed' AND (status = 'open' OR deadline <= now())
        ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED
      - |
        UPDATE jobs SET status = 'claimed', holder = @agent, token = token + 1,
          deadline = clock_timestamp() + make_interval(secs => @lease)
        WHERE id = @id RETURNING key, token, deadline
    complete: |
      UPDATE jobs SET status = 'completed'
      WHERE id = @id AND token = @token AND status = 'claimed' AND deadline > clock_timestamp()

    # Leave out what you do not have. There are also claim, admit and invalidate.
    heartbeat: |
      UPDATE jobs SET deadline = clock_timestamp() + make_interval(secs => @lease)
      WHERE id = @id AND token = @token AND status = 'claimed' AND deadline > clock_timestamp()
    release: |
      UPDATE jobs SET status = 'open'
      WHERE id = @id AND token = @token AND status = 'claimed' AND deadline > clock_timestamp()
    # status is proposed, open, claimed, completed or invalidated.
    get: SELECT status, holder, deadline FROM jobs WHERE id = @id
    list: SELECT id, key, status FROM jobs WHERE status <> 'completed'

    # reaper: UPDATE jobs SET status = 'open' WHERE status = 'claimed' AND deadline <= now()
    # reaper_every: 500ms
    # isolation: serializable   # or read committed, repeatable read, none
    # pause: 5ms                # between a call's statements, to widen races
    # refused_codes: ["P0001"]  # errors by which your SQL turns a call down
    # connections: 16           # shared by the agents, for each cohort and URL
