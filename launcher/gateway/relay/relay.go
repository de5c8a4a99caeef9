// Package relay moves bytes between connections, unchanged and without delay.
// It sets no time limit and passes a half-close on. A quiet connection holds
// one small buffer; only a busy one gets a kernel pipe or a large buffer.
package relay

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

const (
	quietBuffer = 4 << 10
	burstBuffer = 256 << 10
	// burstPause is the silence that ends a burst.
	burstPause = 200 * time.Millisecond
)

// bursts bounds memory, and pipes: Linux shrinks a user's new pipes once all of them add up to 64 MiB.
var bursts = make(chan struct{}, 32)

func startBurst() bool {
	select {
	case bursts <- struct{}{}:
		return true
	default:
		return false
	}
}

func endBurst() { <-bursts }

var buffers = sync.Pool{New: func() any { return new([burstBuffer]byte) }}

func newBuffer() []byte        { return buffers.Get().(*[burstBuffer]byte)[:] }
func freeBuffer(buffer []byte) { buffers.Put((*[burstBuffer]byte)(buffer[:burstBuffer])) }

// errWrite marks a failure of the receiving side, which may still have things to say.
var errWrite = errors.New("the receiver has stopped reading")

// Both copies in both directions until both have ended.
func Both(a, b net.Conn) {
	var back sync.WaitGroup
	back.Go(func() { Stream(a, b) })
	Stream(b, a)
	back.Wait()
}

// Stream copies src to dst, then tells dst how src ended.
func Stream(dst, src net.Conn) { Finish(dst, Copy(dst, src)) }

// Finish passes the result of Copy on to its dst: a clean end as a half-close,
// a broken source as a reset, so that a cut-off download never looks complete.
func Finish(dst net.Conn, copyErr error) {
	if half, ok := dst.(interface{ CloseWrite() error }); ok && (copyErr == nil || errors.Is(copyErr, errWrite)) {
		half.CloseWrite()
		return
	}
	if tcp, ok := dst.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	dst.Close()
}

// Copy copies src to dst until src ends. It owns src's read deadline.
func Copy(dst, src net.Conn) error {
	buffer := make([]byte, quietBuffer)
	for {
		n, err := copyOnce(dst, src, buffer)
		if err == nil && n == len(buffer) {
			err = burst(dst, src)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func copyOnce(dst, src net.Conn, buffer []byte) (int, error) {
	n, err := src.Read(buffer)
	if n > 0 {
		if _, err := dst.Write(buffer[:n]); err != nil {
			return n, errWrite
		}
	}
	return n, err
}

// burst copies in large steps until src pauses.
func burst(dst, src net.Conn) error {
	if !startBurst() {
		return nil
	}
	defer endBurst()
	step, release, ok := splicer(dst, src)
	if !ok {
		buffer := newBuffer()
		step = func() error { _, err := copyOnce(dst, src, buffer); return err }
		release = func() { freeBuffer(buffer) }
	}
	defer release()
	for {
		_ = src.SetReadDeadline(time.Now().Add(burstPause))
		if err := step(); errors.Is(err, os.ErrDeadlineExceeded) {
			return src.SetReadDeadline(time.Time{})
		} else if err != nil {
			return err
		}
	}
}
