package review

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/journal"
	"agentbox/launcher/workspace/quarantine"
)

// resolve makes the paths of --only absolute. Each is relative to the working directory if one of candidates
// lies at or below that, and otherwise to the workspace, as diff shows it. It fails for one that has none.
func (r *Review) resolve(only []string, candidates []string, what string) (resolved []safefs.Path, err error) {
	cwd, _ := os.Getwd()
	for _, given := range only {
		dirs := []string{fspath.From(fspath.Resolve(cwd), given), fspath.From(string(r.Workspace), given)}
		dirs = append(dirs, path.Join(fspath.Resolve(path.Dir(dirs[0])), path.Base(dirs[0])))
		i := slices.IndexFunc(dirs, func(dir string) bool {
			return slices.ContainsFunc(candidates, func(file string) bool { return fspath.Within(file, dir) })
		})
		if i < 0 {
			return nil, message.WithFix(fmt.Errorf("%s at %q", what, given), "`agentbox diff %s --stat` lists what is there", r.Run)
		}
		resolved = append(resolved, safefs.Path(dirs[i]))
	}
	return resolved, nil
}

// selects is true of every file if only is empty.
func selects(only []safefs.Path, file string) bool {
	return len(only) == 0 || slices.ContainsFunc(only, func(dir safefs.Path) bool { return fspath.Within(file, string(dir)) })
}

// Undo is the Move back to before the run, or with redo the one that takes an undo back.
// With only, it is limited to the files at or below those paths, and moves no ref.
func (r *Review) Undo(redo bool, only []string) (move Move, err error) {
	if move.To = journal.Before; redo {
		move.To = journal.After
	}
	if err := cmp.Or(r.CheckEnded(), r.noJournal); err != nil {
		return move, err
	}
	var changed []string
	for _, c := range r.changes {
		if !r.isUnapplied(c.root) {
			changed = append(changed, path.Join(string(r.Roots[c.root]), string(c.entry.Path)))
		}
	}
	if r.Copy && !r.moved && len(changed) == 0 && (!redo || len(only) > 0) {
		return move, message.WithFix(fmt.Errorf("run %s worked on a copy, and has not been applied", r.Run), "there is nothing to undo")
	}
	move.Only, err = r.resolve(only, changed, "the run changed nothing")
	return move, err
}

// isUnapplied is true of a root whose changes wait for the first apply of a copy.
func (r *Review) isUnapplied(root int) bool {
	return r.Copy && !r.moved && fspath.Within(string(r.Roots[root]), string(r.Workspace))
}

// IsUndone is false for a copy that was never applied.
func (r *Review) IsUndone() bool { return r.moved && r.Position == journal.Before }

// selectHeld picks the items at or below only, and all of a database if it picks any of it.
func (r *Review) selectHeld(items []quarantine.Item, only []string) ([]quarantine.Item, error) {
	files := make([]string, len(items))
	for i, item := range items {
		files[i] = path.Join(string(item.Root), string(item.Path))
	}
	dirs, err := r.resolve(only, files, "nothing is held")
	var units []safefs.Path
	for i, item := range items {
		if selects(dirs, files[i]) && item.Conflict {
			units = append(units, item.Root+"/"+safefs.Path(journal.DatabaseName(string(item.Path))))
		}
	}
	var selected []quarantine.Item
	for i, item := range items {
		if selects(dirs, files[i]) || item.Conflict && slices.Contains(units, safefs.Path(journal.DatabaseName(files[i]))) {
			selected = append(selected, item)
		}
	}
	return selected, err
}

// Apply is the Move that makes a copy's changes and puts held items in place.
// With only, it is limited to the held items at or below those paths.
func (r *Review) Apply(only []string, withHeld bool) (move Move, err error) {
	if err := r.CheckEnded(); err != nil {
		return move, err
	}
	if r.Copy && r.Position == journal.Before && len(only) == 0 {
		if move.To = journal.After; r.noJournal != nil {
			return move, r.noJournal
		}
	}
	selected, err := r.selectHeld(r.Waiting(), only)
	for _, item := range selected {
		if withHeld {
			move.Held = append(move.Held, item.Number)
		}
	}
	return move, err
}

// HasProtected reports whether a Move applies anything but conflicts in ordinary files.
func (r *Review) HasProtected(move Move) bool {
	return slices.ContainsFunc(r.Held, func(item quarantine.Item) bool { return !item.Conflict && slices.Contains(move.Held, item.Number) })
}

// HasUnreviewed reports whether a Move applies anything but the conflicts of an earlier apply, which had passed the policy.
func (r *Review) HasUnreviewed(move Move) bool {
	return r.HasProtected(move) || slices.ContainsFunc(move.Held, func(number int) bool { return number <= r.lastRunItem })
}

// Discardable lists the box's held items at or below only, or all of them.
// A file of the user's that had to make room is among them only if only names it.
func (r *Review) Discardable(only []string) ([]quarantine.Item, error) {
	if err := r.CheckEnded(); err != nil {
		return nil, err
	}
	isBoxs := func(item quarantine.Item) bool { return item.State != quarantine.Kept || item.Final }
	items := slices.DeleteFunc(slices.Clone(r.Held), func(item quarantine.Item) bool { return !isBoxs(item) || item.State == quarantine.Applied })
	selected, err := r.selectHeld(items, only)
	if err != nil {
		return r.selectHeld(r.Held, only)
	}
	return selected, nil
}

// Discard deletes held items.
func (r *Review) Discard(items []quarantine.Item) (err error) {
	turn, err := r.lock()
	if err != nil {
		return err
	}
	defer turn.Close()
	for _, item := range items {
		err = errors.Join(err, r.quarantine.Discard(item))
	}
	return err
}
