package testserver

import (
	"crypto/tls"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

// Postgres is a PostgreSQL, or a pooler in front of one. It offers TLS, and
// lets the user soak in with [Password].
type Postgres struct {
	Address string
	Trust   *tls.Config
}

// URL holds no password.
func (p Postgres) URL() string { return "postgres://soak@" + p.Address + "/postgres" }

// StartPostgres returns once the server takes connections.
func StartPostgres(t testing.TB) Postgres {
	t.Helper()
	initdb := testenv.Program(t, "apt-get install postgresql", "/usr/lib/postgresql/*/bin/initdb", "initdb")
	bin, dir, address := filepath.Dir(initdb), Dir(t), testenv.FreeAddress(t)
	WriteFile(t, dir, "password", []byte(Password))
	setup := Command(t.Context(), t, dir, initdb, "-D", "data", "-U", "soak", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-locale", "--no-sync")
	if output, err := setup.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	trust := Certificate(t, dir)
	host, port, _ := net.SplitHostPort(address)
	Start(t, dir, address, filepath.Join(bin, "postgres"), "-D", "data", "-h", host, "-p", port, "-k", "", "-F",
		"-l", "--ssl_cert_file=../cert.pem", "--ssl_key_file=../key.pem")
	Eventually(t, func() error {
		return Command(t.Context(), t, dir, filepath.Join(bin, "pg_isready"), "-h", host, "-p", port, "-U", "soak", "-d", "postgres").Run()
	})
	return Postgres{address, trust}
}

// BehindPgBouncer starts a PgBouncer whose settings are the defaults, but for
// those given, such as "pool_mode = transaction".
func (p Postgres) BehindPgBouncer(t testing.TB, settings ...string) Postgres {
	t.Helper()
	program := testenv.Program(t, "apt-get install pgbouncer", "pgbouncer", "/usr/sbin/pgbouncer")
	dir, address := Dir(t), testenv.FreeAddress(t)
	trust := Certificate(t, dir)
	host, serverPort, _ := net.SplitHostPort(p.Address)
	_, port, _ := net.SplitHostPort(address)
	WriteFile(t, dir, "users", fmt.Appendf(nil, "%q %q\n", "soak", Password))
	WriteFile(t, dir, "pgbouncer.ini", fmt.Appendf(nil, `[databases]
postgres = host=%s port=%s
[pgbouncer]
listen_addr = %[1]s
listen_port = %[3]s
unix_socket_dir =
auth_file = users
client_tls_sslmode = allow
client_tls_cert_file = cert.pem
client_tls_key_file = key.pem
%s
`, host, serverPort, port, strings.Join(settings, "\n")))
	Start(t, dir, address, program, "pgbouncer.ini")
	return Postgres{address, trust}
}
