package policy

import (
	"path"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
)

const addedReason = "your profile protects it"

// match is why a path is protected. The zero match means that it is not.
type match struct {
	reason string
	// group is the protected directory that the path lies in, or the path itself.
	group string
	// inGitDir is set for a repository's own file. findRisks is set for one that is harmless as git writes it.
	inGitDir  bool
	findRisks riskFinder
}

// matchPath needs p.mutex for reading. gitDirs are those of filesync.Delivery.
func (p *Policy) matchPath(name string, kind safefs.Kind, gitDirs []string) match {
	if p.Lift.Cover(name) {
		return match{}
	}
	parts, link := strings.Split(fold(name), "/"), kind == safefs.Link
	prefix := func(length int) string { return strings.Join(strings.Split(name, "/")[:length], "/") }
	if length, reason := p.pathIndex.match(parts, link); reason != "" {
		return match{reason: reason, group: prefix(length)}
	}
	for i, part := range parts {
		// Claude Code keeps whole working trees here.
		if part == ".claude" && i+2 < len(parts) && parts[i+1] == "worktrees" {
			continue
		}
		if length, reason := protectedIndex().match(parts[i:], link); reason != "" {
			return match{reason: reason, group: prefix(i + length)}
		}
	}
	var added match
	for above := range safefs.Upwards(name) {
		if len(p.Add) > 0 && p.Add.Match(path.Split(above)) != "" {
			added = match{reason: addedReason, group: above}
		}
	}
	// A link in place of a directory on the way to a pattern's matches could lead anywhere.
	if link && added.reason == "" && slices.ContainsFunc(p.Add, func(pattern string) bool {
		fixed, _ := FixedPart(pattern)
		return fspath.Within(fixed, name)
	}) {
		added = match{reason: addedReason, group: name}
	}
	if added.reason != "" {
		return added
	}
	if reason := suffixReason(parts[len(parts)-1]); reason != "" && kind != safefs.Directory {
		return match{reason: reason, group: name}
	}
	if parts[len(parts)-1] == ".git" && kind != safefs.Directory {
		return match{reason: elsewhereReason, group: name, inGitDir: true, findRisks: findPointerRisks}
	}
	for i := range parts[:len(parts)-1] {
		if isGitDirByName(parts[:i+1]) {
			gitDirs = append(slices.Clip(gitDirs), prefix(i+1))
		}
	}
	var found match
	for _, gitDir := range gitDirs {
		// A HEAD file in the hooks directory must not make it a repository with no hooks.
		if inner := matchGitFile(name, kind, gitDir); inner.reason != "" && (found.reason == "" || inner.findRisks == nil) {
			found = inner
		}
	}
	return found
}

// index finds the paths of a list by their first part.
type index map[string][]indexed

type indexed struct {
	parts  []string
	reason string
}

func newIndex(groups []group) index {
	paths := make(index, len(groups))
	for _, group := range groups {
		for _, name := range group.paths {
			parts := strings.Split(fold(name), "/")
			paths[parts[0]] = append(paths[parts[0]], indexed{parts, group.reason})
		}
	}
	return paths
}

var (
	protectedIndex = sync.OnceValue(func() index { return newIndex(protectedPaths()) })
	flaggedIndex   = sync.OnceValue(func() index { return newIndex(flaggedPaths()) })
)

// fold spells a name as a file system that ignores case would find it.
func fold(name string) string {
	if !needsFolding(name) {
		return name
	}
	// The long s is the one letter besides the Kelvin sign that folds to ASCII.
	return strings.ReplaceAll(strings.ToLower(name), "ſ", "s")
}

// needsFolding is a shortcut, as every changed name is folded.
func needsFolding(name string) bool {
	for _, c := range []byte(name) {
		if c-'A' <= 'Z'-'A' || c >= utf8.RuneSelf {
			return true
		}
	}
	return false
}

// match looks for a listed path at the start of parts, and returns its length.
// A link part of the way matches too, since the rest could be anywhere.
func (x index) match(parts []string, link bool) (length int, reason string) {
	for _, listed := range x[parts[0]] {
		n := min(len(listed.parts), len(parts))
		if slices.Equal(listed.parts[:n], parts[:n]) && (n == len(listed.parts) || link) {
			return n, listed.reason
		}
	}
	return 0, ""
}

// Flag says why a changed file deserves a look before the next build, or "".
func Flag(name string) string {
	if safefs.InDependencies(name) {
		return ""
	}
	parts := strings.Split(fold(name), "/")
	for i := range parts {
		if _, reason := flaggedIndex().match(parts[i:], false); reason != "" {
			return reason
		}
	}
	return ""
}
