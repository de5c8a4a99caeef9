package integration

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"agentbox/integration/rig"
	"agentbox/launcher/boundary"
)

// expectVerdict checks `agentbox boundary --json`. An empty reason wants a boundary.
func expectVerdict(t *testing.T, cmd *rig.Cmd, kind boundary.Kind, reason string) boundary.Verdict {
	t.Helper()
	result := cmd.Run()
	var v boundary.Verdict
	if err := json.Unmarshal([]byte(result.Stdout), &v); err != nil {
		t.Fatalf("%v\n%s", err, result)
	}
	if v.Kind != kind || v.Recognised != (reason == "") || v.Recognised != (result.Status == 0) || result.Status > 1 ||
		!strings.Contains(strings.Join(v.Reasons, "\n"), reason) {
		t.Fatalf("want kind %s and reason %q, got status %d and\n%s", kind, reason, result.Status, v)
	}
	return v
}

// dummySocket listens at a path of the machine's, and answers nobody.
func dummySocket(t *testing.T, m *rig.Machine, dir, name string) string {
	t.Helper()
	path := m.Mkdir(dir) + "/" + name
	listener, err := net.Listen("unix", path)
	rig.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	rig.Check(t, os.Chmod(path, 0o777))
	return path
}

// dockerRun is `agentbox ARGS` in a container of the user's own making.
func dockerRun(m *rig.Machine, flags string, args ...string) *rig.Cmd {
	line := "run --rm --network none -v " + rig.Binary() + ":/bin/agentbox:ro " + flags + " " + rig.DebianImage + " agentbox"
	if strings.Contains(flags, "--network") {
		line = strings.Replace(line, "--network none", "", 1)
	}
	return m.Command("docker", append(strings.Fields(line), args...)...)
}

// rootFolder unpacks a root file system that can run agentbox.
func rootFolder(m *rig.Machine) string {
	root := m.Mkdir(m.Dir + "/rootfs")
	m.Sh(`cd ` + root + ` && tar xf ` + rig.Cache("images", "busybox.tar") + ` && mkdir -p proc dev sys && cp ` + rig.Binary() + ` bin/ &&
		{ ldd bin/agentbox | grep -o '/[^ ]*' | xargs -r cp -L --parents -t .; }`).OK()
	return root
}

func TestHostIsNoBoundaryWhateverItClaims(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Root)
	claims := []string{"IS_SANDBOX=1", "container=docker", "CI=true", "GITHUB_ACTIONS=true", "RUNNER_ENVIRONMENT=github-hosted", "KUBERNETES_SERVICE_HOST=x"}
	script := `mount -t tmpfs none /run && mkdir /run/agentbox && touch /run/.containerenv && agentbox boundary --json`
	v := expectVerdict(t, m.Command("unshare", "-m", "sh", "-c", script).Env(claims...), boundary.Host, "bare host")
	if !v.Root || v.Egress != boundary.EgressLocal {
		t.Errorf("got\n%s", v)
	}
	// A mount over / changes the table, and nothing that the process sees.
	expectVerdict(t, m.Sh(`unshare -mnpf --mount-proc sh -c 'mount -t tmpfs none / && agentbox boundary --json'`), boundary.Host, "bare host")
	m.Agentbox("boundary").Run().ExpectStatus(1).ExpectStdoutContains("not a boundary", "bare host")
}

func TestEgressIsReadFromRoutes(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Root)
	const link = "ip link add out type veth peer name in; ip link set out up; ip link set in up; "
	for setUp, want := range map[string]boundary.Egress{
		"ip link set lo up":                        boundary.EgressNone,
		link + "ip route add 192.0.2.0/24 dev out": boundary.EgressLocal,
		link + "ip route add default dev out":      boundary.EgressOpen,
		link + "ip -6 route add default dev out":   boundary.EgressOpen,
	} {
		if v := expectVerdict(t, m.Command("unshare", "-n", "sh", "-ec", setUp+"; agentbox boundary --json"), boundary.Host, "bare host"); v.Egress != want {
			t.Errorf("%s: got %s, want %s", setUp, v.Egress, want)
		}
	}
}

func TestOnlyRootDeclaresAVirtualMachine(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Root)
	if m.Sh("grep -qw hypervisor /proc/cpuinfo").Run().Status != 0 || m.Sh("grep -q 4294967295 /proc/self/uid_map").Run().Status != 0 {
		m.Write("/etc/agentbox/managed.yaml", "boundary: virtual-machine\n")
		expectVerdict(t, m.Agentbox("boundary", "--json"), boundary.Host, "bare host")
		return
	}
	policy := m.Write("/etc/agentbox/managed.yaml", "boundary: virtual-machine\n")
	expectVerdict(t, m.Agentbox("boundary", "--json"), boundary.DeclaredMachine, "")
	m.Command("chown", "4242", policy).OK()
	expectVerdict(t, m.Agentbox("boundary", "--json"), boundary.Host, "bare host")
	// In a user namespace, the user's own file looks like root's.
	expectVerdict(t, m.Sh("setpriv --reuid 4242 --regid 4242 --clear-groups unshare -r agentbox boundary --json"), boundary.Host, "bare host")
}

func TestDockerContainers(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.UseDocker()
	m.Mkdir("~/.ssh")
	socket := dummySocket(t, m, m.Dir+"/engine", "docker.sock")
	disk := m.Dir + "/disk" // Its number is reserved for experiments, so no driver answers.
	rig.Check(t, exec.Command("mknod", disk, "b", "60", "0").Run())
	for flags, reason := range map[string]string{
		"-u 1000 -v " + m.Project + ":/work":                          "",
		"--read-only --cap-drop ALL":                                  "",
		"--privileged -u 1000 --security-opt no-new-privileges":       "privileged",
		"--cap-add SYS_ADMIN -u 1000":                                 "CAP_SYS_ADMIN",
		"--security-opt systempaths=unconfined":                       "writable /proc/sys",
		"--device " + disk + ":/dev/disk0":                            "disk /dev/disk0",
		"--pid host":                                                  "PID namespace",
		"--network host":                                              "network namespace",
		"-v " + socket + ":/anything":                                 "socket at /anything",
		"-v " + m.Dir + "/engine:/engine":                             "socket at /engine/docker.sock",
		"--mount type=bind,src=/,dst=/host,ro,bind-nonrecursive=true": "host's root at /host",
		"-v " + m.Home + ":/h":                                        "home directory",
	} {
		v := expectVerdict(t, dockerRun(m, flags, "boundary", "--json"), boundary.Docker, reason)
		if v.Root == strings.Contains(flags, "-u 1000") {
			t.Errorf("%s: root is %v", flags, v.Root)
		}
	}
}

func TestMountedSocketIsFoundUnderAnyName(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.UseDocker()
	daemonSocket := dummySocket(t, m, m.Dir+"/daemon", "api")
	rig.Check(t, os.Chown(dummySocket(t, m, m.Project, "server.sock"), int(m.Caller), int(m.Caller)))
	for flags, reason := range map[string]string{
		"-v " + daemonSocket + ":/opt/x.sock": "socket at /opt/x.sock",
		"-v " + m.Dir + "/daemon:/opt/x:ro":   "socket at /opt/x/api",
		"-v " + m.Project + ":/work":          "",
	} {
		expectVerdict(t, dockerRun(m, "-u 1000 "+flags, "boundary", "--json"), boundary.Docker, reason)
	}
	dockerRun(m, "-u 1000 -e HOME=/tmp -w /srv -v "+daemonSocket+":/opt/x.sock", "run", "--engine", "host", "--bypass", "true").Run().ExpectRefusal("socket at /opt/x.sock")
}

func TestPodmanContainers(t *testing.T) {
	t.Parallel()
	rig.Program(t, "podman")
	m := rig.New(t, rig.Root)
	podman := "unshare -m podman --root " + m.Dir + "/store --runroot " + m.Dir + "/run --tmpdir " + m.Dir + "/tmp --storage-driver vfs --runtime runc --cgroup-manager cgroupfs " +
		"--events-backend none run --rm --network none --ulimit nofile=1024:1024 --ulimit nproc=1024:1024 "
	command := " --rootfs " + rootFolder(m) + " /bin/agentbox boundary --json"
	expectVerdict(t, m.Sh(podman+command), boundary.Podman, "")
	expectVerdict(t, m.Sh(podman+"--privileged"+command), boundary.Podman, "privileged")
}

func TestBubblewrapSandboxes(t *testing.T) {
	t.Parallel()
	rig.Program(t, "bwrap")
	m := rig.New(t)
	m.Mkdir("~/.ssh")
	const all, own = "--unshare-all", "--dev /dev --proc /proc --tmpfs /run"
	for flags, reason := range map[string]string{
		all + " --ro-bind / / " + own + " --bind $PWD $PWD":   "",
		all + " --ro-bind / / " + own + " --bind $HOME $HOME": "home directory",
		all + " --bind / / " + own:                            "the host's, and writable",
	} {
		expectVerdict(t, m.Sh("bwrap "+flags+" --ro-bind "+rig.Binary()+" /run/agentbox /run/agentbox boundary --json"), boundary.Bubblewrap, reason)
	}
}

func TestSandboxRuntimeIsABoundary(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.UseTools()
	m.Write("~/.srt-settings.json", `{"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`)
	expectVerdict(t, m.Command(rig.Tool(t, "srt"), "-c", "agentbox boundary --json"), boundary.Bubblewrap, "")
}

func TestGVisorIsABoundary(t *testing.T) {
	t.Parallel()
	rig.Program(t, "runsc")
	m := rig.New(t, rig.Root)
	m.Write(m.Dir+"/config.json", `{"ociVersion": "1.0.0", "root": {"path": "`+rootFolder(m)+`"},
		"process": {"user": {"uid": 1000}, "cwd": "/", "args": ["/bin/agentbox", "boundary", "--json"]},
		"linux": {"namespaces": [{"type": "pid"}, {"type": "mount"}, {"type": "network"}]}}`)
	expectVerdict(t, m.Sh("runsc --root state --network none --ignore-cgroups run boundary").In(m.Dir), boundary.GVisor, "")
}

func TestChrootIsNoBoundary(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Root)
	root := rootFolder(m)
	enter := rig.Program(t, "chroot") + " " + root + " /bin/agentbox boundary --json"
	m.Write(root+"/.dockerenv", "")
	expectVerdict(t, m.Sh(enter), boundary.Chroot, "/proc is not mounted")
	expectVerdict(t, m.Command("unshare", "-m", "sh", "-c", "mount -t proc proc "+root+"/proc && "+enter), boundary.Chroot, "only the view of files")
	expectVerdict(t, m.Command("unshare", "-m", "sh", "-c", "mount --bind "+root+" "+root+" && mount -t proc proc "+root+"/proc && "+enter), boundary.Chroot, "only the view of files")
}
