package outbound

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// reserved holds what the methods of netip.Addr count as global, and is not.
// The documentation ranges are left out, so that tests can stand for the internet.
var reserved = sync.OnceValue(func() (ranges []netip.Prefix) {
	for _, text := range []string{
		"0.0.0.0/8", "192.0.0.0/24", "192.88.99.0/24", "198.18.0.0/15", "240.0.0.0/4",
		"100.64.0.0/10",    // carrier-grade NAT and Tailscale
		"168.63.129.16/32", // Azure's host agent
		"2001::/23",        // Teredo and other protocol assignments
		"2002::/16",        // 6to4
	} {
		ranges = append(ranges, netip.MustParsePrefix(text))
	}
	return ranges
})

func isPublic(addr netip.Addr) bool {
	if addr.Is6() {
		bytes := addr.As16()
		if [12]byte(bytes[:12]) == [12]byte{1: 0x64, 2: 0xff, 3: 0x9b} { // NAT64
			return isPublic(netip.AddrFrom4([4]byte(bytes[12:])))
		}
		if bytes[0]>>5 != 1 { // outside 2000::/3
			return false
		}
	}
	return addr.IsGlobalUnicast() && !addr.IsPrivate() &&
		!slices.ContainsFunc(reserved(), func(r netip.Prefix) bool { return r.Contains(addr) })
}

// ownAddresses asks the kernel at most once a second, as asking costs more than connecting.
type ownAddresses struct {
	mu    sync.Mutex
	addrs []netip.Addr
	asked time.Time
}

func (o *ownAddresses) list() ([]netip.Addr, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.asked) < time.Second {
		return o.addrs, nil
	}
	found, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	o.addrs, o.asked = nil, time.Now()
	for _, each := range found {
		if prefix, err := netip.ParsePrefix(each.String()); err == nil {
			o.addrs = append(o.addrs, prefix.Addr().Unmap())
		}
	}
	return o.addrs, nil
}
