package settle

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"agentbox/launcher/disk"
	"agentbox/launcher/engine"
	"agentbox/launcher/engine/docker"
	"agentbox/launcher/plan"
	"agentbox/launcher/record"
	"agentbox/launcher/report"
	"agentbox/launcher/supply"
)

// Abandoned settles each run whose launcher died, and removes containers that appeared after that.
// It also runs Scrub, until that is complete.
func Abandoned(ctx context.Context) error {
	dirs, err := plan.UserDirs()
	if err != nil {
		return err
	}
	docker.Engine{Cache: dirs.Cache}.RemoveOrphans(ctx)
	store := record.Store{Dirs: dirs}
	runs, err := store.Unsettled()
	problems := []error{err}
	for _, run := range runs {
		if claimed, _ := run.Claim(); claimed {
			problems = append(problems, takeOver(ctx, run, record.Mask{}))
			run.Release()
		}
	}
	if _, err := os.Lstat(scrubbedMarker(store)); err != nil {
		problems = append(problems, Scrub(store))
	}
	return errors.Join(problems...)
}

// Await returns once the run's launcher has gone and the run is settled.
func Await(ctx context.Context, run *record.Run) error {
	if err := run.AwaitClaim(); err != nil {
		return err
	}
	defer run.Release()
	return takeOver(ctx, run, record.Mask{})
}

// takeOver settles a run whose lock the caller holds. The mask is empty unless it was inherited from the launcher.
func takeOver(ctx context.Context, run *record.Run, mask record.Mask) error {
	if run.Settled() {
		return nil
	}
	run.FreeReserve()
	start, err := run.ReadStart()
	if errors.Is(err, disk.ErrNewer) {
		return err
	} else if err != nil {
		// It died before it had done anything, or a power cut took that file and left others.
		if err := Run(ctx, run, nil, nil); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		return run.MarkSettled()
	}
	start.Mask = mask
	result, unsettled := run.ReadResult()
	if unsettled != nil {
		result = record.Result{Time: time.Now(), ExitCode: record.StatusRefused, Outcome: record.Failed,
			Error: "the run's end was not recorded: agentbox was killed, the machine stopped, or the disk was full; the gateway and the box ended with it"}
		unsettled = run.SaveResult(result)
	}
	err = Sweep(ctx, run, start.Plan.Engine)
	if lost, final := errors.AsType[*engine.Unrecoverable](err); final {
		result.Error += "\n" + mask.Apply(lost.Error())
		err = run.SaveResult(result)
	}
	if err != nil {
		unsettled = errors.Join(unsettled, err)
	} else {
		unsettled = errors.Join(unsettled, Run(ctx, run, nil, nil))
	}
	if unsettled == nil && strings.Contains(result.Error, tryAgain) {
		result.Error = strings.ReplaceAll(result.Error, "fix: "+tryAgain, "a later command has finished the job")
		unsettled = run.SaveResult(result)
	}
	if owed := report.File(run.OwedReport()); owed != "" || len(start.FailOn) > 0 {
		made := report.Make(run, start, result, nil)
		made.Settled = unsettled == nil
		_ = Deliver(run, made, result, start.FailOn, owed) // It is stored with that run, and is no fault of this command.
	}
	if unsettled != nil {
		return unsettled
	}
	return run.MarkSettled()
}

// Sweep returns once nothing is left of the run's boxes.
func Sweep(ctx context.Context, run *record.Run, engineName string) error {
	chosen, err := supply.Engine(engineName, run.Store().Dirs, io.Discard, nil)
	if err != nil {
		return nil //nolint:nilerr // an engine that does not exist made no box
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return errors.Join(chosen.Sweep(ctx, run.ID, run.Dir), sweepSidecars(ctx, chosen, run))
}

// sweepSidecars removes what is left of a dead launcher's sidecars.
func sweepSidecars(ctx context.Context, chosen engine.Engine, run *record.Run) (err error) {
	sidecars, _ := os.ReadDir(run.SidecarsDir())
	for _, entry := range sidecars {
		err = errors.Join(err, chosen.Sweep(ctx, plan.SidecarID(run.ID, entry.Name()), filepath.Join(run.SidecarsDir(), entry.Name())))
	}
	return err
}
