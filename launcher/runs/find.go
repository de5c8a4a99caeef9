// Package runs is what the caller can do with a run from another process: list,
// watch, enter, widen, stop, review and prune it. Each of these first settles
// what a crash has left, so none shows or removes a run in a state that is not true.
package runs

import (
	"context"
	"fmt"
	"os"
	"strings"

	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/launcher/record"
	"agentbox/launcher/settle"
)

// openStore first settles what a crash has left, so that what the store holds is true.
func openStore() (record.Store, error) {
	dirs, err := plan.UserDirs()
	if err != nil {
		return record.Store{}, err
	}
	if err := settle.Abandoned(context.Background()); err != nil {
		fmt.Fprint(os.Stderr, message.Error(err))
	}
	return record.Store{Dirs: dirs}, nil
}

// findRun returns the run with that id, or for "" the last run of the project in the working directory.
func findRun(id string) (*record.Run, error) {
	store, err := openStore()
	if err != nil {
		return nil, err
	}
	workspace, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	return store.Find(id, fspath.Resolve(workspace))
}

// liveInstead lists the project's live runs when no run was named and its last has ended.
// That is so when a short command has been run beside a server or an agent.
func liveInstead(id string, last *record.Run) ([]string, error) {
	if id != "" || !last.Settled() {
		return nil, nil
	}
	start, err := last.ReadStart()
	if err != nil {
		return nil, err
	}
	return last.Store().LiveIn(start.Plan.Workspace)
}

func whichRun(last *record.Run, live []string) error {
	return message.WithFix(fmt.Errorf("this project's last run, %s, has ended", last.ID), "name one that is going on: %s", strings.Join(live, ", "))
}

// findLive is like findRun, but passes over a last run that has ended for the project's only live one.
func findLive(id string) (*record.Run, error) {
	run, err := findRun(id)
	if err != nil {
		return nil, err
	}
	switch live, err := liveInstead(id, run); len(live) {
	case 0:
		return run, err
	case 1:
		return run.Store().Run(live[0]), nil
	default:
		return nil, whichRun(run, live)
	}
}

// findWatched is findRun for a run's output. An attended run keeps none, so then it is findLive.
func findWatched(id string) (*record.Run, record.Start, error) {
	run, err := findRun(id)
	if err != nil {
		return nil, record.Start{}, err
	}
	start, err := run.ReadStart()
	if err != nil || start.Plan.Unattended {
		return run, start, err
	}
	if run, err = findLive(id); err != nil {
		return nil, record.Start{}, err
	}
	start, err = run.ReadStart()
	return run, start, err
}
