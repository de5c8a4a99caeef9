package integration

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"agentbox/integration/mockmodel"
	"agentbox/integration/rig"
)

const devConfig = ".devcontainer/devcontainer.json"

// devMachine has Docker to build with, whichever engine runs the result.
func devMachine(t testing.TB, options ...rig.Option) *rig.Machine {
	m := rig.New(t, options...)
	m.UseDocker()
	return m
}

// writeDev writes a file in which BASE stands for the smallest image with a shell.
func writeDev(m *rig.Machine, name, content string) {
	m.Write(name, strings.ReplaceAll(content, "BASE", rig.BusyboxImage))
}

func devSh(m *rig.Machine, script string, flags ...string) *rig.Cmd {
	args := append([]string{"run", "--engine", string(m.Engine), "--image", "devcontainer"}, flags...)
	return m.Agentbox(append(args, "--", "sh", "-c", script)...)
}

type devReading struct {
	Configuration any
	Dropped       []struct{ Origin, Setting, Value string }
}

func readDev(t testing.TB, cmd *rig.Cmd) (reading devReading) {
	t.Helper()
	rig.Check(t, json.Unmarshal([]byte(cmd.OK()), &reading))
	return reading
}

func (r devReading) expectDropped(t testing.TB, drops ...string) {
	t.Helper()
	var all strings.Builder
	for _, drop := range r.Dropped {
		fmt.Fprintf(&all, "%s: %s %s\n", drop.Origin, drop.Setting, drop.Value)
	}
	for _, drop := range drops {
		if !strings.Contains(all.String(), drop) {
			t.Errorf("%q is not among what was dropped:\n%s", drop, &all)
		}
	}
}

func TestDevcontainerReadMatchesTheReferenceOnRealFiles(t *testing.T) {
	t.Parallel()
	corpus := filepath.Join(rig.Repository(), "..", "shared", "devcontainer-corpus")
	files, _ := filepath.Glob(filepath.Join(corpus, "*.json"))
	if len(files) == 0 {
		t.Skipf("there is no corpus of real files at %s", corpus) //nolint:forbidigo // it is not ours to distribute, so CI lacks it
	}
	m := rig.New(t)
	for _, file := range files {
		content, err := os.ReadFile(file)
		rig.Check(t, err)
		expected, err := os.ReadFile(filepath.Join(corpus, "expected", filepath.Base(file)))
		rig.Check(t, err)
		var want any
		rig.Check(t, json.Unmarshal([]byte(strings.NewReplacer("/tmp/ws/project", m.Project, "/home/dev", m.Home).Replace(string(expected))), &want))
		m.Write(devConfig, string(content))
		result := m.Command("env", "-i", "HOME="+m.Home, "PATH=/usr/bin:/bin", rig.Binary(), "devcontainer", "read", "--json").Run()
		var got devReading
		if json.Unmarshal([]byte(result.Stdout), &got) != nil || !reflect.DeepEqual(got.Configuration, want) {
			t.Errorf("%s:\n got %v\nwant %v\n%s", filepath.Base(file), got.Configuration, want, result.Stderr)
		}
		// The corpus has no Dockerfiles or Compose files, and nothing else may stand in the way.
		if result.Stderr != "" && !strings.Contains(result.Stderr, "no such file") && !strings.Contains(result.Stderr, "outside the workspace") {
			t.Errorf("%s: %s", filepath.Base(file), result.Stderr)
		}
	}
}

// userDockerfile is laid out like the common images: a named user with rc files, tools in a shared folder, and a label.
const userDockerfile = `FROM BASE
ARG GREETING
RUN echo 'vscode:x:1000:1000::/home/vscode:/bin/sh' >>/etc/passwd && echo 'tools:x:999:vscode' >>/etc/group \
 && mkdir -p /home/vscode/bin /opt/tools/bin /opt/locked /workspaces/project/node_modules && echo 0 >/workspaces/project/node_modules/built \
 && echo "$GREETING" >/opt/locked/greeting \
 && printf '#!/bin/sh\necho from-home\n' >/home/vscode/bin/home-tool && printf '#!/bin/sh\necho from-image\n' >/opt/tools/bin/image-tool \
 && chmod +x /home/vscode/bin/* /opt/tools/bin/* \
 && echo 'echo noise; echo x >>~/probes; export PATH=/home/vscode/bin:/bin FROM_RC=rc' >/home/vscode/.profile \
 && chown -R 1000:1000 /home/vscode && chmod 700 /home/vscode && chgrp -R 999 /opt/tools && chmod -R g+w /opt/tools
ENV PATH=/opt/tools/bin:$PATH FROM_IMAGE='$im\\a"ge'
VOLUME /home/vscode /workspaces/project/node_modules
LABEL devcontainer.metadata='[{"remoteUser":"vscode","capAdd":["SYS_PTRACE"],"containerEnv":{"A":"label","B":"label"},"onCreateCommand":"echo label >>order"}]'
`

// eachEngine runs test on both engines, with a caller each.
func eachEngine(t *testing.T, onDocker, onNative rig.Caller, test func(*testing.T, *rig.Machine)) {
	t.Parallel()
	for engine, caller := range map[rig.Engine]rig.Caller{rig.Docker: onDocker, rig.Native: onNative} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			test(t, devMachine(t, engine, caller))
		})
	}
}

func TestDevcontainerKeepsItsUserToolsAndCreateTimeResults(t *testing.T) {
	eachEngine(t, rig.User, rig.Root, func(t *testing.T, m *rig.Machine) {
		writeDev(m, ".devcontainer/Dockerfile", userDockerfile)
		m.Write(devConfig, "\ufeff"+strings.ReplaceAll(`{ // as an editor on Windows saves it
			"build": {"dockerfile": "Dockerfile", "args": {"GREETING": "hello ${localWorkspaceFolderBasename}"}},
			"containerEnv": {"B": "config"},
			"remoteEnv": {"PATH_THEN": "${containerEnv:PATH}", "WHERE": "${containerWorkspaceFolder}"},
			"mounts": ["source=cache,target=/cache,type=volume", {"type": "volume", "target": "${containerWorkspaceFolder}/out/bin"}],
			"onCreateCommand": ["sh", "-c", "echo array-${containerEnv:B} >>order"],
			"updateContentCommand": {
				"left": "touch /tmp/left; until [ -e /tmp/right ]; do sleep 0.05; done",
				"right": ["sh", "-c", "touch /tmp/right; until [ -e /tmp/left ]; do sleep 0.05; done"],
			},
			"postCreateCommand": "home-tool >>order; echo 1 >/opt/tools/made; echo 2 >/cache/made; echo 3 >node_modules/made; touch out/bin/made; echo 'export LATE=4' >>~/.profile",
			"postStartCommand": "echo start >>order",
			"postAttachCommand": "touch /tmp/attached; sleep 1000",
		}`, "\n", "\r\n"))
		const script = `until [ -e /tmp/attached ]; do sleep 0.05; done
			echo $(id -un) $(home-tool) $(image-tool) $(cat /opt/locked/greeting) $A $B $FROM_RC $FROM_IMAGE $WHERE ${PATH_THEN%%:*}
			echo $(cat node_modules/built /opt/tools/made /cache/made $WHERE/node_modules/made) $LATE probes=$(wc -l <~/probes)
			touch /opt/locked/x 2>/dev/null || echo locked; grep CapBnd /proc/self/status`
		const want = `vscode from-home from-image hello project label config rc $im\\a"ge /workspaces/project /opt/tools/bin` + "\n" +
			"0 1 2 3 4 probes=2\nlocked\nCapBnd:\t0000000000000000\n"
		devSh(m, script).Run().ExpectStatus(0).ExpectStdoutLines(want).ExpectStderr("dropped capAdd SYS_PTRACE (from the label of")
		if m.Engine == rig.Native {
			delete(m.Env, "DOCKER_HOST")
		}
		devSh(m, script).Run().ExpectStatus(0).ExpectStdoutLines(want).ExpectStderr("dropped settings: 1").ExpectAbsent("building")
		if order := m.Read("order"); order != "label\narray-config\nfrom-home\nstart\nstart\n" {
			t.Errorf("the commands ran as %q", order)
		}
		if m.Exists("node_modules") || m.Exists("out") || m.Owner("order") != m.Caller {
			t.Error("the volume reached the host, or a file is not the caller's")
		}
	})
}

func TestDevcontainerDropsWhatWouldWeakenTheBox(t *testing.T) {
	t.Parallel()
	m := devMachine(t, rig.Docker)
	m.Env["TOKEN"], m.Env["GIVEN"] = "canary-variable", "given-value"
	outside := filepath.Dir(m.Write(m.Dir+"/outside/file", "canary-outside"))
	m.Symlink(outside, "way-out")
	m.Write(".env", "KEY=canary-env\n")
	m.Write("secrets/key", "canary-hidden")
	m.Write("ignored", "canary-ignored")
	m.Write("shared/note", "shared-note")
	m.Write(".dockerignore", "ignored\n")
	m.Write(".gitignore", ".env\nsecrets\n")
	writeDev(m, "Dockerfile", "FROM BASE\nARG T\nCOPY . /copy\nRUN echo $T >/copy/arg\n")
	m.Write(devConfig, `{
		"build": {"dockerfile": "../Dockerfile", "args": {"T": "${localEnv:TOKEN}"}, "options": ["--network=host"]},
		"initializeCommand": "touch initialized",
		"privileged": true, "capAdd": ["SYS_ADMIN"], "securityOpt": ["seccomp=unconfined"],
		"runArgs": ["--network", "host", "--pid=host", "-e", "TOKEN", "--env-file", ".env", "-v", "`+outside+`:/by-flag"],
		"mounts": [
			"source=`+outside+`,target=/outside,type=bind", "source=${localWorkspaceFolder}/way-out,target=/linked,type=bind",
			"source=/run/docker-test.sock,target=/var/run/docker.sock,type=bind", "target=/run/agentbox/bin,type=volume",
			"source=${localWorkspaceFolder}/shared,target=/shared,type=bind", "source=${localWorkspaceFolder}/secrets,target=/secrets,type=bind"
		],
		"containerEnv": {"LEAK": "${localEnv:TOKEN}", "PASSED": "<${localEnv:GIVEN}>", "HOME": "/elsewhere"},
		"workspaceMount": "source=${localWorkspaceFolder},target=/work,type=bind", "workspaceFolder": "/work"
	}`)
	m.InitGit()
	devSh(m, "cat /copy/secrets/key /secrets/key").Run().ExpectStdoutLines("canary-hiddencanary-hidden") // nothing hides it yet
	result := devSh(m, `env; grep -E 'CapBnd|NoNewPrivs|Seccomp:' /proc/self/status; echo net=$(ls /sys/class/net); ls -A /copy
		cat /copy/arg /copy/.env /copy/secrets/key /copy/ignored /copy/README.md /work/.env /work/secrets/key /secrets/key
		cat /outside/file /linked/file /by-flag/file /shared/note; test -e /var/run/docker.sock || echo no-socket
		test -e /copy/.git || echo no-git; echo 'RUN more' >>/work/Dockerfile`, "--hide", "secrets", "--env", "GIVEN").Run()
	result.ExpectAbsent("canary")
	for _, want := range []string{
		"CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2", "net=lo\n", "shared-note", "no-socket", "no-git",
		"PASSED=<given-value>", "HOME=" + m.Home, "README.md",
	} {
		if !strings.Contains(result.Stdout, want) {
			t.Errorf("the box lacks %q:\n%s\n%s", want, result.Stdout, result.Stderr)
		}
	}
	if m.Exists("initialized") || strings.Contains(m.Read("Dockerfile"), "more") {
		t.Error("initializeCommand ran on the host, or the box changed what the next run builds")
	}
	m.Sh("grep -r given-value ~/.local/state").Run().ExpectStatus(1)
	m.Agentbox("devcontainer", "read", "--json").Run().ExpectStdoutLines(`      "LEAK": "",`).ExpectAbsent("canary")
	readDev(t, m.Agentbox("devcontainer", "read", "--json")).expectDropped(t,
		devConfig+": initializeCommand", "privileged true", "capAdd SYS_ADMIN", "securityOpt seccomp=unconfined", "runArgs --network host",
		"runArgs --pid=host", "runArgs TOKEN", "containerEnv ${localEnv:TOKEN}", "build.options", "target=/outside", "target=/linked", "docker.sock",
		"volume at /run/agentbox/bin")
}

func TestDevcontainerIsAutomaticOnlyWhileTrusted(t *testing.T) {
	t.Parallel()
	m := devMachine(t)
	m.Write(devConfig, `{"dockerFile": "../env/Dockerfile", "context": "..", "postCreateCommand": "test -e .env || touch .env"}`)
	const dockerfile = "FROM BASE\nCOPY setup /\n"
	writeDev(m, "env/Dockerfile", dockerfile)
	m.Write("setup", "one")
	run := func(then string) rig.Result {
		return m.Agentbox("run", "--", "sh", "-c", `echo "[$(cat /setup)]"; `+then).Run()
	}
	run("").ExpectStdoutLines("[]\n").ExpectStderr("this project has a dev container")
	m.Write("~/.config/agentbox/config.yaml", "image: devcontainer\n")
	run("").ExpectRefusal("you have not trusted")
	m.Remove("~/.config/agentbox/config.yaml")

	m.Agentbox("trust", "--yes").Run().ExpectStdoutLines("  new      env/Dockerfile", "  new      in the build's context: setup")
	run("echo two >setup").ExpectStdoutLines("[one]\n").ExpectStderr("docker engine, devcontainer image")
	// What the box wrote starts no build, and no build takes it on trust.
	m.Agentbox("verify").Run().ExpectStatus(0).ExpectAbsent("building")
	m.Agentbox("devcontainer", "reset").OK()
	run("").ExpectRefusal("not trusted this version of .env, setup").ExpectAbsent("COPY")
	writeDev(m, "env/Dockerfile", dockerfile+"\n")
	run("").ExpectRefusal("env/Dockerfile").ExpectAbsent("building the")
	m.Agentbox("trust", "--yes").OK()
	run("").ExpectStdoutLines("[two]\n")
	m.Agentbox("trust", "--revoke").OK()
	run("").ExpectStdoutLines("[]\n")
}

func TestADevcontainerOfPulledImagesNeedsNoDaemon(t *testing.T) {
	t.Parallel()
	rig.EachCaller(t, func(t *testing.T, m *rig.Machine) {
		r := newImageRegistry(t)
		m.Host("registry.test").HTTPS(r)
		r.push("1", testImage{
			Layers: [][]byte{imageLayer(
				"etc/passwd=vscode:x:1000:1000::/home/vscode:/bin/sh\n", "home/vscode/", "home/vscode/.profile=export FROM_RC=rc\n",
				"go/", "go/.git/seed=seed\n", "app/old=", "opt/locked=",
			)},
			Spoil: func(config *oci.Image, _ *oci.Manifest) {
				config.Config.Labels = map[string]string{"devcontainer.metadata": `{"remoteUser": "vscode", "privileged": true}`}
			},
		})
		m.Write("note", "note\n")
		m.Write(devConfig, `{"dockerComposeFile": "compose.yaml", "service": "app", "workspaceFolder": "/app", "postCreateCommand": "echo once >>/go/log"}`)
		m.Write(".devcontainer/compose.yaml", `
services:
  app: {image: `+appImage+`, volumes: ["..:/app", "..:/go/src/app", "..:/home/vscode/app"]}
  web: {image: `+appImage+`, command: httpd -f -p 8080 -h /go, expose: [8080], user: vscode, volumes: ["../note:/run/agentbox/bin/sh"]}`)
		run := m.Agentbox("run", "--image", "devcontainer", "--", "sh", "-c", `echo $(id -un) $FROM_RC $FROM_IMAGE $(wget -qO- http://web:8080/.git/seed) \
			$(cat /go/log /app/note /go/src/app/note /home/vscode/app/note); touch /opt/x || echo locked`)
		const want = "vscode rc yes seed once note note note\nlocked\n"
		run.Run().ExpectStdoutLines(want).ExpectStderr("native engine", "dropped privileged true (from the label of "+appImage, "dropped mounts bind at /run/agentbox/bin/sh")
		run.Run().ExpectStdoutLines(want).ExpectAbsent("pulling", "building")
		m.Agentbox("prune").OK()
		expectStored(t, m, "names", 4)
		m.Sh("mv project gone && agentbox prune").In("~/").OK()
		m.Mkdir(m.Project)
		expectStored(t, m, "names", 1)
	})
}

// Codex's build is static, so the smallest image will do.
func TestAnAgentWorksInADevcontainer(t *testing.T) {
	t.Parallel()
	m := devMachine(t)
	model := withModel(t, m, "api.openai.com", mockmodel.Step{Shell: "echo $TOOL $(cat ~/created) >result"})
	m.Env["OPENAI_API_KEY"] = modelKey
	writeDev(m, devConfig, `{"image": "BASE", "remoteEnv": {"TOOL": "theirs", "OPENAI_API_KEY": "${localEnv:OPENAI_API_KEY}"}, "postCreateCommand": "echo created >~/created"}`)
	m.InitGit()
	m.Agentbox("run", "--engine", "native", "--image", "devcontainer", "--agent", "codex", "--bypass", "-p", "go").Run().ExpectStatus(0).ExpectAbsent(modelKey)
	expectOnlyCredential(t, model, modelKey)
	if got := m.Read("result"); got != "theirs created\n" {
		t.Errorf("the agent's command wrote %q", got)
	}
}

func TestDevcontainerSaysWhyALifecycleCommandFailed(t *testing.T) {
	t.Parallel()
	m := devMachine(t)
	mirror := m.Host("mirror.test").HTTP(rig.Text("package"))
	writeDev(m, devConfig, `{"image": "BASE", "onCreateCommand": "echo once >>log",
		"updateContentCommand": "wget -qO fetched http://mirror.test/", "postCreateCommand": "sudo apt-get install make", "postStartCommand": "touch /etc/x"}`)
	const script = "touch started"
	devSh(m, script).Run().ExpectRefusal("updateContentCommand").ExpectStderr("`--allow mirror.test`")
	if mirror.Contacts() != 0 {
		t.Error("the command got past the gateway")
	}
	devSh(m, script, "--allow", "mirror.test", "-q").Run().ExpectRefusal("needs sudo or root").ExpectStderr("skip: [postCreateCommand]")
	m.Write(".agentbox.local.yaml", "devcontainer: {skip: [postCreateCommand]}\n")
	devSh(m, script).Run().ExpectRefusal("write where a box may not")
	if m.Exists("started") {
		t.Error("the command started after a failure")
	}
	m.Write(".agentbox.local.yaml", "devcontainer: {skip: [postCreateCommand, postStartCommand]}\n")
	devSh(m, script).OK()
	devSh(m, "cat log", "--copy", "--allow", "mirror.test").Run().ExpectStdoutLines("once\nonce\n")
	devSh(m, script).OK()
	if m.Read("log") != "once\n" || m.Read("fetched") != "package" {
		t.Errorf("log %q, fetched %q", m.Read("log"), m.Read("fetched"))
	}
	m.Agentbox("devcontainer", "reset").OK()
	devSh(m, "cat log", "--allow", "mirror.test").Run().ExpectStdoutLines("once\nonce\n")
}

func TestDevcontainerIsBuiltAndCreatedOnceByParallelRuns(t *testing.T) {
	t.Parallel()
	m := devMachine(t)
	writeDev(m, devConfig, `{"image": "BASE", "postCreateCommand": "echo once >>~/log"}`)
	var runs []*rig.Process
	for range 3 {
		runs = append(runs, devSh(m, `echo "[$(cat ~/log)]"`).Start())
	}
	builds := 0
	for _, run := range runs {
		builds += strings.Count(run.Wait().ExpectStatus(0).ExpectStdoutLines("[once]").Stderr, "building the dev container")
	}
	if builds != 1 {
		t.Errorf("it was built %d times", builds)
	}
	m.Write("~/once.yaml", "keepHome: false\n")
	devSh(m, "echo more >>~/log", "--profile", m.Path("~/once.yaml")).OK()
	devSh(m, `echo "[$(cat ~/log)]"`, "--profile", m.Path("~/once.yaml")).Run().ExpectStdoutLines("[once]")
}

func TestDevcontainerForwardsItsPortsToLoopback(t *testing.T) {
	t.Parallel()
	m := devMachine(t)
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	defer busy.Close()
	const forwarded, mapped = "17301", "17302" // below the ephemeral range, in the suite's own network
	writeDev(m, devConfig, fmt.Sprintf(`{"image": "BASE", "forwardPorts": [%s, %d], "appPort": "0.0.0.0:%s:%[1]s", "postStartCommand": "httpd -f -p %[1]s",
		"waitFor": "postCreateCommand"}`,
		forwarded, busy.Addr().(*net.TCPAddr).Port, mapped))
	m.Write("index.html", "served")
	run := devSh(m, "echo ready; read line").Start()
	run.Stdout.WaitFor("ready")
	for _, port := range []string{forwarded, mapped} {
		m.Command("curl", "-sS", "http://127.0.0.1:"+port).Run().ExpectStdoutLines("served")
		m.Command("curl", "-sS", "http://"+rig.MachineAddress+":"+port).Run().ExpectStatus(7)
	}
	run.Send("\n")
	run.Wait().ExpectStatus(0).ExpectStderr("ports in use and not forwarded", "postStartCommand goes on")
}

func TestAnInterruptedDevcontainerBuildLeavesNothing(t *testing.T) {
	t.Parallel()
	m := devMachine(t, rig.Docker)
	m.Write(devConfig, `{"build": {"dockerfile": "Dockerfile"}}`)
	writeDev(m, ".devcontainer/Dockerfile", "FROM BASE\nRUN echo under$((1+1))way && sleep 987\n")
	run := devSh(m, "true").Start()
	run.Stderr.WaitFor("under2way")
	run.Signal(syscall.SIGINT)
	run.Wait().ExpectRefusal("interrupted")
	rig.WaitUntil(t, "the build to end", func() bool { return len(rig.Running("sleep 987")) == 0 })
	if left := m.Sh("ls ~/.local/state/agentbox/projects/*/devcontainer/builds").OK(); left != "" {
		t.Errorf("it left the build %s", left)
	}
	writeDev(m, ".devcontainer/Dockerfile", "FROM BASE\n")
	m.Agentbox("run", "--image", "devcontainer", "--dry-run").Run().ExpectStatus(0).ExpectStderr("not built yet").ExpectAbsent("building")
	// Without the docker command, the daemon's own builder does.
	devSh(m, "echo ran").Env("PATH=/nowhere").Run().ExpectStatus(0).ExpectStdoutLines("ran")
}

func TestADockerfileThatNeedsBuildKitGetsItOrIsRefused(t *testing.T) {
	t.Parallel()
	m := devMachine(t, rig.Docker)
	m.Write(devConfig, `{"build": {"dockerfile": "Dockerfile"}}`)
	m.Write(".devcontainer/note", "mounted")
	writeDev(m, ".devcontainer/Dockerfile", "FROM BASE\nRUN --mount=type=bind,target=/context cp /context/note /\nCOPY . /copy\n")
	m.Sh("cd .devcontainer; touch .wh.note; chmod 600 .wh.note; ln -s /etc/passwd link").OK()
	devSh(m, "cat /note").Env("PATH=/nowhere").Run().ExpectRefusal("no docker command", "buildx plugin")
	// Debian's client has BuildKit built in, and off by default. The suite's daemon has no network to give a step.
	m.Write(m.Dir+"/bin/docker", "#!/bin/sh\nexec /usr/bin/docker \"$@\" --network=none")
	devSh(m, "cat /note; stat -c %a /copy /copy/.wh.note; readlink /copy/link; echo [$(ls -A /copy)]").Env("PATH=" + m.Dir + "/bin").Run().ExpectStatus(0).
		ExpectStdoutLines("mounted755\n600\n/etc/passwd\n[.wh.note Dockerfile devcontainer.json link note]")
}

func TestNoSecretOfTheCallersIsABuildArgument(t *testing.T) {
	t.Parallel()
	m := devMachine(t, rig.Docker)
	m.Env["TOKEN"], m.Env["HTTPS_PROXY"] = "canary-token", "http://me:canary-password@proxy.test:3128"
	m.Write(m.Dir+"/bin/docker", "#!/bin/sh\necho \"$@\" >>~/argv; exec /usr/bin/docker \"$@\"")
	m.Write("~/.config/agentbox/config.yaml", "env: [TOKEN, VERSION=7]\n")
	m.Write(devConfig, `{"build": {"dockerfile": "Dockerfile", "args": {"T": "a ${localEnv:TOKEN}", "V": "${localEnv:VERSION}"}}}`)
	writeDev(m, ".devcontainer/Dockerfile", "FROM BASE\nARG T=default\nARG V\nARG HTTPS_PROXY\nRUN echo $T $V $HTTPS_PROXY >/built\n")
	devSh(m, "cat /built").Env("PATH="+m.Dir+"/bin").Run().ExpectStdoutLines("default 7 http://proxy.test:3128\n").
		ExpectStderr("dropped build.args T", "without its login").ExpectAbsent("canary")
	m.Sh(`cat ~/argv; docker history --no-trunc $(grep -o -m 1 'tag=[^ ]*' ~/argv | cut -c 5-)`).Run().
		ExpectStdoutContains("--build-arg=V=7", "HTTPS_PROXY=http://proxy.test:3128 T=default V=7").ExpectAbsent("canary")
}

func BenchmarkDevcontainer(b *testing.B) {
	for engine, target := range map[rig.Engine]float64{rig.Docker: 0.25, rig.Native: 0.05} {
		b.Run(string(engine), func(b *testing.B) {
			m := devMachine(b, engine)
			m.UseTools()
			m.Write(devConfig, `{"image": "`+rig.DebianImage+`", "remoteUser": "node", "updateRemoteUserUID": false}`)
			m.InitGit()
			ours := func() { m.Agentbox("run", "--engine", string(engine), "--image", "devcontainer", "--", "true").OK() }
			round := 0
			peer := func() {
				round++ // a new label makes a new container, as ours is; removing it is not timed
				label := fmt.Sprintf("--id-label=%s=%d", engine, round)
				m.Command("devcontainer", "up", "--workspace-folder", ".", label).OK()
				m.Command("devcontainer", "exec", "--workspace-folder", ".", label, "true").OK()
			}
			rig.Compare(b, rig.Figure{Name: "dev container on " + string(engine), Peer: "devcontainer up + exec", Target: target, Rounds: 9}, ours, peer)
		})
	}
}

func TestExecWorksWhileDevcontainerStarts(t *testing.T) {
	t.Parallel()
	m := devMachine(t)
	writeDev(m, devConfig, `{"image": "BASE", "remoteEnv": {"STAGE": "set"}, "postCreateCommand": "touch started; until [ -e resume ]; do sleep 0.05; done"}`)
	run := devSh(m, "echo ready; cat").Start()
	rig.WaitUntil(t, "postCreateCommand", func() bool { return m.Exists("started") })
	m.Agentbox("exec", "--", "sh", "-c", "echo $STAGE; touch resume").Run().ExpectStatus(0).ExpectStdoutLines("set")
	run.Stdout.WaitFor("ready")
	run.Stdin.Close()
	run.Wait().ExpectStatus(0)
}
