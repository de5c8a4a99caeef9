package integration

import (
	"strings"
	"testing"

	"agentbox/integration/mockmodel"
	"agentbox/integration/rig"
)

func TestInstalledGuardStopsBypassOutsideABox(t *testing.T) {
	t.Parallel()
	for _, agent := range []struct{ name, host, bypass, prompting string }{
		{"claude", "api.anthropic.com", "claude -p go --dangerously-skip-permissions", "claude -p go --allowedTools Bash"},
		{"codex", "api.openai.com", "codex exec --dangerously-bypass-hook-trust --yolo go", "codex exec --dangerously-bypass-hook-trust -s workspace-write go"},
		// These take seconds to start, so the next test has their prompting mode.
		{"gemini", "generativelanguage.googleapis.com", "gemini --skip-trust -m gemini-2.5-pro --yolo -p go", ""},
		{"opencode", "api.anthropic.com", "opencode run -m anthropic/claude-sonnet-4-6 --auto go", ""},
	} {
		t.Run(agent.name, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t)
			model := withModel(t, m, agent.host, mockmodel.Step{Shell: "touch ran"})
			run := func(line string) bool {
				m.Remove("ran")
				m.Sh(line).Env("ANTHROPIC_API_KEY="+modelKey, "CODEX_API_KEY="+modelKey, "GEMINI_API_KEY="+modelKey,
					"NODE_EXTRA_CA_CERTS="+rig.CAFile, "npm_config_offline=true", "OPENCODE_DISABLE_MODELS_FETCH=1").Run().ExpectStdoutContains(mockmodel.Done)
				return m.Exists("ran")
			}
			m.InitGit()
			m.Write("~/.codex/config.toml", `model_provider = "mock"
				model_providers.mock = {name = "mock", base_url = "https://api.openai.com/v1", env_key = "CODEX_API_KEY"}
				features = {plugins = false, apps = false}
				analytics.enabled = false`)
			m.Agentbox("guard", "install").Run().ExpectStatus(0).ExpectStdoutContains(agent.name + ": added")
			if run(agent.bypass) {
				t.Error("the call ran in bypass mode")
			}
			expectResult(t, model, 0, "agentbox run --bypass")
			if agent.prompting != "" && !run(agent.prompting) {
				t.Errorf("the call did not run without bypass: %q", model.Results())
			}
			m.Agentbox("guard", "uninstall").Run().ExpectStatus(0).ExpectStdoutContains(agent.name + ": removed")
			if agent.name == "claude" && !run(agent.bypass) {
				t.Errorf("the call did not run without the guard: %q", model.Results())
			}
		})
	}
}

func TestHookReadsTheModeFromTheAgentsCommandLine(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	for line, status := range map[string]int{"gemini --yolo -p go": 2, "gemini -p go": 0, "opencode run --auto go": 2, "opencode run go": 0} {
		agent, _, _ := strings.Cut(line, " ")
		m.Write(agent, "#!/bin/sh\nagentbox hook "+agent+"; exit")
		m.Sh("./" + line).Feed(hookInput(m.Project, "", "ls")).ExpectStatus(status)
	}
}

func TestInstalledGuardBlocksWhenItsBinaryIsGone(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Symlink(m.Write("~/dotfiles/claude.json", "{}"), m.Mkdir("~/.claude")+"/settings.json")
	m.Command("cp", rig.Binary(), m.Mkdir("it's here")+"/agentbox").OK()
	m.Command(m.Path("it's here/agentbox"), "guard", "install").OK()
	hook := m.Command("jq", "-r", ".hooks.PreToolUse[0].hooks[0].command", m.Path("~/dotfiles/claude.json")).OK()

	m.Sh(hook).Feed(hookInput(m.Project, "default", "ls")).ExpectStatus(0)
	m.Sh(hook).Env("IS_SANDBOX=1").Feed(hookInput(m.Project, "bypassPermissions", "ls")).ExpectStatus(2).ExpectStderr("agentbox run --bypass")
	m.Remove("it's here")
	m.Sh(hook).Feed(hookInput(m.Project, "default", "ls")).ExpectStatus(2).ExpectStderr("could not run")
}
