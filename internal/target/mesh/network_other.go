//go:build !linux

package mesh

import (
	"context"
	"errors"
	"net"
	"net/netip"
)

// network cannot be made here, so none of its methods is ever called.
type network struct{}

var errNotLinux = errors.New("only Linux has network namespaces")

func newNetwork(bool) (*network, error) { return nil, errNotLinux }

func (*network) inside(argv []string) []string  { return argv }
func (*network) listeners() ([]listener, error) { return nil, errNotLinux }
func (*network) close()                         {}

func (*network) dial(context.Context, netip.AddrPort) (*net.TCPConn, error) { return nil, errNotLinux }

func (*network) listen(netip.AddrPort) (*net.TCPListener, uint32, error) { return nil, 0, errNotLinux }
