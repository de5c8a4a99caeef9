package profiles

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// fixture is a temporary machine: home/, work/app/ (a repository) and managed.yaml.
type fixture struct {
	testing.TB
	root, cwd string
	dirs      Dirs
}

const (
	projectFile = "work/app/" + ProjectFile
	userFile    = "home/config/config.yaml"
	managedFile = "managed.yaml"
)

func newFixture(tb testing.TB) *fixture {
	tb.Helper()
	root, err := filepath.EvalSymlinks(tb.TempDir())
	must(tb, err)
	for _, name := range []string{"PROFILE", "WRITABLE", "HIDE", "NETWORK"} {
		tb.Setenv("AGENTBOX_"+name, "")
	}
	f := &fixture{TB: tb, root: root}
	f.cwd = f.path("work/app")
	f.dirs = Dirs{Home: f.path("home"), Config: f.path("home/config"), State: f.path("home/state")}
	f.mkdir("work/app/.git", "work/lib", "home/notes")
	return f
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func (f *fixture) path(name string) string { return filepath.Join(f.root, name) }

func (f *fixture) mkdir(names ...string) {
	f.Helper()
	for _, name := range names {
		must(f, os.MkdirAll(f.path(name), 0o700))
	}
}

// write expands ROOT in text.
func (f *fixture) write(name, text string) {
	f.Helper()
	f.mkdir(filepath.Dir(name))
	must(f, os.WriteFile(f.path(name), []byte(strings.ReplaceAll(text, "ROOT", f.root)), 0o600))
}

func (f *fixture) link(name, target string) {
	f.Helper()
	must(f, os.RemoveAll(f.path(name)))
	must(f, os.Symlink(f.path(target), f.path(name)))
}

func (f *fixture) inspect(flags Flags) *Resolved {
	f.Helper()
	r, err := inspect(f.dirs, f.cwd, flags, f.path(managedFile))
	must(f, err)
	return r
}

func (f *fixture) load(flags Flags) *Resolved {
	f.Helper()
	r := f.inspect(flags)
	must(f, r.Check())
	return r
}

func (f *fixture) trust() {
	f.Helper()
	must(f, f.inspect(Flags{}).Trust.Grant())
}

// refused wants an error that has a fix and each of parts. It returns the error's text.
func (f *fixture) refused(flags Flags, parts ...string) string {
	f.Helper()
	r, err := inspect(f.dirs, f.cwd, flags, f.path(managedFile))
	if err == nil {
		err = r.Check()
	}
	if err == nil {
		f.Fatalf("loaded, want a refusal with %q", parts)
	}
	text := strings.ReplaceAll(err.Error(), f.root, "ROOT")
	for _, part := range append(parts, "\nfix: ") {
		if !strings.Contains(text, part) {
			f.Errorf("the refusal lacks %q:\n%s", part, text)
		}
	}
	return text
}

// expectValues compares the values of one key.
func (f *fixture) expectValues(r *Resolved, key string, want ...string) {
	f.Helper()
	var got []string
	for _, s := range r.Settings {
		if s.Key == key {
			got = append(got, strings.ReplaceAll(s.Value, f.root, "ROOT"))
		}
	}
	equal(f, got, want)
}

func equal[T any](tb testing.TB, got, want T) {
	tb.Helper()
	if !reflect.DeepEqual(got, want) {
		tb.Errorf("got  %+v\nwant %+v", got, want)
	}
}
