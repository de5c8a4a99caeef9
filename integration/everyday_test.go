package integration

import (
	"strings"
	"testing"

	"agentbox/integration/rig"
)

func TestALiveRunIsFoundBehindOneThatHasEnded(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	server := m.BoxSh("echo server >/tmp/name; echo serving; sleep 600", "--detach").OK()
	m.Box("true").OK()
	m.Agentbox("logs", "--follow").Start().Stdout.WaitFor("serving")
	m.Agentbox("exec", "cat", "/tmp/name").In(m.Mkdir("src")).Run().ExpectStdoutLines("server")
	m.Agentbox("allow", "docs.test").Run().ExpectStdoutContains(server)
	m.Agentbox("stop").Run().ExpectRefusal(server)

	m.BoxSh("echo finished", "--bypass").OK()
	m.Agentbox("logs").Run().ExpectStdoutLines("finished")
	second := m.Box("--detach", "sleep", "600").OK()
	m.Box("true").OK()
	m.Agentbox("allow", "docs.test").Run().ExpectRefusal(server, second)
	m.Agentbox("stop", server, second).OK()
}

func TestSubfolders(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("lib/a", "")
	m.InitGit()
	const partial = "outside this folder are not in the box"
	m.BoxSh("touch made", "--bypass").Run().ExpectStatus(0).ExpectAbsent(partial)
	m.Agentbox("diff").In("lib").Run().ExpectStdoutLines("  added     made")
	m.Git("init", "--quiet", "other")
	m.Agentbox("undo").In("other").Run().ExpectRefusal("no run has been made")
	m.Box("true").In("lib").Run().ExpectStderr(partial)
}

func TestAnInstallDoesNotBuryTheProjectsChanges(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.BoxSh("mkdir node_modules; echo 1 >source.js; cd node_modules; seq 1200 | xargs touch").OK()
	m.Agentbox("diff").Run().ExpectStdoutLines("  added     source.js\n  added     node_modules/1", "  and 1190 more among installed packages")

	m = rig.New(t)
	m.BoxSh("mkdir node_modules; echo theirs >node_modules/a; echo ours >source.js", "--bypass").OK()
	if _, rest, _ := strings.Cut(m.Agentbox("diff").OK(), "+ours"); !strings.Contains(rest, "+theirs") {
		t.Errorf("after the project's change comes %q", rest)
	}
}

func TestAPushIsExplained(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	newForge(m)
	const push, hint, sent = "git push origin HEAD:agent/new", "credentials: [{env: GIT_TOKEN, host: git.test}]", "push of agent/new to git.test"
	boxWith(m, "git: {push: ['agent/**']}", push).Run().ExpectFailure().ExpectStderr(hint).ExpectAbsent(sent)
	boxWith(m, pushProfile, push, "--bypass").Run().ExpectStatus(0).ExpectStderr(sent).ExpectAbsent(hint)
	m.Agentbox("undo").Run().ExpectStatus(0).ExpectStderr(sent)
}

func TestHabitsFromTheShell(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Agentbox("--help").Run().ExpectStdoutContains("agentbox run --bypass")
	m.Agentbox("npm", "test").Run().ExpectRefusal("agentbox run")
	m.Agentbox("undp").Run().ExpectRefusal("agentbox undo")
	m.Box("npm install && npm test").Run().ExpectStatus(127).ExpectStderr("sh -c")
	m.Box("./no such script").Run().ExpectStatus(127).ExpectAbsent("sh -c")
	m.Write("/etc/manpath.config", "manuals")
	m.BoxSh("echo $A $VIRTUAL_ENV; cat /etc/manpath.config", "-e", "A=1").Env("VIRTUAL_ENV=" + m.Path(".venv")).Run().
		ExpectStdoutLines("1 " + m.Path(".venv") + "\nmanuals")
}
