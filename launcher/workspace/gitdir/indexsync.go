package gitdir

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/gitdir/gitindex"
)

// moveIndexOut stages on the host what the box has staged. Only paths, modes
// and ids cross, through `git update-index`: cached file times and flags from
// a box could hide a changed file from the host's `git status`.
func (p *pass) moveIndexOut(ctx context.Context) error {
	if p.aligned {
		err := p.mergeIndexOut(ctx)
		if err == nil || temporary(err) {
			return err
		}
		if p.aligned = false; !p.live {
			p.note("what the box had staged was not carried over: %v", err)
		}
	}
	// Without the box's index, the host's still has to follow its HEAD.
	from, to := p.host.Commit(), p.host.after(p.toHost).Commit()
	if from == to || to == "" {
		return nil
	}
	err := p.readTreeOnHost(ctx, strings.Fields(from+" "+to))
	if err != nil && !temporary(err) {
		p.note("the host's index did not follow HEAD; `git reset` makes it: %v", err)
		return nil
	}
	return err
}

// readTreeOnHost merges commits into the host's index. A trial on a copy gives the changes to journal.
func (p *pass) readTreeOnHost(ctx context.Context, commits []string) error {
	args := append([]string{"read-tree", "-m", "-i"}, commits...)
	host, err := p.repo.flatIndex(ctx, p.repo.GitDir, "index")
	if err != nil {
		return err
	}
	result, err := p.repo.editIndexCopy(ctx, host, args...)
	if err != nil {
		return err
	}
	planned := IndexChanges{Entries: formatChanges(gitindex.Diff(host.Index, result.Index))}
	return p.applyJournaled(ctx, host.Index, planned, func() error {
		_, err := p.repo.Git(ctx, "", args...)
		return err
	})
}

func (p *pass) mergeIndexOut(ctx context.Context) error {
	if now := stampOf(p.root.Lstat("index")); now == p.BoxIndex {
		return nil
	} else if now == "" {
		return errors.New("its index is gone")
	}
	box, err := p.repo.readIndex(p.root, "index")
	if err != nil {
		return err
	}
	base, err := p.readBaseIndex()
	if err != nil {
		return err
	}
	if changes := gitindex.Diff(base.Index, box.Index); len(changes) > 0 {
		if err := p.stage(ctx, base.Index, changes); err != nil {
			return err
		}
		if err := p.writeBaseIndex(box.data); err != nil {
			return err
		}
		p.HostIndex = "" // the host may have won some paths
	}
	p.BoxIndex = stamp(box.info)
	return nil
}

// stage applies the box's changes, except to paths that the host has changed too.
func (p *pass) stage(ctx context.Context, base *gitindex.Index, changes []gitindex.Change) error {
	host, err := p.repo.Index(ctx)
	if err != nil {
		return err
	}
	hostChanged := map[string]bool{}
	for _, change := range gitindex.Diff(base, host) {
		hostChanged[change.Path] = true
	}
	// A hidden path that differs from the base has the host's uncommitted content, which must not be skipped.
	skipped := p.toSkip(host, slices.DeleteFunc(slices.Clone(changes), func(c gitindex.Change) bool { return hostChanged[c.Path] && p.hasPlaceholder(c.Path) }))
	changes = dropCollisions(host, slices.DeleteFunc(changes, func(c gitindex.Change) bool { return hostChanged[c.Path] }))
	script, blobs, err := p.indexScript(changes)
	if err != nil {
		return err
	}
	if err := p.importObjects(ctx, blobs); err != nil {
		return err
	}
	var planned IndexChanges
	for _, c := range changes {
		planned.Entries = append(planned.Entries, IndexChange{safefs.Path(c.Path), formatEntries(host.At(c.Path)), formatEntries(c.New)})
	}
	return p.applyJournaled(ctx, host, planned, func() error {
		if err := p.repo.updateIndex(ctx, script, "--index-info"); err != nil {
			return err
		}
		p.Summary.Staged = true
		if p.Shown != nil && slices.ContainsFunc(changes, func(c gitindex.Change) bool { return !fspath.WithinAny(c.Path, p.Shown) }) {
			p.note("the box changed what git records for files outside the workspace, but not those files; see `git status` in %s", p.repo.Top)
		}
		if err := p.repo.updateIndex(ctx, skipped, "--skip-worktree", "--stdin"); err != nil && temporary(err) {
			return err
		}
		return nil
	})
}

// dropCollisions removes the changes that add a file where host has a directory, or
// the reverse. Git would silently unstage those entries of host.
func dropCollisions(host *gitindex.Index, changes []gitindex.Change) []gitindex.Change {
	replaced := make(map[string]bool, len(changes))
	for _, change := range changes {
		replaced[change.Path] = true
	}
	return slices.DeleteFunc(changes, func(change gitindex.Change) bool {
		if len(change.Old) > 0 {
			return false
		}
		collides := func(e gitindex.Entry) bool {
			return e.Stage() == change.New[0].Stage() && !e.IntentOnly() && !replaced[string(e.Path)]
		}
		for i := range len(change.Path) {
			if change.Path[i] != '/' {
				continue
			} else if slices.ContainsFunc(host.At(change.Path[:i]), collides) {
				return true
			} else if len(host.Below(change.Path[:i])) == 0 {
				return false
			}
		}
		return slices.ContainsFunc(host.Below(change.Path), collides)
	})
}

// toSkip lists the changed paths that the host does not have checked out.
func (p *pass) toSkip(host *gitindex.Index, changes []gitindex.Change) []byte {
	var paths []byte
	sparse := p.repo.config.Bool("core", "sparsecheckout")
	for _, change := range changes {
		if len(change.New) != 1 || change.New[0].Stage() != 0 {
			continue
		}
		old := host.Under(change.Path)
		if len(old) == 1 && old[0].Skipped() && !sparse || sparse && change.New[0].Skipped() && !fspath.Taken(filepath.Join(p.repo.Top, change.Path)) {
			paths = append(append(paths, change.Path...), 0)
		}
	}
	return paths
}

// indexScript gives the input of `git update-index -z --index-info`, and the blobs that it names.
func (p *pass) indexScript(changes []gitindex.Change) ([]byte, []string, error) {
	var script bytes.Buffer
	var blobs []string
	size, partial := p.repo.hash().Size(), p.repo.isPartial()
	for _, change := range slices.Backward(changes) {
		if len(change.Old) > 0 && (len(change.New) == 0 || change.New[0].Stage()+change.Old[0].Stage() > 0) {
			fmt.Fprintf(&script, "0 %s\t%s\x00", strings.Repeat("00", size), change.Path)
		}
	}
	for _, change := range changes {
		for _, e := range change.New {
			id := hex.EncodeToString(e.ID())
			if !isID(id, size) || !slices.Contains([]uint32{0o100644, 0o100755, 0o120000, gitindex.Gitlink}, e.Mode()) {
				return nil, nil, gitindex.ErrCorrupt
			}
			fmt.Fprintf(&script, "%o %s %d\t%s\x00", e.Mode(), id, e.Stage(), change.Path)
			if e.Mode() != gitindex.Gitlink && (!partial || !e.Skipped()) {
				blobs = append(blobs, id)
			}
		}
	}
	return script.Bytes(), blobs, nil
}

// moveIndexIn stages in the box what the host has staged. It comes before the
// refs: a commit from an index that lags behind HEAD would revert the host's.
func (p *pass) moveIndexIn(ctx context.Context) error {
	if !p.aligned {
		p.toBox = slices.DeleteFunc(p.toBox, p.box.affectsCheckout)
		return nil
	}
	commitID := p.box.after(p.toBox).Commit()
	headMoves := commitID != p.box.Commit() && p.hasHiddenRules()
	if stampOf(os.Lstat(p.repo.indexPath())) == p.HostIndex && !headMoves {
		return nil
	}
	host, err := p.repo.flatIndex(ctx, p.repo.GitDir, "index")
	if err != nil || host.info == nil {
		return err
	}
	box, err := p.repo.readIndex(p.root, "index")
	if err != nil {
		return err
	}
	objects := p.repo.newObjectReader(ctx)
	defer objects.Close()
	changes, withheld, err := p.filterIncomingChanges(objects, host.Index, commitID, gitindex.Diff(box.Index, host.Index))
	if err == nil && len(changes) > 0 {
		err = p.applyIncomingChanges(box, changes, host.info.ModTime())
	}
	if err == nil && headMoves {
		err = p.resetHiddenEntries(objects, commitID, withheld)
	}
	if err == nil {
		p.HostIndex = stamp(host.info)
	}
	return err
}

// applyIncomingChanges applies changes to the box's index, which was read as box. hostModified is the mtime of the host's index.
func (p *pass) applyIncomingChanges(box indexFile, changes []gitindex.Change, hostModified time.Time) error {
	for _, change := range changes {
		p.mapEntries(change.New)
	}
	merged, modified := box.With(changes), hostModified
	if box.info != nil && box.info.ModTime().Before(modified) {
		modified = box.info.ModTime()
	}
	if p.skipInvisibleEntries(merged) && len(p.listPlaceholderPaths(merged)) > 0 {
		if err := p.excludeFromCheckout(); err != nil {
			return err
		}
	}
	data := merged.Encode(p.repo.hash())
	if err := p.swap("index", data, modified, func() bool { return stampOf(p.root.Lstat("index")) == p.BoxIndex }); err != nil {
		return err
	}
	// BoxIndex stays stale, so the next pass looks at whatever is there by then.
	return p.writeBaseIndex(data)
}

// resetHiddenEntries makes the box's entries for withheld and for the placeholders follow
// HEAD to commitID. Otherwise the box's next commit would revert the host's change of them.
func (p *pass) resetHiddenEntries(objects *objectReader, commitID string, withheld []string) error {
	if len(withheld)+len(p.hidden) == 0 {
		return nil
	}
	box, err := p.repo.readIndex(p.root, "index")
	if err != nil {
		return err
	}
	resets, err := listResets(objects, box.Index, commitID, append(withheld, p.listPlaceholderPaths(box.Index)...))
	if err != nil || len(resets) == 0 {
		return err
	}
	return p.applyResets(box, resets)
}
