package migration

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"agentbox/launcher/disk"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace"
)

// PruneCheckpoints removes the snapshots of runs that were removed or converted, and the packs that no other snapshot needs.
func PruneCheckpoints(runs record.Store) error {
	projectsDir := filepath.Dir(runs.Dirs.Project("/"))
	projects, err := os.ReadDir(projectsDir)
	err = ignoreMissing(err)
	for _, project := range projects {
		err = errors.Join(err, ignoreMissing(pruneStore(runs, filepath.Join(projectsDir, project.Name(), storeDirName))))
	}
	return err
}

func needsSnapshots(run *record.Run) bool {
	if _, err := os.Lstat(run.Dir); errors.Is(err, os.ErrNotExist) {
		return false
	}
	summary, err := workspace.ReadSummary(run)
	return err != nil || needsConversion(&summary)
}

func pruneStore(runs record.Store, dir string) error {
	lock, err := disk.Lock(dir, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil // Another process is using it.
	} else if err != nil {
		return err
	}
	defer lock.Close()
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	needed := map[string]bool{}
	for _, file := range files {
		if id, _, _ := strings.Cut(file.Name(), "."); strings.HasSuffix(file.Name(), snapshotSuffix) && needsSnapshots(runs.Run(id)) {
			var loaded snapshot
			if disk.Load(filepath.Join(dir, file.Name()), &loaded) != nil {
				return nil //nolint:nilerr // its packs are unknown, so all stay until that run is removed
			}
			needed[file.Name()] = true
			for pack := range loaded.Packs {
				needed[formatPackName(pack)] = true
			}
		}
	}
	if len(needed) == 0 {
		return disk.RemoveTree(dir)
	}
	for _, file := range files {
		if !needed[file.Name()] {
			err = errors.Join(err, os.Remove(filepath.Join(dir, file.Name())))
		}
	}
	return err
}
