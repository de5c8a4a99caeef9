package gitdir

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
)

// pollRepeatedly polls count times, and returns each hook call with the subject of the host's HEAD at that time.
func (w *world) pollRepeatedly(count int, flush func() error) string {
	var calls []string
	record := func(hook string) { calls = append(calls, hook+":"+w.host("git log -1 --format=%s")) }
	watcher := &watcher{private: w.private, hooks: WatchHooks{
		FlushFiles: func(context.Context) error { record("flush"); return flush() },
		Reconciled: func() { record("reconciled") },
	}}
	for range count {
		watcher.poll(context.Background())
	}
	return strings.Join(calls, " ")
}

func TestFilesAreFlushedBeforeRefsMove(t *testing.T) {
	isolate(t)
	w := newWorld(t, t.TempDir(), Options{})
	w.box("git commit -qm box --allow-empty")
	// The second pass follows the first one's own changes. Idle polls call no hook.
	w.expect(w.pollRepeatedly(20, func() error { return nil }), "flush:start reconciled:box flush:box reconciled:box")
}

func TestAFailedFlushPostponesReconciliation(t *testing.T) {
	isolate(t)
	w := newWorld(t, t.TempDir(), Options{})
	w.box("git commit -qm box --allow-empty")
	flushCount := 0
	w.expect(w.pollRepeatedly(2+2*maxDelayedPolls, func() error {
		if flushCount++; flushCount <= 2 {
			return errors.New("no space left")
		}
		return nil
	}), "flush:start flush:start flush:start reconciled:box")
}

func TestAChangeDuringTheFlushPostponesReconciliationWithinABound(t *testing.T) {
	isolate(t)
	w := newWorld(t, t.TempDir(), Options{})
	commitCount := 0
	w.expect(w.pollRepeatedly(maxDelayedPolls, func() error {
		commitCount++
		w.box(fmt.Sprint("git commit -q --allow-empty -m ", commitCount))
		return nil
	}), "flush:start flush:start flush:start reconciled:3")
}

func TestHideIsCallableWhileWatchRuns(t *testing.T) {
	isolate(t)
	w := newWorld(t, t.TempDir(), Options{})
	w.box("git commit -qm box --allow-empty")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		w.private.Watch(ctx, WatchHooks{
			FlushFiles: func(context.Context) error { return w.private.Hide(w.dir + "/project/loose") },
			Reconciled: cancel,
		})
	}()
	for ctx.Err() == nil {
		w.check(w.private.Reveal(w.dir + "/project/keys/a"))
		w.check(w.private.Hide(w.dir + "/project/keys/a"))
	}
	<-stopped
	w.expect(w.host("git log -1 --format=%s"), "box")
	w.expect(w.box(": >keys/a; git add -A; git ls-files -t; git status -s"), "S keys/a")
}
