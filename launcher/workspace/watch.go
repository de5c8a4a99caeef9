package workspace

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/provenance"
)

// WatchHooks connect the synchronizers to the rest of a run.
type WatchHooks struct {
	// SetHidden tells git in the box of a placeholder. It may be nil.
	SetHidden func(file string, hidden bool) error
	// Abort ends the run, for filesync.ErrGrowthLimit or filesync.ErrReplicaLost.
	Abort func(error)
}

// stateSyncDelay spares a short run the wait for the disk.
const stateSyncDelay = 200 * time.Millisecond

// Watch lets edits cross both ways until stop is called.
func (w *Workspace) Watch(hooks WatchHooks) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	w.setHidden, w.Hiding.OnAlias = hooks.SetHidden, func(file string) { w.recheck(file) }
	for _, r := range w.roots {
		if !w.Unboxed {
			running.Go(func() {
				if err := r.synchronizer.Run(ctx); err != nil {
					hooks.Abort(err)
				}
			})
		}
	}
	// After a power cut, only the state says which journals the run has.
	durable := time.AfterFunc(stateSyncDelay, func() { _ = disk.Sync(File(w.run, stateFile)) })
	return func() {
		durable.Stop()
		cancel()
		running.Wait()
	}
}

// Flush returns once the changes from before the call have crossed. It is for a run that is being watched.
func (w *Workspace) Flush(ctx context.Context) (err error) {
	for _, r := range w.roots {
		if !w.Unboxed {
			err = errors.Join(err, r.synchronizer.Flush(ctx))
		}
	}
	return err
}

// GitChanged asks again about the files whose verdict depends on where HEAD and the remotes' branches stand.
func (w *Workspace) GitChanged() {
	w.committed.Forget()
	w.mutex.Lock()
	masked := slices.Collect(maps.Keys(w.maskedLater))
	w.mutex.Unlock()
	for _, file := range append(masked, w.HiddenPaths()...) {
		if w.committed.IsTracked(file) {
			w.recheck(file)
		}
	}
	for _, r := range w.roots {
		r.synchronizer.Recheck(slices.DeleteFunc(w.quarantine.ForRoot(string(r.Root), "").WaitingPaths(), safefs.InDependencies)...)
	}
}

func (w *Workspace) recheck(file string) {
	if r, name := w.findRoot(file); r != nil && name != "." {
		r.synchronizer.Recheck(name)
	}
}

func (w *Workspace) noteMask(file string, hidden bool) error {
	w.mutex.Lock()
	if w.maskedLater[file] = true; !hidden {
		delete(w.maskedLater, file)
	}
	w.mutex.Unlock()
	if w.setHidden == nil {
		return nil
	}
	return w.setHidden(file, hidden)
}

func (w *Workspace) noteDelivery(file string, hostStat, replicaStat safefs.Stat) {
	// A file that was shown by name has the user's secret in it too.
	if !w.Unboxed && !w.Copy && w.Hiding.HasSecretName(file) && !w.Hiding.IsShown(file) && !safefs.InDependencies(string(w.relative(file))) {
		w.authored.AddFile(hostStat)
	}
	if replicaStat.Kind() != safefs.File || replicaStat.Perm()&(unix.S_ISUID|unix.S_ISGID) == 0 {
		return
	}
	// With no box, the "replica" is the user's tree itself.
	if !w.Unboxed || os.Chmod(file, os.FileMode(replicaStat.Perm()).Perm()) == nil {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		if name := w.relative(file); len(w.stripped) < maxListed && !slices.Contains(w.stripped, name) {
			w.stripped = append(w.stripped, name)
		}
	}
}

// findBranches returns those of the innermost repository that holds file, or nil.
func (w *Workspace) findBranches(file string) (found *provenance.Branches) {
	for _, branches := range w.Branches {
		if fspath.Within(file, string(branches.Top)) && (found == nil || len(branches.Top) > len(found.Top)) {
			found = branches
		}
	}
	return found
}

func (w *Workspace) isKnownVersion(file string, content *safefs.Content) bool {
	version, comparable := provenance.VersionOf(content)
	branches := w.findBranches(file)
	return comparable && branches != nil && branches.Has(file, version, w.authored)
}

func (w *Workspace) remainingBytes() int64 {
	remaining := w.MaxGrowthBytes - w.quarantine.HeldBytes()
	for _, r := range w.roots {
		if r.journal != nil {
			remaining -= r.journal.GrowthBytes()
		}
	}
	return remaining
}
