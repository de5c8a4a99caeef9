package gateway

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"strings"

	"agentbox/launcher/gateway/relay"
)

// sendRequests relays plain HTTP while each request is simple and names the
// target, so that the replies need no parsing. It reports false when it has
// left the next request, whole, for the full HTTP server to judge.
func (g *Gateway) sendRequests(server net.Conn, client *peeker, t target) bool {
	for first := true; ; first = false {
		head, err := client.peekHead()
		if len(client.ahead) == 0 {
			relay.Finish(server, nil)
			return true
		}
		request := parseSimple(head)
		if err != nil || request == nil || g.policy.Load().decide(t, request) != nil {
			return false
		}
		if first {
			g.journal.add(Event{Verdict: Allowed, Host: string(t.name), Port: t.port})
		}
		if _, err = server.Write(client.take(len(head))); err == nil && request.ContentLength > 0 {
			err = g.copyBody(server, client, request.ContentLength)
		}
		if err != nil {
			relay.Finish(server, nil)
			return true
		}
	}
}

func (g *Gateway) copyBody(server io.Writer, client io.Reader, size int64) error {
	reserved := g.budget.newReservation()
	defer reserved.release()
	buffer := reserved.allocateCopyBuffer(int(min(size, defaultBufferSize)))
	copied, err := io.CopyBuffer(struct{ io.Writer }{server}, io.LimitReader(client, size), buffer) // no ReadFrom, which pools pipes
	if err == nil && copied < size {
		return io.ErrUnexpectedEOF
	}
	return err
}

// peekHead returns the bytes up to and with the first empty line.
func (p *peeker) peekHead() ([]byte, error) {
	for {
		size := 0
		for line := range bytes.Lines(p.ahead) {
			if size += len(line); string(line) == "\r\n" || string(line) == "\n" {
				return p.ahead[:size], nil
			}
		}
		if err := p.more(); err != nil {
			return nil, err
		}
	}
}

// parseSimple returns nil unless every server must agree on the request's host and on where it ends.
func parseSimple(head []byte) *http.Request {
	count := func(text string) int { return bytes.Count(head, []byte(text)) }
	if lines := count("\r\n"); lines != count("\n") || lines != count("\r") || count("\n ")+count("\n\t") > 0 {
		return nil
	}
	request, err := http.ReadRequest(bufio.NewReaderSize(bytes.NewReader(head), len(head)))
	if err != nil || request.Proto != "HTTP/1.1" || !strings.HasPrefix(request.RequestURI, "/") ||
		request.TransferEncoding != nil || request.Header["Upgrade"] != nil || isRead(request.Method) && request.ContentLength != 0 {
		return nil
	}
	for name := range request.Header {
		if strings.Contains(name, " ") {
			return nil
		}
	}
	return request
}
