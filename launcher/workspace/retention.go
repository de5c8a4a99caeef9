package workspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/quarantine"
)

// A project's journals are kept for this long, and up to this size.
const (
	maxJournalAge   = 14 * 24 * time.Hour
	maxJournalBytes = 10 << 30
)

// PrunedFile is there once a run's journals have been removed.
const PrunedFile = "pruned"

// RetainJournals lists the run's journals with the project's, as an empty file named RUN.BYTES,
// and applies the limits on age and size to the others. Those of a copy that was not applied stay.
func RetainJournals(run *record.Run, workspace safefs.Path, sizeBytes int64) error {
	dir := filepath.Join(run.Store().Dirs.Project(string(workspace)), "journals")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, fmt.Sprint(run.ID, ".", sizeBytes)), nil, 0o600)); err != nil {
		return err
	}
	for _, entry := range slices.Backward(entries) { // A run's id sorts by time.
		id, size, _ := strings.Cut(entry.Name(), ".")
		bytes, _ := strconv.ParseInt(size, 10, 64)
		info, statErr := entry.Info()
		sizeBytes += bytes
		other := run.Store().Run(id)
		if statErr != nil || id == run.ID || time.Since(info.ModTime()) < maxJournalAge && sizeBytes <= maxJournalBytes || !other.Settled() || isUnapplied(other) {
			continue
		}
		if pruneJournals(other) == nil { // `agentbox prune` reports what cannot be removed.
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	return nil
}

func pruneJournals(run *record.Run) error {
	summary, err := ReadSummary(run)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	err = os.WriteFile(File(run, PrunedFile), nil, 0o600)
	for i := 0; err == nil && i < len(summary.Roots); i++ {
		err = disk.RemoveTree(JournalDir(run, i))
	}
	return err
}

func isUnapplied(run *record.Run) bool {
	summary, err := ReadSummary(run)
	if err != nil || !summary.Copy || fspath.Taken(File(run, PositionFile)) {
		return false
	}
	git, err := gitdir.ReadSummary(run)
	return err != nil || summary.Changed() > 0 || git.HasChanges()
}

// HoldsWork reports whether a run's directory has the only copy of something: held
// items, or the changes of a copy that were never applied. It must not be pruned.
func HoldsWork(run *record.Run) bool {
	items, err := quarantine.New(run.Dir).List()
	keptCopy := fspath.Taken(File(run, "copy")) // of format 1
	return err != nil || len(items) > 0 || keptCopy || isUnapplied(run)
}
