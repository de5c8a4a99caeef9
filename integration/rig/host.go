package rig

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// A Host is a computer on the mock internet. Its servers stop when the test ends.
type Host struct {
	Addr netip.Addr

	t        testing.TB
	network  thread
	contacts atomic.Int64
	mutex    sync.Mutex
	requests []*http.Request
}

// Contacts counts the connections and datagrams that the host's servers have received.
func (h *Host) Contacts() int { return int(h.contacts.Load()) }

// Requests lists the HTTP requests that the host has received, without their bodies.
func (h *Host) Requests() []*http.Request {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return slices.Clone(h.requests)
}

// Text answers every request with body.
func Text(body string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // or HTTP/2 resets the stream, which fails a curl that is still sending
		_, _ = io.WriteString(w, body)
	})
}

// HTTP serves handler on port 80.
func (h *Host) HTTP(handler http.Handler) *Host {
	h.t.Helper()
	return h.Serve(h.Listen(80), handler)
}

// HTTPS serves handler on port 443, over HTTP/1.1 and HTTP/2.
func (h *Host) HTTPS(handler http.Handler) *Host {
	h.t.Helper()
	return h.Serve(tls.NewListener(h.Listen(443), TLSConfig()), handler)
}

// Serve serves handler on a listener, for another port or other TLS settings.
func (h *Host) Serve(listener net.Listener, handler http.Handler) *Host {
	server := &http.Server{
		ErrorLog: log.New(io.Discard, "", 0), // tests break handshakes on purpose
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			h.mutex.Lock()
			h.requests = append(h.requests, r.Clone(r.Context()))
			h.mutex.Unlock()
			handler.ServeHTTP(w, r)
		}),
	}
	h.t.Cleanup(func() { server.Close() })
	go func() { _ = server.Serve(listener) }()
	return h
}

// TCP calls serve for each connection to the port, and then closes the connection.
func (h *Host) TCP(port uint16, serve func(net.Conn)) *Host {
	h.t.Helper()
	listener := h.Listen(port)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return h
}

// UDP sends every datagram for the port back to its sender.
func (h *Host) UDP(port uint16) *Host {
	h.t.Helper()
	conn := h.ListenUDP(port)
	go func() {
		packet := make([]byte, 4096)
		for {
			n, sender, err := conn.ReadFrom(packet)
			if err != nil {
				return
			}
			h.contacts.Add(1)
			_, _ = conn.WriteTo(packet[:n], sender)
		}
	}()
	return h
}

// Listen opens a TCP port.
func (h *Host) Listen(port uint16) net.Listener {
	h.t.Helper()
	var listener net.Listener
	Check(h.t, h.network.do(func() (err error) {
		listener, err = net.Listen("tcp", netip.AddrPortFrom(h.Addr, port).String())
		return err
	}))
	h.t.Cleanup(func() { listener.Close() })
	return countingListener{listener, &h.contacts}
}

// ListenUDP opens a UDP port. What arrives there does not count in Contacts.
func (h *Host) ListenUDP(port uint16) net.PacketConn {
	h.t.Helper()
	var conn net.PacketConn
	Check(h.t, h.network.do(func() (err error) {
		conn, err = net.ListenPacket("udp", netip.AddrPortFrom(h.Addr, port).String())
		return err
	}))
	h.t.Cleanup(func() { conn.Close() })
	return conn
}

type countingListener struct {
	net.Listener
	count *atomic.Int64
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.count.Add(1)
	}
	return conn, err
}
