package integration

import (
	"os/exec"
	"testing"

	"agentbox/integration/rig"
)

// variants are the ways to make a box beyond the two engines as they come. Each has one caller, for time's sake.
var variants = map[string]func(*testing.T) *rig.Machine{
	"native-image": func(t *testing.T) *rig.Machine { return onNativeImage(t, rig.User) },
	"runc":         func(t *testing.T) *rig.Machine { return underRuntime(t, "runc", rig.Root) },
	"crun":         func(t *testing.T) *rig.Machine { return underRuntime(t, "crun", rig.User) },

	string(rig.Podman):         func(t *testing.T) *rig.Machine { return onDaemon(t, rig.Podman) },
	string(rig.RootlessPodman): func(t *testing.T) *rig.Machine { return onDaemon(t, rig.RootlessPodman) },
	string(rig.RootlessDocker): func(t *testing.T) *rig.Machine { return onDaemon(t, rig.RootlessDocker) },
}

func eachVariant(t *testing.T, test func(*testing.T, *rig.Machine)) {
	for name, machine := range variants {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, machine(t))
		})
	}
}

func underRuntime(t *testing.T, runtime string, caller rig.Caller) *rig.Machine {
	rig.Program(t, runtime)
	m := rig.New(t, caller)
	m.Env["PATH"] += ":/usr/sbin"
	m.Flags = []string{"--runtime", runtime}
	return m
}

func onDaemon(t *testing.T, daemon rig.Daemon) *rig.Machine {
	m := rig.New(t)
	m.UseDaemon(daemon)
	return m
}

// onNativeImage has the Debian image in its store, and no daemon.
func onNativeImage(t *testing.T, caller rig.Caller) *rig.Machine {
	m := rig.New(t, caller)
	m.UseDocker()
	m.Symlink(rig.SharedDir(t, "image-store-"+caller.Name(), caller), m.Mkdir("~/.cache/agentbox")+"/images")
	m.Flags = []string{"--engine", "native", "--image", rig.DebianImage}
	m.Box("true").OK()
	delete(m.Env, "DOCKER_HOST")
	return m
}

func TestEveryVariantPassesVerify(t *testing.T) {
	t.Parallel()
	eachVariant(t, func(_ *testing.T, m *rig.Machine) {
		m.Agentbox(append([]string{"verify"}, m.EngineFlags()...)...).OK()
	})
}

// Podman fills a new tmpfs with what it covers, unless it is told not to.
func TestEveryVariantHidesFoldersAndFiles(t *testing.T) {
	t.Parallel()
	eachVariant(t, func(_ *testing.T, m *rig.Machine) {
		m.Write("folder/secret", "canary")
		m.Write("file", "canary")
		m.Write("other", "shown")
		m.BoxSh("cat folder/secret file other", "--hide", "folder", "--hide", "file").Run().ExpectStdoutLines("shown").ExpectAbsent("canary")
	})
}

// Podman joins a mount's fields with commas and colons, and takes them apart again.
func TestPodmanIsGivenNoNameThatItWouldSplit(t *testing.T) {
	t.Parallel()
	m := onDaemon(t, rig.Podman)
	for _, name := range []string{"a,consistency=b", "folder:ro"} {
		m.Write(name+"/secret", "canary")
	}
	// Only a shared root has mounts for what is hidden in it.
	m.Box("--shared", ".", "--hide", "*=b/secret", "true").Run().ExpectRefusal("Podman cannot mount", "a,consistency=b")
	m.Box("--shared", ".", "--hide", "folder*", "true").Run().ExpectRefusal("Podman cannot mount", "folder:ro")
}

func TestPodmanShowsAMountInTheWorkspace(t *testing.T) {
	t.Parallel()
	m := onDaemon(t, rig.Podman)
	disk := m.Mkdir("disk")
	rig.Check(t, exec.Command("mount", "-t", "tmpfs", "tmpfs", disk).Run())
	t.Cleanup(func() { _ = exec.Command("umount", "--lazy", disk).Run() })
	m.Write("disk/file", "on another disk")
	m.Box("cat", "disk/file").Run().ExpectStdoutLines("on another disk")
}

func TestRuntimesRunImagesForTheOtherCaller(t *testing.T) {
	t.Parallel()
	for runtime, caller := range map[string]rig.Caller{"runc": rig.User, "crun": rig.Root} {
		m := underRuntime(t, runtime, caller)
		m.UseDocker()
		m.BoxSh("hello; touch new; id -un", "--engine", "native", "--image", rig.MuslImage).Run().ExpectStdoutLines("hello from musl\nagent\n")
		if m.Owner("new") != caller {
			t.Errorf("under %s, the box's file is not the caller's", runtime)
		}
	}
}

func TestUnderARuntimeLimitsAndLateHidingHold(t *testing.T) {
	t.Parallel()
	m := underRuntime(t, "runc", rig.Root)
	boxWith(m, "limits: {memory: 128MiB}", "head -c 1G /dev/zero | tail").Run().ExpectFailure().ExpectStderr("memory")

	m.Write("secret", "old")
	p := m.BoxSh(`echo up; read x; for i in $(seq 600); do test -s secret || exec echo hidden again; sleep 0.05; done; cat /proc/self/mountinfo`, "--hide", "secret").Start()
	p.Stdout.WaitFor("up")
	m.Write("secret", "replaced")
	p.Send("\n")
	p.Wait().ExpectStatus(0).ExpectStdoutLines("hidden again")
}

func TestARuntimeIsUsedOrRefused(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	const failing = "#!/bin/sh\necho this runtime is broken >&2; exit 1"
	m.Write("~/bin/outside", failing)
	m.Write("bin/inside", failing)
	m.Env["PATH"] += ":" + m.Path("bin") + ":" + m.Path("~/bin")
	m.Box("--runtime", "outside", "touch", "ran").Run().ExpectStatus(125).ExpectStderr("this runtime is broken")
	for _, runtime := range []string{"absent", "inside", m.Path("bin/inside")} {
		m.Box("--runtime", runtime, "touch", "ran").Run().ExpectRefusal("no OCI runtime")
	}
	m.Box("--runtime", "runsc", "touch", "ran").Run().ExpectRefusal("gVisor")
	if m.Exists("ran") {
		t.Error("the command ran without its runtime")
	}
}

// Podman's virtual machine on a Mac is a rootless Podman that no socket reaches.
func TestRootlessPodmanWithSocketMountsOff(t *testing.T) {
	t.Parallel()
	m := onDaemon(t, rig.RootlessPodman)
	m.Env["DOCKER_HOST"] = "tcp://" + forwardTo(t, m.Env["DOCKER_HOST"])
	m.BoxSh("cat >new; cat new; id -u").Feed("typed\n").ExpectStatus(0).ExpectStdoutLines("typed\n4242\n")
	if m.Owner("new") != m.Caller {
		t.Error("the box's file is not the caller's")
	}
}

func TestNoDescentStartsFromTheHostsRoot(t *testing.T) {
	t.Parallel()
	rig.New(t, rig.Root).Agentbox("__descend", "1000", "1000", "0", "/bin/true").Run().ExpectStatus(125).ExpectStderr("the host's root")
}

func TestPodmansExtrasStayOutOfTheBox(t *testing.T) {
	t.Parallel()
	m := onDaemon(t, rig.RootlessPodman)
	const look = "env; cat /run/secrets/*; mv /run/agentbox /run/moved || echo read-only"
	m.Command("docker", "run", "--rm", "--network", "none", m.Image, "sh", "-c", look).Run().ExpectStdoutContains("\ncanary-of-the-daemon")
	m.BoxSh(look).Run().ExpectStdoutLines("read-only").ExpectAbsent("canary")
}
