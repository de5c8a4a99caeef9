// Package policy decides, by path, what may cross between the user's tree and a replica.
//
// A hidden file never enters: see Hiding, and secretnames.go for the defaults.
// A protected file is one that the host runs unasked, such as an editor's tasks
// or a git hook. A box's change to it is held: see protectedpaths.go.
package policy

import (
	"path"
	"slices"
	"sync"

	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/gitdir/gitconfig"
)

// Rules is the stored part of a Policy. Paths other than Root are relative to it.
type Rules struct {
	Root safefs.Path `json:"root"`
	// Only is set for a root that is a single file. Root is then its directory.
	Only     safefs.Path `json:"only,omitempty"`
	ReadOnly bool        `json:"readOnly,omitempty"`
	// Excluded are covered by other mounts.
	Excluded []safefs.Path `json:"excluded,omitempty"`
	Protection
}

// Hooks connect a Policy to git and to the run's records. They are called concurrently. A file is absolute, and a name is relative to the root.
type Hooks struct {
	// IsKnownVersion reports whether a branch that no box wrote has that content there, or for nil has nothing.
	IsKnownVersion func(file string, content *safefs.Content) bool
	// ReadBefore returns the version that a delivery would replace, or nil if it cannot be read. The caller closes it.
	ReadBefore func(name string) *safefs.Content
	// IsCommitted reports whether HEAD has that content there.
	IsCommitted func(file string, data []byte) bool
	SetHidden   func(file string, hidden bool) error
	Delivered   func(file string, hostStat, replicaStat safefs.Stat)
}

// Policy is the filesync.Policy of one root.
type Policy struct {
	Rules
	// hiding is nil where nothing is hidden.
	hiding  *Hiding
	hooks   Hooks
	classes map[string]filesync.Class

	// mutex guards Protection, which grows when the host makes a link or changes a repository's config.
	mutex     sync.RWMutex
	pathIndex index
}

var _ filesync.Policy = (*Policy)(nil)

// New takes a nil hiding for a run without a box.
func New(rules Rules, hiding *Hiding, hooks Hooks) *Policy {
	p := &Policy{Rules: rules, hiding: hiding, hooks: hooks, classes: map[string]filesync.Class{}}
	for _, excluded := range rules.Excluded {
		for above := range safefs.Upwards(path.Dir(string(excluded))) {
			p.classes[above] = filesync.Class{AboveMount: true}
		}
	}
	for _, excluded := range rules.Excluded {
		p.classes[string(excluded)] = filesync.Class{Excluded: true, MountPoint: hiding != nil}
	}
	p.indexPaths()
	return p
}

func (p *Policy) indexPaths() {
	groups := make([]group, len(p.Paths))
	for i, protected := range p.Paths {
		groups[i] = group{protected.Reason, []string{string(protected.Path)}}
	}
	p.pathIndex = newIndex(groups)
}

func (p *Policy) absolute(name string) string { return path.Join(string(p.Root), name) }

// Classify implements filesync.Policy.
func (p *Policy) Classify(name string) filesync.Class {
	class := p.classes[name]
	if class.ReadOnly = p.ReadOnly; p.Only != "" {
		class.MountedFile, class.Excluded = true, name != string(p.Only)
	}
	return class
}

// IsHidden implements filesync.Policy. As it sees each new version of the host's, it also learns what that leads to.
func (p *Policy) IsHidden(name string, stat safefs.Stat, data []byte) bool {
	p.observe(name, stat.Kind(), nil)
	if p.hiding == nil {
		return false
	}
	_, hidden := p.hiding.classify(string(p.Root), p.absolute(name), stat, func() []byte { return data })
	return hidden
}

// Observe protects what the protected links and the nested repositories of a listing lead to.
func (p *Policy) Observe(scan *safefs.Scan) {
	for known := -1; known != len(p.Paths); {
		known = len(p.Paths)
		for _, dir := range scan.Dirs {
			for _, entry := range dir.Entries {
				if entry.Kind == safefs.Link {
					p.observe(dir.Join(entry.Name), entry.Kind, nil)
				} else if entry.Name == "config" && dir.Find("HEAD").Kind != 0 {
					p.observe(dir.Join(entry.Name), entry.Kind, []string{dir.Path})
				}
			}
		}
	}
}

func (p *Policy) observe(name string, kind safefs.Kind, gitDirs []string) {
	if p.ReadOnly || kind != safefs.Link && path.Base(name) != "config" || safefs.InDependencies(name) {
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	root, file, known := string(p.Root), p.absolute(name), len(p.Paths)
	switch found := p.matchPath(name, kind, gitDirs); {
	case found.reason != "" && kind == safefs.Link:
		p.protectTarget(root, file, found.reason)
	case found.findRisks != nil:
		config, _ := gitconfig.Parse(string(readSmallFile(file))) // Git cannot use one that does not parse.
		p.ProtectNamed(root, path.Dir(path.Dir(file)), config)
		for _, e := range config {
			if e.Includes() {
				p.ProtectIncluded(root, fspath.From(path.Dir(file), gitconfig.ExpandPath(e.Value)))
			}
		}
	}
	if len(p.Paths) != known {
		p.indexPaths()
	}
}

// Protects reports whether a file of a commit is protected once it is checked out.
func (p *Policy) Protects(name string, kind safefs.Kind) bool {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	return p.matchPath(name, kind, nil).reason != ""
}

// Review implements filesync.Policy.
func (p *Policy) Review(d filesync.Delivery) filesync.Verdict {
	file, kind := p.absolute(d.Path), d.Before
	if d.After != nil {
		kind = d.After.Stat.Kind()
	}
	if d.Before == safefs.Link && p.hiding != nil && p.hiding.isLinkToHidden(file) {
		return filesync.Verdict{Reason: "it leads to a hidden file, which the next run would show", Group: d.Path}
	} else if d.CompletesRepository {
		return filesync.Verdict{Reason: "it makes a repository of files that were not checked as one's", Group: d.Path}
	}
	p.mutex.RLock()
	found := p.matchPath(d.Path, kind, d.GitDirs)
	p.mutex.RUnlock()
	verdict := filesync.Verdict{Reason: found.reason, Group: found.group}
	inDependencies := safefs.InDependencies(d.Path)
	switch {
	case found.reason == "" || kind == safefs.Directory:
	case d.After == nil && (found.inGitDir || inDependencies): // Packages and whole repositories come and go.
		verdict.Passes = true
	case found.findRisks != nil:
		verdict.Passes = kind == safefs.File && d.After.File == nil && p.hasSameRisks(d, found.findRisks)
	case found.reason != agentboxReason && !found.inGitDir && !inDependencies: // Another branch's settings could hide less.
		verdict.Passes = p.hooks.IsKnownVersion(file, d.After) && p.replacesStoredVersion(d)
	}
	if inDependencies {
		verdict.Group = dependencyRoot(d.Path)
	}
	return verdict
}

// replacesStoredVersion keeps a checkout from passing over an uncommitted file, such as the user's own deny rules.
func (p *Policy) replacesStoredVersion(d filesync.Delivery) bool {
	if d.Before != safefs.File && d.Before != safefs.Link {
		return true
	}
	before := p.hooks.ReadBefore(d.Path)
	if before == nil {
		return false
	}
	defer before.Close()
	file := p.absolute(d.Path)
	return before.File == nil && p.hooks.IsCommitted(file, before.Data) || p.hooks.IsKnownVersion(file, before)
}

// dependencyRoot makes one finding of all that an install brings.
func dependencyRoot(name string) (root string) {
	for above := range safefs.Upwards(name) {
		if safefs.InDependencies(above) {
			root = above
		}
	}
	return root
}

// hasSameRisks lets the box change a repository's file, as long as that adds nothing that git could run.
func (p *Policy) hasSameRisks(d filesync.Delivery, findRisks riskFinder) bool {
	at := location{root: string(p.Root), dir: path.Dir(d.Path), modules: p.Modules}
	risks := findRisks(at, string(d.After.Data))
	if len(risks) == 0 || d.Before != safefs.File {
		return len(risks) == 0
	}
	before := p.hooks.ReadBefore(d.Path)
	if before == nil {
		return false
	}
	defer before.Close()
	return slices.Equal(risks, findRisks(at, string(before.Data)))
}

// SetHidden implements filesync.Policy.
func (p *Policy) SetHidden(name string, hidden bool) error {
	return p.hooks.SetHidden(p.absolute(name), hidden)
}

// Delivered implements filesync.Policy.
func (p *Policy) Delivered(name string, hostStat, replicaStat safefs.Stat) {
	p.hooks.Delivered(p.absolute(name), hostStat, replicaStat)
}
