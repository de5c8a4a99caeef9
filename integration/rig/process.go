package rig

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
)

// A Process is a running command, in a session of its own. It is killed when the test ends.
type Process struct {
	Pid            int
	Stdin          *os.File // under StartTerminal, the terminal's master side
	Stdout, Stderr *Output  // under StartTerminal, Stdout has both

	cmd     *Cmd
	process *os.Process
	status  int
	exited  chan struct{}
	done    chan struct{} // exited, and its output is read
}

// Start starts the command with pipes. Its input stays open until the test closes it.
func (c *Cmd) Start() *Process {
	c.m.t.Helper()
	stdin, input := c.pipe()
	output, stdout := c.pipe()
	errors, stderr := c.pipe()
	c.m.t.Cleanup(func() { input.Close() })
	return c.start(&Process{Stdin: input}, []*os.File{stdin, stdout, stderr}, output, errors)
}

// StartTerminal starts the command on a new terminal of 24 rows and 80 columns.
func (c *Cmd) StartTerminal() *Process {
	t := c.m.t
	t.Helper()
	master, terminal, err := pty.Open()
	Check(t, err)
	t.Cleanup(func() { master.Close() })
	Check(t, terminal.Chown(int(c.m.Caller), -1))
	c.env["TERM"] = cmp.Or(c.env["TERM"], "xterm-256color")
	process := &Process{Stdin: master, cmd: c}
	process.Resize(24, 80)
	// The master stays open after the command ends, so that its modes can be inspected.
	return c.start(process, []*os.File{terminal}, io.NopCloser(master), io.NopCloser(strings.NewReader("")))
}

// pipe belongs to the caller, who could not open /dev/stdout otherwise.
func (c *Cmd) pipe() (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	Check(c.m.t, err)
	Check(c.m.t, reader.Chown(int(c.m.Caller), int(c.m.Caller)))
	return reader, writer
}

// start gives away streams: three pipes, or one terminal.
func (c *Cmd) start(p *Process, streams []*os.File, stdout, stderr io.ReadCloser) *Process {
	c.m.t.Helper()
	id := uint32(c.m.Caller)
	cmd := &exec.Cmd{
		Path: c.program(), Args: c.args, Dir: c.dir, Env: []string{},
		Stdin: streams[0], Stdout: streams[1%len(streams)], Stderr: streams[2%len(streams)],
		SysProcAttr: &syscall.SysProcAttr{
			Setsid:     true,
			Setctty:    len(streams) == 1,
			Credential: &syscall.Credential{Uid: id, Gid: id, Groups: c.m.Groups},
		},
	}
	for name, value := range c.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	slices.Sort(cmd.Env)
	err := c.m.mounts.do(cmd.Start)
	for _, stream := range streams {
		stream.Close()
	}
	Check(c.m.t, err)

	p.cmd, p.process, p.Pid = c, cmd.Process, cmd.Process.Pid
	p.Stdout, p.Stderr = &Output{process: p}, &Output{process: p}
	p.exited, p.done = make(chan struct{}), make(chan struct{})
	go p.collect(cmd, stdout, stderr)
	c.m.t.Cleanup(func() {
		_ = p.process.Kill() // usually it has ended
		<-p.exited
	})
	return p
}

func (c *Cmd) program() string {
	c.m.t.Helper()
	name := c.args[0]
	if strings.Contains(name, "/") {
		return name
	}
	for _, dir := range filepath.SplitList(c.env["PATH"]) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path
		}
	}
	Need(c.m.t, fmt.Errorf("%s is not on the caller's PATH", name), "install it; on Debian, run .ci/install as root")
	return ""
}

func (p *Process) collect(cmd *exec.Cmd, stdout, stderr io.ReadCloser) {
	var readers sync.WaitGroup
	readers.Go(func() { p.Stdout.fill(stdout) })
	readers.Go(func() { p.Stderr.fill(stderr) })
	_ = cmd.Wait()
	p.status = statusOf(cmd.ProcessState.Sys().(syscall.WaitStatus))
	close(p.exited)
	readers.Wait()
	close(p.done)
}

// Send writes text to the input; on a terminal, it types it.
func (p *Process) Send(text string) {
	p.cmd.m.t.Helper()
	_, err := p.Stdin.WriteString(text)
	Check(p.cmd.m.t, err)
}

// Signal signals the process alone, not its group.
func (p *Process) Signal(signal syscall.Signal) {
	p.cmd.m.t.Helper()
	Check(p.cmd.m.t, p.process.Signal(signal))
}

// Resize changes the size of the terminal.
func (p *Process) Resize(rows, columns uint16) {
	p.cmd.m.t.Helper()
	Check(p.cmd.m.t, pty.Setsize(p.Stdin, &pty.Winsize{Rows: rows, Cols: columns}))
}

// Wait waits until the process has ended and nothing holds its output open, as a pipeline does.
func (p *Process) Wait() Result {
	p.cmd.m.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.fail("the command to end and close its output")
	}
	result := p.result()
	if strings.Contains(result.Stdout+result.Stderr, "WARNING: DATA RACE") { // the status tells only where it would be 0
		p.cmd.m.t.Error(result)
	}
	return result
}

// result has the status -1 while the process runs.
func (p *Process) result() Result {
	result := Result{Stdout: p.Stdout.String(), Stderr: p.Stderr.String(), Status: -1, t: p.cmd.m.t, args: p.cmd.args}
	if isClosed(p.exited) {
		result.Status = p.status
	}
	return result
}

func (p *Process) fail(awaited string) {
	p.cmd.m.t.Helper()
	p.cmd.m.t.Fatalf("gave up waiting for %s\n%s", awaited, p.result())
}

func statusOf(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
