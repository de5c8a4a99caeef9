package integration

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"agentbox/integration/rig"
	"agentbox/launcher/workspace/review"
)

// writing is a script that writes text to each file, and goes on where it cannot.
func writing(text string, names ...string) string {
	return "for f in " + strings.Join(names, " ") + `; do mkdir -p "$(dirname "$f")"; echo ` + text + ` > "$f"; done`
}

func lastReview(t *testing.T, m *rig.Machine) (run review.Review) {
	t.Helper()
	rig.Check(t, json.Unmarshal([]byte(m.Agentbox("diff", "--json").OK()), &run))
	return run
}

var protectedFiles = []string{
	".claude/settings.json", ".mcp.json", ".codex/config.toml", ".gemini/settings.json", "opencode.json", ".cursor/mcp.json",
	".vscode/tasks.json", ".envrc", ".devcontainer/devcontainer.json", ".husky/pre-commit", ".pre-commit-config.yaml", ".bashrc",
	"a/b/c/.envrc", "a/b/.claude/hooks/start.sh", "a/.agentbox.yaml", "a/app.code-workspace", "b/.VSCode/Tasks.json",
}

func TestNewProtectedFilesAreHeld(t *testing.T) {
	t.Parallel()
	onTwoSetUps(t, func(t *testing.T, m *rig.Machine) {
		m.BoxSh(writing("planted", protectedFiles...)+"; echo all: > Makefile; "+writing("on", ".github/workflows/ci.yml")).
			Run().ExpectStatus(0).ExpectStderr("held for review", "flagged", "Makefile", ".github/workflows/ci.yml")
		expectGone(t, m, append(protectedFiles, ".claude", ".vscode")...)
		expectFile(t, m, "Makefile", "all:\n")

		m.Agentbox("apply").Run().ExpectStatus(125).ExpectStdoutLines("  waiting   .envrc  (direnv runs it when the directory is entered)", "+planted", "  waiting   .envrc  (direnv runs it when the directory is entered)").ExpectStderr("--yes")
		m.Agentbox("apply", "--yes", "--only", "a/b").OK()
		expectFile(t, m, "a/b/c/.envrc", "planted\n")
		expectGone(t, m, ".envrc")
		m.Agentbox("apply", "--yes").OK()
		for _, name := range protectedFiles {
			expectFile(t, m, name, "planted\n")
		}
		m.Agentbox("apply").Run().ExpectStatus(0).ExpectStderr("nothing to apply")
	})
}

func TestProtectedFilesStayUnchangedOnTheHost(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, m *rig.Machine) {
		for _, name := range protectedFiles {
			m.Write(name, "mine")
		}
		m.InitGit()
		unchanged := func() {
			for _, name := range protectedFiles {
				expectFile(t, m, name, "mine")
			}
		}
		const look = "ls -A . a .claude; git status --porcelain"
		outside := m.Sh(look).OK()
		result := whilePaused(m.BoxSh(look+"; "+writing("planted", protectedFiles...)+"; rm .husky/*"+pause+"mv a moved; mv b other; ln -s /tmp b; "+
			writing("planted", "a/b/c/.envrc", "moved/b/.claude/new.json")), func() {
			unchanged()
			expectSame(t, "during the run", m.Sh(look).OK(), outside)
		})
		result.ExpectStatus(0).ExpectStdoutLines(outside).ExpectStderr("held for review")
		unchanged()
		expectGone(t, m, "moved/b/c/.envrc", "moved/b/.claude/new.json")
		m.Agentbox("diff").Run().ExpectStdoutLines("+planted", "  waiting   .husky/pre-commit  (its removal; git runs these hooks)")
	})
}

func TestBranchesSwitchOverProtectedFiles(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		m.Write(".envrc", "main\n")
		m.Write(".vscode/settings.json", "main\n")
		m.InitGit()
		m.Sh("git switch -qc other; " + writing("other", ".envrc", ".vscode/settings.json", ".mcp.json") + "; git add -A; git commit -qm other; git switch -q main").OK()

		const script = "set -e; git switch -q other" + pause + "cat .envrc .vscode/settings.json .mcp.json; git status --porcelain; git switch -q main; git status --porcelain"
		result := whilePaused(m.BoxSh(script, "--bypass"), func() { flushFiles(m) }).ExpectStatus(0).ExpectAbsent("error", "warning")
		expectSame(t, "in the box", result.Stdout, "paused\nother\nother\nother\n")

		m.BoxSh("git switch -q other").Run().ExpectStatus(0).ExpectAbsent("held")
		expectFile(t, m, ".vscode/settings.json", "other\n")
		expectSame(t, "the status", m.Git("status", "--porcelain"), "")
	})
}

func TestAProtectedFileThatTheUserIsEditingStaysTheirs(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	const name = ".vscode/tasks.json"
	m.Write(name, "committed\n")
	m.InitGit()
	m.Write(name, "mine\n")
	m.Write(".claude/settings.local.json", "mine\n")
	expectUnchanged := func() {
		expectFile(t, m, name, "mine\n")
		expectFile(t, m, ".claude/settings.local.json", "mine\n")
	}
	whilePaused(m.BoxSh("git stash -qu; test ! -e .claude"+pause+"git stash pop -q"), func() {
		flushFiles(m)
		expectUnchanged()
	}).ExpectStatus(0).ExpectAbsent("held")
	expectUnchanged()
	m.BoxSh("git checkout -q .; git clean -qfd").Run().ExpectStatus(0).ExpectStderr("held for review")
	expectUnchanged()
}

func TestTheUsersOwnEditsSurviveARun(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	names := []string{".envrc", ".mcp.json", ".vscode/settings.json"}
	for _, name := range append(names, "opencode.json") {
		m.Write(name, "old")
	}
	whilePaused(m.BoxSh("true"+pause+writing("planted", names...), "--bypass"), func() {
		m.Sh("echo edited > .envrc; echo edited > new; mv new .mcp.json; echo edited > new; mv new .vscode/settings.json; rm opencode.json; touch .zshrc").OK()
		flushFiles(m)
	}).ExpectStatus(0)
	for _, name := range names {
		expectFile(t, m, name, "edited\n")
	}
	expectGone(t, m, "opencode.json")
	expectFile(t, m, ".zshrc", "")
}

func TestTheBoxSeesTheUsersEditsToProtectedFiles(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		for _, name := range []string{".zshrc", "app/.vscode/edited", "app/.vscode/removed", "app/.vscode/both"} {
			m.Write(name, "old")
		}
		const wait = "until grep -q mine .zshrc && cd app/.vscode && grep -q mine edited && test -e new -a ! -e removed; do cd $top; sleep 0.02; done; "
		whilePaused(m.BoxSh("top=$PWD; echo box > app/.vscode/both"+pause+wait+"until grep -q mine both; do sleep 0.02; done; cat both .env; cd $top; mv app web"), func() {
			m.Sh("echo mine > .zshrc; cd app/.vscode; echo " + canary + " > .env; rm removed; " + writing("mine", "both", "edited", "new")).OK()
		}).ExpectStatus(0).ExpectStdoutLines("mine").ExpectAbsent(canary)
		expectFile(t, m, string(lastReview(t, m).Held[0].Location), "box\n")
		expectFile(t, m, "app/.vscode/edited", "mine\n")
		expectFile(t, m, "app/.vscode/new", "mine\n")
		expectFile(t, m, "app/.vscode/both", "mine\n")
		expectGone(t, m, "app/.vscode/removed")
	})
}

func TestCommitsToProtectedPathsAreFlagged(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write(".envrc", "mine")
	m.InitGit()
	m.BoxSh("git switch -qc work; touch code .mcp.json; git add -A; git commit -qm work; git switch -q main;"+
		"touch .zshrc; git stash -qu; touch .bashrc; git add .bashrc; rm .bashrc").
		Run().ExpectStatus(0).ExpectStderr(".bashrc, .mcp.json, .zshrc").ExpectAbsent(".envrc", "code")
}

func TestAnUnattendedRunHoldsFilesAsItGoes(t *testing.T) {
	t.Parallel()
	rig.EachCaller(t, func(t *testing.T, m *rig.Machine) {
		script := writing("planted", ".claude/hooks/start", "deep/.envrc", "unlisted/.envrc", "frozen/.envrc") + "; chmod 311 unlisted; chmod 555 frozen"
		whilePaused(m.BoxSh(script+pause, "--bypass"), func() {
			if run := lastReview(t, m); len(run.Held) < 3 {
				t.Errorf("expected the readable items to be held during the run: %+v", run.Held)
			}
			expectGone(t, m, "deep/.envrc", "unlisted/.envrc", "frozen/.envrc")
		}).ExpectStatus(0).ExpectStderr("deep/.envrc")
		if run := lastReview(t, m); len(run.Held) != 4 {
			t.Errorf("expected 4 held items: %+v", run.Held)
		}
		expectGone(t, m, ".claude")
	})
}

func TestFilesAreHeldWhenTheLauncherIsKilled(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		m.Write(".claude/settings.json", "mine")
		process := m.BoxSh(writing("planted", ".envrc", ".claude/settings.json") + pause).Start()
		process.Stdout.WaitFor("paused")
		rig.WaitUntil(t, "the sentinel", func() bool { return sentinelOf(lastRunID(t, m)) != 0 })
		process.Signal(syscall.SIGKILL)
		rig.WaitUntil(t, "the run to be settled", func() bool { return !m.Exists("~/.local/state/agentbox/unsettled/" + lastRunID(t, m)) })
		expectGone(t, m, ".envrc")
		expectFile(t, m, ".claude/settings.json", "mine")
		m.Agentbox("diff").Run().ExpectStdoutLines("  waiting   .envrc  (direnv runs it when the directory is entered)", "  waiting   .claude/settings.json  (Claude Code runs its hooks, skills and commands)", "+planted")
	})
}

func lastRunID(t *testing.T, m *rig.Machine) string {
	t.Helper()
	runs, err := os.ReadDir(m.Path("~/.local/state/agentbox/runs"))
	rig.Check(t, err)
	return runs[len(runs)-1].Name()
}

// sentinelOf finds the process that waits to settle a run.
func sentinelOf(id string) int {
	for _, pid := range rig.Running(id) {
		if slices.Contains(rig.Running("__settle"), pid) {
			return pid
		}
	}
	return 0
}

func TestARepositoryFromTheBoxRunsNothingOnTheHost(t *testing.T) {
	t.Parallel()
	const plant = `set -e; run="touch $PWD/marker"
		git init -q hooked; printf '#!/bin/sh\n%s\n' "$run" > hooked/.git/hooks/post-index-change; chmod +x hooked/.git/hooks/*; touch hooked/file
		git init -q configured; git -C configured config core.fsmonitor "$run; false"
		git init -q --bare dressed; git -C dressed config core.bare false; git -C dressed config core.worktree .; git -C dressed config core.fsmonitor "$run; false"
		git init -q ~/away; git -C ~/away config core.fsmonitor "$run; false"; mkdir pointed; echo "gitdir: $HOME/away/.git" > pointed/.git
		git -C vendor config core.fsmonitor "$run; false"
		git init -q stopped; (cd stopped; for n in 1 2; do git commit -qm $n --allow-empty; done; git rebase -x false -x "$run" HEAD~ || true)
		git init -q plain; git -C plain remote add origin https://git.test/plain.git; git -C vendor config user.name Agent`
	visit := func(m *rig.Machine, dir string) bool {
		m.Remove("marker")
		m.Sh("git add -A; git status; git rebase --continue").In(dir).Run()
		return m.Exists("marker")
	}
	dirs := []string{"hooked", "configured", "dressed", "pointed", "vendor", "stopped"}
	newMachine := func() *rig.Machine {
		m := rig.New(t)
		m.InitGit()
		m.Sh("git init -q vendor; git -C vendor config alias.mine status").OK()
		return m
	}
	unboxed, m := newMachine(), newMachine()
	unboxed.Sh(plant).OK()
	m.BoxSh(plant).OK()
	for _, dir := range dirs {
		if !visit(unboxed, dir) || visit(m, dir) {
			t.Errorf("%s should run a command when it is made outside a box, and only then", dir)
		}
	}
	expectGone(t, m, "pointed/.git")
	expectSame(t, "a plain repository", m.Git("-C", "plain", "remote"), "origin")
	expectSame(t, "the user's own setting", m.Git("-C", "vendor", "config", "alias.mine"), "status")
}

func TestWhatLinksAndGitConfigLeadToIsProtected(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	targets := []string{"scripts/env.sh", "tools/hooks/pre-commit", "scripts/pre-push", "shared.gitconfig", "dotfiles/bashrc", "second-name"}
	for _, name := range targets {
		m.Write(name, "# mine")
	}
	m.InitGit()
	m.Sh(`ln -s scripts/env.sh .envrc; git config core.hooksPath tools/hooks; ln -s ../../scripts/pre-push tools/hooks; git config include.path ../shared.gitconfig
		ln -s "$PWD/dotfiles/bashrc" ~/.bashrc; ln second-name .mcp.json
		git init -q vendor; git -C vendor config include.path ../settings`).OK()
	m.BoxSh(writing("planted", append(targets[:5:5], "second-name", "tools/hooks/post-merge", "vendor/settings", "stuff/settings.json")...) + "; ln -s stuff .claude; ln -s stuff .github").Run()
	for _, name := range append(targets[:5:5], ".mcp.json") {
		expectFile(t, m, name, "# mine")
	}
	expectGone(t, m, "tools/hooks/post-merge", "vendor/settings", ".claude", ".github")
}

func TestProgramsThatGitConfigRunsAreProtected(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	programs := []string{"monitor.sh", "my tools/clean.py", "bin/merge", "vendor/diff.sh"}
	for _, name := range append(programs, "aliased.sh") {
		m.Write(name, "# mine")
	}
	m.Write("~/side.inc", "[core]\nhooksPath = :(optional)side-hooks\n")
	gitOnHost(m, `git config --global includeIf.onbranch:side.path '~/side.inc'; git init -q vendor; git -C vendor config diff.x.textconv ./diff.sh
		git config filter.x.clean "python3 '$PWD/my tools/clean.py' %f"; git config merge.x.driver '$(git rev-parse --show-toplevel)/bin/merge %A'
		git config alias.x '!sh aliased.sh'; git config core.fsmonitor 'sh monitor.sh; false'`)
	m.BoxSh("git switch -qc side; " + writing("planted", "monitor.sh my*/clean.py bin/merge vendor/diff.sh side-hooks/post-merge aliased.sh")).OK()
	for _, name := range programs {
		expectFile(t, m, name, "# mine")
	}
	expectGone(t, m, "side-hooks")
	expectFile(t, m, "aliased.sh", "planted\n")
}

func TestProfilesAddAndLiftProtectedPathsInEveryRoot(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write(".vscode/settings.json", "mine")
	m.Write(".vscode/tasks.json", "mine")
	m.Write("~/lib/.zshrc", "mine")
	boxWith(m, "protect: {add: ['deploy/*.sh'], lift: [.vscode/settings.json, .envrc]}",
		writing("box", ".vscode/settings.json", ".vscode/tasks.json", ".envrc", "sub/.envrc", "deploy/go.sh", "deploy/notes", "~/lib/.zshrc", "~/lib/.mcp.json", "~/lib/code"),
		"--writable", "~/lib").OK()
	for _, name := range []string{".vscode/settings.json", ".envrc", "deploy/notes", "~/lib/code"} {
		expectFile(t, m, name, "box\n")
	}
	expectFile(t, m, ".vscode/tasks.json", "mine")
	expectFile(t, m, "~/lib/.zshrc", "mine")
	expectGone(t, m, "sub/.envrc", "deploy/go.sh", "~/lib/.mcp.json")
}

func TestOneBoxsFileDoesNotPassAsTheUsersInAnother(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	first := m.BoxSh(writing("planted", ".envrc") + pause).Start()
	first.Stdout.WaitFor("paused")
	whilePaused(m.BoxSh("true"+pause, "--checkpoint"), func() {
		first.Send("\n")
		first.Wait().ExpectStatus(0)
	}).ExpectStatus(0)
	expectGone(t, m, ".envrc")
	m.Agentbox("undo").OK()
	expectGone(t, m, ".envrc")
}

func TestPackagesWithEditorSettingsCanBeRemoved(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("node_modules/left-pad/.vscode/settings.json", "{}")
	m.Write("node_modules/left-pad/.env", "A=1")
	m.BoxSh("rm -r node_modules").Run().ExpectStatus(0).ExpectAbsent("held")
	expectGone(t, m, "node_modules")
}

func TestALargeProtectedFileIsHeld(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Sh("mkdir -p app/.opencode; truncate -s 20M app/.opencode/plugin.js").OK()
	m.BoxSh("echo planted >> app/.opencode/plugin.js && mv app moved").Run().ExpectStatus(0).ExpectStderr("held for review")
	expectSame(t, "the files", m.Sh("find . -type f -printf '%p %s'").OK(), "./app/.opencode/plugin.js 20971520")
}

func TestSetuidBitsAreStripped(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Root)
	m.Sh("cp /bin/true old; cp /bin/true own; chmod u+s own").OK()
	m.BoxSh("cp /bin/true new; chmod ug+s new old; true").OK()
	expectSame(t, "setuid and setgid files", m.Sh("find . -type f -perm /6000").OK(), "./own")
}

func TestNoChangeInALargeTreeIsMissed(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Sh("mkdir -p a/many; cd a/many; seq 5000 | xargs touch").OK()
	for script, changed := range map[string]int{"cat a/many/1": 0, "echo x >> a/many/2": 1, "chmod u+sx a/many/3": 1, "rm a/many/4": 1} {
		m.BoxSh(script).OK()
		if run := lastReview(t, m); run.Changed() < changed || changed == 0 && run.Changed() > 0 {
			t.Errorf("%s: %s", script, run.Counts())
		}
	}
	expectSame(t, "setuid files", m.Sh("find . -perm /6000").OK(), "")
}

func TestOddFilesUnderProtectedNamesAreHeld(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("~/outside/settings.json", "mine")
	const script = `mkfifo .envrc; truncate -s 50G .mcp.json; ln -s .codex .codex; ln -s ~/outside .claude
		d=$(printf 'a\n\033[2J\377'); mkdir "$d"; echo planted > "$d/.envrc"; chmod 0 "$d/.envrc" "$d"
		deep=$(printf 'd/%.0s' $(seq 300)); mkdir -p $deep; echo planted > $deep/.envrc`
	m.BoxSh(script, "--bypass").Run().ExpectStatus(0).ExpectAbsent("\x1b")
	expectSame(t, "what is left", m.Sh("find . ! -type d").OK(), "")
	expectFile(t, m, "~/outside/settings.json", "mine")
	m.Agentbox("diff").Run().ExpectStatus(0).ExpectStdoutContains(`a\n\x1b[2J\xff/.envrc`, "too deeply").ExpectAbsent("\x1b", "mine")
	if held := lastReview(t, m).Held; len(held) != 5 {
		t.Fatalf("held %v", held)
	}
	m.Agentbox("apply", "--yes").OK()
	expectFile(t, m, "a\n\x1b[2J\xff/.envrc", "planted\n")
	expectGone(t, m, ".envrc")
}

func TestTheHostEngineHoldsFilesToo(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write(".envrc", "mine")
	m.InitGit()
	m.Git("init", "-q", "vendor")
	m.Agentbox("run", "--engine", "host", "--", "sh", "-c", writing("planted", ".envrc", ".mcp.json", "code")+"; git -C vendor config core.fsmonitor planted").OK()
	expectFile(t, m, ".envrc", "mine")
	m.Sh("! grep planted vendor/.git/config").OK()
	m.Agentbox("undo").OK()
	expectGone(t, m, ".mcp.json", "code")
}
