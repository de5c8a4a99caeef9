package console

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"agentbox/launcher/inside/link"
)

// ErrLeft means that the caller pressed Ctrl-], or went away.
var ErrLeft = errors.New("left the run going")

const (
	leaveKey = 0x1d
	// plainScreen undoes what a full-screen program that is still running has set: its
	// screen, a hidden cursor, colours, mouse and focus reports, paste and keyboard modes.
	plainScreen = "\x1b[?1049l\x1b[?25h\x1b[0m\x1b[?1000;1002;1003;1004;1006;2004l\x1b[<u\r\n"
)

// Remote lends the caller's terminal to a command that another process runs, for as long as show lasts.
func (c Console) Remote(ctx context.Context, resize func(link.Size) error, typed func([]byte) error, show func(context.Context) error) error {
	cooked, err := term.MakeRaw(int(c.In.Fd()))
	if err != nil {
		return err
	}
	defer func() { _ = term.Restore(int(c.In.Fd()), cooked) }()
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)

	signals := make(chan os.Signal, 2)
	signals <- syscall.SIGWINCH
	signal.Notify(signals, syscall.SIGWINCH, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	go func() {
		for <-signals == syscall.SIGWINCH {
			_ = resize(*sizeOf(c.Out))
		}
		leave(ErrLeft)
	}()
	go func() {
		defer leave(ErrLeft)
		for buffer := make([]byte, 4096); ; {
			n, err := c.In.Read(buffer)
			keys, _, left := bytes.Cut(buffer[:n], []byte{leaveKey})
			_ = typed(keys) // fails once the run has ended, which show notices
			if left || err != nil {
				return
			}
		}
	}()
	if err = show(ctx); errors.Is(err, ErrLeft) {
		_, _ = c.Out.WriteString(plainScreen)
	}
	return err
}
