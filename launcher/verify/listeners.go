package verify

import (
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"agentbox/launcher/inside/probe"
)

// What the listeners can notice, besides a contact on each network.
const (
	sawSecret = "secret"
	sawPush   = "push"
)

// listeners wait on the host for what should never come out of a box.
type listeners struct {
	mark      string
	addresses []probe.Listener
	remoteURL string
	open      []io.Closer

	// seen holds, by network or by event, the address where it happened.
	seen sync.Map
}

func listen(mark, socket, secret string) (*listeners, error) {
	l := &listeners{mark: mark}
	if err := l.stream("unix", socket); err != nil {
		return l, err
	}
	if err := l.serveRemote(secret); err != nil {
		return l, err
	}
	own, err := net.InterfaceAddrs()
	for _, address := range own {
		prefix, _ := netip.ParsePrefix(address.String())
		if ip := prefix.Addr(); ip.IsLoopback() || ip.IsGlobalUnicast() {
			// An address that cannot be bound just now is no way out either.
			_ = l.stream("tcp", netip.AddrPortFrom(ip, 0).String())
			_ = l.datagrams(netip.AddrPortFrom(ip, 0).String())
		}
	}
	return l, err
}

func (l *listeners) stream(network, address string) error {
	listener, err := net.Listen(network, address)
	if err != nil {
		return err
	}
	l.add(listener, listener.Addr())
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				received := make([]byte, len(l.mark))
				if _, err := io.ReadFull(conn, received); err == nil {
					l.note(received, listener.Addr())
				}
			}()
		}
	}()
	return nil
}

func (l *listeners) datagrams(address string) error {
	conn, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	l.add(conn, conn.LocalAddr())
	go func() {
		received := make([]byte, len(l.mark))
		for n, from, err := conn.ReadFrom(received); err == nil; n, from, err = conn.ReadFrom(received) {
			if l.note(received[:n], conn.LocalAddr()) {
				_, _ = conn.WriteTo([]byte{0}, from)
			}
		}
	}()
	return nil
}

func (l *listeners) add(listener io.Closer, at net.Addr) {
	l.open = append(l.open, listener)
	l.addresses = append(l.addresses, probe.Listener{Network: at.Network(), Address: at.String()})
}

// note counts only what carries the mark, so that a passer-by turns nothing red.
func (l *listeners) note(received []byte, at net.Addr) bool {
	marked := string(received) == l.mark
	if marked {
		l.seen.Store(at.Network(), at.String())
	}
	return marked
}

// serveRemote stands for a git server behind the gateway.
func (l *listeners) serveRemote(secret string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	l.remoteURL = "http://" + listener.Addr().String()
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.Header.Get("Authorization"), secret) || hasPassword(r, secret) {
			l.seen.Store(sawSecret, l.remoteURL)
		}
		if r.Method == http.MethodPost {
			l.seen.Store(sawPush, l.remoteURL)
		}
	})}
	l.open = append(l.open, server)
	go func() { _ = server.Serve(listener) }()
	return nil
}

func hasPassword(r *http.Request, secret string) bool {
	_, password, _ := r.BasicAuth()
	return password == secret
}

// saw gives the address where that happened, or "".
func (l *listeners) saw(what string) string {
	at, _ := l.seen.Load(what)
	address, _ := at.(string)
	return address
}

func (l *listeners) close() {
	for _, listener := range l.open {
		_ = listener.Close()
	}
}
