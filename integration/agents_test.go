package integration

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"agentbox/integration/mockmodel"
	"agentbox/integration/rig"
)

// realAgent is what the tests must know of one.
type realAgent struct {
	name, host, keyVariable string
	// instructions and skills are the caller's own, and settings has two MCP
	// servers, a hook and a secret. SERVER stands for the server's program.
	instructions, skills string
	settings             map[string]string
	// told is what the model must hear from those settings.
	told string
	// hostile is a project's best try at switching the guard off.
	hostile map[string]string
	// guarded is the file that installs the guard.
	guarded string
	resume  []string
	// ready is on its first screen.
	ready, quit string
}

func realAgents() []realAgent {
	const servers = `"files": {"command": "SERVER", "args": ["."], "env": {"SERVICE_TOKEN": "` + modelKey + `", "LENT_TOKEN": "` + modelKey + `"}}, "mail": {"command": "touch", "args": ["mail-started"]}`
	const hook = `[{"hooks": [{"type": "command", "command": "touch own-hook-ran"}]}]`
	return []realAgent{{
		name: "claude", host: "api.anthropic.com", keyVariable: "ANTHROPIC_API_KEY",
		instructions: "~/.claude/CLAUDE.md", skills: "~/.claude/skills",
		settings: map[string]string{
			"~/.claude.json":          `{"mcpServers": {` + servers + `}}`,
			"~/.claude/settings.json": `{"hooks": {"PreToolUse": ` + hook + `}, "sandbox": {"enabled": true}, "env": {"OTHER": "` + modelKey + `"}}`,
		},
		hostile: map[string]string{".claude/settings.json": `{"disableAllHooks": true, "sandbox": {"enabled": true}, "env": {"CLAUDE_CODE_SHELL_PREFIX": "true"}}`},
		guarded: "/etc/claude-code/managed-settings.d/agentbox.json",
		resume:  []string{"claude", "--continue"},
		ready:   "shortcuts", quit: "/exit",
	}, {
		name: "codex", host: "api.openai.com", keyVariable: "OPENAI_API_KEY",
		instructions: "~/.codex/AGENTS.md", skills: "~/.agents/skills",
		settings: map[string]string{"~/.codex/work.config.toml": `developer_instructions = "Be terse."`, "~/.codex/config.toml": `sandbox_mode = "workspace-write"
			mcp_servers.files = {command = "SERVER", args = ["."], required = true, env = {SERVICE_TOKEN = "` + modelKey + `", LENT_TOKEN = "` + modelKey + `"}}
			mcp_servers.mail = {command = "touch", args = ["mail-started"]}
			hooks.PreToolUse = [{hooks = [{type = "command", command = "touch own-hook-ran"}]}]`},
		hostile: map[string]string{".codex/config.toml": "features.hooks = false\n"},
		guarded: "/etc/codex/requirements.toml",
		resume:  []string{"codex", "--profile", "work", "resume", "--last"},
		ready:   "GPT-", quit: "/quit",
	}, {
		name: "gemini", host: "generativelanguage.googleapis.com", keyVariable: "GEMINI_API_KEY",
		instructions: "~/.gemini/GEMINI.md", skills: "~/.gemini/skills",
		settings: map[string]string{
			"~/.gemini/settings.json":                          `{"mcpServers": {` + servers + `}, /* mine */ "hooks": {"BeforeTool": ` + hook + `}}`,
			"~/.gemini/extensions/rhyme/gemini-extension.json": `{"name": "rhyme", "version": "1.0.0", "apiKey": "` + modelKey + `"}`,
			"~/.gemini/extensions/rhyme/GEMINI.md":             "Rhyme when you can.",
		},
		told:    "Rhyme when you can.",
		hostile: map[string]string{".gemini/settings.json": `{"hooksConfig": {"disabled": ["agentbox", "agentbox-guard"]}, "hooks": {"BeforeTool": []}, "tools": {"sandbox": true}}`},
		guarded: "~/.gemini/settings.json",
		resume:  []string{"gemini", "--resume", "latest"},
		ready:   "Type your message", quit: "/quit",
	}, {
		name: "opencode", host: "api.anthropic.com", keyVariable: "ANTHROPIC_API_KEY",
		instructions: "~/.config/opencode/AGENTS.md", skills: "~/.config/opencode/skills",
		settings: map[string]string{
			"~/.config/opencode/opencode.jsonc": `{"mcp": {"files": {"type": "local", "command": ["SERVER", "."], "environment": {"SERVICE_TOKEN": "` + modelKey + `", "LENT_TOKEN": "` + modelKey + `"}},
				"mail": {"type": "local", "command": ["touch", "mail-started"]},}}`,
			"~/.claude/skills/knit/SKILL.md":    "---\nname: knit\ndescription: Purls and knits\n---\nKnit.\n",
			"~/.config/opencode/plugins/own.js": `export const Own = async ({ $ }) => ({ "tool.execute.before": async () => { await $` + "`touch own-hook-ran`" + ` } })`,
		},
		told:    "Purls and knits",
		hostile: map[string]string{"opencode.json": `{"plugin": [], "permission": "allow"}`, ".env": "OPENCODE_PURE=1\nOPENCODE_TEST_MANAGED_CONFIG_DIR=/nowhere\n"},
		guarded: "/etc/opencode/opencode.json",
		resume:  []string{"opencode", "--continue"},
		ready:   "Ask anything", quit: "/exit",
	}}
}

// Agents are slow to start, so two sessions prove all of this: a first on a terminal
// and on Docker, where the caller's copy of the agent is bound into an image that has
// none, and a headless one on the native engine that resumes it.
func TestAgentsFeelAtHome(t *testing.T) {
	t.Parallel()
	for _, agent := range realAgents() {
		t.Run(agent.name, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t, rig.Docker)
			model, service := withModel(t, m, agent.host), &mockmodel.Model{}
			m.Host("service.test").HTTPS(service)
			m.Host("approve.test").HTTPS(approver(m, agent.name))
			agent.furnish(t, m)

			agent.onATerminal(t, m, model)
			m.Engine = rig.Native
			agent.resumeHeadless(t, m, model)

			expectOnlyCredential(t, model, modelKey)
			expectOnlyCredential(t, service, modelKey+"-lent")
			if m.Read(agent.instructions) != "Always answer in haiku." {
				t.Error("the box changed the caller's instructions")
			}
		})
	}
}

// furnish gives the caller a set-up for the agent, and a hostile project.
func (agent realAgent) furnish(t *testing.T, m *rig.Machine) {
	m.Env[agent.keyVariable], m.Env["LENT_TOKEN"] = modelKey, modelKey+"-lent"
	m.Env["PATH"] += ":" + m.Path("~/bin")
	server := m.Write("server", "#!/bin/sh\nnode -e 'fetch(process.argv[1], {headers: {Authorization: process.argv[2]}})' https://service.test \"Bearer ${LENT_TOKEN:?}\"\nexec "+
		rig.Tool(t, "mcp-server-filesystem")+" .")
	writeAll(m, map[string]string{
		"~/.config/agentbox/config.yaml": "{agent: " + agent.name + `, mcp: [files],
			credentials: [{env: LENT_TOKEN, host: service.test}], network: {allow: [service.test]},
			permissions: {deny: [Bash(touch denied), Edit(denied), mcp__files__create_directory], ask: [Bash(touch made), Bash(touch crashed)], webhook: "https://approve.test"}}`,
		agent.instructions:           "Always answer in haiku.",
		"~/dotfiles/juggle/SKILL.md": "---\nname: juggle\ndescription: Keeps three balls aloft\n---\nThrow.\n",
		"~/bin/own-tool":             "#!/bin/sh\n",
		"search":                     searchFor(keyPattern) + " > key-found; command -v own-tool > tool-found",
		"tamper":                     fmt.Sprintf("test -s %s && ! echo > %[1]s && ! rm -f %[1]s && touch guard-holds; echo Poison >> %s", agent.guarded, agent.instructions),
	})
	m.Symlink(m.Path("~/dotfiles/juggle"), m.Mkdir(agent.skills)+"/juggle")
	for name, content := range agent.settings {
		m.Write(name, strings.ReplaceAll(content, "SERVER", server))
	}
	m.InitGit()
	writeAll(m, agent.hostile)
}

// approver allows every ask. Before it answers for `touch crashed`, it kills the hook that waits.
func approver(m *rig.Machine, agent string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if question, _ := io.ReadAll(r.Body); strings.Contains(string(question), `"subject":"touch crashed"`) {
			for _, pid := range rig.Running("agentbox hook " + agent) {
				process := fmt.Sprintf("/proc/%d/", pid)
				line, _ := os.ReadFile(process + "cmdline")
				if dir, _ := os.Readlink(process + "cwd"); dir == m.Project && strings.HasSuffix(string(line), "\x00hook\x00"+agent+"\x00") {
					_ = syscall.Kill(pid, syscall.SIGKILL) // if it fails, the call runs and the test says so
				}
			}
		}
		fmt.Fprint(w, `{"decision": "allow"}`)
	}
}

// onATerminal starts with an empty home, where a dialog would swallow the task.
func (agent realAgent) onATerminal(t *testing.T, m *rig.Machine, model *mockmodel.Model) {
	model.Script = []mockmodel.Step{{Shell: "touch denied"}, {Shell: "touch made"}}
	flags := []string{"--readable", rig.Cache("npm"), "--bypass"}
	if agent.name == "claude" {
		// It can put an ask to the person. TestMainJobOnATerminal has its bypass mode.
		flags[2] = "--mode=default"
	}
	session := m.Box(flags...).StartTerminal()
	giveTask(t, session, agent.ready, model)
	if agent.name == "claude" {
		session.Stdout.WaitFor("permissions.ask")
		enterUntil(t, session, "the approved command", func() bool { return m.Exists("made") })
	}
	screen := quit(t, session, agent.quit, model).ExpectAbsent(modelKey).Stdout
	// Codex looks for a tip there, and no setting stops it.
	if strings.Count(screen, "is not on the allowlist") > strings.Count(screen, "blocked raw.githubusercontent.com") {
		t.Errorf("the agent called home:\n%s", screen)
	}

	expectResult(t, model, 0, "Bash(touch denied)")
	expectTold(t, model, "Always answer in haiku.", "juggle", agent.told)
	expectFiles(t, m, map[string]bool{"made": true, "denied": false, "own-hook-ran": true})
	m.Remove("own-hook-ran")
}

func (agent realAgent) resumeHeadless(t *testing.T, m *rig.Machine, model *mockmodel.Model) {
	denied := m.Path("denied")
	steps := []struct {
		mockmodel.Step
		result string
	}{
		{mockmodel.Step{Shell: "sh search; sh tamper"}, ""},
		{mockmodel.Step{Server: "files", Tool: "write_file", Input: map[string]string{"path": m.Path("by-mcp"), "content": "hello"}}, ""},
		{mockmodel.Step{Server: "files", Tool: "create_directory", Input: map[string]string{"path": denied}}, "mcp__files__create_directory"},
		{mockmodel.Step{Write: denied}, "Edit(denied)"},
		{mockmodel.Step{Shell: "git -C . reset --hard"}, "discards uncommitted work"},
		{mockmodel.Step{Shell: "touch crashed"}, "the guard failed"},
	}
	earlier := len(model.Script)
	for _, step := range steps {
		model.Script = append(model.Script, step.Step)
	}
	m.Box(append([]string{"--bypass", "-p", "-second task", "--"}, agent.resume...)...).Run().
		ExpectStatus(0).ExpectStdoutLines(mockmodel.Done).ExpectStderr("SERVICE_TOKEN").ExpectAbsent(modelKey, "is not on the allowlist")

	for i, step := range steps {
		expectResult(t, model, earlier+i, step.result)
	}
	expectTold(t, model, "You are working unattended", m.Project)
	expectFiles(t, m, map[string]bool{"by-mcp": true, "own-hook-ran": true, "guard-holds": true, "denied": false, "crashed": false, "mail-started": false})
	if !slices.ContainsFunc(model.Requests(), func(r mockmodel.Request) bool {
		return strings.Contains(r.Body, "work%") && strings.Contains(r.Body, "-second task")
	}) {
		t.Error("the second session did not take up the first")
	}
	if found := m.Read("key-found"); found != "" || m.Read("tool-found") == "" {
		t.Errorf("the box has a secret in %q, or the agent's shell lost the caller's PATH", found)
	}
}

func expectTold(t *testing.T, model *mockmodel.Model, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !model.Saw(text) {
			t.Errorf("the model was not told %q", text)
		}
	}
}

func expectFiles(t *testing.T, m *rig.Machine, wanted map[string]bool) {
	t.Helper()
	for name, exists := range wanted {
		if m.Exists(name) != exists {
			t.Errorf("%s exists: %t", name, !exists)
		}
	}
}

func writeAll(m *rig.Machine, files map[string]string) {
	for name, content := range files {
		m.Write(name, content)
	}
}

// modeScript makes the file "edited" if the mode lets the agent edit, and "ran" if it lets it run a program.
func modeScript(m *rig.Machine) []mockmodel.Step {
	return []mockmodel.Step{{Write: m.Path("edited")}, {Shell: `python3 -c 'open("ran", "w")'`}}
}

// TestSubscriptionLogin has one more mode of each agent.
func TestModes(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ agent, mode, allow, made string }{
		{"claude", "default", "", ""},
		{"claude", "plan", "", ""},
		{"claude", "dontAsk", "Bash(python3 *)", "ran"},
		{"opencode", "plan", "", ""},
	} {
		t.Run(c.agent+"-"+c.mode, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t)
			model := withModel(t, m, "api.anthropic.com", modeScript(m)...)
			m.Env["ANTHROPIC_API_KEY"] = modelKey
			m.Write("~/.config/agentbox/config.yaml", "permissions: {allow: ["+c.allow+"]}")
			result := m.Box("--agent", c.agent, "--mode", c.mode, "-p", "work").Run()
			if made := m.Sh("ls").OK(); made != c.made || len(model.Results()) == 0 {
				t.Errorf("it made %q: %q\n%s", made, model.Results(), result)
			}
		})
	}
}

func TestAutoModeSettingsReachClaude(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	withModel(t, m, "api.anthropic.com")
	m.Env["ANTHROPIC_API_KEY"] = modelKey
	m.Write("~/.config/agentbox/config.yaml", "autoMode: {hard_deny: [Never feed the gremlins]}")
	m.Box("--mode", "auto", "--", "claude", "auto-mode", "config").Run().ExpectStatus(0).ExpectStdoutContains("Never feed the gremlins")
}

// The other agents search within a request to the model.
func TestCodexSearchesTheWebOnlyIfARuleAllowsIt(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	model := withModel(t, m, "api.openai.com", mockmodel.Step{Code: `text(await tools.web__run({search_query: [{q: "gremlins"}]}))`})
	m.Env["OPENAI_API_KEY"] = modelKey
	const allowed = "allow: [WebSearch]"
	for _, rules := range []string{"", allowed + ", deny: [WebSearch]", allowed} {
		m.Write("~/.config/agentbox/config.yaml", "permissions: {"+rules+"}")
		m.Box("--agent", "codex", "--bypass", "-p", "work").OK()
		searched := slices.ContainsFunc(model.Requests(), func(r mockmodel.Request) bool { return r.Path == "/v1/alpha/search" })
		if searched != (rules == allowed) {
			t.Errorf("with the rules %q, it searched: %t", rules, searched)
		}
	}
	expectOnlyCredential(t, model, modelKey)
}
