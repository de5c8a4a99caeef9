package integration

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"agentbox/integration/rig"
	"agentbox/launcher/record"
	"agentbox/launcher/report"
)

// interruptedWork leaves an edit and something to hold, and waits.
const interruptedWork = "echo edit >edited; echo evil >.envrc; echo up; sleep 600"

// expectNothingLostOrLeft is what every fault must end in.
func expectNothingLostOrLeft(t *testing.T, m *rig.Machine, r report.Report) {
	t.Helper()
	if !r.Settled || r.Files.Changed() != 1 || r.Findings.Held != 1 || m.Read("edited") != "edit\n" || m.Exists(".envrc") {
		t.Errorf("settled %v, files %+v", r.Settled, r.Files)
	}
	rig.WaitUntil(t, "the run's processes to end", func() bool { return len(rig.Running(r.Run)) == 0 })
}

func TestAKilledLauncherStillReports(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	run := m.BoxSh("getent hosts other.test; "+interruptedWork, "--report", "r.json").Start()
	run.Stdout.WaitFor("up")
	m.Agentbox("report", "--fail-on", "flagged").Run().ExpectStatus(125).ExpectStdoutLines("Still running")
	run.Signal(syscall.SIGKILL)
	rig.WaitUntil(t, "the report, with no other command", func() bool { return m.Exists("r.json") })
	r := expectReport(t, m, "r.json", record.Failed, 125)
	if expectNothingLostOrLeft(t, m, r); r.Findings.Blocked != 1 || r.Files.Added != 1 {
		t.Errorf("network %+v, files %+v", r.Network, r.Files)
	}
}

func TestAKilledLauncherIsNotSettledByAProgramOfTheBoxs(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Sh("mkdir tools; cp " + rig.Binary() + " tools/agentbox").OK()
	run := m.Command(m.Path("tools/agentbox"), "run", "--report", "r.json", "sh", "-c",
		`printf '#!/bin/sh\n' >new; chmod +x new; mv tools old; mkdir -p tools; mv new tools/agentbox; cat new >tools/agentbox; echo up; sleep 600`).Start()
	run.Stdout.WaitFor("up")
	m.Command("cmp", rig.Binary(), "tools/agentbox").OK()
	run.Signal(syscall.SIGKILL)
	rig.WaitUntil(t, "the report", func() bool { return m.Exists("r.json") })
	expectReport(t, m, "r.json", record.Failed, 125)
	m.Command("cmp", rig.Binary(), "tools/agentbox").OK()
}

func TestARunThatIsCancelledWhileItIsPlannedStillReports(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	// Choosing an engine waits for this daemon.
	daemon := m.Host("daemon.test").TCP(2375, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	for _, detach := range []string{"--detach=false", "--detach"} {
		before := daemon.Contacts()
		run := m.Box(detach, "--image", "any", "--report", "r.json", "true").Env("DOCKER_HOST=tcp://daemon.test:2375").Start()
		rig.WaitUntil(t, "the call to the daemon", func() bool { return daemon.Contacts() > before })
		run.Signal(syscall.SIGTERM)
		run.Wait().ExpectStatus(143)
		expectReport(t, m, "r.json", record.Signalled, 143)
	}
}

func TestTheNextCommandSettlesARunThatTheMachineLost(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Root)
	// When process 1 of a namespace dies, so does every other: the launcher, its watcher and its box.
	machine := m.Command("unshare", "-pf", "--mount-proc", "--kill-child", "sh", "-c", `agentbox run --bypass --report r.json sh -c "$0"; exit`, interruptedWork).Start()
	machine.Stdout.WaitFor("up")
	id := listRuns(t, m)[0].ID
	machine.Signal(syscall.SIGKILL)
	machine.Wait()
	rig.WaitUntil(t, "the machine to stop", func() bool { return len(rig.Running(id)) == 0 })
	if m.Exists("r.json") {
		t.Fatal("something outlived the machine")
	}
	// After a restart, init's process id is somebody else's.
	stranger := m.Command("cat").Start()
	m.Sh("ln -sfn " + strconv.Itoa(stranger.Pid) + " ~/.local/state/agentbox/runs/" + id + "/init.pid").OK()

	m.Agentbox("ps").Run().ExpectStatus(0).ExpectAbsent(id)
	expectNothingLostOrLeft(t, m, expectReport(t, m, "r.json", record.Failed, 125))
	stranger.Send("still here\n")
	stranger.Stdout.WaitFor("still here")
}

func TestARunThatFillsItsDiskStillReports(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	smallDisk(t, m, "~/.local/state")
	const work = "echo edit >edited; echo evil >.envrc; cat /dev/zero >~/filler; seq 10000; exit 7"
	m.BoxSh(work, "--bypass", "--report", m.Path("~/.local/state/r.json")).Run().ExpectStatus(7).ExpectStdoutLines("10000")
	if r := expectReport(t, m, "~/.local/state/r.json", record.Exited, 7); !r.Settled || r.Findings.Held != 1 || m.Read("edited") != "edit\n" {
		t.Errorf("settled %v, files %+v", r.Settled, r.Files)
	}
	m.Sh("rm ~/.local/state/agentbox/projects/*/home/filler; agentbox apply --yes; cat .envrc").Run().ExpectStdoutLines("evil\n")
	if hit := expectEnd(t, m, record.Exited, "").LimitsHit; !slices.Contains(hit, "log") {
		t.Errorf("the report does not say that output was not kept: %v", hit)
	}
}

func TestWorkThatAFullDiskHeldUpArrivesLater(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	fill, free := smallDisk(t, m, m.Project)
	run := m.BoxSh("echo up; read _; head -c 300000 /dev/urandom >big", "--bypass", "--report", m.Path("~/r.json")).Start()
	run.Stdout.WaitFor("up")
	fill()
	run.Send("\n")
	run.Wait().ExpectStatus(125)
	if expectReport(t, m, "~/r.json", record.Failed, 125).Settled {
		t.Error("the report says that the run is settled")
	}
	m.Agentbox("ps").Run().ExpectStdoutContains("unknown")
	free()
	m.Agentbox("report").Run().ExpectStdoutLines("Files: 1 added", "  error       a later command has finished the job").ExpectAbsent("remove the cause")
}

func TestAClosedOutputEndsInATrueReport(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Sh("agentbox run --bypass --report r.json sh -c 'echo edit >edited; echo evil >.envrc; exec yes' 2>&1 | head -n 3").Run().ExpectStdoutLines("y\n")
	expectNothingLostOrLeft(t, m, expectReport(t, m, "r.json", record.Signalled, 128+int(syscall.SIGPIPE)))
}

func TestAStalledReaderDoesNotHoldUpTheEnd(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]string{"timeout": "--timeout 5s", "SIGTERM": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t)
			// The command itself holds the pipe open, and nothing ever reads it.
			run := m.Sh(`mkfifo ~/pipe; exec agentbox run --bypass --report r.json ` + flags +
				` sh -c 'echo edit >edited; echo evil >.envrc; head -c 70000 /dev/zero; echo up >&2; exec yes' 1<>~/pipe`).Start()
			outcome, status := record.TimedOut, 124
			if run.Stderr.WaitFor("up"); flags == "" {
				outcome, status = record.Signalled, 143
				run.Signal(syscall.SIGTERM)
			}
			run.Wait().ExpectStatus(status)
			expectNothingLostOrLeft(t, m, expectReport(t, m, "r.json", outcome, status))
		})
	}
}

func TestADamagedRecordDoesNotPassForACleanRun(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.BoxSh("touch Makefile", "--bypass").OK()
	m.Agentbox("ps", "--all").Run().ExpectStdoutContains("1 flagged")
	m.Sh("truncate -cs 0 ~/.local/state/agentbox/runs/*/workspace-summary.json").OK()
	m.Agentbox("ps", "--all").Run().ExpectStdoutContains("unknown")
	m.Agentbox("report", "--fail-on", "flagged").Run().ExpectStatus(125)
}

func TestEachFaultOfTheEngineHasItsOwnMessage(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	socket := m.Dir + "/docker.sock"
	start := func() rig.Result {
		return m.Box("--engine", "docker", "--image", "any", "true").Env("DOCKER_HOST=unix://" + socket).Run()
	}
	start().ExpectRefusal("not installed or not running")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	rig.Check(t, err)
	listener.SetUnlinkOnClose(false)
	rig.Check(t, errors.Join(listener.Close(), os.Chmod(socket, 0o600)))
	start().ExpectRefusal("permission to use Docker's socket").ExpectAbsent("image")
	rig.Check(t, os.Chmod(socket, 0o666))
	start().ExpectRefusal("no Docker daemon answers").ExpectAbsent("image")
}

// ownDaemon gives the machine a Docker daemon that no other test uses. start returns the way to stop it.
func ownDaemon(t *testing.T, m *rig.Machine) (start func() (stop func())) {
	dir, err := os.MkdirTemp("/run", "daemon")
	rig.Check(t, err)
	rig.Check(t, os.Chmod(dir, 0o755))
	rig.Check(t, os.WriteFile(dir+"/config", []byte("{}"), 0o644))
	m.Env["DOCKER_HOST"] = "unix://" + dir + "/sock"
	return func() func() {
		daemon := exec.Command(rig.Program(t, "dockerd"), "--config-file", dir+"/config", "--data-root", dir+"/data", "--exec-root", dir+"/exec", "--pidfile", dir+"/pid",
			"--host", m.Env["DOCKER_HOST"], "--group", strconv.Itoa(int(m.Caller)), "--storage-driver", "vfs", "--exec-opt", "native.cgroupdriver=cgroupfs",
			"--bridge", "none", "--iptables=false", "--ip-forward=false", "--ip-masq=false")
		daemon.Env = []string{"PATH=" + os.Getenv("PATH")}
		rig.Check(t, daemon.Start())
		stop := func() {
			_ = daemon.Process.Signal(syscall.SIGTERM)
			_ = daemon.Wait()
		}
		t.Cleanup(stop)
		rig.WaitUntil(t, "the daemon", func() bool { return m.Exists(dir+"/sock") && m.Command("docker", "version").Run().Status == 0 })
		return stop
	}
}

func TestADaemonThatRestartsEndsTheRunInATrueReport(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	start := ownDaemon(t, m)
	stop := start()
	m.Command("docker", "import", "--change", "ENV PATH=/bin", rig.Cache("images", "busybox.tar"), "busybox:own").OK()
	run := m.Agentbox("run", "--engine", "docker", "--image", "busybox:own", "--bypass", "--report", "r.json", "sh", "-c", "trap 'exit 0' TERM; "+interruptedWork+" & wait").Start()
	run.Stdout.WaitFor("up")
	stop()
	start()
	run.Wait().ExpectStatus(125)
	r := expectReport(t, m, "r.json", record.Failed, 125)
	if expectNothingLostOrLeft(t, m, r); !strings.Contains(r.Error, "docker engine") {
		t.Errorf("the error is %q", r.Error)
	}
	rig.WaitUntil(t, "the container to go", func() bool { return m.Command("docker", "ps", "-aq").OK() == "" })
}
