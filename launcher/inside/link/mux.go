package link

import (
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// End says which side of a Link this process is.
type End bool

// The two ends.
const (
	Launcher End = false
	Init     End = true
)

// OverBytes makes a Link of any byte stream, for engines that a Unix socket cannot cross.
func OverBytes(conn io.ReadWriteCloser, end End) (Link, error) {
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	config.MaxStreamWindowSize = 4 << 20
	// A suspended launcher and a long half-close are both normal.
	config.EnableKeepAlive = false
	config.StreamCloseTimeout = 0
	config.StreamOpenTimeout = 0
	config.ConnectionWriteTimeout = 365 * 24 * time.Hour
	start := yamux.Client
	if end == Init {
		start = yamux.Server
	}
	session, err := start(conn, config)
	if err != nil {
		return nil, err
	}
	return muxLink{session}, nil
}

type muxLink struct{ session *yamux.Session }

func (l muxLink) Open() (Stream, error)   { return asStream(l.session.OpenStream()) }
func (l muxLink) Accept() (Stream, error) { return asStream(l.session.AcceptStream()) }
func (l muxLink) Close() error            { return l.session.Close() }

func asStream(stream *yamux.Stream, err error) (Stream, error) {
	if err != nil {
		return nil, err
	}
	return &muxStream{Stream: stream}, nil
}

// muxStream tells the two closes apart: yamux's Close ends only writing.
type muxStream struct {
	*yamux.Stream
	closed atomic.Bool
}

// Read fails as a socket does. TLS takes yamux's own timeout for the end of
// the connection, and an HTTP server causes one after each request.
func (s *muxStream) Read(into []byte) (int, error) {
	if s.closed.Load() {
		return 0, net.ErrClosed
	}
	n, err := s.Stream.Read(into)
	if errors.Is(err, yamux.ErrTimeout) {
		if err = os.ErrDeadlineExceeded; s.closed.Load() {
			err = net.ErrClosed
		}
	}
	return n, err
}

func (s *muxStream) CloseWrite() error { return s.Stream.Close() }

func (s *muxStream) Close() error {
	s.closed.Store(true)
	_ = s.SetReadDeadline(time.Now())
	return s.Stream.Close()
}
