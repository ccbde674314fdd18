package etcd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"strings"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// connection is one to a single member. It uses etcd's generated stubs, since
// clientv3's retries and failover cannot all be turned off.
type connection struct {
	channel *grpc.ClientConn
	keys    pb.KVClient
	leases  pb.LeaseClient
	login   login
}

// login adds the session's token, once there is one, to every request.
type login struct{ token string }

func (l *login) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if l.token == "" {
		return nil, nil
	}
	return map[string]string{rpctypes.TokenFieldNameGRPC: l.token}, nil
}

func (*login) RequireTransportSecurity() bool { return false }

const defaultPort = "2379"

func isSecure(target fabric.Target, endpoint *url.URL) bool {
	return target.TLS != nil || endpoint.Scheme == "etcds" || endpoint.Scheme == "https"
}

func connect(ctx context.Context, target fabric.Target, agent fabric.Agent) (*connection, error) {
	endpoint := driverkit.Endpoint(target, agent, defaultPort)
	security := insecure.NewCredentials()
	if isSecure(target, endpoint) {
		security = credentials.NewTLS(driverkit.TLS(target, endpoint.Hostname()))
	}
	socket, err := target.Dial(ctx, agent, endpoint.Host)
	if err != nil {
		return nil, err
	}
	var used atomic.Bool
	conn := &connection{}
	conn.channel, err = grpc.NewClient("passthrough:///"+endpoint.Host,
		grpc.WithTransportCredentials(security), grpc.WithPerRPCCredentials(&conn.login),
		grpc.WithDisableRetry(), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, net.ErrClosed
			}
			return socket, nil
		}))
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	conn.keys, conn.leases = pb.NewKVClient(conn.channel), pb.NewLeaseClient(conn.channel)
	if err = conn.handshake(ctx); err == nil && endpoint.User != nil {
		password, _ := endpoint.User.Password()
		if password, err = driverkit.Password(ctx, target, agent, password); err == nil {
			err = conn.authenticate(ctx, endpoint.User.Username(), password)
		}
	}
	if err != nil {
		conn.close()
		_ = socket.Close()
		return nil, err
	}
	return conn, nil
}

func (c *connection) handshake(ctx context.Context) error {
	c.channel.Connect()
	for state := c.channel.GetState(); state != connectivity.Ready; state = c.channel.GetState() {
		if state == connectivity.TransientFailure {
			// Only a request's error says why.
			_, err := c.status(ctx)
			return errors.Join(errors.New("the gRPC handshake failed"), err)
		}
		if !c.channel.WaitForStateChange(ctx, state) {
			return ctx.Err()
		}
	}
	return nil
}

func (c *connection) status(ctx context.Context) (*pb.StatusResponse, error) {
	return pb.NewMaintenanceClient(c.channel).Status(ctx, &pb.StatusRequest{})
}

func (c *connection) authenticate(ctx context.Context, user, password string) error {
	session, err := pb.NewAuthClient(c.channel).Authenticate(ctx, &pb.AuthenticateRequest{Name: user, Password: password})
	if err != nil {
		return classifyError(err)
	}
	c.login.token = session.Token
	return nil
}

// revoke ends a lease that holds no key. It would lapse by itself, but would
// take a place in the sweep, which handles 500 leases a pass.
func (c *connection) revoke(ctx context.Context, lease int64) {
	_, _ = c.leases.LeaseRevoke(ctx, &pb.LeaseRevokeRequest{ID: lease})
}

// keepAlive renews a lease once.
func (c *connection) keepAlive(ctx context.Context, lease int64) (*pb.LeaseKeepAliveResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.leases.LeaseKeepAlive(ctx)
	if err != nil {
		return nil, err
	}
	if err := stream.Send(&pb.LeaseKeepAliveRequest{ID: lease}); err != nil {
		return nil, err
	}
	return stream.Recv()
}

func (c *connection) close() { _ = c.channel.Close() }

// classifyError marks the errors with which etcd turns a request away unapplied.
// After a timeout or a change of leader, the request may still commit.
func classifyError(err error) error {
	is := func(known error) bool { return status.Convert(err).Message() == status.Convert(known).Message() }
	switch code := status.Code(err); {
	case code == codes.Unauthenticated, code == codes.PermissionDenied,
		is(rpctypes.ErrGRPCAuthFailed), is(rpctypes.ErrGRPCUserEmpty), is(rpctypes.ErrGRPCAuthOldRevision):
		return fmt.Errorf("%w: %w", fabric.ErrUnauthorized, err)
	case is(rpctypes.ErrGRPCRequestTooManyRequests):
		return fmt.Errorf("%w: %w", fabric.ErrThrottled, err)
	case is(rpctypes.ErrGRPCLeaseNotFound), isTooLarge(err):
		return driverkit.Failed(err)
	case is(rpctypes.ErrGRPCNoSpace):
		// The write that passes the quota is applied, and answered like those after it.
		return fabric.FullError(status.Convert(err).Message() + ": " + makeRoom + ", and then run `etcdctl alarm disarm`")
	}
	return err
}

// isTooLarge knows both etcd's own limit on a request and gRPC's, which lies a little above it.
func isTooLarge(err error) bool {
	answer := status.Convert(err)
	return answer.Message() == status.Convert(rpctypes.ErrGRPCRequestTooLarge).Message() ||
		answer.Code() == codes.ResourceExhausted && strings.Contains(answer.Message(), "received message larger than max")
}
