package filesync

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"agentbox/launcher/pkg/safefs"
)

type mode uint8

const (
	// resetMode only imports, and the host wins everywhere.
	resetMode mode = iota
	liveMode
	// finalMode only exports, as no box is left to see the replica.
	finalMode
)

// pass is one walk over a scope.
type pass struct {
	*Synchronizer
	ctx  context.Context
	mode mode
	// recheck asks the policy again about every hidden or held path that is listed.
	recheck bool
	// lastAttempt gives up on a path that would need another pass.
	lastAttempt bool
	trustStamps bool
	recovery    Recovery
	watch       [2]bool
	waiting     map[string]retryState
	// hiddenPaths are Reset's parameter, and hiddenParents their directories.
	hiddenPaths, hiddenParents map[string]bool

	started time.Time
	// clocks are each side's time at the start. Only versions from before then cross in a live pass.
	clocks    [2]int64
	scannedAt int64

	unwatched      [2]atomic.Bool
	changeCount    atomic.Int64
	remainingBytes atomic.Int64

	removalCheck sync.Once
	removalErr   error

	resultMutex sync.Mutex
	retries     map[string]retryState
	err         error
}

func (p *pass) readClocks() error {
	for side, endpoint := range []Endpoint{p.Host, p.Replica} {
		now, err := endpoint.Drain()
		if err != nil {
			return err
		}
		p.clocks[side] = now.UnixNano()
	}
	return nil
}

func (p *pass) run(ctx context.Context, paths scope, scan *safefs.Dir) error {
	p.ctx, p.retries, p.lastDir.node = ctx, map[string]retryState{}, nil
	if p.mode == resetMode {
		p.clocks[hostSide] = cmp.Or(p.scannedAt, time.Now().UnixNano())
	}
	if p.RemainingBytes != nil {
		p.remainingBytes.Store(p.RemainingBytes())
	}
	top := &visit{pass: p, path: ".", node: p.Base.root, scope: paths, scan: scan}
	if err := top.openRoots(); err != nil {
		p.fail(".", true, err)
		return err
	}
	defer top.close()
	before := p.Base.root.nodeState
	if top.reconcile(); p.Base.root.nodeState != before {
		p.Base.store(".", []*node{{nodeState: p.Base.root.nodeState}})
	}
	if ctx.Err() != nil {
		p.fail(".", true, context.Cause(ctx))
	}
	return p.err
}

func (v *visit) openRoots() (err error) {
	if v.replica, err = v.openReplica(); err != nil {
		return err
	}
	v.host, err = openRoot(v.Host, v.Base.identity.host, errHostLost)
	reason := v.recovery.HoldReason
	switch lost := errors.Is(err, errHostLost); {
	case v.isDeferred() && reason == "" && (lost || err == nil):
		v.hostRoot, v.host = v.host, deferredDirectory{v.Deferred, v.host, "."}
		return nil
	case lost && v.RevertHeld: // The host's side is the copy.
		err = ErrReplicaLost
	case lost && v.mode == finalMode:
		reason, err = cmp.Or(reason, errHostLost.Error()), nil
	}
	if err != nil {
		v.close()
	} else if reason != "" {
		v.hostRoot, v.host, v.hold = v.host, nil, &holdAll{reason: reason, conflict: true}
	}
	return err
}

func (p *pass) isDeferred() bool { return p.Deferred != nil && p.mode != resetMode }

// imports reports whether the pass writes the host's changes to the replica.
func (p *pass) imports() bool { return p.mode == resetMode || p.mode == liveMode && p.Deferred == nil }

// repeat makes another pass over what this one has left.
func (p *pass) repeat(ctx context.Context, last bool) (*pass, error) {
	next := &pass{Synchronizer: p.Synchronizer, mode: p.mode, recheck: p.recheck, recovery: p.recovery, lastAttempt: last}
	next.hiddenPaths, next.hiddenParents = p.hiddenPaths, p.hiddenParents
	return next, next.run(ctx, p.retryScope(), nil)
}

func (p *pass) retryScope() (paths scope) {
	for path, state := range p.retries {
		target := paths.add(path)
		target.force, target.scanHost, target.scanReplica = true, state.scan && p.mode == resetMode, state.scan
	}
	return paths
}

const maxRetryDelay = 2 * time.Second

// retryLater leaves a path to a later pass, no sooner than after delay and with exponential backoff.
func (p *pass) retryLater(path string, scan bool, delay time.Duration) {
	now := time.Now()
	state := retryState{since: now, scan: scan}
	if earlier, found := p.waiting[path]; found {
		state.since, state.attempts, state.scan = earlier.since, earlier.attempts+1, scan || earlier.scan
	}
	state.due = now.Add(max(delay, min(settleTime<<min(state.attempts, 8)/2, maxRetryDelay)))
	p.setRetry(path, state)
}

func (p *pass) setRetry(path string, state retryState) {
	p.resultMutex.Lock()
	defer p.resultMutex.Unlock()
	p.retries[path] = state
}

func (p *pass) getRetry(path string) (state retryState, found bool) {
	p.resultMutex.Lock()
	defer p.resultMutex.Unlock()
	state, found = p.retries[path]
	return state, found
}

// fail schedules a retry. Unless err only says that the path is changing, it is also the pass's error.
func (p *pass) fail(path string, scan bool, err error) {
	p.retryLater(path, scan, 0)
	if !isRace(err) {
		p.resultMutex.Lock()
		defer p.resultMutex.Unlock()
		if p.err == nil || errors.Is(err, ErrGrowthLimit) {
			p.err = err
		}
	}
}

func isRace(err error) bool {
	if errors.Is(err, ErrReplicaLost) || errors.Is(err, errHostLost) {
		return false
	}
	return errors.Is(err, safefs.ErrChanged) || errors.Is(err, safefs.ErrInUse) || errors.Is(err, unix.ENOTEMPTY) || safefs.Missing(err)
}

func isNameTooLong(err error) bool { return errors.Is(err, unix.ENAMETOOLONG) }

// isRefusal recognises a write that the host's file system will never take.
func isRefusal(err error) bool {
	for _, refusal := range []error{fs.ErrPermission, unix.EROFS, unix.ENAMETOOLONG, unix.EINVAL, unix.EILSEQ, unix.EBUSY, unix.EFBIG, errors.ErrUnsupported} {
		if errors.Is(err, refusal) {
			return true
		}
	}
	return false
}
