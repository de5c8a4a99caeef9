package inside

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"agentbox/launcher/inside/link"
)

// stdio is a command's pipes and terminal. They are made inside the box, so
// that the command never holds a descriptor of the host's.
type stdio struct {
	// ours and theirs are the two ends of each standard stream.
	ours, theirs [3]*os.File
	terminal     bool
	input        link.Stream
	inputWritten chan int64
	outputs      sync.WaitGroup
}

func openStdio(command link.Command) (s *stdio, err error) {
	s = &stdio{terminal: command.Terminal != nil, inputWritten: make(chan int64, 1)}
	if s.terminal {
		err = s.openTerminal(*command.Terminal, command.TerminalInput)
	} else {
		s.ours[1], s.theirs[1], err = os.Pipe()
	}
	if err == nil && s.ours[0] == nil {
		s.theirs[0], s.ours[0], err = os.Pipe()
	}
	if command.OneOutput {
		s.theirs[2] = s.theirs[1]
	} else if err == nil {
		s.ours[2], s.theirs[2], err = os.Pipe()
	}
	if err != nil {
		s.close()
	}
	return s, err
}

func (s *stdio) openTerminal(size link.Size, input bool) error {
	master, slave, err := pty.Open()
	if err != nil {
		return err
	}
	defer master.Close()
	s.theirs[1] = slave
	// pty.Open leaves the master blocking, where reads take no deadline.
	fd, err := unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return err
	}
	s.ours[1] = os.NewFile(uintptr(fd), "terminal")
	s.resize(size)

	modes, err := unix.IoctlGetTermios(int(slave.Fd()), getTermios)
	if err != nil {
		return err
	}
	modes.Iflag |= unix.IUTF8
	if input {
		s.ours[0], s.theirs[0] = s.ours[1], slave
	} else {
		modes.Oflag &^= unix.OPOST // the caller's terminal is not raw, and does this itself
	}
	return unix.IoctlSetTermios(int(slave.Fd()), setTermios, modes)
}

// jobControl makes the main command a job in init's session. As a session
// leader it would be an orphan, which the kernel does not stop on Ctrl-Z.
func (s *stdio) jobControl(main bool) (*syscall.SysProcAttr, error) {
	if !main {
		return &syscall.SysProcAttr{Setsid: true, Setctty: s.terminal, Ctty: 1}, nil
	}
	if !s.terminal {
		return &syscall.SysProcAttr{Setpgid: true}, nil
	}
	_, _ = unix.Setsid() // fails where the engine has done it
	slave := int(s.theirs[1].Fd())
	if err := unix.IoctlSetInt(slave, unix.TIOCSCTTY, 0); err != nil {
		return nil, os.NewSyscallError("taking the terminal", err)
	}
	return &syscall.SysProcAttr{Foreground: true, Ctty: slave}, nil
}

func (s *stdio) descriptors() []uintptr {
	return []uintptr{s.theirs[0].Fd(), s.theirs[1].Fd(), s.theirs[2].Fd()}
}

func (s *stdio) resize(size link.Size) {
	if !s.terminal {
		return
	}
	// Through Control, as the command may end and the terminal be closed meanwhile.
	if raw, err := s.theirs[1].SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Cols, Xpixel: size.X, Ypixel: size.Y})
		})
	}
}

func (s *stdio) hangUp(output int) {
	if output == 1 || output == 2 {
		_ = s.ours[output].Close()
	}
}

// relay connects the command, once it has started, to the launcher.
func (s *stdio) relay(streams [3]link.Stream) {
	s.input = streams[0]
	go s.relayInput(streams[0])
	for i := 1; i <= 2; i++ {
		if s.ours[i] == nil {
			_ = streams[i].Close()
			continue
		}
		if i == 2 || !s.terminal {
			_ = s.theirs[i].Close()
		}
		s.outputs.Add(1)
		go s.relayOutput(streams[i], s.ours[i])
	}
}

func (s *stdio) relayInput(from link.Stream) {
	defer from.Close()
	written, _ := io.Copy(struct{ io.Writer }{s.ours[0]}, struct{ io.Reader }{from})
	s.inputWritten <- written
	if s.ours[0] != s.ours[1] {
		_ = s.ours[0].Close()
	}
}

// relayOutput ends with what is buffered when the command ends. What it left
// running may go on writing, unheard.
func (s *stdio) relayOutput(to link.Stream, from *os.File) {
	defer from.Close()
	_, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = from.SetReadDeadline(time.Time{})
		drain(to, from)
	}
	_ = to.Close()
	s.outputs.Done()
	_, _ = io.Copy(io.Discard, from)
}

func drain(to io.Writer, from *os.File) {
	const largestPipe = 1 << 20
	raw, err := from.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		buffer := make([]byte, 16<<10)
		for total := 0; total < largestPipe; {
			n, _ := unix.Read(int(fd), buffer)
			if n <= 0 {
				return
			}
			_, _ = to.Write(buffer[:n])
			total += n
		}
	})
}

// finish flushes the outputs, and returns how much input the command has read.
func (s *stdio) finish() int64 {
	for _, output := range s.ours[1:] {
		_ = output.SetReadDeadline(time.Now())
	}
	_ = s.input.SetReadDeadline(time.Now())
	_ = s.ours[0].SetWriteDeadline(time.Now())
	written := <-s.inputWritten
	s.outputs.Wait()
	unread, _ := unix.IoctlGetInt(int(s.theirs[0].Fd()), getUnread)
	_ = s.theirs[0].Close()
	_ = s.theirs[1].Close()
	return written - int64(unread)
}

func (s *stdio) close() {
	for i := range s.ours {
		_ = s.ours[i].Close()
		_ = s.theirs[i].Close()
	}
}
