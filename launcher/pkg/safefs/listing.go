package safefs

import (
	"cmp"
	"iter"
	"path"
	"slices"
	"strings"
)

// Scan is the listing of a whole tree.
type Scan struct {
	// Dirs has every directory, each before those in it. The first is the root.
	Dirs []*Dir
	// Began and Ended are in nanoseconds.
	Began, Ended int64
}

// Dir is one directory of a Scan.
type Dir struct {
	Path string
	Stat Stat
	// Unread says why the directory has no Entries, if it was not read.
	Unread Unread
	// Entries are sorted by name.
	Entries []Entry
	// Stats matches Entries when Options.Stat is set. One that is zero belongs to an
	// entry that was removed during the scan, and one that was replaced has the new kind.
	Stats []Stat
}

// Entry is a name in a directory. Dir is set for a directory that still was one when
// the scan came to it.
type Entry struct {
	Name string
	Kind Kind
	Dir  *Dir
}

// Unread is a reason for not listing a directory.
type Unread uint8

// The reasons.
const (
	// Skipped was asked for by Options.Skip.
	Skipped Unread = iota + 1
	// Locked is the caller's own directory without the permission to list it.
	Locked
	// Foreign is someone else's, which a box cannot open either.
	Foreign
	// TooDeep lies below MaxDepth.
	TooDeep
)

// Join is the path of the entry with that name.
func (d *Dir) Join(name string) string {
	if d.Path == "." {
		return name
	}
	return d.Path + "/" + name
}

// Name is the last part of the directory's path.
func (d *Dir) Name() string { return path.Base(d.Path) }

// Find returns the entry with that name, or the zero Entry. d may be nil.
func (d *Dir) Find(name string) Entry {
	if d != nil {
		if i, ok := slices.BinarySearchFunc(d.Entries, name, func(e Entry, name string) int { return cmp.Compare(e.Name, name) }); ok {
			return d.Entries[i]
		}
	}
	return Entry{}
}

// All lists d and every directory below it.
func (d *Dir) All() []*Dir { return d.appendAll(nil) }

func (d *Dir) appendAll(dirs []*Dir) []*Dir {
	dirs = append(dirs, d)
	for _, entry := range d.Entries {
		if entry.Dir != nil {
			dirs = entry.Dir.appendAll(dirs)
		}
	}
	return dirs
}

// Find returns the entry at name, or the zero Entry.
func (s *Scan) Find(name string) Entry {
	entry := Entry{Name: ".", Kind: Directory, Dir: s.Dirs[0]}
	if name != "." {
		for part := range strings.SplitSeq(name, "/") {
			entry = entry.Dir.Find(part)
		}
	}
	return entry
}

// Locate yields each name that one of the files has, and that file's value. The scan must have Stats.
func Locate[V any](s *Scan, files map[ID]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, dir := range s.Dirs {
			for i := 0; i < len(dir.Stats) && len(files) > 0; i++ {
				if value, ok := files[dir.Stats[i].ID]; ok && !yield(dir.Join(dir.Entries[i].Name), value) {
					return
				}
			}
		}
	}
}
