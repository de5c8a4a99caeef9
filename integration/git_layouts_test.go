package integration

import (
	"os"
	"strings"
	"testing"

	"agentbox/integration/rig"
)

func TestGitWorksInEveryKindOfRepository(t *testing.T) {
	t.Parallel()
	const clone = `git config uploadpack.allowFilter true; git clone -q `
	for name, makeOther := range map[string]string{
		"linked worktree":   "git worktree add -q ../other",
		"relative worktree": "git worktree add -q ../other; echo gitdir: ../project/.git/worktrees/other >../other/.git",
		"bare main":         clone + "--bare . ../bare; git -C ../bare worktree add -q ../other main",
		"separate git dir":  clone + "--separate-git-dir ../separate . ../other; git -C ../other config core.worktree ~/other",
		"shallow":           clone + `--depth 1 "file://$PWD" ../other`,
		"partial":           clone + `--filter=blob:none --sparse "file://$PWD" ../other`,
		"shared objects":    clone + "--shared . ../middle; git clone -q --shared ../middle ../other",
		"quoted alternate":  clone + `--shared . ../other; echo "\"$PWD/.git/objects\"" >../other/.git/objects/info/alternates`,
		"sparse":            clone + ". ../other; git -C ../other sparse-checkout set in",
		"sparse index":      clone + ". ../other; git -C ../other sparse-checkout set --sparse-index in",
		"split index":       clone + ". ../other; git -C ../other update-index --split-index",
		"index version 4":   clone + ". ../other; git -C ../other update-index --index-version 4",
		"detached":          clone + ". ../other; git -C ../other switch -q --detach",
		"sha256":            "git init -q --object-format=sha256 ../other; cd ../other; save README.md",
		"unborn":            "git init -q ../other",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := gitMachine(t, rig.Root)
			gitOnHost(m, "mkdir in out; save in/a; save out/b; "+makeOther)
			if status := gitInBox(t, m, "~/other", "git status --porcelain; save new; git gc -q; echo x >staged; git add staged"); status != "" {
				t.Errorf("status in the box: %s", status)
			}
			expectOnHost(t, m, "cd ../other; git show --format=%s --name-status; git status -s; git commit -qm later; "+gitIsSound, "new A new A staged")
		})
	}
}

// Debian's git has neither reftables nor hooks in its config.
func TestACurrentGitWorksWithAReftable(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	_, err := os.Stat(rig.Cache("git", "made-from"))
	rig.Need(t, err, "run `.ci/install git` as root")
	m.Env["PATH"] = rig.Cache("git", "bin") + ":" + m.Env["PATH"]
	m.Env["GIT_DEFAULT_REF_FORMAT"], m.Env["GIT_DEFAULT_HASH"] = "reftable", "sha256"
	m.InitGit()
	m.Write("~/main.inc", "[user]\nname = Main\n")
	gitOnHost(m, `test -d .git/reftable; git switch -qc topic; save a; git switch -q main; echo other >a; save a
		for n in one two; do echo $n >README.md; git stash -qm $n; done; git worktree add -q --relative-paths ../linked
		git config includeIf.onbranch:main.path ~/main.inc; git config hook.mark.event reference-transaction; git config hook.mark.command 'touch ~/ran'`)
	const picking = "git rev-parse -q --verify CHERRY_PICK_HEAD >/dev/null"
	got := gitInBox(t, m, ".", "git config user.name; git stash list --format=%gs; save b; git branch -f linked; git gc -q; fails 'git cherry-pick topic >/dev/null'")
	expectSame(t, "in the box", got, "Main\nOn main: two\nOn main: one")
	expectGone(t, m, "~/ran")
	expectOnHost(t, m, picking+"; git status -s; "+gitHistory+"linked", "AA a a Start")
	gitInBox(t, m, ".", picking+"; echo both >a; save a", "--checkpoint")
	expectOnHost(t, m, "fails '"+picking+"'; "+gitHistory+"; git status -s", "a b a Start")
	m.Agentbox("undo").OK()
	expectOnHost(t, m, picking+"; git status -s", "AA a")
	gitInBox(t, m, "~/linked", "save c; test ! -e "+m.Path("README.md"))
	expectOnHost(t, m, gitHistory+"linked; test ! -e ~/ran; git branch unboxed; rm ~/ran", "c a Start")
}

func TestASparseCheckoutStaysSparseAcrossBranches(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	gitOnHost(m, "mkdir in out; save in/a; save out/b; git switch -qc topic; save out/b; save out/c; git switch -q main; git sparse-checkout set in")
	gitInBox(t, m, ".", "git switch -q topic", "--checkpoint")
	expectOnHost(t, m, "ls; git branch --show-current; "+gitIsSound, "README.md in topic")
	m.Agentbox("undo").OK()
	expectOnHost(t, m, "ls; git branch --show-current; "+gitIsSound, "README.md in main")
}

func TestASubfolderCommitsWithoutItsSiblings(t *testing.T) {
	t.Parallel()
	onTwoSetUps(t, func(t *testing.T, m *rig.Machine) {
		m.Write("apps/we[b]/a", "a")
		m.Write("lib/b", "b")
		m.Write(".gitignore", "*.log\n")
		m.InitGit()
		m.Write("lib/untracked", "x")
		got := gitInBox(t, m, "apps/we[b]", `ls -A ../..; touch c x.log; git stash -qu; git reset -q --hard; git stash pop -q >/dev/null
			git add -A :/; git commit -qam all; git status --porcelain`)
		if got != ".git\napps" {
			t.Errorf("the box saw:\n%s", got)
		}
		expectOnHost(t, m, "git show --format= --name-status; git ls-files -t lib; "+gitIsSound, "A apps/we[b]/c H lib/b ?? lib/untracked")
	})
}

func TestWithoutARepositoryTheBoxCanMakeOne(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	// A repository of dotfiles in the home folder is not the project's.
	gitOnHost(m, "mv .git ~")
	if got := gitInBox(t, m, ".", "git log 2>/dev/null || ls -A; git init -q; save a"); got != "README.md" {
		t.Errorf("the box saw:\n%s", got)
	}
	expectOnHost(t, m, "git log --format='%s %an %D'", "a Test HEAD -> main")
}

func withSubmodule(t *testing.T, options ...rig.Option) *rig.Machine {
	t.Helper()
	m := gitMachine(t, options...)
	gitOnHost(m, "git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ~/library deps/lib; git commit -qm added")
	return m
}

func TestSubmodulesWorkAndKeepTheirConfig(t *testing.T) {
	t.Parallel()
	for _, engine := range []rig.Engine{rig.Native, rig.Docker} {
		m := withSubmodule(t, engine)
		gitInBox(t, m, ".", `git submodule -q update; cd deps/lib; save a
			fails 'echo gitdir: elsewhere >.git'; cd -; git commit -qam bumped
			git -C deps/lib config core.fsmonitor 'touch ~/ran'`)
		gitInBox(t, m, "deps/lib", "save b")
		expectOnHost(t, m, gitHistory+"-1; git -C deps/lib log --format=%s; git status --porcelain; ls ~", "bumped b a Start M deps/lib library project")
	}
}

func TestASubmoduleClonedInTheBoxWorksOnTheHost(t *testing.T) {
	t.Parallel()
	m := withSubmodule(t)
	gitOnHost(m, "git clone -q . ../fresh; git worktree add -q ../linked; git submodule -q deinit deps/lib")
	for _, dir := range []string{"~/fresh", "~/linked", "~/project"} {
		gitInBox(t, m, dir, `git -c protocol.file.allow=always submodule -q update --init; cd deps/lib; save a
			git config core.fsmonitor 'touch ~/ran'`, "--readable", m.Path("~/library"))
		expectOnHost(t, m, "cd "+dir+"; git status --porcelain; cd deps/lib; "+gitHistory+"; test ! -e ~/ran; "+gitIsSound, "M deps/lib a Start")
	}
}

func TestAWritableRootGetsAPrivateGitDirectoryToo(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	gitOnHost(m, "git clone -q . ~/all/main; git -C ~/all/main worktree add -q ../linked")
	gitInBox(t, m, ".", "cd ~/all/main; save a; git config alias.planted x", "--writable", m.Path("~/all/main"))
	gitInBox(t, m, "~/all/linked", "save b; echo '[alias] planted = x' >>../main/.git/config", "--writable", m.Path("~/all"))
	expectOnHost(t, m, "cd ~/all/main; "+gitHistory+"-1; "+gitHistory+"-1 linked; git config alias.planted || true", "a b")
}

func TestAWorktreeInsideTheProjectWorks(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	m.Git("worktree", "add", "--quiet", "trees/side")
	gitInBox(t, m, ".", "git worktree prune; cd trees/side; save a")
	expectOnHost(t, m, gitHistory+"main; cd trees/side; "+gitHistory+"; "+gitIsSound, "Start a Start")
}

func TestOtherRepositoriesKeepTheirCredentials(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	gitOnHost(m, `git clone -q . ../lib; git clone -q . vendor/in; git clone -q . plain; git worktree add -q trees/side
		git -C ../lib config http.extraHeader CANARY; git -C vendor/in remote set-url origin https://u:CANARY@git.test/x`)
	const search = "grep -rs CANARY vendor ../lib || true; "
	m.Sh(search).Run().ExpectStdoutLines("vendor/in/.git/config:\turl = https://u:CANARY@git.test/x", "../lib/.git/config:\textraHeader = CANARY")
	m.BoxSh(gitScript(search+`git -C ../lib status -s; fails 'git -C ../lib branch new'; mv vendor moved; grep -rs CANARY moved || true; mv moved vendor; rm -rf plain
		(cd vendor/in; save a); cd trees/side; save b`), "--readable", "~/lib", "--checkpoint").Run().ExpectStatus(0).ExpectAbsent("CANARY")
	const both = "for d in vendor/in trees/side; do git -C $d log --format=%s; git -C $d status -s; done"
	expectOnHost(t, m, both, "a Start b Start")
	m.Agentbox("undo").OK()
	expectOnHost(t, m, both, "Start Start")
}

func TestARepositoryThatABoxMadeOpensNothingToTheNext(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	secret := gitOnHost(m, "git remote add origin https://known.test/x; git init -q ../secret; cd ../secret; save a; git rev-parse HEAD")
	gitInBox(t, m, ".", `git config -f .gitmodules submodule.in.path in; git init -q in; cd in; save b
		git remote add origin https://chosen.test/x; echo ~/secret/.git/objects >.git/objects/info/alternates`)
	m.Box("--dry-run", "--", "true").Run().ExpectStdoutContains("known.test").ExpectAbsent("chosen.test")
	gitInBox(t, m, ".", "cd in; save c; fails 'git cat-file -e "+secret+"'")
}

func TestAPointerToAnUnrelatedRepositoryIsRefused(t *testing.T) {
	t.Parallel()
	m := withSubmodule(t)
	gitOnHost(m, "git worktree add -q ../linked; mkdir ../decoy")
	for _, target := range []string{"project/.git", "project/.git/worktrees/linked", "project/.git/modules/deps/lib"} {
		m.Write("~/decoy/.git", "gitdir: ../"+target+"\n")
		if log := m.Sh("git log --format=%s").In("~/decoy").OK(); !strings.Contains(log, "Start") {
			t.Fatalf("the pointer does not work on the host: %s", log)
		}
		m.BoxSh("git log").In("~/decoy").Run().ExpectRefusal("does not belong to this folder")
		m.Remove("~/decoy/.git")
	}
	m.Symlink("../project/.git", "~/decoy/.git")
	m.BoxSh("git log").In("~/decoy").Run().ExpectRefusal("cannot be protected")
	m.BoxSh("true").In(".git/hooks").Run().ExpectRefusal("inside a git directory")
}
