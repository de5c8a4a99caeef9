package gitdir

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/launcher/fspath"
)

const (
	// Polling a few directories works on every file system and through a VM's shares, which events do not.
	pollInterval = 200 * time.Millisecond
	// idleIntervalPerDirectory lengthens the interval of an idle poll over many directories, to bound its CPU use.
	idleIntervalPerDirectory = time.Millisecond
	// maxDelayedPolls is how many polls a repository that keeps changing, or failing, has to wait.
	maxDelayedPolls = 5
)

// WatchHooks orders reconciliation after the transfer of files. Each field may be nil, and may call Hide and Reveal.
type WatchHooks struct {
	// FlushFiles is called before a reconciliation, which is postponed if it returns an error.
	FlushFiles func(context.Context) error
	// Reconciled is called after a reconciliation, also one that succeeded only in part.
	Reconciled func()
	// Download is set for a box that works on a copy of the private directories. It updates them before each
	// poll, which is skipped if it returns an error. The host's changes then stay out, as the box would not see them.
	Download func(context.Context) error
}

// Watch reconciles both ways until ctx ends. It must return before Settle is
// called. It reports no errors: it retries, and Settle reports what still fails.
func (p *Private) Watch(ctx context.Context, hooks WatchHooks) {
	w := &watcher{private: p, hooks: hooks}
	for interval := pollInterval; ; interval = w.poll(ctx) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
	}
}

func (m *member) syncs() bool { return !m.ReadOnly && !m.Deferred }

type watcher struct {
	private *Private
	hooks   WatchHooks
	// watches has an element for each of private.members.
	watches []*watch
}

// poll reconciles the repositories that are due, and returns the interval until the next poll.
func (w *watcher) poll(ctx context.Context) time.Duration {
	if w.hooks.Download != nil && w.hooks.Download(ctx) != nil {
		return pollInterval
	}
	w.private.mutex.Lock()
	_ = w.private.adoptSubmodules(ctx)
	for _, m := range w.private.members[len(w.watches):] {
		m.outboundOnly = w.hooks.Download != nil
		w.watches = append(w.watches, &watch{member: m})
	}
	w.private.mutex.Unlock()

	var due []*watch
	idle, directoryCount := true, 0
	for _, watch := range w.watches {
		if watch.syncs() && watch.checkDue() {
			due = append(due, watch)
		}
		idle, directoryCount = idle && watch.seen == watch.reconciled, directoryCount+len(watch.dirs)
	}
	if len(due) > 0 {
		w.reconcileDue(ctx, due)
	}
	if idle {
		return max(pollInterval, time.Duration(directoryCount)*idleIntervalPerDirectory)
	}
	return pollInterval
}

func (w *watcher) reconcileDue(ctx context.Context, due []*watch) {
	if w.hooks.FlushFiles != nil && w.hooks.FlushFiles(ctx) != nil {
		for _, watch := range due {
			watch.delayedPolls, watch.failed = 0, true
		}
		return
	}
	reconciled := false
	for _, watch := range due {
		w.private.mutex.Lock()
		// A change since the flush began may describe files that it did not transfer.
		stable := watch.quiet && watch.readStamps() == watch.seen
		if stable || watch.delayedPolls >= maxDelayedPolls {
			reconciled = true
			if watch.delayedPolls, watch.failed = 0, watch.reconcile(ctx, true) != nil; stable && !watch.failed {
				watch.reconciled = watch.seen
			}
		}
		w.private.mutex.Unlock()
	}
	if reconciled && w.hooks.Reconciled != nil {
		w.hooks.Reconciled()
	}
}

// watch detects changes by the mtimes of directories, since git changes refs, HEAD and the index by renaming.
type watch struct {
	*member
	dirs []string
	// seen holds the stamps of dirs at the last poll, and reconciled those before the last complete reconciliation.
	seen, reconciled string
	delayedPolls     int
	quiet, failed    bool
}

func (w *watch) checkDue() bool {
	stamps := w.readStamps()
	unchanged := stamps == w.seen && w.dirs != nil
	if !unchanged {
		w.findDirs()
		w.seen = w.readStamps()
	}
	if w.seen == w.reconciled {
		return false
	}
	// Git is in the middle of a command while it holds an index's lock.
	w.quiet = unchanged && !fspath.Taken(filepath.Join(w.repo.GitDir, "index.lock")) && !fspath.Taken(w.boxPath(w.Dir+"/index.lock"))
	w.delayedPolls++
	return w.quiet && !w.failed || w.delayedPolls >= maxDelayedPolls
}

func (w *watch) findDirs() {
	box := w.boxPath(w.Dir)
	w.dirs = slices.Compact([]string{box, w.repo.GitDir, w.repo.CommonDir, w.repo.GitDir + "/reftable", w.repo.CommonDir + "/reftable"})
	for _, dir := range []string{w.repo.CommonDir, box} {
		_ = filepath.WalkDir(dir+"/refs", func(path string, entry fs.DirEntry, _ error) error {
			if len(w.dirs) > maxLooseRefs/10 {
				return fs.SkipAll
			} else if entry != nil && entry.IsDir() {
				w.dirs = append(w.dirs, path)
			}
			return nil
		})
	}
}

func (w *watch) readStamps() string {
	var all strings.Builder
	for _, dir := range w.dirs {
		all.WriteString(stampOf(os.Lstat(dir)) + "\n")
	}
	return all.String()
}
