package gateway

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"

	"agentbox/launcher/gateway/relay"
)

// maxFrameBytes is HTTP/2's minimum. net/http allocates a frame's declared size before its bytes arrive.
const maxFrameBytes = 16 << 10

// serveConn runs an HTTP server for one connection, and returns when that is closed.
func serveConn(ctx context.Context, client *peeker, config *tls.Config, handle http.HandlerFunc) {
	closed := make(chan struct{})
	tracked := &clientConn{Conn: relay.Batch(client), reserve: client.reserve, closed: sync.OnceFunc(func() { close(closed) })}
	tracked.ctx, tracked.cancel = context.WithCancel(ctx)
	var conn net.Conn = tracked
	if config != nil {
		conn = tls.Server(conn, config)
	}
	server := &http.Server{
		Handler:           tracked.wrapHandler(handle),
		ConnState:         tracked.trackState,
		HTTP2:             &http.HTTP2Config{MaxReadFrameSize: maxFrameBytes, MaxReceiveBufferPerConnection: receiveWindow},
		Protocols:         new(http.Protocols),
		MaxHeaderBytes:    maxHead,
		ReadHeaderTimeout: headTimeout,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ErrorLog:          silentLog(),

		DisableGeneralOptionsHandler: true, // or it would answer for the host
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	_ = server.Serve(&oneConn{conn: conn, addr: client.LocalAddr()}) // returns at once, with the connection being served
	<-closed
}

// silentLog keeps text from the box off the user's terminal.
func silentLog() *log.Logger { return log.New(io.Discard, "", 0) }

// oneConn is a listener with a single connection.
type oneConn struct {
	conn net.Conn
	addr net.Addr
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, io.EOF
	}
	return conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.addr }
