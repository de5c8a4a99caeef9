package workspace

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/plan"
	"agentbox/launcher/workspace/gitdir"
)

// largePath is a file or a directory above workspace.maxCopySize.
type largePath struct {
	name      string
	sizeBytes int64
	// dir is nil for a file.
	dir *safefs.Dir
}

// planLargePaths keeps out of the replicas what git ignores, is above workspace.maxCopySize, and cannot be cloned.
func (w *Workspace) planLargePaths() {
	maxBytes := w.request.Profile.Replica.MaxCopySize
	var readOnly, private, direct, uncovered []safefs.Path
	w.roots = slices.DeleteFunc(w.roots, func(r *root) bool {
		var large []largePath
		if r.scan != nil {
			r.sizeBytes = measure(r.scan.Dirs[0], maxBytes, &large)
		}
		if r.sizeBytes <= maxBytes || maxBytes == 0 || w.canClone(r) {
			return false
		}
		if r.ReadOnly && r.Root != w.Workspace || r.ReadOnly && r.Only != "" { // The box cannot write it, so only hiding would need the copy.
			mounts := w.request.Plan.Mounts
			mounts[slices.IndexFunc(mounts, func(m plan.Mount) bool { return m.Replicated && m.Target == r.target() })].Replicated = false
			direct = append(direct, w.relative(r.target()))
			return true
		}
		for _, found := range pickIgnored(r, large, w.committed.IsTracked) {
			if safefs.InDependencies(found.name) && !r.ReadOnly { // An install must be able to write them.
				continue
			}
			file := path.Join(string(r.Root), found.name)
			r.sizeBytes -= found.sizeBytes
			switch {
			case w.Unboxed:
				r.Excluded, uncovered = append(r.Excluded, safefs.Path(found.name)), append(uncovered, w.relative(file))
				w.NotCovered = append(w.NotCovered, Omission{w.relative(file), "it is ignored, and larger than workspace.maxCopySize"})
			case !w.request.Plan.MountAt(file).Replicated: // It is hidden or private already.
			case !r.ReadOnly && isBuildCache(found):
				w.mountPrivateDir(file, "a build cache above workspace.maxCopySize")
				w.request.Plan.Mounts = slices.DeleteFunc(w.request.Plan.Mounts, func(m plan.Mount) bool { return m.Hides() && fspath.Within(m.Target, file) })
				private = append(private, w.relative(file))
			default:
				w.request.Plan.Mounts = append(w.request.Plan.Mounts, plan.Mount{Kind: plan.Bind, Source: file, Target: file, Why: "above workspace.maxCopySize"})
				readOnly = append(readOnly, w.relative(file))
			}
		}
		return false
	})
	for format, paths := range map[string][]safefs.Path{"%s is read-only": readOnly, "%s is private to the box": private} {
		if len(paths) > 0 {
			w.notes = append(w.notes, fmt.Sprintf("too large to copy, so "+format+" (to write it, raise workspace.maxCopySize, or use --shared %s)", Few(paths), paths[0]))
		}
	}
	if len(direct) > 0 {
		w.notes = append(w.notes, "too large to copy, so mounted directly: "+Few(direct))
	}
	if len(uncovered) > 0 {
		w.notes = append(w.notes, "too large to copy, so undo does not cover "+Few(uncovered))
	}
}

// measure returns the size of dir, and appends what is larger than maxBytes, each directory after what is in it.
func measure(dir *safefs.Dir, maxBytes int64, large *[]largePath) (total int64) {
	for i, entry := range dir.Entries {
		size := dir.Stats[i].Size
		if entry.Dir != nil {
			size = measure(entry.Dir, maxBytes, large)
		}
		if total += size; size > maxBytes {
			*large = append(*large, largePath{dir.Join(entry.Name), size, entry.Dir})
		}
	}
	return total
}

// canClone tries the first file of the root that has content.
func (w *Workspace) canClone(r *root) bool {
	sample := r.target()
	for i := 0; r.scan != nil && i < len(r.scan.Dirs) && sample == r.target(); i++ {
		dir := r.scan.Dirs[i]
		if at := slices.IndexFunc(dir.Stats, func(stat safefs.Stat) bool { return stat.Kind() == safefs.File && stat.Size > 0 }); at >= 0 {
			sample = path.Join(sample, dir.Join(dir.Entries[at].Name))
		}
	}
	dir, err := safefs.Open(path.Dir(sample))
	if err != nil {
		return false
	}
	defer dir.Close()
	file, _, err := dir.OpenFile(path.Base(sample))
	if err != nil {
		return false
	}
	defer file.Close()
	state := w.run.Store().Dirs.State
	for _, err := os.Stat(state); err != nil && state != "/"; _, err = os.Stat(state) {
		state = path.Dir(state)
	}
	return safefs.CanClone(file, state)
}

// pickIgnored returns the outermost of the paths that git ignores and tracks nothing in.
// With no repository to ask, it picks packages and build caches.
func pickIgnored(r *root, large []largePath, isTracked func(file string) bool) (picked []largePath) {
	ignored := map[string]bool{}
	if repo, _ := gitdir.Discover(string(r.Root)); repo != nil && len(large) > 0 {
		var questions strings.Builder
		for _, found := range large {
			questions.WriteString(path.Join(string(r.Root), found.name) + "\x00")
		}
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second) // A FIFO called .gitignore would block git.
		defer cancel()
		answer, _ := repo.Git(ctx, questions.String(), "check-ignore", "--no-index", "--stdin", "-z") // Git fails when nothing is ignored.
		for _, file := range gitdir.Paths(answer) {
			name, _ := safefs.Below(file, string(r.Root))
			ignored[name] = !isTracked(file)
		}
	} else {
		for _, found := range large {
			ignored[found.name] = safefs.InDependencies(found.name) || found.dir.Find(cacheTag).Kind != 0
		}
	}
	for _, found := range slices.Backward(large) {
		if ignored[found.name] && !slices.ContainsFunc(picked, func(outer largePath) bool { return fspath.Within(found.name, outer.name) }) {
			picked = append(picked, found)
		}
	}
	return picked
}

const cacheTag = "CACHEDIR.TAG"

// isBuildCache recognises a directory that a build needs to write, and can fill again from nothing.
func isBuildCache(found largePath) bool {
	names := []string{"target", "build", ".build", ".cache", ".gradle", ".next", ".nuxt", ".turbo", ".nx", ".angular", ".parcel-cache", "DerivedData"}
	return found.dir != nil && (found.dir.Find(cacheTag).Kind != 0 || slices.Contains(names, path.Base(found.name)))
}
