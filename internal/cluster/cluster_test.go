package cluster

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/leasesoak/leasesoak/internal/target"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// mutualTLS returns a client's files and a server that insists on them. One
// certificate is the authority and both parties.
func mutualTLS(t *testing.T) (target.TLS, *tls.Config) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, public, must(private, err)))})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})
	path := filepath.Join(t.TempDir(), "both.pem")
	if err := os.WriteFile(path, append(certificate, key...), 0o600); err != nil {
		t.Fatal(err)
	}
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(certificate)
	return target.TLS{CA: path, Cert: path, Key: path},
		&tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(certificate, key))}, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert}
}

func TestNATSWithTLSAndALogin(t *testing.T) {
	files, secure := mutualTLS(t)
	nats := must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, TLSConfig: secure, TLSTimeout: 30, AuthTimeout: 30, Username: "soak", Password: "p@ss",
	}))
	nats.Start()
	defer nats.Shutdown()
	nats.ReadyForConnections(time.Minute)

	t.Setenv(natsLoginVariable, "")
	access := Access{NATS: "tls://soak:p%40ss@" + nats.Addr().String(), NATSTLS: files}
	if err := access.HideLogin(); err != nil || strings.Contains(access.NATS, "soak:") {
		t.Fatalf("%s: %v", access.NATS, err)
	}
	must(access.ConnectNATS()).Close()

	if _, err := (Access{NATS: access.NATS, NATSTLS: target.TLS{CA: files.CA}}).ConnectNATS(); err == nil {
		t.Error("it connected without a client certificate")
	}
	t.Setenv(natsLoginVariable, "soak:wrong")
	if _, err := access.ConnectNATS(); err == nil || strings.Contains(err.Error(), "wrong") {
		t.Errorf("with a wrong password: %v", err)
	}
	if err := os.Unsetenv(natsLoginVariable); err != nil || !strings.Contains(access.Check().Error(), natsLoginVariable) {
		t.Errorf("with the login unset: %v", access.Check())
	}
}

// gatekeeper is the front door of a Temporal with one namespace and one API
// key. The development server offers neither TLS nor keys.
type gatekeeper struct {
	workflowservice.UnimplementedWorkflowServiceServer
	greetings atomic.Int32
}

// GetSystemInfo is a client's first call, which a server that is starting turns down.
func (g *gatekeeper) GetSystemInfo(context.Context, *workflowservice.GetSystemInfoRequest) (*workflowservice.GetSystemInfoResponse, error) {
	if g.greetings.Add(1) <= 2 {
		return nil, status.Error(codes.Unavailable, "Frontend is not healthy yet")
	}
	return &workflowservice.GetSystemInfoResponse{}, nil
}

func (*gatekeeper) DescribeNamespace(ctx context.Context, request *workflowservice.DescribeNamespaceRequest) (*workflowservice.DescribeNamespaceResponse, error) {
	if strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), "") != "Bearer the-key" {
		return nil, status.Error(codes.PermissionDenied, "bad key")
	}
	if request.GetNamespace() != "soaks" {
		return nil, status.Error(codes.NotFound, "no such namespace")
	}
	return &workflowservice.DescribeNamespaceResponse{}, nil
}

func TestAStartingTemporalWithTLSAndAKey(t *testing.T) {
	files, secure := mutualTLS(t)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	door := grpc.NewServer(grpc.Creds(credentials.NewTLS(secure)))
	workflowservice.RegisterWorkflowServiceServer(door, &gatekeeper{})
	go func() { _ = door.Serve(listener) }()
	defer door.Stop()

	for _, c := range []struct{ key, namespace, refusal string }{
		{"the-key", "soaks", ""},
		{"another", "soaks", "bad key"},
		{"the-key", "typo", `namespace "typo"`},
	} {
		t.Setenv(TemporalKeyVariable, c.key)
		temporal, err := Access{Temporal: listener.Addr().String(), Namespace: c.namespace, TemporalTLS: files}.ConnectTemporal(t.Context(), slog.DiscardHandler)
		if err == nil {
			temporal.Close()
		}
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
