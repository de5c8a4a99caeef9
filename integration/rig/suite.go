// Package rig runs black-box tests of the built agentbox binary.
//
//	func TestOnlyAllowedNamesAreReached(t *testing.T) {
//		rig.Each(t, func(t *testing.T, m *rig.Machine) {
//			m.Host("docs.test").HTTP(rig.Text("hello"))
//			m.BoxSh("curl -s http://docs.test", "--allow", "docs.test").Run().ExpectStdoutLines("hello")
//		})
//	}
//
// It guarantees that a test reaches no real network, changes nothing in the
// real /etc or /run, and leaves no process behind: the suite has its own mount,
// network and process namespaces. Each Machine has its own home, /etc and DNS
// names, so tests can run in parallel.
package rig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"testing"
)

// The test binary starts three times, and these variables tell it where it is.
const (
	stageVariable   = "AGENTBOX_TEST_STAGE"
	scratchVariable = "AGENTBOX_TEST_SCRATCH"
)

// errNotIsolated says why the tests run outside the namespaces, where New skips them.
var errNotIsolated = errors.New("TestMain does not call rig.Main")

// The main thread stands for the whole process in /proc, so it must never
// become one of the threads that move to another namespace.
func init() { runtime.LockOSThread() }

// Main builds the binary, runs the tests in isolation and returns their exit status.
func Main(m *testing.M) int {
	status, err := runStage(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		return 1
	}
	return status
}

func runStage(m *testing.M) (int, error) {
	defer printMissing(os.Stdout)
	switch os.Getenv(stageVariable) {
	case "init":
		return runInit()
	case "tests":
		errNotIsolated = nil
		defer stopDocker()
		defer func() { stopCluster() }()
		defer printFigures(os.Stdout)
		return m.Run(), nil
	}
	if errNotIsolated = canIsolate(); errNotIsolated != nil {
		return m.Run(), nil
	}
	return runOutside()
}

func runOutside() (int, error) {
	// Short, for the sake of socket paths, and not under /tmp, which a box replaces.
	dir, err := os.MkdirTemp("/var/tmp", "abx")
	if err != nil {
		return 0, err
	}
	// Only out here is it certain that nothing is mounted below the folder.
	defer os.RemoveAll(dir)
	if err := errors.Join(os.Chmod(dir, 0o755), os.Setenv(scratchVariable, dir), build()); err != nil {
		return 0, err
	}
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	first := stage("init")
	first.SysProcAttr = newNamespaces()
	if err := first.Start(); err != nil {
		return 0, err
	}
	go func() {
		<-interrupts
		_ = first.Process.Kill()
	}()
	_ = first.Wait()
	return statusOf(first.ProcessState.Sys().(syscall.WaitStatus)), nil
}

// runInit is PID 1 of the suite. When it returns, the kernel ends all that is left.
func runInit() (int, error) {
	syscall.Umask(0o022)
	if err := mountSuite(); err != nil {
		return 0, err
	}
	tests := stage("tests")
	if err := tests.Start(); err != nil {
		return 0, err
	}
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return 0, err
		}
		if pid == tests.Process.Pid {
			return statusOf(status), nil
		}
	}
}

func stage(name string) *exec.Cmd {
	return &exec.Cmd{
		Path:   "/proc/self/exe",
		Args:   os.Args,
		Env:    append(os.Environ(), stageVariable+"="+name),
		Stdout: os.Stdout,
		Stderr: os.Stderr,
	}
}

func build() error {
	kind, cgo := "-ldflags=-s -w", "0"
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		kind, cgo = "-race", "1"
	}
	cmd := exec.Command("go", "build", kind, "-o", scratch("built"), "./cmd/agentbox")
	cmd.Dir = Repository()
	cmd.Env = append(os.Environ(), "CGO_ENABLED="+cgo)
	_, err := output(cmd)
	if err == nil { // as `make install` does; the linker's own file lies in the page cache in small pieces, and is slower to start
		_, err = output(exec.Command("install", "-D", scratch("built"), Binary()))
	}
	return errors.Join(err, os.Chmod(filepath.Dir(Binary()), 0o755))
}

// Binary is the agentbox under test. Every user may run it.
func Binary() string { return scratch("bin", "agentbox") }

// Repository is the top folder of agentbox's source.
func Repository() string { return repository() }

var repository = sync.OnceValue(func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, "go.mod")) {
			break
		}
	}
	return dir
})

// dependOnSource lists every source folder. That tells `go test`, which does not
// know that the binary is an input, to drop its cached result after an edit.
var dependOnSource = sync.OnceValue(func() error {
	return filepath.WalkDir(Repository(), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	})
})

func scratch(names ...string) string {
	return filepath.Join(os.Getenv(scratchVariable), filepath.Join(names...))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// output runs one of the rig's own commands. A failure carries what it printed.
func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, exit.Stderr)
	}
	return string(out), err
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
