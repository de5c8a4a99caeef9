package gitdir

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/launcher/disk"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace/gitdir/gitindex"
)

const journalSuffix = ".journal.json"

// indexJournal records what reconciliation changed in the index and the unfinished
// operation of one host repository. Its file is created by the first such
// change, and remains after Settle.
type indexJournal struct {
	Top     safefs.Path  `json:"top"`
	Applied IndexChanges `json:"applied"`
	// Pending is stored before the host is changed. Whether it took effect is read from the host.
	Pending IndexChanges `json:"pending,omitzero"`
}

// ReadIndexChanges returns, by repository top, what run has changed so far in
// the host's indexes and unfinished operations. It changes nothing.
func ReadIndexChanges(run *record.Run) (map[safefs.Path]IndexChanges, error) {
	entries, err := os.ReadDir(run.Dir)
	if err != nil {
		return nil, err
	}
	changes := map[safefs.Path]IndexChanges{}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), memberPrefix) || !strings.HasSuffix(entry.Name(), journalSuffix) {
			continue
		}
		path := filepath.Join(run.Dir, entry.Name())
		journal, err := readResolvedJournal(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read the index journal %q: %w", path, err)
		}
		if !journal.Applied.isEmpty() {
			changes[journal.Top] = journal.Applied
		}
	}
	return changes, nil
}

func readResolvedJournal(path string) (journal indexJournal, err error) {
	if err := disk.Load(path, &journal); err != nil || journal.Pending.isEmpty() {
		return journal, err
	}
	repo, err := Open(string(journal.Top))
	if err == nil && repo != nil {
		err = journal.resolvePending(context.Background(), repo, nil)
	}
	return journal, err
}

// resolvePending moves to j.Applied the part of j.Pending that took effect in repo,
// and discards the remainder. index is the index of repo, or nil to read it.
func (j *indexJournal) resolvePending(ctx context.Context, repo *Repo, index *gitindex.Index) (err error) {
	if len(j.Pending.Entries) > 0 && index == nil {
		if index, err = repo.Index(ctx); err != nil {
			return err
		}
	}
	var applied IndexChanges
	for _, change := range j.Pending.Entries {
		if current := formatEntries(index.At(string(change.Path))); current.hasSameContent(change.To) {
			applied.Entries = append(applied.Entries, IndexChange{change.Path, change.From, current})
		}
	}
	if j.Pending.changesOperation() {
		current, err := repo.Operation(ctx)
		if err != nil {
			return err
		}
		if j.Pending.spansOperation(current) {
			applied.From, applied.To = j.Pending.From, current
		}
	}
	j.Applied, j.Pending = coalesceChanges(j.Applied, applied), IndexChanges{}
	return nil
}

// coalesceChanges appends later to earlier. If someone else changed a path in
// between, only the later change remains: reverting it restores their version.
func coalesceChanges(earlier, later IndexChanges) IndexChanges {
	byPath := make(map[safefs.Path]IndexChange, len(earlier.Entries)+len(later.Entries))
	for _, change := range slices.Concat(earlier.Entries, later.Entries) {
		if previous, found := byPath[change.Path]; found && previous.To.hasSameContent(change.From) {
			change.From = previous.From
		}
		byPath[change.Path] = change
	}
	maps.DeleteFunc(byPath, func(_ safefs.Path, change IndexChange) bool { return change.From.hasSameContent(change.To) })
	result := IndexChanges{From: earlier.From, To: earlier.To}
	result.Entries = slices.SortedFunc(maps.Values(byPath), func(a, b IndexChange) int { return cmp.Compare(a.Path, b.Path) })
	if later.changesOperation() {
		if !maps.EqualFunc(earlier.To, later.From, bytes.Equal) {
			result.From = later.From
		}
		result.To = later.To
	}
	return result
}

// resolveJournal loads m.journal and resolves what an interrupted process left pending.
// index is as for resolvePending.
func (m *member) resolveJournal(ctx context.Context, index *gitindex.Index) error {
	if m.journal == nil {
		journal := indexJournal{Top: safefs.Path(m.repo.Top)}
		if err := unlessMissing(disk.Load(m.path(journalSuffix), &journal)); err != nil {
			return err
		}
		m.journal = &journal
	}
	if m.journal.Pending.isEmpty() {
		return nil
	}
	resolved := *m.journal
	if err := resolved.resolvePending(ctx, m.repo, index); err != nil {
		return err
	}
	return m.saveJournal(resolved)
}

func (m *member) saveJournal(journal indexJournal) error {
	err := disk.Save(m.path(journalSuffix), journal)
	if err == nil {
		m.journal = &journal
	}
	return err
}

// applyJournaled stores planned, then calls apply, which makes those changes on the host.
//
// index is the host's index that planned.Entries was computed from. A git process
// outlives a killed launcher, so earlier pending entries are resolved against that same
// snapshot: each one either took effect before it, or is part of planned again.
func (m *member) applyJournaled(ctx context.Context, index *gitindex.Index, planned IndexChanges, apply func() error) error {
	if err := m.resolveJournal(ctx, index); err != nil {
		return err
	}
	if planned.isEmpty() {
		return apply()
	}
	journal := *m.journal
	journal.Pending = planned
	if err := m.saveJournal(journal); err != nil {
		return err
	}
	return errors.Join(apply(), m.resolveJournal(ctx, nil))
}

// setHostOperationPart replaces the part named top of the host's operation, which is current.
func (m *member) setHostOperationPart(ctx context.Context, current Operation, top string, part Operation) error {
	planned := IndexChanges{From: current, To: maps.Clone(current)}
	for name := range current.part(top) {
		delete(planned.To, name)
	}
	maps.Copy(planned.To, part)
	return m.applyJournaled(ctx, nil, planned, func() error { return m.repo.setPart(ctx, top, part) })
}
