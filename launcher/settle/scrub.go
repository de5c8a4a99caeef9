package settle

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"agentbox/launcher/record"
	"agentbox/launcher/report"
)

// scrubbedMarker exists once Scrub has found nothing left to do.
func scrubbedMarker(store record.Store) string { return filepath.Join(store.Dirs.State, "scrubbed-v1") }

// Scrub deletes the hashes of secrets from the records of release 0.1.0, and keeps their reports masked.
func Scrub(store record.Store) error {
	runs, err := store.All()
	complete := true
	for run := range runs {
		if start, readErr := run.ReadStart(); readErr != nil || start.LegacyMask == nil {
			continue
		}
		if !run.Settled() { // tried again once it is
			complete = false
		} else if claimed, claimErr := run.Claim(); !claimed {
			complete, err = false, errors.Join(err, claimErr)
		} else if scrubErr := scrubRun(run); scrubErr != nil {
			err = errors.Join(err, fmt.Errorf("cannot remove the hashes of secrets from run %s: %w", run.ID, scrubErr))
		}
		run.Release()
	}
	// The marker only saves time, and cannot be made before the state directory exists.
	if complete && err == nil {
		_ = os.WriteFile(scrubbedMarker(store), nil, 0o600)
	} else {
		_ = os.Remove(scrubbedMarker(store))
	}
	return err
}

func scrubRun(run *record.Run) error {
	info, statErr := os.Stat(run.Dir)
	start, err := run.ReadStart()
	if err = errors.Join(statErr, err); err != nil {
		return err
	}
	if err := saveRedacted(run, start); err != nil {
		return err
	}
	start.HasSecrets, start.LegacyMask = true, nil
	if err := run.RewriteStart(start); err != nil {
		return err
	}
	return os.Chtimes(run.Dir, time.Time{}, info.ModTime()) // prune takes the run's age from it
}

// saveRedacted masks a settled run's report with the secrets in start.
func saveRedacted(run *record.Run, start record.Start) error {
	result, err := run.ReadResult()
	if errors.Is(err, os.ErrNotExist) {
		return nil // without a result there is no report
	} else if err != nil {
		return err
	}
	return report.Make(run, start, result, nil).SaveRedacted(run)
}
