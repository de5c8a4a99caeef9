// Package console joins the caller's standard streams, terminal and signals to
// a command in a box, so that it behaves as if it ran right here. The caller's
// terminal is always put back as it was.
package console

import (
	"context"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"agentbox/launcher/inside/link"
	"agentbox/launcher/message"
)

// Console is the caller's side of a command's standard streams.
type Console struct {
	In, Out, Err *os.File
	// Filter, if set, stands between the command's output 1 or 2 and the caller's.
	Filter func(number int, caller io.Writer) io.Writer
}

// Standard is this process's own Console.
func Standard() Console { return Console{In: os.Stdin, Out: os.Stdout, Err: os.Stderr} }

// Interactive reports whether a person can type to the command.
func (c Console) Interactive() bool {
	return isTerminal(c.In) && isTerminal(c.Out) && inForeground(c.In)
}

// Describe asks for standard streams of the same kinds as the caller's.
func (c Console) Describe(command *link.Command) {
	if isTerminal(c.Out) {
		command.Terminal = sizeOf(c.Out)
		command.TerminalInput = c.Interactive()
	}
	out, outErr := c.Out.Stat()
	diagnostics, errErr := c.Err.Stat()
	command.OneOutput = outErr == nil && errErr == nil && os.SameFile(out, diagnostics)
}

// Signals catches the signals that are meant for the command. Call it before
// there is anything to clean up.
func (c Console) Signals() chan os.Signal {
	signals := make(chan os.Signal, 16)
	// With SIGPIPE caught, a closed output is an error that can be passed on.
	wanted := []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGPIPE}
	if !signal.Ignored(syscall.SIGHUP) { // nohup
		wanted = append(wanted, syscall.SIGHUP)
	}
	signal.Notify(signals, wanted...)
	return signals
}

type session struct {
	Console
	process *link.Process
	// cooked is the terminal's own state, while it is raw.
	cooked *term.State
	// tell notes that the run was told to end.
	tell func()
}

// Attach relays until the process has ended and all its output is delivered.
// After ctx has ended, or SIGTERM or SIGHUP has come, a stalled reader is not waited for.
func (c Console) Attach(ctx context.Context, process *link.Process, command link.Command, signals chan os.Signal) (link.Event, error) {
	told, tell := context.WithCancel(ctx)
	defer tell()
	s := &session{Console: c, process: process, tell: tell}
	if command.Terminal != nil {
		signal.Notify(signals, syscall.SIGWINCH)
		process.Send(link.Control{Resize: sizeOf(c.Out)})
	}
	if command.TerminalInput {
		s.makeRaw()
		defer s.restore()
	} else {
		signal.Notify(signals, syscall.SIGTSTP)
	}
	input, err := relayInput(process.Stdin, c.In)
	if err != nil {
		return link.Event{}, err
	}
	var outputs sync.WaitGroup
	out, diagnostics := &output{to: message.ForCI(c.Out), told: told.Done()}, &output{to: message.ForCI(c.Err), told: told.Done()}
	outputs.Go(func() { s.relayOutput(1, out, process.Stdout) })
	outputs.Go(func() { s.relayOutput(2, diagnostics, process.Stderr) })

	end, err := s.wait(signals)
	input.stop(end.InputRead)
	outputs.Wait()
	if err == nil && end.Status() == 0 && (out.dropped || diagnostics.dropped) {
		err = errUnread
	}
	return end, err
}

func (s *session) wait(signals <-chan os.Signal) (link.Event, error) {
	var end link.Event
	var err error
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for end, err = s.process.Next(); err == nil && end.Stopped; end, err = s.process.Next() {
			stopped <- struct{}{}
		}
	}()
	asked := false
	for {
		select {
		case received := <-signals:
			asked = asked || received == syscall.SIGTSTP
			s.forward(received)
		case _, running := <-stopped:
			if !running {
				return end, err
			}
			// With nobody to type fg, a box must not be able to stop its own supervisor.
			if asked || s.cooked != nil {
				s.suspend()
			}
			asked = false
		}
	}
}

func (s *session) forward(received os.Signal) {
	switch sig, _ := received.(syscall.Signal); sig {
	case syscall.SIGPIPE:
	case syscall.SIGWINCH:
		s.process.Send(link.Control{Resize: sizeOf(s.Out)})
	case syscall.SIGTERM, syscall.SIGHUP:
		s.tell()
		s.process.Signal(sig)
	default:
		s.process.Signal(sig)
	}
}

// suspend stops the launcher as a job of the caller's shell, and returns after fg or bg.
func (s *session) suspend() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	s.process.Signal(syscall.SIGSTOP)
	raw := s.cooked != nil
	if raw {
		s.restore()
		_ = syscall.Kill(0, syscall.SIGTSTP)
	} else {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // SIGTSTP is caught
	}
	select {
	case <-continued:
	case <-time.After(250 * time.Millisecond): // without a job-control shell, SIGTSTP does nothing
	}
	if raw {
		s.makeRaw()
		s.forward(syscall.SIGWINCH)
	}
	s.process.Signal(syscall.SIGCONT)
}

func (s *session) relayOutput(number int, to io.Writer, from io.Reader) {
	if s.Filter != nil {
		to = s.Filter(number, to)
	}
	if _, err := io.Copy(to, from); err != nil {
		s.process.Send(link.Control{Hangup: number})
		_, _ = io.Copy(io.Discard, from)
	}
}

func (s *session) makeRaw() { s.cooked, _ = term.MakeRaw(int(s.In.Fd())) }

func (s *session) restore() {
	if s.cooked != nil {
		_ = term.Restore(int(s.In.Fd()), s.cooked)
		s.cooked = nil
	}
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// inForeground is false for a job started with &, which must leave the terminal alone.
func inForeground(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err != nil || group == syscall.Getpgrp()
}

func sizeOf(terminal *os.File) *link.Size {
	size, err := unix.IoctlGetWinsize(int(terminal.Fd()), unix.TIOCGWINSZ)
	if err != nil {
		return &link.Size{}
	}
	return &link.Size{Rows: size.Row, Cols: size.Col, X: size.Xpixel, Y: size.Ypixel}
}
