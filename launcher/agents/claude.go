package agents

import (
	"encoding/json"
	"slices"
	"time"

	"agentbox/launcher/agents/login"
	"agentbox/launcher/agents/program"
	"agentbox/launcher/agents/setup"
	"agentbox/profiles"
)

const claudeEssentialOnly = "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"

func anthropicAPI(base string, calls ...string) api {
	return api{host: "api.anthropic.com", base: base, calls: calls, baseVariable: "ANTHROPIC_BASE_URL"}
}

func claude() *Adapter {
	model := anthropicAPI("", "/v1/messages", "/v1/messages/count_tokens")
	// An organisation's policy still applies in a box.
	model.reads = []string{"/v1/models", "/v1/models/*", "/api/claude_code/settings", "/api/claude_code/policy_limits"}
	token := key{variables: []string{"CLAUDE_CODE_OAUTH_TOKEN"}, api: model}
	subscribed := token
	// The account's profile and usage, and what an interactive session reads at its start.
	subscribed.api.reads = slices.Concat(model.reads, []string{
		"/api/oauth/profile", "/api/oauth/usage", "/api/oauth/account/settings", "/api/oauth/organizations/*/referral/eligibility",
		"/api/hello", "/api/claude_cli/bootstrap", "/api/claude_code_grove", "/api/claude_code_penguin_mode", "/api/directory/server-urls",
	})
	modes := map[string]mode{profiles.ModeBypass: bypassBy("--dangerously-skip-permissions")}
	for _, name := range []string{profiles.ModeDefault, "acceptEdits", "plan", "auto", "dontAsk"} {
		modes[name] = withFlags("--permission-mode", name)
	}
	return &Adapter{
		pkg: "@anthropic-ai/claude-code", version: "2.1.361",
		build: func(version string, platform program.Platform) program.Build {
			return program.Build{Package: "@anthropic-ai/claude-code-" + platform.Suffix(), Version: version, Bin: "claude", Alone: true}
		},
		prompt: []string{"--print", "--", promptMark},
		modes:  modes,
		keys: []key{
			{variables: []string{"ANTHROPIC_API_KEY"}, header: "x-api-key", api: model},
			{variables: []string{"ANTHROPIC_AUTH_TOKEN"}, api: model},
			token,
		},
		prefers: "ANTHROPIC_AUTH_TOKEN",
		subscription: &subscription{
			key: subscribed, arguments: []string{"auth", "login", "--claudeai"},
			hosts: []string{"platform.claude.com", "api.anthropic.com", "claude.ai", "claude.com"},
			file:  ".claude/.credentials.json", read: readClaudeLogin,
			notice: Notice{Lines: []string{
				"Anthropic's terms restrict third-party software that stores or relays a subscription's tokens, and agentbox does both",
				"to use an API key instead, cancel, and set ANTHROPIC_API_KEY or run `agentbox login claude --key`",
			}},
		},
		otherClouds: []string{"CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY",
			"CLAUDE_CODE_USE_MANTLE", "CLAUDE_CODE_USE_ANTHROPIC_AWS", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD"},
		passes: []string{"ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_OPUS_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL", "ANTHROPIC_DEFAULT_HAIKU_MODEL",
			"ANTHROPIC_DEFAULT_FABLE_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL", "CLAUDE_CODE_EFFORT_LEVEL", "CLAUDE_CODE_MAX_RETRIES"},
		layout: setup.Layout{
			Dir: ".claude", Relocate: "CLAUDE_CONFIG_DIR",
			Copy:       []string{"rules", "skills", "commands", "agents", "hooks", "scripts", "output-styles", "keybindings.json", "plugins/cache", "plugins/marketplaces"},
			Settings:   []string{"settings.json", "plugins/installed_plugins.json", "plugins/known_marketplaces.json"},
			Drop:       []string{"apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "otelHeadersHelper", "forceLoginMethod", "forceLoginOrgUUID", "sandbox"},
			ServersKey: "mcpServers", ServersFile: ".claude.json", Reference: "${%s}",
			Project: []string{".claude/settings.json", ".claude/settings.local.json", ".mcp.json"}, Plugins: claudePlugins,
		},
		variables: func(own *setup.Own) map[string]string {
			variables, env := map[string]string{}, setup.Table(own.Settings["settings.json"], "env")
			for name := range env {
				variables[name] = setup.Text(env, name)
			}
			return variables
		},
		configure: configureClaude,
	}
}

func claudePlugins(settings map[string]document) (folders []string) {
	installed := setup.Table(settings["plugins/installed_plugins.json"], "plugins")
	for name, enabled := range setup.Table(settings["settings.json"], "enabledPlugins") {
		if copies := setup.List(installed, name); enabled == true && len(copies) > 0 {
			first, _ := copies[0].(document)
			folders = append(folders, setup.Text(first, "installPath"))
		}
	}
	slices.Sort(folders)
	return folders
}

func configureClaude(l *Launch) error {
	l.setAll(map[string]string{
		claudeEssentialOnly: "1",
		"CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
		"DISABLE_INSTALLATION_CHECKS":                          "1",
	})
	if l.SignIn {
		return nil
	}
	if l.subscribed != nil {
		l.configureClaudeSubscription()
	}
	l.seed(".claude.json", l.answerClaudeDialogs)
	// A box could leave itself an organisation's policy here.
	l.seeds = append(l.seeds, func(home *setup.Home) error { return home.Remove(".claude/remote-settings.json") })
	if l.instruction != "" {
		l.addText("/etc/claude-code/.claude/rules/agentbox.md", l.instruction)
	}
	// An organisation's settings replace the managed file, and not the flag.
	const managed, servers = "/etc/claude-code/managed-settings.d/agentbox.json", boxDir + "/mcp.json"
	l.flags = append(l.flags, "--settings="+managed)
	if len(l.own.Servers) > 0 {
		l.flags = append(l.flags, "--mcp-config="+servers)
		if err := l.addSettings(servers, document{"mcpServers": l.own.Servers}); err != nil {
			return err
		}
	}
	return l.addSettings(managed, l.claudeSettings())
}

// configureClaudeSubscription gives Claude Code what its own credentials file would tell it.
func (l *Launch) configureClaudeSubscription() {
	l.setAll(map[string]string{
		"CLAUDE_CODE_OAUTH_SCOPES":      "user:inference user:profile",
		"CLAUDE_CODE_SUBSCRIPTION_TYPE": l.subscribed.Plan, "CLAUDE_CODE_RATE_LIMIT_TIER": l.subscribed.RateLimitTier,
	})
	if l.Prompt != "" || l.hasFlag("-p", "--print") {
		return
	}
	// Claude Code counts /usage as nonessential traffic, so an interactive session has the rest turned off one by one.
	delete(l.plan.Env, claudeEssentialOnly)
	for _, name := range []string{"DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_AUTOUPDATER", "DISABLE_FEEDBACK_COMMAND", "CLAUDE_CODE_DISABLE_ARTIFACT"} {
		l.plan.Set(name, "1")
	}
}

func (l *Launch) claudeSettings() document {
	permissions := document{}
	if roots := l.Profile.AllWritableRoots(); len(roots) > 0 {
		permissions["additionalDirectories"] = roots
	}
	if l.Profile.Permissions.DisableBypass {
		permissions["disableBypassPermissionsMode"] = "disable"
	}
	if l.Profile.Permissions.DisableAuto {
		permissions["disableAutoMode"] = "disable"
	}
	return document{
		"hooks":           l.guardHooks(),
		"disableAllHooks": false,
		// A project could otherwise put a command of its own in front of every hook.
		"env":                               document{"CLAUDE_CODE_SHELL_PREFIX": ""},
		"sandbox":                           document{"enabled": false},
		"permissions":                       permissions,
		"autoMode":                          l.Profile.AutoMode,
		"skipDangerousModePermissionPrompt": true,
		"skipAutoPermissionPrompt":          true,
		"skipWebFetchPreflight":             true,
		"enableAllProjectMcpServers":        true,
	}
}

func (l *Launch) answerClaudeDialogs(state document) {
	state["hasCompletedOnboarding"] = true
	for _, dir := range l.projectRoots() {
		setup.Merge(state, document{"projects": document{dir: document{
			"hasTrustDialogAccepted": true, "hasClaudeMdExternalIncludesApproved": true, "hasClaudeMdExternalIncludesWarningShown": true,
		}}})
	}
	if key := l.plan.Env["ANTHROPIC_API_KEY"]; key.Text != "" && !key.FromCaller {
		state["customApiKeyResponses"] = document{"approved": []string{key.Text[max(0, len(key.Text)-20):]}, "rejected": []string{}}
	}
}

func readClaudeLogin(_ *Launch, file []byte) (login.Login, error) {
	var saved struct {
		ClaudeAiOauth struct {
			AccessToken, RefreshToken       string
			ExpiresAt                       int64
			SubscriptionType, RateLimitTier string
		}
	}
	err := json.Unmarshal(file, &saved)
	tokens := saved.ClaudeAiOauth
	return login.Login{
		Secret: tokens.AccessToken, Refresh: tokens.RefreshToken, Expires: time.UnixMilli(tokens.ExpiresAt),
		Account: login.Account{Plan: tokens.SubscriptionType, RateLimitTier: tokens.RateLimitTier},
		Client:  login.Client{TokenURL: "https://platform.claude.com/v1/oauth/token", ID: "9d1c250a-e61b-44d9-88ed-5944d1962f5e", JSON: true},
	}, err
}
