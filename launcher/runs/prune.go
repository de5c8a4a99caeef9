package runs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"

	"agentbox/devcontainer/container"
	"agentbox/launcher/disk"
	"agentbox/launcher/engine"
	"agentbox/launcher/engine/depot"
	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/record"
	"agentbox/launcher/settle"
	"agentbox/launcher/workspace"
	"agentbox/launcher/workspace/migration"
	"agentbox/launcher/workspace/replica"
	"agentbox/launcher/workspace/review"
)

// Pruning is the ended runs that are old enough to be removed.
type Pruning struct {
	Remove []string `json:"remove"`
	// Keep lists those that stay all the same.
	Keep []KeptRun `json:"keep"`

	store record.Store
	age   time.Duration
}

// KeptRun is an old run that prune leaves alone.
type KeptRun struct {
	ID  string `json:"id"`
	Dir string `json:"dir"`
	Why string `json:"why"`
}

// PlanPruning looks at the runs whose record has not changed for that long.
func PlanPruning(age time.Duration) (*Pruning, error) {
	store, err := openStore()
	if err != nil {
		return nil, err
	}
	// Release 0.1.0 may have been run again since the first scrub.
	if err := settle.Scrub(store); err != nil {
		fmt.Fprint(os.Stderr, message.Error(err))
	}
	runs, err := store.All()
	if err != nil {
		return nil, err
	}
	p := &Pruning{Remove: []string{}, Keep: []KeptRun{}, store: store, age: age}
	last := store.LastOfProjects()
	for run := range runs {
		info, err := os.Lstat(run.Dir)
		if err != nil || !info.IsDir() || time.Since(info.ModTime()) < age || !run.Settled() {
			continue
		}
		start, err := run.ReadStart()
		why := onlyCopyIn(run)
		switch {
		case errors.Is(err, disk.ErrNewer):
			why = "a newer agentbox made it"
		case err != nil && time.Since(info.ModTime()) < time.Minute:
			continue // it may be just beginning
		case why == "" && err == nil && last[run.ID]:
			if _, err := os.Stat(start.Plan.Workspace); !errors.Is(err, os.ErrNotExist) {
				why = "it is its project's last run"
			}
		}
		if why == "" {
			p.Remove = append(p.Remove, run.ID)
		} else {
			p.Keep = append(p.Keep, KeptRun{run.ID, run.Dir, why})
		}
	}
	return p, nil
}

// onlyCopyIn says what would be lost with the run's folder.
func onlyCopyIn(run *record.Run) string {
	if workspace.HoldsWork(run) {
		return "it has held items, or changes to a copy"
	}
	// A sweep would also fetch that work, with nobody to check it.
	if (depot.Site{Dir: run.Dir}).HasPendingDownload() {
		return "its work was never fetched from the machine that it ran on"
	}
	entries, err := os.ReadDir(run.Dir)
	if err != nil {
		return err.Error()
	}
	if slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return entry.IsDir() && strings.HasPrefix(entry.Name(), "git-") }) {
		return "it has git work that did not reach the project"
	}
	return ""
}

// CarryOut removes the runs, what their engines left, and the replicas that are as old.
// A run that turns out to be needed moves from Remove to Keep.
func (p *Pruning) CarryOut(ctx context.Context) error {
	// An interrupted undo needs its run.
	if _, err := review.Resume(ctx, p.store); err != nil {
		return err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(p.store.Dirs.State))
	if err != nil {
		return err
	}
	p.Remove = slices.DeleteFunc(p.Remove, func(id string) bool {
		run := p.store.Run(id)
		err := pruneRun(ctx, run, mounts)
		if err != nil {
			p.Keep = append(p.Keep, KeptRun{id, run.Dir, err.Error()})
		}
		return err != nil
	})
	_ = os.Remove(indexFile(p.store)) // It has their command lines, and those of runs that were removed by hand.
	return errors.Join(migration.PruneCheckpoints(p.store), replica.NewPool(p.store).Prune(p.age), container.Prune(ctx, p.store.Dirs))
}

func pruneRun(ctx context.Context, run *record.Run, mounts []*mountinfo.Info) error {
	if claimed, err := run.Claim(); errors.Is(err, os.ErrNotExist) {
		return nil
	} else if !claimed {
		return errors.Join(errors.New("it is in use"), err)
	}
	defer run.Release()
	if why := onlyCopyIn(run); why != "" {
		return errors.New(why)
	}
	// The engine may have been out of reach when the run was settled.
	start, startErr := run.ReadStart()
	if result, _ := run.ReadResult(); startErr == nil && (result.Outcome == record.Failed || result.Outcome == record.Refused) {
		err := settle.Sweep(ctx, run, start.Plan.Engine)
		if _, final := errors.AsType[*engine.Unrecoverable](err); err != nil && !final {
			return err
		}
	}
	// Removing a folder would go on into a workspace that is mounted in it.
	for _, mount := range mounts {
		if !fspath.Within(mount.Mountpoint, run.Dir) {
			continue
		}
		if left, err := mountinfo.GetMounts(mountinfo.PrefixFilter(run.Dir)); err != nil || len(left) > 0 {
			return errors.Join(errors.New("something is mounted in it"), err)
		}
	}
	return disk.RemoveTree(run.Dir)
}
