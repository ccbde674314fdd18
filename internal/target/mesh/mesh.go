// Package mesh gives each of a target's processes a network of its own, and relays
// TCP between them, so that the links of one can be cut.
//
// Each network has only loopback. Whatever listens in one of them, or on this
// machine's loopback, appears at the same address in all the others. So a server needs
// no setting, whatever addresses it tells its peers. The package knows nothing of faults.
package mesh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"
)

// refreshEvery bounds how long a new listener is unknown to the other networks.
const refreshEvery = 25 * time.Millisecond

// host is the number of this machine's own network, whose links are never cut.
const host = -1

// Mesh is the networks, numbered from 0. It is safe for concurrent use.
type Mesh struct {
	networks map[int]*network
	life     context.Context
	end      context.CancelFunc
	running  sync.WaitGroup
	cuts     cuts

	mu    sync.Mutex
	doors map[place]*door
	// ours has the inodes of doors. A closed one can linger in a child that has yet to exec.
	ours   map[uint32]bool
	broken error
}

// place is an address in one network.
type place struct {
	network int
	address netip.AddrPort
}

// door stands in for a listener of another network.
type door struct {
	*net.TCPListener
	leadsTo int
}

// listener is a listening socket, as the kernel lists it.
type listener struct {
	address netip.AddrPort
	inode   uint32
}

// Check says why this machine cannot have a mesh.
func Check() error {
	m, err := New(1)
	if err == nil {
		m.Close()
	}
	return err
}

// New makes that many networks. They last until [Mesh.Close] or the end of this process.
func New(count int) (*Mesh, error) {
	m := &Mesh{networks: map[int]*network{}, doors: map[place]*door{}}
	m.life, m.end = context.WithCancel(context.Background())
	for number := host; number < count; number++ {
		made, err := newNetwork(number != host)
		if err != nil {
			m.Close()
			return nil, err
		}
		m.networks[number] = made
	}
	if err := m.Refresh(); err != nil {
		m.Close()
		return nil, err
	}
	m.running.Go(func() {
		for m.Refresh() == nil {
			select {
			case <-m.life.Done():
				return
			case <-time.After(refreshEvery):
			}
		}
	})
	return m, nil
}

// Inside returns the command that runs argv in a network, under the same process id.
func (m *Mesh) Inside(network int, argv []string) []string { return m.networks[network].inside(argv) }

// Refresh opens a door to each listener in every other network, and closes those that
// lead nowhere. That also happens by itself, a little later.
func (m *Mesh) Refresh() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.broken != nil || m.life.Err() != nil {
		return m.broken
	}
	wanted, err := m.survey()
	if err != nil {
		m.broken = fmt.Errorf("the relay between the target's processes failed: %w", err)
		return m.broken
	}
	for at, open := range m.doors {
		if owner, still := wanted[at]; !still || owner != open.leadsTo {
			open.Close()
			delete(m.doors, at)
		}
	}
	for at, owner := range wanted {
		if m.doors[at] != nil {
			continue
		}
		// A port that an outgoing connection has taken is tried again next time.
		if socket, inode, err := m.networks[at.network].listen(at.address); err == nil {
			opened := &door{socket, owner}
			m.doors[at], m.ours[inode] = opened, true
			m.running.Go(func() { m.serve(at.network, opened) })
		}
	}
	return nil
}

// survey returns where doors belong, and the network that each leads to.
func (m *Mesh) survey() (map[place]int, error) {
	wanted, ours := map[place]int{}, map[uint32]bool{}
	for owner := host; owner < len(m.networks)-1; owner++ {
		listeners, err := m.networks[owner].listeners()
		if err != nil {
			return nil, err
		}
		for _, found := range listeners {
			if m.ours[found.inode] {
				ours[found.inode] = true
				continue
			}
			for other := range m.networks {
				for _, address := range standIns(found.address.Addr(), other == host) {
					if other != owner {
						wanted[place{other, netip.AddrPortFrom(address, found.address.Port())}] = owner
					}
				}
			}
		}
	}
	m.ours = ours
	return wanted, nil
}

// standIns returns the addresses at which a listener appears in another network. On the
// host that is only ever loopback.
func standIns(address netip.Addr, onHost bool) []netip.Addr {
	four, six := netip.IPv4Unspecified(), netip.IPv6Unspecified()
	if onHost {
		four, six = netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()
	}
	switch {
	case address.IsLoopback():
		return []netip.Addr{address}
	case !address.IsUnspecified():
		return nil
	case address.Is4():
		return []netip.Addr{four}
	}
	return []netip.Addr{four, six}
}

func (m *Mesh) serve(network int, through *door) {
	for {
		caller, err := through.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(refreshEvery) // out of files, most likely
		default:
			m.running.Go(func() { m.relay(caller, network, through.leadsTo) })
		}
	}
}

// Broken says why the networks are no longer joined, or is nil.
func (m *Mesh) Broken() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.broken
}

// Close ends every connection and removes the networks.
func (m *Mesh) Close() {
	m.mu.Lock()
	m.end()
	for _, open := range m.doors {
		open.Close()
	}
	m.mu.Unlock()
	m.running.Wait()
	for _, made := range m.networks {
		made.close()
	}
}
