package journal

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/pkg/textmerge"
)

// Replay takes a tree to one side of a journal's entries. It has the synchronizer's conflict
// policy: a path that has changed since is merged if that is clean, and otherwise stays.
// What it replaces goes into the journal, so the opposite Replay takes it back.
// If it is interrupted, the same Replay finishes the job.
type Replay struct {
	Root *safefs.Root
	To   Side
	// Selected is nil to replay every path.
	Selected func(path string) bool
	// Overrule is nil unless conflicts are to be overruled. It must move the path out of the tree.
	Overrule func(path string) error
	// Conflict, if set, gets the version that a path did not take, or nil for a removal.
	Conflict func(path string, content *safefs.Content) error
	// Written, if set, hears of each file that was put in place.
	Written func(path string, stat safefs.Stat)
}

// Outcome says what a Replay did. It counts no directories.
type Outcome struct {
	Made int `json:"made"`
	// Kept has changed since or is in use, and was left as it is.
	Kept []safefs.Path `json:"kept,omitempty"`
	// NotCovered has no stored content to put in place.
	NotCovered []safefs.Path `json:"notCovered,omitempty"`
}

// step is the plan for one path.
type step struct {
	path string
	// last is the last Entry to be replayed.
	last    Entry
	current safefs.Stat
	// currentObject is the name under which the journal keeps the current file, if an Entry describes it.
	currentObject string
	// target comes from targetObject if that is set, and otherwise from data.
	target       Version
	targetObject string
	data         []byte

	changes, counts, conflict, overrule, notCovered bool
}

type replayer struct {
	Replay
	*Journal
	outcome Outcome
	// parent is the directory that was used last.
	parent *safefs.Root
}

// Replay carries r out. It needs disk space only for merged text, and to copy between file systems.
func (j *Journal) Replay(r Replay) (Outcome, error) {
	byPath := map[string][]Entry{}
	err := ReadEntries(j.dir, func(entry Entry) {
		if name := string(entry.Path); r.Selected == nil || r.Selected(name) || r.Selected(DatabaseName(name)) {
			byPath[name] = append(byPath[name], entry)
		}
	})
	if err != nil || len(byPath) == 0 {
		return Outcome{}, err
	}
	if err := j.openObjects(os.O_RDONLY); err != nil {
		return Outcome{}, err
	}
	p := &replayer{Replay: r, Journal: j}
	defer p.closeParent()
	var steps []*step
	for _, name := range slices.Sorted(maps.Keys(byPath)) {
		steps = append(steps, p.plan(name, byPath[name]))
	}
	p.joinDatabases(steps)
	err = p.execute(steps)
	slices.Sort(p.outcome.Kept)
	return p.outcome, err
}

// plan follows a path's entries from what the tree has now.
func (p *replayer) plan(name string, entries []Entry) *step {
	from := Before
	if p.To == Before {
		from = After
		slices.Reverse(entries)
	}
	s := &step{path: name, last: entries[len(entries)-1]}
	if dir, err := p.openParent(name, false); err == nil {
		p.clearTemporary(dir, p.temporaryName(s.last.ID))
		s.current, _ = dir.Stat(path.Base(name))
	}
	content, _ := p.Root.ReadContent(name, s.current, false) // A file that cannot be read matches by its size and time.
	defer content.Close()
	if s.target = NewVersion(s.current, SumOf(content)); content != nil {
		s.data = content.Data
	}
	for _, entry := range entries {
		if p.To == After {
			s.conflict = false // A later entry starts from the user's own version.
		}
		p.follow(s, entry, from, content)
	}
	return s
}

func (p *replayer) follow(s *step, entry Entry, from Side, current *safefs.Content) {
	matches := func(side Side) bool {
		return s.target.Matches(entry.Version(side)) || !s.changes && p.hasSameData(entry, side, current)
	}
	target := entry.Version(p.To)
	// An interrupted Replay leaves nothing at a path that changes between file and directory.
	interrupted := s.target.Kind == 0 && (entry.Before.Kind == safefs.Directory) != (entry.After.Kind == safefs.Directory)
	atSource, atTarget := matches(from), matches(p.To)
	switch {
	case atTarget && (!atSource || !p.hasObject(entry, p.To)):
	case atSource || interrupted:
		if !s.changes && atSource {
			s.currentObject = objectName(entry.ID, from)
		}
		p.take(s, entry)
	case s.target.Kind == safefs.Directory && target.Kind == safefs.Directory: // with permissions of the user's
	case s.target.Kind == safefs.Directory && target.Kind == 0 && entry.Version(from).Kind == safefs.Directory:
		p.take(s, entry)
	case p.merge(s, entry, from):
	case p.Overrule != nil:
		s.overrule = s.overrule || !s.changes
		p.take(s, entry)
	default:
		s.conflict = true
	}
}

// take makes the entry's Version on the side To the step's target.
func (p *replayer) take(s *step, entry Entry) {
	target, object, data := entry.Version(p.To), "", []byte(nil)
	if target.IsFile() {
		if data = p.Text(entry, p.To); p.hasObject(entry, p.To) {
			object = objectName(entry.ID, p.To)
		} else if data == nil {
			s.notCovered = true
			return
		}
	}
	s.target, s.targetObject, s.data, s.changes, s.counts = target, object, data, true, s.counts || entry.ChangesFile()
}

func (p *replayer) merge(s *step, entry Entry, from Side) bool {
	if entry.Before.Kind != safefs.File || entry.After.Kind != safefs.File || s.target.Kind != safefs.File || s.target.Sum == (Sum{}) {
		return false
	}
	if IsDatabase(&safefs.Content{Data: s.data}) { // Even an entry that changes no byte stands for the database's log.
		return false
	}
	merged := s.data
	if !entry.Before.sameData(entry.After) {
		base, theirs := p.Text(entry, from), p.Text(entry, p.To)
		var clean bool
		if merged, clean = textmerge.Merge(base, s.data, theirs); !clean || base == nil || theirs == nil {
			return false
		}
	}
	perm := s.target.Perm
	if perm == entry.Version(from).Perm {
		perm = entry.Version(p.To).Perm
	}
	version := Version{Kind: safefs.File, Perm: perm, Size: int64(len(merged)), Modified: time.Now().UnixNano(), Sum: SumData(merged)}
	if !version.Matches(s.target) {
		s.target, s.targetObject, s.data, s.changes, s.counts = version, "", merged, true, true
	}
	return true
}

func (v Version) sameData(other Version) bool { return v.Sum == other.Sum && v.Sum != Sum{} }

// joinDatabases changes all of a database's files or none.
func (p *replayer) joinDatabases(steps []*step) {
	units := map[string][]*step{}
	for _, s := range steps {
		units[DatabaseName(s.path)] = append(units[DatabaseName(s.path)], s)
	}
	for name, members := range units {
		if !slices.ContainsFunc(members, func(s *step) bool { return s.changes && s.current.Kind() != safefs.Directory }) {
			continue
		}
		blocked := slices.ContainsFunc(members, func(s *step) bool { return s.conflict || s.notCovered })
		for _, suffix := range DatabaseSuffixes {
			stat, _ := p.Root.Stat(name + suffix)
			isMember := slices.ContainsFunc(members, func(s *step) bool { return s.path == name+suffix })
			// A log that the run did not write belongs to a later state of the database.
			laterLog := !isMember && stat.Kind() == safefs.File && stat.Size > 0 && (suffix == "-wal" || suffix == "-journal") && p.isDatabase(name)
			if laterLog && p.Overrule != nil {
				laterLog = p.Overrule(name+suffix) != nil
			}
			blocked = blocked || laterLog || stat.Kind() == safefs.File && (isMember || suffix == "") && p.Root.IsOpenForWriting(name+suffix)
		}
		for _, s := range members {
			if blocked && s.changes {
				s.changes, s.conflict = false, true
			}
		}
	}
}

func (p *replayer) isDatabase(name string) bool {
	file, _, err := p.Root.OpenFile(name)
	if err != nil {
		return false
	}
	defer file.Close()
	return IsDatabase(&safefs.Content{File: file})
}

// IsDatabase reports whether content, which may be nil, starts with SQLite's header.
func IsDatabase(content *safefs.Content) bool {
	const header = "SQLite format 3\x00"
	if content == nil {
		return false
	}
	start := content.Data
	if content.File != nil {
		start = make([]byte, len(header))
		_, _ = content.File.ReadAt(start, 0)
	}
	return len(start) >= len(header) && string(start[:len(header)]) == header
}

// execute removes from the bottom up, and then writes from the top down.
func (p *replayer) execute(steps []*step) error {
	for _, s := range slices.Backward(steps) {
		if err := p.handleError(s, p.clear(s)); err != nil {
			return err
		}
	}
	for _, s := range steps {
		if s.changes && s.target.Kind != 0 {
			if err := p.handleError(s, p.put(s)); err != nil {
				return err
			}
		}
		if err := p.report(s); err != nil {
			return err
		}
	}
	return nil
}

// handleError turns a race with the user, or something of theirs that is in the way, into a conflict.
func (p *replayer) handleError(s *step, err error) error {
	if errors.Is(err, safefs.ErrChanged) || errors.Is(err, safefs.ErrInUse) || safefs.Missing(err) {
		s.changes, s.conflict = false, true
		return nil
	}
	return err
}

func (p *replayer) report(s *step) error {
	if s.changes && s.counts {
		p.outcome.Made++
	}
	if s.notCovered {
		p.outcome.NotCovered = append(p.outcome.NotCovered, safefs.Path(s.path))
	}
	if !s.conflict {
		return nil
	}
	p.outcome.Kept = append(p.outcome.Kept, safefs.Path(s.path))
	if p.Conflict == nil || s.last.Version(p.To).Kind == safefs.Directory {
		return nil
	}
	content, err := p.openVersion(s.last, p.To)
	if err != nil {
		return err
	}
	defer content.Close()
	return p.Conflict(s.path, content)
}

// clear removes what the target cannot be renamed over.
func (p *replayer) clear(s *step) error {
	isDirectory := s.current.Kind() == safefs.Directory
	switch {
	case !s.changes || s.current.Kind() == 0:
		return nil
	case s.overrule:
		s.current = safefs.Stat{}
		return p.Overrule(s.path)
	case s.target.Kind != 0 && isDirectory == (s.target.Kind == safefs.Directory):
		return nil
	}
	err := p.write(s, nil)
	switch notEmpty := errors.Is(err, unix.ENOTEMPTY); {
	case notEmpty && s.target.Kind == 0: // It stays for the user's files in it.
		s.changes = false
		return nil
	case notEmpty && p.Overrule != nil:
		err = p.Overrule(s.path)
	case notEmpty:
		err = safefs.ErrChanged
	}
	s.current = safefs.Stat{}
	return err
}

func (p *replayer) put(s *step) error {
	v := s.target
	return p.write(s, &safefs.Content{Stat: safefs.NewStat(v.Kind, v.Perm, v.Size, v.Modified), Data: s.data})
}

func (p *replayer) write(s *step, after *safefs.Content) error {
	dir, err := p.openParent(s.path, after != nil)
	if err != nil {
		return err
	}
	w := newWrite(dir, &Change{Path: s.path, Before: s.current, After: after}, p.temporaryName(s.last.ID))
	fromObject := after != nil && s.targetObject != ""
	if !fromObject {
		w.stage(p.owner)
	} else if w.Err = LinkOrCopy(p.objects, s.targetObject, dir, w.temporary); w.Err == nil {
		if w.staged, w.Err = dir.Stat(w.temporary); p.To == After && w.Err == nil {
			w.inheritAttributes(nil)
		}
	}
	if w.Err == nil && !w.isDirectory() && s.current.Kind() != 0 {
		w.Err = p.preserveCurrent(dir, w.name, s)
	}
	w.commit(p.owner)
	if w.removeTemporary(p.keepUnlisted); w.Err != nil {
		return w.Err
	}
	if after != nil && p.Written != nil && !w.isDirectory() {
		p.Written(s.path, w.Stat)
	}
	if fromObject { // It would otherwise remain a second name of the user's file.
		return p.objects.Remove(s.targetObject)
	}
	return nil
}

func (p *replayer) preserveCurrent(dir *safefs.Root, name string, s *step) error {
	if s.currentObject == "" {
		return p.keepUnlisted(dir, name)
	}
	err := LinkOrCopy(dir, name, p.objects, s.currentObject)
	if full := errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT); full && p.To == Before {
		return nil // The run's own file is not worth blocking its undo. A redo then reports it.
	}
	return err
}

func (p *replayer) openParent(name string, create bool) (dir *safefs.Root, err error) {
	parent := path.Dir(name)
	if p.parent != nil && p.parent.Path == p.Root.Abs(parent) {
		return p.parent, nil
	}
	p.closeParent()
	if p.parent, err = p.Root.Sub(parent); create && errors.Is(err, os.ErrNotExist) {
		err = p.Root.Mkdir(parent)
		dir, openErr := p.Root.Sub(parent)
		p.parent, err = dir, cmp.Or(err, openErr)
	}
	return p.parent, err
}

func (p *replayer) closeParent() {
	if p.parent != nil {
		_ = p.parent.Close()
		p.parent = nil
	}
}
