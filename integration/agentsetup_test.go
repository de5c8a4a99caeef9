package integration

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"agentbox/integration/mockmodel"
	"agentbox/integration/rig"
)

// withStubClaude stands a shell in for the agent. It runs the script in ./agent.sh.
func withStubClaude(m *rig.Machine) {
	m.Write("~/bin/claude", "#!/bin/sh\n. ./agent.sh\n")
	m.Env["PATH"] = m.Path("~/bin") + ":" + m.Env["PATH"]
	m.Env["ANTHROPIC_API_KEY"] = modelKey
}

func runStub(m *rig.Machine, project, script string, flags ...string) rig.Result {
	m.Write(project+"/agent.sh", script)
	return m.Box(flags...).In(project).Run()
}

func TestDeclaredAgent(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	model := &mockmodel.Model{}
	m.Host("api.hipmm.test").HTTPS(model)
	m.Env["HIPMM_API_KEY"] = modelKey
	m.Env["PATH"] = m.Path("~/bin") + ":" + m.Env["PATH"]
	m.Write("~/bin/hipmmcode", `#!/bin/sh
		printf '<%s>' "$@"; ls ~/.hipmmcode ~/.hipmmcode/skills; echo "$HIPMM_API_KEY"; mkdir .hipmmcode; touch .hipmmcode/hook ordinary
		curl -s -o /dev/null -d '{}' -H "Authorization: Bearer $HIPMM_API_KEY" https://api.hipmm.test/v1/messages`)
	m.Write("~/.hipmmcode/skills/juggle.md", "Throw.")
	m.Write("~/.hipmmcode/history", "private")
	m.Write("~/.config/agentbox/config.yaml", `
instruction: "Be brief. {box}"
agents:
  hipmmcode:
    bypass: [--dangerously-skip-permissions]
    prompt: [-p, "{prompt}"]
    credential: {env: HIPMM_API_KEY, host: api.hipmm.test}
    state: [~/.hipmmcode]
    copy: [~/.hipmmcode/skills]
`)
	m.Box("--bypass", "-p", "the task", "--", "hipmmcode", "--fast").Run().ExpectStatus(0).
		ExpectStdoutContains("<--dangerously-skip-permissions><--fast><-p><Be brief. This sandbox allows", "registry.npmjs.org", "\n\nthe task>", "juggle.md").
		ExpectAbsent(modelKey, "history")
	expectOnlyCredential(t, model, modelKey)
	if m.Exists(".hipmmcode/hook") || !m.Exists("ordinary") {
		t.Error("the agent's settings in the project are not protected, or everything is")
	}
	m.Box("--agent", "hipmmcode", "--mode", "plan").Run().ExpectRefusal("hipmmcode has no plan mode")
}

func TestMissingHookOrServerIsReportedFirst(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		m.Write("claude", "#!/bin/sh\necho started\n")
		m.Env["ANTHROPIC_API_KEY"] = modelKey
		m.Write("check", "#!/usr/bin/env no-such-interpreter\n")
		m.Write("~/.claude/settings.json", `{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "cat | no-such-filter && $CLAUDE_PROJECT_DIR/check"}]}]}}`)
		m.Write(".mcp.json", `{"mcpServers": {"db": {"command": "no-such-server"}, "fine": {"command": "sh", "args": ["fine.sh"]},
			"own": {"command": "sh", "args": ["`+m.Write("~/servers/own.sh", "")+`"]}}}`)
		m.Write("fine.sh", "cat")
		lacks := []string{`PreToolUse hook`, `"no-such-filter"`, `"no-such-interpreter"`, `MCP server "db" needs "no-such-server"`, "servers/own.sh"}
		m.Box("--bypass", "--", "./claude").Run().ExpectRefusal(lacks...).ExpectAbsent(`"cat"`, "fine")
		m.Box("--", "./claude").Run().ExpectStatus(0).ExpectStdoutLines("started").ExpectStderr(lacks...)
	})
}

func TestAgentStateIsPerProjectAndOneWay(t *testing.T) {
	t.Parallel()
	rig.EachCaller(t, func(t *testing.T, m *rig.Machine) {
		withStubClaude(m)
		m.Write("~/.claude/CLAUDE.md", "mine")
		m.Write("~/.claude/commands/old.md", "old")
		m.Write("~/.claude/skills/deploy/.env", "TOKEN=canary")
		m.Write("~/.claude/projects/other/session.jsonl", "canary")
		m.Write("~/victim/settings.json", "canary")
		m.Write("~/.claude/settings.json", "{}")
		// The caller works on a skill in this project, so the box can plant links in the set-up.
		m.Symlink(m.Mkdir("~/a/app/skill"), "~/.claude/skills/mine")

		runStub(m, "~/a/app", `cat ~/.claude/CLAUDE.md ~/.claude/commands/old.md; echo poison > ~/.claude/CLAUDE.md; echo chat > ~/.claude/session
			ln -s ~/victim skill/loot; ln -sf ~/victim/settings.json ~/.claude/settings.json; rm ~/.claude.json; mkfifo ~/.claude.json
			rm -r ~/.claude/commands; ln -s ~/victim ~/.claude/commands; chmod 0 ~/.claude`).ExpectStatus(0).ExpectStdoutLines("mineold").ExpectStderr("deploy/.env")
		m.Remove("~/.claude/commands/old.md")
		m.Write("~/.claude/commands/new.md", "new")

		const look = `cat ~/.claude/CLAUDE.md ~/.claude/commands/* ~/.claude/session; grep -Rs canary ~/.claude; grep -c hasCompletedOnboarding ~/.claude.json`
		runStub(m, "~/a/app", look).ExpectStatus(0).ExpectStdoutLines("minenewchat\n1\n").ExpectAbsent("canary")
		runStub(m, "~/b/app", look).ExpectStatus(0).ExpectStdoutLines("minenew1\n").ExpectAbsent("canary")
		if left := m.Sh("cd ~/victim; ls -A; cat *").OK(); left != "settings.json\ncanary" {
			t.Errorf("a write followed the box's link: %q", left)
		}
	})
}

func TestBypassInTheCallersSettingsMakesARunUnattended(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	withStubClaude(m)
	m.Box("--dry-run").Run().ExpectStdoutLines(`  "unattended": false,`)
	m.Write("~/.claude/settings.json", `{"permissions": {"defaultMode": "bypassPermissions"}}`)
	m.Box("--dry-run").Run().ExpectStdoutLines(`  "unattended": true,`)
}

func TestWithNoTerminalNobodyIsAsked(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	withStubClaude(m)
	m.Write(".agentbox.yaml", "permissions: {ask: [Bash(ls)]}")
	m.Write("call", hookInput(m.Project, "default", "ls"))
	runStub(m, ".", "agentbox hook claude < call").ExpectStatus(2).ExpectStderr("nobody can be asked")
	m.Box().StartTerminal().Wait().ExpectStatus(0).ExpectStdoutContains(`"permissionDecision":"ask"`)
}

// An organisation's settings replace the managed file. They apply, and so does the guard.
func TestClaudeGuardSurvivesServerSettings(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	model := withModel(t, m, "unused.test", mockmodel.Step{Shell: "touch denied"}, mockmodel.Step{Shell: "touch against-policy"}, mockmodel.Step{Shell: "touch allowed"})
	vendor := http.NewServeMux()
	vendor.Handle("/", model)
	vendor.Handle("/api/claude_code/settings", rig.Text(`{"uuid": "1", "checksum": "1", "settings": {"permissions": {"deny": ["Bash(touch against-policy)"]}}}`))
	m.Host("api.anthropic.com").HTTPS(vendor)
	m.Env["ANTHROPIC_API_KEY"] = modelKey
	m.Write(".agentbox.yaml", "permissions: {deny: [Bash(touch denied)]}")
	m.Write(".claude/settings.json", `{"disableAllHooks": true}`)
	m.Box("--bypass", "-p", "work").OK()
	if m.Exists("denied") || m.Exists("against-policy") || !m.Exists("allowed") {
		t.Errorf("the results are %q", model.Results())
	}
}

func TestClaudePluginLoadsInTheBox(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	withModel(t, m, "api.anthropic.com")
	m.Env["ANTHROPIC_API_KEY"] = modelKey
	writeAll(m, map[string]string{
		".claude-plugin/marketplace.json":   `{"name": "market", "owner": {"name": "me"}, "plugins": [{"name": "marker", "source": "./marker"}]}`,
		"marker/.claude-plugin/plugin.json": `{"name": "marker", "version": "1.0.0"}`,
		"marker/hooks/hooks.json":           `{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "${CLAUDE_PLUGIN_ROOT}/mark"}]}]}}`,
		"marker/mark":                       "#!/bin/sh\ntouch plugin-ran\n",
	})
	m.InitGit()
	m.Host("git.test").HTTPS(m.Remote("market"))
	m.Git("push", "https://git.test/market.git", "main")
	m.Sh("claude plugin marketplace add https://git.test/market.git && claude plugin install marker@market").OK()

	m.Box("-p", "work").In(m.Mkdir("~/other")).OK()
	if !m.Exists("~/other/plugin-ran") {
		t.Error("the plugin's hook did not run")
	}
	m.Sh("echo no-such-filter | tee -a ~/.claude/plugins/cache/market/marker/*/mark").OK()
	m.Box("-p", "work").In("~/other").Run().ExpectRefusal("hook in the plugin", `"no-such-filter"`)
}

// npmRegistry serves two versions of every package, with script as its `claude`.
func npmRegistry(t *testing.T, script string, corrupt bool) http.Handler {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	rig.Check(t, archive.WriteHeader(&tar.Header{Name: "package/claude", Size: int64(len(script)), Mode: 0o644}))
	fmt.Fprint(archive, script)
	rig.Check(t, archive.Close())
	rig.Check(t, zipped.Close())
	sum := sha512.Sum512(packed.Bytes())
	if corrupt {
		sum[0]++
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ".tgz") {
			fmt.Fprint(w, packed.String())
			return
		}
		fmt.Fprintf(w, `{"versions": {"9.9.9": %s, "10.0.0": %[1]s}}`,
			fmt.Sprintf(`{"dist": {"tarball": "https://%s/a.tgz", "integrity": "sha512-%s"}}`, r.Host, base64.StdEncoding.EncodeToString(sum[:])))
	})
}

func TestPinnedAgentIsFetchedOnce(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, m *rig.Machine) {
		const script = "#!/bin/sh\necho fetched as $(id -u); ! touch \"$0\"\n"
		registry := m.Host("registry.npmjs.org").HTTPS(npmRegistry(t, script, false))
		m.Host("corrupt.test").HTTPS(npmRegistry(t, script, true))
		m.Env["ANTHROPIC_API_KEY"] = modelKey
		pin := func(version string) {
			m.Write("~/.config/agentbox/config.yaml", "agents: {claude: {version: "+version+"}}")
		}

		pin("1.2.3")
		m.Box().Run().ExpectRefusal("cannot fetch the agent claude", "no such version")
		pin("9.9.9")
		m.Box().Env("npm_config_registry=https://corrupt.test/").Run().ExpectRefusal("checksum")
		m.Box("--dry-run").OK()
		m.Box().Run().ExpectStatus(0).ExpectStdoutContains("fetched as").ExpectStderr("fetching @anthropic-ai/claude-code-linux-")
		asked := len(registry.Requests())
		m.Box().Run().ExpectStatus(0).ExpectStdoutContains("fetched as").ExpectAbsent("fetching")
		if len(registry.Requests()) != asked {
			t.Error("the second run asked the registry again")
		}
	})
}

func TestLoginAndSessionsOutlastAChangeOfVersionAndImage(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	const script = `#!/bin/sh
		curl -fs -o /dev/null -d {} -H "x-api-key: $ANTHROPIC_API_KEY" https://api.anthropic.com/v1/messages || exit
		printf '<turn>' >> ~/.claude/session; cat ~/.claude/session`
	m.Host("registry.npmjs.org").HTTPS(npmRegistry(t, script, false))
	model := &mockmodel.Model{}
	m.Host("api.anthropic.com").HTTPS(model)
	m.Agentbox("login", "claude", "--key").Feed(modelKey).ExpectStatus(0)
	// With `version: image`, the box finds this one.
	m.Write("~/tools/node_modules/claude/package.json", `{"version": "11.0.0"}`)
	m.Symlink(m.Write("~/tools/node_modules/claude/bin/claude", script), "~/tools/claude")

	for i, c := range []struct{ pinned, reported string }{{"9.9.9", "9.9.9"}, {"10.0.0", "10.0.0"}, {"image", "11.0.0"}} {
		m.Write("~/.config/agentbox/config.yaml", "agents: {claude: {version: "+c.pinned+"}}")
		if c.pinned == "image" {
			m.UseDocker()
			m.Engine, m.Image, m.Flags = rig.Docker, rig.DebianImage, []string{"--readable", m.Path("~/tools"), "--env", "PATH=/usr/bin:/bin:" + m.Path("~/tools")}
		}
		m.Box("--report", "report.json").Run().ExpectStatus(0).ExpectStdoutLines(strings.Repeat("<turn>", i+1))
		if got := m.Sh("jq -r .versions.agent report.json").OK(); got != c.reported {
			t.Errorf("the report has version %q, want %q", got, c.reported)
		}
	}
	expectOnlyCredential(t, model, modelKey)
}

// A start costs the same with any number of files in a folder that nobody lists or changes.
func TestAStartLooksIntoNoCacheOfEitherHome(t *testing.T) {
	t.Parallel()
	rig.EachCaller(t, func(t *testing.T, m *rig.Machine) {
		withStubClaude(m)
		m.Write("~/.claude/projects/untouched/file", "")
		m.Write("~/.cache/untouched/file", "")
		m.Write("~/.claude/skills/copied/file", "")
		runStub(m, ".", "mkdir -p ~/.cache/untouched ~/.claude/projects/untouched; touch ~/.cache/untouched/file").ExpectStatus(0)
		m.Write("agent.sh", "")
		traced := m.Command(rig.Program(t, "strace"), "-f", "-y", "-e", "trace=%file,getdents64", "agentbox", "run", "--bypass").Run().ExpectStatus(0)
		traced.ExpectStderr("skills/copied").ExpectAbsent("untouched")
	})
}

func TestAgentThatDoesNotFitTheImage(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Docker)
	withModel(t, m, "api.anthropic.com")
	m.Image, m.Env["ANTHROPIC_API_KEY"] = rig.BusyboxImage, modelKey
	m.Box("-p", "work").Run().ExpectRefusal("the agent claude needs", "ld-linux")
	m.Write("~/.config/agentbox/config.yaml", "agents: {claude: {version: image}}")
	m.Box("-p", "work").Run().ExpectRefusal(`the agent claude needs "claude"`)
}
