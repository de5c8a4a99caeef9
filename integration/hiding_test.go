package integration

import (
	"os"
	"strings"
	"testing"

	"agentbox/integration/rig"
)

const canary = "canary-4f9a"

// pause is for a script that stops until the test has done something on the host.
const pause = "; echo paused; read -r _; "

// whilePaused calls act when the box reaches its pause, and lets the run end.
func whilePaused(box *rig.Cmd, act func()) rig.Result {
	process := box.Start()
	process.Stdout.WaitFor("paused")
	act()
	process.Send("\n")
	return process.Wait()
}

// flushFiles returns once the changes of the project's live run have crossed.
func flushFiles(m *rig.Machine) { m.Agentbox("diff", "--stat").OK() }

func expectFile(t *testing.T, m *rig.Machine, name, content string) {
	t.Helper()
	if got := m.Read(name); got != content {
		t.Fatalf("%s has %q, want %q", name, got, content)
	}
}

func expectGone(t *testing.T, m *rig.Machine, names ...string) {
	t.Helper()
	for _, name := range names {
		if m.Exists(name) {
			t.Fatalf("%q is in the project", name)
		}
	}
}

func expectSame(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("%s:\n%s\nwant:\n%s", what, got, want)
	}
}

func TestEnvFilesAreHiddenByDefault(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, m *rig.Machine) {
		m.Write(".env.test", "committed\n")
		m.InitGit()
		m.Write(".env", canary)
		m.Write("api/.env.local", canary)
		m.Write(".env.example", "example\n")
		m.Write("config/real", canary)
		m.Symlink("../config/real", "web/.env")
		m.Sh("ln .env second-name").OK()

		m.BoxSh("ln -s .env link; mv api moved; cat .env link second-name moved/.env.local web/.env config/real .env.test .env.example; echo x > .env; rm -f .env; mv moved api").
			Run().ExpectStdoutLines("committed", "example").ExpectStderr("hiding .env", "--readable .env").ExpectAbsent(canary)
		expectFile(t, m, ".env", canary)
		m.BoxSh("cat .env", "--readable", ".env").Run().ExpectStdoutLines(canary)
	})
}

func TestABoxCannotUncoverAFileForTheNextRun(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.InitGit()
	m.Write(".env", canary)
	m.Write("config/keys/prod", canary)
	m.Write("locked/.env", canary)
	m.Sh("chmod 0 locked").OK()
	m.BoxSh("git add -f .env; mv config/keys config/open; mv config open; true", "--hide", "config/keys/prod").OK()
	m.Git("update-index", "--add", "--cacheinfo", "100644,"+m.Git("rev-parse", "HEAD:README.md")+",.env")
	m.BoxSh("chmod 700 locked; grep -rs canary . ; echo searched", "--hide", "config/keys/prod").Run().ExpectStdoutLines("searched").ExpectAbsent(canary)
}

func TestAnEnvFileStaysHiddenWhereverABoxMovesIt(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("api/.env", canary)
	m.Write("config/real", canary)
	m.Symlink("../config/real", "web/.env")
	m.BoxSh("mkdir node_modules; mv api node_modules; rm web/.env").OK()
	const look = "cat api/.env node_modules/api/.env config/real; true"
	m.BoxSh(look, "--readable", "config/real").Run().ExpectStdoutLines(canary).ExpectStderr("hiding api/.env")
	m.BoxSh(look).Run().ExpectStatus(0).ExpectAbsent(canary)
}

func TestAHiddenProtectedFileIsNotPutBackInSightOfTheBox(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("app/.gemini/.env", canary)
	script := "set -e; mv app web; " + writing("planted", "app/.gemini/.env") + pause + "cat app/.gemini/.env || true; echo; echo attempted"
	whilePaused(m.BoxSh(script, "--bypass"), func() { flushFiles(m) }).ExpectStatus(0).ExpectStdoutLines("attempted").ExpectAbsent(canary)
	expectFile(t, m, "app/.gemini/.env", canary)
	m.BoxSh("cat app/.gemini/.env", "--readable", "app/.gemini/.env").Run().ExpectStatus(0).ExpectStdoutLines(canary)
}

func TestHideRootsTakesPathsAndGlobsInEveryRoot(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		for _, name := range []string{"secrets/a", "deep/er/key.pem", "odd\n\x1b[31m.pem", "~/lib/key.pem", "~/notes/diary", "~/notes/.env"} {
			m.Write(name, canary)
		}
		m.Write("~/notes/todo", "visible")
		search := "grep -rhs -e canary -e visible . ~/lib ~/notes; true"
		roots := []string{"--writable", "~/lib", "--readable", "~/notes"}
		if seen := m.BoxSh(search, roots...).OK(); strings.Count(seen, canary) != 5 {
			t.Fatalf("with no rule, the box saw %q", seen)
		}
		m.BoxSh(search, append(roots, "--hide", "secrets", "--hide", "~/**/*.pem", "--hide", "~/notes/diary", "--hide", "not/there")...).
			Run().ExpectStatus(0).ExpectStdoutLines("visible").ExpectAbsent(canary, "\x1b")
		expectGone(t, m, "not")
		m.BoxSh("true", "--hide", ".").Run().ExpectRefusal("whole workspace")
	})
}

func TestHideRootsReachesIntoTheHostImage(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.BoxSh("test -s /usr/bin/tac && test -s /usr/bin/sha1sum").OK()
	m.BoxSh("! test -s /usr/bin/tac && ! test -s /usr/bin/sha1sum", "--hide", "/usr/bin/tac", "--hide", "/usr/bin/sha?sum").OK()
}

func TestAHiddenTrackedFileIsNeverCommitted(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("token", "old")
	m.Write("sub/tracked.pem", "old")
	m.InitGit()
	m.Write("sub/untracked.pem", canary)
	m.Write("sub/.env", canary)
	m.Sh("echo " + canary + " > token").OK()
	m.Write(".env", canary)
	m.BoxSh("echo new > new; mv sub moved; git add -A; git commit -qam all; git stash -q; cat token", "--hide", "token", "--hide", "**/*.pem").
		Run().ExpectStatus(0).ExpectStderr("token is tracked", "history").ExpectAbsent(canary)
	expectSame(t, "the commit", m.Git("show", "--format=", "--name-only"), "new")
	expectFile(t, m, "token", canary+"\n")
}

func TestAHiddenFileStaysHiddenWhenTheHostSavesIt(t *testing.T) {
	t.Parallel()
	const save = "echo " + canary + " > new && mv new "
	masked := func(name string) string {
		return "until test -e " + name + " && ! test -s " + name + " -a -f " + name + "; do sleep 0.01; done; "
	}
	rig.Each(t, func(t *testing.T, m *rig.Machine) {
		m.Write(".env", "old")
		m.Write("api/.env", "old")
		m.Write("key.pem", "old")
		m.Write("key.pem~", canary)
		script := "cat key.pem~; mv api web" + pause + masked(".env") + masked("web/.env") + masked("late.pem") + masked("vault") +
			masked(".env.swp") + masked("'#key.pem#'") + "cat .env web/.env late.pem .env.swp '#key.pem#'; ls vault"
		whilePaused(m.BoxSh(script, "--hide", "**/*.pem", "--hide", "vault"), func() {
			flushFiles(m)
			m.Sh(save + ".env.swp; " + save + "'#key.pem#'").OK()
			m.Sh("mkdir -p web; " + save + ".env; " + save + "web/.env; " + save + "late.pem; mkdir vault; touch vault/" + canary).OK()
			flushFiles(m)
		}).ExpectStatus(0).ExpectAbsent(canary)
	})
}

func TestAHiddenDirectoryStaysHiddenIfTheBoxMakesItFirst(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	whilePaused(m.BoxSh("mkdir vault; touch vault/own"+pause+"ls vault; cat vault/* shown", "--hide", "vault"), func() {
		flushFiles(m)
		m.Sh("mkdir -p vault; echo " + canary + " | tee shown >vault/key; sed -i s/canary/shown/ shown").OK()
		flushFiles(m)
	}).ExpectStdoutContains("shown-").ExpectAbsent(canary)
}

func TestANewEnvFileIsHiddenWhereTheBoxCannotHaveMadeIt(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write(".env.example", "example\n")
	m.Mkdir("~/lib")
	const script = "cp .env.example .env" + pause + "until test -e ~/lib/.env && ! test -s ~/lib/.env; do sleep 0.02; done; echo more >>.env; cat .env ~/lib/.env"
	whilePaused(m.BoxSh(script, "--readable", "~/lib"), func() { m.Sh("cd ~/lib; echo " + canary + " >new; mv new .env").OK() }).
		ExpectStatus(0).ExpectStdoutLines("example\nmore").ExpectAbsent(canary)
}

func TestSavingByRenameLosesNothing(t *testing.T) {
	t.Parallel()
	onTwoSetUps(t, func(t *testing.T, m *rig.Machine) {
		given := m.Write("~/notes/todo", "old\n")
		m.Write("~/notes/other", "old\n")
		box := m.BoxSh("echo saved >~/.new; mv ~/.new ~/.claude.json"+pause+"echo box | tee -a ~/notes/*", "--writable", given, "--writable", "~/notes/other")
		whilePaused(box, func() {
			m.Sh("cd ~/notes; echo mine >new; mv new todo").OK()
			flushFiles(m)
		}).ExpectStatus(0)
		expectFile(t, m, given, "mine\nbox\n")
		expectFile(t, m, "~/notes/other", "old\nbox\n")
		expectSame(t, "the box's own settings", m.BoxSh("cat ~/.claude.json").OK(), "saved")
	})
}

func TestPrivateRootsKeepTheBoxsPackagesApart(t *testing.T) {
	t.Parallel()
	rig.EachEngine(t, func(t *testing.T, m *rig.Machine) {
		const profile = "privateRoots: [node_modules, api/.venv]"
		m.Write("node_modules/native", "host")
		boxWith(m, profile, "! test -e node_modules/native && echo box > node_modules/native && echo box > api/.venv/python && touch node_modules/.envrc").OK()
		expectFile(t, m, "node_modules/native", "host")
		expectGone(t, m, "api", "node_modules/.envrc")
		expectSame(t, "the next run", boxWith(m, profile, "cat node_modules/native api/.venv/python").OK(), "box\nbox")
	})
}

func TestTwoRunsShareAPlaceholder(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	profile := m.Write("~/profile.yaml", "privateRoots: [node_modules]")
	first := m.BoxSh("true"+pause, "--profile", profile).Start()
	first.Stdout.WaitFor("paused")
	whilePaused(m.BoxSh("true"+pause+"touch node_modules/late", "--profile", profile), func() {
		first.Send("\n")
		first.Wait().ExpectStatus(0)
	}).ExpectStatus(0)
	expectGone(t, m, "node_modules")
}

func TestADryRunChangesNothing(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write(".env", canary)
	boxWith(m, "privateRoots: [node_modules]", "true", "--dry-run", "--bypass").Run().ExpectStdoutContains("hiddenFile", "replicated", "privateRoots").ExpectAbsent(canary)
	expectGone(t, m, "node_modules")
	if entries, _ := os.ReadDir(m.Path("~/.local/state")); len(entries) > 0 {
		t.Fatalf("the dry run made %s", entries[0].Name())
	}
}
