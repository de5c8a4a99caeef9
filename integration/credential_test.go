package integration

import (
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/integration/rig"
)

const realToken = "real-token-5f2c9e71d04b"

// echoRequest answers with all that it was sent.
func echoRequest(w http.ResponseWriter, request *http.Request) {
	text, _ := httputil.DumpRequest(request, true)
	w.Header().Set("Seen", request.Header.Get("Authorization"))
	_, _ = w.Write(text)
}

// expectTokens compares the Authorization header of each request that the host saw, by path.
func expectTokens(t *testing.T, host *rig.Host, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for _, request := range host.Requests() {
		got[request.URL.Path] = request.Header.Get("Authorization")
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("the host saw %q, want %q", got, want)
	}
}

func expectNowhereOnDisk(t *testing.T, dir, secret string) {
	t.Helper()
	rig.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); strings.Contains(string(content), secret) {
				t.Errorf("%s holds the secret", path)
			}
		}
		return err
	}))
}

func TestCredentialIsAddedOutside(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		mux := http.NewServeMux()
		mux.HandleFunc("/", echoRequest)
		mux.Handle("/v1/away", http.RedirectHandler("https://cdn.test/landed", http.StatusFound))
		api, cdn := m.Host("api.test").HTTPS(mux).HTTP(mux), m.Host("cdn.test").HTTPS(rig.Text("landed"))
		const profile = "network: {allow: [api.test, cdn.test]}\ncredentials: [{env: TOKEN, host: api.test, paths: [/v1/**]}]"
		box := boxWith(m, profile, `
			curl -sSi -H "Authorization: token $TOKEN" https://api.test/v1/named
			curl -sSi --http1.1 -u "me:$TOKEN" https://api.test/v1/basic
			env -i PATH="$PATH" curl -sS https://api.test/v1/unnamed
			curl -sS -H "Authorization: token $TOKEN" https://api.test/elsewhere
			curl -sS --path-as-is https://api.test/v1/../climb
			curl -sSL https://api.test/v1/away
			curl -sS http://api.test/v1/cleartext
			curl -sS -H "Authorization: Bearer stranger" https://api.test/v1/foreign
			curl -sS "https://api.test/other?access_token=stranger"
			env; cat /proc/[0-9]*/cmdline; echo finished; read go`).Env("TOKEN=" + realToken).Start()
		box.Stdout.WaitFor("finished\n")
		if m.Engine == rig.Docker {
			id := strings.Fields(m.Sh("ls ~/.local/state/agentbox/unsettled").OK())[0]
			m.Sh("docker inspect $(docker ps -q --filter name=" + id + ")").Run().ExpectStdoutContains(id).ExpectAbsent(realToken)
		}
		box.Send("\n")
		basic := base64.StdEncoding.EncodeToString([]byte("me:" + realToken))
		box.Wait().ExpectStdoutContains("token "+strings.Repeat("*", len(realToken)), "a credential other than").ExpectAbsent(realToken, basic[6:26])

		expectTokens(t, api, map[string]string{
			"/v1/named": "token " + realToken, "/v1/basic": "Basic " + basic, "/v1/unnamed": "Bearer " + realToken, "/v1/away": "Bearer " + realToken,
			"/elsewhere": "", "/v1/../climb": "", "/v1/cleartext": "",
		})
		expectTokens(t, cdn, map[string]string{"/landed": ""})
		boxWith(m, profile, "true", "--dry-run").Env("TOKEN=" + realToken).Run().ExpectStdoutContains("api.test").ExpectAbsent(realToken)
		expectNowhereOnDisk(t, m.Home, realToken)
	})
}

func TestCredentialNeedsVerifiedTLS(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	impostor := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the impostor got a request") }))
	impostor.Listener.Close()
	host := m.Host("api.test")
	impostor.Listener = host.Listen(443)
	impostor.Config.ErrorLog = log.New(io.Discard, "", 0)
	impostor.StartTLS()
	defer impostor.Close()
	boxWith(m, "network: {allow: [api.test]}\ncredentials: [{env: TOKEN, host: api.test}]", "curl -sSk https://api.test").
		Env("TOKEN="+realToken).Run().ExpectStdoutContains("could not reach api.test", "certificate")
}

func TestCredentialSources(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	api := m.Host("api.test").HTTPS(rig.Text("ok"))
	run := func(source, path string) rig.Result {
		return boxWith(m, "network: {allow: [api.test]}\ncredentials: [{host: api.test, "+source+"}]", "curl -sS https://api.test/"+path).Run()
	}
	m.Write("~/token", "\ufefffrom-a-file\r\n")
	m.Write("~/bin/print-token", "#!/bin/sh\necho from-a-command\n")
	m.Write("~/bin/broken", "#!/bin/sh\nexit 3\n")
	m.Write("bin/print-token", "#!/bin/sh\necho from-the-project\n")
	m.Env["PATH"] = m.Path("bin") + ":" + m.Path("~/bin") + ":" + m.Env["PATH"]
	run("file: ~/token", "file").ExpectStdoutLines("ok")
	run("command: [print-token]", "command").ExpectStdoutLines("ok")
	run("command: [broken]", "broken").ExpectStdoutContains("broken failed on the host")

	m.Write("~/utf16", "\xff\xfet\x00o\x00")
	run("env: UNSET", "").ExpectRefusal("UNSET")
	run("file: ~/missing", "").ExpectRefusal("missing")
	run("file: ~/utf16", "").ExpectRefusal("UTF-16")
	run("command: [no-such-program]", "").ExpectRefusal("no-such-program")
	run("command: [sh, "+m.Path("bin/print-token")+"]", "").ExpectRefusal("a box may be able to change")
	run("file: "+m.Write("token.txt", "in-the-project"), "").ExpectRefusal("the box can read")
	expectTokens(t, api, map[string]string{"/file": "Bearer from-a-file", "/command": "Bearer from-a-command"})
}
