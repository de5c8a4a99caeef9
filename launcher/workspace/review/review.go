// Package review shows what a run did to files, and takes the user's tree to how
// it was before the run or after. A move keeps what it replaces, so it can itself
// be taken back, and one that is interrupted is finished by the next command.
package review

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/journal"
	"agentbox/launcher/workspace/migration"
	"agentbox/launcher/workspace/quarantine"
)

// Review is one run. As JSON, it is the output of `agentbox diff --json`.
type Review struct {
	// Summary lists every change while the journals last, and held items as they are now.
	workspace.Summary
	// Position is the side of the run that the workspace was last moved to.
	Position journal.Side         `json:"position"`
	Repos    []gitdir.RepoSummary `json:"repositories,omitempty"`
	// Live is set while the run goes on. It can then be read, and nothing else.
	Live bool `json:"live,omitempty"`

	run        *record.Run
	quarantine *quarantine.Store
	journals   []*journal.Journal
	// changes are in the order for a reader. A path appears again if the user edited it between two of the run's writes.
	changes []change
	// moved is set once an undo or an apply has finished.
	moved bool
	// lastRunItem is the number of the last item that the run itself held. Later ones are from undo and apply.
	lastRunItem int
	// noJournal says why the run cannot be undone, if it cannot.
	noJournal error
}

type change struct {
	workspace.Change
	entry journal.Entry
	root  int
}

// Open reads a run.
func Open(run *record.Run) (*Review, error) {
	r := &Review{run: run, quarantine: quarantine.New(run.Dir), Position: journal.After}
	if err := r.readSummary(); err != nil {
		return nil, err
	}
	if r.Copy {
		r.Position = journal.Before
	}
	if err := errors.Join(r.readPosition(), r.readJournals(), r.readHeld(), r.readRepos()); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Review) readSummary() (err error) {
	if r.Summary, err = workspace.ReadSummary(r.run); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if r.Summary, r.Live, err = workspace.ReadLiveSummary(r.run); err != nil || r.Live {
		return err
	}
	// The run may have been finalized between the two.
	if r.Summary, err = workspace.ReadSummary(r.run); !errors.Is(err, os.ErrNotExist) {
		return err
	} else if !r.run.Settled() {
		return message.WithFix(fmt.Errorf("run %s has not made its box yet", r.run.ID), "try again in a moment")
	}
	return message.WithFix(fmt.Errorf("run %s ended before its box was made, and changed nothing", r.run.ID), "name an earlier run; `agentbox ps --all` lists them")
}

// CheckEnded refuses a live run, whose files only its own synchronizer may write.
func (r *Review) CheckEnded() error {
	if r.Live {
		return message.WithFix(fmt.Errorf("run %s has not ended", r.Run), "wait for it, or end it with `agentbox stop %s`", r.Run)
	}
	return nil
}

// Close releases the run's files.
func (r *Review) Close() error {
	err := r.quarantine.Close()
	for _, opened := range r.journals {
		err = errors.Join(err, opened.Close())
	}
	return err
}

func (r *Review) readPosition() error {
	err := disk.Load(workspace.File(r.run, workspace.PositionFile), &r.Position)
	if r.moved = err == nil; errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

func (r *Review) readHeld() (err error) {
	for _, item := range r.Held {
		r.lastRunItem = max(r.lastRunItem, item.Number)
	}
	r.Held, err = r.quarantine.List()
	return err
}

func (r *Review) readRepos() error {
	summary, err := gitdir.ReadSummary(r.run)
	r.Repos = summary.Repos
	return err
}

func (r *Review) readJournals() error {
	switch err := migration.ConvertRun(r.run, &r.Summary); {
	case err != nil:
		r.Checkpoint, r.noJournal = false, message.WithFix(err, "`agentbox diff %s` still lists what changed", r.Run)
	case !r.Checkpoint:
		r.noJournal = message.WithFix(fmt.Errorf("run %s has no checkpoint", r.Run), "leave out --checkpoint=false, and every run can be undone")
	case fspath.Taken(workspace.File(r.run, workspace.PrunedFile)):
		r.Checkpoint = false
		r.noJournal = message.WithFix(fmt.Errorf("the journal of run %s has been pruned", r.Run), "`agentbox diff %s` still lists what changed", r.Run)
	}
	if r.noJournal != nil && !r.Live {
		return nil
	}
	for i, root := range r.Roots {
		dir := workspace.JournalDir(r.run, i)
		r.journals = append(r.journals, journal.New(dir, r.run.ID, journal.OwnerOf(string(root))))
		err := journal.ReadEntries(dir, func(entry journal.Entry) {
			if entry.ChangesFile() {
				r.changes = append(r.changes, change{r.ChangeOf(root, entry), entry, i})
			}
		})
		if err != nil {
			return err
		}
	}
	slices.SortStableFunc(r.changes, func(a, b change) int { return workspace.CompareChanges(a.Change, b.Change) })
	r.Changes = nil
	for i, c := range r.changes {
		if i == 0 || c.Path != r.changes[i-1].Path {
			r.Changes = append(r.Changes, c.Change)
		}
	}
	return nil
}

// Waiting lists the held items that have not been applied. Of several for one path, the last counts.
func (r *Review) Waiting() []quarantine.Item {
	last := map[safefs.Path]int{}
	for _, item := range r.Held {
		if item.State != quarantine.Kept {
			last[r.HeldPath(item)] = item.Number
		}
	}
	var waiting []quarantine.Item
	for _, item := range r.Held {
		if item.State == quarantine.Waiting && last[r.HeldPath(item)] == item.Number {
			waiting = append(waiting, item)
		}
	}
	return waiting
}
