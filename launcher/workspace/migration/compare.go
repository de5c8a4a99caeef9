package migration

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"agentbox/launcher/disk"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace"
	"agentbox/launcher/workspace/journal"
)

// tree is a snapshot or a live directory. A name is relative to its root.
type tree interface {
	// listChildren sorts by name. previous is the same directory before the run.
	listChildren(name string, dir entry, previous []entry) ([]entry, error)
	openContent(name string, file entry) (io.ReadCloser, error)
}

func listIfDirectory(source tree, name string, dir entry, previous []entry) ([]entry, error) {
	if dir.kind != safefs.Directory || dir.omitted {
		return nil, nil
	}
	return source.listChildren(name, dir, previous)
}

func findChild(children []entry, name string) entry {
	if i, found := slices.BinarySearchFunc(children, name, func(e entry, name string) int { return cmp.Compare(e.name, name) }); found {
		return children[i]
	}
	return entry{}
}

// comparison writes the differences between two trees to a journal.
type comparison struct {
	before, after tree
	// onChange, if set, is called for each journal entry.
	onChange func(entry journal.Entry)
	// onOmission, if set, is called for each path that exists without content on either side.
	onOmission func(name string)
	// skipLargeAfter leaves large files in the user's tree, from which an undo moves them to the journal.
	skipLargeAfter bool

	journal *journal.Journal
}

// writeJournal replaces the journal of the run's first root, and syncs it.
func (c *comparison) writeJournal(run *record.Run, root safefs.Path, before, after entry) error {
	dir := workspace.JournalDir(run, 0)
	if err := disk.RemoveTree(dir); err != nil { // left by an interrupted attempt
		return err
	}
	c.journal = journal.New(dir, run.ID, journal.OwnerOf(string(root)))
	if err := errors.Join(c.comparePath(".", before, after), c.journal.Close()); err != nil {
		return errors.Join(err, disk.RemoveTree(dir))
	}
	return disk.SyncFilesystem(run.Dir)
}

func hasChanged(before, after entry) bool {
	switch {
	case !before.isFile() && !after.isFile():
		return !before.omitted && !after.omitted && before.toVersion() != after.toVersion()
	case before.kind != after.kind || before.perm != after.perm || before.size != after.size:
		return true
	case before.omitted || after.omitted:
		return before.modified != after.modified
	}
	return before.sum != after.sum
}

func (c *comparison) comparePath(name string, before, after entry) error {
	if name != "." && hasChanged(before, after) {
		if err := c.importChange(name, before, after); err != nil {
			return err
		}
	}
	omitted := before.omitted || after.omitted
	if omitted && c.onOmission != nil {
		c.onOmission(name)
	}
	if before.kind == after.kind && (omitted || before.sum == after.sum) {
		return nil
	}
	beforeChildren, err := listIfDirectory(c.before, name, before, nil)
	if err != nil {
		return err
	}
	afterChildren, err := listIfDirectory(c.after, name, after, beforeChildren)
	if err != nil {
		return err
	}
	var names []string
	for _, child := range slices.Concat(beforeChildren, afterChildren) {
		names = append(names, child.name)
	}
	slices.Sort(names)
	for _, child := range slices.Compact(names) {
		if err := c.comparePath(path.Join(name, child), findChild(beforeChildren, child), findChild(afterChildren, child)); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) importChange(name string, before, after entry) error {
	contents := map[journal.Side]io.Reader{}
	for _, version := range []struct {
		side   journal.Side
		source tree
		entry
	}{{journal.Before, c.before, before}, {journal.After, c.after, after}} {
		if !version.isFile() || version.omitted || version.side == journal.After && c.skipLargeAfter && version.size > safefs.MaxInlineBytes {
			continue
		}
		content, err := version.source.openContent(name, version.entry)
		if errors.Is(err, errCorrupt) {
			continue // A replay reports this path as not covered, and restores the others.
		} else if err != nil {
			return err
		}
		defer content.Close()
		contents[version.side] = content
	}
	change := journal.Entry{Path: safefs.Path(name), Before: before.toVersion(), After: after.toVersion()}
	if c.onChange != nil {
		c.onChange(change)
	}
	return c.journal.Import(change, contents)
}

// liveTree stands for the second snapshot, which a run whose launcher was killed lacks.
type liveTree struct {
	root *safefs.Root
	scan *safefs.Scan
	// isExcluded is true of the files that no snapshot has, such as hidden ones.
	isExcluded func(name string, stat safefs.Stat) bool
}

func (t liveTree) listChildren(name string, _ entry, previous []entry) (children []entry, err error) {
	dir := t.scan.Dirs[0]
	if name != "." {
		dir = t.scan.Find(name).Dir
	}
	for i, listed := range dir.Entries {
		stat, file, earlier := dir.Stats[i], dir.Join(listed.Name), findChild(previous, listed.Name)
		if stat.Kind() == 0 || listed.Dir != nil && listed.Dir.Unread == safefs.Skipped || t.isExcluded(file, stat) {
			continue
		}
		child := entry{name: listed.Name, kind: stat.Kind(), perm: stat.Perm(), size: stat.Size, modified: stat.Modified}
		switch {
		case child.kind == safefs.Directory:
			child.omitted = listed.Dir == nil || listed.Dir.Unread != 0
		case !child.isFile():
		case earlier.changed == stat.Changed && earlier.inode == stat.ID.Inode && earlier.size == stat.Size && earlier.modified == stat.Modified:
			child.sum, child.omitted = earlier.sum, earlier.omitted
		default:
			if child.sum, err = t.hashFile(file, child); errors.Is(err, os.ErrPermission) {
				child.omitted = true
			} else if err != nil {
				return nil, err
			}
		}
		children = append(children, child)
	}
	return children, nil
}

func (t liveTree) hashFile(name string, file entry) (sum [32]byte, err error) {
	content, err := t.openContent(name, file)
	if err != nil {
		return sum, err
	}
	defer content.Close()
	return hashContent(io.LimitReader(content, file.size))
}

func (t liveTree) openContent(name string, file entry) (io.ReadCloser, error) {
	if file.kind == safefs.Link {
		target, err := t.root.Readlink(name)
		return io.NopCloser(strings.NewReader(target)), err
	}
	opened, _, err := t.root.OpenFile(name)
	return opened, err
}
