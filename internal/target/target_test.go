package target_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/target"
)

// probe is a driver that only remembers its target.
type probe struct {
	fabric.Driver
	target fabric.Target
}

type options struct {
	Fail string `yaml:"fail"`
}

const maxCommands = target.MaxCommands

var errDialled = errors.New("dialled")

func open(target string) (fabric.Target, error) {
	drivers := []scenario.Driver{scenario.NewDriver("mcp", func(t fabric.Target, o options) (fabric.Driver, error) {
		if o.Fail != "" {
			return nil, fmt.Errorf("cannot use %s", t.URLs)
		}
		return probe{target: t}, nil
	}, "http", "redis")}
	s, err := scenario.Parse("s.yaml", []byte("target: "+target), nil, drivers)
	if err != nil {
		return fabric.Target{}, err
	}
	if err := s.ExportSecrets(); err != nil {
		return fabric.Target{}, err
	}
	driver, err := s.Target.NewDriver(drivers, func(context.Context, fabric.Agent, string) (net.Conn, error) { return nil, errDialled })
	if err != nil {
		return fabric.Target{}, err
	}
	return driver.(probe).target, nil
}

func mustOpen(t *testing.T, format string, args ...any) fabric.Target {
	t.Helper()
	target, err := open(fmt.Sprintf(format, args...))
	if err != nil {
		t.Fatal(err)
	}
	return target
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantSecret(t *testing.T, target fabric.Target, number int, want string) {
	t.Helper()
	if got, err := target.Credential(t.Context(), fabric.Agent{Name: "c1.a7", Number: number}); got != want || err != nil {
		t.Errorf("agent %d got %q, %v; want %q", number, got, err, want)
	}
}

func TestTheDriverGetsTheSecrets(t *testing.T) {
	t.Setenv("TOKEN", "abcd\n")
	got := mustOpen(t, "{url: 'http://me:p%%2Fw@h/mcp', replica_header: X-R, headers: {Authorization: 'Bearer ${TOKEN}', Cookie: a=b}}")
	if _, err := got.Dial(t.Context(), fabric.Agent{}, ""); !errors.Is(err, errDialled) {
		t.Errorf("the dialer was not used: %v", err)
	}
	got.Dialer = nil
	want := fabric.Target{URLs: []string{"http://me:p%2Fw@h/mcp"}, ReplicaHeader: "X-R", Headers: map[string]string{"Authorization": "Bearer abcd", "Cookie": "a=b"}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestErrorsNameTheCauseAndNoSecret(t *testing.T) {
	t.Setenv("LINES", "hunter2\r\nX: y")
	blank := write(t, filepath.Join(t.TempDir(), "blank"), "\n \n")
	for target, cause := range map[string]string{
		"http://${NOT_SET}": "NOT_SET",
		"{url: 'http://me:hunter2@h', options: {fail: x}}": "cannot use",
		"{headers: {A: '${LINES}'}}":                       "one line",
		"{tls: {ca: '${LINES}'}}":                          "no such file",
		"{tls: {cert: '${LINES}', key: '${LINES}'}}":       "no such file",
		"{tls: {ca: " + blank + "}}":                       "no PEM certificate",
		"{credentials: {file: '${LINES}'}}":                "no such file",
		"{credentials: {file: " + blank + "}}":             "no secret",
	} {
		if _, err := open(target); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %s", target, err, cause)
		}
	}
}

func TestAFileIsSharedOutAndReadAgain(t *testing.T) {
	path := write(t, filepath.Join(t.TempDir(), "secrets"), "\ufeffa\r\n\r\n b \r\n")
	target := mustOpen(t, "{url: 'http://h', credentials: {file: %s}}", path)
	if target.CredentialHeader != "Authorization" {
		t.Errorf("the header is %q", target.CredentialHeader)
	}
	for number, want := range []string{"Bearer a", "Bearer b", "Bearer a"} {
		wantSecret(t, target, number, want)
	}
	for _, secret := range []string{"c", "d", "e"} {
		write(t, path, secret)
		wantSecret(t, target, 1, "Bearer "+secret)
	}
	if err := os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	wantSecret(t, target, 1, "Bearer e")
	write(t, path, "f")
	wantSecret(t, target, 1, "Bearer f")
	wantSecret(t, mustOpen(t, "{url: 'http://h', credentials: {file: %s, header: X-Key}}", path), 0, "f")
	wantSecret(t, mustOpen(t, "{url: 'redis://h', credentials: {file: %s}}", path), 0, "f")
}

func TestACommandGivesEachAgentItsSecret(t *testing.T) {
	wantSecret(t, mustOpen(t, "{url: 'http://h', credentials: {prefix: 'Key ', command: 'echo {agent}/{number}'}}"), 7, "Key c1.a7/7")
	for script, cause := range map[string]string{
		"echo hunter2; echo hunter2 >&2; exit 3": "exit status 3", "true": "no secret", "echo hunter2; echo b": "2 lines", "yes hunter2": "limit of 64KiB",
	} {
		_, err := mustOpen(t, "{credentials: {command: [sh, -c, '%s']}}", script).Credential(t.Context(), fabric.Agent{})
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %s", script, err, cause)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := mustOpen(t, "{credentials: {command: sleep 600}}").Credential(ctx, fabric.Agent{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a command that hangs gave %v", err)
	}
}

func TestFewCommandsRunAtOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	target := mustOpen(t, "{url: 'redis://h', credentials: {command: [sh, -c, 'touch {number}; sleep 0.1; ls | wc -l; rm {number}']}}")
	running := make([]int, 3*maxCommands)
	var group sync.WaitGroup
	for number := range running {
		group.Go(func() {
			count, err := target.Credential(t.Context(), fabric.Agent{Number: number})
			if _, scanErr := fmt.Sscan(count, &running[number]); scanErr != nil {
				t.Error(err, scanErr)
			}
		})
	}
	group.Wait()
	if most := slices.Max(running); most > maxCommands {
		t.Errorf("%d ran at once", most)
	}
}

func TestTLSFilesMakeAMutualConnection(t *testing.T) {
	if config, err := target.TLSConfig(target.TLS{}); config != nil || err != nil {
		t.Errorf("no settings gave %v, %v", config, err)
	}
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	write(t, "cert", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	write(t, "key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	for settings, connects := range map[string]bool{
		"ca: cert, cert: cert, key: key": true, "ca: cert": false, "cert: cert, key: key": false,
		"ca: cert, cert: cert, key: key, server_name: other.test": false,
	} {
		client := http.Client{Transport: &http.Transport{TLSClientConfig: mustOpen(t, "{tls: {%s}}", settings).TLS}}
		reply, err := client.Get(server.URL)
		if err == nil {
			reply.Body.Close()
		}
		if (err == nil) != connects {
			t.Errorf("%s: %v", settings, err)
		}
	}
}
