package launcher

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"agentbox/launcher/console"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/message"
	"agentbox/launcher/record"
	"agentbox/launcher/report"
)

// detachedVariable tells the second agentbox of a detached run that it is that one, and what its command gets.
const (
	detachedVariable = "_AGENTBOX_DETACHED"
	withTerminal     = "terminal"
	withPipes        = "pipes"
)

// takeDetached reads the variable, and keeps it from whatever this process starts.
func takeDetached() string {
	defer func() { _ = os.Unsetenv(detachedVariable) }()
	return os.Getenv(detachedVariable)
}

// detach leaves the report to the second agentbox, unless that never got to speak.
func (r *run) detach() (int, error) {
	if path, _ := filepath.Abs(r.Report); r.Report != "" && report.File(path).IsStream() {
		return Refuse(r.Options, message.WithFix(fmt.Errorf("a detached run cannot write its report to %s", r.Report), "give --report a file"))
	}
	status, err := relaunch(r.Options)
	if err != nil {
		return Refuse(r.Options, err)
	}
	return status, nil
}

// relaunch repeats this command line in a session of its own, and returns once
// the command has started there, or with the status of its refusal.
func relaunch(options Options) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return record.StatusRefused, err
	}
	gets := withPipes
	if options.Prompt == "" && options.Console.Interactive() {
		gets = withTerminal
	}
	said, saying, err := os.Pipe()
	if err != nil {
		return record.StatusRefused, err
	}
	launcher := exec.Command(self, os.Args[1:]...)
	launcher.Env = append(os.Environ(), detachedVariable+"="+gets)
	launcher.Stderr, launcher.SysProcAttr = saying, &syscall.SysProcAttr{Setsid: true}
	signals := options.Console.Signals()
	printed, err := launcher.StdoutPipe()
	if err == nil {
		err = launcher.Start()
	}
	if err = errors.Join(err, saying.Close()); err != nil {
		return record.StatusRefused, err
	}
	// Ctrl-C does not reach the other session, which would start the command after the caller had given up.
	go func() {
		for received := range signals {
			if received != syscall.SIGPIPE {
				_ = launcher.Process.Signal(received)
			}
		}
	}()
	if _, err := io.Copy(options.Console.Err, said); err != nil {
		_, _ = io.Copy(io.Discard, said)
	}
	if id, _ := io.ReadAll(printed); len(id) > 0 {
		_, _ = options.Console.Out.Write(id) // The run goes on in any case, and ps lists it.
		return 0, nil
	}
	if err := launcher.Wait(); launcher.ProcessState.ExitCode() < 0 {
		return record.StatusRefused, err
	}
	return launcher.ProcessState.ExitCode(), nil
}

// detachedConsole stands in for the caller's. The output goes only to the run's
// log, and `agentbox attach` types into the terminal, if there is one.
func (r *run) detachedConsole() (console.Console, error) {
	if r.detached == withPipes {
		null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
		return console.Console{In: null, Out: null, Err: r.Console.Err}, err
	}
	keyboard, terminal, err := pty.Open()
	if err != nil {
		return console.Console{}, err
	}
	r.control.HandleFunc("POST /terminal", func(w http.ResponseWriter, request *http.Request) {
		if _, err := io.Copy(keyboard, request.Body); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	r.control.HandleFunc("PUT /terminal", func(_ http.ResponseWriter, request *http.Request) {
		if size, err := link.Receive[link.Size](request.Body); err == nil && pty.Setsize(terminal, (*pty.Winsize)(&size)) == nil {
			_ = syscall.Kill(os.Getpid(), syscall.SIGWINCH)
		}
	})
	return console.Console{In: terminal, Out: terminal, Err: terminal}, pty.Setsize(terminal, &pty.Winsize{Rows: 24, Cols: 80})
}

// releaseCaller prints the run's id, and lets go of the pipes that the first agentbox waits on.
func (r *run) releaseCaller() error {
	messages, err := os.OpenFile(r.record.MessagesFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer messages.Close()
	fmt.Fprintln(r.Console.Out, r.record.ID)
	return errors.Join(unix.Dup2(int(messages.Fd()), int(r.Console.Out.Fd())), unix.Dup2(int(messages.Fd()), int(r.Console.Err.Fd())))
}
