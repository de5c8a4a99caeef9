package integration

import (
	"syscall"
	"testing"

	"agentbox/integration/rig"
)

const replicaPool = "~/.local/state/agentbox/replicas"

// replicaDamage is what a user or a disk cleaner does to agentbox's state.
var replicaDamage = map[string]string{
	"pool removed":        "rm -rf " + replicaPool,
	"tree removed":        "rm -rf " + replicaPool + "/*/tree",
	"removed slowly":      "rm " + replicaPool + "/*/tree/src/aa; sleep 0.06; rm -rf " + replicaPool,
	"tree emptied":        "find " + replicaPool + "/*/tree -mindepth 1 -delete",
	"only dot files left": "rm -rf " + replicaPool + "/*/tree/*",
	"files removed":       "find " + replicaPool + " -type f -delete",
}

func newSourceProject(t *testing.T) *rig.Machine {
	m := rig.New(t)
	m.Sh("mkdir src; seq 50 | split -l1 - src/").OK()
	m.InitGit()
	return m
}

// killLauncher also kills the process that would finalize the run, so that the next command has to.
func killLauncher(t *testing.T, m *rig.Machine, box gitShell) {
	id := lastRunID(t, m)
	rig.WaitUntil(t, "the watchdog", func() bool { return sentinelOf(id) != 0 })
	rig.Check(t, syscall.Kill(sentinelOf(id), syscall.SIGKILL))
	box.Signal(syscall.SIGKILL)
	box.Wait()
}

func TestReplicaIsDeliveredAfterTheLauncherIsKilled(t *testing.T) {
	t.Parallel()
	m := newSourceProject(t)
	before := projectState(m)
	box := startGitShell(m, "--bypass")
	id := lastRunID(t, m)
	box.do("echo early >src/aa")
	flushFiles(m)
	rig.WaitUntil(t, "the watchdog", func() bool { return sentinelOf(id) != 0 })
	// A stopped launcher delivers nothing, so the next edits are only in the replica.
	box.Signal(syscall.SIGSTOP)
	m.Sh("cd " + replicaPool + "/*/tree; echo late | tee -a src/aa >new; rm src/ab").OK()
	killLauncher(t, m, box)
	expectGone(t, m, "new")
	m.Sh("echo user >src/ac").OK()
	expectSame(t, "the next run", m.BoxSh("cat src/a[a-c] new").OK(), "early\nlate\nuser\nlate")
	m.Agentbox("undo", id).OK()
	expectFile(t, m, "src/ac", "user\n")
	m.Sh("echo 3 >src/ac").OK()
	expectSame(t, "after undo", projectState(m), before)
}

func TestReplicaDamageBetweenRunsIsRepaired(t *testing.T) {
	t.Parallel()
	m := newSourceProject(t)
	before := projectState(m)
	m.BoxSh("true").OK()
	for name, damage := range replicaDamage {
		m.Sh(damage).OK()
		m.BoxSh("cat src/* | wc -l; git status --porcelain", "--bypass").Run().ExpectStatus(0).ExpectStdoutLines("50").ExpectAbsent("deleted", "src/")
		expectSame(t, name, projectState(m), before)
	}
}

func TestReplicaDamageAfterACrashDeletesNoHostFile(t *testing.T) {
	t.Parallel()
	for name, damage := range replicaDamage {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newSourceProject(t)
			before := projectState(m)
			killLauncher(t, m, startGitShell(m, "--bypass"))
			m.Sh(damage).OK()
			m.Agentbox("diff").Run().ExpectStatus(0).ExpectStdoutContains("replica")
			expectSame(t, "after recovery", projectState(m), before)
			expectSame(t, "the next run", m.BoxSh("cat src/* | wc -l").OK(), "50")
		})
	}
}

func TestReplicaDamageDuringARunLosesNoHostFile(t *testing.T) {
	t.Parallel()
	for name, damage := range replicaDamage {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newSourceProject(t)
			before := projectState(m)
			box := startGitShell(m, "--bypass")
			box.do("echo box >new")
			flushFiles(m)
			m.Sh(damage).OK()
			// That cannot be told from `rm -rf *` in the box, so only undo restores it.
			if result := box.end(); name != "only dot files left" {
				result.ExpectStderr("replica")
				expectOnHost(t, m, "cat new; git status --porcelain", "box ?? new")
			}
			m.Agentbox("undo").OK()
			expectSame(t, "after undo", projectState(m), before)
			expectSame(t, "the next run", m.BoxSh("cat src/* | wc -l").OK(), "50")
		})
	}
}
