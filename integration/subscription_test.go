package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"agentbox/integration/mockmodel"
	"agentbox/integration/rig"
)

// filterRequests returns the model's requests whose path ends in suffix.
func filterRequests(model *mockmodel.Model, suffix string) []mockmodel.Request {
	return slices.DeleteFunc(model.Requests(), func(r mockmodel.Request) bool { return !strings.HasSuffix(r.Path, suffix) })
}

// expectResponsesRouted checks the host and one header of every request to the Responses API.
func expectResponsesRouted(t *testing.T, model *mockmodel.Model, host, header, value string) {
	t.Helper()
	requests := filterRequests(model, "/responses")
	if len(requests) == 0 {
		t.Error("the model got no request")
	}
	for _, request := range requests {
		if request.Host != host || request.Header.Get(header) != value {
			t.Errorf("a request went to %s with %s: %q, expected %s and %q", request.Host, header, request.Header.Get(header), host, value)
		}
	}
}

func TestCodexWithAChatGPTWorkspace(t *testing.T) {
	t.Parallel()
	const adminHook = `hooks.PreToolUse = [{hooks = [{type = "command", command = "touch admin-hook-ran"}]}]`
	const adminRule = `rules.prefix_rules = [{pattern = [{token = "touch"}, {token = "against-policy"}], decision = "forbidden"}]`
	for _, c := range []struct {
		plan, host, requirements, header, value string
		fedRAMP, adminHookRuns, userHookRuns    bool
	}{
		{plan: "business", host: "chatgpt.com", header: "Chatgpt-Account-Id", value: mockmodel.Account,
			requirements: adminHook, adminHookRuns: true, userHookRuns: true},
		{plan: "edu", host: "us.chatgpt.com", header: "X-Openai-Internal-Codex-Residency", value: "us",
			requirements: "enforce_residency = 'us'\nallow_managed_hooks_only = true"},
		{plan: "enterprise", host: "gov.chatgpt.com", header: "X-Openai-Fedramp", value: "true",
			requirements: "features.hooks = false", fedRAMP: true},
	} {
		t.Run(c.plan, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t)
			oauth := &mockmodel.OAuth{Plan: c.plan, FedRAMP: c.fedRAMP}
			m.Host("auth.openai.com").HTTPS(oauth)
			model := withModel(t, m, "chatgpt.com", mockmodel.Step{Shell: "touch denied"}, mockmodel.Step{Shell: "touch against-policy"},
				mockmodel.Step{Shell: "touch allowed"}, mockmodel.Step{Code: `text(ALL_TOOLS.map(tool => tool.name).join(" "))`})
			model.Accepts, model.WorkspaceOrigin, model.Requirements = oauth.Accepts, "https://"+c.host, adminRule+"\n"+c.requirements
			m.Host("us.chatgpt.com", "gov.chatgpt.com").HTTPS(model)
			m.Write("~/.config/agentbox/config.yaml", "{agent: codex, permissions: {deny: [Bash(touch denied)]}}")
			m.Write("~/.codex/config.toml", strings.Replace(adminHook, "admin", "user", 1))
			signInByCode(m, "codex")

			m.Box("--bypass", "-p", "work").Run().ExpectStatus(0).ExpectStdoutLines(mockmodel.Done).ExpectAbsent("to allow:")
			expectResult(t, model, 0, "Bash(touch denied)")
			expectFiles(t, m, map[string]bool{
				"denied": false, "against-policy": false, "allowed": true, "admin-hook-ran": c.adminHookRuns, "user-hook-ran": c.userHookRuns,
			})
			expectResponsesRouted(t, model, c.host, c.header, c.value)
			expectResult(t, model, 3, "exec_command")
			if results := fmt.Sprint(model.Results()); strings.Contains(results, "imagegen") {
				t.Errorf("the model is offered the image tool: %s", results)
			}

			// The cache of the bundle is writable in the box, so no run may rely on it.
			fetchCount := len(filterRequests(model, "/config/bundle"))
			m.Box("--bypass", "-p", "work").OK()
			if len(filterRequests(model, "/config/bundle")) == fetchCount {
				t.Error("the second run did not fetch the workspace's requirements")
			}
		})
	}
}

// The terminal interface reads more of the account than `codex exec` does.
func TestCodexOnATerminalWithAChatGPTWorkspace(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	oauth := &mockmodel.OAuth{Plan: "enterprise"}
	m.Host("auth.openai.com").HTTPS(oauth)
	model := withModel(t, m, "chatgpt.com", mockmodel.Step{Shell: "true"})
	model.Accepts = oauth.Accepts
	signInByCode(m, "codex")
	session := m.Box("--agent", "codex", "--bypass").StartTerminal()
	giveTask(t, session, "GPT-", model)
	quit(t, session, "/quit", model)
	m.Agentbox("logs", "--network").Run().ExpectStdoutContains("/wham/config/bundle 200").ExpectAbsent("blocked chatgpt.com")
}

func TestOpencodeSendsTheResidencyOfAChatGPTLogin(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	oauth := &mockmodel.OAuth{Plan: "enterprise", Residency: "eu"}
	m.Host("auth.openai.com").HTTPS(oauth)
	model := withModel(t, m, "chatgpt.com")
	model.Accepts = oauth.Accepts
	signInByCode(m, "opencode")
	m.Box("--agent", "opencode", "-p", "work").Run().ExpectStatus(0).ExpectAbsent("agentbox: blocked")
	expectResponsesRouted(t, model, "chatgpt.com", "X-Openai-Internal-Codex-Residency", "eu")
}

func TestClaudeShowsThePlanAndUsageOfASubscription(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	oauth := &mockmodel.OAuth{}
	m.Host("platform.claude.com").HTTPS(oauth)
	model := withModel(t, m, "api.anthropic.com")
	model.Accepts = oauth.Accepts
	signInByCode(m, "claude")

	model.Script = []mockmodel.Step{{Shell: "true"}}
	session := m.Box("--bypass").StartTerminal()
	session.Stdout.WaitFor("Max")
	giveTask(t, session, "bypass", model)
	session.Stdout.WaitFor("finished")
	session.Send("/usage")
	enterUntil(t, session, "the usage request", func() bool { return len(filterRequests(model, "/api/oauth/usage")) > 0 })
	session.Stdout.WaitFor(fmt.Sprint(mockmodel.UsedPercent, "%"))
	m.Agentbox("stop").OK()
	session.Wait()
	m.Agentbox("logs", "--network").Run().ExpectStdoutContains("GET /api/oauth/usage 200").ExpectAbsent("blocked api.anthropic.com")
	// It looks for its release notes there, and no setting stops it.
	if screen := session.Wait().Stdout; strings.Count(screen, "agentbox: blocked") > strings.Count(screen, "blocked raw.githubusercontent.com") {
		t.Errorf("a request to another host was blocked:\n%s", screen)
	}
}

// The tokens are revoked before their stated expiry, so only the 401 tells.
func TestRejectedTokenIsRenewedOnce(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	oauth := &mockmodel.OAuth{Lifetime: time.Hour}
	var outage atomic.Bool
	m.Host("auth.openai.com").HTTPS(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if outage.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		oauth.ServeHTTP(w, r)
	}))
	model := withModel(t, m, "chatgpt.com")
	model.Accepts = oauth.Accepts
	signInByCode(m, "codex")
	runCodex := func() rig.Result { return m.Box("--agent", "codex", "-p", "work").Run() }
	expectRenewals := func(expectedRenewed, expectedRefused int) {
		t.Helper()
		if renewed, refused := oauth.Renewals(); renewed != expectedRenewed || refused != expectedRefused {
			t.Errorf("%d renewals and %d refusals, expected %d and %d", renewed, refused, expectedRenewed, expectedRefused)
		}
	}

	oauth.RevokeAccessTokens()
	runCodex().ExpectStatus(0).ExpectStdoutLines(mockmodel.Done).ExpectAbsent("401")
	expectRenewals(1, 0)

	// An outage of the token endpoint is no reason to sign in again.
	const saved = "~/.local/state/agentbox/logins/codex.json"
	m.Write(saved, strings.Replace(m.Read(saved), `"expires":"2`, `"expires":"1`, 1))
	outage.Store(true)
	runCodex().ExpectRefusal("answered 503", "try again").ExpectAbsent("agentbox login")
	outage.Store(false)
	runCodex().ExpectStatus(0)
	expectRenewals(2, 0)

	oauth.RevokeAccessTokens()
	oauth.RevokeRefreshTokens()
	runCodex().ExpectFailure().ExpectStderr("invalid_grant", "agentbox login codex")
	expectRenewals(2, 1)
}
