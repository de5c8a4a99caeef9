package filesync

import (
	"errors"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/journal"
)

const (
	// newFileDelay is how long a new host file must have existed before it crosses.
	// An editor's temporary copy of a hidden file is gone by then.
	newFileDelay = 150 * time.Millisecond
	// maxOpenDelay is how long a new host file waits for its writer to close it.
	maxOpenDelay = 2 * time.Second
	// largeSettleTime replaces settleTime for a file that is costly to copy twice.
	largeSettleTime = 250 * time.Millisecond
	// A file that keeps changing is copied all the same after maxWait, and after longer at copyRate bytes a second.
	maxWait  = 100 * time.Millisecond
	copyRate = 8 << 20
)

func waitFor(size int64) time.Duration {
	return maxWait + time.Duration(size/(copyRate/1000))*time.Millisecond
}

// version is one side's file.
type version struct {
	// stat is zero also for what does not count as a file: a FIFO, a socket or a placeholder.
	stat    safefs.Stat
	stamp   Stamp
	content *safefs.Content // nil if absent or not read
	sum     journal.Sum
	change  Change
	// unstable means that the file may change again within one tick of its clock.
	unstable bool
}

// comparison is an entry's file on both sides.
type comparison struct {
	*entry
	sides  [2]version
	hidden bool
}

func (c *comparison) close() {
	c.sides[hostSide].content.Close()
	c.sides[replicaSide].content.Close()
}

func (v *visit) isThrottled(e *entry) bool {
	state, found := v.waiting[e.path]
	return found && state.due.After(v.started)
}

// compare reads the sides whose stamp has changed. It returns nil if there is nothing to do now.
func (v *visit) compare(e *entry, readAll bool) (*comparison, error) {
	n := e.node
	c := &comparison{entry: e, hidden: n.has(hidden), sides: [2]version{{stat: e.host, sum: n.sum}, {stat: e.replica, sum: n.sum}}}
	host, replica := &c.sides[hostSide], &c.sides[replicaSide]
	if host.stamp, replica.stamp = stampOf(e.host), stampOf(e.replica); v.isDeferred() {
		host.stamp = n.host
	}
	if e.host.Kind() == safefs.Special {
		host.stat, host.stamp = safefs.Stat{}, Stamp{}
	}
	if e.replica.Kind() == safefs.Special || isPlaceholder(e.replica) {
		replica.stat = safefs.Stat{}
	}
	recheck := readAll || e.scope.force || v.recheck && n.has(hidden|diverged)
	hostDiffers, replicaDiffers := host.stamp != n.host, replica.stamp != n.replica
	if !hostDiffers && !replicaDiffers && !recheck || v.RevertHeld && (n.has(hidden) || host.stamp.Inode != n.host.Inode && !replicaDiffers) {
		return nil, nil
	}
	if fits, err := v.reserveBytes(e); !fits {
		return nil, err
	}
	if hostDiffers && !v.isReady(c, hostSide) || replicaDiffers && !v.isReady(c, replicaSide) {
		v.incomplete.Store(true)
		return nil, nil
	}
	err := v.readReplica(c, replicaDiffers || n.has(diverged) || readAll)
	if err == nil && !v.isDeferred() && (hostDiffers || recheck || v.hostWins(e) || v.RevertHeld || v.isDamaged(e)) {
		err = v.readHost(c, hostDiffers)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// isDamaged recognises a file of the replica that was written between runs, and so not by this box.
func (v *visit) isDamaged(e *entry) bool {
	stamp := stampOf(e.replica)
	return e.replica.Kind() != 0 && stamp.Inode == e.node.replica.Inode && !stamp.sameVersion(e.node.replica) &&
		!e.node.has(diverged) && !e.replica.ChangedSince(v.Base.identity.started)
}

// getGrowth is the disk space that delivering the replica's file adds.
func (v *visit) getGrowth(e *entry) int64 {
	before, after := min(e.node.size, e.host.AllocatedBytes()), e.replica.AllocatedBytes()
	if v.isDeferred() {
		before = e.node.size
	}
	if e.replica.Size <= safefs.MaxInlineBytes { // It is copied without holes.
		after = max(after, e.replica.Size)
	}
	return max(after-before, 0)
}

// reserveBytes counts a file against the limit, also while it is still growing.
func (v *visit) reserveBytes(e *entry) (fits bool, err error) {
	if v.RemainingBytes == nil || v.hostWins(e) || stampOf(e.replica) == e.node.replica {
		return true, nil
	}
	growth := v.getGrowth(e)
	if v.remainingBytes.Add(-growth) >= 0 || growth == 0 && v.mode == finalMode {
		return true, nil
	} else if v.mode == liveMode {
		return false, ErrGrowthLimit
	}
	v.remainingBytes.Add(growth)
	v.overLimit.Store(true)
	// With these stamps, a later Finish does not take the eviction for a removal, and Reset imports the host's file.
	e.node.host, e.node.replica, e.node.flags = Stamp{}, Stamp{}, e.node.flags&^diverged
	v.Base.store(v.path, []*node{e.node})
	return false, v.Quarantine.Evict(Held{Path: e.path, Group: e.path, Reason: "it is beyond limits.disk", Final: true})
}

// isReady reports whether a side's version may cross now, and otherwise schedules a retry.
func (v *visit) isReady(c *comparison, from side) bool {
	version := &c.sides[from]
	stat, now := version.stat, v.clocks[from]
	if stat.Kind() == 0 || v.mode == finalMode || v.mode == resetMode && from == replicaSide {
		return true
	}
	// A time in the future comes from another clock, and says nothing.
	remaining := func(since int64, delay time.Duration) time.Duration {
		if since > now+int64(time.Second) {
			return 0
		}
		return time.Duration(since-now) + delay
	}
	born := stat.ID.Born
	if born == 0 && version.stamp.Inode != c.node.host.Inode {
		born = stat.Changed
	}
	version.unstable = !stat.SettledBy(now)
	if v.mode == resetMode {
		// Waiting is worth it only beside a hidden file. If this one is its temporary copy, reading it then fails.
		if wait := remaining(born, newFileDelay) - time.Duration(time.Now().UnixNano()-now); v.hiddenParents[v.path] && !v.hiddenPaths[c.path] && wait > 0 {
			sleep(v.ctx, wait, nil)
		}
		return true
	}
	since := v.started
	if earlier, found := v.waiting[c.path]; found {
		since = earlier.since
	}
	if from == hostSide && version.stamp.Inode != c.node.host.Inode {
		// A path that has existed throughout is no temporary file, however often it is replaced.
		if wait := remaining(born, newFileDelay); wait > 0 && (c.node.kind == 0 || v.started.Sub(since) < maxOpenDelay) {
			v.setRetry(c.path, retryState{due: v.started.Add(wait), since: since})
			return false
		}
		if remaining(born, maxOpenDelay) > 0 && c.node.kind == 0 && v.host.IsOpenForWriting(c.name) {
			v.retryLater(c.path, false, 0)
			return false
		}
	}
	quiet := settleTime
	if stat.Size > safefs.MaxInlineBytes {
		quiet = largeSettleTime
	}
	wait := remaining(stat.Changed, quiet)
	if wait <= 0 || v.started.Sub(since) > waitFor(stat.Size) {
		return true
	}
	v.retryLater(c.path, false, wait-time.Since(v.started))
	return false
}

// read loads a side's version, and grades it against the base.
func (v *visit) read(dir Directory, c *comparison, from side) (err error) {
	n, version := c.node, &c.sides[from]
	if version.sum = (journal.Sum{}); version.stat.Kind() == 0 {
		if n.kind != 0 && (from == hostSide || !n.has(hidden)) {
			version.change = Modified
		}
		return nil
	}
	if version.content, err = dir.Read(c.name, version.stat, version.unstable); err != nil {
		return err
	}
	version.content.Stat = withNormalPerm(version.stat)
	version.sum, version.change = journal.SumOf(version.content), Modified
	sameLarge := from == hostSide && version.content.File != nil && version.stamp.sameVersion(n.host) // A new hard link alters the change time.
	if !n.has(hidden) && version.stat.Kind() == n.kind && normalPerm(version.stat) == uint32(n.perm) && (version.content.File == nil && version.sum == n.sum || sameLarge) {
		version.change = Touched
	}
	return nil
}

func (v *visit) readReplica(c *comparison, needed bool) error {
	replica := &c.sides[replicaSide]
	if !needed {
		return nil
	}
	err := v.read(v.replica, c, replicaSide)
	if errors.Is(err, fs.ErrPermission) && v.mode != liveMode && !v.RevertHeld {
		if err = v.replica.MakeReadable(c.name, c.replica); err == nil {
			err = safefs.ErrChanged
		}
	}
	switch {
	case replica.stamp == c.node.replica && !c.node.has(diverged):
		replica.change = Unchanged
	case replica.stat.Kind() == safefs.File && replica.stat.Perm()&(unix.S_ISUID|unix.S_ISGID) != 0:
		replica.change = Modified // so that the policy hears of it
	}
	return err
}

func (v *visit) readHost(c *comparison, differs bool) error {
	host := &c.sides[hostSide]
	err := v.read(v.host, c, hostSide)
	if unreadable := errors.Is(err, fs.ErrPermission); unreadable || err != nil {
		if c.hidden = true; unreadable {
			return nil
		}
		return err
	}
	c.hidden = host.content != nil && v.isHidden(c.entry, host.content.Data)
	if !differs && !c.node.has(hidden) {
		host.change = Unchanged
	}
	return nil
}

// summarize compares the two sides with each other, and reads what it needs for that.
func (v *visit) summarize(c *comparison) Comparison {
	host, replica := &c.sides[hostSide], &c.sides[replicaSide]
	summary := Comparison{
		Host: host.change, Replica: replica.change, HostWins: v.hostWins(c.entry) || !v.isDeferred() && v.isDamaged(c.entry),
		SameTime: host.stat.Modified == replica.stat.Modified, ReplicaWins: c.class.ReplicaWins,
	}
	switch {
	case host.stat.Kind() != replica.stat.Kind() || host.stat.Size != replica.stat.Size || normalPerm(host.stat) != normalPerm(replica.stat):
	case replica.stat.Perm()&(unix.S_ISUID|unix.S_ISGID) != 0:
	case host.stat.Size <= safefs.MaxInlineBytes:
		summary.SameContent = host.sum == replica.sum
	case summary.SameTime && !v.isDeferred() || host.change == Modified && replica.change == Modified:
		summary.SameContent = v.hasSameData(c)
	}
	return summary
}

func (v *visit) hasSameData(c *comparison) bool {
	var contents [2]*safefs.Content
	for side, dir := range [2]Directory{v.host, v.replica} {
		if contents[side] = c.sides[side].content; contents[side] == nil {
			content, err := dir.Read(c.name, c.sides[side].stat, false)
			if err != nil {
				return false
			}
			defer content.Close()
			contents[side] = content
		}
	}
	return contents[hostSide].SameData(contents[replicaSide])
}
