package gateway

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

const (
	// halfCloseTimeout bounds a pause in the reply to a client that has sent EOF. Until
	// a write fails, TCP does not tell a half-close from a client that has exited.
	halfCloseTimeout = time.Minute
	// receiveWindow is the HTTP/2 flow control window of one connection.
	receiveWindow = 1 << 20
	// maxPendingBytes is the most input that net/http buffers for one connection, apart from request bodies.
	maxPendingBytes = 2 * maxHead
)

// clientConn is the box's connection as net/http sees it. It reserves the
// input that net/http buffers, and keeps a half-close from cancelling a request.
type clientConn struct {
	net.Conn
	// ctx is cancelled once no reply can reach the client.
	ctx     context.Context
	cancel  context.CancelFunc
	closed  func()
	reserve func(size int) error

	mu sync.Mutex
	// pendingBytes were read and have not reached a handler. It includes framing, so it is an upper estimate.
	pendingBytes   int
	activeRequests int
	activeUploads  int
	hijacked       bool
	// halfCloseTimer is nil until the client has sent EOF during a request.
	halfCloseTimer *time.Timer
}

func (c *clientConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if reserveErr := c.addPending(n); reserveErr != nil {
		n, err = 0, reserveErr
	}
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.cancel()
	}
	return n, err
}

func (c *clientConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.cancel()
	} else if c.halfCloseTimer != nil {
		c.halfCloseTimer.Reset(halfCloseTimeout)
	}
	return n, err
}

func (c *clientConn) Close() error {
	defer c.closed()
	c.cancel()
	return c.Conn.Close()
}

func (c *clientConn) addPending(byteCount int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	// The limit keeps the control frames of a long HTTP/2 download from adding up.
	limit := maxPendingBytes
	if c.hijacked {
		limit = 0 // an upgraded connection is copied through a fixed buffer
	} else if c.activeUploads > 0 {
		limit += receiveWindow
	}
	c.pendingBytes = min(max(c.pendingBytes+byteCount, 0), limit)
	return c.reserve(c.pendingBytes)
}

func (c *clientConn) trackState(_ net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hijacked = state == http.StateHijacked
}

func (c *clientConn) addActiveRequests(count int, hasBody bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.activeRequests == 0 { // The handler reserves its own head, and earlier bodies are discarded.
		c.pendingBytes = 0
		_ = c.reserve(0) // shrinking cannot fail
	}
	c.activeRequests += count
	if hasBody {
		c.activeUploads += count
	}
}

func (c *clientConn) startHalfCloseTimer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.halfCloseTimer == nil {
		c.halfCloseTimer = time.AfterFunc(halfCloseTimeout, c.cancel)
	}
}

// wrapHandler gives handle requests whose context and body are tied to c.
func (c *clientConn) wrapHandler(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		hasBody := request.ContentLength != 0
		c.addActiveRequests(1, hasBody)
		defer c.addActiveRequests(-1, hasBody)
		serverCtx := request.Context()
		parent := serverCtx
		if request.ProtoMajor == 1 { // net/http cancels serverCtx on EOF
			defer context.AfterFunc(serverCtx, c.startHalfCloseTimer)()
			// ReverseProxy aborts a truncated reply only if it finds this key.
			parent = context.WithValue(c.ctx, http.ServerContextKey, serverCtx.Value(http.ServerContextKey))
		}
		ctx, cancel := context.WithCancel(parent)
		defer cancel()
		if request = request.WithContext(ctx); request.Body != http.NoBody {
			request.Body = &requestBody{ReadCloser: request.Body, conn: c, serverCtx: serverCtx, cancel: cancel}
		}
		handle(w, request)
	}
}

// requestBody releases the bytes that it returns, and cancels a request whose client disconnects during the upload.
type requestBody struct {
	io.ReadCloser
	conn      *clientConn
	serverCtx context.Context
	cancel    context.CancelFunc
}

func (b *requestBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	_ = b.conn.addPending(-n) // shrinking cannot fail
	if err != nil && !errors.Is(err, io.EOF) && b.serverCtx.Err() != nil {
		b.cancel()
	}
	return n, err
}
