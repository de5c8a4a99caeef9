package integration

import (
	"testing"

	"agentbox/integration/rig"
)

const (
	format1State          = "~/.local/state/agentbox"
	format1ProtectedFiles = "grep -s '' .envrc .vscode/settings.json sub/.envrc sub/repo/.git/hooks/pre-commit; true"
	format1Unreviewed     = ".vscode/settings.json:original\nsub/.envrc:original"
	format1Reviewed       = ".envrc:box\n.vscode/settings.json:box\nsub/.envrc:original\nsub/repo/.git/hooks/pre-commit:box"
	// format1TrackedState is expectFormat1Tree's command for a project with directories.
	format1TrackedState = "grep -sH '' added committed deleted modified; git log -1 --format=%s main && git status --porcelain"
)

func expectShellOutput(t *testing.T, m *rig.Machine, script, expected string) {
	t.Helper()
	if actual := m.Sh(script).OK(); actual != expected {
		t.Fatalf("%s printed:\n%s\nexpected:\n%s", script, actual, expected)
	}
}

func TestFormat1AppliedCopyIsUndoneAndRedone(t *testing.T) {
	m := unpackFormat1Fixture(t, "migration", "applied")
	expectFormat1Tree(t, m, format1After)
	m.Agentbox("undo", "--yes").OK()
	expectFormat1Tree(t, m, format1Before)
	m.Agentbox("undo", "--redo", "--yes").OK()
	expectFormat1Tree(t, m, format1After)
}

func TestFormat1UndoneRunIsRedoneForEveryFileType(t *testing.T) {
	m := unpackFormat1Fixture(t, "migration", "undone")
	const describe = "stat -c '%n %F' directory* modified; stat -c '%n %s' large empty; stat -c %a committed; readlink link; find directory modified -type f -exec grep -Hc '' {} +"
	before := m.Sh(describe).OK()
	m.Agentbox("undo", "--redo", "--yes").OK()
	expectShellOutput(t, m, describe, "directory regular file\nmodified directory\nlarge 2000004\nempty 4\n755\ndeleted\ndirectory:1\nmodified/file:1")
	m.Agentbox("undo", "--yes").OK()
	expectShellOutput(t, m, describe, before)
}

func TestFormat1HiddenFileFollowsItsRenamedDirectory(t *testing.T) {
	m := unpackFormat1Fixture(t, "migration", "moved")
	const listFiles = "find old new 2>/dev/null | sort"
	m.Agentbox("diff").Run().ExpectStatus(0).ExpectAbsent("hidden-value")
	m.Agentbox("undo", "--yes").OK()
	expectShellOutput(t, m, listFiles, "old\nold/.env\nold/file")
	m.Agentbox("undo", "--redo", "--yes").OK()
	expectShellOutput(t, m, listFiles, "new\nnew/.env\nnew/file")
}

func TestFormat1UndoKeepsWhatTheUserCommittedDuringTheRun(t *testing.T) {
	m := unpackFormat1Fixture(t, "migration", "shared")
	m.Agentbox("undo", "--yes").Run().ExpectStderr("committed", "--force")
	expectFormat1Tree(t, m, "committed:user\ndeleted:original\nmodified:original\nFrom the user")
	m.Agentbox("undo", "--force", "--yes").OK()
	expectShellOutput(t, m, "cat committed", "original")
}

func TestFormat1InterruptedUndoIsFinished(t *testing.T) {
	m := newFormat1Machine(t, "checkpoint")
	id := readFormat1Report(t, m).Run
	m.Write(format1State+"/moving/"+id+".json", `{"version":1,"content":{"to":"before"}}`)
	m.Sh("rm added; echo original >deleted").OK()
	m.Agentbox("diff").Run().ExpectStatus(0).ExpectStderr("finished an interrupted undo")
	expectFormat1Tree(t, m, format1Before)
}

func TestFormat1InterruptedConversionIsRepeated(t *testing.T) {
	m := newFormat1Machine(t, "checkpoint")
	runDir := format1State + "/runs/" + readFormat1Report(t, m).Run
	m.Sh("cp " + runDir + "/workspace-summary.json ~/summary").OK()
	expected := m.Agentbox("diff").OK()
	m.Sh("cp ~/summary " + runDir + "/workspace-summary.json; truncate --size=-50 " + runDir + "/workspace-journal-0/log").OK()
	if actual := m.Agentbox("diff").OK(); actual != expected {
		t.Errorf("diff printed:\n%s\nexpected:\n%s", actual, expected)
	}
	m.Agentbox("undo", "--yes").OK()
	expectFormat1Tree(t, m, format1Before)
}

func TestFormat1UnusableCheckpointRefusesUndo(t *testing.T) {
	for expectedError, script := range map[string]string{
		"damaged":         "truncate --size=10 " + format1State + "/projects/*/checkpoints/*.pack",
		"has been pruned": "rm -r " + format1State + "/projects/*/checkpoints",
	} {
		t.Run(expectedError, func(t *testing.T) {
			m := newFormat1Machine(t, "checkpoint")
			m.Sh(script).OK()
			m.Agentbox("undo", "--yes").Run().ExpectRefusal(expectedError)
			m.Agentbox("diff").Run().ExpectStatus(0).ExpectStdoutContains("added", "deleted")
			expectFormat1Tree(t, m, format1After)
		})
	}
}

func TestFormat1KilledRunIsFinalized(t *testing.T) {
	m := unpackFormat1Fixture(t, "migration", "killed")
	expectShellOutput(t, m, "cat .envrc sub/repo/.git/hooks/pre-commit; find added -perm -4000", "box\nbox\nadded")
	m.Agentbox("diff").Run().ExpectStatus(0).ExpectStdoutLines("+++ b/added", "--- a/deleted", "+++ b/.envrc").ExpectAbsent("hidden-value")
	expectShellOutput(t, m, format1ProtectedFiles+"; find added -perm -4000", format1Unreviewed)
	expectShellOutput(t, m, format1TrackedState, format1After)
	m.Agentbox("undo", "--yes").OK()
	expectShellOutput(t, m, format1TrackedState+"; cat .env", format1Before+"\nTOKEN=hidden-value")
	m.Agentbox("apply", "--yes").OK()
	expectShellOutput(t, m, format1ProtectedFiles, format1Reviewed)
}

// With new inodes no mount counts as intact, as when the box has renamed a parent directory.
func TestFormat1KilledRunRestoresProtectedFiles(t *testing.T) {
	m := unpackFormat1Fixture(t, "migration", "killed")
	m.Sh("rm sub/.envrc; rm -r .vscode; ln -s sub .vscode").OK()
	m.Agentbox("diff", "--stat").Run().ExpectStatus(0).ExpectStdoutContains("sub/.envrc  (its removal")
	expectShellOutput(t, m, format1ProtectedFiles+"; find .vscode -type l", format1Unreviewed)
}

func TestFormat1KilledCopyIsAppliedAndUndone(t *testing.T) {
	m := unpackFormat1Fixture(t, "migration", "killed-copy")
	m.Agentbox("diff").Run().ExpectStatus(0).ExpectStdoutLines("+++ b/added", "--- a/deleted", "+++ b/.envrc")
	expectShellOutput(t, m, format1TrackedState, format1Before)
	expectShellOutput(t, m, format1ProtectedFiles, format1Unreviewed)
	m.Agentbox("apply", "--yes").OK()
	expectShellOutput(t, m, format1ProtectedFiles+"; rm .envrc", format1Reviewed)
	expectShellOutput(t, m, format1TrackedState, format1After)
	m.Agentbox("undo", "--yes").OK()
	expectShellOutput(t, m, format1TrackedState, format1Before)
}

func TestFormat1KilledRunWithoutCheckpointIsFinalized(t *testing.T) {
	m := unpackFormat1Fixture(t, "migration", "killed-no-checkpoint")
	m.Agentbox("diff", "--stat").Run().ExpectStatus(0).ExpectStdoutContains("added", "pre-commit")
	expectShellOutput(t, m, format1ProtectedFiles, format1Unreviewed)
	expectShellOutput(t, m, format1TrackedState, format1After)
	m.Agentbox("undo", "--yes").Run().ExpectRefusal("no checkpoint")
	m.Agentbox("apply", "--yes").OK()
	expectShellOutput(t, m, format1ProtectedFiles, format1Reviewed)
}

func TestFormat1PruneRemovesOnlyUnneededCheckpoints(t *testing.T) {
	m := newFormat1Machine(t, "displaced")
	const countStores = "ls -d " + format1State + "/projects/*/checkpoints | wc -l"
	m.Agentbox("prune", "--yes").OK()
	expectShellOutput(t, m, countStores, "4") // of 5: masking its report has converted the run in "secret"

	m.Sh("rm -r " + format1State + "/runs/" + readFormat1Report(t, m).Run).OK()
	m.Project = m.Path("~/checkpoint")
	m.Agentbox("diff").OK()
	m.Agentbox("prune", "--yes").OK()
	expectShellOutput(t, m, countStores, "2")
	m.Agentbox("undo", "--yes").OK()
	expectFormat1Tree(t, m, format1Before)
	m.Project = m.Path("~/copy")
	m.Agentbox("apply", "--yes").OK()
	expectFormat1Tree(t, m, format1After)
}
