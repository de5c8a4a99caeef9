package link

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// A frame is the count of bytes received so far, a length, and that many bytes.
const (
	frameHeader = 12
	maxFrame    = 128 << 10
	// maxUnconfirmed is how much is kept for sending again.
	maxUnconfirmed = 8 << 20
	heartbeat      = 5 * time.Second
)

// Resumable is a byte stream that outlasts the connections which carry it. No
// byte is lost or repeated when one of them drops. Confirmations arrive between
// the data, so whoever reads must not wait for a Write; the multiplexer never does.
type Resumable struct {
	*io.PipeReader
	deliver *io.PipeWriter
	// carrying is held for as long as a connection is in use.
	carrying sync.Mutex

	mu      sync.Mutex
	changed *sync.Cond
	// unconfirmed starts at byte number confirmed of what was written.
	unconfirmed         []byte
	confirmed, received uint64
	current             *carrier
	closed              bool
}

// carrier is the state of one connection.
type carrier struct {
	conn io.ReadWriteCloser
	// sent is known once the other side has been heard.
	sent, told         uint64
	heard, beat, ended bool
}

// NewResumable makes a stream that waits for Carry.
func NewResumable() *Resumable {
	r := new(Resumable)
	r.PipeReader, r.deliver = io.Pipe()
	r.changed = sync.NewCond(&r.mu)
	return r
}

func (r *Resumable) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
	r.changed.Broadcast()
}

func (r *Resumable) Write(data []byte) (n int, err error) {
	r.change(func() {
		for len(r.unconfirmed) > maxUnconfirmed && !r.closed {
			r.changed.Wait()
		}
		if err = net.ErrClosed; !r.closed {
			r.unconfirmed, n, err = append(r.unconfirmed, data...), len(data), nil
		}
	})
	return n, err
}

// Close ends the stream and its connection at once.
func (r *Resumable) Close() error {
	r.change(func() { r.closed = true })
	r.takeOver(nil)
	return r.deliver.Close()
}

func (r *Resumable) takeOver(next *carrier) (closed bool) {
	var last *carrier
	r.change(func() { last, r.current, closed = r.current, next, r.closed })
	if last != nil {
		_ = last.conn.Close()
	}
	return closed
}

// Carry moves the stream to conn until that fails, or is silent for longer than
// a silence that is not zero. It closes conn, and reports whether the other side was heard.
func (r *Resumable) Carry(conn io.ReadWriteCloser, silence time.Duration) (heard bool) {
	c := &carrier{conn: conn, beat: true}
	defer conn.Close()
	if r.takeOver(c) {
		return false
	}
	r.carrying.Lock()
	defer r.carrying.Unlock()
	alive := func() {}
	if silence > 0 {
		watchdog := time.AfterFunc(silence, func() { _ = conn.Close() })
		defer watchdog.Stop()
		alive = func() { watchdog.Reset(silence) }
	}
	go r.send(c)
	for buffer := make([]byte, maxFrame); r.receive(c, buffer) == nil; {
		heard = true
		alive()
	}
	r.change(func() { c.ended = true })
	return heard
}

func (r *Resumable) receive(c *carrier, buffer []byte) error {
	if _, err := io.ReadFull(c.conn, buffer[:frameHeader]); err != nil {
		return err
	}
	confirmed, size := binary.BigEndian.Uint64(buffer), binary.BigEndian.Uint32(buffer[8:])
	possible := false
	r.change(func() {
		if possible = confirmed >= r.confirmed && confirmed-r.confirmed <= uint64(len(r.unconfirmed)) && size <= maxFrame; possible {
			r.unconfirmed, r.confirmed = r.unconfirmed[confirmed-r.confirmed:], confirmed
			c.sent, c.heard = max(c.sent, confirmed), true
		}
	})
	if !possible {
		return errors.New("the other side sent an impossible frame")
	}
	if _, err := io.ReadFull(c.conn, buffer[:size]); err != nil || size == 0 {
		return err
	}
	_, err := r.deliver.Write(buffer[:size])
	r.change(func() { r.received += uint64(size) })
	return err
}

func (r *Resumable) send(c *carrier) {
	defer c.conn.Close()
	pulse := time.AfterFunc(heartbeat, func() { r.change(func() { c.beat = true }) })
	defer pulse.Stop()
	for frame := r.nextFrame(c, nil); frame != nil; frame = r.nextFrame(c, frame[:0]) {
		if _, err := c.conn.Write(frame); err != nil {
			return
		}
		pulse.Reset(heartbeat)
	}
}

// nextFrame waits for something to say, and returns nil once c has ended.
func (r *Resumable) nextFrame(c *carrier, frame []byte) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ; !c.ended; r.changed.Wait() {
		var data []byte
		if c.heard {
			data = r.unconfirmed[c.sent-r.confirmed:]
			data = data[:min(len(data), maxFrame)]
		}
		if len(data) > 0 || c.beat || r.received-c.told >= maxFrame {
			c.sent, c.told, c.beat = c.sent+uint64(len(data)), r.received, false
			frame = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(frame, r.received), uint32(len(data)))
			return append(frame, data...)
		}
	}
	return nil
}
