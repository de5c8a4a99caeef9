package outbound

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

const (
	// proxiedLookupTimeout is short: behind a proxy, outside names often get no answer.
	proxiedLookupTimeout = 2 * time.Second
	maxProxyReply        = 64 << 10
)

// Trust gives the roots that servers and proxies are verified against.
type Trust func() (*x509.CertPool, error)

// proxyFromEnvironment refuses a value that net/http would pass over, or take a part of the password in for a host.
func proxyFromEnvironment(target *url.URL) (*url.URL, error) {
	variable := strings.ToUpper(target.Scheme) + "_PROXY"
	value := cmp.Or(os.Getenv(variable), os.Getenv(strings.ToLower(variable)))
	if value == "" {
		return nil, nil
	} else if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	if proxy, err := url.Parse(value); err != nil || proxy.Host == "" || strings.Contains(proxy.Path+proxy.RawQuery+proxy.Fragment, "@") {
		return nil, fmt.Errorf("the host's %s is not a URL; percent-encode any of / ? # %% and space in its password", variable)
	}
	return http.ProxyFromEnvironment(&http.Request{URL: target})
}

// ProxyFor names the proxy for target, or nil. A proxy resolves names itself,
// so the address check covers only those that this machine can resolve too.
func (d *Dialer) ProxyFor(ctx context.Context, target *url.URL) (*url.URL, error) {
	proxy, err := d.Proxy(target)
	switch {
	case err != nil || proxy == nil:
		return nil, err
	case proxy.Scheme != "http" && proxy.Scheme != "https":
		return nil, fmt.Errorf("the host's proxy is of the kind %q; only http and https proxies are supported", proxy.Scheme)
	}
	ctx, cancel := context.WithTimeout(ctx, proxiedLookupTimeout)
	defer cancel()
	_, err = d.resolve(ctx, target.Hostname())
	if private, ok := errors.AsType[*PrivateError](err); ok {
		return nil, private
	}
	return proxy, nil
}

// ProxyToken is the proxy's user and password as they travel, or "".
func ProxyToken(proxy *url.URL) string {
	if proxy == nil || proxy.User == nil {
		return ""
	}
	password, _ := proxy.User.Password()
	return base64.StdEncoding.EncodeToString([]byte(proxy.User.Username() + ":" + password))
}

func (d *Dialer) tunnel(ctx context.Context, proxy *url.URL, address string) (net.Conn, error) {
	conn, err := d.dialProxy(ctx, proxy)
	if err == nil {
		stop := context.AfterFunc(ctx, func() { conn.Close() })
		defer stop()
		if err = askForTunnel(conn, proxy, address); err == nil {
			return conn, nil
		}
		conn.Close()
	}
	return nil, fmt.Errorf("the host's proxy %s: %w", proxy.Host, err)
}

func (d *Dialer) dialProxy(ctx context.Context, proxy *url.URL) (net.Conn, error) {
	if proxy.Scheme == "http" {
		return d.Connect(ctx, net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "80")))
	}
	roots, err := d.Trust()
	if err != nil {
		return nil, err
	}
	conn, err := d.Connect(ctx, net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "443")))
	if err != nil {
		return nil, err
	}
	return tls.Client(conn, &tls.Config{ServerName: proxy.Hostname(), RootCAs: roots}), nil
}

func askForTunnel(conn net.Conn, proxy *url.URL, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if token := ProxyToken(proxy); token != "" {
		request.Header.Set("Proxy-Authorization", "Basic "+token)
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	reply, err := http.ReadResponse(bufio.NewReader(byteByByte{io.LimitReader(conn, maxProxyReply)}), request) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return errors.New("it gave no HTTP reply")
	}
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	return nil
}

// byteByByte keeps a buffer from taking the greeting of a server that speaks first.
type byteByByte struct{ io.Reader }

func (r byteByByte) Read(into []byte) (int, error) { return r.Reader.Read(into[:min(len(into), 1)]) }
