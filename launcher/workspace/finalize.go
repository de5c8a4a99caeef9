package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"

	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/replica"
)

// IndexChangesFile has, for a run without a box, the gitdir.IndexChanges of each repository by its top.
const IndexChangesFile = "index-changes.json"

func (w *Workspace) isSummarized() bool { return fspath.Taken(File(w.run, summaryFile)) }

// Deliver brings over what is left of the box's changes, once nothing in the box
// runs. After an error or a kill at any point nothing is lost, and the next call goes on.
func (w *Workspace) Deliver(ctx context.Context) (err error) {
	if !w.prepared || w.isSummarized() {
		return nil
	}
	for i, r := range w.roots {
		if r.ReadOnly {
			continue
		}
		rootErr := w.deliverRoot(ctx, i, r)
		if errors.Is(rootErr, filesync.ErrReplicaLost) {
			w.NotCovered = append(w.NotCovered, Omission{w.relative(r.target()), "its replica was removed, so the run's last changes are missing"})
		} else if rootErr != nil {
			err = errors.Join(err, fmt.Errorf("the box's changes have not all reached %q: %w", r.target(), rootErr))
		}
	}
	if err != nil {
		return errors.Join(err, w.closeRoots(false))
	}
	return nil
}

func (w *Workspace) deliverRoot(ctx context.Context, index int, r *root) error {
	if w.recovering {
		if err := w.reopen(index, r); err != nil {
			return err
		}
	}
	if w.Unboxed {
		w.reverse(r)
	} else if w.recovering {
		r.recovery = w.assessReplica(r)
	}
	err := r.synchronizer.Finish(ctx, r.recovery)
	w.overLimit = w.overLimit || r.synchronizer.IsOverLimit()
	return err
}

// IsOverLimit reports whether Deliver has left a file undelivered because of limits.disk.
func (w *Workspace) IsOverLimit() bool { return w.overLimit }

// reopen takes up a root in a process that did not plan the run.
func (w *Workspace) reopen(index int, r *root) error {
	lost := !r.replica().IsOwnedBy(w.run.ID)
	if lost {
		r.journal = w.newJournal(index, r)
	} else if err := w.open(index, r); err != nil {
		return err
	}
	written := string(r.Root)
	if w.Unboxed {
		written = r.replica().Tree()
	}
	tree, _ := safefs.Open(written) // Without it, no unfinished write counts.
	if tree != nil {
		defer tree.Close()
	}
	if w.isDeferred(r) {
		tree = nil
	}
	if err := r.journal.Recover(tree); err != nil || !lost {
		return err
	}
	return filesync.ErrReplicaLost
}

// assessReplica decides how far to trust a replica that nothing has watched since the launcher died.
func (w *Workspace) assessReplica(r *root) filesync.Recovery {
	if w.Boot != bootID() {
		return filesync.Recovery{HoldReason: "the machine stopped during the run, so it may be incomplete"}
	}
	found := 0
	if tree, err := safefs.Open(r.replica().Tree()); err == nil {
		defer tree.Close()
		if scan, err := tree.Scan(safefs.Options{}); err == nil {
			for _, dir := range scan.Dirs {
				found += len(dir.Entries)
			}
			found -= len(scan.Dirs) - 1
		}
	}
	if found*2 >= r.base.FileCount() {
		return filesync.Recovery{}
	}
	w.NotCovered = append(w.NotCovered, Omission{w.relative(r.target()), "most of its replica was missing after a crash, so no file was removed"})
	return filesync.Recovery{KeepRemoved: true}
}

// reverse is for a run without a box, whose replica still has the state from before. Delivering the
// user's tree to the replica journals what the command changed, and takes its protected changes back.
func (w *Workspace) reverse(r *root) {
	r.synchronizer.Close()
	r.base.SwapSides()
	r.synchronizer = filesync.New(filesync.Options{
		Host: &filesync.Local{Path: r.replica().Tree(), Journal: r.journal}, Replica: &filesync.Local{Path: string(r.Root)},
		Base: r.base, Policy: r.policy, Quarantine: w.quarantine.ForRoot(string(r.Root), string(r.Root)), RevertHeld: true,
	})
}

// Finalize stores the run's Summary and releases the replicas. It comes after Deliver, and after git's refs have crossed.
func (w *Workspace) Finalize(ctx context.Context) error {
	if w.prepared && !w.isSummarized() {
		if err := w.summarize(ctx); err != nil {
			return errors.Join(err, w.closeRoots(false))
		}
	}
	if err := w.closeRoots(w.prepared); err != nil {
		return err
	}
	pool := replica.NewPool(w.run.Store())
	for i, r := range w.roots {
		if pool.Release(r.replica(), w.run.ID); !w.prepared && r.Replica != "" && r.replica() != w.request.Replica { // Half a copy may be what has filled the disk.
			_ = pool.Remove(r.replica())
		}
		if w.DropJournal {
			if err := disk.RemoveTree(JournalDir(w.run, i)); err != nil {
				return err
			}
		}
	}
	for i := 0; w.Unboxed && i < len(w.Branches); i++ {
		if err := gitdir.RemoveIndexState(w.indexStateFile(i)); err != nil {
			return err
		}
	}
	return os.RemoveAll(File(w.run, stateFile))
}

func (w *Workspace) summarize(ctx context.Context) error {
	moves, _ := gitdir.ReadSummary(w.run) // Finalizing git has reported what is wrong with it.
	for _, r := range w.roots {
		// The last fetch may only now show that a held file came from a remote.
		if r.synchronizer != nil && !w.Unboxed && r.synchronizer.HasHeld() && moves.HasChanges() {
			if err := r.synchronizer.Finish(ctx, r.recovery); err != nil && !errors.Is(err, filesync.ErrReplicaLost) {
				return err
			}
		}
	}
	committed, err := w.findCommitted(ctx, moves)
	if err := errors.Join(err, w.saveIndexChanges(ctx), w.closeRoots(true)); err != nil {
		return err
	}
	summary, journalBytes, err := w.buildSummary()
	if summary.Committed = committed; err != nil {
		return err
	}
	if journalBytes == 0 || w.DropJournal {
		return disk.Save(File(w.run, summaryFile), summary)
	}
	// The journals are durable, and only the Summary says which roots they are of.
	if err := disk.SaveDurably(File(w.run, summaryFile), summary); err != nil {
		return err
	}
	return RetainJournals(w.run, w.Workspace, journalBytes)
}

func (w *Workspace) saveIndexChanges(ctx context.Context) error {
	changes := map[safefs.Path]gitdir.IndexChanges{}
	for i := 0; w.Unboxed && i < len(w.Branches); i++ {
		top := w.Branches[i].Top
		if repo, _ := gitdir.Open(string(top)); repo != nil { // A repository that has gone has no index to put back.
			var err error
			if changes[top], err = gitdir.IndexChangesSince(ctx, repo, w.indexStateFile(i)); err != nil {
				return err
			}
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return disk.Save(File(w.run, IndexChangesFile), changes)
}

// closeRoots makes the journals and the held items durable. delivered means that each replica is as its Base says.
func (w *Workspace) closeRoots(delivered bool) (err error) {
	w.watcher.Close()
	err = w.quarantine.Close()
	for _, r := range w.roots {
		if r.journal != nil {
			err = errors.Join(err, r.journal.Close())
		}
		if r.synchronizer != nil {
			r.synchronizer.Close()
			r.base.Close(delivered && err == nil)
		}
		r.journal, r.synchronizer = nil, nil
	}
	return err
}
