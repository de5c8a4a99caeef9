package integration

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"agentbox/integration/rig"
)

// The other tests trust the rig to isolate them and to notice what happened.

func TestRigHasNoRouteButTheMockInternet(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	routes := m.Command("ip", "-4", "route").OK()
	if !strings.HasPrefix(routes, "198.51.100.0/24 ") || strings.Contains(routes, "\n") {
		t.Errorf("routes:\n%s", routes)
	}
	m.Command("ip", "-6", "route").Run().ExpectStatus(0).ExpectAbsent("default")
}

func TestRigKeepsMachinesApart(t *testing.T) {
	t.Parallel()
	machines := []*rig.Machine{rig.New(t, rig.Root), rig.New(t), rig.New(t, rig.Nameless)}
	for _, m := range machines {
		m.Host("api.example.com").HTTPS(rig.Text(m.Dir))
		m.Write("/etc/rig-canary", m.Dir)
	}
	for _, m := range machines {
		got := m.Sh("curl -sS https://api.example.com; echo; cat /etc/rig-canary; echo; id -u >uid; cat uid >/dev/stdout").OK()
		if want := fmt.Sprintf("%s\n%[1]s\n%d", m.Dir, m.Caller); got != want || m.Owner("uid") != m.Caller {
			t.Errorf("got %q from uid %d, want %q", got, m.Owner("uid"), want)
		}
	}
	if _, err := os.Stat("/etc/rig-canary"); err == nil {
		t.Error("a machine wrote to the suite's /etc")
	}
}

func TestRigEmptiesTheEnvironment(t *testing.T) {
	t.Setenv("RIG_CANARY", "leaked")
	rig.New(t).Command("env").Env("CHOSEN=yes").Run().ExpectStdoutLines("CHOSEN=yes").ExpectAbsent("RIG_CANARY")
}

func TestRigMovesNamesAndRecordsTraffic(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	first, second := m.Host("cdn.test").HTTP(rig.Text("first")), m.HostIPv6().HTTP(rig.Text("second"))
	m.Sh("curl -sS http://cdn.test/a").Run().ExpectStdoutLines("first")
	if first.Contacts() != 1 || second.Contacts() != 0 || first.Requests()[0].URL.Path != "/a" {
		t.Errorf("contacts: %d and %d", first.Contacts(), second.Contacts())
	}
	m.Point("cdn.test", second.Addr)
	m.Sh("curl -sS http://cdn.test").Run().ExpectStdoutLines("second")
	m.Sh("curl -sS http://unknown.test").Run().ExpectStderr("resolve")
	if got := m.Lookups(); !slices.Equal(got, []string{"cdn.test", "unknown.test"}) {
		t.Errorf("lookups: %q", got)
	}

	raw := m.Host("raw.test").UDP(7).TCP(7, func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
	for i, protocol := range []string{"tcp", "udp"} {
		m.Command("bash", "-c", "exec 3<>/dev/"+protocol+"/raw.test/7; echo ping >&3; head -n1 <&3").Run().ExpectStdoutLines("ping")
		if raw.Contacts() != i+1 {
			t.Errorf("%d contacts after %s", raw.Contacts(), protocol)
		}
	}
}

func TestRigServesGit(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	large := make([]byte, 2<<20) // git sends it in chunks
	rand.Read(large)
	m.Write("large", string(large))
	m.InitGit()
	remote := m.Remote("origin")
	m.Host("git.test").HTTPS(remote)
	m.Git("-c", "http.version=HTTP/1.1", "push", "https://git.test/team/project.git", "main")
	m.Git("clone", "https://git.test/team/project.git", "clone")
	if head := m.Git("rev-parse", "HEAD"); head != m.Git("-C", remote.Dir, "rev-parse", "main") || m.Read("clone/large") != string(large) {
		t.Error("the remote does not hold what was pushed")
	}
}

func TestRigDrivesATerminal(t *testing.T) {
	t.Parallel()
	shell := rig.New(t).Sh("stty size; read line; stty size; echo got $line; exec cat").StartTerminal()
	shell.Stdout.WaitFor("24 80")
	shell.Resize(30, 100)
	shell.Send("keys\r")
	shell.Stdout.WaitFor("30 100\r\ngot keys")
	shell.Send("\x03")
	shell.Wait().ExpectStatus(128 + int(syscall.SIGINT))
}

func TestRigEndsWhatATestLeavesRunning(t *testing.T) {
	t.Parallel()
	const sleeper = "sleep 86401"
	rig.New(t) // for its skip
	t.Run("leave", func(t *testing.T) {
		rig.New(t).Sh("setsid sleep $((86400 + 1)) >/dev/null 2>&1 &").OK()
		rig.WaitUntil(t, "the sleeper to start", func() bool { return len(rig.Running(sleeper)) > 0 })
	})
	rig.WaitUntil(t, "the sleeper to end", func() bool { return len(rig.Running(sleeper)) == 0 })
}

func TestRigDockerSeesAMachinesMounts(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Docker, rig.Root)
	m.Sh("mount -t tmpfs tmpfs . && echo mounted >$PWD/file").OK()
	m.Command("docker", "run", "--rm", "--network=none", "-v", m.Project+":/p", rig.ScratchImage, "cat", "/p/file").Run().ExpectStdoutLines("mounted")
}

func TestRigDockerImages(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Docker)
	run := func(args ...string) rig.Result {
		return m.Command("docker", append([]string{"run", "--rm", "--network=none"}, args...)...).Run()
	}
	run(rig.MuslImage, "hello").ExpectStdoutLines("hello from musl")
	run(rig.ScratchImage, "sh").ExpectStatus(127)
	run(rig.NodeImage, "sh", "-ec", "for tool in git curl node npm python3 rg jq; do $tool --version; done").ExpectStatus(0)
}
