package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"agentbox/integration/mockmodel"
	"agentbox/integration/rig"
)

// hookInput is what Claude Code writes to a hook before a shell call.
func hookInput(dir, mode, command string) string {
	return fmt.Sprintf(`{"session_id":"s","hook_event_name":"PreToolUse","cwd":%q,"permission_mode":%q,"tool_name":"Bash","tool_input":{"command":%q}}`, dir, mode, command)
}

func TestHookFollowsTheProjectsRules(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	hook := func(agent, command string) rig.Result {
		return m.Agentbox("hook", agent).Feed(hookInput(m.Path("src"), "default", command))
	}
	m.Mkdir("src")
	hook("claude", "make deploy").ExpectStatus(0).ExpectAbsent("{")

	m.Write(".agentbox.yaml", `permissions: {deny: ["Bash(make deploy:*)"], ask: ["Bash(git push *)"], allow: ["Bash(ls *)"]}`)
	hook("claude", "env A=1 make deploy").ExpectStatus(2).ExpectStderr("Bash(make deploy:*)")
	hook("claude", "rm -rf ..").ExpectStatus(2).ExpectStderr("removes the workspace")
	hook("claude", "git push").ExpectStatus(0).ExpectStdoutContains(`"permissionDecision":"ask"`)
	hook("codex", "git push").ExpectStatus(2).ExpectStderr("permissions.webhook")
	m.Agentbox("hook", "codex").Feed(hookInput("/tmp", "default", "make deploy")).ExpectStatus(2).ExpectStderr("Bash(make deploy:*)")
	hook("claude", "ls").ExpectStatus(0).ExpectAbsent("allow")
	m.Agentbox("trust", "--yes").OK()
	hook("claude", "ls").ExpectStatus(0).ExpectStdoutContains(`"permissionDecision":"allow"`)

	m.Remove(".agentbox.yaml")
	m.Write(".agentbox.yaml", `permissions: {deny: ["bash(make)"]}`)
	hook("claude", "ls").ExpectStatus(2).ExpectStderr("can never match")
	m.Agentbox("profile", "check").Run().ExpectFailure().ExpectStderr(".agentbox.yaml:1", "write Bash")
	m.BoxSh("true").Run().ExpectRefusal("can never match")
}

func TestHookBlocksWhenMisused(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	for _, args := range [][]string{{"hook"}, {"hook", "nobody"}, {"hook", "claude", "--unknown"}} {
		m.Agentbox(args...).Feed(hookInput(m.Project, "default", "ls")).ExpectStatus(2).ExpectStderr("fix:")
	}
	m.Agentbox("hook", "claude").Feed("ls").ExpectStatus(2).ExpectStderr("JSON")
}

func TestGuardCheckAndTest(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write(".agentbox.yaml", `permissions: {ask: ["Bash(make deploy)"]}`)
	m.Agentbox("guard", "check", "rm -rf node_modules").Run().ExpectStatus(0).ExpectStdoutLines("pass: no built-in check and no rule applies")
	m.Agentbox("guard", "check", "make deploy", "--json").Run().ExpectStatus(1).ExpectStdoutLines(`  "verdict": "ask",`)
	m.Agentbox("guard", "check", "cd / && sh -c 'rm -rf * \x1b[2J'").Run().ExpectStatus(2).ExpectStdoutContains("root directory", "in / it would run").ExpectAbsent("\x1b")

	m.Write(".agentbox.cases", "[ask]\nmake deploy\n[pass]\nmake\n")
	m.Agentbox("guard", "test").Run().ExpectStatus(0).ExpectStdoutContains("2 of your own: 0 failed")
	m.Agentbox("guard", "test", m.Write("wrong", "[block]\nmake\n")).Run().ExpectStatus(1).ExpectStdoutContains("wrong:2: want block, got pass")
	m.Agentbox("guard", "test", "missing").Run().ExpectRefusal("missing")
}

func TestAsksGoToTheWebhookFromOutsideTheBox(t *testing.T) {
	contract(t, func(t *testing.T, m *rig.Machine) {
		webhook := m.Host("approve.test").HTTPS(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var question struct{ Subject string }
			_ = json.NewDecoder(r.Body).Decode(&question)
			fmt.Fprintf(w, `{"decision": %q, "reason": "not today"}`, map[bool]string{true: "allow_always", false: "deny"}[question.Subject == "echo x >> asked-yes"])
		}))
		model := withModel(t, m, "api.anthropic.com",
			mockmodel.Step{Shell: "echo x >> asked-yes"},
			mockmodel.Step{Shell: "echo x >> asked-yes"},
			mockmodel.Step{Shell: "echo x >> asked-no"},
			mockmodel.Step{Shell: "git -C . reset --hard"},
			mockmodel.Step{Shell: searchFor("webhook-toke[n]") + "; echo > /run/agentbox/guard.json || echo read-only"},
		)
		m.Env["ANTHROPIC_API_KEY"] = modelKey
		m.Write("~/.config/agentbox/config.yaml", `permissions: {ask: ["Edit(asked-*)"], webhook: "https://approve.test/webhook-token"}`)
		m.InitGit()
		m.Agentbox("guard", "install", "claude").OK() // which must neither double nor break the box's hook

		m.Box("--bypass", "-p", "go").Run().ExpectStatus(0)

		if m.Read("asked-yes") != "x\nx\n" || m.Exists("asked-no") || len(webhook.Requests()) != 2 {
			t.Errorf("after %d questions: %q", len(webhook.Requests()), model.Results())
		}
		expectResult(t, model, 2, "not today")
		expectResult(t, model, 3, "discards uncommitted work")
		expectResult(t, model, 4, "read-only")
		if model.Saw("webhook-token") {
			t.Error("the webhook's URL is in the box")
		}
		verdicts := m.Sh(`sed 's/.*"verdict":"\([a-z]*\)".*/\1/' ~/.local/state/agentbox/runs/*/guard.jsonl`).OK()
		if got := strings.Join(strings.Fields(verdicts), " "); got != "allow allow deny deny pass" {
			t.Errorf("the log has %s", got)
		}
	})
}

func TestHostEngineDoesNotDropRules(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	model := withModel(t, m, "api.anthropic.com", mockmodel.Step{Shell: "touch denied"})
	m.Env["ANTHROPIC_API_KEY"] = modelKey
	m.Write("rules.yaml", `permissions: {deny: ["Bash(touch *)"]}`)
	args := []string{"run", "--engine", "host", "--profile", "./rules.yaml", "--env", "ANTHROPIC_API_KEY", "-p", "go"}
	m.Agentbox(args...).Run().ExpectRefusal("agentbox guard install claude")
	m.Agentbox("guard", "install", "claude").OK()
	m.Agentbox(args...).OK()
	expectResult(t, model, 0, "Bash(touch *)")
}

func BenchmarkHook(b *testing.B) {
	m := rig.New(b)
	rig.Tool(b, "cc-safety-net")
	m.UseTools()
	m.InitGit()
	input := hookInput(m.Project, "default", "cd src && npm test 2>&1 | tail -n 20 && git status --short")
	peer := func() { m.Command("cc-safety-net", "hook", "--claude-code").Feed(input).ExpectStatus(0) }
	rig.Compare(b, rig.Figure{Name: "one hook call", Peer: "cc-safety-net", Target: 1.0 / 15, Rounds: 101},
		func() { m.Agentbox("hook", "claude").Feed(input).ExpectStatus(0) }, peer)
	rig.Compare(b, rig.Figure{Name: "floor: a hook call with no input", Peer: "cc-safety-net", Target: 1.0 / 15, Rounds: 101},
		func() { m.Agentbox("hook", "claude").Run().ExpectStatus(2) }, peer)
}
