package integration

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"agentbox/integration/rig"
)

// featureRegistry is an OCI registry on loopback. It also serves any other path that it is given.
type featureRegistry struct {
	host  string
	paths sync.Map
}

func newFeatureRegistry(t *testing.T) *featureRegistry {
	r := &featureRegistry{}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.host = strings.Replace(server.URL, "http://127.0.0.1", "localhost", 1)
	r.put("/v2/", nil)
	return r
}

func (r *featureRegistry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if handler, found := r.paths.Load(request.URL.Path); found {
		handler.(http.HandlerFunc)(w, request)
	} else {
		http.NotFound(w, request)
	}
}

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

func (r *featureRegistry) put(path string, content []byte) {
	r.paths.Store(path, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Docker-Content-Digest", digestOf(content))
		_, _ = w.Write(content)
	}))
}

// publish returns the Feature's reference, and the path of its archive.
func (r *featureRegistry) publish(id string, archive []byte) (reference, blob string) {
	manifest := fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",
		"config":{"mediaType":"application/vnd.devcontainers","digest":%q,"size":0},
		"layers":[{"mediaType":"application/vnd.devcontainers.layer.v1+tar","digest":%q,"size":%d}]}`, digestOf(nil), digestOf(archive), len(archive))
	repository := "/v2/team/features/" + id
	r.put(repository+"/manifests/1", manifest)
	r.put(repository+"/manifests/latest", manifest)
	r.put(repository+"/manifests/"+digestOf(manifest), manifest)
	blob = repository + "/blobs/" + digestOf(archive)
	r.put(blob, archive)
	return r.name(id) + ":1", blob
}

func (r *featureRegistry) name(id string) string { return r.host + "/team/features/" + id }

// installLogger notes everything that the specification tells a Feature.
func installLogger(id string) string {
	return "#!/bin/sh\necho " + id + ` "uid=$(id -u) version=$VERSION fast=$GO_FAST odd=$_RD_ONE extra=$EXTRA tool=$TOOL_HOME" \
		"$_REMOTE_USER $_REMOTE_USER_HOME $_CONTAINER_USER $_CONTAINER_USER_HOME" $(ls install.sh) >>/installed` + "\n"
}

func featureMetadata(id, more string) string {
	return fmt.Sprintf(`{"id": %q, "version": "1.2.3", %s "name": "n", // a comment
		"options": {"version": {"type": "string", "default": "latest"}, "go-fast": {"type": "boolean", "default": false}, "3rd.one": {"type": "string", "default": "x"}}}`, id, more)
}

// tarOf takes names and contents by turns.
func tarOf(files ...string) []byte {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for i := 0; i < len(files); i += 2 {
		_ = writer.WriteHeader(&tar.Header{Name: files[i], Mode: 0o644, Size: int64(len(files[i+1]))})
		_, _ = writer.Write([]byte(files[i+1]))
	}
	_ = writer.Close()
	return archive.Bytes()
}

func featureArchive(id, more string) []byte {
	return tarOf("./devcontainer-feature.json", featureMetadata(id, more), "./install.sh", installLogger(id))
}

func gzipOf(content []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(content)
	_ = writer.Close()
	return packed.Bytes()
}

func TestFeaturesInstallAsWithTheReferenceTool(t *testing.T) {
	t.Parallel()
	rig.Tool(t, "devcontainer")
	m := devMachine(t, rig.Docker)
	m.UseTools()
	m.Env["NODE_EXTRA_CA_CERTS"] = rig.CAFile
	registry := newFeatureRegistry(t)
	m.Host("files.test").HTTPS(registry)
	base, _ := registry.publish("base", featureArchive("base", `"containerEnv": {"TOOL_HOME": "/opt/my tool", "PATH": "${TOOL_HOME}/bin:${PATH}"},`))
	app, _ := registry.publish("app", featureArchive("app", `"dependsOn": {"`+base+`": {"version": "2"}}, "postCreateCommand": "echo app >>hooks",
		"privileged": true, "entrypoint": "/bin/true", "capAdd": ["SYS_PTRACE"],`))
	// It is fetched by the id that it used to have, and awaited by its new one.
	renamed := featureArchive("after", `"legacyIds": ["zlate"], "currentId": "after", "installsAfter": ["`+registry.name("app")+`"],`)
	registry.publish("after", renamed)
	after, _ := registry.publish("zlate", renamed)
	first, _ := registry.publish("zfirst", featureArchive("zfirst", ""))
	registry.put("/devcontainer-feature-packed.tgz", gzipOf(featureArchive("packed", `"installsAfter": ["`+registry.name("after")+`"],`)))
	m.Write(".devcontainer/local/devcontainer-feature.json", featureMetadata("local", ""))
	m.Write(".devcontainer/local/install.sh", "#!/bin/sh\n./helper\n")
	m.Write(".devcontainer/local/helper", installLogger("local"))
	m.Command("chmod", "-x", ".devcontainer/local/helper").OK()
	writeDev(m, ".devcontainer/Dockerfile", "FROM BASE\nRUN echo 'me:x:1000:1000::/home/me:/bin/sh' >>/etc/passwd && mkdir -p /home/me && chown 1000 /home/me\n")
	m.Write(devConfig, fmt.Sprintf(`{"build": {"dockerfile": "Dockerfile"}, "remoteUser": "me", "postCreateCommand": "echo user >>hooks",
		"overrideFeatureInstallOrder": [%q],
		"features": {%q: {}, %q: {"go-fast": true, "extra": "two words"}, %q: "9.9", %q: {}, "./local": {"3rd.one": "it's"},
			"https://files.test/devcontainer-feature-packed.tgz": {"version": 3}}}`, registry.name("zfirst"), after, app, base, first))

	const script = `cat /installed; echo "$TOOL_HOME" "${PATH#/run/agentbox/bin:}"`
	ours := devSh(m, script).Run().ExpectStatus(0).ExpectStderr("dropped privileged true (from Feature "+app, "dropped entrypoint")
	if hooks := m.Read("hooks"); hooks != "app\nuser\n" {
		t.Errorf("the hooks ran as %q", hooks)
	}
	readDev(t, m.Agentbox("devcontainer", "read", "--json")).expectDropped(t, "Feature "+app+": capAdd SYS_PTRACE")
	const lockfile = ".devcontainer/devcontainer-lock.json"
	m.Agentbox("devcontainer", "lock").OK()
	ourLock := m.Command("jq", "-S", ".", lockfile).OK()
	m.Remove(lockfile)

	m.Command("devcontainer", "build", "--workspace-folder", ".", "--image-name", "reference-features").OK()
	theirs := m.Command("docker", "run", "--rm", "--network", "none", "reference-features", "sh", "-c", script).OK()
	if strings.TrimSpace(ours.Stdout) != theirs || strings.Count(theirs, "uid=0") != 7 {
		t.Errorf("we installed\n%s\nand the reference tool\n%s", ours.Stdout, theirs)
	}
	if theirLock := m.Command("jq", "-S", ".", lockfile).OK(); ourLock != theirLock {
		t.Errorf("our lockfile is\n%s\nand the reference tool's\n%s", ourLock, theirLock)
	}
}

func TestBadFeaturesAreRefusedAndSpoilNothing(t *testing.T) {
	t.Parallel()
	m := devMachine(t, rig.Docker)
	registry := newFeatureRegistry(t)
	m.Host("files.test").HTTPS(registry)
	use := func(reference string) rig.Result {
		writeDev(m, devConfig, `{"image": "BASE", "features": {"`+reference+`": {"version": "$(touch /injected)"}}}`)
		return devSh(m, "cat /installed; test ! -e /injected").Run()
	}
	publish := func(id string, archive []byte) string {
		reference, _ := registry.publish(id, archive)
		return reference
	}

	publish("hen", featureArchive("hen", `"dependsOn": {"`+registry.name("egg")+`:1": {}},`))
	use(publish("egg", featureArchive("egg", `"dependsOn": {"`+registry.name("hen")+`:1": {}},`))).ExpectRefusal("wait for each other", "hen:1 -> ")
	use(publish("escape", tarOf("../../../../../../../../../.."+m.Dir+"/escaped", "x"))).ExpectRefusal("leads out")
	if m.Exists(m.Dir + "/escaped") {
		t.Error("an archive wrote outside its folder")
	}
	var bomb bytes.Buffer
	rig.Check(t, tar.NewWriter(&bomb).WriteHeader(&tar.Header{Name: "huge", Size: 1 << 40}))
	use(publish("bomb", gzipOf(bomb.Bytes()))).ExpectRefusal("more than the limit")
	use(publish("empty", tarOf("README", "x"))).ExpectRefusal("lacks devcontainer-feature.json")
	use(publish("fails", tarOf("devcontainer-feature.json", `{"id": "fails"}`, "install.sh", "#!/bin/sh\nexit 3\n"))).ExpectRefusal("fails:1 failed to install")
	use(publish("crlf", tarOf("devcontainer-feature.json", "{}", "install.sh", "#!/bin/sh\r\n"))).ExpectRefusal("Windows line endings")
	use("http://files.test/devcontainer-feature-a.tgz").ExpectRefusal("not https")
	use("../elsewhere").ExpectRefusal("is not in .devcontainer")

	archive := featureArchive("good", "")
	good, blob := registry.publish("good", archive)
	registry.put(blob, featureArchive("evil", ""))
	use(good).ExpectRefusal("wrong digest")
	registry.paths.Store(blob, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(len(archive)))
		_, _ = w.Write(archive[:100])
	}))
	use(good).ExpectRefusal("broke off")
	registry.put(blob, archive)

	// A lockfile is written through no link, outlasts a moved tag, and refuses a changed tarball.
	m.Symlink(m.Write("notes.json", "{}"), ".devcontainer/devcontainer-lock.json")
	m.Agentbox("devcontainer", "lock").OK()
	publish("good", featureArchive("moved", ""))
	use(good).ExpectStatus(0).ExpectStdoutContains("good uid=0 version=$(touch /injected)")
	const tarball = "https://files.test/devcontainer-feature-a.tgz"
	registry.put("/devcontainer-feature-a.tgz", archive)
	writeDev(m, devConfig, `{"image": "BASE", "features": {"`+tarball+`": {}}}`)
	m.Agentbox("devcontainer", "lock").OK()
	registry.put("/devcontainer-feature-a.tgz", featureArchive("evil", ""))
	use(tarball).ExpectRefusal("the lockfile has " + digestOf(archive))
	if m.Read("notes.json") != "{}" {
		t.Error("the lockfile was written through a link")
	}
	if builds := m.Sh("ls ~/.local/state/agentbox/projects/*/devcontainer/builds | wc -l").OK(); builds != "1" {
		t.Errorf("%s builds are kept", builds)
	}
}
