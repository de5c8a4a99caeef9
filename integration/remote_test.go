package integration

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"agentbox/integration/rig"
)

// remotes are the ways to make a box on copies of the caller's files.
var remotes = map[string]func(*testing.T) *rig.Machine{
	"docker-remote": func(t *testing.T) *rig.Machine { return onRemoteDocker(t, rig.Root) },
	"kubernetes": func(t *testing.T) *rig.Machine {
		m := rig.New(t)
		m.UseCluster(rig.Enforcing)
		return m
	},
}

// onRemoteDocker has a daemon with an empty folder where the project is.
func onRemoteDocker(t *testing.T, caller rig.Caller) *rig.Machine {
	m := rig.New(t, rig.Docker, caller)
	m.HideFromDocker(m.Dir)
	return m
}

// containersOf lists the containers of the machine's last run.
func containersOf(m *rig.Machine) []string {
	return strings.Fields(m.Command("docker", "ps", "--all", "--format", "{{.Names}}", "--filter", "label=agentbox.run="+newestRun(m)).OK())
}

func newestRun(m *rig.Machine) string {
	return m.Sh("ls ~/.local/state/agentbox/runs | tail -n 1").OK()
}

// awaitLines is a command that waits in a box until each file has the line "host".
func awaitLines(files ...string) string {
	return "for f in " + strings.Join(files, " ") + `; do until grep -qsx host "$f"; do sleep 0.05; done; done`
}

func waitForContent(t *testing.T, m *rig.Machine, name, expected string) {
	t.Helper()
	rig.WaitUntil(t, name+" to arrive", func() bool { return m.Exists(name) && m.Read(name) == expected })
}

func TestRemoteEditsCrossBothWaysAndOutliveTheMachine(t *testing.T) {
	t.Parallel()
	for name, newMachine := range remotes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			for _, name := range []string{"edited", "removed", "untouched", "~/docs/page"} {
				m.Write(name, "old\n")
			}
			m.InitGit()
			p := m.BoxSh(`echo up; `+awaitLines("edited", "added/file", "~/docs/page")+`; echo "secret: [$(cat .env.local)]"
				echo box >>edited; rm removed; mkdir made; seq 300000 >made/large; echo planted >.envrc; read x
				git add edited removed made; git commit -qm "From the box"; echo uncommitted >work; sleep 999`, "--readable", m.Path("~/docs")).Start()
			p.Stdout.WaitFor("up")
			m.Write(".env.local", "canary")
			for _, name := range []string{"edited", "added/file", "~/docs/page"} {
				m.Write(name, "host\n")
			}
			p.Stdout.WaitFor("secret: []")
			waitForContent(t, m, "edited", "host\nbox\n")
			waitForContent(t, m, "made/large", m.Sh("seq 300000").OK()+"\n")
			rig.WaitUntil(t, "the removal to arrive", func() bool { return !m.Exists("removed") })
			p.Send("\n")
			waitForContent(t, m, "work", "uncommitted\n")
			rig.WaitUntil(t, "the commit to arrive", func() bool { return m.Git("log", "-1", "--format=%s") == "From the box" })

			if m.Engine == rig.Kubernetes {
				m.Command("kubectl", "delete", "pod", "agentbox-"+newestRun(m), "--force", "--grace-period=0").OK()
			} else {
				m.Command("docker", "rm", "--force", "--volumes", "agentbox-"+newestRun(m)+"-depot").OK()
			}
			p.Wait().ExpectStatus(125)
			m.Sh("cat untouched work .env.local; echo; git log -1 --format=%s; git fsck --strict; git status --short --untracked-files=no").Run().ExpectStatus(0).
				ExpectStdoutLines("old", "uncommitted", "canary", "From the box").ExpectAbsent("edited", "removed", "made/large")
			if m.Exists(".envrc") {
				t.Error("the protected file has reached the project")
			}
			m.Agentbox("undo").OK()
			if m.Read("removed") != "old\n" || m.Exists("work") || m.Read("added/file") != "host\n" {
				t.Error("undo has not reverted exactly the box's changes")
			}
		})
	}
}

func TestRemoteDockerBringsWorkBackThroughTheChecks(t *testing.T) {
	t.Parallel()
	m := onRemoteDocker(t, rig.User)
	for _, name := range []string{"edited", "removed", "both", "host-only", "directory/file", ".vscode/tasks.json"} {
		m.Write(name, "old\n")
	}
	m.InitGit()
	m.Write(".env", "canary-env")
	m.Write("secrets/key", "canary-key")
	m.Write("~/outside/file", "old\n")
	config := m.Read(".git/config")
	if seen := m.Command("docker", "run", "--rm", "--network=none", "-v", m.Project+":/p", rig.BusyboxImage, "ls", "-A", "/p").OK(); seen != "" {
		t.Fatalf("the daemon sees the project: %s", seen)
	}

	p := m.BoxSh(`echo up; `+awaitLines("host-only")+`; echo new >edited; git rm -q removed; git switch -qc work; git commit -qm "From the box" edited removed
		rm -r directory; ln -s ~/outside directory; printf x >'odd`+"\xff"+`'; chmod 4755 edited; echo kept >~/in-home
		echo planted | tee .git/hooks/post-checkout .vscode/tasks.json .envrc >/dev/null; git config core.pager planted
		rm -f .env; echo planted >.env; chmod u+w secrets; echo planted >secrets/key; echo planted-all; read x`, "--bypass", "--hide", "secrets").Start()
	p.Stdout.WaitFor("up")
	names := containersOf(m)
	if len(names) != 2 {
		t.Fatalf("the run has the containers %q", names)
	}
	container := "agentbox-" + newestRun(m)
	m.Command("docker", "exec", container+"-depot", "sh", "-c", `grep -rhs -e canary-env -e canary-key -e '^# project' /.agentbox-*/files/[0-9]*`).Run().
		ExpectStdoutLines("# project").ExpectAbsent("canary")
	// Both sides edit one file while nothing can cross.
	m.Command("docker", "pause", container+"-depot").OK()
	m.Command("docker", "exec", container, "sh", "-c", "echo box >"+m.Path("both")).OK()
	m.Write("both", "host\n")
	m.Sh("until grep -qx host ~/.local/state/agentbox/replicas/*/tree/both; do sleep 0.05; done").OK()
	m.Command("docker", "unpause", container+"-depot").OK()
	m.Write("host-only", "host\n")
	m.Git("commit", "-qm", "Meanwhile", "host-only")
	p.Stdout.WaitFor("planted-all")
	p.Send("\n")
	p.Wait().ExpectStatus(0).ExpectStderr("copied in", "held")

	for name, expected := range map[string]string{
		"edited": "new\n", "odd\xff": "x", "both": "host\n", "host-only": "host\n", "~/outside/file": "old\n",
		".env": "canary-env", "secrets/key": "canary-key", ".vscode/tasks.json": "old\n", ".git/config": config,
	} {
		if actual := m.Read(name); actual != expected {
			t.Errorf("%q has %q, not %q", name, actual, expected)
		}
	}
	if m.Exists("removed") || m.Exists(".envrc") || m.Exists(".git/hooks/post-checkout") || len(containersOf(m)) > 0 {
		t.Error("something is left that should have gone")
	}
	m.Sh(`stat -c %a edited; readlink directory; git log --format=%s work main`).Run().ExpectStdoutLines("755\n"+m.Path("~/outside"), "From the box", "Meanwhile").ExpectAbsent("4755")
	m.Sh("cat ~/.local/state/agentbox/runs/*/held/*[0-9]").Run().ExpectStdoutLines("box")
	m.Agentbox("undo").OK()
	if m.Read("edited") != "old\n" || m.Read("directory/file") != "old\n" {
		t.Error("the run cannot be undone")
	}
	m.BoxSh("cat ~/in-home").Run().ExpectStdoutLines("kept")
}

// Here the daemon finds every path, and would start the box without a word.
func TestRemoteDockerNeverStartsOnAnEmptyDirectory(t *testing.T) {
	t.Parallel()
	for caller, socket := range map[rig.Caller]string{rig.User: "~/docker.sock", rig.Root: "~/docker.sock", rig.Nameless: "~/.docker/desktop/docker.sock"} {
		m := rig.New(t, rig.Docker, caller)
		m.Box("true").OK()
		m.HideFromDocker(m.Sh("echo ~/.local/state/agentbox/replicas/*/tree").OK())
		m.Write("file", "from the caller")
		m.Env["DOCKER_HOST"] = "unix://" + m.Symlink(strings.TrimPrefix(rig.DockerHost(), "unix://"), socket)
		m.Box("cat", "file").Run().ExpectStdoutLines("from the caller").ExpectStderr("copied in")
	}
}

func TestRemoteWorkWaitsForRoomAndGoesToTheProjectsOwner(t *testing.T) {
	t.Parallel()
	m := onRemoteDocker(t, rig.Root)
	replicas := m.Mkdir("~/.local/state/agentbox/replicas")
	m.Sh("chown 4242:4242 . && mount -t tmpfs -o size=1m tmpfs " + replicas + " && head -c 800k /dev/zero >" + replicas + "/ballast").OK()
	p := m.BoxSh("echo first >a; head -c 500k /dev/zero >work; echo last >z").Start()
	p.Stderr.WaitFor("make room")
	m.Remove(replicas + "/ballast")
	p.Wait().ExpectStatus(0)
	if len(m.Read("work")) != 500<<10 || m.Sh("cat a z; ls -A").OK() != "first\nlast\na\nwork\nz" {
		t.Error("the work has not come back whole")
	}
	if m.Owner("work") != rig.User {
		t.Error("root has kept a file in someone else's project")
	}
}

func TestRemoteWorkIsKeptUntilItCanBeWritten(t *testing.T) {
	t.Parallel()
	m := onRemoteDocker(t, rig.Root)
	p := m.BoxSh("echo saved >work; echo saved >~/in-home; echo up; read x").Start()
	p.Stdout.WaitFor("up")
	home := m.Sh("echo ~/.local/state/agentbox/projects/*/home*").OK()
	m.Sh("mount --bind " + home + " " + home + " && mount -o remount,bind,ro " + home).OK()
	p.Send("\n")
	p.Wait().ExpectStatus(125).ExpectStderr("still on its machine", "read-only file system")
	m.Agentbox("prune", "--days", "0", "--yes").Run().ExpectStderr("still on its machine")
	if left := containersOf(m); len(left) != 1 {
		t.Fatalf("the run has the containers %q, expected its depot", left)
	}
	m.Sh("umount " + home).OK()
	m.Agentbox("report").Run()
	if left := containersOf(m); len(left) > 0 || m.Read("work") != "saved\n" || m.Read(home+"/in-home") != "saved\n" {
		t.Errorf("the work has not arrived, or %q are left", left)
	}
}

func TestRemoteWorkOutlivesATimeoutAndAKilledLauncher(t *testing.T) {
	t.Parallel()
	for name, machine := range remotes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := machine(t)
			m.InitGit()
			m.BoxSh(`trap 'echo late >late; git add late; git commit -qm Late' TERM; sleep 999 & wait`, "--timeout", "2s").Run().ExpectStatus(124)
			if m.Read("late") != "late\n" || m.Git("log", "-1", "--format=%s") != "Late" {
				t.Error("the work has not come back after the timeout")
			}

			p := m.BoxSh(`echo saved >work; git add work; git commit -qm "From the box"; echo planted >.envrc; echo up; sleep 999`, "--bypass", "--report", "../report.json").Start()
			p.Stdout.WaitFor("up")
			p.Signal(syscall.SIGKILL)
			rig.WaitUntil(t, "the report", func() bool { return m.Exists("../report.json") })
			var report struct{ Outcome, Error string }
			rig.Check(t, json.Unmarshal([]byte(m.Read("../report.json")), &report))
			if report.Outcome != "failed" || m.Read("work") != "saved\n" || m.Git("log", "-1", "--format=%s") != "From the box" || m.Exists(".envrc") {
				t.Errorf("the work has not come back through the checks: %+v", report)
			}
			if m.Engine == rig.Kubernetes {
				expectNoPods(t, m)
			} else if left := containersOf(m); len(left) > 0 {
				t.Errorf("%q are left", left)
			}
		})
	}
}

// The command ignores the daemon's TERM, so the depot is killed with the work in it.
func TestRemoteWorkOutlivesADaemonThatRestarts(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	start := ownDaemon(t, m)
	stop := start()
	m.HideStateFromDocker()
	m.Write("untouched", "old\n")
	m.Command("docker", "import", "--change", "ENV PATH=/bin", rig.Cache("images", "busybox.tar"), "busybox:own").OK()
	p := m.Agentbox("run", "--engine", "docker", "--image", "busybox:own", "sh", "-c", "trap '' TERM; echo saved >work; echo up; sleep 999").Start()
	p.Stdout.WaitFor("up")
	m.Write("untouched", "mine\n")
	stop()
	start()
	p.Wait().ExpectStatus(125).ExpectStderr("copied in").ExpectAbsent("not all come back")
	if m.Read("work") != "saved\n" || m.Read("untouched") != "mine\n" {
		t.Error("work is lost")
	}
	rig.WaitUntil(t, "the containers to go", func() bool { return len(containersOf(m)) == 0 })
}

func TestHiddenFilesThatGitHoldsDoNotLeaveTheMachine(t *testing.T) {
	t.Parallel()
	for _, machine := range remotes {
		m := machine(t)
		m.Write("secrets/key", "first")
		m.InitGit()
		m.Sh(`git rm -qr --cached secrets; git commit -qm Untrack; echo second >secrets/key
			echo one >stashed.pem; git stash -qu -- stashed.pem; echo two >stashed.pem
			echo three >staged.pem; git add staged.pem; git reset -q; echo four >unknown.pem`).OK()
		m.Box("--hide", "secrets", "--hide", "*.pem", "true").Run().ExpectRefusal("hidden secrets/key, staged.pem, stashed.pem, and")
		m.Box("--hide", "unknown.pem", "git", "show", "HEAD~:secrets/key").Run().ExpectStatus(0).ExpectStdoutLines("first")
		m.Sh(`mkdir api; echo five >api/.env; git stash -qu -- api; git stash drop -q; rm -r secrets
			git init -q vendor; cd vendor; echo six >.env.local; git add .; git commit -qm Add; git rm -q .env.local`).OK()
		m.Box("--hide", "secrets", "true").Run().ExpectRefusal("hidden api/.env, secrets/key, vendor/.env.local, and")
	}
}

func TestRemoteDockerOverSSHWithACopyAndNoShell(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Docker)
	key := filepath.Join(m.Mkdir("~/.ssh"), "id_ed25519")
	m.Sh("ssh-keygen -qt ed25519 -N '' -f " + key).OK()
	config := m.Write(m.Dir+"/sshd_config", "StrictModes no\nHostKey "+key+"\nAuthorizedKeysFile "+key+".pub\nSetEnv DOCKER_HOST="+rig.DockerHost()+"\n")
	m.Write("~/.ssh/config", "StrictHostKeyChecking no\nLogLevel error\nHost builder\nProxyCommand "+rig.Program(t, "/usr/sbin/sshd")+" -if "+config+"\nRemoteCommand tmux\nRequestTTY force\nPermitLocalCommand yes\nLocalCommand echo connected\nHost down\nProxyCommand false\n")
	m.Write("file", "copied\n")

	m.Env["DOCKER_HOST"] = "ssh://down"
	m.Box("true").Run().ExpectRefusal("ssh://down", "ssh: ")
	m.Env["DOCKER_HOST"] = "ssh://dev@builder"
	m.BoxSh("echo more >>file", "--copy").Run().ExpectStatus(0).ExpectStderr("copied in")
	copied := newestRun(m)
	m.Image = rig.ScratchImage
	if m.Box("cat", "file").OK() != "copied" {
		t.Error("a run on a copy has changed the project")
	}
	m.Agentbox("apply", copied).OK()
	if m.Read("file") != "copied\nmore\n" {
		t.Error("the copy's change cannot be applied")
	}
}
