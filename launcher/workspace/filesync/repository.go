package filesync

import (
	"path"
	"slices"
	"strings"

	"agentbox/launcher/pkg/safefs"
)

// gitContext is what a visit knows of the git directories around it. Those that
// the box has as plain files cross only while git is not using them.
type gitContext struct {
	// dirs have a HEAD file, which is all that a box must be assumed to need for a repository.
	dirs []string
	// inRepository is set in and below a directory that is a repository beyond doubt.
	inRepository bool
	// lateHead means that this directory's HEAD is new, and comes after files that git would obey.
	lateHead bool
}

func (v *visit) isRepository() bool {
	return strings.EqualFold(path.Base(v.path), ".git") || v.node.has(hasHead) && v.node.child("objects") != nil && v.node.child("refs") != nil
}

// postponeRepository reports whether git is at work here on either side.
func (v *visit) postponeRepository() bool {
	if !v.isRepository() {
		return false
	}
	if v.git.inRepository = true; v.mode != liveMode {
		return false
	}
	// A ref must not cross without the objects that it names, whatever events have arrived.
	if !v.scope.scanHost || !v.scope.scanReplica {
		v.scope.scanHost, v.scope.scanReplica = true, true
		v.addWatches()
	}
	for _, dir := range []Directory{v.host, v.replica} {
		if dir == nil {
			continue
		}
		locks, _ := dir.Lookup("index.lock", "HEAD.lock", "config.lock", "packed-refs.lock", "shallow.lock")
		if slices.ContainsFunc(locks, func(lock safefs.Stat) bool { return lock.Kind() != 0 }) {
			v.retryLater(v.path, true, 0)
			return true
		}
	}
	return false
}

func isHead(name string) bool { return strings.EqualFold(name, "HEAD") }

// noteHead comes before any entry is reviewed.
func (v *visit) noteHead() {
	for _, e := range v.entries {
		isFile := func(stat safefs.Stat) bool { return stat.Kind() == safefs.File || stat.Kind() == safefs.Link }
		switch {
		case v.node.has(hasHead) || !isHead(e.name):
		case isFile(e.host) || isFile(e.replica) && !slices.ContainsFunc(v.node.children, isObeyedByGit):
			v.node.flags |= hasHead
		case isFile(e.replica):
			v.git.lateHead = true
		}
	}
	if v.node.has(hasHead) || v.git.lateHead {
		v.git.dirs = append(slices.Clip(v.git.dirs), v.path)
	}
}

func isObeyedByGit(n *node) bool {
	return n.kind != 0 && slices.ContainsFunc([]string{"config", "config.worktree", "commondir", "hooks", "objects", "rebase-merge", "sequencer"},
		func(name string) bool { return strings.EqualFold(name, n.name) })
}

func (v *visit) review(e *entry, after *safefs.Content) Verdict {
	return v.Policy.Review(Delivery{
		Path: e.path, Before: e.host.Kind(), After: after, GitDirs: v.git.dirs, CompletesRepository: v.git.lateHead && isHead(e.name) && after != nil,
	})
}
