package integration

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"agentbox/integration/mockmodel"
	"agentbox/integration/rig"
	"agentbox/launcher/gateway/relay"
)

var proxyLogin = "Basic " + base64.StdEncoding.EncodeToString([]byte("me:proxy-password"))

// corporateProxy is proxy.test:3128. It wants a password, and its every tunnel leads to origin.
func corporateProxy(t *testing.T, m *rig.Machine, origin *rig.Host) *rig.Host {
	proxy := m.Host("proxy.test")
	return proxy.Serve(proxy.Listen(3128), http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch {
		case request.Header.Get("Proxy-Authorization") != proxyLogin:
			w.WriteHeader(http.StatusProxyAuthRequired)
		case request.Method != http.MethodConnect:
			echoRequest(w, request)
		default:
			tunnel(t, w, origin.Addr.String()+":443")
		}
	}))
}

// The system does not trust the CA. One variable names it, and that is not the one that Go reads.
func TestOneProxyAndCAServeLoginGitNpmAndPip(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	rig.Tool(t, "claude")
	m.UseTools()
	m.InitGit()
	remote, oauth := m.Remote("origin"), &mockmodel.OAuth{Lifetime: time.Hour}
	m.Git("push", "--quiet", remote.Dir, "main")
	m.Git("remote", "add", "origin", "https://git.test/project.git")
	mux := http.NewServeMux()
	mux.Handle("platform.claude.com/", oauth)
	mux.Handle("api.anthropic.com/", &mockmodel.Model{Accepts: oauth.Accepts})
	mux.Handle("git.test/", remote)
	mux.Handle("/", serveFiles(map[string]string{"/thing": npmThing, "/simple/thing/": pypiThing}))
	corporateProxy(t, m, m.Host().HTTPS(mux))
	m.Write(rig.CAFile, "")
	delete(m.Env, "SSL_CERT_FILE")
	m.Env["HTTPS_PROXY"] = "http://me:proxy-password@proxy.test:3128"
	const clients = bare + "git ls-remote origin; " + bare + "npm view thing version; " + bare + "pip index versions thing; curl -sS https://other.test; env"
	m.BoxSh("curl -sS https://pypi.org").Run().ExpectStdoutContains("unknown authority")

	m.Env["NODE_EXTRA_CA_CERTS"] = m.Write("~/corporate.pem", rig.CA())
	m.BoxSh(clients).Run().ExpectStdoutContains("refs/heads/main", "\n1.2.3\n", "thing (1.2.3)", "agentbox blocked").ExpectAbsent("proxy-password")

	signIn := m.Agentbox("login", "claude").StartTerminal()
	signIn.Stdout.WaitFor("code here")
	signIn.Send(mockmodel.Code + "#state\r")
	signIn.Wait().ExpectStatus(0).ExpectStdoutLines("agentbox now has a login of its own for claude")
	const saved = "~/.local/state/agentbox/logins/claude.json"
	m.Write(saved, strings.Replace(m.Read(saved), `"expires":"2`, `"expires":"1`, 1)) // so that it has to be renewed
	m.Box("-p", "work").Run().ExpectStatus(0).ExpectStdoutLines(mockmodel.Done)
	expectNowhereOnDisk(t, m.Home, "proxy-password")
}

// Fedora 44 has dropped the links that led to this file.
func TestTheSystemsRootsMayBeWhereFedoraKeepsThem(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Host("pypi.org", "docs.test").HTTPS(rig.Text("trusted"))
	m.Write("/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", rig.CA())
	m.Remove(rig.CAFile)
	delete(m.Env, "SSL_CERT_FILE")
	m.BoxSh("curl -sS https://pypi.org https://docs.test", "--allow", "docs.test").Run().ExpectStdoutLines("trustedtrusted")
}

func TestCorporateProxy(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		// The origins' names resolve nowhere, so only the proxy leads to them.
		origin := m.Host().HTTPS(http.HandlerFunc(echoRequest))
		m.Host("direct.test").HTTPS(rig.Text("not proxied"))
		proxy := corporateProxy(t, m, origin)
		const profile = "network: {allow: [docs.test, api.test, direct.test]}\ncredentials: [{env: TOKEN, host: api.test}]"
		run := func(password string) rig.Result {
			address := "http://me:" + password + "@proxy.test:3128"
			return boxWith(m, profile, "curl -sS https://docs.test/a https://api.test/b http://docs.test/c https://direct.test https://other.test; env").
				Env("HTTPS_PROXY="+address, "HTTP_PROXY="+address, "NO_PROXY=direct.test", "TOKEN="+realToken).Run()
		}
		run("proxy-password").ExpectStdoutContains("GET /a", "GET /b", "GET http://docs.test/c", "not proxied", "agentbox blocked").ExpectAbsent("proxy-password", proxyLogin)
		expectTokens(t, origin, map[string]string{"/a": "", "/b": "Bearer " + realToken})
		if asked := len(proxy.Requests()); asked != 3 {
			t.Errorf("the proxy got %d requests, want 3", asked)
		}
		run("wrong-password").ExpectStdoutContains("proxy.test:3128: it answered 407").ExpectAbsent("wrong-password")
		expectNowhereOnDisk(t, m.Home, "-password")
	})
}

func tunnel(t *testing.T, w http.ResponseWriter, address string) {
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		t.Error(err)
		return
	}
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		t.Error(err)
		return
	}
	defer server.Close()
	fmt.Fprint(client, "HTTP/1.1 200 Connected\r\n\r\n")
	relay.Both(client, server)
}
