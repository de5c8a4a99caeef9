package console

import (
	"errors"
	"io"
	"time"
)

// readerGrace is how long a run that was told to end waits for one write to be read.
const readerGrace = 3 * time.Second

var errUnread = errors.New("the end of the command's output was dropped, as nobody read it after the run was told to end")

// output writes to the caller. Once the run is told to end, it gives up on a
// reader that has stalled, such as a dead SSH connection, and drops the rest.
type output struct {
	to      io.Writer
	told    <-chan struct{}
	dropped bool
	// buffer stays with a write that was given up on.
	buffer []byte
}

func (o *output) Write(data []byte) (int, error) {
	if o.dropped {
		return len(data), nil
	}
	o.buffer = append(o.buffer[:0], data...)
	written := make(chan error, 1)
	go func() {
		_, err := o.to.Write(o.buffer)
		written <- err
	}()
	select {
	case err := <-written:
		return len(data), err
	case <-o.told:
	}
	select {
	case err := <-written:
		return len(data), err
	case <-time.After(readerGrace):
		o.dropped = true
		return len(data), nil
	}
}
