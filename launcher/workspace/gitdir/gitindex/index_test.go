package gitindex

import (
	"crypto"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
)

func shell(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// fixture has a conflict, a very long path, odd bytes, and names that sort around a slash.
func fixture(t testing.TB, then string) (dir string, data []byte) {
	t.Helper()
	dir = t.TempDir()
	shell(t, dir, `git init -q; mkdir a; touch a/b a/c a.b a0 "$(printf 'n\n\377')"; git add .; git write-tree
		id=$(git rev-parse :a0); printf "100644 $id 1\tc\n100755 $id 3\tc\n100644 $id 0\t%05000d\n" 1 | git update-index --index-info; `+then)
	data, err := os.ReadFile(dir + "/.git/index")
	if err != nil {
		t.Fatal(err)
	}
	return dir, data
}

func parse(t *testing.T, data []byte) *Index {
	t.Helper()
	index, err := Parse(data, crypto.SHA1)
	if err != nil {
		t.Fatal(err)
	}
	return index
}

func TestIndexesReadAndWriteAsGitDoes(t *testing.T) {
	for _, then := range []string{"", "git update-index --skip-worktree a0; touch i; git add -N i", "git update-index --index-version 4"} {
		dir, data := fixture(t, then)
		index := parse(t, data)
		var got string
		for _, e := range index.Entries {
			got += fmt.Sprintf("%o %x %d\t%s\x00", e.Mode(), e.ID(), e.Stage(), e.Path)
		}
		if want := shell(t, dir, "git ls-files -sz"); got != want {
			t.Errorf("%s:\n got %q\nwant %q", then, got, want)
		}
		const all = "git ls-files -sv --debug; git fsck --no-dangling 2>&1"
		before := shell(t, dir, all)
		if err := os.WriteFile(dir+"/.git/index", index.Encode(crypto.SHA1), 0o600); err != nil {
			t.Fatal(err)
		}
		if after := shell(t, dir, all); after != before {
			t.Errorf("%s:\nbefore %s\nafter %s", then, before, after)
		}
		if counts := []int{len(index.Under("a")), len(index.Under("c")), len(index.Under("a/b")), len(index.Under("b"))}; !slices.Equal(counts, []int{2, 2, 1, 0}) {
			t.Errorf("%s: Under found %v", then, counts)
		}
	}
}

func TestASplitIndexIsNotMistakenForAWholeOne(t *testing.T) {
	_, data := fixture(t, "git update-index --split-index")
	if _, err := Parse(data, crypto.SHA1); !errors.Is(err, ErrNotFlat) {
		t.Errorf("got %v", err)
	}
}

func TestDiffFindsOnlyStagedChanges(t *testing.T) {
	_, before := fixture(t, "")
	_, after := fixture(t, "echo x >a0; touch c i z; git add a0 c z; git add -N i; git rm -q --cached a/b; git update-index --skip-worktree a.b")
	from, to := parse(t, before), parse(t, after)
	var paths []string
	for _, change := range Diff(from, to) {
		paths = append(paths, change.Path)
	}
	if !slices.Equal(paths, []string{"a/b", "a0", "c", "z"}) {
		t.Errorf("got %q", paths)
	}
	if rest := Diff(from.With(Diff(from, to)), to); len(rest) > 0 {
		t.Errorf("With left %v", rest)
	}
}

func FuzzParse(f *testing.F) {
	for _, then := range []string{"", "git update-index --index-version 4"} {
		_, data := fixture(f, "git rm -q --cached '00*'; "+then)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if index, err := Parse(data, crypto.SHA1); err == nil && len(Diff(index, parse(t, index.Encode(crypto.SHA1)))) > 0 {
			t.Error("the index changed on being written")
		}
	})
}
