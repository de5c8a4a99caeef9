package integration

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"agentbox/integration/rig"
)

// On the host image init starts among the host's files, and its root is built around it.
func TestInitKeepsNothingOfTheHosts(t *testing.T) {
	t.Parallel()
	rig.EachCaller(t, func(t *testing.T, m *rig.Machine) {
		key := m.Write("~/.ssh/id_test", canary)
		run := m.Sh(`exec 7<~/.ssh/id_test; exec agentbox run sh -c 'ls /proc/1/root/ || ls /proc/1/cwd/ || ls /proc/1/fd/ || cat /proc/1/exe || echo closed; read go'`).
			Env("SECRET=" + canary).Start()
		if said := run.Stdout.WaitFor("closed"); said != "" {
			t.Errorf("the command reached into init: %.200q", said)
		}
		inits := rig.Running("__init socket " + listRuns(t, m)[0].ID)
		if len(inits) != 1 {
			t.Fatalf("the run has the inits %v", inits)
		}
		kept := func(pid int) (found []string) {
			process := fmt.Sprintf("/proc/%d/", pid)
			for _, path := range []string{"root" + key, "cwd/../../../../../../../.." + key} {
				if _, err := os.Stat(process + path); err == nil {
					found = append(found, path)
				}
			}
			if environ, _ := os.ReadFile(process + "environ"); strings.Contains(string(environ), canary) {
				found = append(found, "environ")
			}
			descriptors, _ := filepath.Glob(process + "fd/*")
			for _, descriptor := range descriptors {
				target, _ := os.Readlink(descriptor)
				if info, err := os.Stat(descriptor); target == key || err == nil && info.IsDir() && !strings.HasPrefix(target, "/proc") {
					found = append(found, target)
				}
			}
			const readOnly = 1 // the flag has another name on macOS
			if program := new(syscall.Statfs_t); syscall.Statfs(process+"exe", program) != nil || program.Flags&readOnly == 0 {
				found = append(found, "a writable mount of its program")
			}
			return found
		}
		if ofInit, ofLauncher := kept(inits[0]), kept(run.Pid); len(ofInit) > 0 || len(ofLauncher) < 4 {
			t.Errorf("init has %q, and the launcher, which has all of these, shows %q", ofInit, ofLauncher)
		}
		run.Send("\n")
		run.Wait().ExpectStatus(0)
	})
}

// Root lacks CAP_SYS_PTRACE in a container with --cap-add SYS_ADMIN.
func TestRootNeedsNoRightToTrace(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Root)
	m.Command("setpriv", "--bounding-set", "-sys_ptrace", "agentbox", "run", "--engine", "native", "touch", "made").OK()
	expectFile(t, m, "made", "")
}

func TestTheCallersSSHAgentStaysOutside(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		socket := m.Mkdir(m.Dir+"/ssh") + "/agent.1"
		agent, err := net.Listen("unix", socket)
		rig.Check(t, err)
		defer agent.Close()
		m.Env["SSH_AUTH_SOCK"] = socket
		look := `echo "variable <$SSH_AUTH_SOCK>"; test -S ` + socket + ` && echo found`
		m.Sh(look).Run().ExpectStdoutContains(socket, "found")
		m.BoxSh(look).Run().ExpectStdoutLines("variable <>").ExpectAbsent("found")
		m.BoxSh(look, "--readable", filepath.Dir(socket)).Run().ExpectRefusal("agent.1")
	})
}

// The gateway is part of the launcher.
func TestAStoppedGatewayLetsNothingOutAndABlockIsOneLine(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		docs, other := m.Host("docs.test").HTTP(rig.Text("plain")).HTTPS(rig.Text("page")), m.Host("other.test").HTTP(rig.Text("forbidden"))
		run := m.BoxSh(`echo up; until test -e stopped; do sleep 0.02; done
			curl -sm 1 http://`+other.Addr.String()+`; touch tried; read go
			curl -s 'http://other.test/[1-500]' >/dev/null; curl -s http://docs.test https://docs.test`, "--allow", "docs.test:443", "--shared", ".").Start() // The synchronizer stops with the launcher.
		run.Stdout.WaitFor("up")
		run.Signal(syscall.SIGSTOP)
		m.Write("stopped", "")
		rig.WaitUntil(t, "the attempt", func() bool { return m.Exists("tried") })
		run.Signal(syscall.SIGCONT)
		run.Send("\n")
		result := run.Wait().ExpectStatus(0).ExpectStdoutLines("page").ExpectAbsent("plain", "forbidden").ExpectStderr("blocked other.test (500 times)", "blocked docs.test (1 time)")
		if lines := strings.Count(result.Stderr, "blocked other.test"); lines != 1 {
			t.Errorf("the block took %d lines", lines)
		}
		expectContacts(t, other, 0)
		expectContacts(t, docs, 1)
		m.Agentbox("logs", "--network").Run().ExpectStdoutContains("blocked docs.test:80")
		m.Sh("curl -s http://docs.test http://" + other.Addr.String()).Run().ExpectStdoutLines("plainforbidden")
	})
}

// All of the run stops, as in a laptop's sleep.
func TestASuspendedRunGoesOnAndLosesNoOutput(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Host("docs.test").HTTP(rig.Text("page"))
	marker := uniqueSleep()
	id := m.BoxSh("seq 5000; until test -e resumed; do sleep 0.02; done; seq 5001 9999; curl -s http://docs.test # "+marker, "--detach", "--allow", "docs.test").OK()
	var processes []int
	rig.WaitUntil(t, "the launcher, init and the command", func() bool {
		processes = append(rig.Running(marker), rig.Running("__init socket "+id)...)
		return len(processes) >= 3
	})
	signalAll := func(signal syscall.Signal) {
		for _, pid := range processes {
			_ = syscall.Kill(pid, signal) // a subshell may have ended
		}
	}
	signalAll(syscall.SIGSTOP)
	m.Write("resumed", "")
	m.Sh("sleep 1.5").OK() // past the launcher's next look at the box
	signalAll(syscall.SIGCONT)
	expectSame(t, "the output", m.Agentbox("attach", id).Run().ExpectStatus(0).ExpectAbsent("clock").Stdout, m.Sh("seq 9999").OK()+"\npage")
}

func TestARunOfCodexCanBeUndoneWithoutAFlag(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("~/bin/codex", "#!/bin/sh\nrm notes\n")
	m.Env["PATH"], m.Env["OPENAI_API_KEY"] = m.Path("~/bin")+":"+m.Env["PATH"], modelKey
	m.Write("notes", "untracked")
	m.Box("--agent", "codex").OK()
	expectGone(t, m, "notes")
	m.Agentbox("undo").OK()
	expectFile(t, m, "notes", "untracked")
}

func TestGitLosesNothingOverAProtectedFile(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write(".envrc", "committed\n")
	m.InitGit()
	m.Write("README.md", "mine\n")
	m.BoxSh("echo box >.envrc; git stash").Run().ExpectStatus(0).ExpectAbsent("held")
	expectFile(t, m, ".envrc", "committed\n")
	expectSame(t, "the box's edit", m.Git("show", "stash:.envrc"), "box")
	expectSame(t, "the stash", m.Git("show", "stash:README.md"), "mine")
}

func TestASecondRunDownloadsNothingAgain(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Env["PATH"] += ":" + filepath.Dir(rig.Program(t, "go"))
	proxy := m.Host("proxy.golang.org").HTTPS(serveFiles(map[string]string{"/example.com/thing/@v/v1.2.3.mod": "module example.com/thing\n"}))
	m.Write("go.mod", "module project\ngo 1.16\nrequire example.com/thing v1.2.3\n")
	for range 2 {
		m.BoxSh("GONOSUMDB=example.com go mod graph").Run().ExpectStdoutLines("project example.com/thing@v1.2.3")
		if asked := len(proxy.Requests()); asked != 1 {
			t.Fatalf("the proxy has had %d requests", asked)
		}
	}
	expectGone(t, m, "~/go")
}

// Ctrl-C reaches the launcher's whole process group.
func TestTheNetworkOutlastsAnInterrupt(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		m.Host("docs.test").HTTP(rig.Text("page"))
		run := m.BoxSh(`trap 'curl -s http://docs.test; exit' INT; echo up; while :; do sleep 0.05; done`, "--allow", "docs.test").Start()
		run.Stdout.WaitFor("up")
		rig.Check(t, syscall.Kill(-run.Pid, syscall.SIGINT))
		run.Wait().ExpectStdoutLines("page")
	})
}

func TestARestartedContainerRunsNothing(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Docker)
	m.Image = rig.BusyboxImage
	run := m.BoxSh("echo started >>starts; echo up; sleep 600").Start()
	run.Stdout.WaitFor("up")
	m.Command("docker", "restart", "agentbox-"+listRuns(t, m)[0].ID).Run() // it fails if the launcher removes the container first
	run.Wait().ExpectStatus(125)
	expectFile(t, m, "starts", "started\n")
}

func TestOneKilledLauncherOfTenTakesOnlyItsOwnBox(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.InitGit()
	var runs []*rig.Process
	var sleeps []string
	for range 10 {
		sleep := uniqueSleep()
		runs, sleeps = append(runs, m.BoxSh(sleep+" & echo up; read word; echo $word").Start()), append(sleeps, sleep)
	}
	for _, run := range runs {
		run.Stdout.WaitFor("up")
	}
	runs[0].Signal(syscall.SIGKILL)
	rig.WaitUntil(t, "the killed launcher's box to end", func() bool { return len(rig.Running(sleeps[0])) == 0 })
	m.Box("true").OK()
	for _, run := range runs[1:] {
		run.Send("alive\n")
		run.Wait().ExpectStatus(0).ExpectStdoutLines("alive")
	}
}

// These are the first user of a Mac, the user of many images, and a GitHub runner's.
func TestCommonUserIDsHaveANameAndOwnTheirFiles(t *testing.T) {
	t.Parallel()
	for _, caller := range []rig.Caller{501, 1000, 1001} {
		for _, engine := range []rig.Engine{rig.Native, rig.Docker} {
			m := rig.New(t, caller, engine)
			m.BoxSh("id -un && touch made ~/mine").OK()
			if m.Owner("made") != caller {
				t.Errorf("on %s, a file of user %d belongs to %d", engine, caller, m.Owner("made"))
			}
		}
	}
}
