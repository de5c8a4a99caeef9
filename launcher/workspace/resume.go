package workspace

import (
	"errors"
	"slices"

	"agentbox/launcher/disk"
	"agentbox/launcher/workspace/filesync"
)

// Resume replaces Prepare for a run whose box has outlived the process that prepared it.
// It keeps the replicas as they are, so Watch delivers what changed in between.
func (w *Workspace) Resume() error {
	var stored state
	if err := disk.Load(File(w.run, stateFile), &stored); err != nil {
		return err
	}
	if !slices.EqualFunc(stored.Roots, w.roots, func(a storedRoot, b *root) bool { return a.Root == b.Root && a.Only == b.Only }) {
		return errors.New("the run was prepared with other roots")
	}
	w.Hiding.Aliases, w.Hiding.Links = append(w.Hiding.Aliases, stored.Hiding.Aliases...), append(w.Hiding.Links, stored.Hiding.Links...)
	stored.Hiding = w.Hiding
	w.state, w.prepared = stored, true
	for i, r := range w.roots {
		r.storedRoot = stored.Roots[i]
		if err := w.reopen(i, r); err != nil {
			return err
		}
		// A live pass has no Recovery, and would deliver the missing files as removals.
		if w.assessReplica(r) != (filesync.Recovery{}) {
			return errors.New("the replica may be incomplete")
		}
		if r.scan != nil {
			r.policy.Observe(r.scan)
			r.scan = nil
		}
	}
	return nil
}
