package filesync_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"agentbox/launcher/disk"
	"agentbox/launcher/pkg/dirwatch"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/journal"
	"agentbox/launcher/workspace/quarantine"
)

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	_ = flag.Set("test.parallel", "12") // The tests mostly wait for timers. The command line overrides this.
	os.Exit(m.Run())
}

// namePolicy classifies a path by the prefixes of its components.
type namePolicy struct{ filesync.Unrestricted }

// findComponent returns name up to its first component that has prefix, or "".
func findComponent(name, prefix string) (found string) {
	for at := range safefs.Upwards(name) {
		if strings.HasPrefix(path.Base(at), prefix) {
			found = at
		}
	}
	return found
}

func (namePolicy) Classify(name string) filesync.Class {
	return filesync.Class{Excluded: findComponent(name, "excluded") != "", ReadOnly: findComponent(name, "readonly") != "", MountedFile: name == "mounted"}
}

func (namePolicy) IsHidden(name string, _ safefs.Stat, _ []byte) bool {
	return findComponent(name, "hidden") != ""
}

func (namePolicy) Review(delivery filesync.Delivery) filesync.Verdict {
	if group := findComponent(delivery.Path, "protected"); group != "" {
		return filesync.Verdict{Reason: "it is protected", Group: group}
	}
	return filesync.Verdict{}
}

// fixture is a host tree and its replica, with the state of the current run.
type fixture struct {
	testing.TB
	host, replica, baseDir, runDir string
	watched, deferred              bool
	// configure, if set, changes the Options of each Synchronizer.
	configure func(*filesync.Options)

	sync    *filesync.Synchronizer
	journal *journal.Journal
	store   *quarantine.Store
	watcher *dirwatch.Watcher
}

func newFixture(t testing.TB) *fixture {
	f := newFixtureIn(t, makeTemporaryDir(t, ""))
	t.Cleanup(func() { f.closeRun(false) })
	return f
}

func makeTemporaryDir(t testing.TB, parent string) string {
	dir, err := os.MkdirTemp(parent, "filesync")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = disk.RemoveTree(dir) })
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

func newFixtureIn(t testing.TB, dir string) *fixture {
	f := &fixture{TB: t, host: dir + "/host", replica: dir + "/replica", baseDir: dir + "/base", runDir: dir + "/run"}
	for _, dir := range []string{f.host, f.replica, f.baseDir, f.runDir} {
		f.check(os.MkdirAll(dir, 0o755))
	}
	return f
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) runShell(dir, script string) string {
	f.Helper()
	if script == "" {
		return ""
	}
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		f.Fatalf("script %q: %v\n%s", script, err, output)
	}
	return string(output)
}

func (f *fixture) newJournal() *journal.Journal { return journal.New(f.runDir+"/journal", "run", nil) }

func (f *fixture) openRun() {
	f.Helper()
	base, err := filesync.OpenBase(f.baseDir)
	f.check(err)
	f.journal, f.store, f.watcher = f.newJournal(), quarantine.New(f.runDir), nil
	if f.watched {
		f.watcher = &dirwatch.Watcher{}
	}
	host := &filesync.Local{Path: f.host, Journal: f.journal, Watcher: f.watcher}
	options := filesync.Options{
		Host: host, Replica: &filesync.Local{Path: f.replica, Watcher: f.watcher, Unlock: true},
		Base: base, Policy: namePolicy{}, Quarantine: f.store.ForRoot(f.host, f.replica),
	}
	if f.deferred {
		host.Journal, options.Deferred = nil, f.journal
	}
	if f.configure != nil {
		f.configure(&options)
	}
	f.sync = filesync.New(options)
}

func (f *fixture) closeRun(replicaMatches bool) {
	if f.sync == nil {
		return
	}
	f.sync.Close()
	err := errors.Join(f.journal.Close(), f.store.Close())
	if f.sync.Base.Close(replicaMatches); f.watcher != nil {
		f.watcher.Close()
	}
	if f.sync = nil; replicaMatches {
		f.check(err)
	}
}

func (f *fixture) openHost() *safefs.Root {
	root, err := safefs.Open(f.host)
	f.check(err)
	return root
}

func (f *fixture) scanHost() *safefs.Scan {
	root := f.openHost()
	defer root.Close()
	scan, err := root.Scan(safefs.Options{Stat: true})
	f.check(err)
	return scan
}

// startRun discards the journal and the held items of the previous run.
func (f *fixture) startRun() {
	f.Helper()
	f.check(errors.Join(disk.RemoveTree(f.runDir), os.Mkdir(f.runDir, 0o700)))
	f.openRun()
	f.check(f.sync.Reset(f.Context(), f.scanHost(), nil))
}

// recoverRun continues with nothing but the state on disk, as after a kill.
func (f *fixture) recoverRun() {
	f.Helper()
	f.closeRun(false)
	f.openRun()
	var root *safefs.Root
	if !f.deferred {
		root = f.openHost()
		defer root.Close()
	}
	f.check(f.journal.Recover(root))
}

func (f *fixture) finishRun() {
	f.Helper()
	f.check(f.sync.Finish(f.Context(), filesync.Recovery{}))
	f.closeRun(true)
}

func (f *fixture) flush() {
	f.Helper()
	f.check(f.sync.Flush(f.Context()))
}

// runInBackground calls Run until the returned function is called.
func (f *fixture) runInBackground() (stop func()) {
	ctx, cancel := context.WithCancel(f.Context())
	result := make(chan error, 1)
	go func() { result <- f.sync.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		f.check(<-result)
	})
	f.Cleanup(stop)
	return stop
}

func (f *fixture) replay(replay journal.Replay) journal.Outcome {
	f.Helper()
	j := f.newJournal()
	replay.Root = f.openHost()
	defer replay.Root.Close()
	// A child of a parallel test shares the synchronizer's descriptors until it calls exec.
	for _, dir := range f.scanHost().Dirs {
		for _, entry := range dir.Entries {
			if name := dir.Join(entry.Name); entry.Kind == safefs.File && journal.DatabaseName(name) != "db" {
				f.waitUntil(name+" is open for writing", func() string { return fmt.Sprint(replay.Root.IsOpenForWriting(name)) }, "false")
			}
		}
	}
	outcome, err := j.Replay(replay)
	f.check(errors.Join(err, j.Close()))
	return outcome
}

func (f *fixture) undo() journal.Outcome { return f.replay(journal.Replay{To: journal.Before}) }
func (f *fixture) redo() journal.Outcome { return f.replay(journal.Replay{To: journal.After}) }

// describeFile returns "NAME=CONTENT", "NAME/", "NAME->TARGET" or "NAME|", with ":PERM" after NAME unless that is the default.
func describeFile(file, name string) string {
	info, err := os.Lstat(file)
	if err != nil {
		return name + "!"
	}
	if perm := info.Sys().(*syscall.Stat_t).Mode & 0o7777; info.IsDir() && perm != 0o755 || info.Mode().IsRegular() && perm != 0o644 {
		name += fmt.Sprintf(":%o", perm)
	}
	switch {
	case info.IsDir():
		return name + "/"
	case info.Mode()&fs.ModeSymlink != 0:
		target, _ := os.Readlink(file)
		return name + "->" + target
	case !info.Mode().IsRegular():
		return name + "|"
	}
	data, _ := os.ReadFile(file)
	if len(data) > 1000 {
		return fmt.Sprintf("%s=#%.4x", name, sha256.Sum256(data))
	}
	return name + "=" + strings.ReplaceAll(strings.TrimSuffix(string(data), "\n"), "\n", ",")
}

func listTree(root string) (files []string) {
	_ = filepath.WalkDir(root, func(file string, _ fs.DirEntry, err error) error {
		if file != root && err == nil {
			files = append(files, describeFile(file, file[len(root)+1:]))
		}
		return nil
	})
	return files
}

func describeTree(root string) string { return strings.Join(listTree(root), " ") }

// describeHeld shows a removal as "NAME!".
func (f *fixture) describeHeld() string {
	items, err := quarantine.New(f.runDir).List()
	f.check(err)
	var files []string
	for _, item := range items {
		files = append(files, describeFile(string(item.Location), string(item.Path)))
	}
	slices.Sort(files)
	return strings.Join(files, " ")
}

func (f *fixture) expectEqual(subject, actual, expected string) {
	f.Helper()
	if actual != expected {
		f.Errorf("%s:\n  actual   %s\n  expected %s", subject, actual, expected)
	}
}

// describeExpectedReplica is the host's tree as the policy lets a box see it.
func (f *fixture) describeExpectedReplica() string {
	var files []string
	for _, file := range listTree(f.host) {
		name := strings.TrimRight(file[:strings.IndexAny(file+"=", "=:|>")], "-/")
		switch hidden := findComponent(name, "hidden"); {
		case findComponent(name, "excluded") != "" || strings.HasSuffix(file, "|") || hidden != "" && hidden != name:
		case hidden == "":
			files = append(files, file)
		case strings.HasSuffix(file, "/"):
			files = append(files, name+":555/")
		default:
			files = append(files, name+":444=")
		}
	}
	return strings.Join(files, " ")
}

// expectCleanReset starts another run, which must see the host's tree and change nothing.
func (f *fixture) expectCleanReset() {
	f.Helper()
	host := describeTree(f.host)
	f.startRun()
	f.expectEqual("replica after the next Reset", describeTree(f.replica), f.describeExpectedReplica())
	f.finishRun()
	f.expectEqual("host after an idle run", describeTree(f.host), host)
	f.expectEqual("items held by an idle run", f.describeHeld(), "")
}

// waitUntil fails with the last result of describe if that never equals expected.
func (f *fixture) waitUntil(subject string, describe func() string, expected string) {
	f.Helper()
	for deadline := time.Now().Add(waitTimeout); describe() != expected; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.expectEqual(subject, describe(), expected)
			f.FailNow()
		}
	}
}

// waitTimeout is below the interval of the periodic scan, which would conceal a lost retry.
const waitTimeout = 10 * time.Second

func (f *fixture) waitForTree(root, expected string) {
	f.Helper()
	f.waitUntil(filepath.Base(root), func() string { return describeTree(root) }, expected)
}
