package gateway

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"agentbox/launcher/gateway/outbound"
	"agentbox/launcher/gateway/trust"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

const (
	// site is a name in the certificate of httptest.
	site   = "example.com"
	secret = "the-real-secret"
)

// bench is a gateway between a box made of loopback ports and one server, which every name leads to.
type bench struct {
	*Gateway
	t        testing.TB
	resolver net.PacketConn
	ports    sync.Map // of the box's address to the real one
}

func (b *bench) Listen(addr netip.AddrPort) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		b.ports.Store(addr, listener.Addr().String())
	}
	return listener, err
}

func (b *bench) ListenPacket(netip.AddrPort) (_ net.PacketConn, err error) {
	b.resolver, err = net.ListenPacket("udp", "127.0.0.1:0")
	return b.resolver, err
}

func (*bench) Dial(netip.AddrPort) (net.Conn, error) { return nil, errors.ErrUnsupported }

func (*bench) WatchRefused(func(netip.AddrPort)) error { return errors.ErrUnsupported }

func newBench(t testing.TB, egress plan.Egress, server *httptest.Server) *bench {
	t.Cleanup(server.Close)
	b := &bench{t: t}
	var err error
	b.Gateway, err = Start(b, Config{
		Egress:    egress,
		Secrets:   map[string]Secret{"placeholder": FixedSecret(secret)},
		Authority: trust.NewAuthority(profiles.Dirs{State: t.TempDir()}),
		Record:    func(Event) error { return nil },
		Trust: func() (*x509.CertPool, error) {
			roots := x509.NewCertPool()
			if server.TLS != nil {
				roots.AddCert(server.Certificate())
			}
			return roots, nil
		},
		Outside: outbound.Network{
			Lookup: func(context.Context, string) ([]netip.Addr, error) {
				return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil
			},
			Connect: func(context.Context, string) (net.Conn, error) {
				return net.Dial("tcp", server.Listener.Addr().String())
			},
			Own:   func() ([]netip.Addr, error) { return nil, nil },
			Proxy: func(*url.URL) (*url.URL, error) { return nil, nil },
		},
	})
	check(t, err)
	t.Cleanup(func() { b.Close() })
	return b
}

func withCredential(t testing.TB, handler http.HandlerFunc) *bench {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	egress := allowing(t, site)
	egress.Credentials = []plan.Credential{{Host: pattern(t, site), Header: "x-api-key", Placeholder: "placeholder"}}
	return newBench(t, egress, server)
}

func queryFor(name string) []byte {
	query, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name + "."), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}}}).Pack()
	return query
}

func (b *bench) dial(name string, port uint16) net.Conn {
	var reply dnsmessage.Message
	check(b.t, reply.Unpack(b.answer(queryFor(name))))
	address, _ := b.ports.Load(netip.AddrPortFrom(netip.AddrFrom4(reply.Answers[0].Body.(*dnsmessage.AResource).A), port))
	conn, err := net.Dial("tcp", address.(string))
	check(b.t, err)
	check(b.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	b.t.Cleanup(func() { conn.Close() })
	return conn
}

// send makes a request of the site over TLS, with headers given as name, value.
func (b *bench) send(http2 bool, method, path string, body io.Reader, headers ...string) *http.Response {
	request, err := http.NewRequest(method, "https://"+site+path, body)
	check(b.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	conn := b.dial(site, 443)
	reply, err := (&http.Transport{
		ForceAttemptHTTP2: http2, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}).RoundTrip(request)
	check(b.t, err)
	return reply
}

func expectLine(t *testing.T, from *bufio.Reader, want string) {
	t.Helper()
	if got, err := from.ReadString('\n'); got != want+"\n" {
		t.Fatalf("read %q (%v), want %q", got, err, want)
	}
}

func reserveWithoutLimit(int) error { return nil }
