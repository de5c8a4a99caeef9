package launcher

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/docker/go-units"

	"agentbox/launcher/engine"
	"agentbox/launcher/message"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/review"
)

// finishMoves completes an interrupted undo or apply, so that no run starts on half of one.
func (r *run) finishMoves(ctx context.Context) error {
	if r.DryRun {
		return nil
	}
	outcomes, err := review.Resume(ctx, r.record.Store())
	for _, outcome := range outcomes {
		for _, line := range outcome.Lines() {
			r.say("%s", line)
		}
	}
	if err != nil {
		fmt.Fprint(r.Console.Err, message.Error(err))
	}
	return nil
}

func (r *run) planWorkspace(context.Context) (err error) {
	request := workspace.Request{Run: r.record, Profile: &r.profile.Profile, Plan: r.plan, Copy: r.Copy, DropJournal: r.DropJournal}
	if r.workspace, err = workspace.Plan(request); err != nil {
		return err
	}
	git := &r.git.options
	git.Hidden, git.HiddenNames, git.IsHidden = r.workspace.HiddenPaths(), r.workspace.HiddenNames(), r.workspace.WouldHideStored
	git.Nested, git.Deferred = r.workspace.NestedRepos(), r.Copy
	return nil
}

func (r *run) prepareWorkspace(ctx context.Context) error {
	var repos []*gitdir.Repo
	if r.git.private != nil {
		repos = r.git.private.Repos()
	}
	err := r.workspace.Prepare(ctx, repos)
	r.notes = append(r.notes, r.workspace.Notes()...)
	return err
}

func (r *run) watchWorkspace(context.Context) error {
	hooks := workspace.WatchHooks{Abort: r.abortForWorkspace}
	if private := r.git.private; private != nil {
		hooks.SetHidden = private.SetHidden
	}
	r.stops = append(r.stops, r.workspace.Watch(hooks))
	return nil
}

func (r *run) abortForWorkspace(cause error) {
	if errors.Is(cause, filesync.ErrGrowthLimit) {
		r.abort(r.newDiskLimitError())
		return
	}
	r.abort(message.WithFix(fmt.Errorf("the box's changes can no longer be delivered: %w", cause), "leave %s alone while a run is live", r.host.Dirs.State))
}

func (r *run) newDiskLimitError() error {
	return limitEnding(record.StatusRefused, limitDisk, "the run reached its disk limit of %s", units.BytesSize(float64(r.profile.Limits.Disk)))
}

// flushFiles returns once the changes from before the call have crossed both ways.
func (r *run) flushFiles(ctx context.Context) error {
	remote, isRemote := r.box.(engine.Remote)
	if err := r.workspace.Flush(ctx); err != nil || !isRemote {
		return err
	}
	if err := remote.Flush(ctx); err != nil {
		return err
	}
	return r.workspace.Flush(ctx)
}

// flushTimeout bounds the delay of a command that wants current files, while the box writes without pause.
const flushTimeout = 10 * time.Second

func (r *run) serveFlush(_ http.ResponseWriter, request *http.Request) {
	ctx, cancel := context.WithTimeout(request.Context(), flushTimeout)
	defer cancel()
	_ = r.flushFiles(ctx) // The synchronizers retry, and the run reports what still fails at its end.
}
