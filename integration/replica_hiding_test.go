package integration

import (
	"strings"
	"testing"

	"agentbox/integration/rig"
)

func TestReplicaNeverHasASecretThatTheHostSaves(t *testing.T) {
	t.Parallel()
	onTwoSetUps(t, func(t *testing.T, m *rig.Machine) {
		m.InitGit()
		m.Write(".env", "KEY="+canary+"\n")
		box := m.BoxSh("echo reading; until test -e finished; do grep -rhs --exclude-dir=.git KEY= .; done; cat finished", "--bypass").Start()
		box.Stdout.WaitFor("reading")
		m.Sh(`for i in $(seq 100); do sed -i s/$/x/ .env; cp .env saved; mv saved .env; rm -f .env.local; cat .env >.env.local; done; echo visible >finished`).OK()
		box.Wait().ExpectStatus(0).ExpectStdoutLines("visible").ExpectAbsent(canary)
		expectOnHost(t, m, "cat .env .env.local | grep -c "+canary, "2")
	})
}

func TestReplicaHidesCopiesOfASecretInFilesIndexAndStash(t *testing.T) {
	t.Parallel()
	const read = "(cat .env .env.backup; git show :.env; git diff --cached; git stash show -pu; git show stash^3:.env; git log --all -p) 2>/dev/null || true"
	for _, command := range []string{"cp .env .env.backup", "git add -A", "git stash -qu"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			m := gitMachine(t)
			m.Write(".env", "KEY="+canary+"\n")
			box := startGitShell(m, "--bypass")
			// Git's state crosses in order, so the tag arrives no sooner than the index and the stash.
			m.Sh(command + "; git tag marker").OK()
			m.Sh(strings.Replace(read, ".env ", "", 1)).Run().ExpectStdoutContains(canary)
			box.waitForOutput(t, "git tag", "marker")
			flushFiles(m)
			box.do(read)
			box.end().ExpectStatus(0).ExpectAbsent(canary)
			// The box can read git's objects by id, so content that git has stored is a finding.
			if report := m.Agentbox("report").OK(); strings.Contains(report, "git on the host stored") != strings.HasPrefix(command, "git") {
				t.Errorf("unexpected findings after %s:\n%s", command, report)
			}
			m.BoxSh(read).Run().ExpectStatus(0).ExpectAbsent(canary)
			m.Sh(strings.Replace(read, ".env ", "", 1)).Run().ExpectStdoutContains(canary)
		})
	}
}

func TestReplicaHidesWellKnownSecretNames(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write(".gitignore", "*\n!README.md\n")
	m.InitGit()
	var flags []string
	for name, content := range map[string]string{
		".npmrc": "//registry.npmjs.org/:_authToken=", ".envrc": "export KEY=", "prod.env": "KEY=", ".dev.vars": "KEY=",
		"infra/prod.tfvars": "key = ", "server.key": "-----BEGIN PRIVATE KEY-----\n",
	} {
		m.Write(name, content+canary+"\n")
		flags = append(flags, "--readable", name)
	}
	m.Write("web/.npmrc", "save-exact=true\n")
	const search = "cat web/.npmrc; grep -rl " + canary + " . | wc -l"
	m.BoxSh(search).Run().ExpectStdoutLines("save-exact=true", "0").ExpectStderr("hiding")
	m.BoxSh(search, flags...).Run().ExpectStdoutLines("6")
	m.BoxSh(search).Run().ExpectStdoutLines("0")
}

func TestReplicaShowsABoxsEnvFileUntilTheHostChangesIt(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write(".env.example", "KEY=example\n")
	m.InitGit()
	m.BoxSh("cp .env.example .env").OK()
	expectSame(t, "the second run", m.BoxSh("echo PORT=1 >>.env; cat .env").OK(), "KEY=example\nPORT=1")
	box := startGitShell(m)
	expectSame(t, "the third run", box.do("cat .env"), "KEY=example\nPORT=1")
	m.Sh("echo TOKEN=" + canary + " >>.env").OK()
	box.waitForOutput(t, "cat .env", "")
	box.end().ExpectStatus(0).ExpectAbsent(canary)
	expectSame(t, "the fourth run", m.BoxSh("cat .env").OK(), "")
	expectFile(t, m, ".env", "KEY=example\nPORT=1\nTOKEN="+canary+"\n")
}

func TestReplicaReportsASecretThatTheHostCommits(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	m.Write(".env", "KEY="+canary+"\n")
	box := startGitShell(m, "--bypass")
	gitOnHost(m, "git add -A; git commit -qm env")
	box.waitForOutput(t, "cat .env", "KEY="+canary)
	box.end().ExpectStatus(0)
	m.Agentbox("report").Run().ExpectStdoutContains(".env", "git on the host stored")
}
