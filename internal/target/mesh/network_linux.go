package mesh

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// network is a network namespace.
type network struct {
	// keeper is nil for the host's.
	keeper *keeper
	// diag is the netlink socket that lists its listeners, and reply room for them.
	diag  *os.File
	reply []byte
}

func newNetwork(own bool) (_ *network, err error) {
	n := &network{reply: make([]byte, 32<<10)}
	if own {
		if _, err := exec.LookPath("nsenter"); err != nil {
			return nil, errors.New("nsenter is not on PATH: install util-linux")
		}
		if n.keeper, err = startKeeper(); err == nil {
			err = n.raiseLoopback()
		}
		if err != nil {
			n.close()
			return nil, fmt.Errorf("this user may not make a network namespace (%w): run as root, allow unprivileged user namespaces, or give the container CAP_SYS_ADMIN and CAP_NET_ADMIN", err)
		}
	}
	diag, err := n.socket(unix.AF_NETLINK, unix.SOCK_DGRAM, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		n.close()
		return nil, fmt.Errorf("the kernel does not list sockets: %w", err)
	}
	n.diag = os.NewFile(uintptr(diag), "sock_diag")
	return n, nil
}

func (n *network) socket(family, kind, protocol int) (int, error) {
	if n.keeper == nil {
		return unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol)
	}
	return n.keeper.socket(family, kind, protocol)
}

func (n *network) raiseLoopback() error {
	socket, err := n.socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

func (n *network) inside(argv []string) []string {
	enter := []string{"nsenter", "--target", strconv.Itoa(n.keeper.child.Pid()), "--net"}
	if n.keeper.ownUsers {
		enter = append(enter, "--user", "--preserve-credentials")
	}
	return slices.Concat(enter, []string{"--"}, argv)
}

// exchange puts a socket of this network in the place of the one that package net has just made.
func (n *network) exchange(raw syscall.RawConn, address netip.Addr, prepare func(socket int) error) error {
	family := unix.AF_INET6
	if address.Is4() {
		family = unix.AF_INET
	}
	socket, err := n.socket(family, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	if err := cmp.Or(unix.SetNonblock(socket, true), prepare(socket)); err != nil {
		return err
	}
	controlErr := raw.Control(func(made uintptr) { err = unix.Dup3(socket, int(made), unix.O_CLOEXEC) })
	return cmp.Or(controlErr, err)
}

func (n *network) dial(ctx context.Context, address netip.AddrPort) (*net.TCPConn, error) {
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return n.exchange(raw, address.Addr().Unmap(), func(int) error { return nil })
	}}
	conn, err := dialer.DialContext(ctx, "tcp", address.String())
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

func (n *network) listen(address netip.AddrPort) (_ *net.TCPListener, inode uint32, _ error) {
	protocol := "tcp6"
	if address.Addr().Is4() {
		protocol = "tcp4"
	}
	var status unix.Stat_t
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return n.exchange(raw, address.Addr(), func(socket int) (err error) {
			if protocol == "tcp6" {
				err = unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 1)
			}
			return cmp.Or(err, unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Fstat(socket, &status))
		})
	}}
	config.SetMultipathTCP(false)
	opened, err := config.Listen(context.Background(), protocol, address.String())
	if err != nil {
		return nil, 0, err
	}
	return opened.(*net.TCPListener), uint32(status.Ino), nil
}

// listeners asks the kernel as sock_diag(7) describes. /proc/net/tcp would walk every
// connection of the machine each time.
func (n *network) listeners() (found []listener, err error) {
	const tcpListen = 10
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		request := struct {
			unix.NlMsghdr
			Family, Protocol uint8
			_                [2]byte
			States           uint32
			_                [48]byte
		}{Family: family, Protocol: unix.IPPROTO_TCP, States: 1 << tcpListen}
		request.NlMsghdr = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP}
		if err := binary.Write(n.diag, binary.NativeEndian, request); err != nil {
			return nil, err
		}
		if found, err = n.readListeners(found); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (n *network) readListeners(found []listener) ([]listener, error) {
	// Offsets in struct inet_diag_msg.
	const portAt, addressAt, inodeAt = 4, 8, 68
	for {
		length, err := n.diag.Read(n.reply)
		if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(n.reply[:length])
		if err != nil {
			return nil, err
		}
		for _, message := range messages {
			data := message.Data
			switch message.Header.Type {
			case unix.NLMSG_DONE:
				return found, nil
			case unix.NLMSG_ERROR:
				return nil, fmt.Errorf("the kernel does not list sockets: %w", syscall.Errno(-int32(binary.NativeEndian.Uint32(data))))
			}
			address := netip.AddrFrom16([16]byte(data[addressAt:])).Unmap()
			if data[0] == unix.AF_INET {
				address = netip.AddrFrom4([4]byte(data[addressAt:]))
			}
			found = append(found, listener{netip.AddrPortFrom(address, binary.BigEndian.Uint16(data[portAt:])), binary.NativeEndian.Uint32(data[inodeAt:])})
		}
	}
}

func (n *network) close() {
	n.diag.Close()
	if n.keeper != nil {
		n.keeper.close()
	}
}
