package integration

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"agentbox/integration/rig"
)

func TestNothingPlantedInGitRunsOnTheHost(t *testing.T) {
	t.Parallel()
	const plant = `save a; mkdir -p .git/hooks
		for hook in post-commit post-index-change reference-transaction; do
			printf '#!/bin/sh\ntouch %s/ran\n' "$PWD" >.git/hooks/$hook; chmod +x .git/hooks/$hook
		done
		git config core.fsmonitor "touch $PWD/ran"; echo "$PWD/.git" >.git/commondir`
	const use = "git status; git commit --allow-empty -m later"
	unboxed := gitMachine(t)
	if gitOnHost(unboxed, plant+"; "+use); !unboxed.Exists("ran") {
		t.Fatal("without a box, the plants should run")
	}
	onTwoSetUps(t, func(t *testing.T, m *rig.Machine) {
		m.InitGit()
		const control = "cat .git/config; ls .git/hooks .git/info; ls .git/commondir 2>&1 || true"
		before := gitOnHost(m, control)
		gitInBox(t, m, ".", plant+"; fails 'touch $(cat .git/objects/info/alternates)/x'; fails 'mv .git moved'")
		if gitOnHost(m, use); m.Exists("ran") || gitOnHost(m, control) != before {
			t.Errorf("the box reached the host's git directory:\n%s", gitOnHost(m, control))
		}
		expectOnHost(t, m, gitHistory, "later a Start")
	})
}

func TestNothingPlantedInGitReachesTheNextBox(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	for _, plant := range []string{"touch .git/hooks/planted .git/objects/info/planted", "mkdir .git/planted", "chmod 500 .git/hooks"} {
		gitInBox(t, m, ".", plant)
		if found := gitInBox(t, m, ".", "find .git -name planted; touch .git/hooks/x"); found != "" {
			t.Errorf("after %q, the next box has %s", plant, found)
		}
	}
}

func TestSettlingRunsNoneOfTheProjectsPrograms(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	script := "#!/bin/sh\ntouch " + m.Path("~/ran") + "; cat\n"
	for _, name := range []string{"bin/git", "hooks/reference-transaction", "hooks/post-index-change", "tool"} {
		m.Write(name, script)
	}
	m.Write(".gitattributes", "racy filter=tool\n")
	// Git reads a file again, through its filter, when it is not older than the index.
	gitOnHost(m, `echo x >racy; touch -d tomorrow racy; git add racy
		git config core.hooksPath hooks; git config core.fsmonitor ./tool; git config filter.tool.clean ./tool`)
	m.BoxSh(gitScript(`PATH=/usr/bin; git config --unset core.hooksPath; git config --remove-section filter.tool; save a`)).
		Env("PATH=" + m.Path("bin") + ":" + m.Env["PATH"]).Run().ExpectStatus(0)
	if m.Exists("~/ran") {
		t.Error("a program of the project's ran on the host")
	}
	expectOnHost(t, m, gitHistory+"-1; git update-ref refs/heads/x HEAD; ls ~/ran | wc -l", "a 1")
}

func TestTheHostsHistorySurvivesTheBox(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	gitOnHost(m, `git switch -qc side; save side; git tag -am old v1; git switch -q main; save main
		echo x >parked; git add parked; git stash -q; git worktree add -q ../other`)
	m.BoxSh(gitScript(`git branch -D side; git tag -d v1; git stash clear; git reset --hard HEAD~; save new
		git branch -f other HEAD; git replace HEAD~ HEAD@{2}; git reflog expire --expire=now --all; git gc -q --prune=now || true`)).Run().
		ExpectStatus(0).ExpectStderr("main was rewritten", "side was deleted", "another worktree has it checked out")
	gitOnHost(m, "git stash list | grep WIP; git stash clear; git reflog expire --expire=now --all; git gc --prune=now")
	expectOnHost(t, m, gitHistory+"main; "+gitHistory+"other; git replace; git -C ../other status --porcelain; "+gitIsSound, "new Start main Start")
	expectOnHost(t, m, "git for-each-ref --format='%(subject)' 'refs/agentbox/*/before/**'", "main side old")
}

func TestADamagedPrivateDirectoryLosesNothing(t *testing.T) {
	t.Parallel()
	const junk = "head -c 999 /dev/urandom >"
	for name, c := range map[string]struct{ damage, history string }{
		"deleted":         {"rm -rf .git/*", "Start"},
		"started again":   {"rm -rf .git/*; git init -q; save b", "Start"},
		"junk HEAD":       {"save a; " + junk + ".git/HEAD", "a Start"},
		"junk packed":     {"save a; " + junk + ".git/packed-refs", "a Start"},
		"junk index":      {"save a; " + junk + ".git/index", "a Start"},
		"junk config":     {"save a; " + junk + ".git/config", "a Start"},
		"FIFOs":           {"save a; cd .git; rm index config packed-refs; mkdir -p objects/pack; mkfifo index config packed-refs refs/heads/side objects/pack/p.idx objects/pack/p.pack shallow", "a Start"},
		"huge files":      {"save a; truncate -s 1T .git/index .git/packed-refs .git/refs/heads/side .git/logs/HEAD", "a Start"},
		"links out":       {`save a; cd .git; rm index; ln -s ~/secret/.git/index; ln -s ~/secret/.git/refs/heads refs/heads/x; ln -s loop refs/loop`, "a Start"},
		"objects outside": {`echo $SECRET >.git/refs/stolen; echo ~/secret/.git/objects >>.git/objects/info/alternates; ln -s ~/secret/.git/objects/$(echo $SECRET | cut -c-2) .git/objects/`, "Start"},
		"missing object":  {"git switch -qc bad; save b; rm -f .git/objects/$(git rev-parse :b | sed 's,..,&/,'); git switch -qf main; save a", "a Start"},
		"bad tree":        {`git branch bad $(git commit-tree -m bad $(printf '040000 tree %s\t.git\n' $(git write-tree) | git mktree)); save a`, "a Start"},
		"odd names":       {`touch "$(printf 'a\n\033[2J\377')"; git add -A; git commit -qm a; git rev-parse HEAD >"$(printf '.git/refs/heads/\033[2J')"`, "a Start"},
		"hidden change":   {"save a; echo x >>a; git update-index --assume-unchanged a", "a Start"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := gitMachine(t)
			secret := gitOnHost(m, "git branch side; git init -q ../secret; cd ../secret; save secret; git rev-parse HEAD")
			m.BoxSh(gitScript(c.damage), "--env", "SECRET="+secret).Run().ExpectStatus(0).ExpectAbsent("\033")
			expectOnHost(t, m, gitHistory+"main; "+gitHistory+"side; git fsck --strict --no-dangling; fails 'git cat-file -e "+secret+"'", c.history+" Start")
			expectOnHost(t, m, "git diff --cached --name-only; git ls-files -v | grep -v ^H || true", "")
		})
	}
}

func TestCommitsArriveWhenTheLauncherIsKilled(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	box := startGitShell(m, "--bypass")
	box.do("save a; echo x >>a; git stash -q")
	box.Signal(syscall.SIGKILL)
	rig.WaitUntil(t, "the stash", func() bool { return m.Git("stash", "list") != "" })
	expectOnHost(t, m, gitHistory+"; "+gitIsSound, "a Start")
}

// The git on PATH kills its caller at its Nth call that writes, and then goes on, as an orphan would.
func TestSettlingSurvivesAKillAtEveryStep(t *testing.T) {
	t.Parallel()
	for step, killed := 1, true; killed; step++ {
		m := gitMachine(t)
		gitOnHost(m, "git branch side; save old")
		calls := m.Write(m.Dir+"/calls", "")
		m.Write(m.Dir+"/shim/git", fmt.Sprintf(`#!/bin/sh
case "$*" in *update-*|*pack*|*symbolic-ref*) echo >>%s; [ $(wc -l <%[1]s) = %d ] && kill -9 $PPID; esac
exec /usr/bin/git "$@"`, calls, step))
		m.BoxSh(gitScript(`PATH=/usr/bin; git reset -q --hard HEAD~; git branch -qD side; save a; git switch -qc topic
			echo x >>a; git stash -q; echo x >b; git add b`), "--bypass").Env("PATH=" + m.Dir + "/shim:" + m.Env["PATH"]).Run()
		rig.WaitUntil(t, "the run to be settled", func() bool { return m.Sh("ls ~/.local/state/agentbox/unsettled").OK() == "" })
		killed = len(m.Read(calls)) >= step
		expectOnHost(t, m, gitHistory+"; git branch --format='%(HEAD)%(refname:short)'; git stash list | wc -l; "+gitHistory+"--glob=refs/agentbox; "+gitIsSound+"; echo "+strconv.Itoa(step),
			"a Start main *topic 1 old Start A b "+strconv.Itoa(step))
		if summary := gitOnHost(m, "cat ~/.local/state/agentbox/runs/*/git.json"); strings.Count(summary, `"name"`) != 4 {
			t.Errorf("step %d: the summary should have HEAD, main, side and topic: %s", step, summary)
		}
		if !killed && step < 5 {
			t.Errorf("only %d steps were tried", step)
		}
	}
}

func TestALockedHostIndexDelaysTheCommitAndKeepsIt(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	m.Write(".git/index.lock", "")
	m.BoxSh(gitScript("save a")).Run().ExpectStatus(125).ExpectStderr("index.lock", "fix:")
	expectOnHost(t, m, gitHistory+"main; "+gitHistory+"--glob=refs/agentbox", "Start a Start")
	m.Remove(".git/index.lock")
	m.Box("--", "true").OK()
	expectOnHost(t, m, gitHistory+"; git for-each-ref refs/agentbox; "+gitIsSound, "a Start")
}

func TestAFullDiskDelaysTheCommit(t *testing.T) {
	t.Parallel()
	m := gitMachine(t, rig.Root)
	// One script, as the mount lasts only as long as its namespace.
	m.Command("unshare", "--mount", "sh", "-c", gitScript(`mv .git/objects ../objects; mkdir .git/objects
		mount -t tmpfs -o size=64k none .git/objects; cp -a ../objects .git
		agentbox run -- sh -c 'head -c 500000 /dev/urandom >a; git add a; git commit -qm big' || echo status $?
		git log --format=before:%s
		mount -o remount,size=4m .git/objects; agentbox run -- true; git log --format=after:%s; git fsck --no-dangling`)).Run().
		ExpectStatus(0).ExpectStdoutLines("status 125\nbefore:Start\nafter:big\n").ExpectStderr("fix:")
}
