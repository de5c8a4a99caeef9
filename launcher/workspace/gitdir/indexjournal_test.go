package gitdir

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"agentbox/launcher/pkg/safefs"
)

// conflictingMerge leaves the host in a merge of branch a, with a conflict in the file f.
const conflictingMerge = `git switch -q a; echo theirs >f; git add f; git commit -qm theirs
	git switch -q main; echo ours >f; git add f; git commit -qm ours; git merge a >/dev/null || true`

func (w *world) readChanges() IndexChanges {
	w.t.Helper()
	changes, err := ReadIndexChanges(w.run)
	w.check(err)
	return changes[safefs.Path(w.dir+"/project")]
}

func (w *world) expectChangedPaths(expected string) {
	w.t.Helper()
	var paths []string
	for _, change := range w.readChanges().Entries {
		paths = append(paths, string(change.Path))
	}
	w.expect(strings.Join(paths, " "), expected)
}

// undo reverts the run's refs, index changes and operation.
func (w *world) undo() {
	w.t.Helper()
	ctx, repo, reversed := context.Background(), w.private.Repos()[0], w.readChanges().Reversed()
	kept, err := reversed.Stage(ctx, repo, false)
	if w.check(err); len(kept) > 0 {
		w.t.Errorf("undo kept %q", kept)
	}
	summary, err := ReadSummary(w.run)
	w.check(err)
	refs, err := repo.Refs(ctx)
	w.check(err)
	moves, _ := summary.TrailOf(repo).Reversed().Follow(refs, false)
	w.check(repo.MoveRefs(ctx, "undo", moves))
	w.check(reversed.Resume(ctx, repo))
}

func TestTheJournalHasOnlyTheBoxsChangesCoalesced(t *testing.T) {
	isolate(t)
	w := newWorld(t, t.TempDir(), Options{})
	w.box("echo 1 | tee keys/a restored interleaved >/dev/null; git add keys/a restored interleaved")
	w.host("echo user >users; git add users")
	w.reconcile()
	w.expectChangedPaths("interleaved keys/a restored")
	w.host("echo user >interleaved; git add interleaved")
	w.reconcile()
	w.box("echo 2 | tee keys/a interleaved >/dev/null; git add keys/a interleaved; git rm -qf restored")
	summary := w.settle()
	w.expectChangedPaths("interleaved keys/a")
	w.undo()
	w.expect(w.host("git ls-files; git show :interleaved :keys/a :users"), "interleaved keys/a users user secret user")
	if report, _ := json.Marshal(summary); strings.Contains(string(report), "interleaved") {
		t.Errorf("the summary has the journal: %s", report)
	}
}

func TestARunThatStagesNothingWritesNoJournal(t *testing.T) {
	isolate(t)
	w := newWorld(t, t.TempDir(), Options{})
	w.host("git add loose")
	w.reconcile()
	w.box("git status")
	w.settle()
	w.expect(w.host("ls ../run"), "")
}

func TestTheHostsEntriesWinOverACollidingPath(t *testing.T) {
	isolate(t)
	w := newWorld(t, t.TempDir(), Options{})
	const add = `add() { git update-index --add --cacheinfo 100644,$(git rev-parse :keys/a),$1; }; `
	w.host(add + "add one/file; add two")
	w.box(add + "add one; add two/file; git rm -q --cached keys/a; git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:keys/a),keys")
	w.settle()
	w.expect(w.host("git ls-files"), "keys one/file two")
	w.undo()
	w.expect(w.host("git ls-files"), "keys/a one/file two")
}

func TestChangesThatArriveAfterAFailureAreJournaled(t *testing.T) {
	isolate(t)
	for name, fault := range map[string]struct{ cause, repair string }{
		"the index is locked":           {"touch .git/index.lock", "rm .git/index.lock"},
		"no space left for the journal": {"ln -s /dev/full ../run/git-0.journal.json.new", "rm ../run/git-0.journal.json.new"},
	} {
		if _, err := os.Stat("/dev/full"); err != nil && strings.Contains(fault.cause, "/dev/full") {
			continue
		}
		w := newWorld(t, t.TempDir(), Options{})
		w.box("git add loose; git commit -qm box")
		w.host(fault.cause)
		if w.private.members[0].reconcile(t.Context(), false) == nil {
			t.Errorf("%s: the pass succeeded", name)
		}
		w.expectChangedPaths("")
		w.expect(w.host("git ls-files"), "keys/a")
		w.host(fault.repair)
		w.settle()
		w.expect(w.host("git ls-files; git log --format=%s"), "keys/a loose box start")
		w.undo()
		w.expect(w.host("git ls-files; git log --format=%s"), "keys/a start")
	}
}

// The git wrapper copies the run's directory as a killed launcher would leave it.
func TestTheJournalSurvivesACrashAroundTheIndexUpdate(t *testing.T) {
	isolate(t)
	wrapGit(t, `case "$*" in *--index-info*) [ -e ../crashed ] || { cp -a ../run ../crashed; cp .git/index ../index; } ;; esac`)
	for restoreIndex, expectedBeforeRecovery := range map[string]string{"true": "loose", "cp ../index .git/index": ""} {
		w := newWorld(t, t.TempDir(), Options{})
		w.box("git add loose")
		w.reconcile()
		w.host("rm -r ../run; cp -a ../crashed ../run; " + restoreIndex)
		w.expectChangedPaths(expectedBeforeRecovery)
		w.settle()
		w.expect(w.host("git ls-files"), "keys/a loose")
		w.host("echo later >loose; git add loose")
		w.expectChangedPaths("loose")
	}
}

func TestAnIndexThatFollowsHeadIsJournaled(t *testing.T) {
	isolate(t)
	w := newWorld(t, t.TempDir(), Options{})
	w.box("git add loose; git commit -qm box; rm $GIT_DIR/index")
	w.host("touch users; git add users")
	w.settle()
	w.expectChangedPaths("loose")
	w.undo()
	w.expect(w.host("git ls-files"), "keys/a users")
}

func TestApplyIsJournaled(t *testing.T) {
	isolate(t)
	w := newWorld(t, t.TempDir(), Options{Deferred: true})
	w.box("git add loose")
	w.settle()
	w.expectChangedPaths("")
	w.host("touch users; git add users")
	_, err := Apply(t.Context(), w.run)
	w.check(err)
	w.expectChangedPaths("loose")
}

func TestUndoRestoresAMergeThatTheBoxConcluded(t *testing.T) {
	isolate(t)
	w := newRepository(t, t.TempDir(), conflictingMerge).prepare(Options{}, nil)
	const state = "git ls-files -s; git rev-parse HEAD; cat .git/MERGE_*"
	before := w.host(state)
	w.box("git add f")
	w.reconcile()
	w.box("git commit -qm merged")
	w.settle()
	w.expect(w.host("git ls-files -u; ls .git | grep MERGE_ || true"), "")
	w.undo()
	w.expect(w.host(state), before)
}

func TestUndoEndsAMergeThatTheBoxBegan(t *testing.T) {
	isolate(t)
	w := newRepository(t, t.TempDir(), conflictingMerge+"; git merge --abort").prepare(Options{}, nil)
	const state = "git ls-files -u | wc -l; ls .git | grep MERGE_HEAD || true"
	w.box("git merge a || true")
	w.settle()
	w.expect(w.host(state), "2 MERGE_HEAD")
	w.undo()
	w.expect(w.host(state), "0")
}

func TestIndexStateIsComparedWithoutAPrivateDirectory(t *testing.T) {
	isolate(t)
	w := newRepository(t, t.TempDir(), "")
	repo, err := Open(w.dir + "/project")
	w.check(err)
	file := w.run.Dir + "/saved"
	w.check(SaveIndexState(t.Context(), repo, file))
	w.host("git add loose; git rm -q keys/a")
	w.check(SaveIndexState(t.Context(), repo, file)) // keeps the first state
	changes, err := IndexChangesSince(t.Context(), repo, file)
	w.check(err)
	_, err = changes.Reversed().Stage(t.Context(), repo, false)
	w.check(err)
	w.check(RemoveIndexState(file))
	w.expect(w.host("git ls-files; ls ../run"), "keys/a")
}
