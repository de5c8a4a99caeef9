package rig

import (
	"io"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

// script is the state of one transcript on one machine.
type script struct {
	machine   *Machine
	processes map[string]*Process // by the name given to start
}

type scriptCommand = func(ts *testscript.TestScript, negated bool, args []string)

func (s *script) commands() map[string]scriptCommand {
	commands := map[string]scriptCommand{
		"status":       withUsage("status CODE COMMAND...", s.expectStatus),
		"start":        withUsage("start NAME COMMAND...", s.startProcess),
		"send":         withUsage("send NAME LINE", s.sendLine),
		"signal":       withUsage("signal NAME SIGNAL", s.sendSignal),
		"await-stdout": withUsage("await-stdout NAME TEXT", func(ts *testscript.TestScript, args []string) { s.findProcess(ts, args[0]).Stdout.WaitFor(args[1]) }),
		"await-stderr": withUsage("await-stderr NAME TEXT", func(ts *testscript.TestScript, args []string) { s.findProcess(ts, args[0]).Stderr.WaitFor(args[1]) }),
		"await-file":   withUsage("await-file PATH", s.waitForFile),
		"export":       withUsage("export NAME=VALUE", s.exportVariable),
		"capture":      withUsage("capture NAME", captureStdout),
		"git-init":     withUsage("git-init", func(*testscript.TestScript, []string) { s.machine.InitGit() }),
	}
	for _, name := range []string{"agentbox", "box", "git", "sh", "run", "await"} {
		commands[name] = func(ts *testscript.TestScript, negated bool, args []string) {
			if status := s.runCommand(ts, append([]string{name}, args...)); (status != 0) != negated {
				ts.Fatalf("unexpected exit status %d", status)
			}
		}
	}
	return commands
}

// withUsage rejects negation, and an argument count that usage does not allow.
func withUsage(usage string, run func(*testscript.TestScript, []string)) scriptCommand {
	argCount, variadic := len(strings.Fields(usage))-1, strings.HasSuffix(usage, "...")
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < argCount || len(args) > argCount && !variadic {
			ts.Fatalf("usage: %s", usage)
		}
		run(ts, args)
	}
}

func (s *script) newCommand(ts *testscript.TestScript, words []string) *Cmd {
	var cmd *Cmd
	switch name, args := words[0], words[1:]; {
	case name == "agentbox" || name == "git":
		cmd = s.machine.Command(name, args...)
	case name == "box":
		cmd = s.machine.Box(args...)
	case name == "sh" && len(args) == 1:
		cmd = s.machine.Sh(args[0])
	case name == "run" && len(args) > 0:
		cmd = s.machine.Command(args[0], args[1:]...)
	default:
		ts.Fatalf("expected agentbox ARGS, box ARGS, git ARGS, sh SCRIPT or run PROGRAM ARGS, got %q", words)
	}
	return cmd.In(ts.MkAbs("."))
}

// runCommand runs a command to its end, or awaits a started one, and keeps its output for stdout, stderr and cmp.
func (s *script) runCommand(ts *testscript.TestScript, words []string) (status int) {
	var result Result
	if words[0] == "await" && len(words) == 2 {
		result = s.findProcess(ts, words[1]).Wait()
		delete(s.processes, words[1])
	} else {
		result = s.newCommand(ts, words).Run()
	}
	_, _ = io.WriteString(ts.Stdout(), result.Stdout) // both are in-memory buffers
	_, _ = io.WriteString(ts.Stderr(), result.Stderr)
	return result.Status
}

func (s *script) expectStatus(ts *testscript.TestScript, args []string) {
	expected, err := strconv.Atoi(args[0])
	ts.Check(err)
	if status := s.runCommand(ts, args[1:]); status != expected {
		ts.Fatalf("exit status %d, expected %d", status, expected)
	}
}

func (s *script) startProcess(ts *testscript.TestScript, args []string) {
	if s.processes[args[0]] != nil {
		ts.Fatalf("process %s is already started", args[0])
	}
	s.processes[args[0]] = s.newCommand(ts, args[1:]).Start()
}

func (s *script) findProcess(ts *testscript.TestScript, name string) *Process {
	if s.processes[name] == nil {
		ts.Fatalf("no started process is named %s", name)
	}
	return s.processes[name]
}

func (s *script) sendLine(ts *testscript.TestScript, args []string) {
	s.findProcess(ts, args[0]).Send(args[1] + "\n")
}

func (s *script) sendSignal(ts *testscript.TestScript, args []string) {
	signal := unix.SignalNum("SIG" + args[1])
	if signal == 0 {
		ts.Fatalf("unknown signal %s; expected a name such as TERM", args[1])
	}
	s.findProcess(ts, args[0]).Signal(signal)
}

func (s *script) waitForFile(ts *testscript.TestScript, args []string) {
	if path := ts.MkAbs(args[0]); !poll(func() bool { return s.machine.Exists(path) }) {
		ts.Fatalf("timed out waiting for %s", path)
	}
}

func (s *script) exportVariable(ts *testscript.TestScript, args []string) {
	name, value, found := strings.Cut(args[0], "=")
	if !found {
		ts.Fatalf("usage: export NAME=VALUE")
	}
	s.machine.Env[name] = value
	ts.Setenv(name, value)
}

func captureStdout(ts *testscript.TestScript, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}
