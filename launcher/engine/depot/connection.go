package depot

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"agentbox/launcher/inside/link"
	"agentbox/launcher/message"
	"agentbox/launcher/retry"
)

// Site is a run's depot, as its engine reaches it.
type Site struct {
	// Dir is the run's directory.
	Dir string
	// Dial starts a relay. An error that is a Gone ends the attempts.
	Dial func(context.Context) (io.ReadWriteCloser, error)
	// Revive, if set, starts a depot again that has stopped, so that its files can be fetched.
	Revive func() error
	// Notices hears of dropped connections, and of a full disk.
	Notices io.Writer
}

// Gone says why a depot will not come back.
type Gone struct{ error }

// IsGone marks err as final.
func IsGone(err error) error { return Gone{err} }

func (g Gone) Unwrap() error { return g.error }

// connection is one session with a depot.
type connection struct {
	site    Site
	channel link.Link
	// ended gets the reason why no connection is to be had.
	ended context.Context
	end   context.CancelCauseFunc
}

// silence is many heartbeats. A connection that is quiet for so long has dropped unnoticed.
const silence = 45 * time.Second

// connect dials, and after each drop does so again for as long as timeout.
func (s Site) connect(timeout time.Duration) (*connection, error) {
	stream := link.NewResumable()
	channel, err := link.OverBytes(stream, link.Launcher)
	if err != nil {
		return nil, err
	}
	c := &connection{site: s, channel: channel}
	c.ended, c.end = context.WithCancelCause(context.Background())
	go func() {
		c.end(c.stayConnected(stream, timeout))
		_ = stream.Close()
	}()
	return c, nil
}

func (c *connection) stayConnected(stream *link.Resumable, timeout time.Duration) error {
	greeting := hello{rand.Text()}
	err := c.carry(stream, greeting, min(timeout, time.Minute), io.Discard)
	for err == nil && c.ended.Err() == nil {
		c.site.notify("the connection to the box has dropped; trying again for up to %s", timeout)
		err = c.carry(stream, greeting, timeout, c.site.Notices)
	}
	return err
}

// carry makes one connection, and returns nil once that has dropped. It notes the first failure, which the caller may be able to mend.
func (c *connection) carry(stream *link.Resumable, greeting hello, timeout time.Duration, notices io.Writer) (err error) {
	for range retry.For(c.ended, timeout, 100*time.Millisecond, 5*time.Second) {
		var conn io.ReadWriteCloser
		if conn, err = c.site.Dial(c.ended); err == nil {
			_ = link.Send(conn, greeting) // a failure shows in Carry
			if stream.Carry(conn, silence) {
				return nil
			}
		} else if _, final := errors.AsType[Gone](err); final {
			return err
		} else if c.ended.Err() == nil {
			fmt.Fprint(notices, message.Error(err))
			notices = io.Discard
		}
	}
	return errors.Join(errors.New("the connection to the box is lost, and could not be made again"), err)
}

func (s Site) notify(format string, args ...any) {
	fmt.Fprintf(s.Notices, "agentbox: "+format+"\n", args...)
}

func (c *connection) close() {
	c.end(nil)
	_ = c.channel.Close()
}

// explain puts the reason for a lost connection in the place of its symptom.
func (c *connection) explain(err error) error {
	if cause := context.Cause(c.ended); err != nil && cause != nil && !errors.Is(cause, context.Canceled) {
		return cause
	}
	return err
}

// open starts a request.
func (c *connection) open(operation op) (link.Stream, error) {
	stream, err := c.channel.Open()
	if err == nil {
		err = link.Send(stream, request{operation})
	}
	return stream, err
}

// openTransfer is a transport.Dial.
func (c *connection) openTransfer() (io.ReadWriteCloser, error) {
	stream, err := c.open(opTransfer)
	return idleTimeoutStream{stream}, err
}

// call makes a request, and awaits the response.
func (c *connection) call(ctx context.Context, operation op) (link.Stream, Outcome, error) {
	defer context.AfterFunc(ctx, c.close)()
	var outcome Outcome
	stream, err := c.open(operation)
	if err == nil {
		outcome, err = link.Receive[Outcome](stream)
	}
	if ctx.Err() != nil {
		return nil, outcome, context.Cause(ctx)
	}
	return stream, outcome, c.explain(err)
}

// idleTimeoutStream fails if the depot is connected and transfers nothing.
type idleTimeoutStream struct{ link.Stream }

const idleTimeout = ReconnectTimeout + time.Minute

func (s idleTimeoutStream) Read(buffer []byte) (int, error) {
	_ = s.SetReadDeadline(time.Now().Add(idleTimeout))
	return s.Stream.Read(buffer)
}

func (s idleTimeoutStream) Write(data []byte) (int, error) {
	_ = s.SetWriteDeadline(time.Now().Add(idleTimeout))
	return s.Stream.Write(data)
}
