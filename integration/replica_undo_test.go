package integration

import (
	"regexp"
	"testing"

	"agentbox/integration/rig"
)

func TestReplicaUndoRestoresAnIgnoredDirectory(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write(".gitignore", "data/\n")
	m.InitGit()
	m.Sh("mkdir data; seq 2000 | split -l1 -a3 - data/").OK()
	before := projectState(m)
	for script, counts := range map[string]string{"git clean -fdxq": "files: 2000 deleted", "mv data data_old": "files: 2000 added, 2000 deleted"} {
		m.BoxSh(script, "--bypass").Run().ExpectStatus(0).ExpectStderr(counts)
		expectGone(t, m, "data")
		m.Agentbox("undo").OK()
		expectSame(t, "after undoing "+script, projectState(m), before)
	}
}

func TestReplicaUndoRevertsOnlyItsOwnRun(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Sh("echo old | tee first second >user; seq 30 >common").OK()
	m.InitGit()
	first := startGitShell(m, "--bypass")
	firstID := lastRunID(t, m)
	second := startGitShell(m, "--bypass")
	first.do("echo 1 | tee first >first-new; sed -i 1s/.*/first/ common")
	second.waitForOutput(t, "head -1 common", "first")
	second.do("echo 2 | tee second >second-new; sed -i 15s/.*/second/ common")
	waitForHostOutput(t, m, "sed -n 15p common", "second")
	m.Sh("echo 3 | tee user >user-new; sed -i 30s/.*/user/ common").OK()
	first.waitForOutput(t, "echo $(cat second-new user-new; tail -1 common)", "2 3 user")
	first.end().ExpectStatus(0).ExpectStderr("files: 1 added, 2 modified")
	second.end().ExpectStatus(0).ExpectStderr("files: 1 added, 2 modified")
	m.Agentbox("undo", firstID).OK()
	expectOnHost(t, m, "cat first second user *-new; sed -n '1p;15p;30p' common", "old 2 3 2 3 1 second user")
}

func TestReplicaUndoNamesARevertThatWorks(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	m.BoxSh(gitScript("save a; save b"), "--bypass").OK()
	gitOnHost(m, "save later")
	result := m.Agentbox("undo").Run().ExpectFailure().ExpectStderr("later commits", "git revert")
	expectOnHost(t, m, "ls; "+gitIsSound, "README.md a b later")
	gitOnHost(m, regexp.MustCompile("git revert [^`]+").FindString(result.Stderr)+" --no-edit")
	expectOnHost(t, m, "ls; "+gitIsSound, "README.md later")
}

func TestReplicaUndoIsCompleteAfterACommitOnAFullDisk(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	fill, free := smallDisk(t, m, m.Project)
	m.InitGit()
	before := projectState(m)
	box := startGitShell(m, "--bypass")
	fill()
	box.do("save README.md; save new")
	box.end()
	free()
	m.Agentbox("undo").OK()
	expectSame(t, "after undo", projectState(m), before)
	expectOnHost(t, m, gitIsSound, "")
}

func TestReplicaUndoRemovesFilesWithoutFreeSpace(t *testing.T) {
	t.Parallel()
	for _, fullDir := range []string{"~", "."} {
		t.Run(fullDir, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t)
			fill, _ := smallDisk(t, m, m.Path(fullDir))
			m.Mkdir(m.Project)
			m.BoxSh("head -c 300K /dev/urandom >output", "--bypass").OK()
			fill()
			m.Agentbox("undo").OK()
			expectGone(t, m, "output")
		})
	}
}

func TestReplicaUndoRestoresFileMetadata(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Sh(`echo data | tee linked attributed >dated; ln linked alias; truncate -s 50M sparse; echo end >>sparse
		python3 -c 'import os; os.setxattr("attributed", "user.origin", b"host")'; touch -d '2001-02-03 04:05:06.789' *`).OK()
	const describe = `stat -c '%n %h %s %b %y' *; cksum *; test linked -ef alias; python3 -c 'import os; print(os.getxattr("attributed", "user.origin"))'`
	before := gitOnHost(m, describe)
	for _, script := range []string{"rm *", "for f in *; do echo box >>$f; done", "echo box >linked; touch dated"} {
		m.BoxSh(script, "--bypass").OK()
		m.Agentbox("undo").OK()
		expectSame(t, "after undoing "+script, gitOnHost(m, describe), before)
	}
}

func TestReplicaUndoOnlyRevertsTheGivenPathsOfEachRoot(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Sh("mkdir src ~/lib; echo old | tee src/a src/b top ~/lib/a >~/lib/b").OK()
	m.InitGit()
	const show = "cat src/* top ~/lib/*"
	// Without --bypass the run is attended.
	m.BoxSh("rm src/b; echo new | tee src/a src/c top ~/lib/a >~/lib/b", "--writable", "~/lib").OK()
	m.Agentbox("undo", "--only", "README.md").Run().ExpectRefusal("README.md")
	m.Agentbox("undo", "--only", "a").In("src").OK()
	expectOnHost(t, m, show, "old new new new new")
	m.Agentbox("undo", "--only", "src", "--only", m.Path("~/lib/b")).OK()
	expectOnHost(t, m, show, "old old new new old")
	m.Agentbox("undo").OK()
	expectOnHost(t, m, show+"; "+gitIsSound, "old old old old old")
	m.Agentbox("undo", "--redo").OK()
	expectOnHost(t, m, "ls src; "+show, "a c new new new new new")
}
