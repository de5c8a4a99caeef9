package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/plan"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/journal"
	"agentbox/launcher/workspace/policy"
	"agentbox/launcher/workspace/provenance"
	"agentbox/launcher/workspace/replica"
)

// maxScanAge is how old the listing from planning may be. Building an image can come in between.
const maxScanAge = time.Second

// removalDelay is long enough for `rm -r` of a replica to finish, or to show as a series, on a busy machine.
const removalDelay = 250 * time.Millisecond

// Prepare fills the replicas, and stores all that Deliver needs. The run's directory must
// exist, and the Plan must be complete. shared are the repositories with a private git directory.
func (w *Workspace) Prepare(ctx context.Context, shared []*gitdir.Repo) error {
	w.sharedRepos, w.Boot = shared, bootID()
	for _, dir := range w.privateDirs {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	repos, err := w.listRepos()
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error { return w.recordGit(ctx, repos) })
	for i, r := range w.roots {
		group.Go(func() error { return w.prepareRoot(ctx, i, r, repos) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, r := range w.roots {
		w.Roots = append(w.Roots, storedRoot{r.policy.Rules, r.Replica})
	}
	err = disk.Save(File(w.run, stateFile), &w.state)
	w.prepared = err == nil
	return err
}

// listRepos returns the repositories of the writable roots: those with a private
// git directory, or with no box the workspace's and its submodules at any depth.
func (w *Workspace) listRepos() ([]*gitdir.Repo, error) {
	if !w.Unboxed {
		return w.sharedRepos, nil
	}
	repo, _ := gitdir.Discover(string(w.Workspace)) // The command can do without one that cannot be opened.
	if repo == nil {
		return nil, nil
	}
	repos := []*gitdir.Repo{repo}
	for i := 0; i < len(repos); i++ {
		submodules, _ := repos[i].Submodules()
		repos = append(repos, submodules...)
	}
	return repos, nil
}

// recordGit notes where the branches stand. With no box, only a comparison can tell what the command staged.
func (w *Workspace) recordGit(ctx context.Context, repos []*gitdir.Repo) error {
	var writable []safefs.Path
	for _, dir := range append(w.request.Profile.AllWritableRoots(), string(w.Workspace)) {
		writable = append(writable, safefs.Path(dir))
	}
	for i, repo := range repos {
		branches := provenance.ReadBranches(ctx, repo)
		branches.Pushable, branches.Writable = w.request.Profile.Git.Push, writable
		if w.Unboxed { // Nothing limits its pushes.
			branches.Pushable = safefs.Globs{"**"}
			if err := gitdir.SaveIndexState(ctx, repo, w.indexStateFile(i)); err != nil {
				return err
			}
		}
		w.Branches = append(w.Branches, branches)
	}
	return w.distrustLiveRuns()
}

// distrustLiveRuns comes after the refs are read, as a run notes its commits before it removes its state.
func (w *Workspace) distrustLiveRuns() error {
	if len(w.Branches) == 0 {
		return nil
	}
	runs, err := w.run.Store().Unsettled()
	for _, run := range runs {
		var other struct {
			Branches []*provenance.Branches `json:"branches"`
		}
		_ = disk.Load(File(run, stateFile), &other) // Without a state, it has no box.
		for _, live := range other.Branches {
			for _, own := range w.Branches {
				own.LimitTo(live)
			}
		}
	}
	return err
}

func (w *Workspace) indexStateFile(repo int) string { return File(w.run, "index-"+strconv.Itoa(repo)) }

func (w *Workspace) prepareRoot(ctx context.Context, index int, r *root, repos []*gitdir.Repo) error {
	r.Excluded = append(r.Excluded, w.listExcluded(r)...)
	if !r.ReadOnly {
		r.Protection = w.findProtection(string(r.Root), repos)
	}
	acquired, err := w.acquireReplica(r)
	if r.Replica = safefs.Path(acquired); err == nil {
		err = w.open(index, r)
	}
	if err == nil {
		err = w.fill(ctx, r)
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return message.WithFix(fmt.Errorf("cannot copy %q for the box: %w", r.target(), err),
			"make room for %d MiB in %s, or list large directories in privateRoots or sharedRoots", r.sizeBytes>>20+1, w.run.Store().Dirs.State)
	} else if err != nil {
		return fmt.Errorf("cannot copy %q for the box: %w", r.target(), err)
	}
	return nil
}

func (w *Workspace) acquireReplica(r *root) (replica.Replica, error) {
	if fixed := w.request.Replica; fixed != "" && r.target() == string(w.Workspace) {
		return fixed, fixed.SetOwner(w.run.ID)
	}
	return replica.NewPool(w.run.Store()).Acquire(r.target(), w.run.ID, r.sizeBytes)
}

func (w *Workspace) fill(ctx context.Context, r *root) error {
	scan := r.scan
	if r.scan = nil; scan != nil {
		r.policy.Observe(scan)
		if time.Since(time.Unix(0, scan.Ended)) > maxScanAge {
			scan = nil
		}
	}
	var hidden []string
	for _, file := range w.HiddenPaths() {
		if owner, name := w.findRoot(file); owner == r {
			hidden = append(hidden, name)
		}
	}
	if info, err := os.Stat(string(r.Root)); err == nil && r.Only == "" {
		if err := os.Chmod(r.replica().Tree(), info.Mode().Perm()|0o700); err != nil {
			return err
		}
	}
	return r.synchronizer.Reset(ctx, scan, hidden)
}

// listExcluded returns the paths in r that the box sees something else at.
func (w *Workspace) listExcluded(r *root) (excluded []safefs.Path) {
	dirs := w.run.Store().Dirs
	covered := []string{fspath.Resolve(dirs.State), fspath.Resolve(dirs.Cache)}
	if w.Unboxed && r.scan.Find(".git").Kind == safefs.Directory {
		covered = append(covered, path.Join(string(r.Root), ".git"))
	}
	for _, mount := range w.request.Plan.Mounts {
		if !mount.Hides() {
			covered = append(covered, mount.Target)
		}
	}
	for _, file := range w.request.Plan.Files {
		covered = append(covered, file.Path)
	}
	for _, file := range covered {
		if name, below := safefs.Below(file, string(r.Root)); below && name != "." && r.Only == "" {
			excluded = append(excluded, safefs.Path(name))
		}
	}
	return excluded
}

// findProtection adds to the profile's rules what this machine's git and shells would run.
func (w *Workspace) findProtection(dir string, repos []*gitdir.Repo) policy.Protection {
	protection := policy.Protection{Add: w.request.Profile.Protect.Add, Lift: w.request.Profile.Protect.Lift}
	protection.ProtectHome(dir, w.run.Store().Dirs.Home)
	if self, err := os.Executable(); err == nil {
		protection.ProtectProgram(dir, fspath.Resolve(self))
	}
	if !slices.ContainsFunc(repos, func(repo *gitdir.Repo) bool { return fspath.Within(dir, repo.Top) }) {
		if around, _ := gitdir.Discover(dir); around != nil {
			repos = append(slices.Clip(repos), around)
		}
	}
	for _, repo := range repos {
		protection.Modules = append(protection.Modules, safefs.Path(path.Join(repo.GitDir, "modules")))
		protection.ProtectHooks(dir, path.Join(repo.CommonDir, "hooks"))
		protection.ProtectNamed(dir, repo.Top, repo.ConfigOnAnyBranch())
		for _, file := range repo.IncludedConfigFiles() {
			protection.ProtectIncluded(dir, file)
		}
	}
	return protection
}

// open makes the root's synchronizer. With no box, it only fills the replica: see reverse.
func (w *Workspace) open(index int, r *root) (err error) {
	if r.base, err = filesync.OpenBase(string(r.Replica)); err != nil {
		return err
	}
	hiding, beforeDir := w.Hiding, string(r.Root)
	if w.Unboxed {
		hiding, beforeDir = nil, r.replica().Tree()
	}
	r.policy = policy.New(r.Rules, hiding, policy.Hooks{
		IsKnownVersion: w.isKnownVersion, IsCommitted: w.committed.HasContent, SetHidden: w.noteMask, Delivered: w.noteDelivery,
		ReadBefore: func(name string) *safefs.Content {
			content, _ := safefs.ReadContentAt(path.Join(beforeDir, name)) // The change is then held.
			return content
		},
	})
	r.journal = w.newJournal(index, r)
	host := &filesync.Local{Path: string(r.Root), Watcher: &w.watcher, Journal: r.journal}
	options := filesync.Options{
		Host: host, Replica: &filesync.Local{Path: r.replica().Tree(), Watcher: &w.watcher, Unlock: true},
		Base: r.base, Policy: r.policy, Quarantine: w.quarantine.ForRoot(string(r.Root), r.replica().Tree()), RemovalDelay: removalDelay,
	}
	if w.isDeferred(r) {
		options.Deferred, host.Journal = r.journal, nil
	}
	if w.Unboxed {
		options.Replica = &filesync.Local{Path: r.replica().Tree()}
	} else if w.MaxGrowthBytes > 0 {
		options.RemainingBytes = w.remainingBytes
	}
	r.synchronizer = filesync.New(options)
	return nil
}

func (w *Workspace) newJournal(index int, r *root) *journal.Journal {
	return journal.New(JournalDir(w.run, index), w.run.ID, journal.OwnerOf(string(r.Root)))
}

// isDeferred is true of the roots that a run on a copy does not write: all in the workspace.
func (w *Workspace) isDeferred(r *root) bool {
	return w.Copy && fspath.Within(r.target(), string(w.Workspace))
}

// Instantiate returns a copy of p whose roots have their replicas as sources.
func (w *Workspace) Instantiate(p *plan.Plan) *plan.Plan {
	instance := *p
	instance.Mounts = nil
	shown := &plan.Plan{Mounts: slices.DeleteFunc(slices.Clone(p.Mounts), plan.Mount.Hides)}
	for _, mount := range p.Mounts {
		if mount.Hides() && shown.MountAt(mount.Target).Replicated {
			continue
		}
		if r, _ := w.findRoot(mount.Target); mount.Replicated {
			mount.Source = path.Join(r.replica().Tree(), string(r.Only))
		}
		instance.Mounts = append(instance.Mounts, mount)
	}
	return &instance
}

// MapStat is a gitdir.StatMapper.
func (w *Workspace) MapStat(top string, name []byte, host gitdir.FileIdentity) (gitdir.FileIdentity, bool) {
	var r *root
	inRoot := string(name)
	if len(w.roots) == 1 && w.roots[0].target() == top { // the usual case, which needs no path built
		r = w.roots[0]
	} else if r, inRoot = w.findRoot(top + "/" + inRoot); r == nil {
		return host, false
	}
	stamp, ok := r.synchronizer.ReplicaStamp(inRoot, filesync.Stamp{Changed: host.Changed, Inode: host.Inode})
	return gitdir.FileIdentity{Inode: stamp.Inode, Changed: stamp.Changed}, ok
}
