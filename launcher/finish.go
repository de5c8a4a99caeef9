package launcher

import (
	"context"
	"errors"
	"fmt"
	"time"

	"agentbox/launcher/engine"
	"agentbox/launcher/message"
	"agentbox/launcher/report"
	"agentbox/launcher/settle"
)

// finalizeAbandoned comes before planning, which lists the files that those runs still have to deliver.
func (r *run) finalizeAbandoned(ctx context.Context) error {
	if r.DryRun {
		return nil
	}
	if err := settle.Abandoned(ctx); err != nil {
		fmt.Fprint(r.Console.Err, message.Error(err))
	}
	return nil
}

// begin makes the run's folder, from which it can be settled whatever happens next.
func (r *run) begin() error {
	// An abandoned run may have owed a report to the same file.
	if err := r.reporting.file.Remove(); err != nil {
		return err
	}
	err := r.record.Begin(r.plan.Workspace)
	if err == nil {
		err = r.saveStart()
	}
	if file := r.reporting.file; err == nil && file != "" && !file.IsStream() {
		err = r.record.OweReport(string(file))
	}
	if err != nil {
		return message.WithFix(fmt.Errorf("cannot keep the run's state: %w", err), "make that folder writable and make room in it, or set XDG_STATE_HOME")
	}
	if r.unwatched() {
		r.record.Reserve()
	}
	r.postSentinel()
	return nil
}

// unwatched is true of a run whose record may be all that anybody sees of it.
func (r *run) unwatched() bool { return r.plan.Unattended || r.reporting.file != "" }

// finish records how the run ended, settles it and reports, also when it was called off.
func (r *run) finish(failure error) (int, error) {
	var closing []string
	defer func() { // last, as stderr may block
		if len(closing) > 0 && !r.Quiet {
			message.Legible(r.Console.Err)
		}
		for _, line := range closing {
			r.say("%s", line)
		}
	}()
	if r.detached == "" { // whoever waits for a detached run reads its last words too
		defer r.record.Release()
	}
	defer r.sentinel.Dismiss()
	r.record.FreeReserve()
	result := r.result(failure)
	unsettled := r.record.SaveResult(result)
	_ = report.SaveNetwork(r.record, r.network.summary) // The log is there to fall back on.
	if errors.Is(failure, engine.ErrDownloadPending) {  // A later command downloads the rest, and then settles.
		unsettled = engine.ErrDownloadPending
	} else if unsettled = errors.Join(unsettled, settle.Run(context.Background(), r.record, r.git.private, r.workspace)); unsettled != nil {
		failure = errors.Join(failure, unsettled)
		result = r.result(failure)
		_ = r.record.SaveResult(result)
	} else if failure == nil && r.workspace.IsOverLimit() { // The command ended before a live pass saw the growth.
		failure = r.newDiskLimitError()
		result = r.result(failure)
		_ = r.record.SaveResult(result)
	}
	if !r.Quiet || r.reporting.file != "" || len(r.FailOn) > 0 || r.reporting.start.HasSecrets {
		made := report.Make(r.record, r.reporting.start, result, &r.network.summary)
		made.Settled = unsettled == nil
		failure = errors.Join(failure, settle.Deliver(r.record, made, result, r.FailOn, r.reporting.file))
		result.ExitCode, closing = made.ExitCode, made.Closing()
		if made.Settled {
			_ = made.SaveRedacted(r.record) // Later reports then withhold what it would have masked, and say so.
		}
	}
	if unsettled == nil {
		failure = errors.Join(failure, r.record.MarkSettled())
	}
	return result.ExitCode, failure
}

// sentinelDelay spares short attended runs the cost. The next command settles those.
const sentinelDelay = 50 * time.Millisecond

func (r *run) postSentinel() {
	mask := r.reporting.mask
	post := func() { r.sentinel.Post(r.host.Binary.Path, r.record.ID, mask) }
	if r.unwatched() {
		post()
	} else {
		time.AfterFunc(sentinelDelay, post)
	}
}
