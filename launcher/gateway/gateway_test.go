package gateway

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// Each line is sent only once the one before has come back, so a buffer on the way would hang the test.
func TestStreamsFlowBothWaysUnbuffered(t *testing.T) {
	b := withCredential(t, func(w http.ResponseWriter, request *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		for lines := bufio.NewScanner(request.Body); control.Flush() == nil && lines.Scan(); {
			fmt.Fprintln(w, request.Proto, lines.Text())
		}
		w.Header().Set(http.TrailerPrefix+"Key", request.Header.Get("X-Api-Key"))
	})
	for proto, http2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2.0": true} {
		body, input := io.Pipe()
		reply := b.send(http2, "POST", "/", body)
		defer reply.Body.Close()
		lines := bufio.NewReader(reply.Body)
		for _, event := range []string{"one", "two"} {
			fmt.Fprintln(input, event)
			expectLine(t, lines, proto+" "+event)
		}
		input.Close()
		if _, err := io.ReadAll(lines); err != nil || reply.Trailer.Get("Key") != strings.Repeat("*", len(secret)) {
			t.Errorf("%s ended with %v and the trailer %q", proto, err, reply.Trailer)
		}
	}
}

// Clients of gRPC read an error from a head only if it ends the stream, which net/http shows as a length of 0.
func TestAReplyWithNoBodyEndsWithItsHead(t *testing.T) {
	b := withCredential(t, func(w http.ResponseWriter, _ *http.Request) { w.Header()["Content-Length"] = nil })
	for range 200 {
		reply := b.send(true, "POST", "/", nil)
		if reply.Body.Close(); reply.ContentLength != 0 {
			t.Fatal("the head was sent by itself")
		}
	}
}

func TestAClientMayOfferOnlyHTTP10(t *testing.T) {
	b := withCredential(t, func(http.ResponseWriter, *http.Request) {})
	conn := tls.Client(b.dial(site, 443), &tls.Config{ServerName: site, InsecureSkipVerify: true, NextProtos: []string{"http/1.0"}})
	fmt.Fprintf(conn, "GET / HTTP/1.0\r\nHost: %s\r\n\r\n", site)
	expectLine(t, bufio.NewReader(conn), "HTTP/1.0 200 OK\r")
}

func TestARequestReachesItsServerAsItWasMeant(t *testing.T) {
	b := withCredential(t, func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Expect") != "" {
			time.Sleep(50 * time.Millisecond) // time for the gateway to ask for the body by itself
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		} else if request.RequestURI != "/a?" || request.Host != site || request.Header.Get("X-Api-Key") != secret || request.Header["Hop"] != nil {
			w.WriteHeader(http.StatusTeapot)
		}
	})
	for head, want := range map[string]string{
		"GET /a? HTTP/1.1\r\nConnection: hop, x-api-key\r\nHop: 1":       "200 OK",
		"PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1000": "413 Request Entity Too Large",
		"GET https://other.test/a? HTTP/1.1":                             "403 Forbidden",
		"CONNECT " + site + ":443 HTTP/1.1":                              "403 Forbidden",
		"TRACE /a? HTTP/1.1":                                             "403 Forbidden",
	} {
		got := "100 Continue"
		for try := 0; try < 20 && strings.Contains(got, "100 Continue"); try++ { // which it rightly says if the server is slow
			conn := tls.Client(b.dial(site, 443), &tls.Config{ServerName: site, InsecureSkipVerify: true})
			fmt.Fprintf(conn, "%s\r\nHost: %s\r\n\r\n", head, site)
			got, _ = bufio.NewReader(conn).ReadString('\n')
			conn.Close()
		}
		if got != "HTTP/1.1 "+want+"\r\n" {
			t.Errorf("%q got %q", head, got)
		}
	}
	conn := b.dial("other.test", 80)
	fmt.Fprint(conn, "OPTIONS * HTTP/1.1\r\nHost: other.test\r\n\r\n")
	expectLine(t, bufio.NewReader(conn), "HTTP/1.1 403 Forbidden\r")
}

func TestAQueryWithEDNSIsAnsweredWithIt(t *testing.T) {
	b := newBench(t, allowing(t, site), httptest.NewServer(http.NotFoundHandler()))
	for version, want := range []dnsmessage.RCode{dnsmessage.RCodeSuccess, badVersion} {
		query := append(queryFor(site), 0, 0, byte(dnsmessage.TypeOPT), 4, 0, 0, byte(version), 0, 0, 0, 0)
		query[11] = 1 // additional records
		var reply dnsmessage.Message
		check(t, reply.Unpack(b.answer(query)))
		if len(reply.Additionals) != 1 || reply.Additionals[0].Header.ExtendedRCode(reply.RCode) != want || len(reply.Answers) != 1-version {
			t.Errorf("version %d got %+v", version, reply)
		}
	}
}

func TestOnlyAnInternetQueryGetsAnAddress(t *testing.T) {
	b := newBench(t, allowing(t, site), httptest.NewServer(http.NotFoundHandler()))
	plain, update, chaos := queryFor(site), queryFor(site), queryFor(site)
	update[2], chaos[len(chaos)-1] = 5<<3, 3
	for query, want := range map[string]int{string(plain): 1, string(update): 0, string(chaos): 0} {
		var reply dnsmessage.Message
		if check(t, reply.Unpack(b.answer([]byte(query)))); len(reply.Answers) != want {
			t.Errorf("%q got %v", query, reply.Answers)
		}
	}
}

func TestWebSocketsPassAndAreMasked(t *testing.T) {
	b := withCredential(t, func(w http.ResponseWriter, request *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n%s\n", request.Header.Get("X-Api-Key"))
		_, _ = io.Copy(conn, buffered)
	})
	reply := b.send(false, "GET", "/", nil, "Connection", "Upgrade", "Upgrade", "websocket")
	defer reply.Body.Close()
	lines := bufio.NewReader(reply.Body)
	expectLine(t, lines, strings.Repeat("*", len(secret)))
	fmt.Fprintln(reply.Body.(io.Writer), "ping")
	expectLine(t, lines, "ping")
}

func TestAnEncodedEchoIsNoWayRound(t *testing.T) {
	b := withCredential(t, func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Link", request.Header.Get("X-Api-Key"))
		w.Header().Set("Set-Cookie", "session=1")
		w.Header().Set("Content-Encoding", request.URL.Path[1:])
		zipper := gzip.NewWriter(w)
		fmt.Fprint(zipper, "key ", request.Header.Get("X-Api-Key"))
		zipper.Close()
	})
	for path, want := range map[string]string{"/gzip": "key ***************", "/br": "cannot be checked for secrets"} {
		reply := b.send(true, "GET", path, nil, "Accept-Encoding", "gzip, br")
		defer reply.Body.Close()
		text, _ := io.ReadAll(reply.Body)
		if headers := fmt.Sprint(reply.Header); !strings.Contains(string(text), want) || strings.Contains(headers, secret) || strings.Contains(headers, "session") {
			t.Errorf("%s: %s %q", path, headers, text)
		}
	}
}

func TestOtherCredentialsAreRefused(t *testing.T) {
	b := withCredential(t, func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("X-Api-Key") != secret || request.Header.Get("Cookie") != "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	for _, c := range []struct {
		status  int
		headers []string
	}{
		{200, []string{"X-Api-Key", "placeholder", "Cookie", "session=stranger"}},
		{200, []string{"Connection", "X-Api-Key"}},
		{200, []string{"Authorization", "Basic bWU6********************=="}},
		{403, []string{"X-Api-Key", "stranger"}},
		{403, []string{"X_Api_Key", "stranger"}},
		{403, []string{"X-Api-Key", "placeholder", "X-Api-Key", "stranger"}},
		{403, []string{"X-Api-Key", "placeholder", "Authorization", "Bearer stranger"}},
	} {
		reply := b.send(false, "GET", "/", nil, c.headers...)
		if reply.Body.Close(); reply.StatusCode != c.status {
			t.Errorf("%q: status %d, want %d", c.headers, reply.StatusCode, c.status)
		}
	}
}

func TestLFSMaySendBackTheServersToken(t *testing.T) {
	b := withCredential(t, func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("X-Api-Key") != secret || request.Header.Get("Authorization") != "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	for method, status := range map[string]int{"GET": 200, "PUT": 403} {
		reply := b.send(false, method, "/team/project.git/gitlab-lfs/objects/5f2c", nil, "Authorization", "Bearer made-by-the-server")
		if reply.Body.Close(); reply.StatusCode != status {
			t.Errorf("%s: status %d, want %d", method, reply.StatusCode, status)
		}
	}
}

func TestCleartextCannotSlipAnotherHostIn(t *testing.T) {
	b := newBench(t, allowing(t, "a.test", "a.test:8080"), httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Host != "a.test" {
			t.Errorf("the server was asked for %s", request.Host)
		}
		_, _ = io.Copy(w, request.Body)
	})))
	const other = "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n"
	for _, port := range []uint16{80, 8080} {
		for _, first := range []string{
			"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n",
			"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 2\r\n\r\nhi",
			"POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
			"GET / HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
		} {
			conn := b.dial("a.test", port)
			replies := bufio.NewReader(conn)
			for i, text := range []string{first, other} {
				fmt.Fprint(conn, text)
				reply, err := http.ReadResponse(replies, nil)
				check(t, err)
				if reply.Body.Close(); reply.StatusCode != []int{200, 403}[i] {
					t.Errorf("port %d, after %q: request %d got %d", port, first, i, reply.StatusCode)
				}
			}
		}
	}
}

func TestAHugeHeadIsRefused(t *testing.T) {
	b := newBench(t, allowing(t, "a.test"), httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it got through") })))
	conn := b.dial("a.test", 80)
	fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: a.test\r\nX: %s\r\n\r\n", strings.Repeat("x", 2*maxHead))
	if line, _ := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, " 431 ") {
		t.Errorf("the answer is %q", line)
	}
}

func TestManyNamesStayBounded(t *testing.T) {
	b := newBench(t, allowing(t, "a.test"), httptest.NewServer(http.NotFoundHandler()))
	for i := range maxNames + 50 {
		b.answer(queryFor(fmt.Sprint("junk", i, ".test")))
	}
	conn := b.dial("a.test", 80)
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n")
	expectLine(t, bufio.NewReader(conn), "HTTP/1.1 404 Not Found\r")
	if lines := b.Close().Lines(); len(b.names.byName) != maxNames || len(lines) != maxListed+1 || lines[maxListed] != listsCut {
		t.Errorf("%d names are kept, and there are %d closing lines", len(b.names.byName), len(lines))
	}
}

func TestConnectionsLeaveNothingBehind(t *testing.T) {
	b := newBench(t, allowing(t, "a.test"), httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, 100<<10))
	})))
	b.answer(queryFor("a.test"))
	held := func() (descriptors, goroutines int) {
		open, err := os.ReadDir("/dev/fd")
		check(t, err)
		return len(open), runtime.NumGoroutine()
	}
	descriptors, goroutines := held()
	var conns []net.Conn
	for range 500 {
		conn := b.dial("a.test", 80)
		fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n")
		_, err := io.CopyN(io.Discard, conn, 50<<10)
		check(t, err)
		conns = append(conns, conn)
	}
	for _, conn := range conns {
		conn.Close()
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if d, g := held(); d <= descriptors && g <= goroutines {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("%d descriptors and %d goroutines are left", d-descriptors, g-goroutines)
		}
	}
}

func TestTheBoxsTextStaysText(t *testing.T) {
	event := Event{Verdict: Blocked, Host: "a.test", Port: 443, Path: "/\x1b[2J", Reason: "one\nblocked two"}
	var summary Summary
	summary.Add(event)
	if text := event.String() + summary.Lines()[0]; strings.ContainsAny(text, "\x1b\n") {
		t.Errorf("printed %q", text)
	}
}

func TestConnectionsAreBounded(t *testing.T) {
	b := newBench(t, allowing(t, "a.test"), httptest.NewServer(http.NotFoundHandler()))
	b.connections.Store(maxConnections)
	if _, err := b.dial("a.test", 80).Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("one connection too many ended with %v", err)
	}
	if lines := b.Close().Lines(); len(lines) != 1 || !strings.Contains(lines[0], "connections were dropped") {
		t.Errorf("the run ends with %q", lines)
	}
}

func TestALostResolverIsReported(t *testing.T) {
	b := newBench(t, allowing(t), httptest.NewServer(http.NotFoundHandler()))
	check(t, b.resolver.SetReadDeadline(time.Now()))
	b.running.Wait()
	if faults := b.Close().Faults; len(faults) != 1 || !strings.Contains(faults[0], "the box lost its network") {
		t.Errorf("the run ends with %q", faults)
	}
}

func TestAPrivateAddressIsExplained(t *testing.T) {
	b := newBench(t, allowing(t, "*"), httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was dialled") })))
	b.dialer.Lookup = func(context.Context, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("10.1.2.3")}, nil
	}
	reply := b.send(true, "GET", "/", nil)
	defer reply.Body.Close()
	if text, _ := io.ReadAll(reply.Body); reply.StatusCode != http.StatusForbidden || !strings.Contains(string(text), "privateRanges: [10.1.2.3/32]") {
		t.Errorf("the answer is %d %q", reply.StatusCode, text)
	}
}
