package policy

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/gitdir/gitconfig"
)

// Protection says what is protected in one root, besides the built-in list.
type Protection struct {
	// Add and Lift come from the profile, and are relative to the root.
	Add  safefs.Globs `json:"add,omitempty"`
	Lift safefs.Globs `json:"lift,omitempty"`
	// Paths were found on this machine: where links and git's config lead.
	Paths []ProtectedPath `json:"paths,omitempty"`
	// Modules are the directories where the host keeps the repositories of submodules.
	Modules []safefs.Path `json:"modules,omitempty"`
}

// ProtectedPath is relative to the root.
type ProtectedPath struct {
	Path   safefs.Path `json:"path"`
	Reason string      `json:"reason"`
}

// add protects an absolute path if it lies in root, and reports whether it is new.
func (r *Protection) add(root, file, reason string) bool {
	name, ok := safefs.Below(file, root)
	if !ok || name == "." || slices.ContainsFunc(r.Paths, func(known ProtectedPath) bool { return string(known.Path) == name }) {
		return false
	}
	r.Paths = append(r.Paths, ProtectedPath{Path: safefs.Path(name), Reason: reason})
	return true
}

// ProtectIncluded adds a file that git's config includes.
func (r *Protection) ProtectIncluded(root, file string) {
	const reason = "git's config includes it"
	r.add(root, path.Clean(file), reason)
	r.add(root, fspath.Resolve(file), reason)
}

// ProtectNamed adds the hooks and the programs that the config of the repository at top names.
func (r *Protection) ProtectNamed(root, top string, config gitconfig.Config) {
	const reason = "git's config runs it"
	for _, e := range config {
		if e.Key() == "core.hookspath" && e.Value != "" {
			r.ProtectHooks(root, fspath.From(top, gitconfig.ExpandPath(e.Value)))
		} else if e.Runs() {
			for _, word := range gitconfig.FileWords(e.Value) {
				// The second is for "$PWD"/tool and the like.
				for _, file := range []string{fspath.From(top, gitconfig.ExpandPath(word)), path.Join(top, strings.TrimPrefix(word, "$PWD"))} {
					if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
						r.add(root, file, reason)
						r.protectTarget(root, file, reason)
					}
				}
			}
		}
	}
}

// ProtectProgram adds agentbox's own binary, as a CI job may have put it in the checkout.
func (r *Protection) ProtectProgram(root, file string) {
	r.add(root, file, "it is agentbox itself, which finalizes and reports the run")
}

// ProtectHome adds the caller's start-up files that lie in root.
func (r *Protection) ProtectHome(root, home string) {
	for _, group := range homePaths() {
		for _, name := range group.paths {
			file := filepath.Join(home, name)
			r.add(root, file, group.reason)
			r.protectTarget(root, file, group.reason)
		}
	}
}

// ProtectHooks adds a directory of git hooks, and the scripts that its links lead to.
func (r *Protection) ProtectHooks(root, dir string) {
	r.add(root, dir, hooksReason)
	r.protectTarget(root, dir, hooksReason)
	if dir == root {
		for _, hook := range hookNames() {
			r.add(root, filepath.Join(dir, hook), hooksReason)
		}
		return
	}
	entries, _ := os.ReadDir(dir) // Hooks that cannot be listed are not run either.
	for _, entry := range entries {
		if entry.Type() == os.ModeSymlink {
			r.protectTarget(root, filepath.Join(dir, entry.Name()), hooksReason)
		}
	}
}

// protectTarget adds what link leads to, if it is a link. Links further along
// the way are protected as parts of that path.
func (r *Protection) protectTarget(root, link, reason string) bool {
	target, err := os.Readlink(link)
	if err != nil {
		return false
	}
	if !path.IsAbs(target) {
		target = path.Join(path.Dir(link), target)
	}
	added := r.add(root, path.Clean(target), reason)
	if resolved, err := filepath.EvalSymlinks(link); err == nil {
		added = r.add(root, resolved, reason) || added
	}
	return added
}
