package filesync_test

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"agentbox/integration/rig"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/journal"
)

func TestUndoRestoresMetadata(t *testing.T) {
	for name, journalParent := range map[string]string{"same file system": "", "other file system": "/dev/shm"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.runDir = makeTemporaryDir(t, journalParent)
			f.runShell(f.host, "echo 1 >../store; ln ../store linked; echo 1 >tagged; truncate -s 50M sparse; echo 1 >>sparse; ln -s x l; touch -hd 2020-01-01 *")
			rig.Need(t, unix.Setxattr(f.runDir, "user.tag", nil, 0), "use Linux 6.6 or later, whose tmpfs has extended attributes")
			f.check(unix.Setxattr(f.host+"/tagged", "user.tag", []byte("v"), 0))
			describeMetadata := func() string {
				value := make([]byte, 1)
				_, err := unix.Getxattr(f.host+"/tagged", "user.tag", value)
				return fmt.Sprint(f.runShell(f.host, "stat -c '%n %s %b %y' *"), string(value), err)
			}
			initial := describeMetadata()
			f.startRun()
			f.runShell(f.replica, "echo 2 >linked; rm tagged sparse l")
			f.finishRun()
			f.expectEqual("linked file and its other name", f.runShell(f.host, "cat linked ../store"), "2\n1\n")
			f.undo()
			f.expectEqual("metadata after undo", describeMetadata(), initial)
			if journalParent == "" {
				f.expectEqual("link count", f.runShell(f.host, "stat -c %h linked"), "2\n")
			}
			f.redo()
			f.expectEqual("host after redo", describeTree(f.host), "linked=2")
		})
	}
}

func TestUndoKeepsEditsDuringTheRun(t *testing.T) {
	f := startFixture(t, "seq 9 >a; touch -d 2020-01-01 a")
	stop := f.runInBackground()
	f.runShell(f.replica, "sed -i s/1/b/ a")
	f.waitForTree(f.host, "a=b,2,3,4,5,6,7,8,9")
	f.runShell(f.host, "cp -p a ../a; sed -i s/5/h/ a; touch -r ../a a") // The size and the time stay the same.
	f.waitForTree(f.replica, "a=b,2,3,4,h,6,7,8,9")
	f.runShell(f.replica, "sed -i s/9/b/ a")
	stop()
	f.finishRun()
	f.undo()
	f.expectEqual("host after undo", describeTree(f.host), "a=1,2,3,4,h,6,7,8,9")
	f.redo()
	f.expectEqual("host after redo", describeTree(f.host), "a=b,2,3,4,h,6,7,8,b")
}

func TestUndoKeepsEditsAfterTheRun(t *testing.T) {
	f := startFixture(t, "seq 5 >a; seq 5 >b; echo 1 >c")
	f.runShell(f.replica, "sed -i s/1/b/ a b; rm c; mkdir d; echo b >d/a; echo b >d/b")
	f.finishRun()
	f.runShell(f.host, "sed -i s/5/h/ a; sed -i s/b/h/ b; echo h >c; echo h >d/b")
	for range 2 {
		f.expectEqual("kept paths", fmt.Sprint(f.undo().Kept), "[b c d/b]")
		f.expectEqual("host after undo", describeTree(f.host), "a=1,2,3,4,h b=h,2,3,4,5 c=h d/ d/b=h")
	}
	f.replay(journal.Replay{To: journal.Before, Overrule: func(name string) error {
		root := f.openHost()
		defer root.Close()
		return f.store.Displace(root, name, "overruled")
	}})
	f.check(f.store.Close())
	f.expectEqual("host after a forced undo", describeTree(f.host), "a=1,2,3,4,h b=1,2,3,4,5 c=1")
	f.expectEqual("displaced files", f.describeHeld(), "b=h,2,3,4,5 c=h d/b=h")
}

func TestUndoOfSelectedPaths(t *testing.T) {
	f := startFixture(t, "mkdir d; echo 1 >d/a; echo 1 >d/b; echo 1 >c")
	f.runShell(f.replica, "rm -r d; echo 2 >c")
	f.finishRun()
	outcome := f.replay(journal.Replay{To: journal.Before, Selected: func(name string) bool { return name == "d/a" }})
	f.expectEqual("count and host", fmt.Sprint(outcome.Made, " ", describeTree(f.host)), "1 c=2 d/ d/a=1")
	outcome = f.undo()
	f.expectEqual("count and host", fmt.Sprint(outcome.Made, " ", describeTree(f.host)), "2 c=1 d/ d/a=1 d/b=1")
}

func TestDeferredConflictIsReported(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.deferred = true
	f.runShell(f.host, "echo 1 >a")
	f.startRun()
	f.runShell(f.replica, "echo b >a")
	f.finishRun()
	f.runShell(f.host, "echo h >a")
	conflicts := ""
	f.replay(journal.Replay{To: journal.After, Conflict: func(name string, content *safefs.Content) error {
		conflicts += name + "=" + string(content.Data)
		return nil
	}})
	f.expectEqual("host and conflicts", describeTree(f.host)+" "+conflicts, "a=h a=b\n")
}
