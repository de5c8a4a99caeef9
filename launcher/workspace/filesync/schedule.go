package filesync

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"agentbox/launcher/pkg/dirwatch"
	"agentbox/launcher/workspace/journal"
)

type side int

const (
	hostSide side = iota
	replicaSide
)

const (
	// startDelay spares a short run the cost of watching.
	startDelay = 100 * time.Millisecond
	// settleTime is how long a file must be unchanged before it crosses. It is
	// longer than a tick of the kernel's file clock, so any later write shows in the stamp.
	settleTime = 25 * time.Millisecond
	// maxEvents bounds the names that wait for a pass. More cause a scan.
	maxEvents = 50_000

	// Scans are spaced by a multiple of their duration, which bounds their share of a core.
	minPollInterval, activePollFactor, idlePollFactor = 200 * time.Millisecond, 5, 200
	// A scan that takes longer than maxCheapScan is repeated soon only if it has found a change.
	maxCheapScan = 250 * time.Millisecond
	// Even watched trees are scanned, for writes that cause no event: through a mapping or another hard link.
	minScanInterval, scanFactor = 15 * time.Second, 1000
)

// retryState is of a path that a pass could not finish.
type retryState struct {
	due, since time.Time
	attempts   int
	// scan is set for a directory.
	scan bool
	// throttle only keeps the path from crossing again before due.
	throttle bool
}

// schedule says when the next pass is due, and what it looks at.
type schedule struct {
	wake    chan struct{}
	anyHeld atomic.Bool
	// removalCount counts the replica's removal events.
	removalCount     atomic.Int64
	sawGitMountPoint atomic.Bool
	// overLimit is set once Finish has evicted a file that RemainingBytes has no room for.
	overLimit atomic.Bool

	mutex      sync.Mutex
	dirty      scope
	eventCount int
	// replicaQuiet means that all of the replica has been watched since Reset, with no event.
	replicaQuiet bool

	// The rest is guarded by passMutex.
	waiting      map[string]retryState
	unwatched    [2]bool
	scanned      bool
	nextScan     time.Time
	pollInterval time.Duration
	scanDuration time.Duration
	lastDir      struct {
		path string
		node *node
	}
}

func (s *schedule) noteEvent(from side, event dirwatch.Event) {
	if journal.IsTemporary(event.Name) && from == hostSide {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if from == replicaSide {
		if s.replicaQuiet = false; event.Removed && !journal.IsTemporary(event.Name) {
			s.removalCount.Add(1)
		}
	}
	target := &s.dirty
	if s.eventCount++; !event.Lost && s.eventCount <= maxEvents {
		if target = s.dirty.add(joinPath(event.Dir, event.Name)); !event.IsDirectory {
			target = nil
		}
	}
	if target != nil {
		target.scanHost, target.scanReplica = target.scanHost || from == hostSide, target.scanReplica || from == replicaSide
	}
	s.wakeUp()
}

func (s *schedule) wakeUp() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *schedule) setReplicaQuiet(quiet bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.replicaQuiet = quiet
}

func (s *schedule) isReplicaQuiet() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.replicaQuiet
}

// Recheck asks the policy again about these hidden or held paths, whose verdict may have changed.
func (s *Synchronizer) Recheck(paths ...string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, path := range paths {
		s.dirty.add(path).force = true
		s.wakeUp()
	}
}

// Run synchronizes until ctx ends, and then returns nil. It retries every
// error but ErrGrowthLimit and ErrReplicaLost, and leaves the last word to Finish.
func (s *Synchronizer) Run(ctx context.Context) error {
	if !sleep(ctx, startDelay, nil) {
		return nil
	}
	for {
		next, err := s.runLivePass(ctx, false)
		if errors.Is(err, ErrGrowthLimit) || errors.Is(err, ErrReplicaLost) {
			return err
		}
		if !sleep(ctx, time.Until(next), s.wake) || !sleep(ctx, settleTime, nil) {
			return nil
		}
	}
}

// sleep returns false if ctx has ended.
func sleep(ctx context.Context, duration time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-wake:
	}
	return ctx.Err() == nil
}

// Flush returns once every change from before the call has crossed, except those of
// files that are in use or keep changing. It can be called while Run runs.
func (s *Synchronizer) Flush(ctx context.Context) error {
	deadline := time.Now().Add(2*newFileDelay + s.RemovalDelay)
	for first := true; ; first = false {
		next, err := s.runLivePass(ctx, first)
		s.wakeUp() // Run may be sleeping past the retries of this pass.
		if err != nil || next.After(deadline) || !s.hasNewRetries() || !sleep(ctx, time.Until(next), nil) {
			return errors.Join(err, ctx.Err())
		}
	}
}

// hasNewRetries is false if all that waits has failed several times.
func (s *Synchronizer) hasNewRetries() bool {
	s.passMutex.Lock()
	defer s.passMutex.Unlock()
	for _, state := range s.waiting {
		if !state.throttle && state.attempts < 3 {
			return true
		}
	}
	return false
}

// runLivePass does what is due, and returns when more will be. With poll, it scans whatever is not watched.
func (s *Synchronizer) runLivePass(ctx context.Context, poll bool) (next time.Time, err error) {
	s.passMutex.Lock()
	defer s.passMutex.Unlock()
	p := &pass{Synchronizer: s, mode: liveMode, waiting: map[string]retryState{}}
	if err := p.readClocks(); err != nil {
		return time.Now().Add(time.Second), err
	}
	start := time.Now()
	s.mutex.Lock()
	dirty := s.dirty
	s.dirty, s.eventCount = scope{}, 0
	s.mutex.Unlock()

	polling := s.unwatched[hostSide] || s.unwatched[replicaSide]
	scan := !s.scanned || start.After(s.nextScan) || poll && polling
	if scan {
		all := !s.scanned || !polling || s.pollInterval >= minScanInterval
		dirty.scanHost = dirty.scanHost || all || s.unwatched[hostSide]
		// The first scan also repairs files that were written in place between runs, in directories that Reset did not list.
		dirty.scanReplica = dirty.scanReplica || all || s.unwatched[replicaSide]
	}
	for path, state := range s.waiting {
		if p.waiting[path] = state; !state.due.After(start) {
			target := dirty.add(path)
			target.scanHost, target.scanReplica = target.scanHost || state.scan, target.scanReplica || state.scan
		}
	}
	p.started, p.watch = start, [2]bool{s.Deferred == nil, true}
	if !dirty.isEmpty() {
		err = p.run(ctx, dirty, nil)
	}
	s.plan(p, dirty, scan)
	return s.nextDue(), err
}

// plan notes what a pass has left, and sets the time of the next scan.
func (s *Synchronizer) plan(p *pass, done scope, scanned bool) {
	for path, state := range s.waiting {
		if !state.due.After(p.started) {
			delete(s.waiting, path)
		}
	}
	if len(s.waiting) == 0 {
		s.waiting = map[string]retryState{} // A map never shrinks.
	}
	for path, state := range p.retries {
		s.waiting[path] = state
	}
	for side, wholly := range [2]bool{done.scanHost, done.scanReplica} {
		s.unwatched[side] = p.unwatched[side].Load() || s.unwatched[side] && !wholly
	}
	if scanned {
		s.scanned, s.scanDuration = true, time.Since(p.started)
	}
	fastest, slowest := max(minPollInterval, activePollFactor*s.scanDuration), max(minPollInterval, idlePollFactor*s.scanDuration)
	switch polling := s.unwatched[hostSide] || s.unwatched[replicaSide]; {
	case polling && (p.changeCount.Load() > 0 && scanned || s.pollInterval == 0 && s.scanDuration <= maxCheapScan):
		s.pollInterval = fastest
	case polling && s.pollInterval == 0:
		s.pollInterval = slowest
	case polling && scanned:
		s.pollInterval = min(4*s.pollInterval, slowest)
	case scanned:
		s.pollInterval, s.nextScan = 0, time.Now().Add(max(minScanInterval, scanFactor*s.scanDuration))
		return
	default:
		return
	}
	s.nextScan = time.Now().Add(s.pollInterval)
}

func (s *Synchronizer) nextDue() time.Time {
	next := s.nextScan
	for _, state := range s.waiting {
		if state.due.Before(next) {
			next = state.due
		}
	}
	return next
}
