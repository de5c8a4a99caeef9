package filesync_test

import (
	"testing"

	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
)

// finishSwapped ends a run without a box, whose command has changed the host's tree itself.
func (f *fixture) finishSwapped() error {
	f.closeRun(false)
	f.configure = func(o *filesync.Options) {
		o.Base.SwapSides()
		o.Host, o.Replica, o.RevertHeld = &filesync.Local{Path: f.replica, Journal: f.journal}, &filesync.Local{Path: f.host}, true
	}
	f.openRun()
	defer f.closeRun(true)
	f.configure = nil
	if root, err := safefs.Open(f.replica); err == nil {
		defer root.Close()
		f.check(f.journal.Recover(root))
	}
	return f.sync.Finish(f.Context(), filesync.Recovery{})
}

func TestSwappedSidesRevertProtectedChanges(t *testing.T) {
	const protected = "protected1=1 protected2=1 protected3/ protected3/a=1 protected4=1"
	f := startFixture(t, "mkdir protected3; for name in a protected1 protected2 protected3/a protected4; do echo 1 >$name; done; echo s >hidden")
	f.runShell(f.host, `echo 2 >a; echo t >hidden; mkdir hiddens; echo t >hiddens/a; echo 2 >protected1
		rm -r protected2 protected3 protected4; ln -s x protected3; mkdir protected4 protected5; echo 2 >protected4/a; echo 2 >protected5/a`)
	for range 2 {
		f.check(f.finishSwapped())
		f.expectEqual("host", describeTree(f.host), "a=2 hidden=t hiddens/ hiddens/a=t "+protected)
		f.expectEqual("held items", f.describeHeld(), "protected1=2 protected2! protected3->x protected3/a! protected4! protected4/a=2 protected5/a=2")
	}
	f.undo()
	f.expectEqual("host after undo", describeTree(f.host), "a=1 hidden=t "+protected)
	f.expectCleanReset()
}

func TestSwappedSidesFillTheJournal(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) {
		f := newFixture(t)
		user := f.newMutator(seed, "user", f.host, ordinaryNames)
		user.mutateAtOnce(100)
		initial := describeWithTimes(f.host)
		f.startRun()
		user.mutateAtOnce(30)
		final := describeWithTimes(f.host)
		f.check(f.finishSwapped())
		f.check(f.finishSwapped())
		f.expectEqual("host", describeWithTimes(f.host), final)
		f.expectEqual("held items", f.describeHeld(), "")
		f.expectExactUndo(initial)
		f.expectCleanReset()
	})
}

func TestSwappedSidesNeverCopyDamage(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) {
		f := newFixture(t)
		names := append([]string{"hidden"}, ordinaryNames...)
		user := f.newMutator(seed, "user", f.host, names)
		user.mutateAtOnce(100)
		f.runShell(f.host, "echo 1 >protected1; echo 1 >protected2; mkdir protected3; echo 1 >protected3/a")
		f.startRun()
		user.mutateAtOnce(20)
		f.runShell(f.host, "echo 2 >protected1")
		final := describeWithTimes(f.host)
		f.newMutator(seed, "box", f.replica, names).mutateAtOnce(40)
		if f.runShell(f.replica, ": >protected1; rm -r protected2 protected3; mkdir protected4"); seed%3 == 0 {
			f.runShell(f.host+"/..", "mv replica old")
		}
		err := f.finishSwapped()
		if (err != nil) != (seed%3 == 0) {
			t.Errorf("Finish returned %v", err)
		}
		f.expectEqual("host", describeWithTimes(f.host), final)
	})
}
