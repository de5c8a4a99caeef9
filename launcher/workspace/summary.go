package workspace

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"path"
	"slices"
	"strings"

	"agentbox/launcher/disk"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace/journal"
	"agentbox/launcher/workspace/policy"
	"agentbox/launcher/workspace/quarantine"
)

// maxListed bounds each list of a Summary. The counts are whole.
const maxListed = 1000

// Summary says what a run did to files. A path is relative to the workspace, or
// absolute in another root.
type Summary struct {
	Run       string      `json:"run"`
	Workspace safefs.Path `json:"workspace"`
	// Checkpoint means that the run kept what undo needs.
	Checkpoint bool         `json:"checkpoint"`
	Copy       bool         `json:"copy"`
	HideRoots  safefs.Globs `json:"hideRoots,omitempty"`
	// Shown are the secret-named files that the box was given by name.
	Shown []safefs.Path `json:"shown,omitempty"`
	// Roots are the directories that the run's journals are of. A run of format 1 has none.
	Roots []safefs.Path `json:"roots,omitempty"`

	Added    int      `json:"added"`
	Modified int      `json:"modified"`
	Deleted  int      `json:"deleted"`
	Changes  []Change `json:"changes,omitempty"`
	// Rough is set in format 1 after a crash with no checkpoint: new files count as modified, and deleted ones are missing.
	Rough bool `json:"rough,omitempty"`
	// Flagged are the changes to build and CI files.
	Flagged []Change `json:"flagged,omitempty"`
	// Held is as it was when the run ended. The quarantine says how it is now.
	Held []quarantine.Item `json:"held,omitempty"`
	// Committed are the protected paths that the box committed, stashed or staged.
	Committed []safefs.Path `json:"committed,omitempty"`
	// Stripped lost a setuid or setgid bit.
	Stripped []safefs.Path `json:"stripped,omitempty"`
	// NotCovered is where changes were not observed, and so cannot be undone.
	NotCovered []Omission `json:"notCovered,omitempty"`
	// KeptCopy is set in format 1 for a copy with changes that apply cannot make.
	KeptCopy safefs.Path `json:"keptCopy,omitempty"`

	// ownCount counts the Changes that are not among installed packages. They come first.
	ownCount int
}

// Omission is a file or directory that a run's journals do not cover.
type Omission struct {
	Path safefs.Path `json:"path"`
	Why  string      `json:"why"`
}

// Change is one file that a run changed.
type Change struct {
	Path safefs.Path `json:"path"`
	Kind ChangeKind  `json:"kind"`
	// Flag says why the file deserves a look.
	Flag string `json:"flag,omitempty"`
}

// InPackages reports whether the file is one of an installed package's.
func (c Change) InPackages() bool { return safefs.InDependencies(string(c.Path)) }

// ChangeKind says how a file changed.
type ChangeKind string

// The kinds of change.
const (
	Added    ChangeKind = "added"
	Modified ChangeKind = "modified"
	Deleted  ChangeKind = "deleted"
)

// ChangeOf describes an entry of the journal of root, and flags it if it deserves that.
func (s *Summary) ChangeOf(root safefs.Path, entry journal.Entry) Change {
	change := Change{Path: s.Name(root, entry.Path), Kind: Modified, Flag: policy.Flag(string(entry.Path))}
	if !entry.Before.IsFile() {
		change.Kind = Added
	} else if !entry.After.IsFile() {
		change.Kind = Deleted
	}
	return change
}

// Name is how a Summary names a path in root.
func (s *Summary) Name(root, name safefs.Path) safefs.Path {
	if root == s.Workspace {
		return name
	}
	return (&state{Workspace: s.Workspace}).relative(path.Join(string(root), string(name)))
}

// ReadSummary fails with os.ErrNotExist until the run is finalized, and for a run
// that ended before its box was made.
func ReadSummary(run *record.Run) (summary Summary, err error) {
	err = disk.Load(File(run, summaryFile), &summary)
	return summary, err
}

// ReadLiveSummary says what a run that is not finalized has delivered and held so far. It reports false before its box is made.
func ReadLiveSummary(run *record.Run) (Summary, bool, error) {
	w, err := Load(run)
	if err != nil || !w.prepared {
		return Summary{}, false, err
	}
	summary, _, err := w.buildSummary()
	return summary, true, err
}

// buildSummary also estimates the disk space of the journals.
func (w *Workspace) buildSummary() (s Summary, journalBytes int64, err error) {
	s = Summary{
		Run: w.run.ID, Workspace: w.Workspace, Checkpoint: !w.DropJournal, Copy: w.Copy, HideRoots: w.Hiding.Globs,
		Stripped: w.stripped, NotCovered: w.NotCovered,
	}
	s.Shown = slices.DeleteFunc(slices.Clone(w.Hiding.Shown), func(file safefs.Path) bool { return !w.Hiding.HasSecretName(string(file)) })
	const entryBytes = 256
	seed := maphash.MakeSeed()
	for i, r := range w.roots {
		s.Roots = append(s.Roots, r.Root)
		counted := map[uint64]struct{}{}
		err := journal.ReadEntries(JournalDir(w.run, i), func(entry journal.Entry) {
			if journalBytes += entryBytes + entry.Before.Size + int64(entry.After.Text.Capacity); w.Copy {
				journalBytes += entry.After.Size
			}
			key := maphash.String(seed, string(entry.Path))
			if _, seen := counted[key]; entry.ChangesFile() && (!seen || !entry.Repeat) {
				counted[key] = struct{}{}
				s.Add(s.ChangeOf(r.Root, entry))
			}
		})
		if err != nil {
			return s, 0, err
		}
	}
	SortChanges(s.Changes)
	SortChanges(s.Flagged)
	s.Held, err = w.quarantine.List()
	return s, journalBytes, err
}

// SortChanges puts changes in the order for a reader: by path, with installed packages last.
func SortChanges(changes []Change) {
	slices.SortStableFunc(changes, CompareChanges)
}

// CompareChanges is the order of SortChanges.
func CompareChanges(a, b Change) int {
	if inPackages := a.InPackages(); inPackages != b.InPackages() && inPackages {
		return 1
	} else if inPackages != b.InPackages() {
		return -1
	}
	return cmp.Compare(a.Path, b.Path)
}

// Changed counts the files that changed.
func (s *Summary) Changed() int { return s.Added + s.Modified + s.Deleted }

// Add counts a change, and lists it up to maxListed.
func (s *Summary) Add(change Change) {
	switch change.Kind {
	case Added:
		s.Added++
	case Modified:
		s.Modified++
	case Deleted:
		s.Deleted++
	}
	// An install must not crowd the project's own files out of the list.
	if change.InPackages() {
		if len(s.Changes) < maxListed {
			s.Changes = append(s.Changes, change)
		}
	} else if s.ownCount < maxListed {
		s.Changes = slices.Insert(s.Changes, s.ownCount, change)
		s.Changes, s.ownCount = s.Changes[:min(len(s.Changes), maxListed)], s.ownCount+1
	}
	if change.Flag != "" && len(s.Flagged) < maxListed {
		s.Flagged = append(s.Flagged, change)
	}
}

// HeldPath names a held item as a Summary names files.
func (s *Summary) HeldPath(item quarantine.Item) safefs.Path { return s.Name(item.Root, item.Path) }

// HeldGroup is one finding: the newest item of each path in a protected directory or a database.
type HeldGroup struct {
	// Name is the group's, or its only item's.
	Name  safefs.Path
	Items []quarantine.Item
}

// String reads like ".envrc" or ".husky (17 files)".
func (g HeldGroup) String() string {
	if len(g.Items) == 1 {
		return g.Name.String()
	}
	return fmt.Sprintf("%s (%d files)", g.Name, len(g.Items))
}

// HeldGroups lists what is held and not applied, sorted by name.
func (s *Summary) HeldGroups() (groups []HeldGroup) {
	seen, byName := map[safefs.Path]bool{}, map[safefs.Path][]quarantine.Item{}
	for _, item := range slices.Backward(s.Held) {
		// The box may have written one path many times, and an apply lists what it replaced.
		if name := s.HeldPath(item); !seen[name] && (item.State != quarantine.Kept || item.Final || len(s.Roots) == 0) {
			if seen[name] = true; item.State != quarantine.Applied {
				group := s.Name(item.Root, cmp.Or(item.Group, item.Path))
				byName[group] = append(byName[group], item)
			}
		}
	}
	for name, items := range byName {
		if len(items) == 1 {
			name = s.HeldPath(items[0])
		}
		groups = append(groups, HeldGroup{name, items})
	}
	slices.SortFunc(groups, func(a, b HeldGroup) int { return cmp.Compare(a.Name, b.Name) })
	return groups
}

// Lines are the closing lines of a run. There are none when nothing changed.
func (s *Summary) Lines() []string {
	var lines []string
	say := func(names []safefs.Path, format string) {
		if slices.Sort(names); len(names) > 0 {
			lines = append(lines, fmt.Sprintf(format, Few(slices.Compact(names))))
		}
	}
	if s.Changed() > 0 && s.Copy {
		lines = append(lines, s.Counts()+" in the copy")
	} else if s.Changed() > 0 {
		lines = append(lines, s.Counts())
	}
	var flagged, protected, conflicts, undelivered, missing []safefs.Path
	for _, change := range s.Flagged {
		flagged = append(flagged, change.Path)
	}
	for _, group := range s.HeldGroups() {
		if first := group.Items[0]; first.Conflict && first.State == quarantine.Kept {
			undelivered = append(undelivered, safefs.Path(group.String()))
		} else if first.Conflict {
			conflicts = append(conflicts, safefs.Path(group.String()))
		} else {
			protected = append(protected, safefs.Path(group.String()))
		}
		for _, item := range group.Items {
			if !s.Copy && slices.Contains(s.Committed, s.HeldPath(item)) {
				missing = append(missing, s.HeldPath(item))
			}
		}
	}
	say(flagged, "flagged, read before you build or push: %s")
	say(protected, "held for review, because the host would run them: %s")
	say(conflicts, "held as conflicts, so your versions stay: %s")
	say(undelivered, "not delivered, and kept with the held items: %s")
	say(s.Committed, "flagged, read before you check out or merge: the box's commits change %s")
	say(missing, "your tree lacks the committed %s until you apply it, so `git commit -a` would take it back")
	say(s.Stripped, "removed the setuid or setgid bit of %s")
	for _, omission := range s.NotCovered[:min(len(s.NotCovered), 3)] {
		if len(s.Roots) > 0 || !s.Checkpoint {
			lines = append(lines, fmt.Sprintf("no undo for %s: %s", omission.Path, omission.Why))
		}
	}
	if s.KeptCopy != "" {
		lines = append(lines, fmt.Sprintf("some changes are too large for apply, so the copy is kept in %s", s.KeptCopy))
	}
	return lines
}

// Counts reads like "files: 2 added, 1 deleted".
func (s *Summary) Counts() string {
	var parts []string
	for i, count := range []int{s.Added, s.Modified, s.Deleted} {
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, []ChangeKind{Added, Modified, Deleted}[i]))
		}
	}
	if len(parts) == 0 {
		return "files: none changed"
	}
	return "files: " + strings.Join(parts, ", ")
}
