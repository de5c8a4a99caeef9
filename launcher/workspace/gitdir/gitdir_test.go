package gitdir

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"agentbox/launcher/plan"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace/gitdir/gitconfig"
)

func TestURLsLoseTheirCredentials(t *testing.T) {
	config := gitconfig.Config{setting("url", "https://token@a.test/", "insteadof", "a:"), setting("url", "git@b.test:", "insteadof", "a:b/")}
	for address, want := range map[string]string{
		"https://u:p@a.test:8443/x%20y.git?token=t#f": "https://a.test:8443/x%20y.git",
		"http://token@a.test/x":                       "http://a.test/x",
		"git@a.test:team/x.git":                       "https://a.test/team/x.git",
		"ssh://git@a.test:2222/x.git":                 "https://a.test/x.git",
		"git://a.test/x":                              "https://a.test/x",
		"a:x":                                         "https://a.test/x",
		"a:b/x":                                       "https://b.test/x",
		"../x:y":                                      "../x:y",
		"origin":                                      "origin",
		"ext::ssh -i key host":                        "",
		"https://u:p/ss@a.test/x":                     "",
		"s3://key:secret@bucket/x":                    "",
	} {
		if got := boxURL(config, address); got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}

func TestBisectIsolatesBadItemsWithBoundedEffort(t *testing.T) {
	for _, c := range []struct{ items, firstBad, maxCalls int }{{100, 99, 16}, {10_000, 0, 250}} {
		items, calls, failed := make([]int, c.items), 0, 0
		for i := range items {
			items[i] = i
		}
		bisect(items, func(some []int) error {
			if calls++; slices.Max(some) >= c.firstBad {
				return errors.New("bad")
			}
			return nil
		}, func(int, error) { failed++ })
		if failed != c.items-c.firstBad || calls > c.maxCalls {
			t.Errorf("%+v: %d failed in %d calls", c, failed, calls)
		}
	}
}

// world is a repository and its private directory, with no box around it.
type world struct {
	t       rapid.TB
	dir     string
	run     *record.Run
	private *Private
}

func newWorld(t rapid.TB, dir string, options Options) *world {
	return newRepository(t, dir, "").prepare(options, nil)
}

// newRepository makes the host's side of a world, and runs the script setUp in it.
func newRepository(t rapid.TB, dir, setUp string) *world {
	dir, _ = filepath.EvalSymlinks(dir)
	w := &world{t: t, dir: dir, run: &record.Run{ID: "run", Dir: dir + "/run"}}
	w.host(`mkdir run project; cd project; git init -qb main; mkdir keys; echo secret >keys/a; git add .; git commit -qm start; git branch a; echo secret >loose; ` + setUp)
	return w
}

// prepare makes the private directory. options.Hidden is relative to the project.
func (w *world) prepare(options Options, mapStat StatMapper) *world {
	options.Run, options.Workspace, options.Project = w.run, w.dir+"/project", w.dir
	if options.User == (plan.User{}) {
		options.User = plan.User{UID: os.Geteuid(), GID: os.Getegid()}
	}
	for i, path := range options.Hidden {
		options.Hidden[i] = filepath.Join(options.Workspace, path)
	}
	var err error
	w.private, err = Plan(options)
	w.check(err)
	w.check(w.private.Prepare(context.Background(), mapStat))
	w.host("echo $PWD/.git/objects >../run/git-0/objects/info/alternates")
	return w
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) host(script string) string {
	w.t.Helper()
	cmd := exec.Command("sh", "-ec", "cd project 2>/dev/null || true; "+script)
	cmd.Dir = w.dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func (w *world) box(script string) string {
	w.t.Helper()
	return w.host("export GIT_DIR=$PWD/../run/git-0 GIT_WORK_TREE=$PWD; " + script)
}

func (w *world) settle() Summary {
	summary, err := Settle(context.Background(), w.run)
	w.check(err)
	return summary
}

// reconcile makes one live pass.
func (w *world) reconcile() {
	w.t.Helper()
	w.check(w.private.members[0].reconcile(context.Background(), true))
}

func (w *world) expect(actual, expected string) {
	w.t.Helper()
	if actual != expected {
		w.t.Errorf("got %q, expected %q", actual, expected)
	}
}

// wrapGit puts a git on PATH that runs script and then the real one, which script has as $git.
func wrapGit(t *testing.T, script string) {
	git, err := exec.LookPath("git")
	dir := t.TempDir()
	if err := errors.Join(err, os.WriteFile(dir+"/git", []byte("#!/bin/sh\ngit="+git+"\n"+script+"\nexec $git \"$@\"\n"), 0o700)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

func isolate(t testing.TB) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	for _, name := range []string{"GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "EMAIL"} {
		t.Setenv(name, "test@example.com")
	}
}

func TestStandInsForHiddenFilesAreNeverCommitted(t *testing.T) {
	isolate(t)
	for _, hidden := range []string{"keys/a", "keys"} {
		w := newWorld(t, t.TempDir(), Options{Hidden: []string{hidden, "loose"}})
		got := w.box(`: >keys/a; : >loose; git status -s; touch new; git stash -qu; git reset -q --hard; git stash pop -q >/dev/null
			git switch -q a; git add -A; git add -f keys/a 2>/dev/null || true; git commit -qam all; git show --format= --name-status`)
		if w.settle(); got != "A new" || w.host("git show :keys/a; git ls-files -t") != "secret H keys/a H new" {
			t.Errorf("hiding %s: the box committed %q", hidden, got)
		}
	}
}

func TestADeferredRunChangesNothingUntilItIsApplied(t *testing.T) {
	isolate(t)
	w := newWorld(t, t.TempDir(), Options{Deferred: true})
	w.box("git commit -q --allow-empty -m new")
	shown := w.settle()
	if log := w.host("git log --all --format=%s"); log != "start" || !shown.Deferred {
		t.Fatalf("before Apply: %s, %+v", log, shown)
	}
	for range 2 {
		applied, err := Apply(t.Context(), w.run)
		if w.check(err); w.host("git log --format=%s") != "new start" || !slices.Equal(applied.Repos[0].Refs, shown.Repos[0].Refs) {
			t.Errorf("shown %+v, applied %+v", shown, applied)
		}
	}
}

func TestFastForwardsAreFoundTogether(t *testing.T) {
	isolate(t)
	w := newWorld(t, t.TempDir(), Options{})
	ids := strings.Fields(w.host(`git commit -qm left --allow-empty; git switch -q a; git commit -qm right --allow-empty
		git rev-parse a~ main a; git commit-tree -m unrelated a^{tree}`))
	base, left, right, unrelated := ids[0], ids[1], ids[2], ids[3]
	got := w.private.Repos()[0].fastForwards(t.Context(), []step{{left, right}, {base, left}, {base, unrelated}, {left, base}, {base, right}})
	if len(got) != 2 || !got[step{base, left}] || !got[step{base, right}] {
		t.Errorf("of %v, found %v", ids, got)
	}
}
