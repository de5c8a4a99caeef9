package integration

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"agentbox/integration/rig"
	"agentbox/launcher/plan"
)

func TestDryRunPrintsThePlanAndNoSecret(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Env["TOKEN"] = "canary-one"
	m.Write(".agentbox.yaml", "limits: {timeout: 1h}\n")
	result := m.Box("--dry-run", "--env", "TOKEN", "--env", "OTHER=canary-two", "touch", "ran").Run().ExpectStatus(0).ExpectAbsent("canary")
	var p plan.Plan
	rig.Check(t, json.Unmarshal([]byte(result.Stdout), &p))
	if p.Engine != "native" || p.Image != "host" || p.Workspace != m.Project || p.User.UID != int(m.Caller) || p.Limits.Timeout != time.Hour {
		t.Errorf("wrong Plan: %s on %s in %s as %v, %+v", p.Image, p.Engine, p.Workspace, p.User, p.Limits)
	}
	if m.Exists("ran") || m.Exists("~/.local") {
		t.Error("a dry run changed something")
	}
}

func TestBadInputNeverStartsTheCommand(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	ran := filepath.Join(m.Project, "ran")
	run := func(flags ...string) *rig.Cmd { return m.Box(append(flags, "touch", ran)...) }
	m.Symlink(m.Mkdir("~/.ssh"), "link")

	run().In("~/").Run().ExpectRefusal("home directory")
	run().In("/").Run().ExpectRefusal("root directory")
	run("--writable", "missing").Run().ExpectRefusal("missing")
	run("--readable", "link").Run().ExpectRefusal("link")
	run("--engine", "nope").Run().ExpectRefusal("nope")
	run("--engine", "docker").Run().ExpectRefusal("not installed or not running")
	run("--engine", "host", "--network", "off").Run().ExpectRefusal("cannot enforce")
	run("--engine", "host", "--profile", "strict", "--image", "debian", "--runtime", "runc").Run().ExpectRefusal("--image, --runtime, a narrower allowlist")
	run("--readable", "/dev/pts").Run().ExpectRefusal("terminals")
	m.Agentbox("rnu").Run().ExpectStatus(125).ExpectStderr("did you mean `agentbox run`").ExpectAbsent(`\t`)
	m.Sh(`unshare --user --map-root-user sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; agentbox run --engine native touch ran'`).
		Run().ExpectRefusal("user namespaces are turned off")

	m.UseDocker()
	run("--image", "absent.test/image:1").Run().ExpectRefusal("cannot pull the image", "absent.test/image:1")
	m.Groups = nil
	run("--engine", "docker").Run().ExpectRefusal("permission", "denied")
	if m.Exists("ran") {
		t.Error("the command ran")
	}
}

func TestExitStatuses(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		m.Write("data", "")
		m.BoxSh("exit 42").Run().ExpectStatus(42)
		m.Box("./data").Run().ExpectStatus(126)
		m.BoxSh(`trap 'echo saved >work; exit' TERM; while :; do sleep 0.05; done`, "--timeout", "2s").Run().ExpectStatus(124).ExpectStderr("timeout")
		if m.Read("work") != "saved\n" {
			t.Error("the command had no time to tidy up")
		}
	})
}

func TestProjectsOfOneNameHaveHomesOfTheirOwn(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.BoxSh("echo kept >~/note").OK()
	m.BoxSh("cat ~/note").Run().ExpectStdoutLines("kept")
	m.BoxSh("cat ~/note").In(m.Mkdir("~/elsewhere/project")).Run().ExpectFailure().ExpectAbsent("kept")
}

func TestLinksPlantedInTheHomeWidenNothing(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, m *rig.Machine) {
		m.Write("~/notes/shared/page", "page")
		outside := m.Mkdir("~/outside")
		m.BoxSh("ln -s " + outside + " ~/notes").OK()
		m.BoxSh("cat ~/notes/shared/page", "--readable", m.Path("~/notes/shared")).Run().ExpectStdoutLines("page")
		if m.Exists("~/outside/shared") {
			t.Error("a mount point was made through the box's link")
		}
	})
}

func TestRootsBoxIsUnprivilegedOnTheHost(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Root)
	m.Write("/etc/fonts/root-only", "canary")
	m.Sh("chmod 600 /etc/fonts/root-only; cat /etc/fonts/root-only").Run().ExpectStdoutLines("canary")
	m.BoxSh("ls /etc/fonts; cat /etc/fonts/root-only").Run().ExpectStdoutLines("root-only").ExpectFailure().ExpectAbsent("canary")
}

func TestCallerWithNoPasswdEntry(t *testing.T) {
	t.Parallel()
	for _, engine := range []rig.Engine{rig.Native, rig.Docker} {
		m := rig.New(t, rig.Nameless, engine)
		m.BoxSh("id -un && touch new ~/new").Run().ExpectStatus(0)
		if m.Owner("new") != rig.Nameless {
			t.Errorf("%s: the new file is not the caller's", engine)
		}
	}
}

func TestToolchainsComeWithoutTheirCredentials(t *testing.T) {
	t.Parallel()
	rig.EachCaller(t, func(t *testing.T, m *rig.Machine) {
		m.Write("~/.cargo/bin/rustup", "#!/bin/sh\ncat $RUSTUP_HOME/version\n")
		m.Symlink("rustup", "~/.cargo/bin/cargo")
		m.Write("~/.rustup/version", "cargo-works\n")
		m.Write("~/.cargo/credentials.toml", "canary")
		m.Write("~/.pyenv/shims/python", "#!/bin/sh\nexec ~/.pyenv/versions/3/bin/python\n")
		m.Write("~/.pyenv/versions/3/bin/python", "#!/bin/sh\necho python-works\n")
		m.Write("~/.nvm/v22/lib/node_modules/tool/cli", "#!/bin/sh\necho node-tool-works\n")
		m.Symlink("../lib/node_modules/tool/cli", "~/.nvm/v22/bin/tool")
		m.Write("~/.nvm/v22/etc/npmrc", "canary")
		m.Symlink(m.Write("~/.local/share/app/1.0", "#!/bin/sh\necho app-works\n"), "~/.local/bin/app")
		m.Write("~/.local/share/keyrings/login", "canary")
		m.Symlink(m.Write("~/.ssh/id_test", "canary"), "~/.local/bin/key")
		m.Symlink(m.Path("~/.ssh"), "node_modules/.bin")
		for _, dir := range []string{"~/.cargo/bin", "~/.pyenv/shims", "~/.nvm/v22/bin", "~/.local/bin", "node_modules/.bin", "~/"} {
			m.Env["PATH"] = m.Path(dir) + ":" + m.Env["PATH"]
		}
		m.BoxSh("cargo; python; tool; app; grep -Rh canary ~ .; touch ~/.cargo/bin/planted").Run().
			ExpectStdoutLines("cargo-works\npython-works\nnode-tool-works\napp-works\n").ExpectAbsent("canary").ExpectFailure()
	})
}

func TestRealToolchainsWorkInTheHostImage(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Root)
	m.Env["PATH"] += ":" + os.Getenv("PATH")
	m.Write("hello.c", `int puts(const char *); int main() { puts("c-works"); }`)
	m.Write("go/sum.go", "package sum\nconst Four = 2 + 2\n") // a program would have the box compile Go's runtime first
	m.Write("Cargo.toml", "[package]\nname = 'hello'\nversion = '0.1.0'\n")
	m.Write("src/main.rs", `fn main() { println!("rust-works"); }`)
	for _, program := range []string{"go", "node", "python3", "cc", "cargo"} {
		rig.Program(t, program)
	}
	m.BoxSh(`go build go/sum.go && echo go-works; node -p '"node-works"'; python3 -c 'print("python-works")'; cc hello.c && ./a.out; cargo run -q`).Run().
		ExpectStdoutLines("go-works\nnode-works\npython-works\nc-works\nrust-works\n")
}

func TestAnyImageWorksWithEitherBuild(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Root, rig.Docker)
	rig.Program(t, "cc")
	withCgo := filepath.Join(m.Dir, "cgo", "agentbox")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", withCgo, "./cmd/agentbox")
	build.Dir, build.Env = rig.Repository(), append(os.Environ(), "CGO_ENABLED=1")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for _, binary := range []string{rig.Binary(), withCgo} {
		m.Command(binary, "run", "--image", rig.ScratchImage, "id", "-u").Run().ExpectStdoutLines("65521")
		m.Command(binary, "run", "--image", rig.MuslImage, "sh", "-c", "hello && agentbox boundary").Run().ExpectStatus(0)
		m.Command(binary, "run", "agentbox", "boundary").Run().ExpectStatus(0)
	}

	// The stand-in for node needs no shell, and so loses no variable to one.
	m.Sh("mkdir bin; echo 'int main(void) { return 7; }' | cc -static -x c -o bin/node -").OK()
	m.Command(withCgo, "run", "--image", rig.ScratchImage, "--env", "PATH="+m.Path("bin"), "node").Run().ExpectStatus(7)
	m.Command(withCgo, "run", "--image", rig.DebianImage, "env", "-u", "NODE_EXTRA_CA_CERTS", "odd-name=kept", "node", "-p", `process.env["odd-name"] + process.env.NODE_EXTRA_CA_CERTS`).
		Run().ExpectStdoutLines("kept/etc/ssl/certs/node/extra.pem")

	// A loader complains of a library that it tries to preload and cannot.
	r := newImageRegistry(t)
	r.push("1", testImage{
		Layers: [][]byte{imageLayer("etc/ld.so.preload=/by-file.so")},
		Spoil: func(image *oci.Image, _ *oci.Manifest) {
			image.Config.Env = append(image.Config.Env, "LD_PRELOAD=/by-variable.so")
		},
	})
	image := "127.0.0.1:" + loopbackServer(t, r) + "/app:1"
	for _, engine := range []string{"docker", "native"} {
		m.Command(withCgo, "run", "--engine", engine, "--image", image, "agentbox", "--help").Run().ExpectStatus(0).ExpectAbsent("preloaded")
	}
	m.Command(withCgo, "run", "--image", image, "env", "LD_PRELOAD=/x.so", "agentbox", "--help").Run().ExpectStderr("preloaded")
}

func TestDefaultImageIsBuiltOnce(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.UseDocker()
	tools := m.Sh("agentbox run --engine docker sh -c 'git --version && node -v && python3 -V && rg -V && jq -V && curl -V'")
	tools.Run().ExpectStatus(0).ExpectStderr("default image")
	tools.Run().ExpectStatus(0).ExpectAbsent("building")
}

func TestDockerContextIsHonoured(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Docker)
	rig.Program(t, "docker")
	delete(m.Env, "DOCKER_HOST")
	m.Command("docker", "context", "create", "work", "--docker", "host="+rig.DockerHost()).OK()
	m.Box("true").Run().ExpectRefusal("not running")
	m.Box("true").Env("DOCKER_CONTEXT=work").OK()
	m.Command("docker", "context", "use", "work").OK()
	m.Box("true").OK()
	m.Box("true").Env("DOCKER_CONTEXT=gone").Run().ExpectRefusal(`"gone"`)
}

func TestDockerKeepsNeitherVariablesNorContainers(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Docker)
	p := m.BoxSh(`echo "up $TOKEN"; read x`, "--env", "TOKEN=canary").Start()
	p.Stdout.WaitFor("up canary")
	containers := m.Command("docker", "ps", "-aq", "--filter", "volume="+m.Project)
	m.Command("docker", "inspect", containers.OK()).Run().ExpectStatus(0).ExpectAbsent("canary").
		ExpectStdoutContains("label=disable") // or SELinux would deny the mounts
	p.Send("\n")
	p.Wait().ExpectStatus(0)
	if left := containers.OK(); left != "" {
		t.Errorf("container %s was left", left)
	}
}

func TestHostEngineEndsWhatItStarted(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	daemon := uniqueSleep()
	m.BoxSh("(setsid "+daemon+" &); echo $HOME; exit 3", "--engine", "host").Run().ExpectStatus(3).ExpectStdoutLines(m.Home)
	if left := rig.Running(daemon); len(left) > 0 {
		t.Errorf("processes %v outlived the run", left)
	}
}

func BenchmarkRunTrue(b *testing.B) {
	for _, caller := range []rig.Caller{rig.User, rig.Root} {
		m := rig.New(b, caller)
		m.InitGit()
		m.UseTools()
		ours, srt := m.Box("--", "true"), m.Command("srt", "true")
		rig.Compare(b, rig.Figure{Name: "run true, native, " + caller.Name(), Peer: "srt", Target: 0.05},
			func() { ours.OK() }, func() { srt.OK() })

		m = rig.New(b, caller, rig.Docker)
		m.InitGit()
		ours, docker := m.Box("--", "true"), m.Command("docker", strings.Fields("run --rm --network none "+m.Image+" true")...)
		rig.Compare(b, rig.Figure{Name: "run true, docker, " + caller.Name(), Peer: "docker run", Target: 1.15},
			func() { ours.OK() }, func() { docker.OK() })
	}
}

// A start cannot beat the sum of these two: loading the program, and a bare sandbox made in C.
func BenchmarkFloorOfAStart(b *testing.B) {
	m := rig.New(b)
	m.UseTools()
	srt, version := m.Command("srt", "true"), m.Agentbox("--version")
	bare := m.Command(rig.Program(b, "bwrap"), strings.Fields("--unshare-all --ro-bind / / --proc /proc --dev /dev true")...)
	rig.Compare(b, rig.Figure{Name: "floor: --version, then bare bubblewrap", Peer: "srt", Target: 0.05},
		func() { version.OK(); bare.OK() }, func() { srt.OK() })
}
