package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"agentbox/integration/rig"
)

// projectState describes every file, and what git has staged and where its refs are.
func projectState(m *rig.Machine) string {
	return m.Sh(`export LC_ALL=C; find . -path ./.git -prune -o -printf '%p %y %m %l\n' | sort
		find . -path ./.git -prune -o -type f -readable -print0 | sort -z | xargs -0r cksum
		if test -d .git; then git ls-files --stage; git for-each-ref refs/heads refs/tags; cat .git/HEAD; fi`).OK()
}

// workInProgress is a repository with every kind of work that git alone would lose.
func workInProgress(m *rig.Machine) {
	m.Write("src/main.go", "committed\n")
	m.Write("src/util.go", "committed\n")
	m.Write(".gitignore", "*.log\nbuild/\n")
	m.InitGit()
	m.Sh(`git branch side; git tag v1; echo staged > src/main.go; git add src; echo unstaged >> src/main.go
		echo untracked > notes; chmod 600 notes; echo ignored > debug.log; mkdir -p build empty; echo small > build/out; ln -s src/main.go link`).OK()
}

func TestUndoRestoresAWreckedProject(t *testing.T) {
	t.Parallel()
	onTwoSetUps(t, func(t *testing.T, m *rig.Machine) {
		workInProgress(m)
		before := projectState(m)
		m.BoxSh(`git reset -q --hard; git clean -qfdx; git commit -q --amend -m rewritten; git branch -qD side; git tag -d v1; git switch -qc wreck
			git rm -qr .; git commit -qm gone; rm -rf ./*; echo new > new`, "--bypass").
			Run().ExpectStatus(0).ExpectStderr("undo")
		after := projectState(m)
		expectGone(t, m, "src", "notes")
		m.Agentbox("diff").Run().ExpectStdoutContains("deleted   notes", "-unstaged", "+new", "main was rewritten", "side was deleted")

		m.Agentbox("undo").Run().ExpectStatus(0).ExpectStdoutContains("undid")
		expectSame(t, "after undo", projectState(m), before)
		m.Agentbox("undo", lastRunID(t, m)).OK()
		expectSame(t, "after undoing the run again", projectState(m), before)
		m.Agentbox("undo").OK()
		expectSame(t, "after undoing the undo", projectState(m), after)
	})
}

func TestUndoAfterEverythingWasDeleted(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("app/.vscode/tasks.json", "mine")
	m.Write("app/.env", canary)
	workInProgress(m)
	before := projectState(m)
	m.BoxSh("find . -mindepth 1 -delete; ! git status", "--bypass").OK()
	m.Agentbox("undo").OK()
	expectSame(t, "after undo", projectState(m), before)
}

func TestUndoKeepsWhatWasDoneSince(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	workInProgress(m)
	m.BoxSh("echo box > notes; echo box > debug.log; mkdir made; echo box > made/a; git commit -qm box", "--bypass").OK()
	m.Sh("echo later > notes; echo later > made/b; git commit -q --allow-empty -m later").OK()

	m.Agentbox("undo", "--yes").Run().ExpectStatus(125).ExpectStdoutContains("edited since: notes", "refs/heads/main").ExpectStderr("git revert", "--force")
	expectFile(t, m, "notes", "later\n")
	expectFile(t, m, "made/b", "later\n")
	expectFile(t, m, "debug.log", "ignored\n")
	expectGone(t, m, "made/a")
	expectSame(t, "the last commit", m.Git("log", "-1", "--format=%s"), "later")

	m.Agentbox("undo", "--force").OK()
	expectFile(t, m, "notes", "untracked\n")
	expectFile(t, m, string(lastReview(t, m).Held[0].Location), "later\n")
}

func TestUndoKeepsWhatTheUserCommittedDuringTheRun(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	box := startGitShell(m, "--bypass")
	gitOnHost(m, "save mine")
	rig.WaitUntil(t, "the host's commit", func() bool { return box.do(gitHistory+"-1") == "mine" })
	box.do("save boxes; touch loose")
	box.end().ExpectStatus(0)
	m.Agentbox("undo").OK()
	expectOnHost(t, m, "ls; "+gitHistory+"; "+gitIsSound, "README.md mine mine Start")
}

func TestUndoAsksOnATerminal(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.BoxSh("touch new", "--bypass").OK()
	for _, answer := range []string{"n\n", "y\n"} {
		expectFile(t, m, "new", "")
		undo := m.Agentbox("undo").StartTerminal()
		undo.Stdout.WaitFor("1 added)? [y/N]")
		undo.Send(answer)
		undo.Wait()
	}
	expectGone(t, m, "new")
}

func TestUndoCoversIgnoredAndLargeFiles(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	workInProgress(m)
	m.Sh("mkdir data; (cd build && seq 1100 | xargs touch); (cd data && seq 1100 | xargs touch); truncate -s 200M huge").OK()
	before := projectState(m)
	m.BoxSh("echo data >> .gitignore; rm -r build/1 data/1 huge; truncate -s 40G notes; mkdir -p src/build; cd src/build; seq 1100 | xargs touch", "--bypass").
		Run().ExpectStatus(0).ExpectStderr("1100 added, 2 modified, 3 deleted")
	m.Agentbox("undo").OK()
	expectSame(t, "after undo", projectState(m), before)
}

func TestUndoCopesWithOddFilesAndNoRepository(t *testing.T) {
	t.Parallel()
	rig.EachCaller(t, func(t *testing.T, m *rig.Machine) {
		m.Write("~/outside/file", "mine")
		for _, name := range []string{"new\nline", "\x1b[31mred", "bad\xff", `"quoted"`, "-dash", "dir/file", "file", "app/code", "app/.env"} {
			m.Write(name, name+canary[:3])
		}
		m.Sh("ln -s loop loop; ln -s ~/outside out; chmod 555 dir; echo " + canary + " > app/.env").OK()
		before := projectState(m)
		m.BoxSh(`chmod 755 dir; mv app .web; rm -r ./*; ln -s ~/outside dir; mkdir -p file/in; mkfifo fifo .gitignore; printf '\033]0;title\a\n' > "$(printf 'x\033[2J\376')"
			touch file/in/locked; chmod 0 file/in/locked file/in; chmod 500 file .`, "--bypass").Run().ExpectStatus(0).ExpectAbsent("\x1b")
		m.Agentbox("diff").Run().ExpectStdoutLines(`  deleted   new\nline`, `  deleted   bad\xff`, `+\x1b]0;title\a`).ExpectAbsent("\x1b", "mine", canary)
		m.Agentbox("undo").Run().ExpectStatus(0).ExpectAbsent("\x1b")
		expectFile(t, m, "~/outside/file", "mine")
		expectSame(t, "after undo", projectState(m), before)
		expectNowhereOnDisk(t, m.Path("~/.local"), canary)
	})
}

func TestReviewRefusesWhatItCannotDo(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Agentbox("undo").Run().ExpectRefusal("no run has been made")
	m.Write("old", "")
	m.Write("gone", "")
	m.BoxSh("touch new; echo x > old; rm gone", "--checkpoint=false").OK()
	m.Agentbox("diff").Run().ExpectStdoutLines("  added     new", "  modified  old", "  deleted   gone")
	m.Agentbox("undo").Run().ExpectRefusal("no checkpoint", "--checkpoint")
	m.Agentbox("apply", "--only", "new").Run().ExpectRefusal("nothing is held")
	whilePaused(m.BoxSh("true"+pause, "--bypass"), func() { m.Agentbox("undo").Run().ExpectRefusal("has not ended") })
}

func TestJournalsCostWhatChangedAndArePruned(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	const state = "~/.local/state/agentbox"
	getJournalBytes := func() int {
		bytes, err := strconv.Atoi(m.Sh("find " + state + "/runs/*/workspace-journal-* -type f -exec cat {} + | wc -c").OK())
		rig.Check(t, err)
		return bytes
	}
	m.Sh("head -c 1M /dev/urandom > big").OK()
	m.BoxSh("echo 1 > small").OK()
	if size := getJournalBytes(); size > 4096 {
		t.Fatalf("the journal of one small file has %d bytes", size)
	}
	m.BoxSh("rm big").OK()
	removal := lastRunID(t, m)
	if size := getJournalBytes(); size < 1<<20 {
		t.Fatalf("the journal of a large removal has %d bytes", size)
	}
	m.Sh("touch -d '15 days ago' " + state + "/projects/*/journals/*").OK()
	m.BoxSh("echo 2 > small").OK()
	if size := getJournalBytes(); size > 4096 {
		t.Fatalf("%d bytes are left", size)
	}
	m.Agentbox("undo", removal).Run().ExpectRefusal("pruned")
}

// The system calls that change a disk, as strace names them.
const renames, removals, newFolders = "/^renameat2?$", "unlinkat", "mkdirat"

// atEveryStep runs an agentbox command on a new machine again and again, and kills
// it at a later one of those calls each time, until it gets to its end.
func atEveryStep(t *testing.T, calls []string, setUp func(*rig.Machine), command string, check func(*testing.T, *rig.Machine)) {
	strace := rig.Program(t, "strace")
	for _, call := range calls {
		for step, killed := 1, true; killed; step++ {
			killed = false
			t.Run(fmt.Sprint(strings.Trim(call, "/^2?$"), step), func(t *testing.T) {
				m := rig.New(t)
				setUp(m)
				inject := fmt.Sprintf("inject=%s:signal=KILL:when=%d", call, step)
				killed = m.Command(strace, "-f", "-b", "execve", "-o", "/dev/null", "-e", inject, rig.Binary(), command).Run().Status == 128+int(syscall.SIGKILL)
				if step == 1 && !killed {
					t.Fatal("the command was not killed")
				}
				check(t, m)
			})
		}
	}
}

const reshape = "rm -r src link; echo box > src; rm notes; mkdir notes; echo box > notes/in; echo box > debug.log; git add -A; git commit -qm box"

func TestAKilledUndoIsFinishedByTheNextCommand(t *testing.T) {
	t.Parallel()
	var before, after string
	atEveryStep(t, []string{renames, removals, newFolders}, func(m *rig.Machine) {
		workInProgress(m)
		before = projectState(m)
		m.BoxSh(reshape, "--bypass").OK()
		after = projectState(m)
	}, "undo", func(t *testing.T, m *rig.Machine) {
		m.Agentbox("diff").OK()
		if projectState(m) == after { // It was killed before it began.
			m.Agentbox("undo").OK()
		}
		expectSame(t, "after undo", projectState(m), before)
	})
}

func TestAKilledSettlingIsFinishedByTheNextCommand(t *testing.T) {
	t.Parallel()
	atEveryStep(t, []string{renames, removals}, func(m *rig.Machine) {
		m.Write("app/.envrc", "mine")
		m.Write(".vscode/tasks.json", "mine")
		m.Write("notes", "mine")
		process := m.BoxSh("mv app web; rm notes; "+writing("planted", "app/.envrc", ".vscode/tasks.json", ".mcp.json")+pause, "--checkpoint").Start()
		process.Stdout.WaitFor("paused")
		id := lastRunID(t, m)
		rig.WaitUntil(t, "the sentinel", func() bool { return sentinelOf(id) != 0 })
		rig.Check(t, syscall.Kill(sentinelOf(id), syscall.SIGKILL))
		process.Signal(syscall.SIGKILL)
		process.Wait()
	}, "diff", func(t *testing.T, m *rig.Machine) {
		if shown := m.Agentbox("diff").OK(); strings.Count(shown, "+planted") != 3 {
			t.Fatalf("three files should be held:\n%s", shown)
		}
		m.Agentbox("undo").OK()
		for _, name := range []string{"app/.envrc", ".vscode/tasks.json", "notes"} {
			expectFile(t, m, name, "mine")
		}
		expectGone(t, m, ".mcp.json", "web")
	})
}

// smallDisk mounts a file system of 1 MiB, and returns a way to fill it.
func smallDisk(t *testing.T, m *rig.Machine, dir string) (fill, free func()) {
	dir = m.Mkdir(dir)
	options := fmt.Sprintf("size=1m,uid=%d,gid=%d", m.Caller, m.Caller)
	rig.Check(t, exec.Command("mount", "-t", "tmpfs", "-o", options, "none", dir).Run())
	t.Cleanup(func() { _ = exec.Command("umount", "-l", dir).Run() })
	return func() { _ = os.WriteFile(dir+"/filler", make([]byte, 2<<20), 0o600) }, func() { m.Remove(dir + "/filler") }
}

func TestAFullDiskLosesNothing(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	fill, free := smallDisk(t, m, "~/.local")
	m.Sh("head -c 2M /dev/urandom > big").OK()
	m.BoxSh("touch ran", "--bypass").Run().ExpectRefusal("cannot copy", "no space")
	expectGone(t, m, "ran")

	m.Remove("big")
	m.Write("notes", "mine")
	whilePaused(m.BoxSh("echo box > notes; "+writing("planted", ".envrc")+pause), fill)
	expectGone(t, m, ".envrc")
	free()
	m.Agentbox("diff").Run().ExpectStdoutLines("+box", "+planted")
	m.Agentbox("undo").OK()
	expectFile(t, m, "notes", "mine")
	m.Agentbox("apply", "--yes").OK()
	expectFile(t, m, ".envrc", "planted\n")
}

func TestAnUndoThatFillsTheDiskIsFinishedLater(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	fill, free := smallDisk(t, m, m.Project)
	m.Write("notes", "mine")
	m.BoxSh("rm notes", "--bypass").OK()
	fill()
	m.Agentbox("undo").Run().ExpectRefusal("no space")
	free()
	expectSame(t, "the next run", m.BoxSh("ls -A").OK(), "notes")
}

// randomEdits is a script of changes among few names, so that they often collide. Many of them fail.
func randomEdits(random *rand.Rand) string {
	names := []string{"a", "b", "a/b", "b/a", "a/b/c", "x.log", "'new\nline'", "a/.envrc", "b/.vscode/tasks.json"}
	edits := []string{
		"mkdir -p $(dirname A); echo N > A", "echo N >> A", "mkdir -p A", "rm -rf A", "mv A B", "ln -s B A", "chmod 700 A",
		"git add -A", "git add A", "git commit -m N", "git switch -c bN", "git reset --hard HEAD~", "git clean -fdx",
	}
	script := "exec >/dev/null 2>&1; "
	for range 25 {
		fill := strings.NewReplacer("-A", "-A", "HEAD", "HEAD", "N", fmt.Sprint(random.IntN(1000)), "A", names[random.IntN(len(names))], "B", names[random.IntN(len(names))])
		script += fill.Replace(edits[random.IntN(len(edits))]) + "; "
	}
	return script + "true"
}

func TestUndoOfRandomRuns(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			m, random := rig.New(t), rand.New(rand.NewPCG(seed, 1))
			m.Write(".gitignore", "*.log")
			m.InitGit()
			m.Sh(randomEdits(random)).OK()
			before, script := projectState(m), randomEdits(random)
			m.BoxSh(script, "--bypass").OK()
			after := projectState(m)
			m.Agentbox("undo").OK()
			expectSame(t, "after undoing "+script, projectState(m), before)
			m.Agentbox("undo").OK()
			expectSame(t, "after redoing "+script, projectState(m), after)
		})
	}
}
