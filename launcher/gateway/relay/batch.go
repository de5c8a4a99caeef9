package relay

import (
	"net"
	"sync"
	"time"
)

// Batch returns conn with fewer system calls under a stream of TLS records.
// Nothing waits for more to come: what is written while the last write is
// still under way goes out in one piece, right after it.
func Batch(conn net.Conn) net.Conn {
	b := &batched{Conn: conn}
	b.changed.L = &b.mu
	return b
}

type batched struct {
	net.Conn
	mu      sync.Mutex
	changed sync.Cond
	// queue is nil unless send is running.
	queue []byte
	err   error
}

func (b *batched) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.queue != nil && len(b.queue)+len(data) > burstBuffer {
		b.changed.Wait()
	}
	if b.err != nil {
		return 0, b.err
	}
	if b.queue == nil {
		if len(data) < quietBuffer || len(data) > burstBuffer || !startBurst() {
			return b.Conn.Write(data)
		}
		b.queue = newBuffer()[:0]
		go b.send()
	}
	b.queue = append(b.queue, data...)
	return len(data), nil
}

func (b *batched) send() {
	defer endBurst()
	sending := newBuffer()[:0]
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.queue) > 0 && b.err == nil {
		sending, b.queue = b.queue, sending[:0]
		b.changed.Broadcast()
		b.mu.Unlock()
		_, err := b.Conn.Write(sending)
		b.mu.Lock()
		b.err = err
	}
	freeBuffer(sending)
	freeBuffer(b.queue)
	b.queue = nil
	b.changed.Broadcast()
}

// SetWriteDeadline does nothing: TLS sets one as it closes, which would cut the queue off.
func (*batched) SetWriteDeadline(time.Time) error { return nil }

// Close waits for the queue. Closing the connection underneath ends the wait.
func (b *batched) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.queue != nil {
		b.changed.Wait()
	}
	return b.Conn.Close()
}
