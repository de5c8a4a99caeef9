package filesync_test

import (
	"bufio"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"agentbox/integration/rig"
)

// sqliteShell executes each line of stdin, and prints one line for it.
const sqliteShell = `
import sqlite3, sys
db = sqlite3.connect("db", isolation_level=None)
for line in sys.stdin:
    try:
        rows = [row for statement in ("pragma synchronous=off;" * (not db.in_transaction) + line).split(";") for row in db.execute(statement)]
        print(*[row[0] for row in rows], flush=True)
    except sqlite3.Error as error:
        print("error:", error, flush=True)
db.close()
`

type connection struct {
	execute     func(statements string) string
	close, kill func()
}

func (f *fixture) connect(dir string) connection {
	cmd := exec.Command(rig.Program(f, "python3"), "-ISc", sqliteShell)
	cmd.Dir = dir
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	f.check(errors.Join(inErr, outErr, cmd.Start()))
	reader, closeConnection := bufio.NewReader(stdout), sync.OnceFunc(func() { _, _ = stdin.Close(), cmd.Wait() })
	f.Cleanup(closeConnection)
	execute := func(statements string) string {
		_, _ = fmt.Fprintln(stdin, statements)
		line, err := reader.ReadString('\n')
		f.check(err)
		return strings.TrimSpace(line)
	}
	return connection{execute, closeConnection, func() { _ = cmd.Process.Kill(); closeConnection() }}
}

// queryCopy checks a copy of the database in dir, as opening the original would change its files.
func (f *fixture) queryCopy(dir string) string {
	scratch := makeTemporaryDir(f, "")
	f.runShell(dir, "cp db* "+scratch+" || true")
	c := f.connect(scratch)
	defer c.close()
	return c.execute("pragma integrity_check; select distinct author from t order by 1")
}

func TestDeferredLogIsNotAppliedToAnotherDatabase(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.deferred = true
	user := f.connect(f.host)
	user.execute("pragma journal_mode=wal; create table t(author)")
	user.close()
	f.startRun()
	box := f.connect(f.replica)
	box.execute("insert into t values ('box')")
	box.kill()
	f.finishRun()
	user = f.connect(f.host)
	user.execute("insert into t values ('user')")
	user.close()
	f.redo()
	f.expectEqual("host after apply", f.queryCopy(f.host), "ok user")
}

func TestDatabases(t *testing.T) {
	t.Parallel()
	for _, variant := range []struct {
		mode     string
		rowCount int
	}{{"wal", 10}, {"delete", 10}, {"wal", 1500}, {"delete", 1500}} {
		insert := func(author string) string {
			return fmt.Sprintf("with recursive n(i) as (select 1 union all select i+1 from n limit %d) insert into t select '%s', randomblob(1000) from n", variant.rowCount, author)
		}
		run := func(name string, test func(f *fixture)) {
			t.Run(fmt.Sprint(variant.mode, "/", variant.rowCount, "/", name), func(t *testing.T) {
				t.Parallel()
				f := newFixture(t)
				f.watched = true
				c := f.connect(f.host)
				c.execute("pragma journal_mode=" + variant.mode + "; create table t(author, data); " + insert("initial"))
				c.kill() // leaves the log
				f.startRun()
				test(f)
			})
		}
		run("box is killed in a transaction", func(f *fixture) {
			box := f.connect(f.replica)
			box.execute(insert("box") + "; pragma cache_size=1; begin; " + insert("uncommitted"))
			f.flush()
			f.expectEqual("host while the box has it open", f.queryCopy(f.host), "ok initial")
			box.kill()
			f.finishRun()
			f.expectEqual("host", f.queryCopy(f.host), "ok box initial")
			f.undo()
			f.expectEqual("host after undo", f.queryCopy(f.host), "ok initial")
			f.redo()
			f.expectEqual("host after redo", f.queryCopy(f.host), "ok box initial")
		})
		run("sides take turns", func(f *fixture) {
			stop := f.runInBackground()
			box := f.connect(f.replica)
			box.execute(insert("box"))
			box.close()
			f.waitUntil("difference of the trees", f.describeDifference, "")
			user := f.connect(f.host)
			user.execute(insert("user"))
			f.waitUntil("replica", func() string { f.flush(); return f.queryCopy(f.replica) }, "ok box initial user")
			user.kill()
			stop()
			f.finishRun()
			f.undo()
			f.expectEqual("host after undo", f.queryCopy(f.host), "ok box initial user")
		})
		run("host has it open", func(f *fixture) {
			user, box := f.connect(f.host), f.connect(f.replica)
			user.execute("select count(*) from t")
			box.execute(insert("box"))
			box.kill()
			f.finishRun()
			user.execute(insert("user"))
			user.kill()
			f.expectEqual("host", f.queryCopy(f.host), "ok initial user")
			items, err := f.store.List()
			f.check(errors.Join(err, f.store.Apply(items), f.store.Close()))
			f.expectEqual("host after apply", f.queryCopy(f.host), "ok box initial")
		})
		run("both write", func(f *fixture) {
			user, box := f.connect(f.host), f.connect(f.replica)
			user.execute(insert("user"))
			box.execute(insert("box"))
			user.kill()
			box.close()
			f.waitUntil("replica", func() string { f.flush(); return f.queryCopy(f.replica) }, "ok initial user")
			f.finishRun()
			f.expectEqual("host", f.queryCopy(f.host), "ok initial user")
			items, err := f.store.List()
			f.check(errors.Join(err, f.store.Apply(items), f.store.Close()))
			f.expectEqual("host after apply", f.queryCopy(f.host), "ok box initial")
		})
		run("host writes before undo", func(f *fixture) {
			box := f.connect(f.replica)
			box.execute("pragma wal_autocheckpoint=0; " + insert("box"))
			box.kill()
			f.finishRun()
			user := f.connect(f.host)
			user.execute(insert("user"))
			user.close()
			if kept := f.undo().Kept; !slices.Contains(kept, "db") {
				f.Errorf("kept paths are %v, expected db", kept)
			}
			f.expectEqual("host after undo", f.queryCopy(f.host), "ok box initial user")
		})
		run("host reads before undo", func(f *fixture) {
			box := f.connect(f.replica)
			box.execute(insert("box"))
			box.close()
			f.finishRun()
			user := f.connect(f.host)
			user.execute("select count(*) from t")
			f.undo()
			f.expectEqual("host after undo while in use", f.queryCopy(f.host), "ok box initial")
			user.close()
			f.undo()
			f.expectEqual("host after undo", f.queryCopy(f.host), "ok initial")
		})
	}
}
