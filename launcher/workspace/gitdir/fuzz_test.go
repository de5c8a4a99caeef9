package gitdir

import (
	"crypto/sha1"
	"maps"
	"strings"
	"testing"
)

const someID = "0123456789abcdef0123456789abcdef01234567"

// What comes out of a box's refs goes into `git update-ref -z --stdin`, and into paths.
func expectPlainRef(t *testing.T, name string) {
	t.Helper()
	if !strings.HasPrefix(name, "refs/") || strings.ContainsAny(name, "\x00\n ") || !plainPath(name) {
		t.Errorf("%q passed for the name of a ref", name)
	}
}

func FuzzPackedRefs(f *testing.F) {
	f.Add([]byte(packedHeader + " peeled sorted \n" + someID + " refs/tags/v1\n^" + someID + "\n"))
	f.Add([]byte(someID + " refs/heads/../x\n" + someID + " refs/heads/cut"))
	f.Fuzz(func(t *testing.T, text []byte) {
		refs, _ := parsePacked(text, sha1.Size)
		for name := range refs {
			expectPlainRef(t, name)
		}
		maps.DeleteFunc(refs, func(name, _ string) bool { return strings.HasPrefix(name, keptRoot) })
		if again, err := parsePacked(refs.packedText(), sha1.Size); err != nil || !maps.Equal(again, refs) {
			t.Errorf("%v became %v, %v", refs, again, err)
		}
	})
}

func FuzzLooseRef(f *testing.F) {
	f.Add([]byte(someID + "\n"))
	f.Add([]byte("ref: refs/heads/main\r\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		value, ok := parseLoose(text, sha1.Size)
		if target, found := strings.CutPrefix(value, symbolic); found {
			expectPlainRef(t, target)
		} else if ok {
			expectID(t, value)
		}
	})
}

func FuzzReflog(f *testing.F) {
	f.Add(someID + " " + someID + " A <a@example.com> 1 +0000\tWIP on main\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, entry := range parseLog(text, sha1.Size) {
			expectID(t, entry.id)
		}
	})
}

func expectID(t *testing.T, id string) {
	t.Helper()
	if len(id) != len(someID) || strings.ContainsFunc(id, func(r rune) bool { return !strings.ContainsRune(someID, r) }) {
		t.Errorf("%q passed for an id", id)
	}
}

// A nested repository's config, with its URLs, may be the work of an earlier box.
func FuzzBoxURL(f *testing.F) {
	f.Add("a.test:8443", "x.git")
	f.Add("[::1]", "a@b/c")
	f.Fuzz(func(t *testing.T, host, path string) {
		const token = "s3cr3t"
		address := "https://user:" + token + "@" + host + "/" + path
		if got := boxURL(nil, address); strings.Contains(got, token) && !strings.Contains(host+path, token) {
			t.Errorf("%q became %q", address, got)
		}
	})
}
