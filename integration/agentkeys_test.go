package integration

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"agentbox/integration/mockmodel"
	"agentbox/integration/rig"
)

// keyCase is one way for a real agent to reach its model with a key.
type keyCase struct {
	agent, variable string
	// baseVariable, if set, is given a base URL on host.
	baseVariable string
	// modelName is passed with --model.
	modelName string
	// host and pathSuffix are where the request is expected.
	host, pathSuffix string
}

func listKeyCases() []keyCase {
	const anthropic, openAI, google, custom = "api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com", "llm.test"
	const stream = ":streamGenerateContent"
	return []keyCase{
		{"claude", "ANTHROPIC_AUTH_TOKEN", "", "", anthropic, "/v1/messages"},
		{"claude", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "", custom, "/base/v1/messages"},
		{"claude", "CLAUDE_CODE_OAUTH_TOKEN", "", "", anthropic, "/v1/messages"},
		{"codex", "CODEX_API_KEY", "", "", openAI, "/v1/responses"},
		{"codex", "OPENAI_API_KEY", "OPENAI_BASE_URL", "", custom, "/base/v1/responses"},
		// TestAgentsFeelAtHome has the keys that are tested here with a base URL, at the vendor's host.
		{"gemini", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "", custom, stream},
		{"opencode", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "", custom, "/base/v1/messages"},
		{"opencode", "OPENAI_API_KEY", "", "", openAI, "/v1/responses"},
		{"opencode", "OPENAI_API_KEY", "OPENAI_BASE_URL", "", custom, "/base/v1/responses"},
		{"opencode", "GOOGLE_GENERATIVE_AI_API_KEY", "", "", google, stream},
		{"opencode", "GEMINI_API_KEY", "", "", google, stream},
		{"opencode", "OPENROUTER_API_KEY", "", "", "openrouter.ai", "/api/v1/chat/completions"},
		{"opencode", "OPENCODE_API_KEY", "", "", "opencode.ai", ""},
		{"opencode", "OPENCODE_API_KEY", "", "opencode/claude-opus-5", "opencode.ai", "/inference/anthropic/v1/messages"},
		{"opencode", "OPENCODE_API_KEY", "", "opencode/gemini-4-argon", "opencode.ai", stream},
		{"opencode", "OPENCODE_API_KEY", "", "opencode-go/gpt-6-luna", "opencode.ai", "/inference/go/openai/v1/responses"},
	}
}

// expectSessionWithKey runs an agent through one tool call, and checks that only the gateway had modelKey.
func expectSessionWithKey(t *testing.T, m *rig.Machine, model *mockmodel.Model, args ...string) {
	t.Helper()
	model.Script = []mockmodel.Step{{Shell: "env > box-env"}}
	stderr := m.Box(append([]string{"--profile", "strict", "--bypass", "-p", "work"}, args...)...).Run().
		ExpectStatus(0).ExpectStdoutLines(mockmodel.Done).ExpectAbsent(modelKey).Stderr
	// Claude Code lists Bedrock's inference profiles there, and works without them.
	if strings.Count(stderr, "agentbox: blocked") > strings.Count(stderr, "agentbox: blocked bedrock.us-east-1.amazonaws.com") {
		t.Errorf("a request was blocked:\n%s", stderr)
	}
	expectOnlyCredential(t, model, modelKey)
	if strings.Contains(m.Read("box-env"), modelKey) {
		t.Error("the box's environment has the key")
	}
}

func TestEachKeyWorksWithTheRealAgent(t *testing.T) {
	t.Parallel()
	for _, c := range listKeyCases() {
		t.Run(strings.TrimRight(strings.Join([]string{c.agent, c.variable, c.baseVariable + c.modelName}, "-"), "-"), func(t *testing.T) {
			t.Parallel()
			m := rig.New(t)
			model := withModel(t, m, c.host)
			m.Env[c.variable] = modelKey
			if c.baseVariable != "" {
				m.Env[c.baseVariable] = "https://" + c.host + "/base"
				if c.agent == "codex" || c.agent == "opencode" {
					m.Env[c.baseVariable] += "/v1"
				}
			}
			args := []string{"--", c.agent}
			if c.modelName != "" {
				args = append(args, "--model", c.modelName)
			}
			expectSessionWithKey(t, m, model, args...)
			if len(filterRequests(model, c.pathSuffix)) == 0 {
				t.Errorf("no request's path ends in %q", c.pathSuffix)
			}
		})
	}
}

func TestEachDocumentedKeyHasACase(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(rig.Repository(), "docs/agents.md"))
	rig.Check(t, err)
	rows := regexp.MustCompile("(?m)^\\| `(claude|codex|gemini|opencode)` \\|.*").FindAllStringSubmatch(string(page), -1)
	if len(rows) != len(realAgents()) {
		t.Fatalf("the table of agents has %d rows", len(rows))
	}
	for _, row := range rows {
		for _, variable := range regexp.MustCompile(`[A-Z]+(_[A-Z]+)+`).FindAllString(row[0], -1) {
			if !slices.ContainsFunc(listKeyCases(), func(c keyCase) bool {
				return c.agent == row[1] && (c.variable == variable || c.baseVariable == variable)
			}) {
				t.Errorf("listKeyCases lacks %s for %s", variable, row[1])
			}
		}
	}
}

// TestKeyLogin has Claude Code's stored key, and a key in a file.
func TestEachSourceOfAKeyWorksWithTheRealAgent(t *testing.T) {
	t.Parallel()
	const config = "~/.config/agentbox/config.yaml"
	for name, c := range map[string]struct {
		agent, host string
		loginFlags  []string
		runFlags    []string
		files, env  map[string]string
	}{
		"codex-login":    {agent: "codex", host: "api.openai.com", loginFlags: []string{"--key"}},
		"gemini-login":   {agent: "gemini", host: "generativelanguage.googleapis.com", loginFlags: []string{"--key"}},
		"opencode-login": {agent: "opencode", host: "opencode.ai", loginFlags: []string{"--key-for", "OPENCODE_API_KEY"}},
		"claude-login":   {agent: "claude", host: "api.anthropic.com", loginFlags: []string{"--key-for", "CLAUDE_CODE_OAUTH_TOKEN"}},
		"env-flag":       {agent: "claude", host: "api.anthropic.com", runFlags: []string{"--env", "ANTHROPIC_API_KEY=" + modelKey}},
		"claude-settings": {agent: "claude", host: "llm.test", files: map[string]string{
			"~/.claude/settings.json": `{"env": {"ANTHROPIC_AUTH_TOKEN": "` + modelKey + `", "ANTHROPIC_BASE_URL": "https://llm.test"}}`,
		}},
		"profile-command": {agent: "codex", host: "api.openai.com", files: map[string]string{
			"~/key": modelKey, config: "credentials: [{env: CODEX_API_KEY, command: [sh, -c, cat ~/key], host: api.openai.com}]",
		}},
		"bedrock": {agent: "claude", host: "bedrock-runtime.us-east-1.amazonaws.com",
			env:   map[string]string{"AWS_BEARER_TOKEN_BEDROCK": modelKey},
			files: map[string]string{config: rig.Documented(t, "agents.md", "CLAUDE_CODE_USE_BEDROCK=1")},
		},
		"codex-provider": {agent: "codex", host: "llm.test", env: map[string]string{"LLM_KEY": modelKey}, files: map[string]string{
			config: "agents: {codex: {credential: {env: LLM_KEY, host: llm.test}}}",
			"~/.codex/config.toml": `model_provider = "own"
				model_providers.own = {name = "own", base_url = "https://llm.test/v1", env_key = "LLM_KEY"}`,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t)
			model := withModel(t, m, c.host)
			writeAll(m, c.files)
			maps.Copy(m.Env, c.env)
			if c.loginFlags != nil {
				m.Agentbox(append([]string{"login", c.agent}, c.loginFlags...)...).Feed(modelKey).ExpectStatus(0)
			}
			expectSessionWithKey(t, m, model, append(c.runFlags, "--agent", c.agent)...)
		})
	}
}

// Outside a box, opencode downloads rg from GitHub if PATH has none.
func TestOpencodeSearchesWithTheRipgrepThatItDownloaded(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	model := withModel(t, m, "api.anthropic.com", mockmodel.Step{Tool: "grep", Input: map[string]string{"pattern": "needle"}})
	m.Env["ANTHROPIC_API_KEY"], m.Env["RG"] = modelKey, rig.Program(t, "rg")
	m.Write("haystack.txt", "needle\n")
	m.Sh(`mkdir ~/bin && ln -s /usr/bin/* ~/bin && rm ~/bin/rg`).OK()
	m.Flags = []string{"--agent", "opencode", "--bypass", "-p", "work", "--readable", m.Path("~/bin"), "--env", "PATH=" + m.Path("~/bin") + ":" + rig.Cache("npm", "bin")}

	m.Box().Run().ExpectStatus(0).ExpectStderr(`needs "rg"`, "install ripgrep", "blocked github.com")
	m.Sh(`install -D "$RG" ~/.cache/opencode/bin/rg`).OK()
	m.Box().Run().ExpectStatus(0).ExpectAbsent(`needs "rg"`, "agentbox: blocked")
	expectResult(t, model, 0, "haystack.txt")
}
