package integration

import (
	"encoding/json"
	"strings"
	"testing"

	"agentbox/integration/rig"
	"agentbox/launcher/boundary"
	"agentbox/launcher/plan"
)

// standIns puts programs named like the agents, and npx, on PATH. Each leaves the file "started".
func standIns(m *rig.Machine) {
	for _, name := range []string{"claude", "codex", "gemini", "opencode", "npx", "mine"} {
		m.Write(m.Dir+"/stand-ins/"+name, "#!/bin/sh\ntouch started\n")
	}
	m.Env["PATH"] = m.Dir + "/stand-ins:" + m.Env["PATH"]
}

func TestBypassOnTheHostIsRefusedWithACommandThatWorks(t *testing.T) {
	rig.EachCaller(t, func(t *testing.T, m *rig.Machine) {
		refusal := m.Agentbox("run", "--engine", "host", "--bypass", "--", "sh", "-c", "touch 'it started'").Run().ExpectRefusal("not a boundary", "bare host")
		if m.Exists("it started") {
			t.Fatal("the command started")
		}
		_, fix, _ := strings.Cut(refusal.Stderr, "run it in a box: ")
		m.Sh(fix).OK()
		if !m.Exists("it started") {
			t.Errorf("%q did not run the command", fix)
		}
		m.Write("~/.config/agentbox/config.yaml", "engine: host\n")
		m.Agentbox("run", "--bypass", "--env", "TOKEN=canary", "--env=OTHER=canary", "-e", "SHORT=canary", "-qeJOINED=canary", "true").Env("IS_SANDBOX=1").Run().
			ExpectRefusal("agentbox run --engine auto --bypass").ExpectAbsent("canary")
	})
}

func TestGateKnowsEverySpelling(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	standIns(m)
	m.Env["IS_SANDBOX"] = "1"
	m.Write("bypass.json", `{"permissions": {"defaultMode": "bypassPermissions"}}`)
	m.Write("~/.codex/config.toml", `sandbox_mode = "danger-full-access"`)
	m.Write("~/.config/agentbox/config.yaml", `agents:
  mine: {command: [mine], bypass: [--ask, never]}
  wrapped: {command: [gemini], modes: {plan: [-y]}, prompt: [--yolo, -p, "{prompt}"]}`)
	for _, args := range []string{
		"--mode bypassPermissions true", "--agent codex", "claude --dangerously-skip-permissions", "claude --settings=bypass.json",
		"codex", "env A=1 gemini --approval-mode=yolo", "npx opencode-ai@latest run --auto", "sh -c 'cd . && gemini -y'", "mine --ask=never",
		"--agent wrapped --mode plan", "--agent wrapped -p work",
	} {
		m.Sh("agentbox run --engine host " + args).Run().ExpectRefusal("not a boundary")
	}
	if m.Exists("started") {
		t.Fatal("a refused command started")
	}
	m.Sh("agentbox run --engine host env gemini --approval-mode=plan && test -e started").OK()
}

func TestATrustedProjectCannotSpellBypassOut(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	standIns(m)
	for _, config := range []string{
		"{agent: wrapped, agents: {wrapped: {command: [gemini, --yolo]}}}",
		`{agent: opencode, env: ['OPENCODE_PERMISSION="allow"']}`,
	} {
		m.Write(".agentbox.yaml", config)
		m.Agentbox("trust", "--yes").OK()
		m.Box("--dry-run").Run().ExpectRefusal("a project cannot turn bypass on")
	}
	m.Box("--dry-run", "--bypass").OK()
	m.Box("--dry-run", "gemini", "-y").OK()
}

func TestAgentsOwnFlagMakesARunUnattended(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	for script, want := range map[string]bool{"gemini -y": true, "gemini": false} {
		var p plan.Plan
		rig.Check(t, json.Unmarshal([]byte(m.BoxSh(script, "--dry-run").OK()), &p))
		if p.Unattended != want {
			t.Errorf("%s: unattended is %v", script, p.Unattended)
		}
	}
}

func TestDisabledModesAreRefusedInABoxToo(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	standIns(m)
	m.BoxSh(`mkdir -p ~/.codex && echo 'sandbox_mode = "danger-full-access"' >~/.codex/config.toml && env gemini -y`).OK()
	m.Remove("started")
	m.Write("/etc/agentbox/managed.yaml", "permissions: {disableBypassPermissionsMode: disable, disableAutoMode: disable}\n")
	for args, mode := range map[string]string{
		"--bypass true": "bypass mode", "env gemini -y": "bypass mode", "env codex": "bypass mode",
		"--mode auto true": "auto mode", "sh -c 'claude --permission-mode=auto'": "auto mode",
	} {
		m.Sh("agentbox run "+args).Run().ExpectRefusal(mode+" is disabled", "/etc/agentbox/managed.yaml")
	}
	if m.Exists("started") {
		t.Fatal("a refused command started")
	}
	m.Box("env", "gemini").OK()
}

func TestHostEngineBypassesOnlyInASoundContainer(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.UseDocker()
	bypass := func(flags string) rig.Result {
		return dockerRun(m, "-e HOME=/tmp/home -w /srv "+flags, "run", "--engine", "host", "--bypass", "echo", "started").Run()
	}
	bypass("-u 1000 -e AGENTBOX_PROFILE=strict").ExpectStatus(0).ExpectStdoutLines("started").ExpectStderr("docker boundary")
	bypass("").ExpectRefusal("as root")
	bypass("-u 1000 --privileged").ExpectRefusal("privileged")
}

func TestABoxIsABoundary(t *testing.T) {
	rig.Each(t, func(t *testing.T, m *rig.Machine) {
		v := expectVerdict(t, m.BoxSh("mkdir ~/.ssh && touch ~/.bashrc && agentbox boundary --json"), boundary.Agentbox, "")
		if v.Root || v.Egress != boundary.EgressNone {
			t.Errorf("got\n%s", v)
		}
	})
}

func TestRootsThatGiveTheBoundaryAwayAreRefused(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Box("true").OK()
	m.Mkdir("~/.config")
	m.Symlink(m.Home, m.Dir+"/link")
	dummySocket(t, m, m.Dir+"/tools/deep/down", "docker.sock")
	for flags, reason := range map[string]string{
		"--writable /": "root directory", "--writable ~": "home directory", "--readable ~": "home directory",
		"--writable " + m.Dir + "/link": "home directory", "--readable " + m.Dir + "/tools": "docker.sock",
		"--writable ~/.config": "configuration", "--readable ~/.local": "state",
	} {
		m.Sh("agentbox run --bypass " + flags + " touch started").Run().ExpectRefusal(reason)
	}
	for _, dir := range []string{"/", m.Home, m.Dir} {
		m.Box("touch", m.Path("started")).In(dir).Run().ExpectRefusal("workspace")
	}
	if m.Exists("started") {
		t.Fatal("a refused command started")
	}
}
