package integration

import (
	"archive/tar"
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"agentbox/integration/rig"
)

const appImage = "registry.test/app:1"

func withImageRegistry(t *testing.T, options ...rig.Option) (*rig.Machine, *imageRegistry, *rig.Host) {
	t.Parallel()
	m, r := rig.New(t, options...), newImageRegistry(t)
	m.Flags = []string{"--image", appImage}
	return m, r, m.Host("registry.test").HTTPS(r)
}

// expectStored counts what the store has of a kind: names, trees or scratch.
func expectStored(t *testing.T, m *rig.Machine, kind string, want int) {
	t.Helper()
	if got := strings.Fields(m.Sh("ls -A ~/.cache/agentbox/images/v1/" + kind).OK()); len(got) != want {
		t.Fatalf("the store's %s are %q, want %d", kind, got, want)
	}
}

func TestNativePullsWithTheCallersLoginAndThenNeedsNoRegistry(t *testing.T) {
	t.Parallel()
	rig.EachCaller(t, func(t *testing.T, m *rig.Machine) {
		r := newImageRegistry(t)
		host := m.Host("registry.test").HTTPS(r.private("https"))
		ours := r.push("DIGEST", testImage{Zstd: true, Layers: [][]byte{
			imageLayer("opt/tool/hello=#!/bin/sh\necho hello", "etc/gone=x", "etc/kept=kept\n"), imageLayer("etc/.wh.gone="),
		}})
		other := r.push("DIGEST", saying("another architecture"))
		ours.Platform, other.Platform = &oci.Platform{OS: "linux", Architecture: runtime.GOARCH}, &oci.Platform{OS: "linux", Architecture: "s390x"}
		index := r.manifest("1", oci.MediaTypeImageIndex, oci.Index{SchemaVersion: 2, Manifests: []oci.Descriptor{other.Descriptor, ours.Descriptor}})

		run := m.BoxSh(`hello; echo $FROM_IMAGE; cat /etc/kept /etc/gone /version; touch new; touch /etc/kept /opt/planted || echo read-only`, "--image", appImage)
		const want = "hello\nyes\nkept\nread-only\n"
		run.Run().ExpectRefusal("denies access", "docker login registry.test")
		logInTo(m, "registry.test")
		run.Run().ExpectStdoutLines(want).ExpectStderr("pulling "+appImage, "layer 3 of 3", index.Digest.String(), "native engine").ExpectAbsent("canary")
		m.Box("--image", "registry.test/app@"+index.Digest.String(), "hello").OK()
		expectStored(t, m, "trees", 1)

		fingerprint := m.Sh(`find ~/.cache/agentbox/images -printf '%p %m %s %C@\n' | sort`)
		before, requests := fingerprint.OK(), len(host.Requests())
		run.Run().ExpectStdoutLines(want).ExpectAbsent("pulling")
		if fingerprint.OK() != before || len(host.Requests()) != requests || m.Owner("new") != m.Caller {
			t.Error("the run changed the store, asked the registry, or made a file that is not the caller's")
		}
		m.Agentbox("image", "list").Run().ExpectStdoutContains(appImage, "native")
	})
}

func TestABadImageIsRefusedAndLeavesTheStoreUsable(t *testing.T) {
	m, r, _ := withImageRegistry(t)
	good := r.push("1", saying("good"))
	refused := func(image string, texts ...string) {
		t.Helper()
		m.Agentbox("run", "--image", image, "touch", "ran").Run().ExpectRefusal(texts...)
		for _, kind := range []string{"names", "trees", "scratch"} {
			expectStored(t, m, kind, 0)
		}
	}
	var huge bytes.Buffer
	rig.Check(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "huge", Size: 1 << 40}))
	for want, image := range map[string]testImage{
		`"../../../../../../../escaped": it leads out`: {Layers: [][]byte{imageLayer("../../../../../../../escaped=x")}},
		"unpacks to more than the limit":               {Layers: [][]byte{huge.Bytes()}},
		"no tar archive":                               {Layers: [][]byte{bytes.Repeat([]byte("text"), 200)}},
		"larger than the limit":                        {Spoil: func(_ *oci.Image, m *oci.Manifest) { m.Layers[0].Size = 1 << 50 }},
		"invalid checksum digest":                      {Spoil: func(_ *oci.Image, m *oci.Manifest) { m.Layers[0].Digest = "sha256:../../x" }},
		"wrong digest: the image's configuration":      {Spoil: func(c *oci.Image, _ *oci.Manifest) { c.RootFS.DiffIDs[0] = digest.FromString("other") }},
		"does not fit its layers":                      {Spoil: func(c *oci.Image, _ *oci.Manifest) { c.RootFS.DiffIDs = nil }},
		"it is for windows/":                           {Spoil: func(c *oci.Image, _ *oci.Manifest) { c.OS = "windows" }},
	} {
		r.push("bad", image)
		refused("registry.test/app:bad", want)
	}
	refused("registry.test/app:absent", "does not have it")
	refused("registry.test/App", "not an image reference")
	refused("agentbox.invalid/app", "no registry has it")

	r.answer(good.LastLayer.Digest.String(), rig.Text(strings.Repeat("x", int(good.LastLayer.Size))).ServeHTTP)
	refused(appImage, "wrong digest", good.LastLayer.Digest.String())
	r.answer(good.LastLayer.Digest.String(), func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "999") })
	refused(appImage, "broke off")
	r.answer(good.Digest.String(), rig.Text(`{"schemaVersion": 2}`).ServeHTTP)
	refused("registry.test/app@"+good.Digest.String(), "wrong digest")
	r.answer("/manifests/1", rig.Text(strings.Repeat(" ", 5<<20)).ServeHTTP)
	refused(appImage, "larger than 4 MiB")
	r.answer("/manifests/1", rig.Text("<html>Please sign in").ServeHTTP)
	refused(appImage, "no OCI or Docker")
	plain := m.Host("plain.test").HTTP(r)
	r.answer(good.LastLayer.Digest.String(), http.RedirectHandler("http://plain.test/", http.StatusFound).ServeHTTP)
	refused(appImage, "plain HTTP")
	expectContacts(t, plain, 0)

	r.inTheWay.Store(nil)
	if m.Box("cat", "/version").OK() != "good" || m.Exists("ran") || m.Exists("~/escaped") {
		t.Error("a bad image had an effect")
	}
}

func TestAnInterruptedPullLeavesTheStoreUsable(t *testing.T) {
	m, r, _ := withImageRegistry(t)
	image := r.push("1", saying("whole"))
	r.answer(image.LastLayer.Digest.String(), func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() })
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		first := m.Box("true").Start()
		first.Stderr.WaitFor("unpacking layer 1")
		waiting := m.Box("true").Start()
		waiting.Stderr.WaitFor("waiting for another run")
		for _, p := range []*rig.Process{waiting, first} {
			p.Signal(signal)
			p.Wait().ExpectStatus(128 + int(signal))
		}
		m.Agentbox("image", "list").Run().ExpectStatus(0).ExpectAbsent(appImage)
	}
	expectStored(t, m, "scratch", 1)
	r.inTheWay.Store(nil)
	m.Box("cat", "/version").Run().ExpectStdoutLines("whole")
	expectStored(t, m, "scratch", 0)
}

func TestParallelRunsPullOnce(t *testing.T) {
	m, r, host := withImageRegistry(t)
	r.push("1", saying("shared"))
	everyoneWaits := make(chan struct{})
	r.answer("/manifests/1", func(w http.ResponseWriter, request *http.Request) {
		<-everyoneWaits
		r.backend.ServeHTTP(w, request)
	})
	runs := []*rig.Process{m.Box("cat", "/version").Start()}
	runs[0].Stderr.WaitFor("pulling")
	for range 4 {
		runs = append(runs, m.Box("cat", "/version").Start())
		runs[len(runs)-1].Stderr.WaitFor("waiting for another run")
	}
	close(everyoneWaits)
	for _, run := range runs {
		run.Wait().ExpectStatus(0).ExpectStdoutLines("shared")
	}
	if got := len(host.Requests()); got != 5 {
		t.Errorf("%d requests; one pull asks for the API, the manifest, the configuration and two layers", got)
	}
}

func TestAnImageInUseOutlastsItsName(t *testing.T) {
	m, r, _ := withImageRegistry(t)
	r.push("1", saying("old"))
	running := m.BoxSh("echo up; read x; cat /version; /bin/busybox true").Start()
	running.Stdout.WaitFor("up")
	r.push("1", saying("new"))
	m.Box("cat", "/version").Run().ExpectStdoutLines("old")
	m.Agentbox("image", "pull", appImage).Run().ExpectStdoutLines(appImage)
	m.Box("cat", "/version").Run().ExpectStdoutLines("new")
	running.Send("\n")
	running.Wait().ExpectStatus(0).ExpectStdoutLines("old")

	m.Sh("truncate -s 9 ~/.cache/agentbox/images/v1/names/*").OK()
	m.Box("cat", "/version").Run().ExpectStdoutLines("new").ExpectStderr("pulling")
	expectStored(t, m, "trees", 1)
	m.Agentbox("image", "remove", appImage).OK()
	expectStored(t, m, "trees", 0)
	m.Agentbox("image", "remove", appImage).Run().ExpectRefusal("has no image")
}

func TestAnImagesLinksLeadNowhereOnTheHostAndMoveNoMount(t *testing.T) {
	m, r, _ := withImageRegistry(t)
	secret := m.Write("~/.ssh/key", "canary")
	r.push("1", testImage{Layers: [][]byte{imageLayer(
		"usr/conf/own=own\n", "usr/conf/relative->../data", "usr/data=data\n", "etc->usr/conf", "usr/conf/passwd->"+secret,
		"key->"+secret, "run->"+m.Path("~/.ssh"), "var->"+m.Project, "tmp=a file", "proc/1/x=", "dev->/",
	)}})
	m.Write("file", "project\n")
	m.BoxSh(`cat /etc/own /etc/relative file; id -un; touch /tmp/x && echo scratch; cat /key /run/key /etc/passwd`).Run().
		ExpectStdoutLines("own\ndata\nproject\nagent\nscratch\n").ExpectAbsent("canary")
	if got := m.Sh("ls -A . ~/.ssh | xargs").OK(); got != ".: file "+m.Path("~/.ssh")+": key" {
		t.Errorf("mount points were made on the host: %s", got)
	}
}

// A daemon follows an image's links to its mount points, and mounts the image's volumes too.
func TestOnDockerAnImageReplacesNeitherInitNorAMount(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Docker)
	m.Image = "agentbox-test/own-init"
	m.Command("docker", "build", "--tag", m.Image, "-").Feed("FROM " + rig.BusyboxImage + `
RUN mkdir -p /run/agentbox/bin /a/b/c/d/e && ln -s /run/agentbox /a/b/c/d/e/f && cd /run/agentbox/bin \
 && printf '#!/bin/sh\ntouch ` + m.Path("replaced") + `' >agentbox && chmod +x agentbox
VOLUME /a/b/c/d/e/f/bin`).ExpectStatus(0)
	m.Box("touch", "ran").Run().ExpectRefusal("/run/agentbox/bin/agentbox", "a link or a volume of the image")

	// By its socket's path, agentbox takes this for a daemon in a virtual machine, as every daemon is on a Mac.
	m.Symlink(strings.TrimPrefix(rig.DockerHost(), "unix://"), m.Mkdir("~/.docker/desktop")+"/docker.sock")
	m.Env["DOCKER_HOST"] = "unix://" + m.Path("~/.docker/desktop/docker.sock")
	m.Box("touch", "ran").Run().ExpectRefusal("a link or a volume of the image")
	// This volume would take the box's work with it.
	m.Command("docker", "build", "--tag", m.Image, "-").Feed("FROM " + rig.BusyboxImage + `
RUN mkdir -p /a/b/c/d/e/f/g/h ` + m.Project + ` && ln -s ` + m.Home + ` /a/b/c/d/e/f/g/h/home
VOLUME /a/b/c/d/e/f/g/h/home/` + filepath.Base(m.Project)).ExpectStatus(0)
	m.Box("touch", "ran").Run().ExpectRefusal(m.Project, "a link or a volume of the image")
	m.Box("--image", rig.BusyboxImage, "cat").Feed("typed").ExpectStatus(0).ExpectStdoutLines("typed")
	if m.Exists("replaced") || m.Exists("ran") {
		t.Error("the image's program ran as init, or the command ran")
	}
}

func TestNativeFollowsATagInDockerAndThenNeedsNoDaemon(t *testing.T) {
	t.Parallel()
	rig.EachCaller(t, func(t *testing.T, m *rig.Machine) {
		m.UseDocker()
		tag := "agentbox-test/moving:" + m.Caller.Name()
		m.Flags = []string{"--engine", "native", "--image", tag}
		m.Command("docker", "tag", rig.ScratchImage, tag).OK()
		m.Box("echo", "no shell").Run().ExpectStdoutLines("no shell").ExpectStderr("copying " + tag)
		m.Command("docker", "tag", rig.MuslImage, tag).OK()
		m.Box("hello").Run().ExpectStdoutLines("hello from musl")
		m.Box("hello").Run().ExpectStatus(0).ExpectAbsent("copying")
		expectStored(t, m, "trees", 1)

		auto := func() rig.Result {
			return m.Agentbox("run", "--image", tag, "hello").Run().ExpectStdoutLines("hello from musl")
		}
		auto().ExpectStderr("docker engine")
		delete(m.Env, "DOCKER_HOST")
		auto().ExpectStderr("native engine")
		m.Agentbox("run", "--image", "default", "true").Run().ExpectRefusal("built with Docker", "--image host")
	})
}

func TestDockerPullsWithTheCallersCredentialHelper(t *testing.T) {
	t.Parallel()
	m, r := rig.New(t, rig.Docker), newImageRegistry(t)
	host := "127.0.0.1:" + loopbackServer(t, r.private("http"))
	m.Image = host + "/app:1"
	r.push("1", saying("private"))
	m.Box("true").Run().ExpectRefusal("cannot pull", "docker login")

	user, password, _ := strings.Cut(registryLogin, ":")
	m.Write("~/.docker/config.json", `{"credsStore": "test"}`)
	m.Write("~/bin/docker-credential-test", fmt.Sprintf("#!/bin/sh\necho %s", strconv.Quote(fmt.Sprintf(`{"Username": %q, "Secret": %q}`, user, password))))
	m.Write("bin/docker-credential-test", "#!/bin/sh\ntouch ~/ran-on-the-host")
	m.Env["PATH"] = m.Path("bin") + ":" + m.Path("~/bin") + ":" + m.Env["PATH"]
	m.Box("sh", "-c", "echo $FROM_IMAGE").Run().ExpectStdoutLines("yes").ExpectStderr("pulling").ExpectAbsent("canary")
	m.Agentbox("image", "pull", m.Image).OK()
	m.Agentbox("image", "list", "--json").Run().ExpectStdoutContains(m.Image, `"engine": "docker"`)
	if m.Exists("~/ran-on-the-host") {
		t.Error("the host ran a helper from the workspace")
	}
}

func BenchmarkImages(b *testing.B) {
	m := rig.New(b)
	m.UseDocker()
	docker := func() { m.Command("docker", "run", "--rm", "--network", "none", rig.DebianImage, "true").OK() }
	for _, flags := range []string{"", "--runtime crun", "--runtime runc"} {
		b.Run(cmp.Or(strings.TrimPrefix(flags, "--runtime "), "built-in"), func(b *testing.B) {
			args := strings.Fields(flags + " --engine native --image " + rig.DebianImage + " true")
			figure := rig.Figure{Name: strings.TrimSpace("run true in a stored image " + flags), Peer: "docker run", Target: 1}
			rig.Compare(b, figure, func() { m.Box(args...).OK() }, docker)
		})
	}
}
