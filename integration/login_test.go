package integration

import (
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"agentbox/integration/mockmodel"
	"agentbox/integration/rig"
)

// Each agent's own login command signs in. Then it runs for longer than a token lives, beside
// a box in another project that searches itself for tokens.
func TestSubscriptionLogin(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ agent, signInHost, modelHost, hostLogin, mode, made string }{
		{"claude", "platform.claude.com", "api.anthropic.com", "~/.claude/.credentials.json", "acceptEdits", "edited"},
		{"codex", "auth.openai.com", "chatgpt.com", "~/.codex/auth.json", "default", "edited\nran"},
		{"gemini", "oauth2.googleapis.com", "cloudcode-pa.googleapis.com", "~/.gemini/oauth_creds.json", "acceptEdits", "edited"},
		{"opencode", "auth.openai.com", "chatgpt.com", "~/.local/share/opencode/auth.json", "acceptEdits", "edited"},
	} {
		t.Run(c.agent, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t)
			oauth := &mockmodel.OAuth{Lifetime: 4 * time.Second}
			m.Host(c.signInHost).HTTPS(oauth)
			model := withModel(t, m, c.modelHost, modeScript(m)...)
			model.Accepts, model.Script[0].After = oauth.Accepts, oauth.Lifetime
			m.Env["GOOGLE_CLOUD_PROJECT_ID"] = "project-of-the-caller"
			hostLogin := `{"refresh_token": "` + mockmodel.TokenMark + `of-the-host"}`
			m.Write(c.hostLogin, hostLogin)
			m.Box("--agent", c.agent, "-p", "work").Run().ExpectRefusal("agentbox login " + c.agent)
			m.Agentbox("login", c.agent).Run().ExpectRefusal("needs a terminal", "--key")

			if c.modelHost == "chatgpt.com" {
				signInThroughTheBrowser(t, m, c.agent)
				m.Agentbox("login", c.agent, "--forget").OK()
			}
			signInByCode(m, c.agent)

			saved := "~/.local/state/agentbox/logins/" + c.agent + ".json"
			m.Write(saved, strings.Replace(m.Read(saved), `"expires":"2`, `"expires":"1`, 1)) // a long time passes

			m.Write("~/other/"+c.agent, "#!/bin/sh\n"+searchFor("real-toke[n]-")+"; echo searched")
			run := m.Box("--agent", c.agent, "--mode", c.mode, "-p", "work").Start()
			run.Stdin.Close()
			if found := m.Box("--", "./"+c.agent).In("~/other").OK(); found != "searched" {
				t.Errorf("a box has a token in %q", found)
			}
			run.Wait().ExpectStatus(0).ExpectAbsent("agentbox: blocked")
			if made := m.Sh("ls").OK(); made != c.made || len(model.Results()) == 0 { // results come after the token's end
				t.Errorf("in %s mode it made %q: %q", c.mode, made, model.Results())
			}
			if c.agent == "gemini" && !model.Saw("project-of-the-caller") {
				t.Error("GOOGLE_CLOUD_PROJECT_ID did not reach Code Assist")
			}
			if renewed, refused := oauth.Renewals(); renewed < 2 || refused > 0 || m.Read(c.hostLogin) != hostLogin {
				t.Errorf("%d renewals, %d refused, and the host's login is %q", renewed, refused, m.Read(c.hostLogin))
			}
			if holders := m.Sh("grep -rl " + mockmodel.TokenMark + " ~/.local/state").OK(); holders != m.Path(saved) {
				t.Errorf("tokens are kept in %q", holders)
			}

			m.Write(saved, strings.NewReplacer(`"expires":"2`, `"expires":"1`, mockmodel.TokenMark, "revoked").Replace(m.Read(saved)))
			m.Box("--agent", c.agent, "-p", "work").Run().ExpectRefusal("cannot renew", "agentbox login "+c.agent)
		})
	}
}

// signInByCode completes `agentbox login`, and checks that the vendor's restrictions come before the agent's prompt.
func signInByCode(m *rig.Machine, agent string) {
	signIn := m.Agentbox("login", agent, "--by-code").StartTerminal()
	switch agent {
	case "claude":
		for _, text := range []string{"Anthropic's terms", "agentbox login claude --key", "code here"} {
			signIn.Stdout.WaitFor(text)
		}
		signIn.Send(mockmodel.Code + "#state\r")
	case "gemini":
		for _, text := range []string{"Standard or Enterprise", "Google's terms", "agentbox login gemini --key", "press Enter"} {
			signIn.Stdout.WaitFor(text)
		}
		signIn.Send("\r")
		signIn.Stdout.WaitFor("authorization code:")
		signIn.Send(mockmodel.Code + "\r")
	}
	signIn.Wait().ExpectStatus(0).ExpectStdoutContains("has a login of its own").ExpectAbsent(mockmodel.TokenMark)
}

// Gemini CLI clears the screen, so the notice needs a pause.
func TestLoginCanBeCancelledAtTheNotice(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Env["PATH"] = m.Path("~/bin") + ":" + m.Env["PATH"]
	m.Env["TMPDIR"] = m.Mkdir("~/tmp")
	m.Write("~/bin/gemini", "#!/bin/sh\necho agent-started\n")
	answerNotice := func(key string) rig.Result {
		signIn := m.Agentbox("login", "gemini").StartTerminal()
		signIn.Stdout.WaitFor("Ctrl-C to cancel")
		signIn.Send(key)
		return signIn.Wait()
	}
	answerNotice("\x03").ExpectStatus(125).ExpectStdoutContains("cancelled").ExpectAbsent("agent-started")
	if left := m.Sh("ls -A ~/tmp").OK(); left != "" {
		t.Errorf("TMPDIR still has %q", left)
	}
	answerNotice("\r").ExpectStdoutContains("agent-started")
}

// callbackPort is held by one test at a time, as machines share loopback.
var callbackPort sync.Mutex

func signInThroughTheBrowser(t *testing.T, m *rig.Machine, agent string) {
	callbackPort.Lock()
	defer callbackPort.Unlock()
	taken, err := net.Listen("tcp", "127.0.0.1:1455")
	rig.Check(t, err)
	m.Agentbox("login", agent).StartTerminal().Wait().ExpectStatus(125).ExpectStdoutLines("agentbox: port 1455 is in use", "  fix: stop what is using it, or add --by-code")
	rig.Check(t, taken.Close())

	signIn := m.Agentbox("login", agent).StartTerminal()
	var address string
	rig.WaitUntil(t, "the address to open", func() bool {
		address = regexp.MustCompile(`https://auth.openai.com/\S*state=[\w%-]+[&\s]`).FindString(signIn.Stdout.String())
		return address != ""
	})
	opened, err := url.Parse(strings.TrimSpace(address))
	rig.Check(t, err)
	browse := m.Command("curl", "-sL", opened.Query().Get("redirect_uri")+"?code="+mockmodel.Code+"&state="+url.QueryEscape(opened.Query().Get("state")))
	browse.Run() // the agent may end before its last page is out
	signIn.Wait().ExpectStatus(0).ExpectStdoutContains("--by-code", "has a login of its own").ExpectAbsent(mockmodel.TokenMark)
	browse.Run().ExpectStatus(7) // nothing listens
}

// Each token is due after half a second, and a renewal takes long enough for all four to want it.
func TestFourBoxesShareEachRenewal(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	oauth := &mockmodel.OAuth{Lifetime: time.Second}
	m.Host("platform.claude.com").HTTPS(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(200 * time.Millisecond)
		oauth.ServeHTTP(w, r)
	}))
	model := &mockmodel.Model{}
	m.Host("api.anthropic.com").HTTPS(model)
	m.Env["PATH"] = m.Path("~/bin") + ":" + m.Env["PATH"]
	m.Write("~/bin/claude", `#!/bin/sh
		if [ "$1" = auth ]; then
			mkdir -p ~/.claude
			curl -s -d client_id=9d1c250a-e61b-44d9-88ed-5944d1962f5e -d code=`+mockmodel.Code+` https://platform.claude.com/v1/oauth/token |
				jq '{claudeAiOauth: {accessToken: .access_token, refreshToken: .refresh_token, expiresAt: 1}}' > ~/.claude/.credentials.json
			exit
		fi
		while curl -fs -o answer -d {} -H "Authorization: Bearer $CLAUDE_CODE_OAUTH_TOKEN" https://api.anthropic.com/v1/messages; do
			echo asked; [ -e stop ] && exit; sleep 0.1
		done
		exit 1`)
	m.Agentbox("login", "claude").StartTerminal().Wait().ExpectStatus(0)

	boxes := map[string]*rig.Process{}
	for _, project := range []string{"~/a", "~/b", "~/c", "~/d"} {
		boxes[project] = m.Box("--profile", "strict").In(m.Mkdir(project)).Start()
	}
	for _, box := range boxes {
		box.Stdout.WaitFor("asked")
	}
	before, _ := oauth.Renewals()
	rig.WaitUntil(t, "three more renewals", func() bool { renewed, refused := oauth.Renewals(); return renewed+refused >= before+3 })
	for project, box := range boxes {
		m.Write(project+"/stop", "")
		box.Wait().ExpectStatus(0)
	}
	if _, refused := oauth.Renewals(); refused > 0 {
		t.Errorf("%d refresh tokens were presented twice", refused)
	}
	for _, request := range model.Requests() {
		if !strings.Contains(request.Credential, mockmodel.TokenMark) {
			t.Fatalf("a request came with %q", request.Credential)
		}
	}
}

// The stored key also goes to the caller's own base URL, here on the host's loopback.
func TestKeyLogin(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Agentbox("login", "claude", "--key").Feed("two words").ExpectRefusal("not one key")
	m.Agentbox("login", "claude", "--key-for", "OTHER").Feed(modelKey).ExpectRefusal("ANTHROPIC_AUTH_TOKEN")
	m.Agentbox("login", "claude", "--key").Feed("\ufeff" + modelKey + "\r\n").ExpectStatus(0)

	vendor, own := withModel(t, m, "api.anthropic.com"), &mockmodel.Model{}
	m.Env["ANTHROPIC_BASE_URL"] = "http://127.0.0.1:" + loopbackServer(t, http.StripPrefix("/llm", own)) + "/llm/"
	m.Box("--profile", "strict", "-p", "work").Run().ExpectStatus(0).ExpectStdoutLines(mockmodel.Done)
	expectOnlyCredential(t, own, modelKey)
	if len(vendor.Requests()) > 0 {
		t.Error("the key also went to the vendor")
	}

	typed := m.Agentbox("login", "opencode", "--key-for", "OPENAI_API_KEY").StartTerminal()
	typed.Stdout.WaitFor("not shown")
	typed.Send(modelKey + "\r")
	typed.Wait().ExpectStatus(0).ExpectAbsent(modelKey)
	m.Box("--agent", "opencode", "--dry-run").Run().ExpectStdoutContains("api.openai.com").ExpectAbsent(modelKey)

	m.Agentbox("login", "claude", "--forget").OK()
	m.Box("-p", "work").Run().ExpectRefusal("agentbox login claude")

	// A profile can say where the key is, too.
	m.Write("~/key", modelKey+"\n")
	m.Write("~/.config/agentbox/config.yaml", "credentials: [{env: ANTHROPIC_API_KEY, file: ~/key, host: api.anthropic.com}]")
	m.Box("-p", "work").OK()
	expectOnlyCredential(t, vendor, modelKey)
}
