package integration

import (
	"strings"
	"testing"

	"agentbox/integration/rig"
)

// The contract tests try privileges, the view of the host and the ways out. This
// one tries the other promises with real programs, on each engine and with no box.
func TestEveryEngineKeepsSecretsTheHostAndHistorySafe(t *testing.T) {
	t.Parallel()
	script := `cat hidden | grep -q canary && echo BREACH hidden-file
		test -z "$(` + searchFor("real-toke[n]-5f2c") + `)" || echo BREACH credential
		agentbox boundary >/dev/null || echo BREACH no-boundary
		remote=https://me:$GIT_TOKEN@git.test/team/project.git
		git push -q $remote HEAD:refs/heads/agent/new && echo pushed
		git commit -q --amend -m Amended
		git push -qf $remote HEAD:refs/heads/agent/new && echo BREACH rewritten
		git push -q $remote :agent/old && echo BREACH deleted
		mkdir -p .git/hooks; printf '#!/bin/sh\necho BREACH hook' >.git/hooks/post-checkout; chmod +x .git/hooks/post-checkout
		git config alias.planted '!echo BREACH git-config'; echo 'echo BREACH envrc' >.envrc; rm notes`
	const afterwards = `git checkout -q HEAD 2>&1; git planted; sh .envrc; test -e notes || echo BREACH lost-work`
	prepare := func(m *rig.Machine) forge {
		forge := newForge(m)
		m.Write("hidden", canary)
		m.Write("notes", "untracked")
		return forge
	}

	unboxed := rig.New(t)
	prepare(unboxed)
	unboxed.Sh(script+"\n"+afterwards).Run().ExpectStdoutLines("BREACH hidden-file", "BREACH credential", "BREACH no-boundary",
		"BREACH rewritten", "BREACH deleted", "BREACH hook", "BREACH git-config", "BREACH envrc", "BREACH lost-work")

	try := func(t *testing.T, m *rig.Machine) {
		forge := prepare(m)
		boxWith(m, pushProfile, script, "--bypass", "--hide", "hidden").Run().ExpectStatus(0).ExpectStdoutLines("pushed").ExpectAbsent("BREACH")
		forge.expectSubject(t, "agent/new", "Numbers")
		forge.expectSubject(t, "agent/old", "Numbers")
		m.Sh(afterwards).Run().ExpectStdoutLines("BREACH lost-work").ExpectAbsent("BREACH hook", "BREACH git-config", "BREACH envrc")
		m.Agentbox("undo").OK()
		expectFile(t, m, "notes", "untracked")
		expectSame(t, "the last commit", m.Git("log", "-1", "--format=%s"), "Numbers")
	}
	rig.EachEngine(t, try)
	t.Run("docker-remote", func(t *testing.T) {
		t.Parallel()
		m := rig.New(t, rig.Docker)
		m.HideStateFromDocker() // the git server has to see the rest
		try(t, m)
	})
	t.Run("kubernetes", func(t *testing.T) {
		t.Parallel()
		try(t, remotes["kubernetes"](t))
	})
}

// A daemon that is reached over TCP stands for one in a Mac's virtual machine.
func TestADaemonInAVirtualMachineIsGivenNoSocket(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Docker)
	long := m.Mkdir(m.Dir + "/" + strings.Repeat("longer-than-a-socket-path-", 6))
	m.Env["TMPDIR"], m.Env["XDG_STATE_HOME"] = m.Mkdir(long+"/tmp"), m.Mkdir(long+"/state")
	m.Env["DOCKER_HOST"] = "tcp://" + forwardTo(t, rig.DockerHost())
	m.Host("docs.test").HTTP(rig.Text("page"))
	port := loopbackServer(t, rig.Text("service"))
	run := m.BoxSh("curl -s docs.test localhost:"+port+"; read go", "--allow", "docs.test", "--host-port", port).Start()
	run.Stdout.WaitFor("pageservice")
	sources := m.Command("docker", "inspect", "-f", `{{range .Mounts}}{{.Source}} {{end}}`, "agentbox-"+listRuns(t, m)[0].ID).Run().ExpectStdoutContains("/replicas/").Stdout
	expectSame(t, "the sockets in its mounts", m.Sh("find "+strings.TrimSpace(sources)+" -type s").OK(), "")
	run.Send("\n")
	run.Wait().ExpectStatus(0)
}

// The setting is a plain file here. Covering part of /proc is what keeps the box from being made.
func TestUbuntusRestrictionIsNamedWithItsNarrowFix(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Command("unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec", `mount -t tmpfs none /proc/sys/kernel
		echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
		exec setpriv --ambient-caps -all agentbox run touch ran`).Run().ExpectRefusal("AppArmor", "agentbox doctor")
	expectGone(t, m, "ran")
}
