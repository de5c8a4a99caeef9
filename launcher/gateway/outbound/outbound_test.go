package outbound

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
)

// recorder is a network that connects nowhere.
type recorder struct {
	mu      sync.Mutex
	dialled []string
}

func (r *recorder) dialer(resolvesTo ...string) *Dialer {
	return &Dialer{
		Lookup: func(context.Context, string) (addrs []netip.Addr, _ error) {
			for _, text := range resolvesTo {
				addrs = append(addrs, netip.MustParseAddr(text))
			}
			return addrs, nil
		},
		Connect: func(_ context.Context, address string) (net.Conn, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.dialled = append(r.dialled, address)
			return nil, errors.New("recorded")
		},
		Own:   func() ([]netip.Addr, error) { return []netip.Addr{netip.MustParseAddr("203.0.113.9")}, nil },
		Proxy: func(*url.URL) (*url.URL, error) { return nil, nil },
	}
}

func TestLocalAddressesAreNeverDialled(t *testing.T) {
	for _, addr := range []string{
		"127.0.0.1", "0.0.0.0", "0.1.2.3", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "198.18.0.1",
		"224.0.0.1", "255.255.255.255", "203.0.113.9", "::", "::1", "fe80::1%eth0", "fd00::1", "fec0::1", "ff02::1",
		"::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "64:ff9b:1::1", "2002:a00:1::1", "2001::1",
	} {
		for _, proxy := range []*url.URL{nil, {Scheme: "http", Host: "proxy.test"}} {
			var r recorder
			dialer := r.dialer(addr)
			dialer.Proxy = func(*url.URL) (*url.URL, error) { return proxy, nil }
			_, err := dialer.Dial(t.Context(), "a.test", "443")
			if _, refused := errors.AsType[*PrivateError](err); !refused || r.dialled != nil {
				t.Errorf("%s, proxy %v: dialled %q, with the error %v", addr, proxy, r.dialled, err)
			}
		}
	}
}

func TestOnlyCheckedAddressesAreDialled(t *testing.T) {
	var r recorder
	dialer := r.dialer("10.0.0.1", "198.51.100.7", "::ffff:10.20.0.5", "2001:db8::7", "64:ff9b::198.51.100.7")
	dialer.PrivateRanges = []netip.Prefix{netip.MustParsePrefix("10.20.0.0/16")}
	_, _ = dialer.Dial(t.Context(), "a.test", "443")
	slices.Sort(r.dialled)
	if want := []string{"10.20.0.5:443", "198.51.100.7:443", "[2001:db8::7]:443", "[64:ff9b::c633:6407]:443"}; !slices.Equal(r.dialled, want) {
		t.Errorf("dialled %q, want %q", r.dialled, want)
	}
}

func TestASilentAddressIsPassedOver(t *testing.T) {
	dialer := new(recorder).dialer("198.51.100.1", "198.51.100.2")
	live, _ := net.Pipe()
	dialer.Connect = func(ctx context.Context, address string) (net.Conn, error) {
		if address == "198.51.100.2:443" {
			return live, nil
		}
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if conn, err := dialer.Dial(t.Context(), "a.test", "443"); conn != live {
		t.Fatal(err)
	}
}

func TestAMistypedProxyIsNotSkippedOrShown(t *testing.T) {
	for _, password := range []string{"pass%word", "pass word", "1234#word", "pass/word"} {
		t.Setenv("HTTPS_PROXY", "http://me:"+password+"@proxy.test:3128")
		var r recorder
		dialer := r.dialer("198.51.100.7")
		dialer.Proxy = Machine().Proxy
		_, err := dialer.Dial(t.Context(), "a.test", "443")
		if r.dialled != nil || !strings.Contains(err.Error(), "HTTPS_PROXY") || strings.Contains(err.Error(), "me:") {
			t.Errorf("%q: dialled %q, with the error %v", password, r.dialled, err)
		}
	}
}
