package journal

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"agentbox/launcher/pkg/safefs"
)

func checkError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// prepareChange returns a tree with the file a, and a Change that replaces it.
func prepareChange(t *testing.T) (*safefs.Root, Change) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	checkError(t, errors.Join(err, os.WriteFile(dir+"/a", []byte("before"), 0o644)))
	root, err := safefs.Open(dir)
	checkError(t, err)
	t.Cleanup(func() { _ = root.Close() })
	before, err := root.Stat("a")
	checkError(t, err)
	after := &safefs.Content{Stat: safefs.NewStat(safefs.File, 0o644, 5, 1e9), Data: []byte("after")}
	return root, Change{Path: "a", Before: before, After: after, BeforeSum: SumData([]byte("before")), AfterSum: SumOf(after)}
}

func expectOnlyFile(t *testing.T, root *safefs.Root, expected string) {
	t.Helper()
	data, _ := os.ReadFile(root.Abs("a"))
	if entries, _ := os.ReadDir(root.Path); len(entries) != 1 || string(data) != expected {
		t.Errorf("tree has %v and a is %q, expected only a with %q", entries, data, expected)
	}
}

func TestConcurrentSaveWins(t *testing.T) {
	for _, removal := range []bool{false, true} {
		root, change := prepareChange(t)
		if removal {
			change.After = nil
		}
		j := New(t.TempDir(), "run", nil)
		result := j.Apply(root, []Change{change}, func() error { return os.WriteFile(root.Abs("a"), []byte("the user's"), 0o644) })[0]
		if checkError(t, j.Close()); !errors.Is(result.Err, safefs.ErrChanged) {
			t.Errorf("error is %v, expected %v", result.Err, safefs.ErrChanged)
		}
		expectOnlyFile(t, root, "the user's")
		checkError(t, ReadEntries(j.dir, func(entry Entry) { t.Errorf("the journal has %+v", entry) }))
	}
}

func TestRecoverAfterEachStep(t *testing.T) {
	for stepCount, expected := range []string{"before", "before", "before", "after", "after"} {
		root, change := prepareChange(t)
		j := New(t.TempDir(), "run", nil)
		writes, err := j.begin(root, []Change{change}, false)
		checkError(t, err)
		w := writes[0]
		for _, step := range []func(){
			func() { w.stage(nil) },
			func() { w.Err = LinkOrCopy(root, "a", j.objects, objectName(1, Before)) },
			func() { w.commit(nil) },
			func() { w.removeTemporary(nil) },
		}[:stepCount] {
			step()
			checkError(t, w.Err)
		}
		checkError(t, j.Close())

		j = New(j.dir, "run", nil)
		checkError(t, j.Recover(root))
		expectOnlyFile(t, root, expected)
		_, err = j.Replay(Replay{Root: root, To: Before})
		checkError(t, err)
		expectOnlyFile(t, root, "before")
		_, err = j.Replay(Replay{Root: root, To: After})
		checkError(t, errors.Join(err, j.Close()))
		expectOnlyFile(t, root, expected)
	}
}
