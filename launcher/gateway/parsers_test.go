package gateway

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"agentbox/launcher/plan"
	"agentbox/profiles"
)

// script is a connection that delivers its bytes a few at a time, and keeps what is written.
type script struct {
	net.Conn
	data    []byte
	step    int
	written []byte
}

func (s *script) Read(into []byte) (int, error) {
	if len(s.data) == 0 {
		return 0, io.EOF
	}
	n := copy(into, s.data[:min(len(s.data), s.step)])
	s.data = s.data[n:]
	return n, nil
}

func (s *script) Write(data []byte) (int, error) {
	s.written = append(s.written, data...)
	return len(data), nil
}

func (*script) SetReadDeadline(time.Time) error { return nil }

func helloFor(name string) []byte {
	var conn script
	_ = tls.Client(&conn, &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake()
	return conn.written
}

func TestAHelloIsCheckedHoweverItArrives(t *testing.T) {
	for name, want := range map[string]bool{"a.test": true, "A.TEST": true, "b.test": false, "": false} {
		var records []byte // of three bytes each, so that even the hello's header is split
		for part := range slices.Chunk(helloFor(name)[5:], 3) {
			records = append(append(records, 22, 3, 1, 0, byte(len(part))), part...)
		}
		client := &peeker{Conn: &script{data: records, step: 1}, reserve: reserveWithoutLimit}
		if client.sniff() != speaksTLS || (checkHello(client, target{"a.test", 443}) == nil) != want {
			t.Errorf("a hello for %q is misjudged", name)
		}
	}
}

// FuzzOpening checks that looking at a connection loses none of its bytes.
func FuzzOpening(f *testing.F) {
	f.Add(helloFor("a.test"), uint8(50))
	f.Add([]byte("POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 1\r\n\r\nx"), uint8(0))
	f.Add([]byte("GET / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding : chunked\r\n\r\n"), uint8(7))
	f.Fuzz(func(t *testing.T, data []byte, step uint8) {
		client := &peeker{Conn: &script{data: data, step: int(step) + 1}, reserve: reserveWithoutLimit}
		client.sniff()
		_, _ = client.serverName()
		head, _ := client.peekHead()
		if lower := strings.ToLower(string(head)); parseSimple(head) != nil && (strings.Contains(lower, "\ntransfer-encoding:") || strings.Count(lower, "\nhost:") > 1) {
			t.Fatalf("%q counts as simple", head)
		}
		if again, _ := io.ReadAll(client); !bytes.Equal(again, data) {
			t.Fatalf("read %q", again)
		}
	})
}

func FuzzPath(f *testing.F) {
	f.Add("/pub/a%2Fb")
	f.Add("/pub/%2e%2e/x")
	f.Fuzz(func(t *testing.T, text string) {
		address, err := url.ParseRequestURI(text)
		if err == nil && matchesPath([]string{"/pub/**"}, address) && !strings.HasPrefix(path.Clean(address.Path)+"/", "/pub/") {
			t.Fatalf("%q leaves /pub", text)
		}
	})
}

func FuzzQuery(f *testing.F) {
	f.Add(queryFor("a.test"))
	f.Add(queryFor("a\x00.test"))
	g := &Gateway{journal: journal{record: func(Event) error { return nil }}}
	g.policy.Store(newPolicy(plan.Egress{Off: true}))
	f.Fuzz(func(t *testing.T, query []byte) {
		var reply dnsmessage.Message
		if answer := g.answer(query); answer != nil && (reply.Unpack(answer) != nil || !bytes.Equal(answer[:2], query[:2])) {
			t.Fatalf("answered %q", answer)
		}
	})
}

// FuzzName checks that a name which passes "*.allowed.test" is one that any resolver reads as below it.
func FuzzName(f *testing.F) {
	for _, name := range []string{"A.allowed.test.", "notallowed.test", "evil.test\x00.allowed.test", "evil.test%00.allowed.test", "\u212a.allowed.test", "0x7f.1"} {
		f.Add(name)
	}
	rules, below := newPolicy(allowing(f, "*.allowed.test")), regexp.MustCompile(`^([a-z0-9_-]{1,63}\.)+allowed\.test$`)
	f.Fuzz(func(t *testing.T, text string) {
		name, err := profiles.ParseHostName(text)
		if err == nil && rules.decide(target{name, 443}, nil) == nil && (!below.MatchString(string(name)) || string(name) != strings.ToLower(strings.TrimSuffix(text, "."))) {
			t.Fatalf("%q passes as %q", text, name)
		}
	})
}

// FuzzTokens checks that no token stays in a request, as net/http reads it.
func FuzzTokens(f *testing.F) {
	f.Add("x_api_key", "Basic bWU6c2VjcmV0", "a=1&Access%5Ftoken=x;b=2")
	f.Fuzz(func(t *testing.T, header, value, query string) {
		request := &http.Request{Header: http.Header{}, URL: &url.URL{RawQuery: query}}
		request.Header.Add(header, value)
		taken := takeTokens(request, nil)
		if request.Header.Get("Authorization")+request.Header.Get("X_api_key") != "" || request.URL.Query().Has("access_token") {
			t.Fatalf("%v and %q are left", request.Header, request.URL.RawQuery)
		}
		if len(taken) == 0 && request.URL.RawQuery != query {
			t.Fatalf("%q became %q", query, request.URL.RawQuery)
		}
	})
}

// FuzzGraphQL checks that a mutation which is sent on makes one call, of those that move no ref.
func FuzzGraphQL(f *testing.F) {
	f.Add(`{"query": "mutation($i: In!) { createIssue(input: $i) { issue { url } } }", "variables": {"i": {"repositoryId": "R"}}}`)
	f.Add(`{"query": "{ viewer { login } }", "QUERY": "mutation { deleteRef(input: {}) { id } }"}`)
	calls := regexp.MustCompile(`\{\s*(createPullRequest|createIssue|addComment)\s*\([^()]*\)[^()]*$`)
	f.Fuzz(func(t *testing.T, body string) {
		request := requestOf(t, "api.github.com", "POST /graphql\n\n"+body)
		if !keepHarmlessGraphQL(request) {
			return
		}
		var sent map[string]json.RawMessage
		var query string
		check(t, json.NewDecoder(request.Body).Decode(&sent))
		check(t, json.Unmarshal(sent["query"], &query))
		if strings.Contains(query, "mutation") && (strings.Count(query, "(") != 2 || !calls.MatchString(query)) {
			t.Fatalf("sent %q", query)
		}
	})
}
