// Package outbound makes the gateway's own connections. A name is resolved for
// each connection, and only an address that was checked is dialled, so an
// allowed name cannot lead to this machine or to a private network.
package outbound

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"time"
)

const (
	dialTimeout = 30 * time.Second
	// headStart is how long an address may stay silent before the next is tried too.
	headStart = 250 * time.Millisecond
)

// Network is the world outside the box.
type Network struct {
	Lookup  func(ctx context.Context, name string) ([]netip.Addr, error)
	Connect func(ctx context.Context, address string) (net.Conn, error)
	// Own lists the machine's addresses.
	Own func() ([]netip.Addr, error)
	// Proxy names the proxy for a URL, or nil.
	Proxy func(*url.URL) (*url.URL, error)
}

// Machine is this machine's network, with its HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
func Machine() Network {
	return Network{
		Lookup: func(ctx context.Context, name string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		},
		Connect: func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
		Own:   new(ownAddresses).list,
		Proxy: proxyFromEnvironment,
	}
}

// PrivateError says that a name leads only to addresses that are off limits.
type PrivateError struct{ Addr netip.Addr }

func (e *PrivateError) Error() string {
	return fmt.Sprintf("it resolves to %s, a private or local address", e.Addr)
}

// Dialer connects to public addresses, and to those in PrivateRanges.
type Dialer struct {
	Network
	PrivateRanges []netip.Prefix
	Trust         Trust
}

// Dial connects to a name, through the machine's HTTPS proxy if it has one.
func (d *Dialer) Dial(ctx context.Context, name, port string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	address := net.JoinHostPort(name, port)
	proxy, err := d.ProxyFor(ctx, &url.URL{Scheme: "https", Host: address})
	if err != nil {
		return nil, err
	} else if proxy != nil {
		return d.tunnel(ctx, proxy, address)
	}
	return d.DialDirect(ctx, name, port)
}

// DialDirect connects to a name and uses no proxy.
func (d *Dialer) DialDirect(ctx context.Context, name, port string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	addrs, err := d.resolve(ctx, name)
	if err != nil {
		return nil, err
	}
	return d.race(ctx, addrs, port)
}

// resolve returns those addresses of name that may be dialled.
func (d *Dialer) resolve(ctx context.Context, name string) ([]netip.Addr, error) {
	found, err := d.Lookup(ctx, name)
	if err != nil {
		return nil, err
	} else if len(found) == 0 {
		return nil, fmt.Errorf("%s has no address", name)
	}
	own, err := d.Own()
	if err != nil {
		return nil, fmt.Errorf("cannot list this machine's addresses: %w", err)
	}
	var usable []netip.Addr
	for _, addr := range found {
		addr = addr.Unmap().WithZone("")
		granted := slices.ContainsFunc(d.PrivateRanges, func(r netip.Prefix) bool { return r.Contains(addr) })
		if granted || isPublic(addr) && !slices.Contains(own, addr) {
			usable = append(usable, addr)
		}
	}
	if len(usable) == 0 {
		return nil, &PrivateError{found[0].Unmap()}
	}
	return usable, nil
}

// race returns the first connection made, so that a dead address costs a head start only.
func (d *Dialer) race(ctx context.Context, addrs []netip.Addr, port string) (net.Conn, error) {
	if len(addrs) == 1 {
		return d.Connect(ctx, net.JoinHostPort(addrs[0].String(), port))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	won, lost := make(chan net.Conn), make(chan error, len(addrs))
	attempt := func(addr netip.Addr) {
		conn, err := d.Connect(ctx, net.JoinHostPort(addr.String(), port))
		if err != nil {
			lost <- err
			return
		}
		select {
		case won <- conn:
		case <-ctx.Done():
			conn.Close()
			lost <- ctx.Err()
		}
	}
	var failures []error
	for started := 0; len(failures) < len(addrs); {
		if started < len(addrs) {
			go attempt(addrs[started])
			started++
		}
		select {
		case conn := <-won:
			return conn, nil
		case err := <-lost:
			failures = append(failures, err)
		case <-time.After(headStart):
		}
	}
	return nil, errors.Join(failures[0], ctx.Err())
}
