package rig

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
)

// A Cmd is a command that a machine's caller is about to run.
type Cmd struct {
	m    *Machine
	args []string
	dir  string
	env  map[string]string
}

// Command is any program, outside the box. Its name is looked up on the caller's PATH.
func (m *Machine) Command(name string, args ...string) *Cmd {
	return &Cmd{m: m, args: append([]string{name}, args...), dir: m.Project, env: maps.Clone(m.Env)}
}

// Sh is a shell script outside the box. The binary under test is on its PATH.
func (m *Machine) Sh(script string) *Cmd { return m.Command("/bin/sh", "-c", script) }

// Agentbox is `agentbox ARGS`.
func (m *Machine) Agentbox(args ...string) *Cmd { return m.Command(Binary(), args...) }

// Box is `agentbox run ARGS` on the machine's engine.
func (m *Machine) Box(args ...string) *Cmd {
	return m.Agentbox(slices.Concat([]string{"run"}, m.EngineFlags(), args)...)
}

// BoxSh is `agentbox run FLAGS -- sh -c SCRIPT` on the machine's engine.
func (m *Machine) BoxSh(script string, flags ...string) *Cmd {
	return m.Box(slices.Concat(flags, []string{"--", "sh", "-c", script})...)
}

// EngineFlags choose the machine's engine and image. Native needs none: it is the default.
func (m *Machine) EngineFlags() []string {
	if m.Engine == Native {
		return slices.Clone(m.Flags)
	}
	return append([]string{"--engine", string(m.Engine), "--image", m.Image}, m.Flags...)
}

// Env adds variables, each written NAME=VALUE.
func (c *Cmd) Env(variables ...string) *Cmd {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		c.env[name] = value
	}
	return c
}

// In sets the folder where the command starts. See Machine.Path.
func (c *Cmd) In(dir string) *Cmd {
	c.dir = c.m.Path(dir)
	return c
}

// Run runs the command to its end, with empty input.
func (c *Cmd) Run() Result {
	c.m.t.Helper()
	return c.Feed("")
}

// Feed runs the command to its end, with the given input.
func (c *Cmd) Feed(input string) Result {
	c.m.t.Helper()
	process := c.Start()
	go func() {
		_, _ = io.WriteString(process.Stdin, input) // the command need not read it
		process.Stdin.Close()
	}()
	return process.Wait()
}

// OK runs a command that must succeed, and returns its output without surrounding space.
func (c *Cmd) OK() string {
	c.m.t.Helper()
	return strings.TrimSpace(c.Run().ExpectStatus(0).Stdout)
}

// A Result is what a command did. Its Want and Expect methods end the test on a mismatch.
type Result struct {
	Stdout, Stderr string
	Status         int // 128+N after signal N

	t    testing.TB
	args []string
}

func (r Result) String() string {
	return fmt.Sprintf("command: %q\nstatus: %d\nstdout:\n%s\nstderr:\n%s", r.args, r.Status, tail(r.Stdout), tail(r.Stderr))
}

// ExpectStatus wants that exit status.
func (r Result) ExpectStatus(status int) Result {
	r.t.Helper()
	return r.want(r.Status == status, "status %d", status)
}

// ExpectFailure wants any exit status but 0.
func (r Result) ExpectFailure() Result {
	r.t.Helper()
	return r.want(r.Status != 0, "a failure")
}

// ExpectRefusal wants status 125, no output, and a message with each of the texts and a fix.
func (r Result) ExpectRefusal(texts ...string) Result {
	r.t.Helper()
	return r.ExpectStatus(125).want(r.Stdout == "", "nothing on stdout").ExpectStderr(texts...).ExpectStderr("fix:")
}

// ExpectStdoutLines expects each text to be a whole line of stdout, or several consecutive lines.
// A terminal's CRLF counts as a newline, and the last line needs none.
func (r Result) ExpectStdoutLines(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		r.want(containsLines(r.Stdout, text), "%q as whole lines on stdout", text)
	}
	return r
}

func containsLines(output, lines string) bool {
	delimit := func(text string) string {
		return "\n" + strings.TrimSuffix(strings.ReplaceAll(text, "\r\n", "\n"), "\n") + "\n"
	}
	return output != "" && strings.Contains(delimit(output), delimit(lines))
}

// ExpectStdoutContains expects each text as a substring of stdout. Use it only where
// the rest of the line varies: "ok" is also a substring of "broken".
func (r Result) ExpectStdoutContains(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		r.want(strings.Contains(r.Stdout, text), "%q on stdout", text)
	}
	return r
}

// ExpectStderr wants each of the texts somewhere on stderr.
func (r Result) ExpectStderr(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		r.want(strings.Contains(r.Stderr, text), "%q on stderr", text)
	}
	return r
}

// ExpectAbsent wants none of the texts on either stream.
func (r Result) ExpectAbsent(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		r.want(!strings.Contains(r.Stdout, text) && !strings.Contains(r.Stderr, text), "no %q in the output", text)
	}
	return r
}

func (r Result) want(ok bool, format string, args ...any) Result {
	r.t.Helper()
	if !ok {
		r.t.Fatalf("want %s\n%s", fmt.Sprintf(format, args...), r)
	}
	return r
}

// tail keeps a failure's report readable when a command printed a lot.
func tail(text string) string {
	const limit = 16 << 10
	if len(text) <= limit {
		return text
	}
	return "[...]" + text[len(text)-limit:]
}
