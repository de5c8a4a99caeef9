package gateway

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"time"
)

// peeker is a connection whose next bytes can be looked at before they are read.
type peeker struct {
	net.Conn
	ahead []byte
	// reserve declares how many of the client's bytes are buffered. If it fails, it has closed the connection.
	reserve func(size int) error
}

func (p *peeker) Read(into []byte) (int, error) {
	if len(p.ahead) == 0 {
		return p.Conn.Read(into)
	}
	return copy(into, p.take(min(len(into), len(p.ahead)))), nil
}

func (p *peeker) take(n int) []byte {
	taken := p.ahead[:n]
	if p.ahead = p.ahead[n:]; len(p.ahead) == 0 {
		p.ahead = nil
	}
	return taken
}

var errHeadTooLarge = errors.New("the opening message is too large")

// more waits for more bytes: for the first without limit, and then for headTimeout.
func (p *peeker) more() error {
	if len(p.ahead) >= maxHead {
		return errHeadTooLarge
	}
	if len(p.ahead) > 0 {
		_ = p.SetReadDeadline(time.Now().Add(headTimeout))
		defer p.SetReadDeadline(time.Time{}) //nolint:errcheck // fails only once closed
	}
	p.ahead = slices.Grow(p.ahead, 2048)
	if err := p.reserve(cap(p.ahead)); err != nil {
		return err
	}
	n, err := p.Conn.Read(p.ahead[len(p.ahead):cap(p.ahead)])
	if p.ahead = p.ahead[:len(p.ahead)+n]; n > 0 {
		return nil
	}
	return err
}

type protocol int

const (
	undecided protocol = iota
	speaksTLS
	speaksHTTP
	speaksOther
)

// sniff waits only while the bytes so far could still open TLS or HTTP.
func (p *peeker) sniff() protocol {
	for {
		if found := classify(p.ahead); found != undecided {
			return found
		}
		if p.more() != nil {
			return speaksOther
		}
	}
}

func (p *peeker) speaksSSH() bool { return bytes.HasPrefix(p.ahead, []byte("SSH-2.0-")) }

func classify(opening []byte) protocol {
	if len(opening) == 0 {
		return undecided
	}
	// Any kind of TLS record counts, as servers skip some before a hello.
	if first := opening[0]; first >= 20 && first <= 23 {
		switch {
		case len(opening) > 1 && opening[1] != 3, bytes.HasPrefix(opening[1:], []byte{3, 0, 0, 0}):
			return speaksOther
		case len(opening) < 5:
			return undecided
		}
		return speaksTLS
	}
	line, _, whole := bytes.Cut(bytes.TrimLeft(opening, "\r\n"), []byte("\n"))
	if whole && bytes.Contains(line, []byte(" HTTP/")) {
		return speaksHTTP
	}
	for _, method := range []string{"GET ", "HEAD ", "POST ", "PUT ", "PATCH ", "DELETE ", "OPTIONS ", "CONNECT ", "PRI "} {
		if n := min(len(line), len(method)); !whole && n > 0 && string(line[:n]) == method[:n] {
			return undecided
		}
	}
	return speaksOther
}

// serverName reads the TLS hello, and leaves it to be read again.
func (p *peeker) serverName() (name string, err error) {
	seen := errors.New("seen")
	err = tls.Server(&lookahead{peeker: p}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		name = hello.ServerName
		return nil, seen
	}}).Handshake()
	if errors.Is(err, seen) {
		return name, nil
	}
	return "", err
}

// lookahead reads a peeker without using its bytes up, and writes nothing.
type lookahead struct {
	*peeker
	read int
}

func (l *lookahead) Read(into []byte) (int, error) {
	for l.read == len(l.ahead) {
		if err := l.more(); err != nil {
			return 0, err
		}
	}
	n := copy(into, l.ahead[l.read:])
	l.read += n
	return n, nil
}

func (*lookahead) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }
