package integration

import (
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"agentbox/integration/rig"
	"agentbox/launcher/record"
)

func TestContractDetachedRun(t *testing.T) {
	contract(t, func(t *testing.T, m *rig.Machine) {
		id := m.BoxSh(`echo early; echo mine >/tmp/note; echo ready >&2; until test -e /tmp/go; do sleep 0.05; done; echo late; exit 9`,
			"--detach", "--env", "GIVEN=yes").OK()
		if runs := listRuns(t, m); len(runs) != 1 || runs[0].ID != id || runs[0].Result != nil {
			t.Fatalf("run %s is listed as %+v", id, runs)
		}
		attached := m.Agentbox("attach", id).Start()
		attached.Stderr.WaitFor("ready")
		m.Agentbox("exec", id, "--", "sh", "-c", `cat - /tmp/note; echo $GIVEN $PWD; exit 3`).Feed("fed\n").
			ExpectStatus(3).ExpectStdoutLines("fed\nmine\nyes " + m.Project)
		m.Agentbox("exec", "no-such-command").Run().ExpectStatus(127)
		shell := m.Agentbox("exec").StartTerminal()
		shell.Send("stty size; touch /tmp/go\n")
		shell.Stdout.WaitFor("24 80")

		attached.Wait().ExpectStatus(9).ExpectStdoutLines("early\nlate\n")
		m.Agentbox("logs").Run().ExpectStdoutLines("early\nlate\n").ExpectStderr("ready")
		m.Agentbox("exec", "true").Run().ExpectRefusal("not running")
		if runs := listRuns(t, m); len(runs) != 0 {
			t.Errorf("still listed: %+v", runs)
		}
	})
}

func TestDetachedRunOutlivesItsTerminalAndTakesANewOne(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("app", "#!/bin/sh\nwhile read line; do echo \"got $line at $(stty size)\"; done\n")
	first := m.Sh("agentbox run --detach ./app; echo started; sleep 600").StartTerminal()
	first.Stdout.WaitFor("started")
	rig.Check(t, first.Stdin.Close())
	_ = syscall.Kill(-first.Pid, syscall.SIGHUP)

	second := m.Agentbox("attach").StartTerminal()
	second.Stdout.WaitFor("attached")
	second.Resize(50, 90)
	rig.WaitUntil(t, "the new size to arrive", func() bool {
		second.Send("one\r")
		second.Stdout.WaitFor("got one at ")
		return strings.HasPrefix(second.Stdout.WaitFor("\n"), "50 90")
	})
	second.Send("\x1d")
	second.Wait().ExpectStatus(0)

	third := m.Agentbox("attach").StartTerminal()
	third.Stdout.WaitFor("got one")
	third.Send("\x04")
	third.Wait().ExpectStatus(0)
	expectEnd(t, m, record.Exited, "")
}

func TestDetachReportsARefusal(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Box("--detach", "--writable", "missing", "true").Run().ExpectRefusal("missing")
	m.Box("--detach", "no-such-command").Run().ExpectStatus(127)
	m.Box("--detach", "--report", "/dev/stdout", "no-such-command").Run().ExpectStatus(125).ExpectStderr("give --report a file")
}

func TestAPausedBoxGoesOnWithAllItsOutput(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Docker)
	m.Image = rig.BusyboxImage
	id := m.BoxSh(`echo before; until test -e go; do sleep 0.05; done; echo after`, "--detach").OK()
	m.Command("docker", "pause", "agentbox-"+id).OK()
	m.Write("go", "")
	time.Sleep(2 * time.Second) // long enough for the launcher to ask something of the box
	m.Agentbox("ps").Run().ExpectStdoutContains("running")
	m.Command("docker", "unpause", "agentbox-"+id).OK()
	m.Agentbox("attach").Run().ExpectStatus(0).ExpectStdoutLines("before\nafter\n")
	expectEnd(t, m, record.Exited, "")
}

func TestStopAndACrashEachEndOneRunOnly(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		survivor := m.BoxSh(`trap 'echo tidied; exit' TERM; echo up; while :; do sleep 0.05; done`, "--detach").OK()
		victim := m.BoxSh("echo up; sleep 600", "--bypass").Start()
		victim.Stdout.WaitFor("up")
		victim.Signal(syscall.SIGKILL)
		m.Agentbox("attach").Run().ExpectStatus(125).ExpectStdoutLines("up")
		runs := listRuns(t, m, "--all")
		if len(runs) != 2 || runs[0].ID != survivor || runs[0].Result != nil || runs[1].Result.Outcome != record.Failed {
			t.Fatalf("runs: %+v", runs)
		}

		following := m.Agentbox("logs", "-f", survivor).Start()
		following.Stdout.WaitFor("up")
		m.Agentbox("stop", survivor).OK()
		following.Wait().ExpectStdoutLines("tidied").ExpectStderr("agentbox stop")
		m.Agentbox("report", survivor).Run().ExpectStdoutContains("Stopped on request").ExpectAbsent("error", "Needs a look")
		m.Agentbox("ps", "--all").Run().ExpectStdoutContains("stopped", "failed (125)")
	})
}

func TestLogsCannotActOnTheTerminal(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	const setClipboard = "\x1b]52;c;eA==\a"
	m.Box("--bypass", "printf", setClipboard).OK()
	m.Agentbox("logs").Run().ExpectStdoutLines(setClipboard)
	m.Agentbox("logs").StartTerminal().Wait().ExpectStdoutLines(`\x1b]52;c;eA==\a`).ExpectAbsent("\x1b")

	const conceal = `date +%N >changed; printf '\033[8m'`
	expectLegible := func(screen rig.Result) {
		t.Helper()
		if !regexp.MustCompile(`(?s)\x1b\[8m.*\x1b\[0m.*agentbox: files`).MatchString(screen.Stdout) {
			t.Errorf("the closing lines are concealed: %q", screen.Stdout)
		}
	}
	expectLegible(m.BoxSh(conceal, "--bypass").StartTerminal().Wait())
	m.BoxSh(conceal, "--detach").OK()
	expectLegible(m.Agentbox("logs", "-f").StartTerminal().Wait())
}

func TestCtrlCLeavesTheNetworkWorkingUnderLongPaths(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		long := m.Mkdir(m.Dir + "/" + strings.Repeat("longer-than-a-socket-path-", 6))
		m.Env["TMPDIR"], m.Env["XDG_STATE_HOME"] = m.Mkdir(long+"/tmp"), m.Mkdir(long+"/state")
		m.Host("docs.test").HTTP(rig.Text("reached"))
		run := m.BoxSh(`trap 'curl -s docs.test; exit' INT; echo up; while :; do sleep 0.05; done`, "--allow", "docs.test").StartTerminal()
		run.Stdout.WaitFor("up")
		m.Agentbox("exec", "true").OK()
		run.Send("\x03")
		run.Wait().ExpectStdoutContains("reached")
	})
}
