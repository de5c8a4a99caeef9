package gateway

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2/hpack"
)

func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}

func dialTLS(b *bench, protocols ...string) *tls.Conn {
	return tls.Client(b.dial(site, 443), &tls.Config{ServerName: site, InsecureSkipVerify: true, NextProtos: protocols})
}

func sendUnfinishedHTTP2Head(b *bench, value string) net.Conn {
	conn := dialTLS(b, "h2")
	var block bytes.Buffer
	check(b.t, hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: "x", Value: value}))
	const headersFrame, settingsFrame, continuationFrame = 1, 4, 9
	writeFrame := func(frameType, streamID byte, payload []byte) {
		header := []byte{0, byte(len(payload) >> 8), byte(len(payload)), frameType, 0, 0, 0, 0, streamID}
		_, _ = conn.Write(append(header, payload...)) // fails if the gateway has dropped the connection
	}
	fmt.Fprint(conn, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
	writeFrame(settingsFrame, 0, nil)
	writeFrame(headersFrame, 1, block.Next(maxFrameBytes))
	for block.Len() > 0 {
		writeFrame(continuationFrame, 1, block.Next(maxFrameBytes))
	}
	return conn
}

func TestBufferedInputSharesOneBudget(t *testing.T) {
	largeValue := strings.Repeat("#", 60000)
	unfinishedHead := "GET /stall HTTP/1.1\r\nHost: " + site + "\r\nX: " + largeValue
	send := func(conn net.Conn, text string) net.Conn {
		fmt.Fprint(conn, text)
		return conn
	}
	for name, openConnection := range map[string]func(*bench) net.Conn{
		"request line":      func(b *bench) net.Conn { return send(b.dial(site, 80), "GET /"+largeValue) },
		"cleartext head":    func(b *bench) net.Conn { return send(b.dial(site, 80), unfinishedHead) },
		"blocked host":      func(b *bench) net.Conn { return send(b.dial("blocked.test", 80), unfinishedHead) },
		"HTTP/1.1 over TLS": func(b *bench) net.Conn { return send(dialTLS(b), unfinishedHead) },
		"HTTP/2 over TLS":   func(b *bench) net.Conn { return sendUnfinishedHTTP2Head(b, largeValue) },
	} {
		t.Run(name, func(t *testing.T) {
			b := withCredential(t, func(http.ResponseWriter, *http.Request) {})
			const initialBytes = maxBufferedBytes - 200<<10
			b.budget.usedBytes.Store(initialBytes)
			conns := []net.Conn{openConnection(b)}
			waitUntil(t, "the input is reserved", func() bool { return b.budget.usedBytes.Load() > initialBytes+50000 })
			for range 5 {
				conns = append(conns, openConnection(b))
			}
			waitUntil(t, "a connection is dropped", func() bool {
				b.journal.mu.Lock()
				defer b.journal.mu.Unlock()
				return strings.Contains(strings.Join(b.journal.summary.Faults, "\n"), errBudgetExhausted.Error())
			})
			for _, conn := range conns {
				conn.Close()
			}
			waitUntil(t, "every reservation is released", func() bool { return b.budget.usedBytes.Load() == initialBytes })
		})
	}
}

func TestHeadOfRequestInFlightStaysReserved(t *testing.T) {
	arrived, respond := make(chan struct{}), make(chan struct{})
	b := withCredential(t, func(http.ResponseWriter, *http.Request) {
		close(arrived)
		<-respond
	})
	defer close(respond)
	fmt.Fprintf(dialTLS(b), "GET / HTTP/1.1\r\nHost: %s\r\nX: %s\r\n\r\n", site, strings.Repeat("x", 60000))
	<-arrived
	if usedBytes := b.budget.usedBytes.Load(); usedBytes < 50000 {
		t.Errorf("usedBytes = %d with a head of 60000 bytes in flight", usedBytes)
	}
}

func TestSmallRequestPassesWhileBudgetIsExhausted(t *testing.T) {
	const replySize = 100 << 10 // The window updates for a much larger reply exceed exemptBytes.
	b := withCredential(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, replySize)) })
	b.budget.usedBytes.Store(maxBufferedBytes)
	for _, useHTTP2 := range []bool{false, true} {
		reply := b.send(useHTTP2, "GET", "/", nil)
		if size, err := io.Copy(io.Discard, reply.Body); size != replySize || err != nil {
			t.Errorf("HTTP/2 %v: read %d bytes (%v), expected %d", useHTTP2, size, err, replySize)
		}
		reply.Body.Close()
	}
}

func TestForwardedBytesAreNotCounted(t *testing.T) {
	const uploadSize = 16 << 20
	countBytes := func(w http.ResponseWriter, request *http.Request) {
		size, _ := io.Copy(io.Discard, request.Body)
		fmt.Fprintln(w, size)
	}
	for useHTTP2, availableBytes := range map[bool]int64{false: 256 << 10, true: receiveWindow + 512<<10} {
		b := withCredential(t, countBytes)
		b.budget.usedBytes.Store(maxBufferedBytes - availableBytes)
		reply := b.send(useHTTP2, "POST", "/", bytes.NewReader(make([]byte, uploadSize)))
		expectLine(t, bufio.NewReader(reply.Body), fmt.Sprint(uploadSize))
		reply.Body.Close()
	}
	b := newBench(t, allowing(t, site), httptest.NewServer(http.HandlerFunc(countBytes)))
	b.budget.usedBytes.Store(maxBufferedBytes)
	conn := b.dial(site, 80)
	fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", site, uploadSize, make([]byte, uploadSize))
	expectLine(t, bufio.NewReader(conn), "HTTP/1.1 200 OK\r")
}

func TestControlFramesDoNotAccumulate(t *testing.T) {
	b := withCredential(t, func(http.ResponseWriter, *http.Request) {})
	b.budget.usedBytes.Store(maxBufferedBytes - maxPendingBytes)
	conn := dialTLS(b, "h2")
	const settings, windowUpdate, ping = "\x00\x00\x00\x04\x00\x00\x00\x00\x00", "\x00\x00\x04\x08\x00\x00\x00\x00\x00\x00\x00\x00\x01", "\x00\x00\x08\x06\x00\x00\x00\x00\x00finished"
	fmt.Fprint(conn, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", settings, strings.Repeat(windowUpdate, 2*maxPendingBytes/len(windowUpdate)), ping)
	for received := []byte{}; !bytes.Contains(received, []byte("finished")); {
		buffer := make([]byte, 1024)
		n, err := conn.Read(buffer)
		check(t, err)
		received = append(received, buffer[:n]...)
	}
}
