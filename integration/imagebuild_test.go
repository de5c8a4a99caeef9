package integration

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"agentbox/integration/rig"
)

// aptMirror serves one package, "greeter", over HTTPS with the test CA, and only behind a proxy that asks for a password.
func aptMirror(t *testing.T, m *rig.Machine) (proxy string) {
	rig.Program(t, "dpkg-deb")
	const control = "Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: test\n"
	m.Write("~/deb/DEBIAN/control", control)
	m.Write("~/deb/usr/bin/greet", "#!/bin/sh\necho from a package")
	m.Write("~/mirror/Packages", control)
	m.Sh(`dpkg-deb --build ../deb g.deb && printf 'Filename: ./g.deb\nSize: %s\nSHA256: %.64s\n' $(stat -c %s g.deb) "$(sha256sum g.deb)" >>Packages`).In("~/mirror").OK()

	listener, err := tls.Listen("tcp", "127.0.0.1:0", rig.TLSConfig())
	rig.Check(t, err)
	m.Host().Serve(listener, http.FileServer(http.Dir(m.Path("~/mirror"))))
	return "http://" + registryLogin + "@127.0.0.1:" + loopbackServer(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		mirror, err := net.Dial("tcp", listener.Addr().String())
		if err != nil || request.Host != "mirror.test:443" || request.Header.Get("Proxy-Authorization") == "" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		defer mirror.Close()
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(mirror, client); _ = mirror.Close() }()
		_, _ = io.Copy(client, mirror)
	}))
}

func TestAProfileAddsToTheDefaultImageBehindAProxyWithItsOwnCA(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.UseDocker()
	m.Command("docker", "build", "--tag", "agentbox-test/mirrored", "-").Feed("FROM " + rig.DebianImage +
		"\nRUN rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] https://mirror.test ./' >/etc/apt/sources.list").ExpectStatus(0)
	m.Env["HTTPS_PROXY"] = aptMirror(t, m)
	m.Write(".agentbox.yaml", `
build:
  base: agentbox-test/mirrored
  packages: [greeter]
  dockerfile: |
    RUN curl -fsS https://mirror.test/Packages -o /fetched
    ENV FROM_DOCKERFILE=yes
    # `+uniqueSleep())
	const script = `greet; echo $FROM_DOCKERFILE; head -n 1 /fetched; env`
	m.BoxSh(script).Run().ExpectRefusal("build.packages", "build.dockerfile", "trust")
	m.Agentbox("trust", "--yes").OK()

	builds := 0
	for _, p := range []*rig.Process{m.BoxSh(script).Start(), m.BoxSh(script).Start()} {
		result := p.Wait().ExpectStdoutLines("from a package\nyes\nPackage: greeter\n").ExpectStderr("docker engine, default image").ExpectAbsent("canary")
		if strings.Contains(result.Stdout, "/usr/local/share/agentbox") {
			t.Errorf("the build's certificate settings are in the box:\n%s", result.Stdout)
		}
		builds += strings.Count(result.Stderr, "building the default image")
	}
	if builds != 1 {
		t.Errorf("two runs made %d builds", builds)
	}
	tag := m.Agentbox("image", "build").OK()
	m.Sh("docker history --no-trunc " + tag + "; docker inspect " + tag).Run().ExpectStdoutContains("greeter").ExpectAbsent("canary")
	m.Box("--image", "host", "true").Run().ExpectStderr("apply only to the default image")

	boxWith(m, "build: {packages: ['absent;touch${IFS}/x']}", "true").Run().ExpectRefusal("Unable to locate package absent;touch", "cannot build")
	boxWith(m, "build: {dockerfile: ./Dockerfile}", "true").Run().ExpectRefusal("instructions themselves")
	boxWith(m, `build: {dockerfile: "RUN <<EOF\ntrue\nEOF"}`, "true").Run().ExpectRefusal("heredoc")
	m.Write("/etc/agentbox/managed.yaml", "ceiling: {images: [default]}")
	m.Box("true").Run().ExpectRefusal("managed policy", "agentbox-test/mirrored")
}

func TestTheDefaultImageIsBuiltForNative(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.UseDocker()
	// The small base has stand-ins for the tools, so that the build installs nothing.
	m.Command("docker", "build", "--tag", "agentbox-test/small", "-").Feed("FROM " + rig.BusyboxImage +
		"\nRUN for tool in bash git python3 rg jq curl; do ln -s sh /bin/$tool; done").ExpectStatus(0)
	m.Write("~/.config/agentbox/config.yaml", "build: {base: agentbox-test/small, dockerfile: RUN echo built >/mark}")
	tag := m.Agentbox("image", "build", "--engine", "native").OK()
	delete(m.Env, "DOCKER_HOST")
	m.Box("cat", "/mark").Run().ExpectStdoutLines("built").ExpectStderr("native engine, default image")
	m.Agentbox("image", "list").Run().ExpectStdoutContains(tag)
}

func TestPodmanBuildsTheDefaultImageAndHandsItToNative(t *testing.T) {
	t.Parallel()
	m := onDaemon(t, rig.RootlessPodman)
	r, mark := newImageRegistry(t), uniqueSleep()
	base := "localhost:" + loopbackServer(t, r) + "/app:1"
	r.push("1", testImage{Layers: [][]byte{imageLayer("bin/git=", "bin/python3=", "bin/rg=", "bin/jq=", "bin/curl=")}})
	m.Write("~/.config/agentbox/config.yaml", fmt.Sprintf("build: {base: %q, dockerfile: RUN echo %s >/mark}", base, mark))
	m.Env["HTTP_PROXY"] = "http://" + registryLogin + "@localhost:" + loopbackServer(t, http.NotFoundHandler()) // unused, but it gives the build the host's network, as the suite has no other
	defer m.Sh("docker images --format '{{.Repository}}:{{.Tag}}' | grep -v " + rig.DebianImage + " | xargs docker rmi").Run()
	for _, engine := range []string{"docker", "native"} {
		m.Agentbox("run", "--engine", engine, "cat", "/mark").Run().ExpectStdoutLines(mark)
	}
	// With no history, Podman fails in a step that it quotes.
	r.push("bare", testImage{Spoil: func(config *oci.Image, _ *oci.Manifest) { config.History = nil }})
	m.Image = "default"
	boxWith(m, fmt.Sprintf("build: {base: %q}", strings.Replace(base, "app:1", "app:bare", 1)), "true").Run().ExpectRefusal("_proxy=").ExpectAbsent("canary")
}
