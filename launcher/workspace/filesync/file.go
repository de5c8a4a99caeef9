package filesync

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"time"

	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/pkg/textmerge"
	"agentbox/launcher/workspace/journal"
)

const conflictReason = "it changed on the host too"

// reconcileFiles handles entries that are no directory on either side.
func (v *visit) reconcileFiles(entries []*entry) {
	// Removals come first, as a file system that ignores case may know the new name as the old one.
	isRemoval := func(e *entry) bool { return e.node.kind != 0 && (e.host.Kind() == 0 || e.replica.Kind() == 0) }
	if len(entries) > 1 && slices.ContainsFunc(entries, isRemoval) {
		entries = slices.Concat(slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return !isRemoval(e) }), slices.DeleteFunc(slices.Clone(entries), isRemoval))
	}
	v.prefetch(entries)
	b := &batch{visit: v}
	databases := v.findDatabases(entries)
	for _, e := range entries {
		var err error
		switch {
		case v.ctx.Err() != nil:
			v.incomplete.Store(true)
		case e.class.Excluded:
			err = v.clearExcluded(e)
		case databases[journal.DatabaseName(e.name)]:
		case v.isThrottled(e):
			v.incomplete.Store(true)
			_, err = v.reserveBytes(e)
		default:
			if err = b.reconcileFile(e); errors.Is(err, errDatabase) {
				databases[e.name], err = true, nil
			}
		}
		v.handleError(e, err)
	}
	b.flush()
	for name := range databases {
		v.reconcileDatabase(name)
	}
}

func (v *visit) handleError(e *entry, err error) {
	if err == nil {
		return
	}
	if v.incomplete.Store(true); e.node.has(diverged) {
		e.node.replica.Changed = unverified // The retry would otherwise skip a file that was held before its import failed.
	}
	switch {
	case errors.Is(err, fs.ErrPermission) && v.mode == liveMode: // The box has locked it. Finish reads it.
	case v.mode == resetMode && v.lastAttempt && isRace(err): // What the replica has may be of an earlier run.
		if e.node.clear(); e.replica.Kind() != 0 {
			if err := v.replica.RemoveAll(e.name); err != nil {
				v.fail(e.path, false, err)
			}
		}
	case v.mode == finalMode && (v.lastAttempt && isRace(err) || isRefusal(err)) && !v.hostWins(e):
		if err := v.holdUndeliverable(e, err); err != nil {
			v.fail(e.path, false, err)
		}
	default:
		v.fail(e.path, false, err)
	}
}

func (b *batch) reconcileFile(e *entry) error {
	c, err := b.compare(e, false)
	if c == nil {
		return err
	}
	isDatabase := func(version version) bool { return journal.IsDatabase(version.content) }
	if !c.hidden && !e.isConcurrent && slices.ContainsFunc(c.sides[:], isDatabase) {
		c.close()
		return errDatabase
	}
	b.open = append(b.open, c)
	defer b.flushIfFull()
	return b.act(c)
}

func (b *batch) act(c *comparison) error {
	if c.hidden {
		return b.mask(c)
	}
	summary := b.summarize(c)
	switch Decide(summary) {
	case Import:
		return b.importFile(c)
	case Export:
		return b.exportFile(c)
	case Merge:
		return b.mergeFile(c)
	}
	if b.mode == resetMode && c.replica.Kind() != 0 && c.sides[replicaSide].stat.Kind() == 0 {
		return b.importFile(c) // a FIFO or a placeholder of an earlier run
	}
	return b.accept(c)
}

// accept makes the present state the base.
func (v *visit) accept(c *comparison) error {
	host, replica := &c.sides[hostSide], &c.sides[replicaSide]
	if host.change == Modified || replica.change == Modified {
		v.setBase(c, cmp.Or(host.content, replica.content), host.sum)
	}
	c.node.host, c.node.replica = host.storedStamp(), replica.storedStamp()
	return v.clearDivergence(c.entry)
}

func (version *version) storedStamp() Stamp {
	stamp := version.stamp
	if version.unstable {
		stamp.Changed = unverified
	}
	return stamp
}

// setBase records content, or for nil its absence, as what both sides have.
func (v *visit) setBase(c *comparison, content *safefs.Content, sum journal.Sum) {
	n := c.node
	wasHidden, same := n.has(hidden), n.sum == sum && n.textCapacity > 0
	if n.flags &^= hidden; content == nil {
		n.nodeState = nodeState{flags: n.flags & diverged}
	} else {
		n.kind, n.perm, n.size, n.sum = content.Stat.Kind(), uint16(content.Stat.Perm()), content.Stat.Size, sum
		if !same && len(content.Data) > 0 && v.keepsText(c.entry) && textmerge.IsText(content.Data) {
			v.Base.writeText(n, content.Data)
		}
	}
	if wasHidden && v.mode == liveMode {
		_ = v.Policy.SetHidden(c.path, false) // At worst, git in the box goes on ignoring the file.
	}
}

// keepsText leaves out the files that nobody edits by hand.
func (v *visit) keepsText(e *entry) bool {
	return !v.git.inRepository && !safefs.InDependencies(e.path)
}

func (v *visit) clearDivergence(e *entry) error {
	if e.node.has(diverged) && v.mode != resetMode {
		if err := v.Quarantine.Withdraw(e.path); err != nil {
			return err
		}
	}
	e.node.flags &^= diverged
	return nil
}

// diverge notes that the replica keeps a version which is not the base.
func (c *comparison) diverge() {
	c.node.replica, c.node.flags = c.sides[replicaSide].storedStamp(), c.node.flags|diverged
}

// canImport is false if the import has to wait for a directory, or for the next Reset.
func (v *visit) canImport(c *comparison, revert bool) bool {
	switch {
	case !v.imports() && !revert:
		if c.sides[replicaSide].change != Unchanged {
			c.diverge()
		}
		return false
	case v.replica == nil:
		v.needs[replicaSide].Store(true)
		return false
	}
	return true
}

func (b *batch) importFile(c *comparison) error { return b.importVersion(c, false) }

func (b *batch) importVersion(c *comparison, revert bool) error {
	host := &c.sides[hostSide]
	if host.stat.Kind() == 0 && (c.replica.Kind() == 0 || c.replica.Kind() == safefs.Special && b.mode != resetMode) {
		host.change = Modified
		return b.accept(c)
	}
	if c.sides[replicaSide].change == Touched { // The box has taken its change back, whether or not the import can happen.
		if err := b.clearDivergence(c.entry); err != nil {
			return err
		}
	}
	if !b.canImport(c, revert) {
		return nil
	}
	if host.stat.Kind() != 0 && host.content == nil { // readHost, and so the policy, has not seen it
		c.scope.force = true
		return safefs.ErrChanged
	}
	return b.writeReplica(c, host.content, func(stat safefs.Stat) error {
		b.setBase(c, host.content, host.sum)
		c.node.host, c.node.replica = host.storedStamp(), stampOf(stat)
		return b.clearDivergence(c.entry)
	})
}

func (b *batch) writeReplica(c *comparison, content *safefs.Content, done func(safefs.Stat) error) error {
	change := journal.Change{Path: c.path, Before: c.replica, After: content, InPlace: b.mode == resetMode && c.replica.Kind() == 0 && (content.File == nil && !b.together)}
	if c.class.MountedFile && b.mode == liveMode && content != nil && c.replica.Kind() == safefs.File && content.Stat.Kind() == safefs.File {
		if change.InPlace = true; b.replica.IsOpenForWriting(c.name) {
			return safefs.ErrInUse
		}
	}
	b.add(replicaSide, c, change, done)
	return nil
}

// mask keeps a hidden file out of the replica, and the box's file of that name off the host.
func (b *batch) mask(c *comparison) error {
	n, replica := c.node, &c.sides[replicaSide]
	boxHasOwn := replica.stat.Kind() != 0 && replica.change == Modified && !b.hostWins(c.entry)
	if n.has(hidden) && !b.hostWins(c.entry) {
		if n.host = c.sides[hostSide].stamp; boxHasOwn {
			return b.holdFile(c, Held{Reason: hiddenReason, Protected: true})
		}
		n.replica = replica.stamp
		return b.clearDivergence(c.entry)
	}
	if boxHasOwn {
		if err := b.holdFile(c, Held{Reason: hiddenReason, Protected: true, Final: true}); err != nil {
			return err
		}
	}
	masked := func(stat safefs.Stat) error {
		n.nodeState = nodeState{kind: c.host.Kind(), flags: hidden, host: c.sides[hostSide].stamp, replica: stampOf(stat)}
		return nil
	}
	if isPlaceholder(c.replica) {
		return masked(c.replica)
	} else if !b.canImport(c, false) {
		return nil
	}
	if b.mode == liveMode {
		if err := b.Policy.SetHidden(c.path, true); err != nil {
			return err
		}
	}
	return b.writeReplica(c, newPlaceholder(), masked)
}

func (b *batch) exportFile(c *comparison) error {
	replica := &c.sides[replicaSide]
	if replica.stat.Kind() == 0 && b.recovery.KeepRemoved {
		c.diverge()
		return nil
	}
	verdict := b.review(c.entry, replica.content)
	switch {
	case replica.change == Touched && (verdict.Reason != "" || b.hold != nil):
		return b.accept(c)
	case b.hold != nil && b.hold.conflict, verdict.holds() && b.RevertHeld:
		return b.resolveConflict(c, "")
	case b.hold != nil:
		return b.holdFile(c, Held{Reason: cmp.Or(verdict.Reason, b.hold.reason), Group: b.hold.group, Protected: true})
	case verdict.holds():
		return b.holdFile(c, Held{Reason: verdict.Reason, Group: verdict.Group, Protected: true})
	case c.host.Kind() == safefs.Special:
		return b.holdFile(c, Held{Reason: "the host has a FIFO, a socket or a device there"})
	case b.host == nil:
		b.needs[hostSide].Store(true)
		return nil
	}
	if replica.content == nil {
		if err := b.confirmRemovals(); err != nil {
			return err
		}
	}
	b.writeHost(c, replica.content, replica.sum, func(stat safefs.Stat) { c.node.host = stampOf(stat) })
	return nil
}

// writeHost delivers content. The replica's version then is the base, and stampHost says what the host has.
func (b *batch) writeHost(c *comparison, content *safefs.Content, sum journal.Sum, stampHost func(safefs.Stat)) {
	host, replica := &c.sides[hostSide], &c.sides[replicaSide]
	change := journal.Change{Path: c.path, Before: c.host, After: content, BeforeSum: host.sum, AfterSum: sum, KeepText: b.keepsText(c.entry)}
	if change.KeepText && host.content != nil && host.content.File == nil && textmerge.IsText(host.content.Data) {
		change.BeforeText = host.content.Data
	} else if change.KeepText && host.content == nil && (content != nil || b.isDeferred()) {
		change.BeforeText = b.Base.readText(c.node)
	}
	b.add(hostSide, c, change, func(stat safefs.Stat) error {
		if content != nil {
			b.Policy.Delivered(c.path, stat, replica.stat)
		}
		b.setBase(c, replica.content, replica.sum)
		c.node.replica = replica.storedStamp()
		stampHost(stat)
		return b.clearDivergence(c.entry)
	})
}

// mergeFile delivers a clean merge of both sides' changes. The next pass imports it like any change of the host's.
func (b *batch) mergeFile(c *comparison) error {
	n, host, replica := c.node, &c.sides[hostSide], &c.sides[replicaSide]
	isSmallFile := func(version version) bool { return version.stat.Kind() == safefs.File && version.content.File == nil }
	if n.kind != safefs.File || n.has(hidden) || !isSmallFile(*host) || !isSmallFile(*replica) ||
		b.git.inRepository || b.RevertHeld || b.review(c.entry, replica.content).Reason != "" {
		return b.resolveConflict(c, conflictReason)
	}
	merged := host.content.Data
	if host.sum == n.sum {
		merged = replica.content.Data
	} else if replica.sum != n.sum && replica.sum != host.sum {
		base := b.Base.readText(n)
		var clean bool
		if merged, clean = textmerge.Merge(base, host.content.Data, replica.content.Data); !clean || base == nil || len(merged) > safefs.MaxInlineBytes {
			return b.resolveConflict(c, conflictReason)
		}
	}
	perm := normalPerm(host.stat)
	if perm == uint32(n.perm) {
		perm = normalPerm(replica.stat)
	}
	content := &safefs.Content{Stat: safefs.NewStat(safefs.File, perm, int64(len(merged)), time.Now().Add(-settleTime).UnixNano()), Data: merged}
	b.writeHost(c, content, journal.SumData(merged), func(stat safefs.Stat) {
		if n.host = (Stamp{Changed: unverified, Inode: uint32(stat.ID.Inode)}); b.imports() {
			b.retryLater(c.path, false, 0)
		}
	})
	return nil
}

// resolveConflict is the one conflict policy: the host's version stays, and the box's is held.
func (b *batch) resolveConflict(c *comparison, reason string) error {
	replica := &c.sides[replicaSide]
	if b.imports() && replica.stat.Kind() == safefs.File && b.replica.IsOpenForWriting(c.name) {
		return safefs.ErrInUse
	}
	held := Held{Reason: reason, Final: true}
	if b.hold != nil {
		held.Reason, held.Group = b.hold.reason, b.hold.group
	}
	verdict := b.review(c.entry, replica.content)
	if verdict.holds() {
		held = Held{Reason: verdict.Reason, Group: verdict.Group, Protected: true, Final: true}
	} else if c.node.has(hidden) {
		held.Protected = true
	}
	if err := b.holdFile(c, held); err != nil {
		return err
	}
	// With RevertHeld, a modified host side is a damaged copy, which must not replace the user's file.
	return b.importVersion(c, b.RevertHeld && verdict.holds() && c.sides[hostSide].change != Modified)
}
