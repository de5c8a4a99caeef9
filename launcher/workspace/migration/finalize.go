package migration

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/journal"
	"agentbox/launcher/workspace/quarantine"
)

// state is what release 0.1.0 stored for a run until it was finalized.
type state struct {
	Workspace safefs.Path `json:"workspace"`
	// Working is the directory that the box had as its workspace. It differs from Workspace for a copy.
	Working    safefs.Path `json:"working"`
	Checkpoint bool        `json:"checkpoint"`
	// Began is in nanoseconds, by the file system's clock.
	Began     int64         `json:"began"`
	Guards    []*guard      `json:"guards"`
	HideRoots safefs.Globs  `json:"hideRoots"`
	Hidden    []trackedFile `json:"hidden"`
	// MountPoints are the directories that a mount replaced in the box.
	MountPoints []trackedFile `json:"apart"`
	// Placeholders were created as mount points, and are sorted deepest first.
	Placeholders []safefs.Path `json:"placeholders"`
	// Repos have their git index saved under their index in this list.
	Repos []safefs.Path `json:"repos"`
	// Heads has the commit that each repository had checked out.
	Heads map[safefs.Path]string `json:"heads"`
}

// trackedFile can be found by its ID after its parent directory is renamed.
type trackedFile struct {
	Path safefs.Path `json:"path"`
	ID   safefs.ID   `json:"id"`
	// Cause is "default" for a hidden .env file.
	Cause string `json:"cause"`
}

type finalizer struct {
	state
	run        *record.Run
	quarantine *quarantine.Store
	hiddenIDs  map[safefs.ID]bool
	roots      []*guardedRoot
	summary    workspace.Summary
	// snapshots is nil for a run without a usable checkpoint. before is the root of its snapshot.
	snapshots *store
	before    entry
}

// FinalizeRun finalizes the files of a run of release 0.1.0 whose launcher was killed, and does nothing
// for any other run. The caller holds the run's lock, has ended its box and has finalized its git directories.
func FinalizeRun(ctx context.Context, run *record.Run) error {
	f := &finalizer{run: run, quarantine: quarantine.New(run.Dir), hiddenIDs: map[safefs.ID]bool{}}
	if err := disk.Load(workspace.File(run, stateFile), &f.state); err != nil {
		return ignoreMissing(err)
	}
	var err error
	if f.summary, err = workspace.ReadSummary(run); errors.Is(err, os.ErrNotExist) {
		if err = errors.Join(f.finalizeRoots(ctx), f.quarantine.Close()); err == nil {
			err = disk.SaveDurably(workspace.File(run, summaryFile), f.summary)
		}
	}
	if err != nil {
		return err
	}
	return f.removeState()
}

func (f *finalizer) finalizeRoots(ctx context.Context) error {
	f.summary = workspace.Summary{Run: f.run.ID, Workspace: f.Workspace, Copy: f.Working != f.Workspace, HideRoots: f.HideRoots}
	for _, file := range f.Hidden {
		f.hiddenIDs[file.ID] = file.ID != safefs.ID{}
	}
	for _, dir := range f.Placeholders {
		if parent, err := safefs.Open(path.Dir(string(dir))); err == nil {
			_ = parent.RemoveDir(path.Base(string(dir))) // One that is not empty is the user's.
			_ = parent.Close()
		}
	}
	// No error skips a root, so that as few protected changes as possible stay in the user's tree.
	failures := []error{f.openSnapshot(), markItemsFinal(f.run, func(quarantine.Item) bool { return true })}
	if f.snapshots != nil {
		defer f.snapshots.close()
	}
	for _, stored := range f.Guards {
		g := &guardedRoot{guard: stored, finalizer: f, policy: stored.newPolicy()}
		var err error
		if g.root, err = safefs.Open(string(g.Root)); err == nil {
			defer g.root.Close()
			f.roots, err = append(f.roots, g), g.revertProtected()
		} else {
			err = ignoreMissing(err)
		}
		failures = append(failures, err, g.holdShadowChanges())
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	for _, g := range f.roots {
		if err := errors.Join(f.saveMovedSecrets(g), f.summarizeRoot(ctx, g)); err != nil {
			return err
		}
	}
	workspace.SortChanges(f.summary.Changes)
	var err error
	f.summary.Held, err = f.quarantine.List()
	return errors.Join(err, f.flagCommitted(ctx))
}

// openSnapshot leaves f.snapshots nil if the checkpoint was removed or is damaged.
func (f *finalizer) openSnapshot() error {
	if !f.Checkpoint {
		return nil
	}
	snapshots, err := openStore(f.run, f.Workspace)
	if err != nil {
		return ignoreMissing(err)
	}
	if f.before, err = snapshots.loadRoot(f.run, journal.Before); err == nil {
		f.snapshots = snapshots
		return nil
	}
	if snapshots.close(); errors.Is(err, errCorrupt) {
		return nil
	}
	return ignoreMissing(err)
}

func (f *finalizer) isInSnapshot(root *safefs.Root, name string, stat safefs.Stat) bool {
	if f.snapshots == nil {
		return false
	}
	stored := f.snapshots.findEntry(f.before, name)
	if !stored.isFile() || stored.kind != stat.Kind() || stored.perm != stat.Perm() || stored.size != stat.Size {
		return false
	}
	sum, err := liveTree{root: root}.hashFile(name, stored)
	return err == nil && sum == stored.sum
}

// findMoves returns those of files that are now at another path in g.
func findMoves(g *guardedRoot, files []trackedFile) (moves []move) {
	oldNames := map[safefs.ID]string{}
	for _, file := range files {
		if name, ok := safefs.Below(string(file.Path), string(g.Root)); ok && file.ID != (safefs.ID{}) {
			if stat, _ := g.root.Stat(name); stat.ID != file.ID {
				oldNames[file.ID] = name
			}
		}
	}
	for name, oldName := range safefs.Locate(g.scan, oldNames) {
		moves = append(moves, move{From: safefs.Path(oldName), To: safefs.Path(name)})
	}
	return moves
}

// saveMovedSecrets keeps the .env files that the box moved hidden from later runs.
func (f *finalizer) saveMovedSecrets(g *guardedRoot) error {
	moves := findMoves(g, slices.DeleteFunc(slices.Clone(f.Hidden), func(file trackedFile) bool { return file.Cause != "default" }))
	if len(moves) == 0 {
		return nil
	}
	dir := f.run.Store().Dirs.Project(string(f.Workspace))
	return disk.Exclusively(dir, func() error {
		var paths []safefs.Path
		file := filepath.Join(dir, "strays.json")
		if err := ignoreMissing(disk.Load(file, &paths)); err != nil {
			return err
		}
		for _, moved := range moves {
			paths = append(paths, g.Root+"/"+moved.To)
		}
		return disk.SaveDurably(file, slices.Compact(slices.Sorted(slices.Values(paths))))
	})
}

func (f *finalizer) isExcluded(g *guardedRoot, name string, stat safefs.Stat) bool {
	file := g.root.Abs(name)
	return f.hiddenIDs[stat.ID] || g.Root == g.Origin && f.HideRoots.Cover(file) || slices.Contains(g.Untrusted, safefs.Path(name)) ||
		slices.ContainsFunc(f.Hidden, func(hidden trackedFile) bool { return fspath.Within(file, string(hidden.Path)) })
}

func (f *finalizer) summarizeRoot(ctx context.Context, g *guardedRoot) error {
	if f.snapshots != nil && g.Origin == f.Workspace {
		initial := f.summary
		if err := f.journalWorkspace(ctx, g); !errors.Is(err, errCorrupt) {
			return err
		}
		f.summary = initial
	}
	if f.summary.Rough = true; g.Root != g.Origin {
		f.summary.KeptCopy = g.Root
	}
	for _, dir := range g.scan.Dirs {
		for i, child := range dir.Entries {
			if name := dir.Join(child.Name); child.Dir == nil && dir.Stats[i].ChangedSince(f.Began) && !f.isExcluded(g, name, dir.Stats[i]) {
				version := journal.Version{Kind: safefs.File}
				f.summary.Add(f.summary.ChangeOf(g.Origin, journal.Entry{Path: safefs.Path(name), Before: version, After: version}))
			}
		}
	}
	return nil
}

func (f *finalizer) journalWorkspace(ctx context.Context, g *guardedRoot) error {
	summary := &f.summary
	compared := comparison{
		before: f.snapshots, skipLargeAfter: !summary.Copy,
		after: liveTree{g.root, g.scan, func(name string, stat safefs.Stat) bool { return f.isExcluded(g, name, stat) }},
		onChange: func(entry journal.Entry) {
			if entry.ChangesFile() {
				summary.Add(summary.ChangeOf(f.Workspace, entry))
			}
		},
		onOmission: func(name string) {
			summary.NotCovered = append(summary.NotCovered, workspace.Omission{Path: safefs.Path(name), Why: "the checkpoint does not have its content"})
			if summary.Copy && !safefs.InDependencies(name) && f.mayHaveChanged(g, name) {
				summary.KeptCopy = g.Root
			}
		},
	}
	if err := compared.writeJournal(f.run, f.Workspace, f.before, entry{kind: safefs.Directory}); err != nil {
		return err
	}
	if summary.Checkpoint, summary.Roots = true, []safefs.Path{f.Workspace}; summary.Copy {
		return nil
	}
	return f.saveReversal(ctx, g)
}

func (f *finalizer) mayHaveChanged(g *guardedRoot, name string) bool {
	hasChanged := func(stat safefs.Stat) bool { return stat.ChangedSince(f.Began) }
	if top := g.scan.Find(name).Dir; top != nil {
		return slices.ContainsFunc(top.All(), func(dir *safefs.Dir) bool { return hasChanged(dir.Stat) || slices.ContainsFunc(dir.Stats, hasChanged) })
	}
	stat, err := g.root.Stat(name)
	return err == nil && hasChanged(stat)
}

func (f *finalizer) getIndexStateFile(repoIndex int) string {
	return workspace.File(f.run, "index-"+strconv.Itoa(repoIndex))
}

func (f *finalizer) saveReversal(ctx context.Context, g *guardedRoot) error {
	stored := reversal{Moves: findMoves(g, slices.Concat(f.Hidden, f.MountPoints))}
	for i, top := range f.Repos {
		if repo, _ := gitdir.Open(string(top)); repo != nil { // A removed repository has no index to restore.
			changes, indexErr := gitdir.IndexChangesSince(ctx, repo, f.getIndexStateFile(i))
			committed, err := f.listCommittedByOthers(ctx, repo)
			if err := errors.Join(indexErr, err); err != nil {
				return err
			}
			stored.Repos = append(stored.Repos, repoReversal{top, changes, committed})
		}
	}
	return errors.Join(stored.saveIndexChanges(f.run), disk.SaveDurably(workspace.File(f.run, reversalFile), stored))
}

// listCommittedByOthers compares the commit that the run began on with the one that an undo would leave.
func (f *finalizer) listCommittedByOthers(ctx context.Context, repo *gitdir.Repo) (names []safefs.Path, err error) {
	initial, known := f.Heads[safefs.Path(repo.Top)]
	moves, _ := gitdir.ReadSummary(f.run) // Finalizing git has reported its errors.
	refs, err := repo.Refs(ctx)
	remaining := moves.TrailOf(repo).CommitBefore(refs)
	if err != nil || !known || remaining == initial || remaining == "" {
		return nil, err
	}
	args := []string{"diff-tree", "-r", "-z", "--name-only", initial, remaining}
	if initial == "" {
		args = []string{"ls-tree", "-r", "-z", "--name-only", remaining}
	}
	output, _ := repo.Git(ctx, "", args...) // The initial commit may have been amended and pruned.
	for _, name := range gitdir.Paths(output) {
		names = append(names, safefs.Path(name))
	}
	return names, nil
}

// flagCommitted lists the protected paths that the box committed, stashed or staged.
func (f *finalizer) flagCommitted(ctx context.Context) error {
	moves, _ := gitdir.ReadSummary(f.run) // Finalizing git has reported its errors.
	var blobIDs []string
	workspace.VisitCommitted(ctx, moves, func(file string, kind safefs.Kind, blobID string) {
		for _, g := range f.roots {
			if name, ok := safefs.Below(file, string(g.Origin)); ok && g.policy.Protects(name, kind) {
				blobIDs, f.summary.Committed = append(blobIDs, blobID), append(f.summary.Committed, f.summary.Name(g.Origin, safefs.Path(name)))
			}
		}
	})
	f.summary.Committed = slices.Compact(slices.Sorted(slices.Values(f.summary.Committed)))
	return workspace.Authored(f.run, f.Workspace).AddBlobs(blobIDs)
}

// removeState removes what only finalizing needs, and the state file last.
func (f *finalizer) removeState() (err error) {
	for _, g := range f.Guards {
		if g.ShadowDir != "" {
			err = errors.Join(err, disk.RemoveTree(string(g.ShadowDir)+processedSuffix))
		}
	}
	if f.summary.Copy && f.summary.KeptCopy == "" {
		err = errors.Join(err, disk.RemoveTree(workspace.File(f.run, "copy")))
	}
	for i := range f.Repos {
		err = errors.Join(err, gitdir.RemoveIndexState(f.getIndexStateFile(i)))
	}
	if err != nil {
		return err
	}
	return os.Remove(workspace.File(f.run, stateFile))
}
