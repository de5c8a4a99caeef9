// Package link is the one channel between a launcher and its box's init. Only
// the launcher opens streams and makes requests, and it bounds every answer,
// so a box can ask nothing of the host through it.
package link

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
)

// Link carries streams, which arrive in the order in which they were opened.
type Link interface {
	Open() (Stream, error)
	Accept() (Stream, error)
	Close() error
}

// Stream is one two-way conversation on a Link.
type Stream interface {
	net.Conn
	CloseWrite() error
}

// maxMessage is above the largest command line and environment that Linux takes by default.
const maxMessage = 16 << 20

// Send writes one message.
func Send[Message any](w io.Writer, message Message) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// Receive reads one message and not a byte more.
func Receive[Message any](r io.Reader) (Message, error) {
	var message Message
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return message, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > maxMessage {
		return message, fmt.Errorf("a message of %d bytes is past the limit", size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return message, err
	}
	return message, json.Unmarshal(body, &message)
}

// Join copies both ways, passing each half-close on, and then closes both streams.
func Join(a, b Stream) {
	done := make(chan struct{})
	pour := func(to, from Stream) {
		if _, err := io.Copy(to, from); err != nil {
			_ = from.Close()
		}
		_ = to.CloseWrite()
	}
	go func() { pour(a, b); close(done) }()
	pour(b, a)
	<-done
	_ = a.Close()
	_ = b.Close()
}
