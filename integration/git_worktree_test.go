package integration

import (
	"strings"
	"testing"

	"agentbox/integration/rig"
)

const worktreeCount = "git worktree list | wc -l; "

func TestAWorktreeRunLeavesTheProjectAlone(t *testing.T) {
	t.Parallel()
	onTwoSetUps(t, func(t *testing.T, m *rig.Machine) {
		m.InitGit()
		m.Write("uncommitted", "x")
		m.BoxSh(gitScript("test ! -e uncommitted; test ! -e "+m.Project+"/README.md; save a; touch draft"), "--worktree", "agent/x").Run().
			ExpectStatus(0).ExpectStderr("worktree agent/x is kept in")
		expectOnHost(t, m, "ls; "+gitHistory+"; "+gitHistory+"agent/x", "README.md uncommitted Start a Start")
		if got := gitInBox(t, m, ".", "git status -sb", "--worktree", "agent/x"); got != "## agent/x\n?? draft" {
			t.Errorf("the second run found:\n%s", got)
		}
	})
}

func TestAWorktreeIsRemovedOnlyWithoutLoss(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ end, script, said, want string }{
		{"auto", "true", "are removed", "1 main"},
		{"auto", "save a", "new commits", "2 main w"},
		{"auto", "touch x.ignored", "not committed", "2 main w"},
		{"auto", "touch .envrc", "something for", "2 main w"},
		{"keep", "true", "as asked", "2 main w"},
		{"remove", "save a", "its branch is kept", "1 main w"},
		{"remove", "touch a", "not committed", "2 main w"},
		{"remove", "git switch -q --detach; save a", "on no branch", "2 main w"},
		{"remove", "git init -q in; (cd in; save a); git add in; git commit -qm in", "another repository", "2 main w"},
	} {
		t.Run(c.end+" "+c.said, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t)
			m.Write(".gitignore", "*.ignored\n")
			m.InitGit()
			m.BoxSh(gitScript(c.script), "--worktree", "w", "--worktree-end", c.end).Run().ExpectStatus(0).ExpectStderr(c.said)
			expectOnHost(t, m, worktreeCount+"git branch --format='%(refname:short)'", c.want)
		})
	}
}

func TestWhatIsHiddenStaysHiddenInAWorktree(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("keys/a", "CANARY")
	m.Write("b.pem", "CANARY")
	m.InitGit()
	m.BoxSh("cat keys/a b.pem", "--worktree", "w").Run().ExpectStdoutLines("CANARYCANARY")
	m.BoxSh("cat keys/a b.pem; git add -A; git commit --allow-empty -m all", "--worktree", "w", "--hide", "keys", "--hide", "**/*.pem").Run().
		ExpectStatus(0).ExpectAbsent("CANARY")
	expectOnHost(t, m, "git show --format=%s --stat w", "all")
}

func TestAWorktreeInUseIsNotRemoved(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	first := startGitShell(m, "--worktree", "w")
	m.BoxSh("true", "--worktree", "w", "--worktree-end", "remove").Run().ExpectStderr("another run is using it")
	first.do("save a")
	first.end().ExpectStatus(0)
	expectOnHost(t, m, gitHistory+"w", "a Start")
}

func TestAFreshWorktreeStartsFromTheRemote(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	fresh := []string{"--worktree", "w", "--worktree-from", "fresh"}
	m.BoxSh("true", fresh...).Run().ExpectRefusal("default branch")
	gitOnHost(m, "git clone -q . ../origin; git remote add origin ../origin; save local; cd ../origin; git switch -qc trunk; save upstream")
	if got := gitInBox(t, m, ".", gitHistory, fresh...); got != "upstream\nStart" {
		t.Errorf("the worktree has:\n%s", got)
	}
	expectOnHost(t, m, "git for-each-ref --format='%(refname)'", "refs/heads/main")
}

func TestManyWorktreesRunAtOnce(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	gitOnHost(m, "mkdir sub; save sub/x")
	var runs []*rig.Process
	for name := range strings.SplitSeq("a b c d e f", " ") {
		runs = append(runs, m.BoxSh(gitScript("test -e x; save "+name), "--worktree", name, "--worktree-end", "remove").In("sub").Start())
	}
	for _, run := range runs {
		run.Wait().ExpectStatus(0)
	}
	expectOnHost(t, m, worktreeCount+"git branch --format='%(subject)'", "1 a b c d e f sub/x")
}

func TestBadWorktreeRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.BoxSh("true", "--worktree", "w").Run().ExpectRefusal("needs a git repository")
	m.InitGit()
	for _, name := range []string{"../up", "-f", "a b", "HEAD", "x\033[2J"} {
		m.BoxSh("true", "--worktree="+name).Run().ExpectRefusal("name of a branch").ExpectAbsent("\033")
	}
	m.BoxSh("true", "--worktree", "main").Run().ExpectRefusal("already")
	m.BoxSh("true", "--worktree", "w", "--worktree-end", "never").Run().ExpectRefusal("auto, keep or remove")
	m.BoxSh("true", "--worktree-from", "fresh").Run().ExpectRefusal("--worktree NAME")
	m.BoxSh("true", "--worktree", "w").In(m.Mkdir("untracked")).Run().ExpectRefusal("does not have this folder")
	m.BoxSh("true", "--worktree", "w", "--dry-run").Run().ExpectStatus(0).ExpectStdoutContains("/worktrees/")
	expectOnHost(t, m, worktreeCount+"git branch", "1 * main")
}
