package rig

import (
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
	"sync"
)

// MachineAddress is every machine's own address on the mock internet.
const MachineAddress = "198.51.100.1"

// The internet is a second network namespace. It holds every other address of
// 198.51.100.0/24, and lends them to the tests' hosts.
type internet struct {
	network thread
	free    chan netip.Addr
}

var theInternet = sync.OnceValues(func() (*internet, error) {
	network, err := newThread(unshareNetwork)
	if err != nil {
		return nil, err
	}
	free := make(chan netip.Addr, 253)
	script := []string{"link add eth0 type veth peer name eth0 netns 1", "link set lo up", "link set eth0 up"}
	for addr := netip.MustParseAddr(MachineAddress).Next(); len(free) < cap(free); addr = addr.Next() {
		script = append(script, fmt.Sprintf("address add %s/24 dev eth0", addr))
		free <- addr
	}
	return &internet{network, free}, errors.Join(
		network.do(func() error { return ip(script...) }),
		ip("link set lo up", "link set eth0 up", "address add "+MachineAddress+"/24 dev eth0"),
	)
})

func ip(script ...string) error {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(script, "\n") + "\n")
	_, err := output(cmd)
	return err
}

// joinInternet makes the machine ask its own resolver, and trust the test CA alone.
func (m *Machine) joinInternet() {
	m.resolver = &resolver{names: map[string][]netip.Addr{}}
	server := m.Host()
	go m.resolver.serve(server.ListenUDP(53))
	m.Write("/etc/resolv.conf", fmt.Sprintf("nameserver %s\nsearch .\n", server.Addr))
	m.Write("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n")
	m.Write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
	m.Write(CAFile, CA())
}

// Host adds a computer to the mock internet, with an address of its own, and points
// the names at it. They resolve on this machine only, so any name will do.
func (m *Machine) Host(names ...string) *Host {
	m.t.Helper()
	internet, err := theInternet()
	Check(m.t, err)
	select {
	case addr := <-internet.free:
		m.t.Cleanup(func() { internet.free <- addr })
		return m.hostAt(addr, internet.network, names)
	default:
		m.t.Fatal("the mock internet has no free address: give one host several names")
		return nil
	}
}

// HostIPv6 is like Host, but the address is in 2001:db8::/64.
func (m *Machine) HostIPv6(names ...string) *Host {
	m.t.Helper()
	addr := netip.MustParseAddr(fmt.Sprintf("2001:db8::%d", m.Host().Addr.As4()[3]))
	internet, _ := theInternet()
	Need(m.t, ip("address replace 2001:db8::1/64 dev eth0 nodad"), "turn IPv6 on in the kernel")
	Check(m.t, internet.network.do(func() error { return ip(fmt.Sprintf("address replace %s/64 dev eth0 nodad", addr)) }))
	return m.hostAt(addr, internet.network, names)
}

func (m *Machine) hostAt(addr netip.Addr, network thread, names []string) *Host {
	for _, name := range names {
		m.Point(name, addr)
	}
	return &Host{Addr: addr, t: m.t, network: network}
}
