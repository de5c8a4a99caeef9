// Package filesync keeps a replica and the user's tree in step, and is the only
// code that decides what a box's changes do to that tree.
//
//	s := filesync.New(options)
//	err := s.Reset(ctx, scan, hidden) // the replica becomes the host's tree
//	go s.Run(ctx)                     // edits cross both ways
//	err = s.Finish(ctx, recovery)     // once the box has gone
//
// Each path is compared three ways: the Base, the host and the replica; see Decide.
// File events say where to look, and scans make up for events that are lost.
// The replica is hostile, and is reached only through package safefs.
package filesync

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"
	"time"

	"agentbox/launcher/pkg/dirwatch"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/retry"
	"agentbox/launcher/workspace/journal"
)

// Options configures a Synchronizer.
type Options struct {
	Host, Replica Endpoint
	Base          *Base
	Policy        Policy
	Quarantine    Quarantine
	// Deferred, if set, gets the box's changes in place of the host. Nothing enters the replica after Reset.
	Deferred *journal.Journal
	// RevertHeld takes held changes back in the replica, also in Finish.
	RevertHeld bool
	// RemainingBytes is how much more the box may add. It is nil for no limit.
	RemainingBytes func() int64
	// RemovalDelay is how long a live pass waits before its first removal on the host. See confirmRemovals.
	RemovalDelay time.Duration
	// Concurrency is the number of directories that are worked on at once. The default suits a local disk.
	Concurrency int
}

// Errors of Run and Finish.
var (
	ErrGrowthLimit = errors.New("the box has written more than its limit")
	// ErrReplicaLost means that the replica was removed or replaced from outside. Nothing is delivered from it.
	ErrReplicaLost = errors.New("the replica has been removed")
	errHostLost    = errors.New("the host's directory has been removed, replaced or unmounted")
)

// Synchronizer works on one root.
type Synchronizer struct {
	Options
	// passMutex is held during a pass, and guards the Base's nodes.
	passMutex sync.Mutex
	workers   chan struct{}
	// pinned keeps the roots' inode numbers stable on file systems that renumber.
	pinned []Directory
	schedule
}

// New starts nothing.
func New(options Options) *Synchronizer {
	if options.Concurrency == 0 {
		options.Concurrency = 8
	}
	s := &Synchronizer{Options: options, workers: make(chan struct{}, options.Concurrency-1)}
	s.wake = make(chan struct{}, 1)
	options.Host.Subscribe(func(event dirwatch.Event) { s.noteEvent(hostSide, event) })
	options.Replica.Subscribe(func(event dirwatch.Event) { s.noteEvent(replicaSide, event) })
	return s
}

// Close releases the roots. The Base stays open.
func (s *Synchronizer) Close() {
	for _, dir := range s.pinned {
		dir.Close()
	}
	s.pinned = nil
}

const (
	// Up to maxVerifiedNodes, Reset lists the whole replica. Above, it trusts each directory that has the same stamp.
	maxVerifiedNodes = 2000
	// From minWatchedEntries on, watching the replica from the start costs less than the scan that it can spare Finish.
	minWatchedEntries = 10_000
	resetAttempts     = 4
)

// Reset makes the replica a copy of the host's tree, whatever it holds. No box may be using it.
// scan is a recent listing of the host with Stats, or nil. hiddenPaths are those that may have been visible before.
func (s *Synchronizer) Reset(ctx context.Context, scan *safefs.Scan, hiddenPaths []string) error {
	s.passMutex.Lock()
	defer s.passMutex.Unlock()
	if err := s.pinRoots(); err != nil {
		return err
	}
	p := &pass{Synchronizer: s, mode: resetMode, recheck: true, trustStamps: s.Base.complete && s.Base.nodeCount > maxVerifiedNodes}
	all := scope{scanHost: true, scanReplica: true}
	p.hiddenPaths, p.hiddenParents = map[string]bool{}, map[string]bool{}
	for _, name := range hiddenPaths {
		all.add(name).force, p.hiddenPaths[name], p.hiddenParents[path.Dir(name)] = true, true, true
	}
	var top *safefs.Dir
	entryCount := 0
	if scan != nil {
		top, p.scannedAt = scan.Dirs[0], scan.Began
		for _, dir := range scan.Dirs {
			entryCount += len(dir.Entries)
		}
	}
	p.watch[replicaSide] = entryCount >= minWatchedEntries
	err := p.run(ctx, all, top)
	s.setReplicaQuiet(p.watch[replicaSide] && !p.unwatched[replicaSide].Load() && len(p.retries) == 0)
	// A host file that keeps changing is left out at last, and enters during the run.
	for attempt := 2; err == nil && len(p.retries) > 0 && attempt <= resetAttempts; attempt++ {
		p, err = p.repeat(ctx, attempt == resetAttempts)
	}
	if err == nil {
		s.Base.append(encodeReady(nil))
		s.Base.resetting = false
	}
	return err
}

func (s *Synchronizer) pinRoots() error {
	var ids [2]safefs.ID
	for i, endpoint := range []Endpoint{s.Host, s.Replica} {
		dir, err := endpoint.Open()
		if err != nil {
			return err
		}
		s.pinned = append(s.pinned, dir)
		stats, err := dir.Lookup(".")
		if err != nil {
			return err
		}
		ids[i] = stats[0].ID
	}
	now, err := s.Replica.Drain()
	s.Base.complete = s.Base.complete && s.Base.identity.replica == ids[1]
	s.Base.identity = identity{host: ids[0], replica: ids[1], started: now.Add(-settleTime).UnixNano()}
	s.Base.append(encodeOpened(nil, s.Base.identity))
	s.Base.resetting = true
	return err
}

// openRoot fails with lost if the endpoint has another directory than when the run began.
func openRoot(endpoint Endpoint, expected safefs.ID, lost error) (Directory, error) {
	dir, err := endpoint.Open()
	if safefs.Missing(err) || errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w: %w", lost, err)
	} else if err != nil {
		return nil, err
	}
	stats, err := dir.Lookup(".")
	if err == nil && stats[0].ID != expected || errors.Is(err, fs.ErrPermission) {
		err = lost
	}
	if err != nil {
		dir.Close()
		return nil, err
	}
	return dir, nil
}

// Recovery limits what Finish takes from a replica that no process has been watching.
type Recovery struct {
	// HoldReason, if set, holds every change, and removes nothing.
	HoldReason string
	// KeepRemoved delivers everything but removals.
	KeepRemoved bool
}

// finishTimeout is how long Finish waits for a host file that is in use or changing, before it holds the box's version.
const finishTimeout = 500 * time.Millisecond

// Finish delivers all that is left, once Run has returned and nothing writes to the replica.
// After an error, such as a full disk, nothing is lost, and a later Finish goes on.
// It can be called again to review held changes anew.
func (s *Synchronizer) Finish(ctx context.Context, recovery Recovery) error {
	s.passMutex.Lock()
	defer s.passMutex.Unlock()
	if _, err := s.Replica.Drain(); err != nil {
		return err
	}
	if s.isReplicaQuiet() || s.Base.resetting { // What an interrupted Reset has left is not the box's work.
		return nil
	}
	p := &pass{Synchronizer: s, mode: finalMode, recheck: true, recovery: recovery}
	err := p.run(ctx, scope{scanReplica: true}, nil)
	if err == nil && len(p.retries) > 0 {
		for range retry.For(ctx, finishTimeout, 5*time.Millisecond, 100*time.Millisecond) {
			if p, err = p.repeat(ctx, false); err != nil || len(p.retries) == 0 {
				break
			}
		}
	}
	if err == nil && len(p.retries) > 0 {
		p, err = p.repeat(ctx, true)
	}
	for path := range p.retries {
		if err == nil {
			err = fmt.Errorf("cannot deliver %q: %w", path, safefs.ErrChanged)
		}
	}
	return err
}

// HasHeld reports whether the replica has a change that is held.
func (s *Synchronizer) HasHeld() bool { return s.anyHeld.Load() }

// IsOverLimit reports whether Finish has left a file undelivered because of RemainingBytes.
func (s *Synchronizer) IsOverLimit() bool { return s.overLimit.Load() }

// ReplicaStamp returns the stamp of the replica's copy of the host file with that
// inode and change time. It fails if the file has changed, or during a pass.
func (s *Synchronizer) ReplicaStamp(path string, host Stamp) (Stamp, bool) {
	if !s.passMutex.TryLock() {
		return Stamp{}, false
	}
	defer s.passMutex.Unlock()
	slash := strings.LastIndexByte(path, '/')
	if dir := path[:max(slash, 0)]; s.lastDir.node == nil || dir != s.lastDir.path { // Callers go in the order of paths.
		s.lastDir.path, s.lastDir.node = strings.Clone(dir), s.Base.root
		if dir != "" {
			s.lastDir.node = s.Base.find(dir)
		}
	}
	n := s.lastDir.node.child(path[slash+1:])
	if n == nil || n.has(hidden|diverged) || n.host.Changed != host.Changed || n.host.Inode != host.Inode || n.replica.Changed == unverified {
		return Stamp{}, false
	}
	return n.replica, true
}
