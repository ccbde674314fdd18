package mesh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/leasesoak/leasesoak/internal/sys/process"
)

// keeper is a copy of this program that lives in a network namespace, and makes sockets
// there. A program with threads cannot enter one itself unless it is root.
type keeper struct {
	child *process.Child
	// ownUsers says that it took a user namespace to make the network's.
	ownUsers bool

	mu   sync.Mutex
	line *net.UnixConn
}

// keeperName is the whole command line of a keeper.
const keeperName = "leasesoak-network"

// Any program that has this package can be a keeper, so no main function needs to know.
func init() {
	if len(os.Args) == 1 && os.Args[0] == keeperName {
		keep()
		os.Exit(0)
	}
}

// keep answers each family, type and protocol on its standard input with such a socket.
func keep() {
	for request := make([]byte, 3); ; {
		if _, err := os.Stdin.Read(request); err != nil {
			return
		}
		socket, err := unix.Socket(int(request[0]), int(request[1]), int(request[2]))
		if errno, failed := errors.AsType[syscall.Errno](err); failed {
			_, _ = os.Stdin.Write([]byte{byte(errno)})
			continue
		}
		_ = unix.Sendmsg(0, []byte{0}, unix.UnixRights(socket), nil, 0)
		unix.Close(socket)
	}
}

func startKeeper() (*keeper, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	near, far := os.NewFile(uintptr(pair[0]), keeperName), os.NewFile(uintptr(pair[1]), keeperName)
	defer near.Close()
	defer far.Close()
	line, err := net.FileConn(near)
	if err != nil {
		return nil, err
	}
	k := &keeper{line: line.(*net.UnixConn)}
	for _, k.ownUsers = range []bool{false, true} {
		cmd := process.Command(context.Background(), []string{"/proc/self/exe"})
		cmd.Args, cmd.Stdin = []string{keeperName}, far
		if cmd.SysProcAttr.Cloneflags = unix.CLONE_NEWNET; k.ownUsers {
			cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
			cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}}
			cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}}
		}
		if k.child, err = process.Start(cmd); err == nil {
			return k, nil
		}
	}
	line.Close()
	return nil, err
}

// socket returns a new socket of the keeper's network.
func (k *keeper) socket(family, kind, protocol int) (int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, err := k.line.Write([]byte{byte(family), byte(kind), byte(protocol)}); err != nil {
		return 0, err
	}
	errno, rights := make([]byte, 1), make([]byte, unix.CmsgSpace(4))
	_, length, _, _, err := k.line.ReadMsgUnix(errno, rights)
	if err != nil {
		return 0, err
	}
	if errno[0] != 0 {
		return 0, syscall.Errno(errno[0])
	}
	if messages, _ := unix.ParseSocketControlMessage(rights[:length]); len(messages) == 1 {
		if sockets, _ := unix.ParseUnixRights(&messages[0]); len(sockets) == 1 {
			return sockets[0], nil
		}
	}
	return 0, fmt.Errorf("receive a socket: %w", unix.EMFILE)
}

func (k *keeper) close() {
	k.line.Close()
	k.child.Kill()
}
