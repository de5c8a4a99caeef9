package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
)

// A Machine is one test's computer: a caller with a home and a project in it,
// an /etc of its own, and its own view of the mock internet.
// A method that cannot do its work ends the test.
type Machine struct {
	Caller  Caller
	Engine  Engine
	Image   string            // what Box passes as --image on Docker
	Flags   []string          // what else Box passes
	Dir     string            // the caller's; holds Home and has room for other fixtures
	Home    string            // mode 0700
	Project string            // below Home, and where commands start
	Env     map[string]string // the whole environment of every command
	Groups  []uint32          // the caller's supplementary groups

	t        testing.TB
	mounts   thread
	resolver *resolver
}

// An Option is a Caller or an Engine.
type Option interface{ apply(*Machine) }

// A Caller is the user who runs a machine's commands. The value is its uid and its gid.
type Caller int

const (
	Root     Caller = 0
	User     Caller = 4242    // "dev", with subordinate ids
	Nameless Caller = 1234567 // has no entry in /etc/passwd
)

func (c Caller) apply(m *Machine) { m.Caller = c }

// Name is the caller's name in the names of subtests.
func (c Caller) Name() string {
	return map[Caller]string{Root: "root", User: "user", Nameless: "nameless"}[c]
}

// An Engine is what Box runs on.
type Engine string

const (
	Native Engine = "native"
	Docker Engine = "docker"
	// Kubernetes is no Option: UseCluster sets it.
	Kubernetes Engine = "kubernetes"
)

func (e Engine) apply(m *Machine) { m.Engine = e }

var machines atomic.Int32

// New sets up a machine for the rest of the test. The defaults are User and Native.
func New(t testing.TB, options ...Option) *Machine {
	t.Helper()
	Need(t, errNotIsolated, "run the tests as root on Linux, where they can make namespaces")
	Program(t, "ip")
	Check(t, dependOnSource())

	name := strconv.Itoa(int(machines.Add(1)))
	m := &Machine{Caller: User, Engine: Native, Dir: scratch(name), t: t}
	for _, option := range options {
		option.apply(m)
	}
	m.Home = filepath.Join(m.Dir, "home")
	m.Project = filepath.Join(m.Home, "project")
	m.Env = map[string]string{
		"HOME":          m.Home,
		"PATH":          filepath.Dir(Binary()) + ":/usr/local/bin:/usr/bin:/bin",
		"LANG":          "C.UTF-8",
		"SSL_CERT_FILE": CAFile,
	}

	var err error
	m.mounts, err = newThread(unshareMounts)
	Check(t, err)
	t.Cleanup(func() { close(m.mounts) })
	Check(t, m.mounts.do(func() error { return overlayEtc(name) }))
	m.Mkdir(m.Project)
	Check(t, os.Chmod(m.Home, 0o700))
	m.addAccounts()
	m.joinInternet()
	t.Cleanup(m.killProcesses)
	if m.Engine == Docker {
		m.UseDocker()
		m.Image = DebianImage
	}
	return m
}

// Each runs test in parallel subtests: on both engines, as root and as an ordinary user.
func Each(t *testing.T, test func(*testing.T, *Machine)) {
	for _, engine := range []Engine{Native, Docker} {
		for _, caller := range []Caller{Root, User} {
			subtest(t, string(engine)+"-"+caller.Name(), test, engine, caller)
		}
	}
}

// EachEngine runs test in parallel subtests on both engines, as an ordinary user.
func EachEngine(t *testing.T, test func(*testing.T, *Machine)) {
	for _, engine := range []Engine{Native, Docker} {
		subtest(t, string(engine), test, engine)
	}
}

// EachCaller runs test in parallel subtests as root and as an ordinary user, on native.
func EachCaller(t *testing.T, test func(*testing.T, *Machine)) {
	for _, caller := range []Caller{Root, User} {
		subtest(t, caller.Name(), test, caller)
	}
}

func subtest(t *testing.T, name string, test func(*testing.T, *Machine), options ...Option) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t, New(t, options...))
	})
}

// UseTools puts the programs from .ci/npm-tools.txt, and Node, on the caller's PATH.
func (m *Machine) UseTools() {
	m.t.Helper()
	m.Env["PATH"] = Tool(m.t, "") + ":" + m.Env["PATH"] + ":" + filepath.Dir(Program(m.t, "node"))
}

// HideFromDocker moves dir to where the suite's daemon cannot see it.
// The daemon has the same path, and that is empty. Call it before anything is written.
func (m *Machine) HideFromDocker(dir string) {
	m.t.Helper()
	Check(m.t, m.mounts.do(func() error { return errors.Join(bindPrivately(dir+"-private", dir), m.own(dir)) }))
	m.Mkdir(m.Project)
	Check(m.t, m.mounts.do(func() error { return os.Chmod(m.Home, 0o700) }))
}

// HideStateFromDocker is HideFromDocker for agentbox's state alone, which has the sources of a box's mounts.
func (m *Machine) HideStateFromDocker() {
	m.t.Helper()
	m.HideFromDocker(m.Mkdir("~/.local/state"))
}

// UseFixedHome moves Dir to /home and Home to /home/dev, in this machine's mount namespace
// alone, for a fixture that holds absolute paths. Call it before anything is written.
func (m *Machine) UseFixedHome() {
	m.t.Helper()
	Check(m.t, m.mounts.do(func() error { return bindPrivately(m.Dir+"-private", "/home") }))
	m.Dir, m.Home, m.Project = "/home", "/home/dev", "/home/dev/project"
	m.Env["HOME"] = m.Home
	m.Mkdir(m.Project)
	Check(m.t, m.mounts.do(func() error { return os.Chmod(m.Home, 0o700) }))
	m.addAccounts()
}

// addAccounts gives even root a temporary home, for programs that ignore $HOME.
func (m *Machine) addAccounts() {
	home := map[Caller]string{Root: "/nonexistent", User: "/nonexistent", m.Caller: m.Home}
	m.Write("/etc/passwd", fmt.Sprintf("root:x:0:0::%s:/bin/sh\ndev:x:%d:%[2]d::%s:/bin/sh\n", home[Root], User, home[User])+
		"sshd:x:101:65534::/run/sshd:/bin/false\nnobody:x:65534:65534::/nonexistent:/bin/false\n")
	m.Write("/etc/group", fmt.Sprintf("root:x:0:\ntty:x:5:\ndev:x:%d:\ndocker:x:%d:\nnogroup:x:65534:\n", User, dockerGroup))
	m.Write("/etc/subuid", subordinateRange)
	m.Write("/etc/subgid", subordinateRange)
	m.Remove("/etc/agentbox")
}

// killProcesses ends what the test left running on this machine, such as a detached run.
func (m *Machine) killProcesses() {
	Check(m.t, m.mounts.do(func() error {
		namespace, err := os.Readlink("/proc/thread-self/ns/mnt")
		for _, pid := range processes() {
			if theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", pid)); err == nil && theirs == namespace {
				if err := syscall.Kill(pid, syscall.SIGKILL); err != nil && !errors.Is(err, syscall.ESRCH) {
					return err
				}
			}
		}
		return err
	}))
}
