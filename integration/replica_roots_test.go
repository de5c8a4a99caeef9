package integration

import (
	"testing"

	"agentbox/integration/rig"
	"agentbox/launcher/record"
)

func TestReplicaReadableRootsInTheProjectAreReadOnly(t *testing.T) {
	t.Parallel()
	onTwoSetUps(t, func(t *testing.T, m *rig.Machine) {
		m.InitGit()
		m.Write("data/file", "old\n")
		m.Write(".env", "KEY=old\n")
		box := startGitShell(m, "--readable", "data", "--readable", ".env")
		box.do(`fails 'rm -rf data'; fails 'mv data moved'; fails 'touch data/new'; fails 'echo box >.env'; fails 'rm .env'; fails 'sed -i s/old/box/ .env'`)
		m.Sh("sed -i s/old/new/ data/file .env").OK()
		box.waitForOutput(t, "cat data/file .env", "new\nKEY=new")
		box.end().ExpectStatus(0)
		expectOnHost(t, m, "cat data/* .env", "new KEY=new")
		m.BoxSh("rm -rf data").OK()
		expectGone(t, m, "data")
	})
}

func TestReplicaWritesDoNotFollowHardLinksOutOfTheProject(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	m.Sh("mkdir ~/store node_modules; echo old | tee ~/store/a >~/store/b; ln ~/store/* node_modules").OK()
	const describe = "stat -c '%a %y' ~/store/*; cat ~/store/*"
	before := m.Sh(describe).OK()
	m.BoxSh("echo box >>node_modules/a; chmod 700 node_modules/b; touch node_modules/b", "--bypass").OK()
	expectOnHost(t, m, "cat node_modules/a; stat -c %a node_modules/b", "old box 700")
	expectSame(t, "the store", m.Sh(describe).OK(), before)
	m.Agentbox("undo").OK()
	expectOnHost(t, m, "cat node_modules/*", "old old")
	expectSame(t, "the store after undo", m.Sh(describe).OK(), before)
}

func TestReplicaSharedRootsCarrySocketsAndFIFOs(t *testing.T) {
	t.Parallel()
	onTwoSetUps(t, func(t *testing.T, m *rig.Machine) {
		m.Sh("mkdir run; mkfifo run/fifo").OK()
		server := m.Command("python3", "-c", `import socket
server = socket.socket(socket.AF_UNIX); server.bind("run/socket"); server.listen(); print("listening", flush=True)
server.accept()[0].sendall(b"from the socket")
print(open("run/fifo").read())`).Start()
		server.Stdout.WaitFor("listening")
		const client = `python3 -c 'import socket; s = socket.socket(socket.AF_UNIX); s.connect("run/socket"); print(s.recv(99).decode())' && echo from the FIFO >run/fifo`
		m.BoxSh(client).Run().ExpectFailure().ExpectAbsent("from the socket")
		m.BoxSh(client, "--shared", "run").Run().ExpectStatus(0).ExpectStdoutLines("from the socket").ExpectStderr("no undo for run")
		server.Wait().ExpectStdoutLines("from the FIFO")
		expectOnHost(t, m, "stat -c %F run/*", "fifo socket")
	})
}

func TestReplicaGrowthIsBoundedByTheDiskLimit(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	const profile, write = "limits: {disk: 1MiB}", "for i in $(seq 8); do head -c 400K /dev/urandom >part-$i; done"
	boxWith(m, profile, "head -c 400K /dev/urandom >small").OK()
	for _, script := range []string{write + "; sleep 600", write} {
		boxWith(m, profile, script, "--bypass").Run().ExpectFailure().ExpectStderr("limits.disk", "not delivered").ExpectAbsent("conflict")
		expectEnd(t, m, record.Limited, "disk")
		m.Sh("test $(cat part-* | wc -c) -le 1048576").OK()
		m.Agentbox("undo").OK()
		expectOnHost(t, m, "ls", "README.md small")
	}
	m.BoxSh(write).OK()
	expectOnHost(t, m, "cat part-* | wc -c", "3276800")
}

func TestReplicaOmitsAnIgnoredDirectoryAboveMaxCopySize(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	smallDisk(t, m, m.Project) // No file can be cloned from another file system.
	m.Write(".gitignore", "data/\ntarget/\n")
	m.InitGit()
	m.Sh("mkdir data target; head -c 200K /dev/urandom | tee data/set >target/object; echo " + canary + " >data/.env").OK()
	before := projectState(m)
	const profile = "workspace: {maxCopySize: 100KiB}"
	boxWith(m, profile, gitScript("wc -c <data/set; cat data/.env; fails 'rm data/set'; fails 'touch data/new'; echo box >target/object")).
		Run().ExpectStatus(0).ExpectStdoutLines("204800").ExpectStderr("data is read-only", "--shared data", "target is private").ExpectAbsent(canary)
	expectSame(t, "the project", projectState(m), before)
	expectOnHost(t, m, "find ~/.local/state/agentbox/replicas -size +100k", "")
	boxWith(m, profile, "rm data/set", "--shared", "data").OK()
	expectGone(t, m, "data/set")

	m.Sh("echo node_modules >>.gitignore; mkdir node_modules; head -c 200K /dev/urandom >node_modules/large").OK()
	boxWith(m, profile, "echo box >node_modules/installed").OK()
	expectFile(t, m, "node_modules/installed", "box\n")
}

func TestReplicaKeepsWhatTheBoxWritesWhereAMountWas(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.BoxSh("mv parent moved; mkdir -p parent/data; echo work >parent/data/new", "--shared", m.Mkdir("parent/data")).
		Run().ExpectStatus(0).ExpectStderr("not delivered", "parent/data")
	expectFile(t, m, string(lastReview(t, m).Held[0].Location)+"/new", "work\n")
}
