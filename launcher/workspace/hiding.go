package workspace

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/plan"
	"agentbox/launcher/workspace/policy"
)

// maxHidden stays well below the kernel's limit on mounts, which hide what lies outside the replicas.
const maxHidden = 5000

// planHiding lists each hidden path in the Plan. Instantiate drops those that a replica has a placeholder for.
func (w *Workspace) planHiding() error {
	if err := w.loadFormat1Aliases(); err != nil {
		return message.WithFix(fmt.Errorf("cannot read the list of files that stay hidden: %w", err), "remove that file, and name them in hideRoots")
	}
	var trees []policy.Tree
	for _, r := range w.roots {
		if r.scan != nil {
			trees = append(trees, policy.Tree{Path: string(r.Root), Scan: r.scan})
		}
	}
	direct, err := w.scanDirectMounts()
	if err != nil {
		return err
	}
	found := w.Hiding.Find(append(trees, direct...))
	if len(found) > maxHidden {
		return message.WithFix(fmt.Errorf("%d files are to be hidden, and the limit is %d", len(found), maxHidden), "hide the directories that hold them, not each file")
	}
	for _, hidden := range found {
		if fspath.Within(string(w.Workspace), string(hidden.Path)) {
			return message.WithFix(fmt.Errorf("hideRoots covers %q, and with it the whole workspace", hidden.Path), "hide only what the agent must not see")
		}
		if w.addHiddenMounts(hidden) {
			w.hidden = append(w.hidden, hidden)
		}
	}
	p := w.request.Plan
	w.roots = slices.DeleteFunc(w.roots, func(r *root) bool { return !p.MountAt(r.target()).Replicated })
	w.noteHidden()
	return nil
}

// loadFormat1Aliases keeps hiding the .env files that a box of format 1 had moved out of the rules' reach.
func (w *Workspace) loadFormat1Aliases() error {
	var paths []safefs.Path
	err := disk.Load(filepath.Join(w.run.Store().Dirs.Project(string(w.Workspace)), "strays.json"), &paths)
	for _, file := range paths {
		w.Hiding.Aliases = append(w.Hiding.Aliases, policy.Hidden{Path: file, ByDefault: true, Reason: "it was a .env file before a box moved it"})
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// scanDirectMounts lists where the globs of hideRoots reach into the host image or a shared root.
func (w *Workspace) scanDirectMounts() (trees []policy.Tree, err error) {
	p := w.request.Plan
	var dirs []string
	for _, pattern := range w.Hiding.Globs {
		fixed, whole := policy.FixedPart(pattern)
		for _, mount := range p.Mounts {
			if whole || mount.Kind != plan.System && !slices.Contains(w.request.Profile.SharedRoots, mount.Source) {
				continue
			}
			if fspath.Within(fixed, mount.Source) && !p.MountAt(fixed).Replicated {
				dirs = append(dirs, fixed)
			} else if fspath.Within(mount.Source, fixed) {
				dirs = append(dirs, mount.Source)
			}
		}
	}
	for _, dir := range dirs {
		opened, err := safefs.Open(dir)
		if err != nil {
			continue // Nothing is there, or nothing that the box could list.
		}
		scan, err := opened.Scan(safefs.Options{})
		if err := errors.Join(err, opened.Close()); err != nil {
			return nil, err
		}
		trees = append(trees, policy.Tree{Path: dir, Scan: scan})
	}
	return trees, nil
}

// addHiddenMounts reports whether the box would otherwise see the path.
func (w *Workspace) addHiddenMounts(hidden policy.Hidden) bool {
	p, file := w.request.Plan, string(hidden.Path)
	// A default applies only in a replica: a link called .env must not blank a system file.
	if hidden.ByDefault && !p.MountAt(file).Replicated {
		return false
	}
	// Hiding wins over a root that lies in the hidden path.
	p.Mounts = slices.DeleteFunc(p.Mounts, func(mount plan.Mount) bool {
		granted := mount.Kind == plan.System || mount.Kind == plan.Bind && mount.Source == mount.Target
		return granted && fspath.Within(mount.Source, file) && !fspath.Within(mount.Target, plan.OwnDir)
	})
	mount := plan.Mount{Kind: plan.HiddenFile, Why: hidden.Reason}
	if hidden.IsDirectory {
		mount.Kind = plan.HiddenDir
	}
	targets := p.TargetsOf(file)
	for _, mount.Target = range targets {
		p.Mounts = append(p.Mounts, mount)
	}
	return len(targets) > 0
}

// HiddenPaths lists the files and directories that the box has only placeholders for.
func (w *Workspace) HiddenPaths() []string {
	paths := make([]string, len(w.hidden))
	for i, hidden := range w.hidden {
		paths[i] = string(hidden.Path)
	}
	return paths
}

// HiddenNames lists the names of the placeholders, which move with a directory that the box renames.
func (w *Workspace) HiddenNames() []string {
	var names []string
	for _, hidden := range w.hidden {
		if name := path.Base(string(hidden.Path)); !hidden.IsDirectory && w.Hiding.HasSecretName(path.Join(string(w.Workspace), "any", name)) {
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// WouldHideStored is for a path in git's index or stash, which need not be on disk.
func (w *Workspace) WouldHideStored(file string) bool {
	r, _ := w.findRoot(file)
	return r != nil && w.Hiding.WouldHide(string(r.Root), file)
}

func (w *Workspace) noteHidden() {
	var defaults, others, tracked []safefs.Path
	for _, hidden := range w.hidden {
		name := w.relative(string(hidden.Path))
		if hidden.ByDefault {
			defaults = append(defaults, name)
		} else {
			others = append(others, name)
		}
		if r, _ := w.findRoot(string(hidden.Path)); r != nil && w.committed.IsTracked(string(hidden.Path)) {
			tracked = append(tracked, name)
		}
	}
	if len(defaults) > 0 {
		w.notes = append(w.notes, fmt.Sprintf("hiding %s (show with --readable %s)", Few(defaults), defaults[0]))
	}
	if len(others) > 0 {
		w.notes = append(w.notes, "hiding "+Few(others))
	}
	if len(tracked) > 0 {
		w.notes = append(w.notes, fmt.Sprintf("warning: %s is tracked, so what was committed is still in git's history, which the box can read", Few(tracked)))
	}
}
