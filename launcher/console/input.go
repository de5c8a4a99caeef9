package console

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"agentbox/launcher/inside/link"
)

// input relays standard input. Its reads can be called off, so that it takes
// nothing that was meant for whoever reads after the command.
type input struct {
	from         *os.File
	to           link.Stream
	wake, cancel *os.File
	sent         int64
	done         chan struct{}
}

func relayInput(to link.Stream, from *os.File) (*input, error) {
	wake, cancel, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	in := &input{from: from, to: to, wake: wake, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(in.done)
		_, _ = io.Copy(struct{ io.Writer }{to}, in)
		_ = to.CloseWrite()
	}()
	return in, nil
}

func (in *input) Read(buffer []byte) (int, error) {
	from, wake := int(in.from.Fd()), int(in.wake.Fd())
	for {
		// select, as poll does not work on terminals on macOS.
		// One set has room for only so many descriptors, and the kernel reads on into the next.
		const room = 1024
		ready := make([]unix.FdSet, max(from, wake)/room+1)
		ready[from/room].Set(from % room)
		ready[wake/room].Set(wake % room)
		if _, err := unix.Select(max(from, wake)+1, &ready[0], nil, nil, nil); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || ready[wake/room].IsSet(wake%room) {
			return 0, io.EOF
		}
		if isTerminal(in.from) && !inForeground(in.from) {
			time.Sleep(100 * time.Millisecond) // these keys are the shell's; reading would stop the job
			continue
		}
		n, err := in.from.Read(buffer)
		in.sent += int64(n)
		return n, err
	}
}

// stop ends the relay. A file is left just after the bytes that the command read.
func (in *input) stop(read int64) {
	_ = in.cancel.Close()
	_ = in.to.SetWriteDeadline(time.Now())
	select {
	case <-in.done:
		_, _ = in.from.Seek(min(max(read, 0), in.sent)-in.sent, io.SeekCurrent)
		_ = in.wake.Close()
	case <-time.After(time.Second): // another reader took the bytes, and ours is blocked
	}
}
