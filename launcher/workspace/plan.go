package workspace

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/plan"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace/policy"
	"agentbox/profiles"
)

// Plan lists the roots, and adds to the request's Plan the mounts for hidden files,
// privateRoots and paths that are too large to copy. It changes nothing on disk.
func Plan(request Request) (*Workspace, error) {
	w, profile := newWorkspace(request.Run), request.Profile
	w.request, w.state = request, state{
		Workspace: safefs.Path(request.Plan.Workspace), Copy: request.Copy, Unboxed: request.Plan.Engine == plan.EngineHost,
		DropJournal: request.DropJournal && !request.Copy, MaxGrowthBytes: profile.Limits.Disk, Hiding: &policy.Hiding{Globs: profile.HideRoots},
	}
	for _, given := range slices.Concat(profile.ReadableRoots, profile.WritableRoots, profile.SharedRoots) {
		w.Hiding.Shown = append(w.Hiding.Shown, safefs.Path(given))
	}
	w.connectHiding()
	if err := w.checkCopy(); err != nil {
		return nil, err
	}
	if err := w.scanRoots(); err != nil {
		return nil, err
	}
	if !w.Unboxed {
		if err := w.planHiding(); err != nil {
			return nil, err
		}
		if err := w.planPrivateRoots(); err != nil {
			return nil, err
		}
	}
	w.planLargePaths()
	return w, nil
}

// WouldHide lists what a run with that profile would hide in its workspace.
func WouldHide(profile *profiles.Resolved, dirs profiles.Dirs) ([]string, error) {
	dir := profile.Workspace
	box := &plan.Plan{Workspace: dir, Mounts: []plan.Mount{{Kind: plan.Bind, Source: dir, Target: dir, Writable: true, Replicated: true}}}
	w, err := Plan(Request{Run: record.Store{Dirs: dirs}.Run("none"), Profile: &profile.Profile, Plan: box})
	if err != nil {
		return nil, err
	}
	return w.HiddenPaths(), nil
}

func (w *Workspace) checkCopy() error {
	switch profile := w.request.Profile; {
	case !w.Copy:
	case w.Unboxed:
		return message.WithFix(errors.New("the host engine makes no box, so it cannot put a copy in the workspace's place"), "leave out --copy, or use --worktree")
	case profile.ReadOnlyWorkspace:
		return message.WithFix(errors.New("--copy is for changing files, and this profile's workspace is read-only"), "leave out --copy, or use another profile")
	case fspath.WithinAny(string(w.Workspace), profile.SharedRoots):
		return message.WithFix(errors.New("--copy defers the workspace's changes, and sharedRoots mounts the workspace directly"), "leave out one of the two")
	}
	return nil
}

func (w *Workspace) scanRoots() error {
	mounts := w.request.Plan.Mounts
	if w.Unboxed {
		mounts = []plan.Mount{{Source: string(w.Workspace), Writable: true, Replicated: true}}
	}
	for _, mount := range mounts {
		if !mount.Replicated {
			if mount.Source == mount.Target && slices.Contains(w.request.Profile.SharedRoots, mount.Source) {
				w.NotCovered = append(w.NotCovered, Omission{w.relative(mount.Source), "it is shared, so its changes are not observed"})
			}
			continue
		}
		r := &root{Root: safefs.Path(mount.Source), ReadOnly: !mount.Writable}
		if info, err := os.Lstat(mount.Source); err == nil && !info.IsDir() {
			r.Root, r.Only, r.sizeBytes = safefs.Path(path.Dir(mount.Source)), safefs.Path(path.Base(mount.Source)), info.Size()
		}
		w.roots = append(w.roots, r)
	}
	for _, r := range w.roots {
		if r.Only != "" {
			continue
		}
		if err := w.scan(r); errors.Is(err, os.ErrNotExist) && r.Root == w.Workspace { // A dry run's worktree does not exist.
			r.scan = &safefs.Scan{Dirs: []*safefs.Dir{{Path: "."}}}
		} else if err != nil {
			return message.WithFix(fmt.Errorf("cannot list the files of %q: %w", r.Root, err), "remove the cause, or name a smaller root")
		}
		for _, dir := range r.scan.Dirs {
			if dir.Unread == 0 && dir.Name() == ".git" {
				w.nestedRepos = append(w.nestedRepos, path.Join(string(r.Root), path.Dir(dir.Path)))
			}
		}
	}
	return nil
}

// scan leaves out the directories that are likely to be excluded or hidden. The synchronizer lists any that is not.
func (w *Workspace) scan(r *root) error {
	opened, err := safefs.Open(string(r.Root))
	if err != nil {
		return err
	}
	defer opened.Close()
	dirs, profile := w.run.Store().Dirs, w.request.Profile
	skipped := slices.Concat(profile.PrivateRoots, profile.SharedRoots, []string{dirs.State, dirs.Cache})
	for _, other := range w.roots {
		skipped = append(skipped, other.target())
	}
	if _, err := opened.Stat(".git/HEAD"); err == nil && (!r.ReadOnly || r.Root == w.Workspace) {
		skipped = append(skipped, opened.Abs(".git"))
	}
	r.scan, err = opened.Scan(safefs.Options{Stat: true, Skip: func(dir string, _ safefs.ID) bool {
		whole := opened.Path + "/" + dir
		return slices.Contains(skipped, whole) || w.Hiding.Globs.Match(path.Split(whole)) != ""
	}})
	return err
}

// NestedRepos lists the directories of the roots that have a git directory in them.
func (w *Workspace) NestedRepos() []string { return w.nestedRepos }

// planPrivateRoots gives the box directories of its own, which last from run to run.
func (w *Workspace) planPrivateRoots() error {
	for _, dir := range slices.Sorted(slices.Values(w.request.Profile.PrivateRoots)) {
		info, err := os.Lstat(dir)
		missing := errors.Is(err, os.ErrNotExist)
		if over := w.request.Plan.MountAt(dir); over.Kind != plan.Bind || over.Source != over.Target || missing && !over.Writable && !over.Replicated {
			continue // The box has no directory of the host's there.
		}
		if !missing && (err != nil || !info.IsDir()) || fspath.Within(string(w.Workspace), dir) {
			return message.WithFix(fmt.Errorf("%q in privateRoots is not a directory inside a root", dir), "name a directory such as node_modules; for a file, use hideRoots")
		}
		w.mountPrivateDir(dir, "privateRoots")
	}
	return nil
}

func (w *Workspace) mountPrivateDir(dir, why string) {
	source := fspath.Resolve(path.Join(w.run.Store().Dirs.Project(string(w.Workspace)), "private", dir))
	w.MountPrivate(plan.Mount{Kind: plan.Bind, Source: source, Target: dir, Writable: true, Why: why})
}

// MountPrivate puts a directory of the box's own into a root. Prepare creates its source.
func (w *Workspace) MountPrivate(mount plan.Mount) {
	if w.request.Plan.Mounts = append(w.request.Plan.Mounts, mount); mount.Kind == plan.Bind {
		w.privateDirs = append(w.privateDirs, mount.Source)
	}
}
