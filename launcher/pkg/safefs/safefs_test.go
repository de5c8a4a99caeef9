package safefs_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"agentbox/launcher/pkg/safefs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRoot(t *testing.T) *safefs.Root {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	root, err := safefs.Open(dir)
	check(t, err)
	t.Cleanup(func() { check(t, root.Close()) })
	return root
}

func TestNoCallFollowsALink(t *testing.T) {
	root, outside := newRoot(t), newRoot(t)
	check(t, outside.WriteFile("file", 0o600, strings.NewReader("mine")))
	check(t, errors.Join(root.Symlink("dir", outside.Path), root.Symlink("file", outside.Abs("file"))))
	read := func(name string) error { _, err := root.ReadFile(name, 100); return err }
	_, openErr := safefs.Open(root.Abs("dir"))
	for call, err := range map[string]error{
		"open": openErr, "read": read("file"), "read below": read("dir/file"), "read above": read("../" + filepath.Base(outside.Path) + "/file"),
		"write": root.WriteFile("dir/file", 0o600, strings.NewReader("")), "mkdir": root.Mkdir("dir/new"), "remove": root.Remove("dir/file"),
		"chmod below": root.Chmod("dir/file", 0o777), "move": root.Move("dir/file", root, "taken"), "copy": root.Copy("dir/file", root, "taken"),
	} {
		if err == nil {
			t.Errorf("%s went through", call)
		}
	}
	_ = root.Chmod("file", 0o777) // macOS changes the link itself.
	check(t, root.WriteFile("file", 0o600, strings.NewReader("")))
	if stat, _ := outside.Stat("file"); stat.Size != 4 || stat.Perm() != 0o600 {
		t.Fatalf("the file outside is now %+v", stat)
	}
}

func TestAFIFOIsNotWaitedFor(t *testing.T) {
	root := newRoot(t)
	check(t, syscall.Mkfifo(root.Abs("fifo"), 0o600))
	if _, err := root.ReadFile("fifo", 100); !errors.Is(err, safefs.ErrNotRegular) {
		t.Fatal(err)
	}
}

func TestASecondScanSeesChangesUnderAnOldTime(t *testing.T) {
	root := newRoot(t)
	check(t, root.Mkdir("a/b"))
	info, err := os.Stat(root.Abs("a/b"))
	check(t, err)
	first, err := root.Scan(safefs.Options{})
	check(t, err)
	first.Began += 60e9 // as if the directories had long been at rest
	for stat := first.Find("a/b").Dir.Stat; stat.Changed == first.Find("a/b").Dir.Stat.Changed; stat, _ = root.Stat("a/b") {
		check(t, errors.Join(root.Symlink("a/b/new", "x"), os.Chtimes(root.Abs("a/b"), info.ModTime(), info.ModTime())))
	}
	second, err := root.Scan(safefs.Options{Previous: first})
	check(t, err)
	if second.Find("a/b/new").Kind != safefs.Link || first.Find("a/b/new").Kind != 0 {
		t.Fatal("the new link should be in the second scan alone")
	}
}

func FuzzPathSurvivesJSON(f *testing.F) {
	for _, seed := range []string{"plain", "bad\xff", `"quoted"`, "new\nline", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		text, err := json.Marshal(safefs.Path(name))
		var back safefs.Path
		check(t, errors.Join(err, json.Unmarshal(text, &back)))
		if string(back) != name {
			t.Fatalf("%q came back as %q", name, string(back))
		}
	})
}
