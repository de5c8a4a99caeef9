package plan

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/profiles"
)

// addRoots mounts the workspace and the profile's roots. Where they nest, the inner
// one decides. Of two at one path, the one that allows more does.
func (p *Plan) addRoots(profile *profiles.Resolved) error {
	var roots []Mount
	add := func(paths []string, mount Mount) {
		for _, mount.Target = range paths {
			roots = append(roots, mount)
		}
	}
	add(profile.SharedRoots, Mount{Kind: Bind, Writable: true, Why: "sharedRoots"})
	add(profile.WritableRoots, Mount{Kind: Bind, Writable: true, Replicated: true, Why: "writableRoots"})
	add([]string{p.Workspace}, Mount{Kind: Bind, Writable: !profile.ReadOnlyWorkspace, Replicated: true, Why: "workspace"})
	add(profile.ReadableRoots, Mount{Kind: Bind, Replicated: true, Why: "readableRoots"})
	slices.SortStableFunc(roots, func(a, b Mount) int { return cmp.Compare(len(a.Target), len(b.Target)) })
	added := &Plan{Workspace: p.Workspace}
	var problems []error
	for _, root := range roots {
		problems = append(problems, added.addRoot(root))
	}
	p.Mounts = append(p.Mounts, added.Mounts...)
	return errors.Join(problems...)
}

func (p *Plan) addRoot(root Mount) error {
	source, err := filepath.EvalSymlinks(root.Target)
	if root.Target == p.Workspace { // A dry run's worktree does not exist.
		source, err = p.Workspace, nil
	}
	if err != nil {
		cause := fmt.Errorf("cannot use %q in %s: %w", root.Target, root.Why, withoutPath(err))
		return message.WithFix(cause, "create it, or take it out of the profile or the flags")
	}
	for _, given := range p.Mounts {
		// A box can write links into its own directories, so none of those may lead out.
		if (given.Writable || given.Source == p.Workspace) && fspath.Within(root.Target, given.Source) && !fspath.Within(source, given.Source) {
			return message.WithFix(fmt.Errorf("%q in %s is a link that leads out of %q, to %q", root.Target, root.Why, given.Source, source),
				"name the real path if you mean it")
		}
	}
	// A socket or a device has no content to copy.
	if info, err := os.Stat(source); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		root.Replicated = false
	}
	over := p.MountAt(source)
	sameAccess := over.Writable == root.Writable && (over.Replicated == root.Replicated || root.Writable && root.Replicated)
	// The workspace has a replica of its own, as --copy and protect.add are about it.
	if over.Target == source || over.Target != "" && sameAccess && (source != p.Workspace || !over.Replicated) {
		return nil
	}
	root.Source, root.Target = source, source
	p.Mounts = append(p.Mounts, root)
	return nil
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// MountAt returns the mount that the box finds target in, or the zero Mount.
func (p *Plan) MountAt(target string) (over Mount) {
	for _, mount := range p.Mounts {
		if len(mount.Target) >= len(over.Target) && fspath.Within(target, mount.Target) {
			over = mount
		}
	}
	return over
}

// SourceOf says where the box's path is on the host, or "" if it is not there.
func (p *Plan) SourceOf(target string) string {
	over := p.MountAt(target)
	if !over.ShowsHost() {
		return ""
	}
	return path.Join(over.Source, strings.TrimPrefix(target, over.Target))
}

// TargetsOf lists where the box sees the host's file.
func (p *Plan) TargetsOf(file string) (targets []string) {
	for _, mount := range p.Mounts {
		if mount.ShowsHost() && fspath.Within(file, mount.Source) {
			if target := path.Join(mount.Target, file[len(mount.Source):]); p.MountAt(target) == mount && !slices.Contains(targets, target) {
				targets = append(targets, target)
			}
		}
	}
	return targets
}
