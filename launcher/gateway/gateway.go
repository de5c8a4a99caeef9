// Package gateway is the only way out of a box. It answers the box's lookups
// itself, with made-up local addresses, and decides by name what may pass. It
// runs outside the box and holds the secrets, which it adds on the way out.
//
// TLS passes through untouched, after a check of the server name, unless the
// host has a credential, a method or path rule, or one of the workspace's git
// remotes. Everything that the box sends is untrusted and bounded. When the
// gateway is gone, the box has no network.
//
// To follow a connection, read dns.go and names.go, which give a name its address
// and listeners; connect.go, which passes it through or turns it away; and
// exchange.go, which judges one request. Each of them asks policy.go.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"agentbox/launcher/gateway/outbound"
	"agentbox/launcher/gateway/trust"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

const (
	// maxConnections bounds open connections, and also requests in flight, of which HTTP/2 carries many on one.
	maxConnections = 8192
	// maxHead bounds a TLS hello, and the head of a request.
	maxHead = 64 << 10
	// headTimeout is how long either may take, once it has begun.
	headTimeout = time.Minute
)

// BoxNetwork is the box's loopback, as an engine offers it.
type BoxNetwork interface {
	// Listen opens a TCP port inside the box.
	Listen(addr netip.AddrPort) (net.Listener, error)
	// ListenPacket opens a UDP port inside the box.
	ListenPacket(addr netip.AddrPort) (net.PacketConn, error)
	// Dial connects to a server inside the box.
	Dial(addr netip.AddrPort) (net.Conn, error)
	// WatchRefused tells of each connection in the box that got no answer. The port is 0 where it is not known.
	WatchRefused(tell func(peer netip.AddrPort)) error
}

// Config is what a gateway needs besides the box.
type Config struct {
	Egress plan.Egress
	// Secrets has an entry for the placeholder of each of Egress.Credentials.
	Secrets   map[string]Secret
	Authority *trust.Authority
	// Outside and Trust are outbound.Machine() and trust.HostRoots.
	Outside         outbound.Network
	Trust           outbound.Trust
	ResponseFilters []ResponseFilter
	// Record gets each decision.
	Record func(Event) error
}

// Gateway serves one box.
type Gateway struct {
	box             BoxNetwork
	policy          atomic.Pointer[policy]
	names           names
	keys            []*key
	responseFilters []ResponseFilter
	authority       *trust.Authority
	dialer          *outbound.Dialer
	// web reaches allowed names; trusted reaches the Upstream of a credential.
	web, trusted *outbound.Transport
	journal      journal

	ctx         context.Context
	stop        context.CancelFunc
	running     sync.WaitGroup
	connections atomic.Int32
	requests    atomic.Int32
	budget      bufferBudget
	// pushing lets one push at a time hold its commits in memory.
	pushing sync.Mutex
}

// Start opens the box's resolver and its forwarded ports. It dials nothing until the box asks.
func Start(box BoxNetwork, config Config) (*Gateway, error) {
	g, err := newGateway(box, config)
	if err != nil {
		return nil, err
	}
	if err = g.startResolver(); err == nil {
		err = g.forwardPorts(config.Egress)
	}
	if err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

func newGateway(box BoxNetwork, config Config) (*Gateway, error) {
	keys, err := newKeys(config.Egress.Credentials, config.Secrets)
	if err != nil {
		return nil, err
	}
	roots := sync.OnceValues(config.Trust)
	if len(config.Egress.Credentials) > 0 { // while an agent starts, and not while its first request waits
		go func() { _, _ = roots() }()
	}
	anywhere := []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0)}
	g := &Gateway{
		box: box, keys: keys, authority: config.Authority, journal: journal{record: config.Record},
		names:   names{byName: map[profiles.HostName]*nameEntry{}},
		dialer:  &outbound.Dialer{Network: config.Outside, Trust: roots, PrivateRanges: config.Egress.PrivateRanges},
		trusted: outbound.NewTransport(&outbound.Dialer{Network: config.Outside, Trust: roots, PrivateRanges: anywhere}),
	}
	g.responseFilters = config.ResponseFilters
	g.web = outbound.NewTransport(g.dialer)
	g.policy.Store(newPolicy(config.Egress))
	g.ctx, g.stop = context.WithCancel(context.Background())
	return g, nil
}

// Allow opens a host to the running box. The caller checks it against managed policy.
func (g *Gateway) Allow(host profiles.HostPattern) error {
	g.names.mu.Lock()
	defer g.names.mu.Unlock()
	widened := *g.policy.Load()
	if widened.Off {
		return message.WithFix(errors.New("this box has its network off"), "start a new run with --network allowlist --allow %s", host)
	}
	if deny, denied := widened.denies(host); denied {
		return message.WithFix(fmt.Errorf("%s is denied by %q", host, deny), "take it out of network.deny, and start a new run")
	}
	widened.Allow = append(slices.Clip(widened.Allow), profiles.Route{Host: host})
	g.policy.Store(&widened)
	for _, entry := range g.names.byName {
		if host.MatchesName(entry.name) {
			entry.allowed = widened.opens(entry.name)
			g.openPorts(entry)
		}
	}
	g.journal.add(Event{Verdict: Granted, Host: host.String()})
	return nil
}

// Close ends every connection, and says what happened during the run.
func (g *Gateway) Close() Summary {
	g.stop()
	g.running.Wait()
	g.web.CloseIdleConnections()
	g.trusted.CloseIdleConnections()
	return g.journal.close()
}
