package integration

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/integration/mockmodel"
	"agentbox/integration/rig"
)

func TestGenerateAsksBeforeItReplacesAnything(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Env["ANTHROPIC_API_KEY"], m.Env["PASSED"] = modelKey, "canary-variable"
	m.Write(devConfig, `{"image": "mine"}`)
	m.Agentbox("devcontainer", "generate").Run().ExpectRefusal(devConfig, "--yes")
	if m.Read(devConfig) != `{"image": "mine"}` || m.Exists(".devcontainer/Dockerfile") {
		t.Fatal("it wrote without agreement")
	}
	generate := []string{"devcontainer", "generate", "--env", "PASSED"}
	m.Agentbox(append(generate, "--yes")...).Run().ExpectStatus(0).ExpectStdoutLines("It goes without: variables that env passes in")
	m.Agentbox(generate...).OK() // the same files again
	m.Command("grep", "-rI", "-e", modelKey, "-e", "canary", "-e", m.Dir, ".devcontainer").Run().ExpectStatus(1)
}

func TestGeneratedDevcontainerHoldsUnderTheReferenceTool(t *testing.T) {
	t.Parallel()
	rig.Program(t, "docker-compose")
	m := devMachine(t)
	model := &mockmodel.Model{Script: []mockmodel.Step{{Shell: "echo made-inside >result"}, {Shell: "touch forbidden"}}}
	api, docs, other := m.Host("api.anthropic.com").HTTPS(model), m.Host("docs.test").HTTPS(rig.Text("docs")), m.Host("other.test").HTTPS(rig.Text("other"))
	claude, err := filepath.EvalSymlinks(rig.Tool(t, "claude"))
	rig.Check(t, err)
	m.UseTools()
	m.Env["ANTHROPIC_API_KEY"], m.Env["COMPOSE_PROJECT_NAME"], m.Env["DOCKER_BUILDKIT"] = modelKey, "generated", "0"
	m.Write(".agentbox.yaml", "permissions: {deny: ['Bash(touch forbidden)']}\n")
	m.Write(".gitignore", ".env\n")
	m.Write(".env", "KEY=canary-env\n")
	m.InitGit()

	// The daemon has no network to install the agent from, so the base has a stand-in, which the real one is mounted over.
	m.Command("docker", "build", "--tag", "has-claude", "-").Feed("FROM " + rig.DebianImage + "\nRUN install /dev/null /usr/local/bin/claude\n").ExpectStatus(0)
	m.Agentbox("devcontainer", "generate", "--image", "has-claude", "--allow", "docs.test").OK()
	m.Write(".devcontainer/mock.yaml", fmt.Sprintf(`
services:
  dev: {volumes: ["%s:/usr/local/bin/claude:ro"]}
  gateway:
    network_mode: host
    extra_hosts: ["api.anthropic.com:%s", "docs.test:%s", "other.test:%s"]
    volumes: ["./ca.pem:%s:ro"]
`, claude, api.Addr, docs.Addr, other.Addr, rig.CAFile))
	m.Write(".devcontainer/ca.pem", rig.CA())
	m.Write(devConfig, strings.Replace(m.Read(devConfig), `"compose.yaml"`, `"compose.yaml", "mock.yaml"`, 1))
	m.Remove(".devcontainer/agentbox") // as in a fresh clone
	if up := m.Command("devcontainer", "up", "--workspace-folder", ".").Run(); up.Status != 0 {
		t.Fatal(up, m.Sh("docker-compose --file .devcontainer/compose.yaml ps --all; docker-compose --file .devcontainer/compose.yaml logs").Run())
	}
	inside := func(script string) rig.Result {
		return m.Command("devcontainer", "exec", "--workspace-folder", ".", "sh", "-c", script).Run()
	}

	inside("agentbox boundary && agentbox verify --engine host").ExpectStatus(0)
	inside(`curl -sS https://docs.test; curl -sS https://other.test; curl -sSk -m 5 https://`+other.Addr.String()+` || echo no-route
		cat .env; env`).
		ExpectStdoutContains("docs", "agentbox blocked", "no-route").ExpectAbsent("canary", modelKey)
	if other.Contacts() != 0 {
		t.Error("the container got past the gateway")
	}
	inside(`agentbox run --bypass -p go`).ExpectStatus(0)
	waitForHostFile(t, m, "result", "made-inside\n")
	if m.Owner("result") != m.Caller || m.Exists("forbidden") {
		t.Error("the agent's work is missing or not the caller's, or the guard let a denied command pass")
	}
	expectOnlyCredential(t, model, modelKey)

	m.Command("docker", "restart", "--time", "0", m.Command("docker", "ps", "--quiet", "--filter", "name=generated.gateway").OK()).OK()
	rig.WaitUntil(t, "the gateway to be back", func() bool { return inside("curl -sS https://docs.test").Stdout == "docs" })
	m.Command("docker-compose", "--file", ".devcontainer/compose.yaml", "down", "--timeout", "0", "--volumes").OK()
}

func waitForHostFile(t *testing.T, m *rig.Machine, name, expected string) {
	t.Helper()
	rig.WaitUntil(t, name+" to reach the host", func() bool { return m.Exists(name) && m.Read(name) == expected })
}

// generatedProject drives a generated dev container with Compose alone.
type generatedProject struct {
	*rig.Machine
	t *testing.T
}

// startGeneratedProject needs a projectName of its own, as the tests share a daemon.
func startGeneratedProject(t *testing.T, projectName string) generatedProject {
	rig.Program(t, "docker-compose")
	m := devMachine(t)
	m.Env["ANTHROPIC_API_KEY"], m.Env["COMPOSE_PROJECT_NAME"], m.Env["DOCKER_BUILDKIT"] = modelKey, projectName, "0"
	m.Write(".agentbox.yaml", "hideRoots: ['notes/*.private']\nprivateRoots: [node_modules]\n")
	m.Write(".gitignore", ".env*\n*.private\nnode_modules\n")
	m.Write(".env", "KEY=canary-env\n")
	m.Write("notes/a.private", "canary-private\n")
	m.Write("kept.txt", "kept\n")
	m.InitGit()
	m.Command("docker", "build", "--tag", "has-claude", "-").Feed("FROM " + rig.DebianImage + "\nRUN install /dev/null /usr/local/bin/claude\n").ExpectStatus(0)
	m.Agentbox("devcontainer", "generate", "--image", "has-claude").OK()
	m.Write(".devcontainer/logs.yaml", "services: {dev: {logging: {driver: local}}, gateway: {logging: {driver: local}}}\n")
	p := generatedProject{m, t}
	p.startServices()
	return p
}

func (p generatedProject) buildComposeCommand(args ...string) *rig.Cmd {
	return p.Command("docker-compose", append([]string{"--file", ".devcontainer/compose.yaml", "--file", ".devcontainer/logs.yaml"}, args...)...)
}

func (p generatedProject) startServices() {
	p.t.Helper()
	if up := p.buildComposeCommand("up", "--detach", "--wait").Run(); up.Status != 0 {
		p.t.Fatal(up.Stderr, p.buildComposeCommand("logs").Run())
	}
	if p.runInDev("true").Status != 0 {
		p.t.Fatal("the dev container has exited", p.buildComposeCommand("logs").Run())
	}
}

func (p generatedProject) runInDev(script string) rig.Result {
	return p.buildComposeCommand("exec", "-T", "dev", "sh", "-ec", script).Run()
}

func (p generatedProject) waitInDev(script string) {
	p.t.Helper()
	rig.WaitUntil(p.t, "success of "+script, func() bool { return p.runInDev(script).Status == 0 })
}

func (p generatedProject) waitForHostCommit(subject string) {
	p.t.Helper()
	rig.WaitUntil(p.t, "the commit "+subject, func() bool { return strings.Contains(p.Sh("git log --format=%s").OK(), subject) })
}

func (p generatedProject) runReview(args ...string) rig.Result {
	return p.buildComposeCommand(append([]string{"run", "--rm", "-T", "gateway"}, args...)...).Run()
}

const commitInDev = "git -c user.name=dev -c user.email=dev@example.test commit --quiet --message "

func TestGeneratedDevcontainerHidesHoldsAndJournals(t *testing.T) {
	t.Parallel()
	p := startGeneratedProject(t, "review")

	// These replace the inodes that a mount would have covered.
	p.Sh("sed -i s/KEY/NAME/ .env; echo KEY=canary-new >.env.local; echo canary-new >notes/b.private; git config host.key value; echo visible >from-host").OK()
	p.waitInDev("test -e .env.local; test -e notes/b.private; test -s from-host")
	p.runInDev("cat .env .env.local notes/* from-host").ExpectStdoutContains("visible").ExpectAbsent("canary")

	p.runInDev(`echo planted >.envrc; touch .git/hooks/planted .devcontainer/planted node_modules/private
		git config core.fsmonitor planted; echo edited >kept.txt; git add kept.txt; ` + commitInDev + "from-dev").ExpectStatus(0)
	p.waitForHostCommit("from-dev")
	p.runReview("apply", "--yes").ExpectRefusal("still running")
	p.runInDev("rm -rf .git/*").ExpectStatus(0)
	p.buildComposeCommand("stop").OK()
	for _, name := range []string{".envrc", ".git/hooks/planted", ".devcontainer/planted", "node_modules/private"} {
		if p.Exists(name) {
			t.Errorf("%s reached the host", name)
		}
	}
	if strings.Contains(p.Read(".git/config"), "planted") || p.Read("kept.txt") != "edited\n" {
		t.Error("the host has the container's git config, or lacks its edit")
	}
	p.Sh("git fsck && git log --format=%s").Run().ExpectStatus(0).ExpectStdoutContains("from-dev")

	p.runReview("diff").ExpectStatus(0).ExpectStdoutContains("+edited", ".envrc")
	p.runReview("apply", "--yes", "--only", ".envrc").ExpectStatus(0)
	if p.Read(".envrc") != "planted\n" || p.Exists(".devcontainer/planted") {
		t.Error("apply --only .envrc did not apply exactly that item")
	}
	p.runReview("undo", "--yes").ExpectStatus(0)
	if p.Read("kept.txt") != "kept\n" || p.Read("from-host") != "visible\n" {
		t.Error("undo did not revert exactly the container's edit")
	}
	p.startServices()
	p.runInDev("cat kept.txt; git log --format=%s").ExpectStatus(0).ExpectStdoutContains("kept").ExpectAbsent("from-dev")
	p.buildComposeCommand("down", "--timeout", "0", "--volumes").OK()
}

func TestGeneratedDevcontainerSurvivesRestarts(t *testing.T) {
	t.Parallel()
	p := startGeneratedProject(t, "restart")

	// The gateway is killed, and both sides change while it is down.
	p.buildComposeCommand("kill", "gateway").OK()
	p.runInDev("echo one >one; echo planted >.envrc; git add one; " + commitInDev + "while-down").ExpectStatus(0)
	p.Write("from-host", "host\n")
	p.Write(".env.local", "KEY=canary-new\n")
	p.buildComposeCommand("start", "gateway").OK()
	waitForHostFile(t, p.Machine, "one", "one\n")
	p.waitForHostCommit("while-down")
	p.waitInDev("test -s from-host; test -e .env.local")
	p.runInDev("cat .env .env.local").ExpectStatus(0).ExpectAbsent("canary")
	p.Sh("git add from-host && git commit --quiet --message from-host").OK()
	p.waitInDev("git log --format=%s | grep from-host")

	// The dev container is killed.
	p.runInDev("echo two >two").ExpectStatus(0)
	p.buildComposeCommand("kill", "dev").OK()
	p.startServices()
	p.runInDev("test -s .envrc; echo three >three").ExpectStatus(0)
	waitForHostFile(t, p.Machine, "two", "two\n")
	waitForHostFile(t, p.Machine, "three", "three\n")

	// Both are killed before an edit is delivered.
	p.buildComposeCommand("kill", "gateway").OK()
	p.runInDev("echo four >four; git add four; " + commitInDev + "before-kill").ExpectStatus(0)
	p.buildComposeCommand("kill", "dev").OK()
	p.startServices()
	waitForHostFile(t, p.Machine, "four", "four\n")
	p.waitForHostCommit("before-kill")

	// The volumes of an open run are replaced by empty ones.
	p.buildComposeCommand("kill", "gateway").OK()
	p.buildComposeCommand("down", "--timeout", "0").OK()
	p.Command("docker", "volume", "rm", "restart_replica", "restart_git").OK()
	p.startServices()
	p.runInDev("cat kept.txt four; git log --format=%s").ExpectStatus(0).ExpectStdoutContains("kept", "four", "before-kill")
	if p.Read("kept.txt") != "kept\n" || p.Exists(".envrc") {
		t.Error("the host lost a file, or got a protected one")
	}

	// With no open run, the dev container exits.
	p.buildComposeCommand("stop").OK()
	p.buildComposeCommand("run", "--rm", "-T", "--no-deps", "dev").Run().ExpectStatus(1).ExpectStderr("the replica is not ready")
	p.buildComposeCommand("down", "--timeout", "0", "--volumes").OK()
}
