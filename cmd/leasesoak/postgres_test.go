package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

// startPgBouncer starts PostgreSQL behind a transaction pooler, and returns the pooler's URL.
func (u *user) startPgBouncer() string {
	initdb := testenv.Program(u, "apt-get install postgresql", "/usr/lib/postgresql/*/bin/initdb", "initdb")
	pgbouncer := testenv.Program(u, "apt-get install pgbouncer", "pgbouncer", "/usr/sbin/pgbouncer")
	// Neither server runs as root, and the test's own folder is closed to other users.
	var unprivileged []string
	if os.Geteuid() == 0 {
		unprivileged = []string{"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"}
	}
	dir, err := os.MkdirTemp("", "leasesoak-server-")
	if err != nil {
		u.Fatal(err)
	}
	u.Cleanup(func() { _ = os.RemoveAll(dir) })
	server, pooler := testenv.FreeAddress(u), testenv.FreeAddress(u)
	host, serverPort, _ := net.SplitHostPort(server)
	_, poolerPort, _ := net.SplitHostPort(pooler)
	data, ini := filepath.Join(dir, "data"), filepath.Join(dir, "pgbouncer.ini")
	settings := fmt.Sprintf("[databases]\npostgres = host=%s port=%s user=soak\n[pgbouncer]\nlisten_addr = %[1]s\nlisten_port = %[3]s\n"+
		"unix_socket_dir =\nauth_type = any\npool_mode = transaction\n", host, serverPort, poolerPort)
	if err := errors.Join(os.Chmod(dir, 0o777), os.WriteFile(ini, []byte(settings), 0o644)); err != nil {
		u.Fatal(err)
	}
	start := func(argv ...string) *job { return u.startProgram(slices.Concat(unprivileged, argv)...) }
	bin := filepath.Dir(initdb)
	start(initdb, "-D", data, "-U", "soak", "-A", "trust", "--no-locale", "--no-sync").exits(0)
	start(filepath.Join(bin, "postgres"), "-D", data, "-h", host, "-p", serverPort, "-k", "", "-F")
	u.await("PostgreSQL", func() bool {
		return start(filepath.Join(bin, "pg_isready"), "-h", host, "-p", serverPort, "-U", "soak").status() == 0
	})
	start(pgbouncer, ini)
	u.awaitPort(pooler)
	return "postgres://soak@" + pooler + "/postgres"
}

// serializableSQL is the lesson's claim, made safe by its isolation alone, and a
// function that completes nothing with a row of NULLs.
const serializableSQL = `format: 1
target:
  driver: postgres
  options:
    isolation: serializable
    connections: 2
    setup: |
      CREATE TABLE jobs (id bigserial PRIMARY KEY, key text, token int DEFAULT 0, until timestamptz DEFAULT '-infinity');
      CREATE FUNCTION finish(bigint, int) RETURNS jobs LANGUAGE sql AS 'DELETE FROM jobs WHERE id = $1 AND token = $2 RETURNING *'
    create: INSERT INTO jobs (key) VALUES (@key) RETURNING id
    claim_next:
      - SELECT id, key FROM jobs WHERE until < now() ORDER BY id LIMIT 1
      - UPDATE jobs SET token = token + 1, until = now() + make_interval(secs => @lease) WHERE id = @id RETURNING token
    heartbeat: UPDATE jobs SET until = now() + make_interval(secs => @lease) WHERE id = @id AND token = @token
    complete: SELECT * FROM finish(@id, @token)
`

func TestSQLBehindPgBouncerGetsItsOwnVerdict(t *testing.T) {
	u := newUser(t)
	url := u.startPgBouncer()
	u.write("safe.yaml", serializableSQL)
	u.startLight("safe.yaml", "--target", url).exits(0)

	u.write("racy.yaml", strings.NewReplacer("isolation: serializable", "pause: 5ms", "connections: 2", "connections: 16", "format: 1", "format: 1\nfail_fast: true").Replace(serializableSQL))
	found := u.startLight("racy.yaml", "--target", url, "--out", "racy").exits(1).result()
	if !slices.Contains(violated(found), "exclusive") {
		t.Errorf("%v are violated, want exclusive", violated(found))
	}
}
