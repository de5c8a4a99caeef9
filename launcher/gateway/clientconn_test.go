package gateway

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"agentbox/profiles"
)

// The clock is synctest's, so the pauses take no time.
func TestReplyToHalfClosedClientEndsAfterLongPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cancelled := make(chan struct{})
		g := inMemory(t, profiles.Route{Host: pattern(t, site), Methods: []string{"GET"}}, func(w http.ResponseWriter, request *http.Request) {
			w.Header().Set("Content-Length", "100")
			for i := range 4 {
				time.Sleep(halfCloseTimeout / 2)
				fmt.Fprint(w, i)
				_ = http.NewResponseController(w).Flush()
			}
			<-request.Context().Done()
			close(cancelled)
		})
		clientEnd, gatewayEnd := net.Pipe()
		defer clientEnd.Close()
		g.admit(gatewayEnd, func(conn net.Conn) { g.connect(conn, target{site, 443}) })
		client := tls.Client(clientEnd, &tls.Config{ServerName: site, InsecureSkipVerify: true})
		fmt.Fprintf(client, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", site)
		check(t, client.CloseWrite())
		if reply, _ := io.ReadAll(client); len(reply) < 4 || string(reply[len(reply)-4:]) != "0123" {
			t.Errorf("reply = %q, expected the body 0123", reply)
		}
		<-cancelled
	})
}

func TestDisconnectCancelsUpstreamRequest(t *testing.T) {
	for name, c := range map[string]struct {
		request string
		reset   bool
	}{
		"EOF during the upload":   {request: "POST / HTTP/1.1\r\nHost: " + site + "\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n"},
		"reset after the request": {request: "GET / HTTP/1.1\r\nHost: " + site + "\r\n\r\n", reset: true},
	} {
		t.Run(name, func(t *testing.T) {
			arrived, cancelled := make(chan struct{}), make(chan struct{})
			b := withCredential(t, func(_ http.ResponseWriter, request *http.Request) {
				close(arrived)
				_, _ = io.Copy(io.Discard, request.Body)
				<-request.Context().Done()
				close(cancelled)
			})
			conn := dialTLS(b)
			fmt.Fprint(conn, c.request)
			<-arrived
			if c.reset {
				check(t, conn.NetConn().(*net.TCPConn).SetLinger(0))
			}
			conn.NetConn().Close()
			<-cancelled
			if failed := b.Close().Failed; len(failed) > 0 {
				t.Errorf("the disconnect was recorded as the host's failure: %v", failed)
			}
		})
	}
}
