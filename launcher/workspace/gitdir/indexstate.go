package gitdir

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"agentbox/launcher/disk"
	"agentbox/launcher/workspace/gitdir/gitindex"
)

func (r *Repo) indexPath() string { return filepath.Join(r.GitDir, "index") }

func operationStatePath(file string) string { return file + ".json" }

// SaveIndexState stores the index and the unfinished operation of repo at file,
// unless file already has them. It is for a run without a private directory,
// whose changes can only be found by comparison.
func SaveIndexState(ctx context.Context, repo *Repo, file string) error {
	if _, err := os.Stat(operationStatePath(file)); err == nil {
		return nil
	}
	operation, err := repo.Operation(ctx)
	if err := errors.Join(err, saveIndex(repo, file)); err != nil {
		return err
	}
	return disk.Save(operationStatePath(file), operation)
}

// saveIndex can use a hard link, since git never writes to an index but replaces it.
func saveIndex(repo *Repo, file string) error {
	if err := os.RemoveAll(file); err != nil || os.Link(repo.indexPath(), file) == nil {
		return err
	}
	data, err := os.ReadFile(repo.indexPath())
	if err != nil {
		return unlessMissing(err)
	}
	return os.WriteFile(file, data, 0o600)
}

// RemoveIndexState removes what SaveIndexState stored at file.
func RemoveIndexState(file string) error {
	return errors.Join(os.RemoveAll(operationStatePath(file)), os.RemoveAll(file))
}

// IndexChangesSince compares repo with what SaveIndexState stored at file.
func IndexChangesSince(ctx context.Context, repo *Repo, file string) (changes IndexChanges, err error) {
	changes.To, err = repo.Operation(ctx)
	if err := errors.Join(err, disk.Load(operationStatePath(file), &changes.From)); err != nil {
		return changes, err
	}
	saved, savedErr := os.Stat(file)
	if current, err := os.Stat(repo.indexPath()); err == nil && savedErr == nil && os.SameFile(saved, current) {
		return changes, nil
	}
	from, fromErr := repo.IndexAt(ctx, file)
	to, toErr := repo.Index(ctx)
	if err := errors.Join(fromErr, toErr); err != nil {
		return changes, err
	}
	changes.Entries = formatChanges(gitindex.Diff(from, to))
	return changes, nil
}
