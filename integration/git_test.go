package integration

import (
	"net/http"
	"strings"
	"testing"

	"agentbox/integration/rig"
)

func gitMachine(t testing.TB, options ...rig.Option) *rig.Machine {
	t.Helper()
	m := rig.New(t, options...)
	m.InitGit()
	return m
}

// onTwoSetUps has each engine and each caller once, for tests where the pairing does not matter.
func onTwoSetUps(t *testing.T, test func(*testing.T, *rig.Machine)) {
	for engine, caller := range map[rig.Engine]rig.Caller{rig.Native: rig.Root, rig.Docker: rig.User} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			test(t, rig.New(t, engine, caller))
		})
	}
}

// gitScript stops at the first failure. In it, `save FILE` commits a change under the
// file's name, and `fails SCRIPT` wants a failure.
func gitScript(script string) string {
	return `set -e; save() { echo "$1 $$" >>"$1"; git add -- "$1"; git commit -qm "$1"; }
		fails() { if (eval "$1") 2>/dev/null; then echo "this worked: $1" >&2; exit 1; fi; }; ` + script
}

// gitInBox runs a script that must succeed without a word on stderr.
func gitInBox(t *testing.T, m *rig.Machine, dir, script string, flags ...string) string {
	t.Helper()
	result := m.BoxSh(gitScript(script), append(flags, "--quiet")...).In(dir).Run().ExpectStatus(0)
	if result.Stderr != "" {
		t.Fatalf("git had something to say in the box:\n%s", result.Stderr)
	}
	return strings.TrimSpace(result.Stdout)
}

func gitOnHost(m *rig.Machine, script string) string { return m.Sh(gitScript(script)).OK() }

// expectOnHost checks a script's output, with its lines joined by spaces.
func expectOnHost(t *testing.T, m *rig.Machine, script, want string) {
	t.Helper()
	if got := strings.Join(strings.Fields(gitOnHost(m, script)), " "); got != want {
		t.Errorf("%s\n got: %s\nwant: %s", script, got, want)
	}
}

const (
	gitHistory = "git log --format=%s "
	gitIsSound = "git status --porcelain; git fsck --strict --no-dangling --no-progress 2>&1"
)

// gitShell is a box that runs one line at a time, so that a test can act in between.
type gitShell struct{ *rig.Process }

func startGitShell(m *rig.Machine, flags ...string) gitShell {
	shell := gitShell{m.BoxSh(gitScript(`while read -r line; do eval "$line"; echo; echo line-done; done`), flags...).Start()}
	shell.do("true")
	return shell
}

func (s gitShell) do(line string) string {
	s.Send(line + "\n")
	return strings.TrimSpace(s.Stdout.WaitFor("line-done\n"))
}

func (s gitShell) end() rig.Result {
	_ = s.Stdin.Close()
	return s.Wait()
}

func TestEverydayGitWorksInTheBox(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, m *rig.Machine) {
		m.InitGit()
		gitInBox(t, m, ".", `
			git switch -qc topic; save a
			git switch -q main; save b
			git rebase -q main topic; git switch -q main; git merge -q --no-ff -m merged topic
			git tag -am first v1; git notes add -m noted
			echo parked >>a; git stash push -qm parked
			git gc -q --prune=now; git worktree prune; git fsck --no-dangling
			echo staged >c; git add c; echo unstaged >>b`)
		expectOnHost(t, m, gitHistory+"--topo-order", "merged a b Start")
		expectOnHost(t, m, "git describe; git notes show; git stash list --format=%gs", "v1 noted On main: parked")
		expectOnHost(t, m, "git show :c; "+gitIsSound, "staged M b A c")
		expectOnHost(t, m, "git for-each-ref refs/agentbox; find .git ! -user $(id -u)", "")
		expectOnHost(t, m, "ls ~/.local/state/agentbox/runs/*/ | grep git", "git-0.journal.json git.json")
	})
}

func TestARunThatOnlyLooksLeavesGitByteIdentical(t *testing.T) {
	t.Parallel()
	rig.EachCaller(t, func(t *testing.T, m *rig.Machine) {
		m.InitGit()
		gitOnHost(m, "echo x >x; git add x; git stash -q; echo y >y; git add y; echo z >z; touch -d 2020-01-01 README.md y; git status")
		const sums = "find .git -type f -exec sha1sum {} + | sort"
		before := gitOnHost(m, sums)
		// diff-files does not refresh: it would list every file if the index did not fit the replica and the box's user.
		rig.WaitUntil(t, "the files to be old enough for their stat data to be trusted", func() bool { return gitInBox(t, m, ".", "git diff-files --name-only") == "" })
		const look = "git diff-files --name-only; git status; git log --all --oneline; git stash list"
		if inside, outside := gitInBox(t, m, ".", look), gitOnHost(m, "export GIT_OPTIONAL_LOCKS=0; "+look); inside != outside {
			t.Errorf("inside:\n%s\noutside:\n%s", inside, outside)
		}
		if after := gitOnHost(m, sums); after != before {
			t.Errorf("before:\n%s\nafter:\n%s", before, after)
		}
	})
}

func TestAnSSHRemoteWorksOverHTTPS(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	origin := m.Remote("origin")
	m.Host("git.test").HTTPS(origin)
	m.Git("push", "--quiet", origin.Dir, "main")
	m.Git("remote", "add", "origin", "git@git.test:team/project.git")
	profile := m.Write("~/push.yaml", "git:\n  push: [\"agent/**\"]\n")
	got := gitInBox(t, m, ".", `git fetch -q; git ls-remote ssh://git@git.test/team/project.git >/dev/null
		git switch -qc agent/x; save a; git push -qu origin agent/x; git rev-parse --abbrev-ref @{u}
		git branch -q --track other origin/main; git branch url; git config branch.url.remote https://chosen.test; git config branch.url.merge refs/heads/url`, "--profile", profile)
	if got != "origin/agent/x" {
		t.Errorf("the upstream is %q", got)
	}
	expectOnHost(t, m, gitHistory+"origin/agent/x; git -C "+origin.Dir+" log --format=%s agent/x", "a Start a Start")
	expectOnHost(t, m, "git config --get-regexp ^branch", "branch.agent/x.remote origin branch.agent/x.merge refs/heads/agent/x")
}

func TestTheBoxHasTheHostsIdentityAndNoCredentials(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	m.Host("git.test").HTTPS(http.NotFoundHandler())
	m.Write("~/work.inc", "[user]\n\temail = work@example.com\n[commit]\n\tgpgSign = true\n")
	m.Write("~/.config/git/ignore", "*.private\n")
	m.Write("/etc/gitconfig", "[http]\n\textraHeader = CANARY-system\n")
	m.Write(".git/hooks/pre-commit", "#!/bin/sh\nexit 1 # CANARY-hook\n")
	gitOnHost(m, `git config --global includeIf.gitdir:~/project/.path work.inc
		git config --global url.https://CANARY-rewrite@git.test/.insteadOf short:
		git config --global credential.helper '!echo CANARY-helper'
		git remote add origin https://user:CANARY-url@git.test/a.git; git remote add other 'short:b.git?token=CANARY-query'
		git config branch.main.remote https://CANARY-branch@git.test/a.git
		git config http.https://git.test/.extraheader 'AUTHORIZATION: basic CANARY-header'
		echo CANARY-fetched >.git/FETCH_HEAD; touch a.private`)
	const search = "git config --list; git remote -v; cat /etc/gitconfig; grep -rs CANARY .git /run/agentbox/git-0 || true"
	m.Sh(search).Run().ExpectStdoutLines("http.extraheader=CANARY-system", "remote.origin.url=https://user:CANARY-url@git.test/a.git", "http.https://git.test/.extraheader=AUTHORIZATION: basic CANARY-header")
	m.BoxSh(search+"; git add -A; git commit -q --allow-empty -m signed").Env("GIT_COMMITTER_NAME=Robot").Run().ExpectStatus(0).
		ExpectAbsent("CANARY").ExpectStdoutLines("remote.origin.url=https://git.test/a.git", "remote.other.url=https://git.test/b.git").ExpectStderr("signing is off", "hooks (pre-commit) do not run")
	m.Box("--dry-run", "--", "true").Run().ExpectStatus(0).ExpectAbsent("CANARY")
	expectOnHost(t, m, "git log -1 --format='%an %ae %cn'; git ls-files", "Test work@example.com Robot README.md")
}

func TestOnlyHooksInTheWorkingTreeRunInTheBox(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	m.Write(".git/hooks/pre-commit", "#!/bin/sh\n. $(dirname $0)/settings; cat "+m.Write("~/tool", "")+"\n")
	m.Write(".git/hooks/settings", "LOGIN="+canary)
	gitOnHost(m, "chmod +x .git/hooks/pre-commit; save a; git config hook.lint.event commit-msg; git config hook.lint.command true")
	m.BoxSh("cat .git/hooks/*; " + gitScript("save b")).Run().ExpectStatus(0).ExpectStderr("hooks (pre-commit, commit-msg) do not run").ExpectAbsent(canary)

	gitOnHost(m, "mv .git/hooks shared; ln -s ../shared .git/hooks")
	gitInBox(t, m, ".", "fails 'git commit -q --allow-empty -m refused'; git commit -qn --allow-empty -m unchecked")
}

func TestWorkThatGitHasSetAsideIsNotLost(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	gitOnHost(m, "git switch -qc topic; save a; git switch -q main; echo other >a; save a")
	for _, operation := range []string{"merge", "rebase"} {
		gitOnHost(m, "git stash clear; git reset -q --hard; echo before "+operation+" >README.md")
		m.BoxSh("! git " + operation + " --autostash topic").Run().ExpectStatus(0).ExpectStderr("1 added to the stash")
		expectOnHost(t, m, "git show stash:README.md", "before "+operation)
	}
}

func TestCommitsCrossBothWaysWhileTheBoxRuns(t *testing.T) {
	t.Parallel()
	rig.EachCaller(t, func(t *testing.T, m *rig.Machine) {
		m.InitGit()
		m.Git("branch", "doomed")
		box := startGitShell(m)
		box.do("save inside")
		rig.WaitUntil(t, "the box's commit", func() bool { return m.Git("log", "-1", "--format=%s") == "inside" })
		gitOnHost(m, "git branch -qD doomed; git switch -qc topic; save outside")
		rig.WaitUntil(t, "the host's commit", func() bool {
			return box.do("git log -1 --format=%s; git branch") == "outside\n  main\n* topic"
		})
		if status := box.do("git status --porcelain; save again"); status != "" {
			t.Errorf("the box's index did not follow: %s", status)
		}
		box.end().ExpectStatus(0)
		expectOnHost(t, m, gitHistory+"; git for-each-ref refs/agentbox; "+gitIsSound, "again outside inside Start")
	})
}

func TestWhenBothSidesCommitNeitherIsLost(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	box := startGitShell(m)
	// The lock keeps the host's commit out until the box has made its own.
	box.do(`echo x >inside; git add inside; id=$(git commit-tree -p HEAD -m inside $(git write-tree)); mkdir -p .git/refs/heads; echo $id >.git/refs/heads/main.lock`)
	rig.WaitUntil(t, "the staged file", func() bool { return strings.Contains(m.Git("ls-files"), "inside") })
	gitOnHost(m, "git commit -qm outside")
	box.do("mv .git/refs/heads/main.lock .git/refs/heads/main; save more")
	box.end().ExpectStatus(0).ExpectStderr("is kept as refs/agentbox/", "the host changed it too")
	expectOnHost(t, m, gitHistory+"main; "+gitHistory+"--glob=refs/agentbox", "outside Start more inside Start")
}

func TestManyBoxesShareAProject(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	var boxes []*rig.Process
	for _, name := range []string{"a", "b", "c"} {
		// As with two people in one checkout, a commit may meet a lock and have to be repeated.
		boxes = append(boxes, m.BoxSh(`for n in 1 2 3 4; do echo x >`+name+`$n
			until git add `+name+`$n && git commit -q --allow-empty -m `+name+`$n; do :; done; sleep 0.$n; done`).Start())
	}
	for _, box := range boxes {
		box.Wait().ExpectStatus(0)
	}
	expectOnHost(t, m, gitHistory+"--all | LC_ALL=C sort; git fsck --no-dangling; git log --diff-filter=D --all", "Start a1 a2 a3 a4 b1 b2 b3 b4 c1 c2 c3 c4")
}

func TestTheBoxCanFinishOrLeaveAMerge(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	gitOnHost(m, "git switch -qc topic; save a; git switch -q main; echo other >a; save a")
	undoAndRedo := func(check, want string) {
		m.Agentbox("undo").OK()
		expectOnHost(t, m, check, want)
		m.Agentbox("undo").OK()
	}
	gitInBox(t, m, ".", "git merge -q topic >/dev/null || true", "--checkpoint")
	undoAndRedo("git status", "On branch main nothing to commit, working tree clean")
	expectOnHost(t, m, "git status --porcelain; git name-rev --name-only MERGE_HEAD", "AA a topic")
	gitInBox(t, m, ".", "echo both >a; save a", "--checkpoint")
	undoAndRedo("git status --porcelain; git name-rev --name-only MERGE_HEAD", "AA a topic")
	expectOnHost(t, m, "git rev-list --merges --count HEAD; ls .git | grep MERGE_ || true; "+gitIsSound, "1")

	gitOnHost(m, "git reset -q --hard HEAD~; git rebase main topic || true")
	gitInBox(t, m, ".", "echo both >a; git add a; GIT_EDITOR=true git rebase --continue >/dev/null 2>&1")
	expectOnHost(t, m, "git status; git rev-list --count HEAD", "On branch topic nothing to commit, working tree clean 3")
}

func TestGitLFSWorksInTheBox(t *testing.T) {
	t.Parallel()
	rig.Program(t, "git-lfs")
	m := gitMachine(t)
	gitOnHost(m, "git lfs install; git lfs track '*.bin'; git add .gitattributes; save old.bin")
	origin := m.Remote("origin")
	m.Git("remote", "add", "origin", "file://"+origin.Dir)
	gitInBox(t, m, ".", "git push -q origin main >/dev/null 2>&1; find "+origin.Dir+"/lfs -type f | grep -q .", "--writable", origin.Dir)
	gitInBox(t, m, ".", "rm old.bin; git checkout -q old.bin; grep -q '^old.bin' old.bin; save new.bin")
	expectOnHost(t, m, "rm new.bin; git checkout -q new.bin; cut -c-7 new.bin; git show :new.bin | head -c7; echo; git lfs fsck", "new.bin version Git LFS fsck OK")
}

func TestAReadOnlyWorkspaceNeverChangesTheRepository(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	m.BoxSh("git log --format=%s && git status -s && git commit --allow-empty -m no", "--profile", "readonly").Run().
		ExpectFailure().ExpectStdoutLines("Start").ExpectStderr("Read-only")
	expectOnHost(t, m, gitHistory+"--all", "Start")
}
