package gateway

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"agentbox/profiles"
)

func lookUpNames(b *bench, domain string, count int) {
	for i := range count {
		b.answer(queryFor(fmt.Sprint("host", i, ".", domain)))
	}
}

func TestBlockedNamesDoNotEvictAllowedNames(t *testing.T) {
	b := newBench(t, allowing(t, "a.test"), httptest.NewServer(http.NotFoundHandler()))
	allowedAddr, grantedAddr := b.addressOf("a.test"), b.addressOf("granted.test")
	check(t, b.Allow(pattern(t, "granted.test")))
	lookUpNames(b, "blocked.test", maxNames+76)
	if b.addressOf("a.test") != allowedAddr || b.addressOf("granted.test") != grantedAddr {
		t.Error("an allowed name lost its address")
	}
	conn := b.dial("last.blocked.test", 80)
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: last.blocked.test\r\n\r\n")
	expectLine(t, bufio.NewReader(conn), "HTTP/1.1 403 Forbidden\r")
}

func TestTableOfAllowedNamesAdmitsOnlyAllowedNames(t *testing.T) {
	b := newBench(t, allowing(t, "*.a.test"), httptest.NewServer(http.NotFoundHandler()))
	lookUpNames(b, "a.test", maxNames)
	const oldest profiles.HostName = "host0.a.test"
	if b.addressOf("blocked.test").IsValid() || b.names.byName[oldest] == nil {
		t.Error("a blocked name evicted an allowed name")
	}
	if !b.addressOf("new.a.test").IsValid() || b.names.byName[oldest] != nil {
		t.Error("an allowed name did not replace the least recently used name")
	}
	if blocked := b.Close().Blocked; len(blocked) != 1 || blocked[0].Host != "blocked.test" {
		t.Errorf("blocked hosts = %v, expected blocked.test", blocked)
	}
}

func TestBlockedNamesDoNotExhaustAddresses(t *testing.T) {
	b := newBench(t, allowing(t, "a.test"), httptest.NewServer(http.NotFoundHandler()))
	b.names.given = addressCount - 1
	lookUpNames(b, "blocked.test", 2)
	if !b.addressOf("a.test").IsValid() {
		t.Error("blocked names took the last address")
	}
}
