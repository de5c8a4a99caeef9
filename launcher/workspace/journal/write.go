package journal

import (
	"crypto/rand"
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"agentbox/launcher/pkg/safefs"
)

// TemporaryPrefix starts the name of a file that is being written. No synchronizer transfers such a file.
const TemporaryPrefix = ".agentbox-tmp-"

// IsTemporary reports whether name has TemporaryPrefix.
func IsTemporary(name string) bool { return strings.HasPrefix(name, TemporaryPrefix) }

// Change creates, replaces or removes one entry of a directory. A directory can only
// be created, removed or given other permissions, so a change of kind takes two Changes.
type Change struct {
	// Path is relative to the root.
	Path string
	// Before must still be there, or the Change fails with safefs.ErrChanged. It is zero for a creation.
	Before safefs.Stat
	// After is nil for a removal.
	After *safefs.Content
	// InPlace writes without a temporary file: for a file that is a mount's source, or that nothing reads yet.
	InPlace bool

	// The rest is only for a Journal. BeforeText is the old content, if it is known.
	BeforeSum, AfterSum Sum
	BeforeText          []byte
	// KeepText keeps copies of both versions for diff and for merges.
	KeepText bool
}

func (c *Change) isDirectory() bool {
	return c.Before.Kind() == safefs.Directory || c.After != nil && c.After.Stat.Kind() == safefs.Directory
}

// Result is the outcome of a Change.
type Result struct {
	// Stat is of the new file. If someone has changed that already, it is of the version that was written.
	Stat safefs.Stat
	Err  error
}

// Owner is the user and group of new files. Root sets it when it writes in another user's tree.
type Owner struct{ UID, GID uint32 }

// write is one Change in progress.
type write struct {
	*Change
	Result
	dir       *safefs.Root
	name      string
	temporary string
	staged    safefs.Stat
}

func newWrite(dir *safefs.Root, change *Change, temporary string) *write {
	return &write{Change: change, dir: dir, name: path.Base(change.Path), temporary: temporary}
}

// Apply makes changes to entries of dir, and records nothing. If verify is not nil,
// it is called once all content is copied, and the changes are then made all or none.
func Apply(dir *safefs.Root, changes []Change, verify func() error) []Result {
	return ApplyAs(nil, dir, changes, verify)
}

// ApplyAs is Apply that gives new files to owner, unless that is nil.
func ApplyAs(owner *Owner, dir *safefs.Root, changes []Change, verify func() error) []Result {
	writes := make([]*write, len(changes))
	for i := range changes {
		if writes[i] = newWrite(dir, &changes[i], ""); !changes[i].InPlace {
			writes[i].temporary = TemporaryPrefix + rand.Text()[:12]
			writes[i].stage(owner)
		}
	}
	failTogether(writes, verify)
	results := make([]Result, len(writes))
	for i, w := range writes {
		if w.commit(owner); w.temporary != "" {
			w.removeTemporary(nil)
		}
		results[i] = w.Result
	}
	return results
}

// stage writes the new content under the temporary name.
func (w *write) stage(owner *Owner) {
	if w.Err != nil || w.After == nil || w.isDirectory() {
		return
	}
	if w.staged, w.Err = w.dir.Create(w.temporary, w.After); w.Err == nil {
		w.inheritAttributes(owner)
	}
}

func (w *write) inheritAttributes(owner *Owner) {
	if w.Before.Kind() == safefs.File && w.staged.Kind() == safefs.File {
		w.dir.CopyAttributes(w.name, w.dir, w.temporary)
	} else if owner != nil {
		w.Err = w.dir.Chown(w.temporary, owner.UID, owner.GID)
	}
}

func failTogether(writes []*write, verify func() error) {
	if verify == nil {
		return
	}
	err := verify()
	for _, w := range writes {
		if err == nil {
			err = w.Err
		}
	}
	for _, w := range writes {
		w.Err = err
	}
}

func (w *write) commit(owner *Owner) {
	switch {
	case w.Err != nil:
	case w.isDirectory():
		w.Err = w.commitDirectory(owner)
	case w.InPlace && w.After == nil:
		w.Err = w.dir.Remove(w.name)
	case w.InPlace && w.Before.Kind() == 0:
		w.Stat, w.Err = w.dir.Create(w.name, w.After)
	case w.InPlace:
		w.Stat, w.Err = w.dir.Overwrite(w.name, w.After)
	case w.After == nil:
		w.Err = w.dir.CompareAndRemove(w.name, w.temporary, w.Before)
	default:
		if w.Err = w.dir.CompareAndSwap(w.temporary, w.name, w.Before); w.Err == nil {
			// The rename has altered the change time. A later save must not pass for what was written.
			if w.Stat, _ = w.dir.Stat(w.name); !w.Stat.SameVersion(w.staged) {
				w.Stat = w.staged
			}
		}
	}
	if errors.Is(w.Err, unix.EEXIST) || safefs.Missing(w.Err) {
		w.Err = safefs.ErrChanged
	}
}

func (w *write) commitDirectory(owner *Owner) (err error) {
	if w.After == nil {
		return w.dir.RemoveDir(w.name)
	}
	if w.Before.Kind() == 0 {
		if err = w.dir.MkdirWithPerm(w.name, w.After.Stat.Perm()); err == nil && owner != nil {
			err = w.dir.Chown(w.name, owner.UID, owner.GID)
		}
	}
	if err == nil {
		w.Stat, err = w.dir.Stat(w.name)
	}
	if err == nil && w.Stat.Kind() != safefs.Directory {
		return safefs.ErrChanged
	}
	if perm := w.After.Stat.Perm() | w.Stat.Perm()&unix.S_ISGID; err == nil && perm != w.Stat.Perm() {
		if err = w.dir.Chmod(w.name, perm); err == nil {
			w.Stat, err = w.dir.Stat(w.name)
		}
	}
	return err
}

// removeTemporary deletes the staged file or the replaced one. Anything else at that
// name is a save that raced with the commit, and goes to keep first if that is not nil.
func (w *write) removeTemporary(keep func(dir *safefs.Root, name string) error) {
	if w.isDirectory() || w.Err == nil && w.Before.Kind() == 0 {
		return
	}
	if w.Err != nil && keep != nil {
		if left, err := w.dir.Stat(w.temporary); err != nil || !left.SameVersion(w.staged) && keep(w.dir, w.temporary) != nil {
			return
		}
	}
	_ = w.dir.Remove(w.temporary) // There is none if staging failed.
}

// OwnerOf is the Owner for new files in the directory dir, or nil if they are the caller's.
func OwnerOf(dir string) *Owner {
	var stat unix.Stat_t
	if unix.Geteuid() != 0 || unix.Stat(dir, &stat) != nil || stat.Uid == 0 && stat.Gid == 0 {
		return nil
	}
	return &Owner{stat.Uid, stat.Gid}
}
