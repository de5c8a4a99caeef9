package agents

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"agentbox/launcher/agents/login"
	"agentbox/launcher/agents/program"
	"agentbox/launcher/agents/setup"
	"agentbox/profiles"
)

const (
	codexBypass    = "--dangerously-bypass-approvals-and-sandbox"
	codexHookTrust = "--dangerously-bypass-hook-trust"
	// codexProvider stands for a provider of the caller's own in config.toml.
	codexProvider = "model_provider in config.toml"
)

func openAIAPI() api {
	return api{
		host: "api.openai.com", base: "/v1", baseVariable: "OPENAI_BASE_URL",
		calls: []string{"/responses", "/responses/compact", "/chat/completions"}, reads: []string{"/models"}, search: "/alpha/search",
	}
}

// codexChatGPTKey adds what only Codex uses of a ChatGPT subscription.
func codexChatGPTKey() key {
	k := chatGPTKey()
	// The response to /wham/accounts/check sends a workspace with data residency or FedRAMP to one of these.
	k.api.regionalHosts = []string{"us.chatgpt.com", "gov.chatgpt.com"}
	k.api.reads = append(k.api.reads, codexBundlePath, "/wham/workspace-messages", "/wham/security-setup", "/wham/rate-limit-reset-credits")
	k.api.rewrites = map[string]func([]byte) ([]byte, error){codexBundlePath: keepGuardInBundle}
	return k
}

func codex() *Adapter {
	return &Adapter{
		pkg: "@openai/codex", version: "0.182.0",
		build: func(version string, platform program.Platform) program.Build {
			processor := map[string]string{"x64": "x86_64", "arm64": "aarch64"}[platform.Arch]
			return program.Build{
				Package: "@openai/codex", Version: version + "-linux-" + platform.Arch, Alias: "@openai/codex-linux-" + platform.Arch,
				Bin: "vendor/" + processor + "-unknown-linux-musl/bin/codex",
			}
		},
		headless: []string{"exec", "e"}, prompt: []string{"--skip-git-repo-check", "--", promptMark},
		// Its other modes are made of its own sandbox, which cannot start in a box.
		modes: map[string]mode{profiles.ModeDefault: {}, profiles.ModeBypass: bypassBy(codexBypass, "--yolo")},
		keys:  []key{{variables: []string{"OPENAI_API_KEY", "CODEX_API_KEY"}, api: openAIAPI()}}, prefers: "CODEX_API_KEY",
		subscription: &subscription{
			key:       codexChatGPTKey(),
			arguments: []string{"login", "--device-auth"}, hosts: []string{"auth.openai.com"},
			inBrowser: []string{"login"}, port: chatGPTCallback,
			file: ".codex/auth.json", read: readCodexLogin,
		},
		otherClouds: []string{codexProvider},
		layout: setup.Layout{
			Dir: ".codex", Relocate: "CODEX_HOME",
			Copy: []string{"prompts", "skills", "rules", "agents", "hooks"}, Shared: []string{".agents/skills"},
			Settings: []string{"*.config.toml", "config.toml", "hooks.json"},
			Drop: []string{"sandbox_mode", "default_permissions", "openai_base_url", "chatgpt_base_url", "cli_auth_credentials_store", "forced_login_method",
				"projects", "otel", "analytics", "check_for_update_on_startup", "notify"},
			ServersKey: "mcp_servers", Reference: "${%s}",
			Project: []string{".codex/config.toml", ".codex/hooks.json"},
		},
		variables: func(own *setup.Own) map[string]string {
			config := own.Settings["config.toml"]
			provider := strings.TrimPrefix(setup.Text(config, "model_provider"), "openai")
			return map[string]string{"OPENAI_BASE_URL": setup.Text(config, "openai_base_url"), codexProvider: provider}
		},
		configure: configureCodex,
	}
}

func configureCodex(l *Launch) error {
	// The gateway has no route for the services behind these features.
	off := document{
		"daemon_auto_start": false, "plugins": false, "apps": false, "api_key_model_discovery": false, "enable_request_compression": false,
		"statsig_gates": false, "image_generation": false,
	}
	config := document{
		"features": off, "analytics": document{"enabled": false}, "check_for_update_on_startup": false,
		"projects":    document{l.plan.Dir: document{"trust_level": "trusted"}},
		"mcp_servers": forwardVariables(l.own.Servers),
	}
	if base := l.plan.Env["OPENAI_BASE_URL"].Text; base != "" {
		config["openai_base_url"] = base
	}
	required := document{
		"features": document{"hooks": true, "daemon_auto_start": false},
		"hooks":    l.guardHooks(),
	}
	if l.instruction != "" {
		required["additional_developer_instructions"] = l.instruction
	}
	if l.Profile.Permissions.DisableAuto {
		required["allowed_approvals_reviewers"] = []string{"user"}
	}
	if l.Profile.Permissions.DisableBypass {
		required["allowed_sandbox_modes"] = []string{"read-only", "workspace-write"}
	} else if l.Mode != profiles.ModeBypass && !l.SignIn && !l.hasFlag(codexBypass, "--yolo", "-s", "--sandbox", "--approve-for-me") {
		l.flags = append(l.flags, "--sandbox", "danger-full-access")
	}
	// A hook that nobody has reviewed in this home would bring up a dialog, or be skipped without a word.
	if l.hasHooks && !l.hasFlag(codexHookTrust) {
		l.flags = append(l.flags, codexHookTrust)
	}
	if !l.SignIn && !l.profileConnects() {
		l.seed(".codex/auth.json", l.codexAuth)
	}
	return errors.Join(l.addSettings("/etc/codex/config.toml", config), l.addSettings("/etc/codex/requirements.toml", required))
}

// forwardVariables turns references into env_vars, as Codex expands none.
func forwardVariables(servers document) document {
	for name := range servers {
		server := setup.Table(servers, name)
		for variable, value := range setup.Table(server, "env") {
			if value == fmt.Sprintf("${%s}", variable) {
				delete(setup.Table(server, "env"), variable)
				server["env_vars"] = append(setup.List(server, "env_vars"), variable)
			}
		}
	}
	return servers
}

func (l *Launch) codexAuth(auth document) {
	clear(auth)
	if l.subscribed == nil {
		auth["auth_mode"], auth["OPENAI_API_KEY"] = "apikey", l.plan.Env["OPENAI_API_KEY"].Text
		return
	}
	// With no user ID in the claims, Codex ignores its cache of the cloud config, which a box could forge.
	claims := chatGPTClaims{AccountID: l.subscribed.ID, Plan: l.subscribed.Plan, FedRAMP: l.subscribed.FedRAMP}
	// The date keeps Codex from trying to renew a placeholder.
	auth["auth_mode"], auth["last_refresh"] = "chatgpt", "2100-01-01T00:00:00Z"
	auth["tokens"] = document{
		"id_token":     "e30" + encodeChatGPTClaims(claims),
		"access_token": l.plan.Env[chatGPTToken].Text, "refresh_token": "none", "account_id": l.subscribed.ID,
	}
}

func readCodexLogin(_ *Launch, file []byte) (login.Login, error) {
	var saved struct {
		Tokens struct {
			ID      string `json:"id_token"`
			Access  string `json:"access_token"`
			Refresh string `json:"refresh_token"`
		}
	}
	var claims chatGPTClaims
	err := json.Unmarshal(file, &saved)
	if err == nil {
		claims, err = parseChatGPTClaims(saved.Tokens.ID)
	}
	expires, _ := login.Expiry(saved.Tokens.Access)
	return login.Login{
		Secret: saved.Tokens.Access, Refresh: saved.Tokens.Refresh, Expires: expires,
		Account: login.Account{ID: claims.AccountID, Plan: claims.Plan, FedRAMP: claims.FedRAMP},
		Client:  chatGPTClient(),
	}, err
}
