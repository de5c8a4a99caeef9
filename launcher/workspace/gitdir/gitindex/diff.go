package gitindex

import (
	"bytes"
	"slices"
)

// Change is a path whose staged content differs between two indexes. Old and
// New hold its stages; either may be empty.
type Change struct {
	Path     string
	Old, New []Entry
}

// Diff compares what is staged. It ignores cached file times and flags.
func Diff(from, to *Index) []Change {
	var changes []Change
	for a, b := from.Entries, to.Entries; len(a)+len(b) > 0; {
		var path []byte
		if len(b) == 0 || len(a) > 0 && bytes.Compare(a[0].Path, b[0].Path) < 0 {
			path = a[0].Path
		} else {
			path = b[0].Path
		}
		if before, after := takeStaged(&a, path), takeStaged(&b, path); !SameContent(before, after) {
			changes = append(changes, Change{string(path), before, after})
		}
	}
	return changes
}

// takeStaged removes a path's entries from the front of a list, and returns those that stage content.
func takeStaged(entries *[]Entry, path []byte) []Entry {
	n := 0
	for n < len(*entries) && bytes.Equal((*entries)[n].Path, path) {
		n++
	}
	taken := (*entries)[:n]
	if *entries = (*entries)[n:]; n == 1 && taken[0].IntentOnly() {
		return nil
	}
	return taken
}

// SameContent reports whether two lists of one path's stages have the same modes and ids.
func SameContent(a, b []Entry) bool {
	return slices.EqualFunc(a, b, func(a, b Entry) bool {
		return a.Mode() == b.Mode() && a.Stage() == b.Stage() && bytes.Equal(a.ID(), b.ID())
	})
}

// With returns the index that results from changes, which are sorted by path.
func (x *Index) With(changes []Change) *Index {
	entries, rest := make([]Entry, 0, len(x.Entries)+len(changes)), x.Entries
	for _, change := range changes {
		path := []byte(change.Path)
		at, _ := slices.BinarySearchFunc(rest, Entry{Path: path}, compare)
		entries, rest = append(append(entries, rest[:at]...), change.New...), rest[at:]
		takeStaged(&rest, path)
	}
	return &Index{Entries: append(entries, rest...)}
}
