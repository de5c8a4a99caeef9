package launcher

import (
	"context"
	"fmt"
	"path/filepath"

	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/workspace"
	"agentbox/launcher/workspace/replica"
	"agentbox/launcher/workspace/worktree"
)

// enterWorktree moves the run to a tree of its own. It is the one step of
// planning that writes, since the steps after it look at the tree's files.
func (r *run) enterWorktree(ctx context.Context) error {
	if r.Worktree == (worktree.Options{}) {
		return nil
	}
	tree, err := worktree.Plan(r.Worktree, r.profile.Workspace, r.host.Dirs)
	if err != nil {
		return err
	}
	if !r.DryRun {
		if err := tree.Open(ctx); err != nil {
			return err
		}
		r.git.tree, r.git.startedIn = tree, r.profile.Workspace
	}
	r.profile.Move(tree.Project, tree.Dir)
	r.notes = append(r.notes, "worktree "+tree.Name)
	if resolved, _ := filepath.EvalSymlinks(r.profile.Workspace); resolved != r.profile.Workspace && !r.DryRun {
		return message.WithFix(fmt.Errorf("branch %q does not have this folder", tree.Name), "commit the folder first, or run from %q", tree.Project)
	}
	return nil
}

// leaveWorktree keeps or removes the tree once the run is settled, or was refused.
func (r *run) leaveWorktree() {
	if r.git.tree == nil {
		return
	}
	keepFor := ""
	if !r.record.Settled() {
		keepFor = "the run is not settled"
	} else if workspace.HoldsWork(r.record) {
		keepFor = "the run has something for `agentbox apply`"
	}
	r.say("%s", r.git.tree.Close(context.Background(), keepFor))
	if !fspath.Taken(r.git.tree.Dir) {
		_ = replica.NewPool(r.record.Store()).RemoveAllOf(r.profile.Workspace) // `agentbox prune` reports what cannot be removed.
	}
}
