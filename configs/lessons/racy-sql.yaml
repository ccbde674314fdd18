# A claim that looks safe because it runs in a transaction. Under READ COMMITTED
# two workers read the same row, and the second UPDATE waits for the first and
# then overwrites it. The run fails on exclusive.
#
# FOR UPDATE SKIP LOCKED on the SELECT cures it. With isolation: serializable the
# violations stop too, but so many claims fail that the run is inconclusive.
format: 1
lease: 2s
duration: 10s
fail_fast: true
target:
  driver: postgres
  url: postgres://postgres@127.0.0.1:5432/postgres
  options:
    isolation: read committed
    setup: |
      CREATE TABLE jobs (
        id bigserial PRIMARY KEY,
        key text NOT NULL,
        worker text,
        locked_until timestamptz NOT NULL DEFAULT '-infinity')
    create: INSERT INTO jobs (key) VALUES (@key) RETURNING id
    claim_next:
      - SELECT id, key FROM jobs WHERE locked_until < now() ORDER BY id LIMIT 1
      - UPDATE jobs SET worker = @agent, locked_until = now() + make_interval(secs => @lease) WHERE id = @id
    heartbeat: UPDATE jobs SET locked_until = now() + make_interval(secs => @lease) WHERE id = @id AND worker = @agent
    complete: DELETE FROM jobs WHERE id = @id AND worker = @agent
