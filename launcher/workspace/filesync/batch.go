package filesync

import (
	"time"

	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/journal"
)

// A batch shares one flush of the journal. These bound its memory.
const (
	maxBatchFiles = 256
	maxBatchBytes = 2 << 20
)

// batch collects one goroutine's writes to one directory.
type batch struct {
	*visit
	// together makes the writes all or none, and only if no member has changed on the side that they come from.
	together bool
	open     []*comparison
	writes   [2][]pendingWrite
	bytes    int64
}

type pendingWrite struct {
	*comparison
	change journal.Change
	done   func(safefs.Stat) error
}

func (b *batch) add(to side, c *comparison, change journal.Change, done func(safefs.Stat) error) {
	b.writes[to] = append(b.writes[to], pendingWrite{c, change, done})
}

func (b *batch) flushIfFull() {
	last := b.open[len(b.open)-1]
	if b.bytes += last.host.Size + last.replica.Size; len(b.open) >= maxBatchFiles || b.bytes >= maxBatchBytes {
		b.flush()
	}
}

func (b *batch) flush() {
	for to, writes := range b.writes {
		var small []pendingWrite
		for _, w := range writes {
			if content := w.change.After; content != nil && content.File != nil && !b.together {
				b.apply(side(to), []pendingWrite{w}, b.verifier(side(to), w.comparison))
			} else {
				small = append(small, w)
			}
		}
		if len(small) > 0 && b.together {
			b.apply(side(to), small, b.verifier(side(to), b.open...))
		} else if len(small) > 0 {
			b.apply(side(to), small, nil)
		}
	}
	for _, c := range b.open {
		c.close()
	}
	b.open, b.writes, b.bytes = nil, [2][]pendingWrite{}, 0
}

// verifier checks, once files are copied to one side, that they have not changed on the other meanwhile.
func (b *batch) verifier(to side, files ...*comparison) func() error {
	from := 1 - to
	source := [2]Directory{b.host, b.replica}[from]
	return func() error {
		names := make([]string, 0, len(files))
		for _, c := range files {
			names = append(names, c.name)
		}
		if source == nil {
			return nil
		}
		stats, err := source.Lookup(names...)
		for i := 0; err == nil && i < len(files); i++ {
			before := [2]safefs.Stat{files[i].host, files[i].replica}[from]
			appended := !b.together && files[i].sides[from].unstable && stats[i].Grew(before)
			if !stats[i].SameVersion(before) && !appended && (!b.together || !isSharedMemory(files[i].name)) {
				err = safefs.ErrChanged
			}
		}
		return err
	}
}

func (b *batch) apply(to side, writes []pendingWrite, verify func() error) {
	changes := make([]journal.Change, len(writes))
	for i, w := range writes {
		changes[i] = w.change
	}
	for i, result := range [2]Directory{b.host, b.replica}[to].Apply(changes, verify) {
		w, err := writes[i], result.Err
		switch {
		case err == nil:
			b.changeCount.Add(1)
			err = w.done(result.Stat)
			if source := w.sides[1-to]; source.unstable || source.stat.Size > safefs.MaxInlineBytes {
				b.throttle(w.entry)
			}
		case to == hostSide && isRefusal(err) && b.mode == liveMode:
			err = b.holdUndeliverable(w.entry, err)
		}
		b.handleError(w.entry, err)
	}
}

// throttle bounds how often a file that is large, or keeps changing, is copied.
func (v *visit) throttle(e *entry) {
	if v.mode == liveMode {
		now := time.Now()
		v.setRetry(e.path, retryState{due: now.Add(min(waitFor(max(e.host.Size, e.replica.Size)), time.Minute)), since: now, throttle: true})
	}
}
