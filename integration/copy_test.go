package integration

import (
	"fmt"
	"regexp"
	"testing"

	"agentbox/integration/rig"
)

func TestACopyReachesTheHostOnlyThroughApply(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, m *rig.Machine) {
		workInProgress(m)
		m.Write(".env", canary)
		before, status := projectState(m), m.Sh("git status --porcelain | grep -v .env").OK()
		whilePaused(m.BoxSh("git status --porcelain; cat .env; "+reshape+"; "+writing("planted", ".envrc")+pause, "--copy", "--bypass"), func() {
			expectSame(t, "during the run", projectState(m), before)
			expectNowhereOnDisk(t, m.Path("~/.local"), canary)
		}).ExpectStatus(0).ExpectStdoutLines(status).ExpectStderr("apply").ExpectAbsent(canary)
		expectSame(t, "after the run", projectState(m), before)
		m.Agentbox("diff").Run().ExpectStdoutContains("not applied", "notes/in", "+box", "main moved", "+planted")
		m.Agentbox("undo").Run().ExpectRefusal("has not been applied")

		m.Agentbox("apply").Run().ExpectStatus(125)
		expectSame(t, "without agreement", projectState(m), before)
		m.Agentbox("apply", "--skip-held").OK()
		expectFile(t, m, "notes/in", "box\n")
		expectFile(t, m, ".env", canary)
		expectSame(t, "the commit", m.Git("log", "-1", "--format=%s"), "box")
		expectSame(t, "the status", m.Git("status", "--porcelain"), "?? .env")

		m.Agentbox("undo").OK()
		expectSame(t, "after undo", projectState(m), before)
	})
}

func TestAKilledApplyIsFinishedByTheNextCommand(t *testing.T) {
	t.Parallel()
	atEveryStep(t, []string{renames}, func(m *rig.Machine) {
		m.InitGit()
		m.BoxSh("rm README.md; mkdir new; echo box > new/a; git add -A; git commit -qm box", "--copy").OK()
	}, "apply", func(t *testing.T, m *rig.Machine) {
		expectOnHost(t, m, "agentbox apply >/dev/null; cat new/a; "+gitHistory+"; "+gitIsSound, "box box Start")
		expectOnHost(t, m, "agentbox undo >/dev/null; ls; "+gitHistory+"; "+gitIsSound, "README.md Start")
	})
}

func TestManyCopiesRunAtOnce(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("shared", "old\n")
	m.InitGit()
	var boxes []*rig.Process
	for i := range 4 {
		boxes = append(boxes, m.BoxSh(fmt.Sprintf("echo %d > own-%[1]d; test %[1]d -lt 2 || echo %[1]d > shared"+pause+"ls own-*", i), "--copy").Start())
		boxes[i].Stdout.WaitFor("paused")
	}
	var ids []string
	for i, box := range boxes {
		box.Send("\n")
		result := box.Wait().ExpectStatus(0).ExpectStdoutLines(fmt.Sprintf("paused\nown-%d\n", i))
		ids = append(ids, regexp.MustCompile(`agentbox diff (\S+)`).FindStringSubmatch(result.Stderr)[1])
	}
	for _, id := range ids[:3] {
		m.Agentbox("apply", id).OK()
	}
	m.Agentbox("apply", ids[3]).Run().ExpectStatus(125).ExpectStderr("held as conflicts: shared", "--force")
	expectSame(t, "the files", m.Sh("cat own-* shared").OK(), "0\n1\n2\n3\n2")
	m.Agentbox("apply", ids[3], "--force").OK()
	expectSame(t, "the files", m.Sh("cat own-* shared").OK(), "0\n1\n2\n3\n3")
}

func TestACopyCarriesLargeAndIgnoredFiles(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write(".gitignore", "results\n")
	m.InitGit()
	m.BoxSh("truncate -s 1G model; mkdir results; truncate -s 40M results/a; touch .envrc; git add .envrc; git commit -qm env; rm .envrc", "--copy").OK()
	if run := lastReview(t, m); len(run.Committed) != 1 {
		t.Fatalf("expected the commit to be flagged: %+v", run.Summary)
	}
	m.Agentbox("apply").OK()
	expectSame(t, "the sizes", m.Sh("stat -c %s model results/a").OK(), fmt.Sprint(1<<30, "\n", 40<<20))
	m.Agentbox("run", "--engine", "host", "--copy", "true").Run().ExpectRefusal("--copy")
}

func TestACopyThatOnlyChangedGitIsNotPruned(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	gitInBox(t, m, ".", "git switch -qc side; save a; echo x >>a; git stash -q; git switch -q main", "--copy")
	id := lastRunID(t, m)
	m.BoxSh("touch later").OK()
	m.Agentbox("prune", "--days", "0", "--yes").OK()
	m.Agentbox("diff", id).Run().ExpectStdoutContains("side was created", "stashed")
	m.Agentbox("apply", id).OK()
	expectOnHost(t, m, gitHistory+"side; git stash list | wc -l", "a Start 1")
}

func TestACopyOfASubfolderWithPrivateRoots(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("app/code", "old\n")
	m.InitGit()
	boxWith(m, "privateRoots: [node_modules]", "touch node_modules/package; echo new > code; git commit -qam new", "--copy").In("app").OK()
	m.Agentbox("apply").In("app").OK()
	expectSame(t, "the folder", m.Sh("ls -A app; cat app/code; git status --porcelain").OK(), "code\nnew")
}
