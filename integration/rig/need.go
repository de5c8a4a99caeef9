package rig

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// Need skips the test when err says that a real component is missing, and names
// the fix. With AGENTBOX_TEST_REQUIRE_ALL=1 it fails the test instead.
// It works in any package's tests, as do Program and Tool.
func Need(t testing.TB, err error, fix string) {
	t.Helper()
	if err == nil {
		return
	}
	reason := fmt.Sprintf("%v\nfix: %s", err, fix)
	if os.Getenv("AGENTBOX_TEST_REQUIRE_ALL") == "1" {
		t.Fatalf("a required component is missing: %s", reason)
	} else {
		missing.Store(reason, true)
		t.Skip(reason)
	}
}

// missing holds the reasons for skips, which `go test` shows only with -v.
var missing sync.Map

func printMissing(w io.Writer) {
	for reason := range missing.Range {
		fmt.Fprintln(w, "tests were skipped:", reason)
	}
}

// Program is the path of a program that the test needs on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	Need(t, err, "install "+name+"; on Debian, run .ci/install as root")
	return path
}

// Tool is the path of a program from .ci/npm-tools.txt, such as "claude" or "srt".
func Tool(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(installed(t, "npm", "tools"), "bin", name)
}

// Cache is a path in the folder that .ci/install fills. Every user can read it.
func Cache(names ...string) string {
	return filepath.Join(cmp.Or(os.Getenv("AGENTBOX_TEST_CACHE"), "/var/cache/agentbox-test"), filepath.Join(names...))
}

// installed is a folder of the cache that the given step of .ci/install has completed.
func installed(t testing.TB, folder, step string) string {
	t.Helper()
	_, err := os.Stat(Cache(folder, "made-from"))
	Need(t, err, "run `.ci/install "+step+"` as root")
	return Cache(folder)
}
