package integration

import (
	"testing"

	"agentbox/integration/rig"
)

func TestReplicaNeverDeliversAProtectedFileThatIsRewritten(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	watcher := m.Command("python3", m.Write("~/watch.py", inotifyWatcher), ".envrc").Start()
	watcher.Stdout.WaitFor("watching")
	m.BoxSh("for i in $(seq 60); do echo box $i | tee .envrc >ordinary; sleep 0.01; done").Run().ExpectStatus(0).ExpectStderr("held for review", ".envrc")
	expectFile(t, m, "ordinary", "box 60\n")
	expectGone(t, m, ".envrc")
	expectSame(t, "the watcher's output", watcher.Stdout.String(), "watching\n")
	m.Agentbox("apply", "--yes").OK()
	watcher.Wait().ExpectStdoutLines("box 60")
}

// newTeamProject has a remote whose main is one commit ahead, which adds and changes protected files.
func newTeamProject(t *testing.T) *rig.Machine {
	m := rig.New(t)
	m.Write(".vscode/tasks.json", "old\n")
	m.InitGit()
	m.Host("git.test").HTTPS(m.Remote("origin"))
	gitOnHost(m, `git remote add origin https://git.test/team/project.git; git push -qu origin main; git clone -q https://git.test/team/project.git ~/teammate
		cd ~/teammate; echo team | tee .pre-commit-config.yaml >.vscode/tasks.json; git add -A; git commit -qm team; git push -q`)
	return m
}

func TestReplicaLeavesProtectedFilesThatTheUserPulls(t *testing.T) {
	t.Parallel()
	m := newTeamProject(t)
	box := startGitShell(m, "--bypass")
	gitOnHost(m, "git pull -q; echo mine >.envrc")
	box.waitForOutput(t, "cat .pre-commit-config.yaml; git status --porcelain; "+gitHistory+"-1", "team\nteam")
	box.do("echo box >>README.md; git commit -qam box")
	box.end().ExpectStatus(0).ExpectAbsent("held")
	expectOnHost(t, m, "cat .pre-commit-config.yaml .envrc; git show --format=%s --name-only; "+gitIsSound, "team mine box README.md ?? .envrc")
}

func TestReplicaDeliversProtectedFilesThatTheBoxPulls(t *testing.T) {
	t.Parallel()
	m := newTeamProject(t)
	m.BoxSh("git pull -q && echo box >>README.md && git commit -qam box", "--bypass", "--allow", "git.test").Run().ExpectStatus(0).ExpectAbsent("held", "flagged")
	expectOnHost(t, m, "cat .pre-commit-config.yaml .vscode/tasks.json; git show --format=%s --name-only; "+gitIsSound, "team team box README.md")
}

func TestReplicaKeepsAProtectedFileThatTheBoxCommits(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	box := startGitShell(m, "--bypass")
	box.do("save .pre-commit-config.yaml")
	waitForHostOutput(t, m, gitHistory+"-1", ".pre-commit-config.yaml")
	flushFiles(m)
	expectSame(t, "in the box", box.do("ls .pre*; git status --porcelain"), ".pre-commit-config.yaml")
	box.end().ExpectStatus(0).ExpectStderr("your tree lacks the committed .pre-commit-config.yaml")
	expectGone(t, m, ".pre-commit-config.yaml")
	m.Agentbox("apply", "--yes").OK()
	expectOnHost(t, m, gitIsSound, "")
}

func TestReplicaHoldsADirectoryAsOneFindingUntilItIsDiscarded(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	m.BoxSh("mkdir -p .husky/_; for i in $(seq 17); do echo hook >.husky/_/$i; done; echo box | tee .envrc .mcp.json >code").
		Run().ExpectStatus(0).ExpectStderr(".envrc, .husky (17 files), .mcp.json")
	m.Agentbox("discard", "--only", "code").Run().ExpectRefusal("nothing is held")
	m.Agentbox("discard", "--only", ".husky").OK()
	m.Agentbox("diff").Run().ExpectStdoutContains(".envrc", ".mcp.json").ExpectAbsent(".husky")
	m.Agentbox("apply", "--yes", "--only", ".envrc").OK()
	m.Agentbox("discard").OK()
	m.Agentbox("apply", "--yes").Run().ExpectStatus(0).ExpectStderr("nothing to apply")
	expectOnHost(t, m, "LC_ALL=C ls -A", ".envrc .git README.md code")
	expectSame(t, "the next run", m.BoxSh("echo $(LC_ALL=C ls -A)").OK(), ".envrc .git README.md code")
}

func TestReplicaHoldsAProtectedFileFromAForgedRemoteBranch(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	gitInBox(t, m, ".", `echo planted >.mcp.json; git add .mcp.json; git update-ref refs/remotes/origin/x $(git commit-tree -m x $(git write-tree)); git rm -qf .mcp.json`)
	expectOnHost(t, m, "git show origin/x:.mcp.json", "planted")
	for _, script := range []string{"git show origin/x:.mcp.json >.mcp.json; git branch local origin/x", "git show local:.mcp.json >.mcp.json"} {
		m.BoxSh(script).Run().ExpectStatus(0).ExpectStderr("held for review")
		expectGone(t, m, ".mcp.json")
	}
}

func TestReplicaHoldsAProtectedFileThatALiveBoxCommitted(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	first := startGitShell(m)
	first.do("git switch -qc side; save .mcp.json; git switch -q main")
	rig.WaitUntil(t, "the branch on the host", func() bool { return m.Sh("git cat-file -e side:.mcp.json").Run().Status == 0 })
	m.BoxSh("git show side:.mcp.json >.mcp.json").Run().ExpectStatus(0).ExpectStderr("held for review")
	expectGone(t, m, ".mcp.json")
	first.end().ExpectStatus(0)
}
