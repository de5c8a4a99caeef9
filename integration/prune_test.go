package integration

import (
	"os/exec"
	"slices"
	"testing"

	"agentbox/integration/rig"
)

func TestPruneRemovesOnlyWhatNothingNeeds(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.InitGit()
	run := func(script string, flags ...string) string {
		m.BoxSh(script, append(flags, "--bypass")...).OK()
		runs := listRuns(t, m, "--last", "1")
		return runs[len(runs)-1].ID
	}
	const runs = "~/.local/state/agentbox/runs/"
	old := run("echo 1 >old", "--worktree", "side", "--worktree-end", "keep")
	held, copied, withGit, mounted := run("echo evil >.envrc"), run("echo 1 >copied", "--copy"), run("true"), run("true")
	plain := run("echo 1 >plain")
	m.Mkdir(runs + withGit + "/git-0")
	m.Write(runs+"notes/mine", "not a run")
	point := m.Mkdir(runs + mounted + "/left")
	rig.Check(t, exec.Command("mount", "--bind", m.Project, point).Run())
	t.Cleanup(func() { _ = exec.Command("umount", "-l", point).Run() })
	live := m.BoxSh("sleep 600", "--detach").In(m.Mkdir("~/other")).OK()
	lastInTree, last := run("true", "--worktree", "side"), run("true")

	m.Agentbox("prune").Run().ExpectStatus(0).ExpectStdoutLines("removed 0 runs")
	m.Agentbox("prune", "--days", "0").Run().ExpectRefusal("--yes")
	m.Agentbox("prune", "--days", "0", "--dry-run").Run().ExpectStdoutLines("would remove 3 runs")
	const journals = "ls -d " + runs + "*/workspace-journal-*"
	m.Sh(journals).Run().ExpectStdoutContains(old, plain)
	m.Agentbox("prune", "--days", "0", "--yes").Run().ExpectStatus(0).ExpectStdoutContains("removed 2 runs", "held items", "git work", "mounted", "last run")

	var left []string
	for _, run := range listRuns(t, m, "--all") {
		left = append(left, run.ID)
	}
	if slices.Sort(left); !slices.Equal(left, []string{held, copied, withGit, mounted, live, lastInTree, last}) {
		t.Errorf("left: %v", left)
	}
	m.Sh(journals).Run().ExpectAbsent(old, plain).ExpectStdoutContains(copied)
	expectSame(t, "the replicas' roots", m.Sh("readlink ~/.local/state/agentbox/replicas/*/root").OK(), m.Path("~/other"))
	m.Sh("cat README.md " + runs + "notes/mine ~/.local/share/agentbox/worktrees/*/side/old").OK()
	m.Agentbox("stop", live).OK()
	if m.Agentbox("apply", "--yes", copied).OK(); !m.Exists("copied") {
		t.Error("the copy's work is lost")
	}
}

// Jobs on one CI machine may each have their own state, and share the cache.
func TestPruneLeavesTheCacheToARunThatItCannotSee(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	live := m.BoxSh(`echo up; read go; test -s "$SSL_CERT_FILE"`).Env("XDG_STATE_HOME=" + m.Mkdir("~/job")).Start()
	live.Stdout.WaitFor("up")
	m.Agentbox("prune", "--days", "0", "--yes").OK()
	live.Send("\n")
	live.Wait().ExpectStatus(0)
}

func TestPruneRemovesOnlyItsOwnContainers(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Docker)
	m.Image = rig.BusyboxImage
	m.Box("no-such-command").Run().ExpectStatus(127)
	id := listRuns(t, m, "--last", "1")[0].ID
	m.Agentbox("run", "--engine", "native", "--image", "host", "true").OK()
	ours, theirs := "agentbox-"+id, "agentbox-"+id+"x"
	for _, name := range []string{ours, theirs} {
		m.Command("docker", "create", "--network", "none", "--name", name, m.Image, "true").OK()
	}
	m.Agentbox("prune", "--days", "0", "--yes").Run().ExpectStdoutLines("removed 1 run")
	m.Command("docker", "inspect", ours).Run().ExpectFailure()
	m.Command("docker", "rm", theirs).OK()
}
