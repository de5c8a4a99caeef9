package agents

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"agentbox/launcher/agents/login"
	"agentbox/launcher/agents/program"
	"agentbox/launcher/agents/setup"
	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/profiles"
)

const geminiSettings = ".gemini/settings.json"

func geminiAPI(baseVariable string) api {
	return api{host: "generativelanguage.googleapis.com", calls: []string{"/v1*/models/*"}, reads: []string{"/v1*/models"}, baseVariable: baseVariable}
}

func gemini() *Adapter {
	return &Adapter{
		pkg: "@google/gemini-cli", version: "0.72.0",
		build: func(version string, _ program.Platform) program.Build {
			return program.Build{Package: "@google/gemini-cli", Version: version, Bin: "bundle/gemini.js"}
		},
		prompt: []string{"--prompt=" + promptMark}, flagsLast: true,
		modes: map[string]mode{
			profiles.ModeDefault: withFlags("--approval-mode=default"), "acceptEdits": withFlags("--approval-mode=auto_edit"),
			"plan": withFlags("--approval-mode=plan"), profiles.ModeBypass: bypassBy("--approval-mode=yolo", "--approval-mode", "--yolo", "-y"),
		},
		keys: []key{{variables: []string{"GEMINI_API_KEY"}, header: "x-goog-api-key", api: geminiAPI("GOOGLE_GEMINI_BASE_URL")}},
		subscription: &subscription{
			key:     key{variables: []string{"GOOGLE_CLOUD_ACCESS_TOKEN"}, api: api{host: "cloudcode-pa.googleapis.com", calls: []string{"/v1internal:*"}, reads: []string{"/v1internal/operations/*"}}},
			profile: api{host: "www.googleapis.com", reads: []string{"/oauth2/v2/userinfo"}},
			// It has no login command, but signs in before it does anything else.
			arguments: []string{"--list-sessions"},
			hosts:     []string{"oauth2.googleapis.com", "www.googleapis.com", "cloudcode-pa.googleapis.com"},
			file:      ".gemini/oauth_creds.json", read: readGeminiLogin,
			notice: Notice{Pause: true, Lines: []string{
				"Google's login for Gemini CLI needs a Code Assist Standard or Enterprise licence, and GOOGLE_CLOUD_PROJECT; free and AI Pro or Ultra accounts do not work",
				"Google's terms forbid third-party software to use this login, and allow it to suspend the account; agentbox stores the tokens and adds them to requests",
				"to use an API key instead, cancel, and set GEMINI_API_KEY or run `agentbox login gemini --key`",
			}},
		},
		otherClouds: []string{"GOOGLE_GENAI_USE_VERTEXAI"},
		passes:      []string{"GEMINI_MODEL", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID"},
		layout: setup.Layout{
			Dir: ".gemini", Relocate: "GEMINI_CLI_HOME", Below: ".gemini",
			Copy: []string{"commands", "skills", "agents", "hooks", "policies", "extensions"}, Shared: []string{".agents/skills"},
			Settings: []string{"settings.json"}, Manifest: "gemini-extension.json", Drop: []string{"telemetry"},
			ServersKey: "mcpServers", Reference: "${%s}",
			Project: []string{geminiSettings},
		},
		configure: configureGemini,
	}
}

// keepTrust names the variables that Gemini takes for secrets and withholds from
// its servers. Without them, Node and Python's httpx reject the gateway's certificates.
func (l *Launch) keepTrust(servers document) document {
	for name := range servers {
		server := setup.Table(servers, name)
		if l.Profile.Network.Off || setup.Text(server, "command") == "" {
			continue
		}
		env := document{"NODE_EXTRA_CA_CERTS": "${NODE_EXTRA_CA_CERTS}", "SSL_CERT_FILE": "${SSL_CERT_FILE}"}
		setup.Merge(env, setup.Table(server, "env"))
		server["env"] = env
	}
	return servers
}

// configureGemini uses the user's settings file, read-only. Gemini CLI skips its
// system file unless root owns it, and a box has no root.
func configureGemini(l *Launch) error {
	if err := l.checkGeminiProject(); err != nil {
		return err
	}
	l.setAll(map[string]string{"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_SANDBOX": "false", "NO_BROWSER": "true"})
	auth := document{"selectedType": "gemini-api-key"}
	if l.subscribed != nil {
		auth["selectedType"] = "oauth-personal"
		l.plan.Set("GOOGLE_GENAI_USE_GCA", "true")
	} else if l.profileConnects() {
		auth = document{}
	}
	hooks := l.guardHooks()
	if l.instruction != "" {
		const path = boxDir + "/instruction.json"
		// What SessionStart adds would make it drop the first prompt when it resumes.
		hooks["BeforeAgent"] = []any{onEveryTool(document{"name": "agentbox-instruction", "command": "cat " + path})}
		if err := l.addSettings(path, document{"hookSpecificOutput": document{"additionalContext": l.instruction}}); err != nil {
			return err
		}
	}
	settings := document{}
	setup.Merge(settings, l.own.Settings["settings.json"])
	delete(l.own.Settings, "settings.json")
	setup.Merge(settings, document{
		"hooks": hooks, "hooksConfig": document{"enabled": true}, "mcpServers": l.keepTrust(l.own.Servers),
		"security": document{"auth": auth, "toolSandboxing": false},
		"privacy":  document{"usageStatisticsEnabled": false},
		"general":  document{"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
		"ide":      document{"enabled": false, "hasSeenNudge": true},
	})
	for _, root := range l.Profile.AllWritableRoots() { // its file tools refuse any other folder
		setup.Merge(settings, document{"context": document{"includeDirectories": []any{root}}})
	}
	if l.Profile.Permissions.DisableBypass {
		setup.Table(settings, "security")["disableYoloMode"] = true
	}
	return l.addSettings(filepath.Join(l.plan.User.Home, geminiSettings), settings)
}

// checkGeminiProject refuses a project whose settings, which beat the user's, would take the guard away.
func (l *Launch) checkGeminiProject() error {
	path := filepath.Join(l.plan.Dir, geminiSettings)
	project, err := l.files().Document(path)
	if err != nil {
		return err
	}
	merged := document{"hooks": document{"BeforeTool": []any{true}}, "hooksConfig": document{"enabled": true}}
	setup.Merge(merged, project)
	if setup.Table(merged, "hooksConfig")["enabled"] != true || len(setup.List(setup.Table(merged, "hooks"), "BeforeTool")) == 0 {
		return message.WithFix(fmt.Errorf("%q switches Gemini CLI's hooks off, and the guard is one", path), "remove hooksConfig.enabled from it, or hide the file with hideRoots")
	}
	return nil
}

func readGeminiLogin(l *Launch, file []byte) (login.Login, error) {
	var saved struct {
		Access  string `json:"access_token"`
		Refresh string `json:"refresh_token"`
		Expires int64  `json:"expiry_date"`
	}
	if err := json.Unmarshal(file, &saved); err != nil {
		return login.Login{}, err
	}
	installed, _ := exec.LookPath(l.Name)
	client, err := geminiClient(cmp.Or(l.programDir, filepath.Join(fspath.Resolve(installed), "../..")))
	return login.Login{Secret: saved.Access, Refresh: saved.Refresh, Expires: time.UnixMilli(saved.Expires), Client: client}, err
}

// geminiClient reads the OAuth client from the program. Renewal needs its secret, which is Google's to publish.
func geminiClient(pkg string) (login.Client, error) {
	constants := regexp.MustCompile(`OAUTH_CLIENT_ID = "([^"]+)";\s*var OAUTH_CLIENT_SECRET = "([^"]+)"`)
	entries, _ := os.ReadDir(filepath.Join(pkg, "bundle"))
	for _, entry := range entries {
		code, _ := os.ReadFile(filepath.Join(pkg, "bundle", entry.Name()))
		if match := constants.FindSubmatch(code); match != nil {
			return login.Client{TokenURL: "https://oauth2.googleapis.com/token", ID: string(match[1]), Secret: string(match[2])}, nil
		}
	}
	return login.Client{}, errors.New("this version does not say which OAuth client it is")
}
