package gateway

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"agentbox/profiles"
)

const (
	// maxNames bounds the listeners. See evictName.
	maxNames = 1024
	// Made-up addresses come from 127.64.0.0/10, and none is given twice.
	firstAddress = 127<<24 | 64<<16 | 1
	addressCount = 1<<22 - 2
	// blockedAddressLimit keeps the rest of the addresses for allowed names.
	blockedAddressLimit = addressCount / 2
)

// names is the table of the names that the box has looked up.
type names struct {
	mu     sync.Mutex
	byName map[profiles.HostName]*nameEntry
	given  uint32
	clock  int
}

type nameEntry struct {
	name      profiles.HostName
	addr      netip.Addr
	listeners map[uint16]net.Listener
	asked     int
	// allowed means that the policy opens the name on some port.
	allowed bool
}

// addressOf returns the name's address, once its ports are open.
func (g *Gateway) addressOf(name profiles.HostName) netip.Addr {
	table := &g.names
	table.mu.Lock()
	defer table.mu.Unlock()
	entry := table.byName[name]
	if entry == nil {
		allowed := g.policy.Load().opens(name)
		if !allowed {
			g.journal.add(g.policy.Load().decide(target{name, portHTTPS}, nil).event(target{name: name}))
		}
		if table.given == addressCount || !allowed && table.given >= blockedAddressLimit || len(table.byName) == maxNames && !table.evictName(allowed) {
			return netip.Addr{}
		}
		if table.given == 0 {
			_ = g.box.WatchRefused(g.noteRefused) // not every kernel tells, and nothing but the log depends on it
		}
		var addr [4]byte
		binary.BigEndian.PutUint32(addr[:], firstAddress+table.given)
		entry = &nameEntry{name: name, addr: netip.AddrFrom4(addr), listeners: map[uint16]net.Listener{}, allowed: allowed}
		table.byName[name] = entry
		table.given++
	}
	table.clock++
	entry.asked = table.clock
	g.openPorts(entry)
	return entry.addr
}

// evictName removes the least recently used blocked name. If there is none and
// forAllowedName is set, it removes the least recently used allowed name.
func (n *names) evictName(forAllowedName bool) (evicted bool) {
	var victim *nameEntry
	for _, entry := range n.byName {
		if victim == nil || victim.allowed && !entry.allowed || victim.allowed == entry.allowed && entry.asked < victim.asked {
			victim = entry
		}
	}
	if victim.allowed && !forAllowedName {
		return false
	}
	for _, listener := range victim.listeners {
		listener.Close()
	}
	delete(n.byName, victim.name)
	return true
}

// noteRefused records an attempt on a port where the gateway does not listen.
func (g *Gateway) noteRefused(peer netip.AddrPort) {
	g.names.mu.Lock()
	defer g.names.mu.Unlock()
	policy := g.policy.Load()
	for _, entry := range g.names.byName {
		if entry.addr != peer.Addr() || entry.listeners[peer.Port()] != nil {
			continue
		}
		t := target{entry.name, peer.Port()}
		if t.port == 0 && policy.opens(t.name) {
			g.journal.add(blocked("it was then tried on a port that is not allowed", "--allow "+t.String()+anyPort).event(t))
		} else if refused := policy.decide(t, nil); t.port != 0 && refused != nil {
			g.journal.add(refused.event(t))
		}
	}
}

// openPorts binds the name's own address, never a wildcard, so servers in the box keep their ports.
func (g *Gateway) openPorts(entry *nameEntry) {
	ports := slices.DeleteFunc(g.policy.Load().ports(entry.name), func(port uint16) bool { return entry.listeners[port] != nil })
	opened := make([]net.Listener, len(ports))
	var opening sync.WaitGroup // each is a round trip to the box, which may be far away
	for i, port := range ports {
		opening.Go(func() { opened[i] = g.listenFor(target{entry.name, port}, entry.addr) })
	}
	opening.Wait()
	for i, port := range ports {
		if opened[i] != nil {
			entry.listeners[port] = opened[i]
		}
	}
}

// listenFor returns nil if it cannot.
func (g *Gateway) listenFor(t target, addr netip.Addr) net.Listener {
	listener, err := g.box.Listen(netip.AddrPortFrom(addr, t.port))
	if err != nil {
		if g.ctx.Err() == nil && g.policy.Load().decide(t, nil) == nil {
			g.journal.add(failure(fmt.Errorf("a server in the box may hold port %d on every address: %w", t.port, err)).event(t))
		}
		return nil
	}
	g.accept(listener, func(conn net.Conn) { g.connect(conn, t) })
	return listener
}
