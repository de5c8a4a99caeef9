package gitdir

import (
	"encoding/hex"
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"sync"

	"agentbox/launcher/fspath"
	"agentbox/launcher/workspace/gitdir/gitindex"
)

// largeIndexEntryCount is the size from which a git process costs less than matching every path.
const largeIndexEntryCount = 10_000

// hasPlaceholder reports whether the box has a placeholder at or above path, which is relative to the top.
func (m *member) hasPlaceholder(path string) bool { return fspath.WithinAny(path, m.hidden) }

func (m *member) isHidden(path string) bool {
	return m.hasPlaceholder(path) || m.isHiddenName != nil && m.isHiddenName(m.repo.Top+"/"+path)
}

// listPlaceholderPaths returns the paths of index that lie at or under a placeholder.
func (m *member) listPlaceholderPaths(index *gitindex.Index) (paths []string) {
	for _, hidden := range m.hidden {
		for _, e := range index.Under(hidden) {
			paths = append(paths, string(e.Path))
		}
	}
	return paths
}

// listHiddenNames returns the paths of index for which Options.IsHidden is true.
func (m *member) listHiddenNames(index *gitindex.Index) (paths []string) {
	var mutex sync.Mutex
	var workers sync.WaitGroup
	prefix := m.repo.Top + "/"
	for entries := range slices.Chunk(index.Entries, max(1000, len(index.Entries)/runtime.GOMAXPROCS(0)+1)) {
		workers.Go(func() {
			for _, e := range entries {
				if path := prefix + string(e.Path); m.isHiddenName(path) {
					mutex.Lock()
					paths = append(paths, path[len(prefix):])
					mutex.Unlock()
				}
			}
		})
	}
	workers.Wait()
	return paths
}

// listResets returns, sorted, the changes that give each of paths in index the
// entry that commitID has for it, or none. A submodule's entry has no content, and stays.
func listResets(objects *objectReader, index *gitindex.Index, commitID string, paths []string) (resets []gitindex.Change, err error) {
	if len(paths) == 0 {
		return nil, nil
	}
	commit, err := objects.readCommit(commitID)
	if unlessMissing(err) != nil {
		return nil, err
	}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		// If a partial clone lacks the tree, no entry is known to be committed.
		committed, err := objects.findIndexEntries(commit.tree, path)
		if unlessMissing(err) != nil {
			return nil, err
		}
		staged := index.At(path)
		if gitindex.SameContent(staged, committed) || len(staged) == 1 && staged[0].Mode() == gitindex.Gitlink {
			continue
		}
		for i := range committed {
			committed[i].Skip()
		}
		resets = append(resets, gitindex.Change{Path: path, Old: staged, New: committed})
	}
	return resets, nil
}

func listPaths(changes []gitindex.Change) (paths []string) {
	for _, change := range changes {
		paths = append(paths, change.Path)
	}
	return paths
}

// reportResets adds to the summary the paths of resets whose staged content is in the host's objects.
func (m *member) reportResets(resets []gitindex.Change) {
	var paths []string
	for _, reset := range resets {
		if slices.ContainsFunc(reset.Old, func(e gitindex.Entry) bool {
			return !e.IntentOnly() && (len(reset.New) == 0 || !slices.Equal(e.ID(), reset.New[0].ID()))
		}) {
			paths = append(paths, reset.Path)
		}
	}
	m.reportExposed(paths)
}

// filterInitialIndex resets the hidden paths of the host's index to commitID. It
// returns index itself if none differs, and reads no object if none is tracked.
//
// An entry that an unfinished merge or pick took from a commit stays, or the box would conclude the operation without it.
func (m *member) filterInitialIndex(objects *objectReader, index *gitindex.Index, commitID string, operation Operation) (*gitindex.Index, error) {
	paths := m.listPlaceholderPaths(index)
	if m.isHiddenName != nil && !m.isLargeAndCommitted(objects, index, commitID) {
		paths = append(paths, m.listHiddenNames(index)...)
	}
	for _, name := range []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD"} {
		for id := range strings.FieldsSeq(string(operation[name])) {
			resets, err := listResets(objects, index, id, paths)
			if err != nil {
				return nil, err
			}
			paths = listPaths(resets)
		}
	}
	resets, err := listResets(objects, index, commitID, paths)
	if len(resets) > 0 {
		m.reportResets(resets)
		index = index.With(resets)
	}
	for _, path := range m.hidden {
		for _, e := range index.Under(path) {
			m.CommittedHiddenIDs = append(m.CommittedHiddenIDs, hex.EncodeToString(e.ID()))
		}
	}
	return index, err
}

// isLargeAndCommitted reports whether index is large, and its cached tree shows that it equals commitID.
func (m *member) isLargeAndCommitted(objects *objectReader, index *gitindex.Index, commitID string) bool {
	treeID := index.CachedTreeID(m.repo.hash())
	if len(index.Entries) < largeIndexEntryCount || treeID == nil {
		return false
	}
	commit, err := objects.readCommit(commitID)
	return err == nil && commit.tree == hex.EncodeToString(treeID)
}

// filterIncomingChanges splits the changes that lead from the box's index to host. It withholds
// those that would give a hidden path other content than it has in commitID.
func (m *member) filterIncomingChanges(objects *objectReader, host *gitindex.Index, commitID string, changes []gitindex.Change) (allowed []gitindex.Change, withheld []string, err error) {
	var hidden []string
	for _, change := range changes {
		if len(change.New) > 0 && m.isHidden(change.Path) {
			hidden = append(hidden, change.Path)
		}
	}
	resets, err := listResets(objects, host, commitID, hidden)
	withheld = listPaths(resets)
	m.reportResets(slices.DeleteFunc(resets, func(reset gitindex.Change) bool { return m.stagedByBox[reset.Path] == formatContent(reset.Old) }))
	return slices.DeleteFunc(changes, func(change gitindex.Change) bool {
		_, found := slices.BinarySearch(withheld, change.Path)
		return found
	}), withheld, err
}

func formatContent(entries []gitindex.Entry) string {
	return strings.Join(formatEntries(entries).Entries, "\n")
}

func (m *member) hasHiddenRules() bool { return len(m.hidden) > 0 || m.isHiddenName != nil }

// listHiddenInStash returns the hidden paths whose content in the stash commit stashID
// differs from the commit that it was made on. Its other parents hold the index and the untracked files.
func (m *member) listHiddenInStash(objects *objectReader, stashID string) (paths []string, err error) {
	stash, err := objects.readCommit(stashID)
	if err != nil {
		return nil, err
	}
	baseTree, trees := "", []string{stash.tree}
	for i, id := range stash.parents {
		parent, err := objects.readCommit(id)
		if err != nil {
			return nil, err
		} else if i == 0 {
			baseTree = parent.tree
		} else {
			trees = append(trees, parent.tree)
		}
	}
	for _, tree := range trees {
		err = errors.Join(err, objects.visitChangedFiles(baseTree, tree, "", func(path string) {
			if m.isHidden(path) {
				paths = append(paths, path)
			}
		}))
	}
	return paths, err
}

// checkStash reports the hidden files of the stash commit stashID as exposed. It
// returns whether the box may list that commit, which it may not if an object is missing.
func (m *member) checkStash(objects *objectReader, stashID string) (visible bool, err error) {
	if !m.hasHiddenRules() {
		return true, nil
	}
	paths, err := m.listHiddenInStash(objects, stashID)
	if m.reportExposed(paths); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return len(paths) == 0 && err == nil, err
}
