package integration

import (
	"fmt"
	"strings"
	"testing"

	"agentbox/integration/rig"
)

// waitForOutput repeats a line in the box until its output is expected. The line may fail meanwhile.
func (s gitShell) waitForOutput(t *testing.T, line, expected string) {
	t.Helper()
	rig.WaitUntil(t, fmt.Sprintf("`%s` to print %q in the box", line, expected), func() bool { return s.do("("+line+") 2>/dev/null || true") == expected })
}

// waitForHostOutput is waitForOutput outside the box.
func waitForHostOutput(t *testing.T, m *rig.Machine, script, expected string) {
	t.Helper()
	rig.WaitUntil(t, fmt.Sprintf("`%s` to print %q on the host", script, expected), func() bool { return strings.TrimSpace(m.Sh(script).Run().Stdout) == expected })
}

// expectEditsToCross makes each kind of edit on one side, then on the other. It never flushes the synchronizer.
func expectEditsToCross(t *testing.T, m *rig.Machine, box gitShell) {
	t.Helper()
	const (
		create = "mkdir -p $side/a/b; echo 1 | tee $side/a/b/file $side/edited $side/removed $side/saved >$side/script"
		edit   = "cd $side; mv a c; echo 2 >>edited; rm removed; sed -i s/1/3/ saved; chmod +x script; ln -s edited link; cd .."
		list   = "cd $side; echo $(find . ! -type d | sort; cat c/b/file link saved; find . -type f -perm -100)"
		edited = "./c/b/file ./edited ./link ./saved ./script 1 1 2 3 ./script"
	)
	box.do("side=box; " + create)
	m.Sh("side=host; " + create).OK()
	waitForHostOutput(t, m, "find box -type f | wc -l", "5")
	box.waitForOutput(t, "find host -type f | wc -l", "5")
	box.do("side=host; " + edit)
	m.Sh("side=box; " + edit).OK()
	waitForHostOutput(t, m, "side=host; "+list, edited)
	box.waitForOutput(t, "side=box; "+list, edited)
}

func TestReplicaEditsCrossBothWaysDuringARun(t *testing.T) {
	t.Parallel()
	onTwoSetUps(t, func(t *testing.T, m *rig.Machine) {
		m.InitGit()
		box := startGitShell(m, "--bypass")
		expectEditsToCross(t, m, box)
		box.end().ExpectStatus(0).ExpectAbsent("held")
	})
}

func TestReplicaIsScannedWhenNoInotifyWatchIsLeft(t *testing.T) {
	t.Parallel()
	m := gitMachine(t)
	// The limit belongs to the outer user namespace. The inner one restores the caller's ids.
	const launch = `echo 0 >/proc/sys/user/max_inotify_watches && exec unshare --map-user=$0 --map-group=$0 agentbox run --bypass -- sh -c "$1"`
	const readLines = `while read -r line; do eval "$line"; echo; echo line-done; done`
	box := gitShell{m.Command("unshare", "-Ur", "sh", "-c", launch, fmt.Sprint(int(m.Caller)), readLines).Start()}
	m.Write("watch.py", inotifyWatcher)
	box.waitForOutput(t, "python3 watch.py file", "inotify_add_watch failed")
	expectEditsToCross(t, m, box)
	m.Write(".env", canary)
	box.waitForOutput(t, "wc -c <.env", "0")
	box.end().ExpectStatus(0)
}

// inotifyWatcher prints the content of the file in its argument after the first event for that name.
const inotifyWatcher = `import ctypes, os, sys
libc, name = ctypes.CDLL(None), sys.argv[1]
IN_CLOSE_WRITE, IN_MOVED_TO, IN_CREATE = 0x8, 0x80, 0x100
descriptor = libc.inotify_init()
if libc.inotify_add_watch(descriptor, b".", IN_CLOSE_WRITE | IN_MOVED_TO | IN_CREATE) < 0:
    print("inotify_add_watch failed")
    sys.exit(1)
print("watching", flush=True)
while b"\0" + name.encode() + b"\0" not in os.read(descriptor, 65536):
    pass
print(open(name).read())
`

func TestReplicaEditsTriggerWatchersOnTheOtherSide(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("watch.py", inotifyWatcher)
	m.Sh("touch first second").OK()
	onHost := m.Command("python3", "watch.py", "second").Start()
	onHost.Stdout.WaitFor("watching")
	inBox := m.BoxSh("python3 watch.py first; echo box edit >second; read -r _").Start()
	inBox.Stdout.WaitFor("watching")
	m.Sh("echo host edit >first").OK()
	inBox.Stdout.WaitFor("host edit")
	onHost.Wait().ExpectStdoutLines("box edit")
	inBox.Send("\n")
	inBox.Wait().ExpectStatus(0)
}

func TestReplicaDiffOfALiveRunHasOnlyTheBoxsChanges(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Sh("echo old | tee edited removed >mine").OK()
	m.InitGit()
	box := startGitShell(m, "--bypass")
	m.Sh("echo user >mine").OK()
	box.do("echo first >edited; rm removed; echo new >added; echo hook >.envrc")
	m.Agentbox("diff").Run().ExpectStatus(0).ExpectStdoutLines("  added     added", "  modified  edited", "  deleted   removed", "-old\n+first", "+hook").ExpectAbsent("mine")
	box.do("echo second >edited; rm added .envrc")
	m.Agentbox("diff").Run().ExpectStatus(0).ExpectStdoutLines("-old\n+second").ExpectAbsent("first", "added", ".envrc")
	box.end().ExpectStatus(0).ExpectStderr("files: 1 modified, 1 deleted")
}

func TestReplicaMergesEditsToDifferentLines(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--bypass", "--copy"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t)
			m.Sh("seq 30 >file").OK()
			m.InitGit()
			box := startGitShell(m, mode)
			m.Sh("sed -i 30s/.*/user/ file").OK()
			// The box edits whichever version it has by now.
			box.do("sed -i 1s/.*/box/ file")
			box.end().ExpectStatus(0).ExpectAbsent("held")
			m.Agentbox("apply").OK()
			expectOnHost(t, m, "sed -n '1p;30p' file", "box user")
			m.Agentbox("undo").OK()
			expectOnHost(t, m, "sed -n '1p;30p' file", "1 user")
		})
	}
}

func TestReplicaKeepsASQLiteDatabaseConsistent(t *testing.T) {
	t.Parallel()
	sqlite := rig.Program(t, "sqlite3")
	const inspect = "pragma integrity_check; select count(*) from rows"
	newDatabase := func(t *testing.T) *rig.Machine {
		m := rig.New(t)
		m.Write(".gitignore", "app.db*\n")
		m.InitGit()
		// The last 100 rows are only in the WAL.
		m.Command(sqlite, "app.db", "pragma journal_mode=wal", "create table rows(data)", "insert into rows select randomblob(20000) from generate_series(1, 900)",
			"pragma wal_checkpoint(truncate)", ".dbconfig no_ckpt_on_close on", "insert into rows select 1 from generate_series(1, 100)").OK()
		return m
	}
	t.Run("used in the box", func(t *testing.T) {
		t.Parallel()
		m := newDatabase(t)
		box := startGitShell(m, "--bypass")
		box.do(sqlite + ` app.db '.dbconfig no_ckpt_on_close on' 'delete from rows where rowid <= 200'`)
		flushFiles(m)
		box.do(sqlite + ` app.db 'delete from rows where rowid <= 500' vacuum`)
		box.end().ExpectStatus(0).ExpectAbsent("held")
		expectSame(t, "after the run", m.Command(sqlite, "app.db", inspect).OK(), "ok\n500")
		m.Agentbox("undo").OK()
		expectSame(t, "after undo", m.Command(sqlite, "app.db", inspect).OK(), "ok\n1000")
	})
	t.Run("open on the host", func(t *testing.T) {
		t.Parallel()
		m := newDatabase(t)
		server := m.Command(sqlite, "app.db").Start()
		server.Send("insert into rows values(1); select 'inserted';\n")
		server.Stdout.WaitFor("inserted")
		m.Box(sqlite, "app.db", inspect, "delete from rows").Run().ExpectStatus(0).ExpectStdoutLines("ok\n1001").ExpectStderr("held as conflicts", "app.db")
		server.Send("insert into rows values(1);\n.quit\n")
		server.Wait().ExpectStatus(0)
		expectSame(t, "after the run", m.Command(sqlite, "app.db", inspect).OK(), "ok\n1002")
		m.Agentbox("apply", "--yes", "--force").OK()
		expectSame(t, "after apply", m.Command(sqlite, "app.db", inspect).OK(), "ok\n0")
	})
}
