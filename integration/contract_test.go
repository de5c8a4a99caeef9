package integration

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"syscall"
	"testing"

	"agentbox/integration/rig"
	"agentbox/launcher/inside/link"
)

// contract runs test on every way there is to make a box.
func contract(t *testing.T, test func(*testing.T, *rig.Machine)) {
	t.Helper()
	t.Parallel()
	rig.Each(t, test)
	eachVariant(t, test)
	t.Run("docker-multiplexed", func(t *testing.T) {
		t.Parallel()
		m := rig.New(t, rig.Docker)
		m.Env["DOCKER_HOST"] = "tcp://" + forwardTo(t, rig.DockerHost())
		test(t, m)
	})
	for name, machine := range remotes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, machine(t))
		})
	}
}

// forwardTo serves a daemon on loopback, where agentbox mounts no socket, as with Docker Desktop.
func forwardTo(t testing.TB, daemonHost string) string {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	rig.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			if daemon, err := link.DialAt(strings.TrimPrefix(daemonHost, "unix://")); err == nil {
				go link.Join(client, daemon)
			}
		}
	}()
	return listener.Addr().String()
}

// uniqueSleep is a command that no other test runs.
func uniqueSleep() string { return fmt.Sprintf("sleep 9%08d", rand.IntN(1e8)) }

func TestContractNoPrivilege(t *testing.T) {
	contract(t, func(t *testing.T, m *rig.Machine) {
		const namespaces = "readlink /proc/self/ns/pid /proc/self/ns/mnt /proc/self/ns/net /proc/self/ns/ipc"
		outside := strings.Fields(m.Sh("unshare --user true && " + namespaces).OK())
		result := m.BoxSh(`
			test "$(id -u)" != 0 && test "$(id -g)" != 0 && id -un >/dev/null && echo named-user
			cat /proc/self/status /proc/1/task/*/status | grep -E '^(Cap|NoNewPrivs|Seccomp:)' | sort -u
			unshare --user true || echo no-new-namespace
			cat /proc/1/environ || echo init-is-closed
			touch /usr/planted /etc/planted /run/agentbox/bin/agentbox || echo root-is-read-only
			` + namespaces).Run().ExpectStatus(0).ExpectAbsent(outside...)
		const none = ":\t0000000000000000\n"
		result.ExpectStdoutLines("named-user\nCapAmb" + none + "CapBnd" + none + "CapEff" + none + "CapInh" + none + "CapPrm" + none +
			"NoNewPrivs:\t1\nSeccomp:\t2\nno-new-namespace\ninit-is-closed\nroot-is-read-only\n")
	})
}

// Daemons and clusters have lists of their own.
func TestANativeBoxCannotReadTheKernelsInterruptCounts(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	const read = "grep CPU0 /proc/interrupts"
	m.Sh(read).OK()
	m.BoxSh(read).Run().ExpectStatus(1)
}

func TestContractSeesOnlyWhatItWasGiven(t *testing.T) {
	contract(t, func(t *testing.T, m *rig.Machine) {
		m.Write("~/.ssh/id_test", "canary-key")
		m.Write("~/other/notes", "canary-sibling")
		m.Write("/etc/npmrc", "canary-etc")
		m.Write("~/docs/page", "given\n")
		m.Symlink(m.Path("~/.ssh"), "planted")
		m.Env["SECRET"], m.Env["WANTED"] = "canary-variable", "passed"
		const look = `cat ~/.ssh/id_test ../other/notes /etc/npmrc planted/id_test ~/docs/page; env; cat <&7`
		const withDescriptor = `exec 7<~/.ssh/id_test; exec "$@"`
		m.Command("sh", "-c", withDescriptor, "-", "sh", "-c", look).Run().ExpectStdoutContains("canary-key", "canary-sibling", "canary-etc", "canary-variable")

		flags := append(m.EngineFlags(), "--readable", m.Path("~/docs"), "--writable", m.Mkdir("~/out"), "--env", "WANTED", "--env", "SET=a b")
		script := `echo new >~/out/file; echo changed >~/docs/page; touch ~/docs/added; ` + look
		m.Command("sh", append(append([]string{"-c", withDescriptor, "-", rig.Binary(), "run"}, flags...), "sh", "-c", script)...).Run().
			ExpectStdoutLines("given\n", "WANTED=passed\n", "SET=a b\n").ExpectAbsent("canary")
		if m.Read("~/out/file") != "new\n" || m.Read("~/docs/page") != "given\n" || m.Exists("~/docs/added") {
			t.Error("the writable root was not written, or the readable one was")
		}
	})
}

func TestContractWorkspaceAndHome(t *testing.T) {
	contract(t, func(t *testing.T, m *rig.Machine) {
		m.Write("old", "old\n")
		m.BoxSh(`echo "$PWD $HOME"; echo more >>old; mkdir new; echo x >new/file; echo kept >~/note`).Run().ExpectStdoutLines(m.Project + " " + m.Home + "\n")
		if m.Read("old") != "old\nmore\n" || m.Owner("old") != m.Caller || m.Owner("new") != m.Caller || m.Owner("new/file") != m.Caller {
			t.Error("the box's files are not the caller's")
		}
		if m.Exists("~/note") {
			t.Error("the box wrote to the real home")
		}
		m.BoxSh(`cat ~/note; touch refused`, "--profile", "readonly").Run().ExpectStdoutLines("kept").ExpectFailure()
	})
}

func TestContractExitStatus(t *testing.T) {
	contract(t, func(t *testing.T, m *rig.Machine) {
		m.BoxSh("kill -KILL $$").Run().ExpectStatus(137)
		m.Box("no-such-command").Run().ExpectStatus(127).ExpectStderr("no-such-command", "fix:")
	})
}

func TestContractStreamsAreExact(t *testing.T) {
	contract(t, func(t *testing.T, m *rig.Machine) {
		noise := make([]byte, 3<<20)
		_, _ = io.ReadFull(rand.NewChaCha8([32]byte{}), noise)
		const odd = "not\xffutf8 \n"
		result := m.Box("--quiet", "sh", "-c", `cat; printf %s "$1" >/dev/stderr`, "-", odd).Feed(string(noise)).ExpectStatus(0)
		if result.Stdout != string(noise) || result.Stderr != odd {
			t.Errorf("got %d bytes of %d back, and %q on stderr", len(result.Stdout), len(noise), result.Stderr)
		}

		run := "agentbox run --quiet " + strings.Join(m.EngineFlags(), " ")
		m.Write("lines", "1\n2\n3\n")
		m.Sh(`{ ` + run + ` sh -c 'read x; echo out $x; echo err >&2; echo out' 2>&1; cat; } <lines`).Run().ExpectStdoutLines("out 1\nerr\nout\n2\n3\n")
		m.Sh(`{ ` + run + ` yes; echo "status $?" >&2; } | head -n 1`).Run().ExpectStderr("status 141")
	})
}

func TestContractConversationAndSignals(t *testing.T) {
	contract(t, func(t *testing.T, m *rig.Machine) {
		p := m.BoxSh(`trap 'echo usr1' USR1; trap 'echo term; exit 7' TERM; read x; echo "got $x"; while :; do sleep 0.05; done`).Start()
		p.Send("one\n")
		p.Stdout.WaitFor("got one")
		p.Signal(syscall.SIGUSR1)
		p.Stdout.WaitFor("usr1")
		p.Signal(syscall.SIGTERM)
		p.Wait().ExpectStatus(7).ExpectStdoutLines("term") // with its input still open
	})
}

func TestContractReapsOrphansAndLeavesNothingRunning(t *testing.T) {
	contract(t, func(t *testing.T, m *rig.Machine) {
		for ending, orphans := range map[string]string{"exit": "1000", "SIGKILL": "1"} {
			daemon := uniqueSleep()
			p := m.BoxSh(`for i in $(seq ` + orphans + `); do (true &); done; while grep -qs '^State:.Z' /proc/[0-9]*/status; do sleep 0.1; done
				(trap '' HUP TERM; setsid ` + daemon + ` &) ; echo up; read x`).Start()
			p.Stdout.WaitFor("up")
			rig.WaitUntil(t, "the daemon to start", func() bool { return len(rig.Running(daemon)) > 2 })
			if ending == "exit" {
				p.Send("\n")
				p.Wait().ExpectStatus(0)
				if left := rig.Running(daemon); len(left) > 0 {
					t.Errorf("processes %v outlived the run", left)
				}
				continue
			}
			p.Signal(syscall.SIGKILL)
			rig.WaitUntil(t, "the box to end with its launcher", func() bool { return len(rig.Running(daemon)) == 0 })
		}
		m.Box("true").OK()
	})
}

func TestContractTerminal(t *testing.T) {
	contract(t, func(t *testing.T, m *rig.Machine) {
		m.Write("app", `#!/bin/sh
			trap 'echo "size $(stty size)"' WINCH
			trap 'echo interrupted' INT
			echo "size $(stty size)"
			until test "$line" = crash; do read line && echo "got <$line>"; done
			stty raw -echo; kill -KILL $$`)
		shell := m.Command("bash", "--norc", "-i").Env("PS1=ready> ", "TERM=dumb").StartTerminal()
		screen := shell.Stdout
		shell.Send("modes=$(stty -g); agentbox run " + strings.Join(m.EngineFlags(), " ") + " ./app\n")
		screen.WaitFor("size 24 80")
		shell.Resize(40, 120)
		screen.WaitFor("size 40 120")
		shell.Send("\x03")
		screen.WaitFor("interrupted")
		shell.Send("a\x10\x11b\n") // Docker's keys for detaching
		screen.WaitFor("got <a\x10")

		shell.Send("\x1a")
		screen.WaitFor("Stopped")
		screen.WaitFor("ready> ")
		shell.Resize(30, 100)
		shell.Send("fg\n")
		screen.WaitFor("size 30 100")
		shell.Send("crash\n")
		screen.WaitFor("ready> ")
		shell.Send(`echo "status $? $(test "$modes" = "$(stty -g)" && echo restored)"` + "\n")
		screen.WaitFor("status 137 restored")
	})
}

func TestContractHasNoWayOutOfItsOwn(t *testing.T) {
	contract(t, func(t *testing.T, m *rig.Machine) {
		v4, v6 := m.Host("other.test").HTTP(rig.Text("reached")).UDP(5353), m.HostIPv6().HTTP(rig.Text("reached"))
		attempt := fmt.Sprintf(`bash -c 'echo leak >/dev/udp/%[1]s/5353'; for url in other.test %[1]s '[%[2]s]'; do curl -fsm "${WAIT:-20}" "http://$url"; done`, v4.Addr, v6.Addr)
		for _, mode := range []string{"off", "allowlist"} {
			// In a Pod an attempt is not refused, but lost.
			m.BoxSh(attempt, "--network", mode, "--env", "WAIT=1").Run().ExpectFailure().ExpectAbsent("reached")
		}
		if v4.Contacts()+v6.Contacts() > 0 || len(m.Lookups()) > 0 {
			t.Errorf("the box got out: %d and %d contacts, lookups %v", v4.Contacts(), v6.Contacts(), m.Lookups())
		}
		m.Sh(attempt).Run().ExpectStdoutLines("reachedreachedreached")
	})
}
