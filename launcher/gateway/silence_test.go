package gateway

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"agentbox/launcher/gateway/outbound"
	"agentbox/launcher/gateway/trust"
	"agentbox/profiles"
)

// The clock is a fake one, which needs connections that are in memory.
func TestStreamsSurviveADayOfSilence(t *testing.T) {
	for name, c := range map[string]struct {
		methods        []string
		http2, upgrade bool
	}{
		"passed through":        {},
		"terminated, HTTP/1.1":  {methods: []string{"GET"}},
		"terminated, HTTP/2":    {methods: []string{"GET"}, http2: true},
		"terminated, WebSocket": {methods: []string{"GET", "POST"}, upgrade: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := inMemory(t, profiles.Route{Host: pattern(t, site), Methods: c.methods}, twoEventsADayApart)
				client, conn := net.Pipe()
				defer client.Close()
				g.admit(conn, func(conn net.Conn) { g.connect(conn, target{site, 443}) })

				request, err := http.NewRequest("GET", "https://"+site, nil)
				check(t, err)
				if c.upgrade {
					request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
				}
				start := time.Now()
				reply, err := (&http.Transport{
					ForceAttemptHTTP2: c.http2, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
					DialContext: func(context.Context, string, string) (net.Conn, error) { return client, nil },
				}).RoundTrip(request)
				check(t, err)
				defer reply.Body.Close()
				events := bufio.NewReader(reply.Body)
				expectLine(t, events, "first")
				if waited := time.Since(start); waited != 0 {
					t.Errorf("the first event was held for %v", waited)
				}
				expectLine(t, events, "second")
			})
		})
	}
}

func twoEventsADayApart(w http.ResponseWriter, request *http.Request) {
	control, out := http.NewResponseController(w), io.Writer(w)
	flush := control.Flush
	if isWebSocket(request) {
		conn, buffered, _ := control.Hijack()
		defer conn.Close()
		out, flush = buffered, buffered.Flush
		fmt.Fprint(out, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	}
	fmt.Fprintln(out, "first")
	_ = flush()
	time.Sleep(24 * time.Hour)
	fmt.Fprintln(out, "second")
	_ = flush()
}

// inMemory is a gateway with no box, whose every connection leads to handler.
func inMemory(t *testing.T, route profiles.Route, handler http.HandlerFunc) *Gateway {
	authority := trust.NewAuthority(profiles.Dirs{State: t.TempDir()})
	certificate, err := authority.Certificate(site)
	check(t, err)
	leaf, err := x509.ParseCertificate(certificate.Certificate[0])
	check(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(leaf)
	config := Config{
		Authority: authority, Record: func(Event) error { return nil },
		Trust: func() (*x509.CertPool, error) { return roots, nil },
		Outside: outbound.Network{
			Lookup: func(context.Context, string) ([]netip.Addr, error) {
				return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil
			},
			Connect: func(context.Context, string) (net.Conn, error) {
				near, far := net.Pipe()
				go serveConn(t.Context(), &peeker{Conn: far, reserve: reserveWithoutLimit}, &tls.Config{Certificates: []tls.Certificate{*certificate}, NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true}, handler)
				return near, nil
			},
			Own:   func() ([]netip.Addr, error) { return nil, nil },
			Proxy: func(*url.URL) (*url.URL, error) { return nil, nil },
		},
	}
	config.Egress.Allow = []profiles.Route{route}
	g, err := newGateway(nil, config)
	check(t, err)
	t.Cleanup(func() {
		g.Close()
		time.Sleep(time.Hour) // for idle connections to end
	})
	return g
}
