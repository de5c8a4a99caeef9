package gitdir

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/gitdir/gitindex"
)

// IndexChanges is the difference between two states of a repository's index and
// of its unfinished merge or rebase. It is applied entry by entry, so that
// unrelated staged changes are preserved.
type IndexChanges struct {
	Entries []IndexChange `json:"entries,omitempty"`
	From    Operation     `json:"from,omitempty"`
	To      Operation     `json:"to,omitempty"`
}

// IndexChange is the index entries of one path, before and after.
type IndexChange struct {
	Path safefs.Path   `json:"path"`
	From StagedEntries `json:"from"`
	To   StagedEntries `json:"to"`
}

// StagedEntries is one path's index entries, each "MODE ID STAGE".
type StagedEntries struct {
	Entries []string `json:"entries,omitempty"`
	// Skipped is set for a path outside a sparse checkout.
	Skipped bool `json:"skipped,omitempty"`
}

func (s StagedEntries) hasSameContent(other StagedEntries) bool {
	return slices.Equal(s.Entries, other.Entries)
}

func formatEntries(entries []gitindex.Entry) (staged StagedEntries) {
	for _, e := range entries {
		if !e.IntentOnly() {
			staged = StagedEntries{append(staged.Entries, fmt.Sprintf("%o %x %d", e.Mode(), e.ID(), e.Stage())), e.Skipped()}
		}
	}
	return staged
}

func formatChanges(changes []gitindex.Change) (formatted []IndexChange) {
	for _, c := range changes {
		formatted = append(formatted, IndexChange{safefs.Path(c.Path), formatEntries(c.Old), formatEntries(c.New)})
	}
	return formatted
}

func (c IndexChanges) changesOperation() bool { return !maps.EqualFunc(c.From, c.To, bytes.Equal) }

func (c IndexChanges) isEmpty() bool { return len(c.Entries) == 0 && !c.changesOperation() }

// spansOperation reports whether each file of current is from c.From or c.To.
// An interrupted change leaves a part of either.
func (c IndexChanges) spansOperation(current Operation) bool {
	for name, data := range current {
		if !bytes.Equal(data, c.From[name]) && !bytes.Equal(data, c.To[name]) {
			return false
		}
	}
	return true
}

// Reversed returns the changes that revert c.
func (c IndexChanges) Reversed() IndexChanges {
	reversed := IndexChanges{From: c.To, To: c.From}
	for _, change := range c.Entries {
		reversed.Entries = append(reversed.Entries, IndexChange{change.Path, change.To, change.From})
	}
	return reversed
}

// Stage applies c.Entries to the index of repo. Unless force is set, it keeps an
// entry that equals neither From nor To, and returns its path.
func (c IndexChanges) Stage(ctx context.Context, repo *Repo, force bool) (kept []safefs.Path, err error) {
	if len(c.Entries) == 0 {
		return nil, nil
	}
	index, err := repo.Index(ctx)
	if err != nil {
		return nil, err
	}
	var removals, additions, skipped []byte
	for _, change := range c.Entries {
		name := string(change.Path)
		current := formatEntries(index.At(name))
		done := current.hasSameContent(change.To)
		if !done && !force && !current.hasSameContent(change.From) {
			kept = append(kept, change.Path)
			continue
		}
		if change.To.Skipped {
			skipped = append(append(skipped, name...), 0)
		}
		if done {
			continue
		}
		if len(current.Entries) > 0 {
			removals = fmt.Appendf(removals, "0 %s\t%s\x00", strings.Fields(current.Entries[0])[1], name)
		}
		for _, entry := range change.To.Entries {
			additions = fmt.Appendf(additions, "%s\t%s\x00", entry, name)
		}
	}
	if err := repo.updateIndex(ctx, append(removals, additions...), "--index-info"); err != nil {
		return kept, err
	}
	return kept, repo.updateIndex(ctx, skipped, "--skip-worktree", "--stdin")
}

// Resume ends or restores a merge or rebase, unless another has begun since.
// Call it once the HEAD of repo is at the commit that c.To belongs to.
func (c IndexChanges) Resume(ctx context.Context, repo *Repo) error {
	if !c.changesOperation() {
		return nil
	}
	current, err := repo.Operation(ctx)
	if err != nil || !c.spansOperation(current) {
		return err
	}
	return repo.SetOperation(ctx, c.To)
}
