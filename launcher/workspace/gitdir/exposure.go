package gitdir

import (
	"context"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
)

// Bounds on what is hashed at the end of each run, since a hidden directory can be of any size.
const (
	maxHashedFileBytes      = 1 << 20
	maxHashedDirectoryBytes = 8 << 20
	maxHashedDirectoryFiles = 1000
)

func (m *member) reportExposed(paths []string) {
	for _, path := range paths {
		m.Summary.Exposed = append(m.Summary.Exposed, safefs.Path(path))
	}
	slices.Sort(m.Summary.Exposed)
	m.Summary.Exposed = slices.Compact(m.Summary.Exposed)
}

// checkExposure finds hidden content that the host stored in its objects and that no
// pass filtered. It runs once: what is stored after the box has ended was never readable.
func (m *member) checkExposure(ctx context.Context) error {
	if m.Version == 0 || m.Adopted || m.ExposureChecked || !m.hasHiddenRules() {
		return nil
	}
	exposedCount := len(m.Summary.Exposed)
	m.checkLooseObjects(m.hidden)
	m.checkNewStashes(ctx)
	if m.ExposureChecked = true; m.Deferred || len(m.Summary.Exposed) > exposedCount {
		return m.save()
	}
	return nil
}

// checkLooseObjects reports each hidden file whose content is a loose object, except
// content that was committed at the start or that a visible file has too.
func (m *member) checkLooseObjects(hiddenPaths []string) {
	pathsByID := map[string][]string{}
	for _, hidden := range hiddenPaths {
		m.hashFiles(hidden, func(path, id string) {
			if fspath.Taken(filepath.Join(m.repo.CommonDir, "objects", id[:2], id[2:])) && !slices.Contains(m.CommittedHiddenIDs, id) {
				pathsByID[id] = append(pathsByID[id], path)
			}
		})
	}
	if len(pathsByID) == 0 {
		return
	}
	if base, err := m.readBaseIndex(); err == nil {
		for _, e := range base.Entries {
			if id := hex.EncodeToString(e.ID()); pathsByID[id] != nil && !m.hasPlaceholder(string(e.Path)) {
				delete(pathsByID, id)
			}
		}
	}
	for _, paths := range pathsByID {
		m.reportExposed(paths)
	}
}

// hashFiles calls visit with the blob id of each non-empty regular file at or under root, which is relative to the top.
func (m *member) hashFiles(root string, visit func(path, id string)) {
	fileCount, byteCount := 0, 0
	_ = filepath.WalkDir(filepath.Join(m.repo.Top, root), func(absolutePath string, entry fs.DirEntry, _ error) error {
		if fileCount++; fileCount > maxHashedDirectoryFiles || byteCount > maxHashedDirectoryBytes {
			return fs.SkipAll
		} else if entry == nil || !entry.Type().IsRegular() {
			return nil
		}
		path := absolutePath[len(m.repo.Top)+1:]
		if content, err := readFile(hostFiles(m.repo.Top), path, maxHashedFileBytes); err == nil && len(content) > 0 {
			byteCount += len(content)
			sum := m.repo.hash().New()
			fmt.Fprintf(sum, "blob %d\x00%s", len(content), content)
			visit(path, hex.EncodeToString(sum.Sum(nil)))
		}
		return nil
	})
}

// checkNewStashes covers `git stash -u` during the run, which leaves no file to hash.
func (m *member) checkNewStashes(ctx context.Context) {
	objects := m.repo.newObjectReader(ctx)
	defer objects.Close()
	log := m.repo.readStashLog(ctx, m.repo.refsNeedGit())
	for _, id := range logIDs(parseLog(string(log), m.repo.hash().Size())) {
		if slices.Contains(m.Stashes, id) {
			continue
		}
		if _, err := m.checkStash(objects, id); err != nil {
			m.note("the host's stash could not be checked for hidden files: %v", err)
			return
		}
	}
}
