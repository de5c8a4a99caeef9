package filesync_test

import (
	"cmp"
	"testing"

	"agentbox/launcher/workspace/journal"
)

// scenario is one change on each side. Trees are in the notation of describeFile.
type scenario struct {
	name string
	// setup runs on the host before the run. host and box run during it, with no pass between them.
	setup, host, box string
	expected, held   string
	// undoneDeferred is the host after apply and undo, where the parents that apply creates remain.
	undoneDeferred string
}

const fiveLines = "seq 5 >a"

var scenarios = []scenario{
	{name: "no change", setup: "mkdir d; echo 1 >d/a; ln -s d/a l; : >e", expected: "d/ d/a=1 e= l->d/a"},
	{name: "box creates", box: "mkdir -p d/e f; echo 1 >d/e/a; ln -s /x l; : >e", expected: "d/ d/e/ d/e/a=1 e= f/ l->/x"},
	{name: "host creates", host: "mkdir -p d/e f; echo 1 >d/e/a; ln -s /x l", expected: "d/ d/e/ d/e/a=1 f/ l->/x"},
	{name: "each edits a file", setup: "echo 1 >a; echo 1 >b", host: "echo 2 >a", box: "echo 3 >b", expected: "a=2 b=3"},
	{name: "each removes a tree", setup: "mkdir -p d/e f/g; echo 1 >d/e/a; echo 2 >f/g/b; : >c", host: "rm -r d", box: "rm -r f", expected: "c="},
	{name: "box renames a directory", setup: "mkdir -p d/e; echo 1 >d/e/a", box: "mv d f", expected: "f/ f/e/ f/e/a=1"},
	{name: "box swaps directories", setup: "mkdir d e; echo 1 >d/a; echo 2 >e/a; echo 3 >e/b", box: "mv d t; mv e d; mv t e", expected: "d/ d/a=2 d/b=3 e/ e/a=1"},
	{name: "host swaps directories", setup: "mkdir d e; echo 1 >d/a; echo 2 >e/a; echo 3 >e/b", host: "mv d t; mv e d; mv t e", expected: "d/ d/a=2 d/b=3 e/ e/a=1"},
	{name: "permissions", setup: "mkdir d e; echo 1 >a; echo 1 >b", host: "chmod 600 a; chmod 700 d", box: "chmod 755 b; chmod 777 e", expected: "a:600=1 b:755=1 d:700/ e:777/"},
	{name: "setuid is stripped", box: "echo 1 >a; chmod 6755 a", expected: "a:755=1"},
	{name: "read-only directories", setup: "mkdir d; echo 1 >d/a; chmod 555 d", box: "chmod 755 d; rm d/a; rmdir d; mkdir e; echo 1 >e/a; chmod 444 e/a; chmod 555 e", expected: "e:555/ e/a:444=1"},
	{name: "same size and time", setup: "echo 1 >a; touch -d 2020-01-01 a", box: "sleep 0.02; echo 2 >a; touch -d 2020-01-01 a", expected: "a=2"},
	{name: "clean merge", setup: fiveLines, host: "sed -i s/1/h/ a", box: "sed -i s/5/b/ a", expected: "a=h,2,3,4,b"},
	{name: "merge of content and permissions", setup: fiveLines, host: "sed -i s/1/h/ a", box: "chmod 755 a", expected: "a:755=h,2,3,4,5"},
	{name: "conflict", setup: fiveLines, host: "sed -i s/1/h/ a", box: "sed -i s/1/b/ a", expected: "a=h,2,3,4,5", held: "a=b,2,3,4,5"},
	{name: "both create", host: "echo h >a", box: "echo b >a", expected: "a=h", held: "a=b"},
	{name: "host touches and box edits", setup: "echo 1 >a", host: "touch a", box: "echo 2 >a", expected: "a=2"},
	{name: "host edits and box touches", setup: "echo 1 >a", host: "echo 2 >a", box: "touch a", expected: "a=2"},
	{name: "host edits and box removes", setup: "echo 1 >a", host: "echo 2 >a", box: "rm a", expected: "a=2", held: "a!"},
	{name: "host removes and box edits", setup: "echo 1 >a; : >b", host: "rm a", box: "echo 2 >a", expected: "b=", held: "a=2"},
	{name: "host adds to a removed directory", setup: "mkdir -p d/e; echo 1 >d/e/a", host: "echo 2 >d/e/b", box: "rm -r d", expected: "d/ d/e/ d/e/b=2"},
	{name: "box adds to a removed directory", setup: "mkdir -p d/e; echo 1 >d/e/a; : >z", host: "rm -r d", box: "echo 2 >d/e/b", expected: "d/ d/e/ d/e/b=2 z=", undoneDeferred: "d/ d/e/ z="},
	{name: "box changes kinds", setup: "mkdir d e; echo 1 >d/a; echo 1 >e/a; echo 2 >f; ln -s f l", box: "rm -r d e f l; echo 3 >d; ln -s f e; mkdir f; echo 4 >f/a; echo 5 >l", expected: "d=3 e->f f/ f/a=4 l=5"},
	{name: "host changes kinds", setup: "mkdir d; echo 1 >d/a; echo 2 >f; ln -s f l", host: "rm -r d f l; echo 3 >d; mkdir f; echo 4 >f/a; echo 5 >l", expected: "d=3 f/ f/a=4 l=5"},
	{name: "host file against box directory", host: "echo h >a", box: "mkdir a; echo b >a/b", expected: "a=h", held: "a/b=b"},
	{name: "host directory against box file", host: "mkdir a; echo h >a/b", box: "echo b >a", expected: "a/ a/b=h", held: "a=b"},
	{name: "box replaces an edited file by a directory", setup: "echo 1 >a", host: "echo h >a", box: "rm a; mkdir a; echo b >a/b", expected: "a=h", held: "a/b=b"},
	{name: "large file", setup: "seq 300000 >a; seq 300000 >b", box: "echo 1 >a; rm b", expected: "a=1"},
	{name: "special files stay on their side", setup: "echo 1 >a", host: "mkfifo h", box: "mkfifo b; rm a; mkfifo a", expected: "h|"},
	{name: "box removes a placeholder", setup: "echo s >hidden; mkdir hiddens; echo s >hiddens/a", box: "rm -rf hidden hiddens", expected: "hidden=s hiddens/ hiddens/a=s"},
	{name: "box overwrites a placeholder", setup: "echo s >hidden", box: "rm -f hidden; echo b >hidden", expected: "hidden=s", held: "hidden=b"},
	{name: "box writes in a hidden directory", setup: "mkdir hiddens; echo s >hiddens/a", box: "chmod 755 hiddens; echo b >hiddens/a", expected: "hiddens/ hiddens/a=s", held: "hiddens/a=b"},
	{name: "box moves the parent of a hidden file", setup: "mkdir d; echo s >d/hidden; echo 1 >d/a", box: "mv d e", expected: "d/ d/hidden=s e/ e/a=1"},
	{name: "box creates a hidden name", box: "echo b >hidden", expected: "hidden=b"},
	{name: "host creates hidden files", host: "echo s >hidden; mkdir hiddens; echo s >hiddens/a", expected: "hidden=s hiddens/ hiddens/a=s"},
	{name: "protected files", setup: "echo 1 >protected1; echo 1 >protected2", box: "echo 2 >protected1; rm protected2; echo 3 >protected3", expected: "protected1=1 protected2=1", held: "protected1=2 protected2! protected3=3"},
	{name: "protected directory is created", box: "mkdir -p protected/d; echo 1 >protected/d/a; : >a", expected: "a=", held: "protected/d/a=1"},
	{name: "protected directory is removed", setup: "mkdir -p d/protected; echo 1 >d/protected/a; echo 1 >d/b", box: "rm -r d", expected: "d/ d/protected/ d/protected/a=1", held: "d/protected/a!"},
	{name: "protected directory becomes a link", setup: "mkdir protected", box: "rmdir protected; ln -s x protected", expected: "protected/", held: "protected->x"},
	{name: "protected file is never merged", setup: "seq 5 >protected", host: "sed -i s/1/h/ protected", box: "sed -i s/5/b/ protected", expected: "protected=h,2,3,4,5", held: "protected=1,2,3,4,b"},
	{name: "host writes a protected file", host: "echo h >protected", expected: "protected=h"},
	{name: "read-only paths", setup: "mkdir readonly; echo 1 >readonly/a; echo 1 >readonly/b", box: "echo 2 >readonly/a; rm readonly/b; mkdir readonly/d; : >readonly/d/c", expected: "readonly/ readonly/a=1 readonly/b=1"},
	{name: "excluded paths", setup: "mkdir -p d/excluded; echo 1 >d/excluded/a", box: "rm -r d; echo 1 >excluded", expected: "d/ d/excluded/ d/excluded/a=1"},
}

// forEachScenario passes a fixture after Reset. apply makes the changes, and returns the tree that undo must restore.
func forEachScenario(t *testing.T, prepare func(*fixture), test func(f *fixture, s scenario, apply func() string)) {
	t.Parallel()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			prepare(f)
			f.runShell(f.host, s.setup)
			f.startRun()
			f.expectEqual("replica after Reset", describeTree(f.replica), f.describeExpectedReplica())
			test(f, s, func() string {
				f.runShell(f.host, s.host)
				f.runShell(f.replica, s.box)
				return describeTree(f.host)
			})
			f.expectCleanReset()
		})
	}
}

func (f *fixture) expectOutcome(s scenario, undone string) {
	f.Helper()
	f.expectEqual("host", describeTree(f.host), s.expected)
	f.expectEqual("held items", f.describeHeld(), s.held)
	for range 2 {
		f.undo()
		f.expectEqual("host after undo", describeTree(f.host), undone)
		f.redo()
		f.expectEqual("host after redo", describeTree(f.host), s.expected)
	}
}

func testLiveScenario(f *fixture, s scenario, apply func() string) {
	f.flush()
	undone := apply()
	f.waitUntil("host before Finish", func() string { f.flush(); return describeTree(f.host) }, s.expected)
	if s.host != "" && s.name != "special files stay on their side" {
		f.waitUntil("replica before Finish", func() string { f.flush(); return describeTree(f.replica) }, f.describeExpectedReplica())
	}
	f.finishRun()
	f.expectOutcome(s, undone)
}

func TestScenariosWithEvents(t *testing.T) {
	forEachScenario(t, func(f *fixture) { f.watched = true }, testLiveScenario)
}

func TestScenariosWithPolling(t *testing.T) {
	forEachScenario(t, func(*fixture) {}, testLiveScenario)
}

func TestScenariosInRecovery(t *testing.T) {
	forEachScenario(t, func(*fixture) {}, func(f *fixture, s scenario, apply func() string) {
		undone := apply()
		for range 2 {
			f.recoverRun()
			f.finishRun()
		}
		f.expectOutcome(s, undone)
	})
}

func TestScenariosWithDeferredDelivery(t *testing.T) {
	forEachScenario(t, func(f *fixture) { f.deferred = true }, func(f *fixture, s scenario, apply func() string) {
		undone := apply()
		f.flush()
		f.finishRun()
		f.expectEqual("host before apply", describeTree(f.host), undone)
		f.replay(journal.Replay{To: journal.After})
		f.expectEqual("host after apply", describeTree(f.host), s.expected)
		f.undo()
		f.expectEqual("host after undo", describeTree(f.host), cmp.Or(s.undoneDeferred, undone))
	})
}
