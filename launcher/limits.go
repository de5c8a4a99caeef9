package launcher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"agentbox/launcher/engine"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/message"
	"agentbox/launcher/record"
	"agentbox/profiles"
)

// The limits that the launcher enforces itself, by their keys in a profile.
const (
	limitTimeout = "timeout"
	limitIdle    = "idle"
	limitLog     = "log"
	limitDisk    = "disk"
)

// limitWatch notes which limits a run has reached.
type limitWatch struct {
	// printed is set by any output, and cleared by each look at the box.
	printed atomic.Bool

	mu  sync.Mutex
	hit []string
	// skew is how far the box's clock was ahead, when it was furthest from ours.
	skew time.Duration
}

// harmlessSkew is far less than what makes a certificate or a signed request invalid.
const harmlessSkew = time.Minute

// noteClock takes the box's time, which it read between asked and answered.
// A daemon's virtual machine can lag by hours after a sleep.
func (w *limitWatch) noteClock(box, asked, answered time.Time) {
	skew := max(box.Sub(answered), 0) + min(box.Sub(asked), 0)
	w.mu.Lock()
	defer w.mu.Unlock()
	if skew.Abs() > max(harmlessSkew, w.skew.Abs()) {
		w.skew = skew
	}
}

func (w *limitWatch) skewSeconds() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return int64(w.skew.Seconds())
}

func (w *limitWatch) note(limit string, reached bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if reached && !slices.Contains(w.hit, limit) {
		w.hit = append(w.hit, limit)
	}
}

func (w *limitWatch) reached() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.hit)
}

// limitError is a limit as the reason why a run ended.
type limitError struct{ limit, what string }

func (e *limitError) Error() string { return e.what }

func limitEnding(status int, limit, format string, args ...any) *Ending {
	return &Ending{status, message.WithFix(&limitError{limit, fmt.Sprintf(format, args...)}, "raise limits.%s if the work needs more", limit)}
}

// waive drops a limit that the engine cannot enforce, if only a built-in
// profile set it. One that somebody asked for stays a refusal.
func (r *run) waive(failure error) bool {
	cannot, ok := errors.AsType[*engine.CannotLimit](failure)
	if !ok || r.profile.Origin("limits."+cannot.Limit).Layer != profiles.LayerBuiltIn {
		return false
	}
	before := r.plan.Limits
	switch limits := &r.plan.Limits; cannot.Limit {
	case engine.LimitMemory:
		limits.Memory = 0
	case engine.LimitCPUs:
		limits.CPUs = 0
	case engine.LimitPids:
		limits.Pids = 0
	case engine.LimitTmp:
		limits.Tmp = 0
	}
	if r.boxed() {
		r.notes = append(r.notes, "no "+cannot.Limit+" limit is possible here")
	}
	return r.plan.Limits != before
}

// watchLimits enforces the time limits and looks out for the others, until ctx ends.
func (r *run) watchLimits(ctx context.Context) {
	limits := r.plan.Limits
	var timeout <-chan time.Time
	if limits.Timeout > 0 {
		timeout = time.After(limits.Timeout)
	}
	looks := time.NewTicker(time.Second)
	defer looks.Stop()
	usages := make(chan link.Usage, 1)
	go r.askUsage(ctx, usages) // a box that is slow to answer must not hold up its timeout
	var last link.Usage
	// Looks are counted, so that the time for which a run was suspended is not.
	for quiet := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-timeout:
			r.abort(limitEnding(record.StatusTimedOut, limitTimeout, "the run reached its timeout of %s", limits.Timeout))
		case usage := <-usages:
			r.noteUsage(usage)
			if usage.Traffic != last.Traffic {
				quiet = 0
			}
			last = usage
		case <-looks.C:
			if quiet += time.Second; r.limits.printed.Swap(false) {
				quiet = 0
			}
			if limits.Idle > 0 && quiet > limits.Idle+time.Second {
				r.abort(limitEnding(record.StatusTimedOut, limitIdle, "the run was idle for %s: no output and no network traffic", limits.Idle))
			}
		}
	}
}

// askUsage has one question out at a time, as a box may be paused for hours.
func (r *run) askUsage(ctx context.Context, usages chan<- link.Usage) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		asked := time.Now()
		usage, err := r.box.Init().Usage()
		if err != nil {
			continue
		}
		r.limits.noteClock(usage.Clock, asked, time.Now())
		select {
		case usages <- usage:
		default:
		}
	}
}

func (r *run) noteUsage(usage link.Usage) {
	// Whoever failed to fork has often exited since.
	pids := r.plan.Limits.Pids
	r.limits.note(engine.LimitPids, pids > 0 && usage.Tasks >= pids-max(2, pids/50))
	r.limits.note(engine.LimitMemory, r.plan.Limits.Memory > 0 && usage.OutOfMemory)
	r.limits.note(engine.LimitTmp, r.boxed() && usage.TmpFull)
}
