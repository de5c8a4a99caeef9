package gitdir

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"agentbox/launcher/fspath"
	"agentbox/launcher/retry"
	"agentbox/launcher/workspace/gitdir/gitconfig"
	"agentbox/launcher/workspace/gitdir/gitindex"
)

// boxLockTimeout is how long Hide and Reveal wait for git in the box to release a lock.
const boxLockTimeout = time.Second

// errIndexBusy means that a path has no index entry, but a git process that read the old patterns may be adding one.
var errIndexBusy = fmt.Errorf("index.lock: %w", fs.ErrExist)

// Hide keeps git in the box from adding or committing the file or directory at
// absolutePath. Call it before a placeholder is put there; after an error, put none
// and call it again. It may be called while Watch runs, also from a hook.
func (p *Private) Hide(absolutePath string) error {
	return p.updateHiddenPath(absolutePath, (*pass).hidePath)
}

// Reveal reverts Hide, or an entry of Options.Hidden. Call it once the placeholder is gone.
func (p *Private) Reveal(absolutePath string) error {
	return p.updateHiddenPath(absolutePath, (*pass).revealPath)
}

// SetHidden calls Hide or Reveal.
func (p *Private) SetHidden(absolutePath string, hidden bool) error {
	if hidden {
		return p.Hide(absolutePath)
	}
	return p.Reveal(absolutePath)
}

// updateHiddenPath calls update, which must be idempotent, for each repository that contains absolutePath.
func (p *Private) updateHiddenPath(absolutePath string, update func(p *pass, ctx context.Context, path string) error) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	ctx := context.Background()
	for _, m := range p.members {
		path, inside := strings.CutPrefix(absolutePath, m.repo.Top+"/")
		if !inside {
			continue
		}
		root, err := m.openBox()
		if err == nil {
			for range retry.For(ctx, boxLockTimeout, 5*time.Millisecond, boxLockTimeout/10) {
				if err = update(&pass{member: m, root: root, live: true}, ctx, path); !errors.Is(err, fs.ErrExist) && !errors.Is(err, errBoxMoved) {
					break
				}
			}
			if errors.Is(err, errIndexBusy) {
				m.unverifiedHidden, err = append(m.unverifiedHidden, path), nil
			}
			err = errors.Join(err, root.Close(), m.save())
		}
		if err != nil {
			return fmt.Errorf("cannot update the private git directory of %q for the hidden path %q: %w", m.repo.Top, path, err)
		}
	}
	return nil
}

func (p *pass) hidePath(ctx context.Context, path string) error {
	if !slices.Contains(p.hidden, path) {
		p.hidden = append(p.hidden, path)
	}
	if err := p.addPatterns(excludeFile, patterns("", []string{path})); err != nil {
		return err
	}
	locked := p.boxHas("index.lock")
	box, err := p.repo.readIndex(p.root, "index")
	switch {
	case err != nil:
		return err
	case len(box.Under(path)) == 0 && locked:
		return errIndexBusy
	case len(box.Under(path)) == 0:
		return nil
	}
	if err := p.excludeFromCheckout(); err != nil {
		return err
	}
	// The box's HEAD may not have reached the host.
	if err := p.linkObjects(); err != nil {
		return err
	}
	objects := p.repo.WithObjects(p.path(".objects")).newObjectReader(ctx)
	defer objects.Close()
	var paths []string
	for _, e := range box.Under(path) {
		paths = append(paths, string(e.Path))
	}
	p.readBox()
	resets, err := listResets(objects, box.Index, p.box.Commit(), paths)
	if err != nil {
		return err
	}
	for _, reset := range resets {
		p.stagedByBox[reset.Path] = formatContent(reset.Old)
	}
	return p.applyResets(box, resets)
}

// verifyHiddenPaths repeats hidePath where it ended with errIndexBusy.
func (p *pass) verifyHiddenPaths(ctx context.Context) {
	p.unverifiedHidden = slices.DeleteFunc(p.unverifiedHidden, func(path string) bool {
		return !slices.Contains(p.hidden, path) || p.hidePath(ctx, path) == nil
	})
}

// applyResets changes the box's index, which was read as box, without a change on the host.
// The base index is written first: otherwise a crash would make resets look like the box's own changes.
func (p *pass) applyResets(box indexFile, resets []gitindex.Change) error {
	if len(resets) > 0 {
		base, err := p.readBaseIndex()
		if err == nil {
			err = p.writeBaseIndex(base.With(resets).Encode(p.repo.hash()))
		}
		if err != nil {
			return err
		}
		box.Index = box.With(resets)
	}
	p.skipInvisibleEntries(box.Index)
	return p.replaceBoxIndex(box)
}

// replaceBoxIndex writes box.Index, unless the box has replaced the file since it was read.
func (p *pass) replaceBoxIndex(box indexFile) error {
	var modified time.Time
	if box.info != nil {
		modified = box.info.ModTime()
	}
	return p.swap("index", box.Encode(p.repo.hash()), modified, func() bool { return stampOf(p.root.Lstat("index")) == stamp(box.info) })
}

func (p *pass) revealPath(ctx context.Context, revealed string) error {
	// A commit on the host reveals a file, which checkExposure then no longer checks. A path that
	// became hidden later is skipped, as a checkout hides a tracked file until HEAD has moved.
	if slices.Contains(p.initialHidden, revealed) {
		p.checkLooseObjects([]string{revealed})
	}
	p.hidden = slices.DeleteFunc(p.hidden, func(hidden string) bool { return hidden == revealed })
	lines := patterns("", []string{revealed})
	if name := path.Base(revealed); !slices.ContainsFunc(p.hidden, func(hidden string) bool { return path.Base(hidden) == name }) {
		lines = append(lines, patterns("**", []string{name})...)
	}
	err := errors.Join(
		p.removePatterns(excludeFile, removeLines(lines, p.hostExcludes)),
		p.removePatterns(sparseFile, patterns("!", []string{revealed})))
	if err != nil {
		return err
	}
	box, err := p.repo.readIndex(p.root, "index")
	if err != nil {
		return err
	}
	p.HostIndex = "" // The next pass moves in what was withheld.
	entries := box.Under(revealed)
	if len(entries) == 0 {
		return nil
	}
	host, err := p.repo.Index(ctx)
	if err != nil {
		return err
	}
	for i, e := range entries {
		if !slices.ContainsFunc(host.At(string(e.Path)), gitindex.Entry.Skipped) {
			entries[i].Unskip()
		}
	}
	return p.applyResets(box, nil)
}

// excludeFromCheckout puts the hidden paths outside a sparse checkout, as copyInfo and boxConfig do at the start.
func (p *pass) excludeFromCheckout() error {
	text, _ := readFile(p.root, "config", maxTextBytes)
	config, _ := gitconfig.Parse(string(text))
	if !config.Bool("core", "sparsecheckout") {
		if err := p.editBoxFile(sparseFile, func([]byte) []byte { return []byte("/*\n") }); err != nil {
			return err
		}
	}
	if err := p.addPatterns(sparseFile, patterns("!", p.hidden)); err != nil {
		return err
	}
	if config.Bool("core", "sparsecheckout") && !config.Bool("core", "sparsecheckoutcone") && config.Bool("sparse", "expectfilesoutsideofpatterns") {
		return nil
	}
	added := gitconfig.Config{
		setting("core", "", "sparsecheckout", "true"), setting("core", "", "sparsecheckoutcone", "false"),
		setting("sparse", "", "expectfilesoutsideofpatterns", "true"),
	}.Format()
	p.Config += added // so that importSettings does not attribute them to the box
	return p.editBoxFile("config", func(text []byte) []byte { return append(text, added...) })
}

// addPatterns makes lines the last of the box's file name, where they take precedence.
func (p *pass) addPatterns(name string, lines []byte) error {
	return p.editBoxFile(name, func(text []byte) []byte { return append(removeLines(text, lines), lines...) })
}

func (p *pass) removePatterns(name string, lines []byte) error {
	return p.editBoxFile(name, func(text []byte) []byte { return removeLines(text, lines) })
}

// editBoxFile replaces the box's file name by the result of edit, whose argument is empty or ends in a newline.
func (p *pass) editBoxFile(name string, edit func(text []byte) []byte) error {
	text, info, err := readFileInfo(p.root, name, maxTextBytes)
	if unlessMissing(err) != nil {
		return err
	}
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	edited := edit(text)
	if bytes.Equal(edited, text) {
		return nil
	}
	return p.swap(name, edited, time.Time{}, func() bool { return stampOf(p.root.Lstat(name)) == stamp(info) })
}

// removeLines returns a non-nil copy of text without the lines that lines has.
func removeLines(text, lines []byte) []byte {
	removed := map[string]bool{}
	for line := range bytes.Lines(lines) {
		removed[string(line)] = true
	}
	kept := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		if !removed[string(line)] {
			kept = append(kept, line...)
		}
	}
	return kept
}

// skipInvisibleEntries sets skip-worktree on the entries whose files the box does not see, and reports whether that changed index.
func (m *member) skipInvisibleEntries(index *gitindex.Index) (changed bool) {
	skip := func(e *gitindex.Entry) {
		if e.Stage() == 0 && !e.Skipped() {
			e.Skip()
			changed = true
		}
	}
	for i := 0; m.Shown != nil && i < len(index.Entries); i++ {
		if !fspath.WithinAny(string(index.Entries[i].Path), m.Shown) {
			skip(&index.Entries[i])
		}
	}
	for _, path := range m.hidden {
		entries := index.Under(path)
		for i := range entries {
			skip(&entries[i])
		}
	}
	return changed
}
