package integration

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/integration/rig"
	"agentbox/launcher/gateway/relay"
)

// bare starts a command as agents start an MCP server: with no variable but these.
const bare = `env -i HOME="$HOME" PATH="$PATH" `

// What the registries say of a package.
const (
	npmThing  = `{"name": "thing", "dist-tags": {"latest": "1.2.3"}, "versions": {"1.2.3": {"name": "thing", "version": "1.2.3"}}}`
	pypiThing = `<!DOCTYPE html><a href="thing-1.2.3.tar.gz">thing-1.2.3.tar.gz</a>`
)

// lendPrograms shows this computer's programs in the test image, which is the same Debian with few of them.
func lendPrograms(m *rig.Machine, folders ...string) {
	if m.Engine != rig.Docker {
		return
	}
	for _, folder := range append(folders, "/usr/bin", "/usr/lib", "/usr/share") {
		m.Flags = append(m.Flags, "--readable", folder)
	}
	m.Flags = append(m.Flags, "--env", "PATH="+m.Env["PATH"])
}

// serveFiles answers the paths in files, and no other.
func serveFiles(files map[string]string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		content, found := files[request.URL.Path]
		if !found {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, content)
	})
}

// The default profile makes the registries download-only, so each client must trust the gateway's authority.
func TestClientsReachTheirRegistries(t *testing.T) {
	t.Parallel()
	const pom = "<project><modelVersion>4.0.0</modelVersion>%s<packaging>pom</packaging></project>"
	const parent = "<groupId>test</groupId><artifactId>parent</artifactId><version>1</version>"
	for _, c := range []struct {
		program, host, command, want string
		served, project              map[string]string
		// inImage is set where the test image has the program, and settings are what another needs of /etc.
		inImage  bool
		settings string
	}{
		{
			program: "npm", host: "registry.npmjs.org", command: "npm view thing version", want: "1.2.3", inImage: true,
			served: map[string]string{"/thing": npmThing},
		},
		{
			program: "pip", host: "pypi.org", command: "pip index versions thing", want: "thing (1.2.3)",
			served: map[string]string{"/simple/thing/": pypiThing},
		},
		{
			program: "go", host: "proxy.golang.org", command: "GONOSUMDB=example.com go list -m -versions example.com/thing", want: "v1.2.3",
			served: map[string]string{
				"/example.com/thing/@v/list": "v1.2.3\n", "/example.com/thing/@v/v1.2.3.info": `{"Version": "v1.2.3"}`,
				"/example.com/thing/@v/v1.2.3.mod": "module example.com/thing\n",
			},
		},
		{
			program: "cargo", host: "index.crates.io", command: "cargo generate-lockfile && cat Cargo.lock", want: `version = "1.2.3"`,
			served: map[string]string{
				"/config.json": `{"dl": "https://static.crates.io/crates"}`,
				"/th/in/thing": `{"name": "thing", "vers": "1.2.3", "deps": [], "features": {}, "cksum": "` + strings.Repeat("0", 64) + `"}`,
			},
			project: map[string]string{"Cargo.toml": "[package]\nname = 'project'\nversion = '0.1.0'\n[dependencies]\nthing = '1'\n", "src/lib.rs": ""},
		},
		{
			program: "mvn", host: "repo.maven.apache.org", command: "MAVEN_OPTS='-XX:TieredStopAtLevel=1 -XX:+UseSerialGC' mvn --batch-mode validate", want: "BUILD SUCCESS",
			settings: "etc/alternatives etc/maven etc/java-17-openjdk",
			served:   map[string]string{"/maven2/test/parent/1/parent-1.pom": fmt.Sprintf(pom, parent)},
			project:  map[string]string{"pom.xml": fmt.Sprintf(pom, "<parent>"+parent+"</parent><artifactId>project</artifactId>")},
		},
		{
			// A page of the box's own shows a script from an allowed host.
			program: "chromium", host: "pypi.org", want: "<p>from a script</p>", settings: "etc/alternatives etc/chromium.d etc/fonts",
			command: `python3 -um http.server -b 127.0.0.1 8000 >served & until test -s served; do sleep 0.05; done
				` + bare + `chromium --headless --no-sandbox --disable-gpu --screenshot=page.png --dump-dom http://localhost:8000/page.html && grep -q PNG page.png`,
			served:  map[string]string{"/script.js": `document.write("<p>from a " + "script</p>")`},
			project: map[string]string{"page.html": `<html><script src="https://pypi.org/script.js"></script>`},
		},
	} {
		for _, engine := range []rig.Engine{rig.Native, rig.Docker} {
			t.Run(c.program+"-"+string(engine), func(t *testing.T) {
				t.Parallel()
				m := rig.New(t, engine)
				m.Env["PATH"] += ":" + filepath.Dir(rig.Program(t, c.program))
				if c.program == "go" {
					lendPrograms(m, m.Sh("go env GOROOT").OK())
				} else if !c.inImage {
					lendPrograms(m)
				}
				if engine == rig.Docker && c.settings != "" {
					m.Image = "agentbox-test/" + c.program
					m.Write("Dockerfile", "FROM "+rig.DebianImage+"\nCOPY etc /etc")
					m.Sh("tar -c Dockerfile -C / " + c.settings + " | docker build -qt " + m.Image + " -").OK()
				}
				m.Host(c.host).HTTPS(serveFiles(c.served))
				for name, content := range c.project {
					m.Write(name, content)
				}
				m.BoxSh(bare + c.command).Run().ExpectStatus(0).ExpectStdoutContains(c.want)
			})
		}
	}
}

func TestClientNodeFetch(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		m.UseTools()
		m.Host("docs.test", "registry.npmjs.org").HTTP(rig.Text("plain")).HTTPS(rig.Text("secure"))
		const fetch = `node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' `
		m.BoxSh(bare+fetch+"http://docs.test && "+bare+fetch+"https://docs.test && "+bare+fetch+`https://registry.npmjs.org
			ln -s "$(command -v node)" /tmp/node && env PATH=/tmp:"${PATH#*/node:}" odd-name=kept node -p 'process.env["odd-name"] + process.argv.slice(1)' "a b"
			`+bare+fetch+"https://other.test", "--allow", "docs.test").
			Run().ExpectStdoutLines("plain\nsecure\nsecure\nkepta b\n", "agentbox blocked this request to other.test: it is not on the allowlist.")
	})
}

func TestNodeHasAStandInOnlyWhereItIsItself(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("~/.nodenv/shims/node", "#!/bin/sh\n")
	m.BoxSh("command -v node").Env("PATH=" + m.Path("~/.nodenv/shims") + ":" + m.Env["PATH"]).Run().ExpectStdoutLines(m.Path("~/.nodenv/shims/node"))
	m.Box("--env", "PATH=/nowhere", "/bin/sh", "-c", "command -v node").Run().ExpectFailure()
}

func TestClientSSH(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		lendPrograms(m)
		hostKey, socket := filepath.Join(m.Dir, "host-key"), filepath.Join(m.Dir, "sshd.sock")
		m.Sh("ssh-keygen -qt ed25519 -N '' -f key && ssh-keygen -qt ed25519 -N '' -f " + hostKey).OK()
		config := m.Write(m.Dir+"/sshd_config", "StrictModes no\nHostKey "+hostKey+"\nAuthorizedKeysFile "+m.Path("key.pub")+"\n")
		m.Command("socat", "-dd", "UNIX-LISTEN:"+socket, "EXEC:"+rig.Program(t, "/usr/sbin/sshd")+" -ief "+config).Start().Stderr.WaitFor("listening")
		m.Host("shell.test").TCP(22, func(conn net.Conn) {
			if sshd, err := net.Dial("unix", socket); err == nil {
				defer sshd.Close()
				relay.Both(conn, sshd)
			}
		})
		login := bare + "ssh -i key -o BatchMode=yes -o StrictHostKeyChecking=no dev@shell.test echo logged in"
		m.BoxSh(login, "--allow", "shell.test").Run().ExpectFailure().ExpectStderr("Received disconnect", "`agentbox allow shell.test:22`")
		m.BoxSh(login, "--allow", "shell.test:22").Run().ExpectStdoutLines("logged in")
	})
}
