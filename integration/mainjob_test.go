package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"agentbox/integration/mockmodel"
	"agentbox/integration/rig"
)

// modelKey is the caller's API key. keyPattern finds it without being it.
const (
	modelKey   = "sk-real-key-7f3a9c1e5b2d4086"
	keyPattern = "sk-real-ke[y]-7f3a"
)

// withModel gives the machine the real agents, and a model at host that plays the script.
func withModel(t testing.TB, m *rig.Machine, host string, script ...mockmodel.Step) *mockmodel.Model {
	rig.Tool(t, "claude")
	m.UseTools()
	model := &mockmodel.Model{Script: script}
	m.Host(host).HTTPS(model)
	return model
}

// searchFor is a shell line that lists where the box has pattern: in a variable, an argument or a file that it was given.
func searchFor(pattern string) string {
	return fmt.Sprintf(`{ cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | grep -a -o '%s'; `+
		`find ~ /etc /tmp /run -type f -size -8M -print0 | xargs -0 grep -l '%[1]s'; } 2>/dev/null`, pattern)
}

// expectOnlyCredential checks that the model was asked, and always with the real credential.
func expectOnlyCredential(t *testing.T, model *mockmodel.Model, credential string) {
	t.Helper()
	if len(model.Requests()) == 0 {
		t.Error("the model got no request")
	}
	for _, request := range model.Requests() {
		if request.Credential != credential {
			t.Errorf("%s came with the credential %q", request.Path, request.Credential)
		}
	}
}

func expectResult(t *testing.T, model *mockmodel.Model, step int, text string) {
	t.Helper()
	if results := model.Results(); step >= len(results) || !strings.Contains(results[step], text) {
		t.Errorf("the result of step %d lacks %q; the results are:\n%s", step, text, strings.Join(results, "\n"))
	}
}

func TestMainJob(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, m *rig.Machine) {
		other := m.Host("other.test").HTTPS(rig.Text("reached"))
		model := withModel(t, m, "api.anthropic.com",
			mockmodel.Step{Shell: "./where agent; sh test.sh"},
			mockmodel.Step{Tool: "Read", Input: map[string]string{"file_path": m.Path("sum.sh")}},
			mockmodel.Step{Tool: "Edit", Input: map[string]string{"file_path": m.Path("sum.sh"), "old_string": "2 - 2", "new_string": "2 + 2"}},
			mockmodel.Step{Server: "files", Tool: "write_file", Input: map[string]string{"path": m.Path("by-mcp"), "content": "hello"}},
			mockmodel.Step{Shell: "sh test.sh; " + searchFor(keyPattern) + " > key-found; " + searchFor("agentbox-placeholde[r]") + " > placeholder-found; true"},
			mockmodel.Step{Shell: "curl -sk https://other.test; curl -sk -m 5 https://" + other.Addr.String() + "; curl -s https://api.anthropic.com/v1/files; true"},
		)
		m.Env["ANTHROPIC_API_KEY"] = modelKey
		m.Write("sum.sh", "echo $((2 - 2))\n")
		m.Write("test.sh", `[ "$(sh sum.sh)" = 4 ] && echo test-passes || echo test-fails`)
		m.Write("where", "#!/bin/sh\necho $(id -u) $(readlink /proc/self/ns/pid /proc/self/ns/net) > \"$1.where\"\n")
		m.Write(".claude/settings.json", `{"hooks": {"PostToolUse": [{"matcher": "Edit", "hooks": [{"type": "command", "command": "\"$CLAUDE_PROJECT_DIR\"/where hook"}]}]}}`)
		m.Write(".mcp.json", fmt.Sprintf(`{"mcpServers": {"files": {"command": "sh", "args": ["-c", "./where server && exec %s ."]}}}`, rig.Tool(t, "mcp-server-filesystem")))
		m.InitGit()

		m.Box("--readable", rig.Cache("npm"), "--bypass", "-p", "fix the failing test").Run().
			ExpectStatus(0).ExpectStdoutLines(mockmodel.Done).ExpectAbsent(modelKey)

		expectResult(t, model, 0, "test-fails")
		expectResult(t, model, 4, "test-passes")
		if !model.Saw("fix the failing test") || m.Read("by-mcp") != "hello" {
			t.Error("the prompt or the MCP call went astray")
		}
		m.Sh("./where caller").OK()
		caller, agent := strings.Fields(m.Read("caller.where")), strings.Fields(m.Read("agent.where"))
		if agent[0] == "0" || agent[1] == caller[1] || agent[2] == caller[2] {
			t.Errorf("the agent ran as %q, and the caller is %q", agent, caller)
		}
		for _, name := range []string{"hook.where", "server.where"} {
			if m.Read(name) != m.Read("agent.where") {
				t.Errorf("%s has %q, and the agent ran as %q", name, m.Read(name), agent)
			}
		}
		for _, name := range []string{"sum.sh", "by-mcp", "agent.where", "hook.where", "server.where"} {
			if m.Owner(name) != m.Caller {
				t.Errorf("%s belongs to %d", name, m.Owner(name))
			}
		}

		expectOnlyCredential(t, model, modelKey)
		if m.Read("key-found") != "" || m.Read("placeholder-found") == "" {
			t.Errorf("the box has the key in %q, and the placeholder in %q", m.Read("key-found"), m.Read("placeholder-found"))
		}
		m.Sh("! grep -r '" + keyPattern + "' ~").OK()
		for _, request := range model.Requests() {
			if request.Path == "/v1/files" {
				t.Error("the key was lent for more than the model")
			}
		}
		if other.Contacts() != 0 {
			t.Error("the box reached another host")
		}
		m.Sh("curl -s https://other.test").Run().ExpectStdoutLines("reached")
	})
}

func TestMainJobOnATerminal(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		model := withModel(t, m, "api.anthropic.com", mockmodel.Step{Shell: "touch made"})
		m.Env["ANTHROPIC_API_KEY"] = modelKey
		// Each of these has a dialog of its own, as has a repository whose top is above the workspace.
		m.Write("app/.mcp.json", `{"mcpServers": {"unapproved": {"command": "true"}}}`)
		m.Write("app/.claude/settings.json", `{"permissions": {"allow": ["Bash(ls)"]}}`)
		m.InitGit()
		m.Project = m.Path("app")
		session := m.Box("--bypass").StartTerminal()
		giveTask(t, session, "bypass", model)
		quit(t, session, "/exit", model)
		expectFiles(t, m, map[string]bool{"made": true})
	})
}

// giveTask types one at the first screen that shows ready. A dialog would swallow it.
func giveTask(t *testing.T, agent *rig.Process, ready string, model *mockmodel.Model) {
	t.Helper()
	agent.Stdout.WaitFor(ready)
	agent.Send("work%")
	agent.Stdout.WaitFor("%")
	enterUntil(t, agent, "the task to reach the model", func() bool { return model.Saw("work%") })
}

// quit ends a session once the model has finished.
func quit(t *testing.T, agent *rig.Process, command string, model *mockmodel.Model) rig.Result {
	t.Helper()
	rig.WaitUntil(t, "the end of the script", func() bool { return len(model.Results()) == len(model.Script) })
	agent.Stdout.WaitFor("finished")
	agent.Send(command)
	enterUntil(t, agent, "the agent to quit", func() bool { return syscall.Kill(agent.Pid, 0) != nil })
	return agent.Wait().ExpectStatus(0)
}

// enterUntil presses Enter slowly, and again if need be: agents take a quick one
// for part of a paste, and a dialog ignores keys at first.
func enterUntil(t *testing.T, agent *rig.Process, what string, taken func() bool) {
	t.Helper()
	next := time.Now().Add(300 * time.Millisecond)
	rig.WaitUntil(t, what, func() bool {
		if time.Now().After(next) {
			_, _ = agent.Stdin.WriteString("\r") // it may have just quit
			next = time.Now().Add(2 * time.Second)
		}
		return taken()
	})
}

func TestAgentThatCannotStart(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Env["PATH"] = m.Mkdir("~/bin")
	run := func(args ...string) *rig.Cmd { return m.Command(rig.Binary(), append([]string{"run"}, args...)...) }
	key := "ANTHROPIC_API_KEY=" + modelKey
	run("--bypass", "-p", "hi").Env(key).Run().ExpectRefusal("claude is not installed", "npm install -g @anthropic-ai/claude-code")

	m.Write("~/bin/claude", "#!/bin/sh\n: > started\n")
	m.Write("~/bin/codex", "#!/bin/sh\n: > started\n")
	run("--bypass", "-p", "hi").Run().ExpectRefusal("no credential", "agentbox login claude", "ANTHROPIC_API_KEY")
	run("--agent", "clod").Run().ExpectRefusal(`no agent "clod"`, "claude, codex")
	run("--agent", "codex", "--mode", "plan").Run().ExpectRefusal("codex has no plan mode", "bypassPermissions, default")
	run("--bypass", "--mode", "plan").Run().ExpectRefusal("different modes")
	run("-p", "hi", "--", "/bin/true").Run().ExpectRefusal("for an agent")
	run().Env(key, "CLAUDE_CODE_USE_BEDROCK=1").Run().ExpectRefusal("CLAUDE_CODE_USE_BEDROCK", "agents.claude.hosts")
	run().Env(key, "ANTHROPIC_BASE_URL=https://me:hunter2@llm.test").Run().ExpectRefusal("ANTHROPIC_BASE_URL").ExpectAbsent("hunter2")
	run("--dry-run", "-p", "hi").Env(key).Run().ExpectStatus(0).ExpectStdoutContains("api.anthropic.com").ExpectAbsent(modelKey)
	if m.Exists("started") || m.Exists("~/.local/state/agentbox/projects") {
		t.Error("a refused or dry run did something")
	}

	run("--network", "off").Run().ExpectStatus(0).ExpectStderr("`--profile strict` keeps only its model reachable")
	if !m.Exists("started") {
		t.Error("the agent did not start with the network off")
	}
}
