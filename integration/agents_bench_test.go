package integration

import (
	"fmt"
	"os"
	"testing"

	"agentbox/integration/mockmodel"
	"agentbox/integration/rig"
)

// withClaudeAtWork gives a machine on which Claude Code makes three tool calls, in a box or not.
func withClaudeAtWork(b *testing.B) *rig.Machine {
	m := rig.New(b)
	withModel(b, m, "api.anthropic.com", mockmodel.Step{Shell: "cat README.md"}, mockmodel.Step{Shell: "date +%N > result"}, mockmodel.Step{Shell: "git status"})
	m.InitGit()
	m.Env["ANTHROPIC_API_KEY"] = modelKey
	// The box sets these, so the run outside is spared the same work.
	for _, name := range []string{"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "DISABLE_INSTALLATION_CHECKS"} {
		m.Env[name] = "1"
	}
	// With the test CA alone in its bundle, the box would be spared the parsing of a real system's roots.
	m.Write(rig.CAFile, m.Sh("cat /usr/share/ca-certificates/mozilla/*.crt").OK()+"\n"+rig.CA())
	return m
}

func BenchmarkClaudeRun(b *testing.B) {
	finish := func(run *rig.Cmd) { run.Run().ExpectStatus(0).ExpectStdoutContains(mockmodel.Done) }
	unboxed := func(m *rig.Machine) { finish(m.Command("claude", "--dangerously-skip-permissions", "-p", "work")) }
	m := withClaudeAtWork(b)
	figure := rig.Figure{Name: "a Claude Code run with three tool calls", Peer: "the same with no box and no guard", Target: 1.1}
	rig.Compare(b, figure, func() { finish(m.Box("--bypass", "-p", "work")) }, func() { unboxed(m) })

	// What any box with a guard pays: a bare sandbox, and Claude Code's own work for managed settings and a hook.
	managed := withClaudeAtWork(b)
	managed.Write("/etc/claude-code/managed-settings.json", `{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": ":"}]}]}}`)
	bare := managed.Command(rig.Program(b, "bwrap"), "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true")
	figure.Name = "floor: bare bubblewrap, then that run with no box and an empty managed hook"
	rig.Compare(b, figure, func() { bare.OK(); unboxed(managed) }, func() { unboxed(m) })
}

func BenchmarkAgentStartInAFullHome(b *testing.B) {
	start := func(cached, plugins int) func() {
		m := rig.New(b)
		withStubClaude(m)
		fill := func(dir string, files int) {
			for i := range files {
				if i%1000 == 0 {
					m.Mkdir(fmt.Sprint(dir, "/", i/1000))
				}
				rig.Check(b, os.WriteFile(m.Path(fmt.Sprint(dir, "/", i/1000, "/", i)), nil, 0o644))
			}
		}
		fill("~/.claude/projects", cached)
		fill("~/.claude/plugins/cache", plugins)
		runStub(m, ".", fmt.Sprintf("mkdir ~/.cache; cd ~/.cache && seq %d | xargs -r touch", cached)).ExpectStatus(0)
		m.Write("agent.sh", "")
		return func() { m.Box("--bypass").OK() }
	}
	empty := start(0, 0)
	rig.Compare(b, rig.Figure{Name: "an agent's start, 100,000 files in each home", Peer: "empty homes", Target: 1.1}, start(100_000, 0), empty)
	rig.Compare(b, rig.Figure{Name: "an agent's start, 2,000 files in its plugins", Peer: "empty homes", Target: 2}, start(0, 2000), empty)
}
