package launcher

import (
	"context"
	"maps"

	"agentbox/launcher/engine"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/worktree"
)

// gitState is the run's private git directories and its worktree.
type gitState struct {
	// options may be added to by the steps before planGit.
	options gitdir.Options
	// private is nil on the host engine.
	private *gitdir.Private
	// tree is set with --worktree, and startedIn is then the folder that the caller is in.
	tree      *worktree.Tree
	startedIn string
}

func (r *run) planGit(context.Context) (err error) {
	if !r.boxed() {
		return nil
	}
	options := r.git.options
	options.Run, options.User, options.Project = r.record, r.plan.User, r.host.Dirs.Project(r.plan.Workspace)
	options.Workspace, options.ReadOnly = r.plan.Workspace, r.profile.ReadOnlyWorkspace
	options.WritableRoots, options.ReadableRoots = r.profile.AllWritableRoots(), r.profile.ReadableRoots
	if r.git.private, err = gitdir.Plan(options); err != nil {
		return err
	}
	r.plan.Mounts = append(r.plan.Mounts, r.git.private.Mounts...)
	r.plan.Files = append(r.plan.Files, r.git.private.Files...)
	r.plan.Egress.Remotes = r.git.private.Remotes
	r.notes = append(r.notes, r.git.private.Notices...)
	maps.Copy(r.git.private.Env, r.plan.Env) // the caller's own values win
	r.plan.Env = r.git.private.Env
	return nil
}

// prepareGit makes the private directories.
func (r *run) prepareGit(ctx context.Context) error {
	if r.git.tree != nil {
		if err := r.record.MakeLast(r.git.startedIn); err != nil {
			return err
		}
	}
	if r.git.private == nil {
		return nil
	}
	return r.git.private.Prepare(ctx, r.workspace.MapStat)
}

// watchGit keeps them in step with the host until the box is gone.
func (r *run) watchGit(context.Context) error {
	hooks := gitdir.WatchHooks{FlushFiles: r.flushFiles, Reconciled: r.workspace.GitChanged}
	if remote, isRemote := r.box.(engine.Remote); isRemote {
		r.notes = append(r.notes, "files are copied in, and kept in step")
		hooks.Download = remote.DownloadCommits
	}
	if r.git.private == nil {
		return nil
	}
	// The watcher outlasts ctx, as a command may still commit while it is being ended.
	watchCtx, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		r.git.private.Watch(watchCtx, hooks)
	}()
	r.stops = append(r.stops, func() { stop(); <-stopped })
	return nil
}
