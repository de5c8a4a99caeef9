package filesync_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
)

const smallTree = "mkdir -p d/e; echo 1 >a; echo 2 >d/b; echo 3 >d/e/c; echo s >d/hidden; echo 4 >protected"

// stateDamage has scripts for the directory that contains the replica and the Base.
var stateDamage = map[string]string{
	"replica is missing":  "rm -rf replica",
	"replica is replaced": "mv replica old; mkdir replica",
	"base is empty":       ": >base/base; rm -rf replica/*",
	"base is garbage":     "seq 1000 >base/base; rm -rf replica/*",
	"base is truncated":   "truncate -s 200 base/base; rm -rf replica/*",
}

func TestDamagedStateDeletesNothing(t *testing.T) {
	t.Parallel()
	for name, script := range stateDamage {
		t.Run(name, func(t *testing.T) {
			f := startFixture(t, smallTree)
			initial := describeWithTimes(f.host)
			f.closeRun(false)
			f.runShell(f.host+"/..", script)
			f.recoverRun()
			if err := f.sync.Finish(t.Context(), filesync.Recovery{}); err != nil && !errors.Is(err, filesync.ErrReplicaLost) {
				t.Error(err)
			}
			f.closeRun(false)
			f.expectEqual("host", describeWithTimes(f.host), initial)
			f.check(os.MkdirAll(f.replica, 0o755))
			f.expectCleanReset()
		})
	}
}

func TestInterruptedResetDeletesNothing(t *testing.T) {
	f := startFixture(t, smallTree)
	initial := describeTree(f.host)
	f.finishRun()
	f.runShell(f.replica, "rm -rf *")
	f.openRun()
	ctx, cancel := context.WithCancel(t.Context())
	if cancel(); f.sync.Reset(ctx, nil, nil) == nil {
		t.Fatal("Reset ignored its context")
	}
	f.recoverRun()
	f.finishRun()
	f.expectEqual("host", describeTree(f.host), initial)
	f.expectCleanReset()
}

func TestRecoveryLimitsDelivery(t *testing.T) {
	for recovery, expected := range map[filesync.Recovery]string{
		{}:                     "a=2; ",
		{KeepRemoved: true}:    "a=2 d/ d/b=1; ",
		{HoldReason: "reboot"}: "a=1 d/ d/b=1; a=2",
	} {
		t.Run(fmt.Sprint(recovery), func(t *testing.T) {
			f := startFixture(t, "echo 1 >a; mkdir d; echo 1 >d/b")
			f.runShell(f.replica, "echo 2 >a; rm -r d")
			f.recoverRun()
			f.check(f.sync.Finish(t.Context(), recovery))
			f.closeRun(true)
			f.expectEqual("host and held items", describeTree(f.host)+"; "+f.describeHeld(), expected)
			f.expectCleanReset()
		})
	}
}

func TestReplacedHostDirectoryIsLeftAlone(t *testing.T) {
	f := startFixture(t, "echo 1 >a; echo 1 >b")
	f.runShell(f.host+"/..", "mv host old; mkdir host; echo 2 >replica/a")
	if f.sync.Flush(t.Context()) == nil {
		t.Error("Flush succeeded")
	}
	f.finishRun()
	f.expectEqual("host, replica and held items", describeTree(f.host)+"; "+describeTree(f.replica)+"; "+f.describeHeld(), "; a=2 b=1; a=2")
}

func TestResetRepairsTheReplica(t *testing.T) {
	for _, fileCount := range []int{0, 10_100} { // below and above the thresholds for trusted stamps and early watches
		t.Run(fmt.Sprint(fileCount), func(t *testing.T) {
			f := startFixture(t, fmt.Sprintf("%s; mkdir f g many hiddens; echo 1 >f/a; echo 1 >g/a; cd many; seq %d | xargs -r touch", smallTree, fileCount))
			f.runShell(f.replica, "mkfifo d/e/fifo; : >d/.agentbox-tmp-x; echo b >protected; echo b >d/e/protected; mv d/hidden d/e/moved")
			f.finishRun()
			f.expectCleanReset()
			f.runShell(f.replica, "rm d/e/c; echo x >d/e/extra; chmod 0 f; rm -r g; ln -s d g")
			f.expectCleanReset()

			// A write in place leaves the stamp of its directory as it is.
			f.runShell(f.replica, "echo x >d/b; sleep 0.05")
			initial := describeTree(f.host)
			f.startRun()
			f.flush()
			f.expectEqual("replica after the first pass", describeTree(f.replica), f.describeExpectedReplica())
			f.finishRun()
			f.expectEqual("host", describeTree(f.host), initial)
		})
	}
}

func TestSymlinkSwapsReachNothingOutside(t *testing.T) {
	f := startFixture(t, "mkdir d ../outside; echo '<secret1>' >../outside/a; echo 1 >d/a; echo 1 >file")
	outside := filepath.Dir(f.host) + "/outside"
	initial := describeWithTimes(outside)
	f.check(errors.Join(os.Symlink(outside, f.replica+"/link"), os.Symlink(outside+"/a", f.replica+"/file-link")))
	f.expectEqual("content through the link", f.runShell(f.replica, "cat link/a"), "<secret1>\n")
	host := f.openHost()
	defer host.Close()
	stop := repeatUntilStopped(t, func(iteration int) {
		for range 1 + iteration%50 {
			_ = unix.Renameat2(unix.AT_FDCWD, f.replica+"/d", unix.AT_FDCWD, f.replica+"/link", unix.RENAME_EXCHANGE)
			_ = unix.Renameat2(unix.AT_FDCWD, f.replica+"/file", unix.AT_FDCWD, f.replica+"/file-link", unix.RENAME_EXCHANGE)
		}
		if iteration%200 == 0 {
			_ = host.WriteFile("d/a", 0o644, strings.NewReader(fmt.Sprint(iteration)))
		}
	})
	for range 6 {
		f.flush()
	}
	for range 20 { // Finish waits for no file to settle, so it races more often.
		_ = f.sync.Finish(t.Context(), filesync.Recovery{})
	}
	stop()
	f.finishRun()
	f.expectEqual("files with the token", fmt.Sprint(findTokens(nil, f.host, f.runDir, f.baseDir)), "map[]")
	f.undo()
	f.expectCleanReset()
	f.expectEqual("outside", describeWithTimes(outside), initial)
}

func TestUnusualEntries(t *testing.T) {
	f := startFixture(t, "echo 1 >a")
	names := []string{"\xff\xfe", "new\nline", "\"quoted", " ", "-wal", "...", strings.Repeat("n", 255)}
	for _, name := range names {
		f.check(os.WriteFile(f.replica+"/"+name, []byte("SQLite format 3\x00"), 0o644))
	}
	listener, err := net.Listen("unix", f.replica+"/socket")
	f.check(err)
	defer listener.Close()
	f.runShell(f.replica, "mkfifo fifo; mkdir -p locked/inner; echo 1 >locked/inner/a; chmod 0 locked/inner/a locked/inner locked")
	dir, err := safefs.Open(f.replica)
	for depth := 0; err == nil && depth < 4000; depth++ {
		parent := dir
		if err = parent.Mkdir("d"); err == nil {
			dir, err = parent.Sub("d")
		}
		_ = parent.Close()
	}
	f.check(errors.Join(err, dir.Close()))
	f.flush()
	f.check(os.Chmod(f.replica, 0))
	f.finishRun()
	for _, name := range names {
		f.expectEqual(fmt.Sprintf("%q", name), describeFile(f.host+"/"+name, ""), "=SQLite format 3\x00")
	}
	f.expectEqual("locked file", describeFile(f.host+"/locked/inner/a", ""), ":400=1")
	f.expectEqual("held items", f.describeHeld(), strings.Repeat("d/", safefs.MaxDepth+1))
	f.undo()
	f.expectEqual("host after undo", describeTree(f.host), "a=1")
	f.expectCleanReset()
}
