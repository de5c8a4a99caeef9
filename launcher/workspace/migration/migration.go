// Package migration converts the runs of release 0.1.0, which kept snapshots of the
// whole workspace in a store per project, to runs with a journal.
//
// Each conversion writes the Summary last, so it is repeated after a crash at any point.
package migration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/journal"
	"agentbox/launcher/workspace/quarantine"
)

// Arguments of workspace.File.
const (
	summaryFile  = "summary.json"
	reversalFile = "reversal.json"
	stateFile    = "state.json"
)

// reversal is what an undo needed besides the snapshots.
type reversal struct {
	Repos []repoReversal `json:"staged,omitempty"`
	// Moves are of hidden files and private directories whose parent the box renamed.
	Moves []move `json:"moved,omitempty"`
}

type repoReversal struct {
	Top     safefs.Path         `json:"top"`
	Changes gitdir.IndexChanges `json:"changes"`
	// CommittedByOthers are the paths that the user or another box committed during the run.
	CommittedByOthers []safefs.Path `json:"others,omitempty"`
}

// move has paths relative to the workspace.
type move struct {
	From safefs.Path `json:"from"`
	To   safefs.Path `json:"to"`
}

func needsConversion(summary *workspace.Summary) bool {
	return summary.Checkpoint && len(summary.Roots) == 0
}

// ConvertRun gives a finalized run of release 0.1.0 a journal, and updates summary, which is
// the run's stored one. It does nothing for any other run. After an error the run is unchanged.
func ConvertRun(run *record.Run, summary *workspace.Summary) error {
	if !needsConversion(summary) {
		return nil
	}
	err := disk.Exclusively(run.Store().Dirs.Project(string(summary.Workspace)), func() error {
		stored, err := workspace.ReadSummary(run) // Another process may have converted it meanwhile.
		if err == nil && needsConversion(&stored) {
			err = convertSnapshots(run, &stored)
		}
		if err == nil {
			*summary = stored
		}
		return err
	})
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("the checkpoint of run %s has been pruned", run.ID)
	} else if err != nil {
		return fmt.Errorf("cannot convert the checkpoint of run %s to a journal: %w", run.ID, err)
	}
	return nil
}

func convertSnapshots(run *record.Run, summary *workspace.Summary) error {
	info, err := os.Stat(run.Dir)
	if err != nil {
		return err
	}
	defer func() { _ = os.Chtimes(run.Dir, time.Time{}, info.ModTime()) }() // prune takes the run's age from it
	snapshots, err := openStore(run, summary.Workspace)
	if err != nil {
		return err
	}
	defer snapshots.close()
	var stored reversal
	before, beforeErr := snapshots.loadRoot(run, journal.Before)
	after, afterErr := snapshots.loadRoot(run, journal.After)
	if err := errors.Join(beforeErr, afterErr, disk.Load(workspace.File(run, reversalFile), &stored)); err != nil {
		return err
	}
	if err := (&comparison{before: snapshots, after: snapshots}).writeJournal(run, summary.Workspace, before, after); err != nil {
		return err
	}
	// The first apply of a copy records its own index changes.
	if !summary.Copy || fspath.Taken(workspace.File(run, workspace.PositionFile)) {
		if err := stored.saveIndexChanges(run); err != nil {
			return err
		}
	}
	for i := range summary.Held {
		summary.Held[i].Final = true
	}
	err = markItemsFinal(run, func(item quarantine.Item) bool {
		return slices.ContainsFunc(summary.Held, func(held quarantine.Item) bool { return held.Number == item.Number })
	})
	if err != nil {
		return err
	}
	summary.Roots = []safefs.Path{summary.Workspace}
	return disk.SaveDurably(workspace.File(run, summaryFile), summary)
}

func (r reversal) saveIndexChanges(run *record.Run) error {
	changes := map[safefs.Path]gitdir.IndexChanges{}
	for _, repo := range r.Repos {
		changes[repo.Top] = repo.Changes
	}
	return disk.SaveDurably(workspace.File(run, workspace.IndexChangesFile), changes)
}

// markItemsFinal keeps a later item of the same path from replacing one that is the only copy of the box's version.
func markItemsFinal(run *record.Run, isSelected func(quarantine.Item) bool) error {
	items, err := quarantine.New(run.Dir).List()
	for _, item := range items {
		if err == nil && !item.Final && isSelected(item) {
			item.Final = true
			err = disk.SaveDurably(filepath.Join(run.Dir, "held", strconv.Itoa(item.Number)+".json"), item)
		}
	}
	return err
}

// PrepareReplay handles what the journal of a converted run cannot express, before it is replayed to side.
// It renames the hidden files that moved with a parent directory. Unless force is set, it returns the
// paths that an undo must skip because others committed them during the run, by the top of their repository.
func PrepareReplay(run *record.Run, project safefs.Path, side journal.Side, force bool, isSelected func(file string) bool) (map[string][]string, error) {
	var stored reversal
	if err := disk.Load(workspace.File(run, reversalFile), &stored); err != nil {
		return nil, ignoreMissing(err)
	}
	if root, err := safefs.Open(string(project)); err == nil { // The replay reports a missing workspace.
		defer root.Close()
		for _, moved := range stored.Moves {
			from, to := string(moved.From), string(moved.To)
			if side == journal.Before {
				from, to = to, from
			}
			_, fromErr := root.Stat(from)
			if _, toErr := root.Stat(to); fromErr == nil && safefs.Missing(toErr) && isSelected(root.Abs(to)) {
				_ = root.Move(from, root, to) // Otherwise the file and its directory stay.
			}
		}
	}
	skipped := map[string][]string{}
	for _, repo := range stored.Repos {
		for _, name := range repo.CommittedByOthers {
			if side == journal.Before && !force {
				skipped[string(repo.Top)] = append(skipped[string(repo.Top)], string(name))
			}
		}
	}
	return skipped, nil
}

func ignoreMissing(err error) error {
	if safefs.Missing(err) {
		return nil
	}
	return err
}
