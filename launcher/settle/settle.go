// Package settle does what is left once nothing in a run's box runs: it carries
// files and git work over, and delivers the report. It needs only the
// run's folder, and can be repeated after a crash at any point, so a run whose
// launcher died is finished by its Sentinel or by the next command.
package settle

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"agentbox/launcher/disk"
	"agentbox/launcher/message"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/migration"
)

const tryAgain = "remove the cause; the next run finishes the job"

// Run settles a run whose lock the caller holds. Git and files are nil in a
// process that did not plan it.
func Run(ctx context.Context, run *record.Run, git *gitdir.Private, files *workspace.Workspace) error {
	err := errors.Join(settleFiles(ctx, run, git, files), removeScratch(run))
	if err != nil {
		return message.WithFix(fmt.Errorf("run %s could not be fully settled: %w", run.ID, err), tryAgain)
	}
	return nil
}

// settleGit takes a nil private for a run that another process began.
func settleGit(ctx context.Context, run *record.Run, private *gitdir.Private) (err error) {
	if private != nil {
		_, err = private.Settle(ctx)
	} else {
		_, err = gitdir.Settle(ctx, run)
	}
	return err
}

// settleFiles moves no ref until the files that it describes are delivered.
func settleFiles(ctx context.Context, run *record.Run, git *gitdir.Private, files *workspace.Workspace) (err error) {
	if files == nil {
		if files, err = workspace.Load(run); err != nil {
			return err
		}
	}
	if err := files.Deliver(ctx); err != nil {
		return err
	}
	return errors.Join(settleGit(ctx, run, git), files.Finalize(ctx), migration.FinalizeRun(ctx, run))
}

// removeScratch removes what only a running box needs.
func removeScratch(run *record.Run) error {
	var problems []error
	for _, path := range []string{filepath.Join(run.Dir, "home"), filepath.Join(run.Dir, "files"), run.DevcontainerDir(), run.ControlSocket()} {
		problems = append(problems, disk.RemoveTree(path))
	}
	return errors.Join(problems...)
}
