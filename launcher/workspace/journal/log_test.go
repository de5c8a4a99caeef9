package journal

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"agentbox/launcher/disk"
	"agentbox/launcher/pkg/safefs"
)

func writeLog(t *testing.T, log []byte) (dir string) {
	dir = t.TempDir()
	if err := errors.Join(os.Mkdir(filepath.Join(dir, objectsDir), 0o700), os.WriteFile(filepath.Join(dir, logFile), log, 0o600)); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestNewerFormatIsRefused(t *testing.T) {
	if err := ReadEntries(writeLog(t, []byte("{\"version\":2}\n")), func(Entry) {}); !errors.Is(err, disk.ErrNewer) {
		t.Errorf("error is %v, expected %v", err, disk.ErrNewer)
	}
}

func FuzzLog(f *testing.F) {
	f.Add([]byte(`{"version":1}
{"create":{"id":1,"path":"d/a","before":{"kind":2,"perm":420,"size":2,"text":{"offset":0,"capacity":2}}},"replaces":7}
{"done":[1]}
{"update":{"id":1,"path":"d/a","after":{"kind":3,"perm":493}}}
{"create":{"id":2,"pa`))
	f.Add([]byte(`{"create":null}
{"create":{"id":-1,"path":"../outside","before":{"kind":3,"perm":493}}}
{"create":{"id":3,"path":"a","before":{"kind":9,"size":-1}}}
{"done":[-1,3,9000000000000]}
`))
	f.Fuzz(func(t *testing.T, log []byte) {
		dir := writeLog(t, log)
		parent, err := filepath.EvalSymlinks(t.TempDir())
		if err := errors.Join(err, os.Mkdir(parent+"/tree", 0o755)); err != nil {
			t.Fatal(err)
		}
		root, err := safefs.Open(parent + "/tree")
		if err != nil {
			t.Fatal(err)
		}
		defer root.Close()
		defer func() { _ = disk.RemoveTree(root.Path) }()
		j := New(dir, "run", nil)
		defer j.Close()
		_ = j.Recover(root) // A damaged log may cause any error.
		_, _ = j.Replay(Replay{Root: root, To: Before})
		_, _ = j.Replay(Replay{Root: root, To: After})
		if entries, err := os.ReadDir(parent); err != nil || len(entries) != 1 {
			t.Errorf("the parent of the tree has %v, error %v", entries, err)
		}
	})
}
