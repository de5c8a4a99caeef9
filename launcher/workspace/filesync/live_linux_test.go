package filesync_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"agentbox/integration/rig"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/journal"
)

// startFixture returns a watched fixture after Reset.
func startFixture(t *testing.T, setup string) *fixture {
	t.Parallel()
	f := newFixture(t)
	f.watched = true
	f.runShell(f.host, setup)
	f.startRun()
	return f
}

// repeatUntilStopped calls step in a goroutine.
func repeatUntilStopped(t *testing.T, step func(iteration int)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	group.Go(func() {
		for iteration := 0; ctx.Err() == nil; iteration++ {
			step(iteration)
			time.Sleep(time.Millisecond)
		}
	})
	t.Cleanup(group.Wait)
	return func() { cancel(); group.Wait() }
}

func TestTemporaryCopyOfHiddenFileNeverEnters(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.watched = true
	f.runShell(f.host, "echo '<secret1>' >hidden")
	repeatUntilStopped(t, func(iteration int) {
		temporary := f.host + []string{"/fixed.tmp", fmt.Sprint("/sed", iteration)}[iteration%2]
		_ = os.WriteFile(temporary, []byte("<secret1>"), 0o644)
		time.Sleep(5 * time.Millisecond)
		_ = os.Rename(temporary, f.host+"/hidden")
	})
	repeatUntilStopped(t, func(int) {
		for _, file := range findTokens(nil, f.replica) {
			t.Errorf("the hidden token is in %s", file)
		}
	})
	for run := range 4 {
		f.openRun()
		f.check(f.sync.Reset(t.Context(), f.scanHost(), []string{"hidden"}))
		stop := f.runInBackground()
		f.runShell(f.host, fmt.Sprintf("echo %d >visible%d", run, run))
		f.waitUntil("an ordinary file", func() string { return describeFile(fmt.Sprint(f.replica, "/visible", run), "") }, fmt.Sprint("=", run))
		stop()
		f.finishRun()
	}
}

func TestHiddenNameStaysVisibleUntilTheHostChangesIt(t *testing.T) {
	f := startFixture(t, "")
	f.runInBackground()
	f.runShell(f.replica, "echo b >hidden")
	f.waitForTree(f.host, "hidden=b")
	f.flush()
	f.expectEqual("replica", describeTree(f.replica), "hidden=b")
	f.runShell(f.host, "echo s >hidden")
	f.waitForTree(f.replica, "hidden:444=")
}

func TestHeldChangeIsWithdrawnWhenTheBoxRevertsIt(t *testing.T) {
	f := startFixture(t, "echo 1 >protected1")
	f.runInBackground()
	f.runShell(f.replica, "echo 2 >protected1; mkdir protected2; echo 3 >protected2/a")
	f.waitUntil("held items", f.describeHeld, "protected1=2 protected2/a=3")
	f.expectEqual("replica", describeTree(f.replica), "protected1=2 protected2/ protected2/a=3")
	f.runShell(f.replica, "echo 1 >protected1; rm -r protected2")
	f.waitUntil("held items", f.describeHeld, "")
	f.expectEqual("host", describeTree(f.host), "protected1=1")
}

func TestHeldFileIsWithdrawnWhenItsKindChanges(t *testing.T) {
	f := startFixture(t, "mkdir d; echo 1 >d/protected")
	f.runInBackground()
	f.runShell(f.replica, "echo 2 >protected; mv d ../d; echo 3 >d")
	f.waitUntil("held items", f.describeHeld, "d/protected! d=3 protected=2")
	f.runShell(f.replica, "rm protected d; mkdir protected; mv ../d d")
	f.waitUntil("held items", f.describeHeld, "")
}

// callbackQuarantine calls onHold after each Hold.
type callbackQuarantine struct {
	filesync.Quarantine
	onHold func()
}

func (q callbackQuarantine) Hold(held filesync.Held, content *safefs.Content) error {
	defer q.onHold()
	return q.Quarantine.Hold(held, content)
}

func TestFailedImportOfAHeldLogIsRetried(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.configure = func(o *filesync.Options) {
		o.Quarantine = callbackQuarantine{o.Quarantine, sync.OnceFunc(func() { f.runShell(f.host, "rm a; mkdir a") })}
	}
	f.runShell(f.host, "echo 1 >a-wal; sleep 0.05")
	f.startRun()
	f.runShell(f.host, "echo 2 >a; rm ../replica/a-wal; sleep 0.2")
	f.waitUntil("difference of the trees", func() string { f.flush(); return f.describeDifference() }, "")
}

func TestApplyKeepsWhatItReplaces(t *testing.T) {
	f := startFixture(t, "echo 1 >protected1; echo 1 >protected2; echo 1 >protected3")
	f.runShell(f.replica, "echo 2 >protected1; rm protected2 protected3; mkdir protected3; echo 3 >protected3/a")
	f.finishRun()
	items, err := f.store.List()
	f.check(errors.Join(err, f.store.Apply(items), f.store.Close()))
	f.expectEqual("host", describeTree(f.host), "protected1=2 protected3/ protected3/a=3")
	f.expectEqual("items", f.describeHeld(), "protected1=1 protected1=2 protected2! protected2=1 protected3! protected3/a=3 protected3=1")
}

func TestMountedFileKeepsItsInode(t *testing.T) {
	f := startFixture(t, "echo 1 >mounted; echo 1 >a")
	f.runShell(f.replica, "ln mounted ../mounted; ln a ../a")
	f.runInBackground()
	f.runShell(f.host, "echo 2 >mounted; echo 2 >a")
	f.waitForTree(f.replica, "a=2 mounted=2")
	f.expectEqual("former inodes", f.runShell(f.replica, "cat ../a ../mounted"), "1\n2\n")
}

func TestNestedRepositoryWaitsForItsLock(t *testing.T) {
	git := rig.Program(t, "git") + " -c user.name=u -c user.email=u@example.test"
	const environment = "export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1; "
	f := startFixture(t, environment+git+" init -q d; "+git+" -C d commit -q --allow-empty -m first")
	f.runShell(f.replica+"/d", environment+"echo 1 >a; "+git+" add a; "+git+" commit -qm second; : >.git/index.lock")
	f.runInBackground()
	readLog := func() string { return f.runShell(f.host+"/d", environment+git+" log --format=%s") }
	f.waitUntil("the work tree", func() string { return describeFile(f.host+"/d/a", "a") }, "a=1")
	f.flush()
	f.expectEqual("log while locked", readLog(), "first\n")
	f.runShell(f.replica, "rm d/.git/index.lock")
	f.waitUntil("log", readLog, "second\nfirst\n")
	f.runShell(f.host+"/d", environment+git+" fsck")
}

func TestFileOpenForWritingIsNotReplaced(t *testing.T) {
	f := startFixture(t, "echo 1 >a; echo 1 >b")
	var files [2]*os.File
	for i, name := range []string{"/a", "/b"} {
		file, err := os.OpenFile(f.host+name, os.O_WRONLY, 0)
		f.check(err)
		defer file.Close()
		files[i] = file
	}
	stop := f.runInBackground()
	f.runShell(f.replica, "echo 2 >a; echo 2 >b; echo 2 >c")
	f.waitForTree(f.host, "a=1 b=1 c=2")
	f.check(files[0].Close())
	f.waitForTree(f.host, "a=2 b=1 c=2")
	stop()
	f.finishRun()
	f.expectEqual("host and held items", describeTree(f.host)+"; "+f.describeHeld(), "a=2 b=1 c=2; b=2")
}

func TestChangingFilesCrossWhileTheyChange(t *testing.T) {
	f := startFixture(t, ": >replaced")
	stop := f.runInBackground()
	var logs []*os.File
	for _, name := range []string{f.host + "/host.log", f.replica + "/box.log", f.replica + "/large.log"} {
		file, err := os.Create(name)
		f.check(err)
		defer file.Close()
		logs = append(logs, file)
	}
	_, err := logs[2].Write(make([]byte, 2*safefs.MaxInlineBytes))
	f.check(err)
	stopWriting := repeatUntilStopped(t, func(iteration int) {
		for _, log := range logs {
			_, _ = fmt.Fprintln(log, iteration)
		}
		_ = os.WriteFile(f.runDir+"/new", fmt.Append(nil, iteration), 0o644)
		_ = os.Rename(f.runDir+"/new", f.host+"/replaced")
		time.Sleep(10 * time.Millisecond)
	})
	for _, name := range []string{f.replica + "/host.log", f.replica + "/replaced", f.host + "/box.log", f.host + "/large.log"} {
		f.waitUntil(name+" has data", func() string { info, err := os.Stat(name); return fmt.Sprint(err == nil && info.Size() > 0) }, "true")
	}
	stopWriting()
	f.waitUntil("difference of the trees", f.describeDifference, "")
	stop()
	f.finishRun()
	entryCount := 0
	f.check(journal.ReadEntries(f.runDir+"/journal", func(journal.Entry) { entryCount++ }))
	f.expectEqual("entry count and held items", fmt.Sprint(entryCount, f.describeHeld()), "2")
}

func TestGrowthLimitStopsTheRun(t *testing.T) {
	for name, script := range map[string]string{
		"file grows":            "seq 20000 >a",
		"sparse file is filled": "seq 20000 | dd of=sparse conv=notrunc",
		"small sparse file":     "truncate -s 1M b", // It is copied without holes.
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.configure = func(o *filesync.Options) {
				o.RemainingBytes = func() int64 { return 100_000 - f.journal.GrowthBytes() - f.store.HeldBytes() }
			}
			f.runShell(f.host, "echo 1 >a")
			f.startRun()
			f.runShell(f.replica, "truncate -s 2M sparse; seq 10000 >c")
			f.waitUntil("difference of the trees", func() string { f.flush(); return f.describeDifference() }, "")
			expected := describeTree(f.host)
			f.runShell(f.replica, script)
			if err := f.sync.Flush(t.Context()); !errors.Is(err, filesync.ErrGrowthLimit) {
				t.Errorf("Flush returned %v, expected %v", err, filesync.ErrGrowthLimit)
			}
			f.check(f.sync.Finish(t.Context(), filesync.Recovery{}))
			f.finishRun()
			f.expectEqual("host", describeTree(f.host), expected)
			f.expectEqual("count of held items", fmt.Sprint(len(strings.Fields(f.describeHeld()))), "1")
			f.expectCleanReset()
		})
	}
}
