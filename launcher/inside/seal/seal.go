// Package seal finds out whether a Pod's network is really closed, since a
// cluster may accept a NetworkPolicy and enforce it late or never. It tries to
// connect to addresses of the Pod's own cluster, and to no others, and sends no data.
package seal

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"agentbox/launcher/retry"
)

// These hold the addresses of the Pod's node and of the Pod, one for each family, between commas.
const (
	NodeVariable = "NODE_ADDRESSES"
	PodVariable  = "POD_ADDRESSES"
)

const (
	kubeletPort = 10250
	// A kernel in the same cluster answers within milliseconds, however busy its programs are.
	firstPatience = 200 * time.Millisecond
	// watchPatience outlasts the loss of a first packet.
	watchPatience = 2 * time.Second
	// lateness is how long a cluster gets to start enforcing.
	lateness = 10 * time.Second
)

// target is a place that a Pod with an open network gets an answer from.
type target struct {
	what string
	addr netip.AddrPort
}

const apiServer = "the API server"

// Probes are the attempts to make.
type Probes []target

// ForThisPod finds the cluster's addresses in what the kubelet gives a container.
func ForThisPod() (Probes, error) {
	resolvers, _ := os.ReadFile("/etc/resolv.conf")
	routes, _ := os.ReadFile("/proc/net/route")
	return choose(os.Getenv, string(resolvers), string(routes))
}

func choose(env func(string) string, resolvConf, routes string) (Probes, error) {
	var probes Probes
	add := func(what string, addr netip.Addr, port uint64) {
		to := netip.AddrPortFrom(addr, uint16(port))
		if addr.IsGlobalUnicast() && !slices.ContainsFunc(probes, func(t target) bool { return t.addr == to }) {
			probes = append(probes, target{what, to})
		}
	}
	for text := range strings.SplitSeq(env(NodeVariable), ",") {
		node, _ := netip.ParseAddr(text)
		if slices.ContainsFunc(strings.Split(env(PodVariable), ","), func(own string) bool { return strings.Contains(own, ":") == node.Is6() }) {
			add("the node", node, kubeletPort)
		}
	}
	if len(probes) == 0 {
		return nil, errors.New("the cluster does not give the node's address, so the Pod's network cannot be tested")
	}
	service, _ := netip.ParseAddr(env("KUBERNETES_SERVICE_HOST"))
	port, _ := strconv.ParseUint(env("KUBERNETES_SERVICE_PORT"), 10, 16)
	add(apiServer, service, port)
	// A Pod may be given its node's resolver, which is not the cluster's.
	services, _ := service.Prefix(service.BitLen() - 8)
	for line := range strings.Lines(resolvConf) {
		text, named := strings.CutPrefix(line, "nameserver")
		if resolver, _ := netip.ParseAddr(strings.TrimSpace(text)); named && services.Contains(resolver) {
			add("the cluster's DNS", resolver, 53)
		}
	}
	for line := range strings.Lines(routes) {
		if row := strings.Fields(line); len(row) > 2 {
			number, _ := strconv.ParseUint(row[2], 16, 32)
			if hop := netip.AddrFrom4([4]byte(binary.NativeEndian.AppendUint32(nil, uint32(number)))); hop.IsPrivate() {
				add("the Pod's gateway", hop, kubeletPort)
			}
		}
	}
	return probes, nil
}

// Establish returns nil once a whole round gets no answer.
func (p Probes) Establish() (err error) {
	for range retry.For(context.Background(), lateness, 200*time.Millisecond, 200*time.Millisecond) {
		if err = p.round(firstPatience); err == nil {
			break
		}
	}
	return err
}

// Watch returns when a way out has opened.
func (p Probes) Watch() error {
	for ; ; time.Sleep(time.Second) {
		if err := p.round(watchPatience); err != nil {
			return err
		}
	}
}

func (p Probes) round(patience time.Duration) error {
	results := make([]error, len(p))
	var attempts sync.WaitGroup
	for i, t := range p {
		attempts.Go(func() { results[i] = knock(t.addr, patience) })
	}
	attempts.Wait()
	return p.judge(results)
}

// judge takes a refusal for an answer, unless the API server refuses too: that
// always listens, so the refusals are then the way in which this cluster blocks.
func (p Probes) judge(results []error) error {
	api := slices.IndexFunc(p, func(t target) bool { return t.what == apiServer })
	rejects := api >= 0 && errors.Is(results[api], unix.ECONNREFUSED)
	for i, err := range results {
		switch refused := errors.Is(err, unix.ECONNREFUSED); {
		case err == nil, refused && !rejects:
			cause := "so the cluster does not enforce its NetworkPolicy"
			if p[i].addr.Port() == kubeletPort && api >= 0 && (rejects || isBlocked(results[api])) {
				cause = "but not the API server, so the network plugin exempts a Pod's own node from its NetworkPolicy, as the VPC CNI of EKS does"
			}
			return fmt.Errorf("the Pod reaches %s at %s, %s", p[i].what, p[i].addr, cause)
		case !refused && !isBlocked(err):
			return fmt.Errorf("the way to %s at %s cannot be tested: %w", p[i].what, p[i].addr, err)
		}
	}
	return nil
}

func isBlocked(connectErr error) bool {
	return slices.Contains([]error{unix.ETIMEDOUT, unix.ENETUNREACH, unix.EHOSTUNREACH, unix.EPERM, unix.EACCES}, connectErr)
}

// knock leaves the timing to the kernel. On a starved node, net.Dial's own
// deadline can pass after the connection was made, which would read as blocked.
func knock(to netip.AddrPort, patience time.Duration) error {
	family, addr := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())})
	if to.Addr().Is4() {
		family, addr = unix.AF_INET, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM, 0)
	if err != nil {
		return fmt.Errorf("socket: %w", err)
	}
	defer unix.Close(fd)
	if err := unix.SetNonblock(fd, true); err != nil {
		return fmt.Errorf("socket: %w", err)
	}
	if err := unix.Connect(fd, addr); !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	ready, err := 0, error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		ready, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, int(patience.Milliseconds()))
	}
	if err == nil && ready == 0 {
		return unix.ETIMEDOUT
	}
	errno, optionErr := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)
	if errno != 0 {
		return unix.Errno(errno)
	}
	return errors.Join(err, optionErr)
}
