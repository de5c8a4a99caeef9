package agents

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"time"

	"agentbox/launcher/agents/login"
	"agentbox/launcher/agents/program"
	"agentbox/launcher/agents/setup"
	"agentbox/launcher/fspath"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

const (
	opencodeDir = ".config/opencode"
	// opencodeRipgrep is where opencode downloads rg if PATH has none.
	opencodeRipgrep = ".cache/opencode/bin/rg"
)

// opencodeAPI is opencode's own model service, which speaks each vendor's protocol.
func opencodeAPI() api {
	return api{host: "opencode.ai", calls: []string{
		"/inference/{,go/}openai/v1/{chat/completions,responses}", "/inference/{,go/}anthropic/v1/messages", "/inference/{,go/}google/v1beta/models/*",
		"/zen/v1/**", // for an older opencode
	}}
}

func opencode() *Adapter {
	permit := func(rules string, flags ...string) mode {
		return mode{flags: flags, env: map[string]string{"OPENCODE_PERMISSION": rules}}
	}
	return &Adapter{
		pkg: "opencode-ai", version: "1.19.6",
		build: func(version string, platform program.Platform) program.Build {
			// The baseline build also runs on a processor without AVX2.
			return program.Build{Package: "opencode-" + strings.Replace(platform.Suffix(), "x64", "x64-baseline", 1), Version: version, Bin: "bin/opencode", Alone: true}
		},
		headless: []string{"run"}, prompt: []string{"--", promptMark}, flagsLast: true,
		modes: map[string]mode{
			profiles.ModeDefault: permit(`{"edit":"ask","bash":"ask"}`), "acceptEdits": permit(`{"edit":"allow","bash":"ask"}`),
			// By itself, the plan agent would run any command unasked.
			"plan": permit(`{"bash":"ask"}`, "--agent", "plan"), profiles.ModeBypass: bypassBy("--auto"),
		},
		everyKey: true,
		keys: []key{
			{variables: []string{"ANTHROPIC_API_KEY"}, header: "x-api-key", api: anthropicAPI("/v1", "/messages")},
			{variables: []string{"OPENAI_API_KEY"}, api: openAIAPI()},
			{variables: []string{"GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"}, header: "x-goog-api-key", api: geminiAPI("")},
			{variables: []string{"OPENROUTER_API_KEY"}, api: api{host: "openrouter.ai", base: "/api/v1", calls: []string{"/chat/completions"}}},
			{variables: []string{"OPENCODE_API_KEY"}, api: opencodeAPI()},
		},
		subscription: &subscription{
			key: chatGPTKey(), hosts: []string{"auth.openai.com"},
			arguments: []string{"auth", "login", "--provider", "openai", "--method", "ChatGPT Pro/Plus (headless)"},
			inBrowser: []string{"auth", "login", "--provider", "openai", "--method", "ChatGPT Pro/Plus (browser)"}, port: chatGPTCallback,
			file: ".local/share/opencode/auth.json", read: readOpencodeLogin, placeholderSuffix: encodeResidency,
		},
		layout: setup.Layout{
			Dir: opencodeDir, Relocate: "XDG_CONFIG_HOME", Below: "opencode",
			Copy:       []string{"agent", "agents", "command", "commands", "skill", "skills", "plugin", "plugins", "tool", "tools", "package.json", "themes"},
			Shared:     []string{".agents/skills", ".claude/skills", ".claude/CLAUDE.md", opencodeRipgrep},
			Settings:   []string{"config.json", "opencode.json", "opencode.jsonc", "tui.json", "tui.jsonc"},
			ServersKey: "mcp", Reference: "{env:%s}",
			Project: []string{"opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"},
		},
		configure: configureOpencode,
	}
}

func configureOpencode(l *Launch) error {
	// A project's .env cannot change a variable that is set, and the first two could drop the guard.
	const managed = "/etc/opencode"
	l.setAll(map[string]string{
		"OPENCODE_PURE": "0", "OPENCODE_TEST_MANAGED_CONFIG_DIR": managed, "OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1",
	})
	l.seeds = append(l.seeds, seedOpencodeNpm)
	if l.SignIn {
		return nil
	}
	if !fspath.Exists(filepath.Join(l.Host.Dirs.Home, opencodeRipgrep)) {
		l.plan.Needs = append(l.plan.Needs, plan.Need{
			Program: "rg", By: "opencode's file search", Fix: "install ripgrep where the box finds it, as opencode cannot download it there",
		})
	}
	if l.subscribed != nil {
		// The date keeps opencode from trying to renew a placeholder.
		auth := opencodeAuth{opencodeTokens{"oauth", l.plan.Env[chatGPTToken].Text, "none", l.subscribed.ID, time.Now().AddDate(1, 0, 0).UnixMilli()}}
		encoded, _ := json.Marshal(auth) // strings and numbers always encode
		l.plan.Set("OPENCODE_AUTH_CONTENT", string(encoded))
	}
	const plugin, instruction = boxDir + "/guard.js", boxDir + "/instruction.md"
	l.addText(plugin, boxGuard().Plugin())
	settings := document{"$schema": "https://opencode.ai/config.json", "plugin": []string{"file://" + plugin}, "mcp": l.own.Servers, "share": "disabled", "autoupdate": false}
	if l.instruction != "" {
		l.addText(instruction, l.instruction)
		settings["instructions"] = []string{instruction}
	}
	if l.Profile.Permissions.DisableBypass {
		settings["permission"] = document{"bash": "ask"}
	}
	return l.addSettings(managed+"/opencode.json", settings)
}

// opencodeAuth is a ChatGPT login as opencode keeps it.
type opencodeAuth struct {
	OpenAI opencodeTokens `json:"openai"`
}

type opencodeTokens struct {
	Type    string `json:"type"`
	Access  string `json:"access"`
	Refresh string `json:"refresh"`
	Account string `json:"accountId"`
	Expires int64  `json:"expires"`
}

func readOpencodeLogin(_ *Launch, file []byte) (login.Login, error) {
	var saved opencodeAuth
	err := json.Unmarshal(file, &saved)
	tokens := saved.OpenAI
	return login.Login{Secret: tokens.Access, Refresh: tokens.Refresh, Expires: time.UnixMilli(tokens.Expires), Account: login.Account{ID: tokens.Account}, Client: chatGPTClient()}, err
}

// seedOpencodeNpm spares a wait. With any plugin, opencode installs a library
// for plugins before it starts, and the guard's does not use it.
func seedOpencodeNpm(home *setup.Home) error {
	settings := "offline=true\n"
	for _, ownCode := range []string{"plugin", "plugins", "tool", "tools"} {
		if home.Has(opencodeDir + "/" + ownCode) {
			settings = "fetch-retries=0\n"
		}
	}
	return home.Write(opencodeDir+"/.npmrc", []byte(settings), 0o600)
}
