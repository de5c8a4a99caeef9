package migration

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/policy"
	"agentbox/launcher/workspace/quarantine"
)

// guard is the stored protection of one writable root, in which the box wrote directly.
type guard struct {
	// Root is where the box wrote. Origin differs from it for a copy.
	Root   safefs.Path `json:"root"`
	Origin safefs.Path `json:"origin"`
	Rules  struct {
		policy.Protection
		Discovered []policy.ProtectedPath `json:"places"`
	} `json:"rules"`
	// Originals are the protected files at the start of the run, sorted by path.
	Originals []original `json:"originals"`
	Mounts    []mount    `json:"covers"`
	// Untrusted may have been written by another box before the run.
	Untrusted []safefs.Path `json:"doubted"`
	// ShadowDir has the private copies of protected paths that were mounted in the box.
	ShadowDir safefs.Path `json:"standIns"`
}

type fileVersion struct {
	Kind    safefs.Kind `json:"kind"`
	Perm    uint32      `json:"perm"`
	Content []byte      `json:"content"`
}

type original struct {
	fileVersion
	Path   safefs.Path `json:"path"`
	Reason string      `json:"reason"`
	// Saved is what the user saved over it during the run.
	Saved *fileVersion `json:"saved"`
	// Validated marks a repository's file, which may change as long as it gains no Risks.
	Validated bool          `json:"vetted"`
	Risks     []safefs.Path `json:"risks"`
}

// mount kept the box from writing to a protected path, unless it is Lost.
type mount struct {
	Path     safefs.Path `json:"path"`
	ID       safefs.ID   `json:"id"`
	ParentID safefs.ID   `json:"parent"`
	IsShadow bool        `json:"standIn"`
	Lost     bool        `json:"lost"`
}

func (o *original) getLatest() fileVersion { return *cmp.Or(o.Saved, &o.fileVersion) }

func (o *original) isRiskFree() bool { return o.Validated && len(o.Risks) == 0 }

// matchesFile ignores the permission bits that a checkout resets.
func (v fileVersion) matchesFile(root *safefs.Root, name string, stat safefs.Stat) bool {
	const significantBits = 0o102
	if v.Kind != stat.Kind() || (v.Perm^stat.Perm())&significantBits != 0 {
		return false
	} else if v.Kind == safefs.Link {
		target, err := root.Readlink(name)
		return err == nil && target == string(v.Content)
	}
	data, err := root.ReadFile(name, int64(len(v.Content)))
	return v.Kind == safefs.Special || err == nil && bytes.Equal(data, v.Content)
}

func (g *guard) findOriginal(name string) *original {
	if i, found := slices.BinarySearchFunc(g.Originals, name, func(o original, name string) int { return cmp.Compare(string(o.Path), name) }); found {
		return &g.Originals[i]
	}
	return nil
}

// newPolicy trusts no branch, so a protected file that the box only checked out is held too.
func (g *guard) newPolicy() *policy.Policy {
	rules := policy.Rules{Root: g.Root, Protection: g.Rules.Protection}
	rules.Paths = g.Rules.Discovered
	return policy.New(rules, nil, policy.Hooks{
		IsKnownVersion: func(string, *safefs.Content) bool { return false },
		ReadBefore: func(name string) *safefs.Content {
			if o := g.findOriginal(name); o != nil && !o.isRiskFree() {
				return &safefs.Content{Data: o.getLatest().Content}
			}
			return nil
		},
	})
}

// guardedRoot moves the box's protected changes from one root to the quarantine.
type guardedRoot struct {
	*guard
	finalizer *finalizer
	policy    *policy.Policy
	root      *safefs.Root
	// scan is from after the last change.
	scan *safefs.Scan
}

// revertProtected repeats, because a restored file can make its directory a repository.
func (g *guardedRoot) revertProtected() (err error) {
	for i, m := range g.Mounts {
		stat, err := g.root.Stat(string(m.Path))
		parent, _ := g.root.Stat(path.Dir(string(m.Path)))
		// Only the host can remove a mount point.
		intact := err == nil && stat.ID == m.ID || safefs.Missing(err) && parent.ID == m.ParentID
		g.Mounts[i].Lost = m.Lost || !intact
	}
	const maxPasses = 64
	for range maxPasses {
		if g.scan, err = g.root.Scan(safefs.Options{Stat: true, Unlock: safefs.UnlockAll, Skip: g.wasReplacedByMount}); err != nil {
			return err
		}
		held, holdErr := g.holdChanged(g.scan.Dirs[0], nil)
		restored, restoreErr := g.restoreMissing()
		if err := errors.Join(holdErr, restoreErr); err != nil || !held && !restored {
			return err
		}
	}
	return fmt.Errorf("%q still has changed protected files after %d passes", g.Root, maxPasses)
}

func (g *guardedRoot) wasReplacedByMount(dir string, id safefs.ID) bool {
	return slices.ContainsFunc(g.finalizer.MountPoints, func(point trackedFile) bool {
		return point.ID == id || dir == ".git" && string(point.Path) == g.root.Abs(dir) // Some file systems renumber inodes.
	})
}

func (g *guardedRoot) wasMounted(name string) bool {
	return slices.ContainsFunc(g.Mounts, func(m mount) bool { return !m.Lost && fspath.Within(name, string(m.Path)) })
}

// holdChanged also removes setuid and setgid bits. It continues after an error, to leave as little as possible in the root.
func (g *guardedRoot) holdChanged(dir *safefs.Dir, gitDirs []string) (changed bool, err error) {
	if slices.ContainsFunc(dir.Entries, func(e safefs.Entry) bool { return e.Dir == nil && strings.EqualFold(e.Name, "HEAD") }) {
		gitDirs = append(slices.Clip(gitDirs), dir.Path)
	}
	for i, child := range dir.Entries {
		name, stat := dir.Join(child.Name), dir.Stats[i]
		var childChanged bool
		var childErr error
		switch {
		case stat.Kind() == 0 || g.wasMounted(name) || g.finalizer.hiddenIDs[stat.ID]:
		case child.Dir != nil && child.Dir.Unread == safefs.TooDeep && stat.ChangedSince(g.finalizer.Began):
			childChanged, childErr = true, g.holdFile(g.root, name, "it is nested too deeply to be checked")
		case child.Dir != nil:
			childChanged, childErr = g.holdChanged(child.Dir, gitDirs)
		case stat.Kind() == safefs.File && stat.Perm()&setIDBits != 0 && stat.ChangedSince(g.finalizer.Began) && g.root.Chmod(name, stat.Perm()&^setIDBits) == nil:
			summary := &g.finalizer.summary
			childChanged, summary.Stripped = true, append(summary.Stripped, summary.Name(g.Origin, safefs.Path(name)))
		default:
			childChanged, childErr = g.holdIfChanged(name, stat, gitDirs)
		}
		changed, err = changed || childChanged, errors.Join(err, childErr)
	}
	return changed, err
}

const setIDBits = 0o6000

func (g *guardedRoot) holdIfChanged(name string, stat safefs.Stat, gitDirs []string) (held bool, err error) {
	o := g.findOriginal(name)
	delivery := filesync.Delivery{Path: name, After: &safefs.Content{Stat: stat}, GitDirs: gitDirs}
	if o == nil && g.policy.Review(delivery).Reason == "" {
		return false, nil
	}
	content, readErr := g.root.ReadContent(name, stat, false)
	if readErr == nil {
		defer content.Close()
		delivery.After = content
	}
	unchanged := o != nil && o.getLatest().matchesFile(g.root, name, stat)
	if o != nil {
		delivery.Before = o.getLatest().Kind
	}
	verdict := g.policy.Review(delivery)
	if verdict.Passes && readErr == nil || unchanged && !g.pointsThroughLink(o) || o == nil && g.predatesRun(name, stat, gitDirs) {
		return false, nil
	}
	if o != nil {
		verdict.Reason = cmp.Or(verdict.Reason, o.Reason)
	}
	if err := g.holdFile(g.root, name, verdict.Reason); err != nil || o == nil || unchanged {
		return true, err
	}
	return true, g.restoreOriginal(o)
}

// pointsThroughLink is true of an unchanged pointer to a git directory whose target the box has redirected.
func (g *guardedRoot) pointsThroughLink(o *original) bool {
	target, isPointer := strings.CutPrefix(strings.TrimSpace(string(o.getLatest().Content)), "gitdir: ")
	if !isPointer || !o.isRiskFree() {
		return false
	}
	target = fspath.From(path.Dir(g.root.Abs(string(o.Path))), target)
	return fspath.Resolve(target) != path.Clean(target)
}

// predatesRun is for a protected file without an original: one that was too large to store, or that release 0.1.0 did not protect.
func (g *guardedRoot) predatesRun(name string, stat safefs.Stat, gitDirs []string) bool {
	if slices.Contains(g.Untrusted, safefs.Path(name)) {
		return false
	} else if g.Origin == g.finalizer.Workspace && len(gitDirs) == 0 && g.finalizer.isInSnapshot(g.root, name, stat) {
		return true
	}
	// Renaming a parent directory or adding a HEAD makes a file protected without changing it.
	related := slices.Collect(safefs.Upwards(name))
	return !slices.ContainsFunc(append(related, gitDirs...), func(other string) bool {
		otherStat, err := g.root.Stat(other)
		return err != nil || otherStat.ChangedSince(g.finalizer.Began)
	})
}

// holdFile moves name from source to the quarantine. If that fails, it renames the file to a name that nothing runs.
func (g *guardedRoot) holdFile(source *safefs.Root, name, reason string) error {
	stat, err := source.Stat(name)
	if err != nil {
		return ignoreMissing(err)
	}
	held := filesync.Held{Path: name, Group: name, Reason: reason, Protected: true, Final: true}
	store := g.finalizer.quarantine
	content, err := source.ReadContent(name, stat, false)
	if err != nil || stat.Kind() != safefs.File && stat.Kind() != safefs.Link {
		if err = store.ForRoot(string(g.Origin), source.Path).Evict(held); err == nil {
			return nil
		}
	} else {
		defer content.Close()
		content.Stat.Mode &^= setIDBits
		if err = store.ForRoot(string(g.Origin), source.Path).Hold(held, content); err == nil {
			return source.Remove(name)
		}
	}
	renamed := ".agentbox-held-" + strings.ToLower(rand.Text()[:8])
	if source != g.root || source.Move(name, source, renamed) != nil {
		return fmt.Errorf("cannot hold %q: %w", source.Abs(name), err)
	}
	return fmt.Errorf("cannot hold %q, so it was renamed to %q: %w", source.Abs(name), source.Abs(renamed), err)
}

func (g *guardedRoot) restoreMissing() (restored bool, err error) {
	for _, o := range g.Originals {
		name := string(o.Path)
		if g.wasMounted(name) || o.Kind == safefs.Special || safefs.InDependencies(name) || o.isRiskFree() {
			continue
		}
		if stat, statErr := g.root.Stat(name); safefs.Missing(statErr) || stat.Kind() == safefs.Directory {
			restored, err = true, errors.Join(err, g.holdRemoval(&o), g.restoreOriginal(&o))
		}
	}
	return restored, err
}

// holdRemoval skips a path that has an item, since an interrupted attempt may have removed the file.
func (g *guardedRoot) holdRemoval(o *original) error {
	items, err := g.finalizer.quarantine.List()
	if err != nil || slices.ContainsFunc(items, func(item quarantine.Item) bool { return item.Root == g.Origin && item.Path == o.Path }) {
		return err
	}
	held := filesync.Held{Path: string(o.Path), Group: string(o.Path), Reason: o.Reason, Protected: true, Final: true}
	return g.finalizer.quarantine.ForRoot(string(g.Origin), "").Hold(held, nil)
}

func (g *guardedRoot) restoreOriginal(o *original) error {
	name, version := string(o.Path), o.getLatest()
	for prefix := range safefs.Upwards(name) {
		if stat, err := g.root.Stat(prefix); err == nil && (stat.Kind() == safefs.Directory) == (prefix == name) {
			if err := g.holdFile(g.root, prefix, "it replaced a protected path"); err != nil {
				return err
			}
		}
	}
	switch version.Kind {
	case safefs.File:
		return g.root.WriteFile(name, version.Perm, bytes.NewReader(version.Content))
	case safefs.Link:
		return g.root.Symlink(name, string(version.Content))
	}
	return nil
}

// holdShadowChanges holds what the box changed in ShadowDir. It can be repeated.
func (g *guardedRoot) holdShadowChanges() error {
	if g.ShadowDir == "" {
		return nil
	}
	shadow, err := safefs.Open(string(g.ShadowDir))
	if err != nil {
		return ignoreMissing(err)
	}
	defer shadow.Close()
	scan, err := shadow.Scan(safefs.Options{Stat: true, Unlock: safefs.UnlockAll})
	if err != nil {
		return err
	}
	for _, o := range g.Originals {
		isShadowed := slices.ContainsFunc(g.Mounts, func(m mount) bool { return m.IsShadow && fspath.Within(string(o.Path), string(m.Path)) })
		if isShadowed && o.Kind != safefs.Special && scan.Find(string(o.Path)).Kind == 0 {
			err = errors.Join(err, g.holdRemoval(&o))
		}
	}
	for _, dir := range scan.Dirs {
		for i, child := range dir.Entries {
			name := dir.Join(child.Name)
			if o := g.findOriginal(name); child.Dir != nil && child.Dir.Unread == 0 || o != nil && o.matchesFile(shadow, name, dir.Stats[i]) {
				continue
			}
			verdict := g.policy.Review(filesync.Delivery{Path: name, After: &safefs.Content{Stat: dir.Stats[i]}})
			err = errors.Join(err, g.holdFile(shadow, name, cmp.Or(verdict.Reason, "it is in a protected directory")))
		}
	}
	if err != nil {
		return err
	}
	// If it were partly removed under its own name, the missing files would count as the box's deletions.
	return os.Rename(string(g.ShadowDir), string(g.ShadowDir)+processedSuffix)
}

const processedSuffix = ".done"
