package agents

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"agentbox/integration/rig"
	"agentbox/launcher/gateway"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

func equip(t *testing.T, engine string, profile profiles.Profile, request Request, command string) (*plan.Plan, error) {
	t.Helper()
	adapter, argv, err := Choose(&profile, strings.Fields(command))
	if err != nil {
		return nil, err
	}
	request.Profile, request.Host.Dirs.Home = &profiles.Resolved{Profile: profile}, t.TempDir()
	p := &plan.Plan{Engine: engine, Image: "debian", Command: argv, Workspace: t.TempDir(), Env: map[string]plan.Value{}}
	p.Dir = p.Workspace
	for _, entry := range profile.Env {
		name, value, _ := strings.Cut(entry, "=")
		p.Env[name] = plan.Value{Text: value, FromCaller: true}
	}
	_, err = adapter.Equip(p, request)
	return p, err
}

func TestSpelling(t *testing.T) {
	for _, c := range []struct{ command, mode, prompt, want string }{
		{"claude --model opus", "plan", "-x", "claude --permission-mode plan --model opus --print -- -x"},
		{"/opt/claude --dangerously-skip-permissions", profiles.ModeBypass, "", "/opt/claude --dangerously-skip-permissions"},
		{"codex resume --last", profiles.ModeBypass, "x", "codex exec " + codexBypass + " resume --last --skip-git-repo-check -- x"},
		{"codex exec --json", "", "x", "codex exec --json --skip-git-repo-check -- x"},
		{"codex e", "", "x", "codex e --skip-git-repo-check -- x"},
		{"gemini --approval-mode yolo", profiles.ModeBypass, "", "gemini --approval-mode yolo"},
		{"codex --yolo", profiles.ModeBypass, "", "codex --yolo"},
		{"gemini -m flash", "acceptEdits", "{prompt}", "gemini -m flash --approval-mode=auto_edit --prompt={prompt}"},
		{"opencode run -- words", profiles.ModeBypass, "", "opencode run --auto -- words"},
	} {
		p, err := equip(t, plan.EngineHost, profiles.Profile{}, Request{Mode: c.mode, Prompt: c.prompt}, c.command)
		if err != nil || strings.Join(p.Command, " ") != c.want {
			t.Errorf("%s gave %q, %v", c.command, p.Command, err)
		}
	}
}

func TestBadEntriesAreRefused(t *testing.T) {
	for want, agents := range map[string]map[string]profiles.Agent{
		"not an exact version":    {"claude": {Version: "latest"}},
		"is built in":             {"claude": {Bypass: []string{"-y"}}},
		"only a built-in agent":   {"clod": {Version: "1.2.3"}},
		"no place for the prompt": {"mine": {Prompt: []string{"-p"}}},
		"not below the home":      {"mine": {Copy: []string{"~/../other"}}},
	} {
		for name := range agents {
			if _, err := Named(&profiles.Profile{Agents: agents}, name); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestAKeyPassedWithEnvStaysOutside(t *testing.T) {
	profile := profiles.Profile{Env: []string{"CODEX_API_KEY=canary", "OPENAI_BASE_URL=http://127.0.0.1:1/v1"}, Network: profiles.Network{Model: true}}
	p, err := equip(t, plan.EngineDocker, profile, Request{}, "codex")
	if err != nil || strings.Contains(strings.Join(p.Environ(), " "), "canary") || p.Env["OPENAI_BASE_URL"].Text != "https://openai.agentbox.internal" {
		t.Errorf("got %q and %+v, %v", p.Environ(), p.Egress, err)
	}
}

func TestWhichKeyIsUsed(t *testing.T) {
	soon := "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(time.Hour).Unix())) + ".x"
	for _, c := range []struct {
		profile profiles.Profile
		source  string
		warned  bool
	}{
		{profiles.Profile{}, "ANTHROPIC_AUTH_TOKEN", true},
		{profiles.Profile{Limits: profiles.Limits{Timeout: time.Minute}}, "ANTHROPIC_AUTH_TOKEN", false},
		{profiles.Profile{Credentials: []profiles.Credential{{Env: "CLAUDE_CODE_OAUTH_TOKEN"}}}, "the profile's credentials", false},
	} {
		host := plan.Host{Env: map[string]string{"ANTHROPIC_API_KEY": "other", "ANTHROPIC_AUTH_TOKEN": soon}}
		l := Launch{Adapter: claude(), Profile: &profiles.Resolved{Profile: c.profile}, Host: host, plan: &plan.Plan{Env: map[string]plan.Value{}}}
		rig.Check(t, l.connect())
		if found, _ := l.sources(); len(found) != 1 || found[0].name != c.source || c.warned != strings.Contains(fmt.Sprint(l.Notices), "nothing renews it") {
			t.Errorf("%+v gave %+v and %q", c.profile, found, l.Notices)
		}
	}
}

func TestAProfilesCredentialMayUseAnyNameOfAKey(t *testing.T) {
	profile := profiles.Profile{Credentials: []profiles.Credential{{Env: "CODEX_API_KEY"}}}
	p, err := equip(t, plan.EngineDocker, profile, Request{}, "codex")
	if err != nil || p.Env["OPENAI_API_KEY"].Text != gateway.Placeholder("CODEX_API_KEY") {
		t.Errorf("got %q, %v", p.Environ(), err)
	}
}

func TestADeniedBaseURLIsRefused(t *testing.T) {
	profile := profiles.Profile{Network: profiles.Network{Model: true, Deny: []profiles.HostPattern{{Name: "llm.test"}}}}
	host := plan.Host{Env: map[string]string{"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": "https://LLM.test./x"}}
	if _, err := equip(t, plan.EngineDocker, profile, Request{Host: host}, "claude"); err == nil || !strings.Contains(err.Error(), "network.deny") {
		t.Errorf("got %v", err)
	}
}

// guards gives programs that stand in for the guard, by whether the tool call may go ahead.
func guards(t *testing.T) map[string]bool {
	dir := t.TempDir()
	outcomes := map[string]bool{filepath.Join(dir, "missing"): false}
	for name, script := range map[string]string{"passes": "exit 0", "blocks": "exit 2", "fails": "exit 1", "crashes": "kill -9 $$"} {
		path := filepath.Join(dir, name)
		rig.Check(t, os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o700))
		outcomes[path] = name == "passes"
	}
	return outcomes
}

func TestTheHookLineFailsClosed(t *testing.T) {
	for guard, passes := range guards(t) {
		var reason bytes.Buffer
		hook := exec.Command("sh", "-c", GuardCall{Program: guard, Failure: "failed"}.Line("codex"))
		hook.Stderr = &reason
		if err := hook.Run(); passes != (err == nil) || !passes && (hook.ProcessState.ExitCode() != 2 || reason.Len() == 0) {
			t.Errorf("%s: %v, %q", guard, err, reason.String())
		}
	}
}

func TestThePluginFailsClosed(t *testing.T) {
	outcomes := guards(t)
	hangs := filepath.Join(t.TempDir(), "hangs")
	rig.Check(t, os.WriteFile(hangs, []byte("#!/bin/sh\nexec sleep 600"), 0o700))
	outcomes[hangs] = false
	for guard, passes := range outcomes {
		patience := time.Minute
		if guard == hangs {
			patience = 50 * time.Millisecond
		}
		script := GuardCall{Program: guard}.plugin(patience) +
			`; (await AgentboxGuard({}))["tool.execute.before"]({}, {}).then(() => console.log("ran"), () => console.log("blocked"))`
		out, err := exec.Command(rig.Program(t, "node"), "--input-type=module", "-e", script).CombinedOutput()
		if err != nil || passes != (string(out) == "ran\n") {
			t.Errorf("%s: %v, %s", guard, err, out)
		}
	}
}

func TestAProjectCannotSwitchGeminisHooksOff(t *testing.T) {
	for settings, refused := range map[string]bool{
		`{"hooksConfig": {"enabled": false}}`: true, `{"hooksConfig": {"enabled": "$OFF"}}`: true, `{"hooksConfig": null}`: true,
		`{"hooks": {"BeforeTool": null}}`: true, `{"hooks": "none"}`: true,
		`{"hooks": {"BeforeTool": []}, "hooksConfig": {"disabled": ["x"]}}`: false,
	} {
		dir := t.TempDir()
		rig.Check(t, os.Mkdir(dir+"/.gemini", 0o700))
		rig.Check(t, os.WriteFile(filepath.Join(dir, geminiSettings), []byte(settings), 0o600))
		l := Launch{Profile: &profiles.Resolved{}, plan: &plan.Plan{Workspace: dir, Dir: dir}}
		if err := l.checkGeminiProject(); refused != (err != nil) {
			t.Errorf("%s gave %v", settings, err)
		}
	}
}
