package filesync

import (
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"

	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/journal"
)

func isDirectory(stat safefs.Stat) bool { return stat.Kind() == safefs.Directory }

func isLocked(stat safefs.Stat) bool { return isDirectory(stat) && stat.Perm()&0o500 != 0o500 }

func newDirectory(perm uint32) *safefs.Content {
	return &safefs.Content{Stat: safefs.NewStat(safefs.Directory, perm, 0, 0)}
}

func (v *visit) hostWins(e *entry) bool { return v.mode == resetMode || e.class.ReadOnly }

// reconcileDirectory handles an entry that is a directory on either side or in the base.
// Where the kinds differ, it empties the directory first, and then treats the entry as a file.
func (v *visit) reconcileDirectory(e *entry) {
	var err error
	switch {
	case v.ctx.Err() != nil:
	case v.isThrottled(e): // The retry must cover this pass's scope.
		state := v.waiting[e.path]
		state.scan = true
		v.setRetry(e.path, state)
	case e.class.Excluded:
		err = v.clearExcluded(e)
	case v.RevertHeld && (e.node.has(hidden) || isDirectory(e.replica) && !isDirectory(e.host) && e.node.kind == safefs.Directory): // The state before the run is unknown.
	case v.RevertHeld && isLocked(e.replica): // Unlocking it would be a write to the user's tree.
	case v.mode == liveMode && isLocked(e.replica): // The box may be testing permissions. Finish unlocks it.
		v.retryLater(e.path, true, 0)
	default:
		if err = v.unlockReplica(e); err == nil {
			err = v.dispatchDirectory(e)
		}
	}
	if err != nil {
		v.incomplete.Store(true)
		v.fail(e.path, true, err)
	}
}

func (v *visit) dispatchDirectory(e *entry) error {
	// A held file has been replaced by this directory. The held removal of a visible file still stands.
	if n := e.node; isDirectory(e.replica) && (n.kind == 0 || n.kind == safefs.Directory || n.has(hidden)) {
		if err := v.clearDivergence(e); err != nil {
			return err
		}
	}
	if isDirectory(e.host) {
		host, err := v.openHost(e)
		if err != nil {
			return err
		} else if host == nil {
			return v.maskDirectory(e)
		}
		defer host.Close()
		return v.reconcileHostDirectory(e, host)
	}
	if isDirectory(e.replica) {
		return v.reconcileReplicaDirectory(e)
	}
	v.forgetDirectory(e)
	v.reconcileFiles([]*entry{e})
	return nil
}

// clearExcluded leaves at most an empty mount point, where an earlier run may have had files.
func (v *visit) clearExcluded(e *entry) error {
	if v.mode == finalMode {
		return v.evictFromMountPoint(e)
	}
	wasSynchronized := !e.node.isEmpty()
	if e.node.clear(); e.replica.Kind() == 0 {
		return nil
	}
	if !wasSynchronized && !journal.IsTemporary(e.name) && !v.git.inRepository && e.replica.Kind() != safefs.Link && (e.host.Kind() == 0 || e.host.Kind() == e.replica.Kind()) {
		if e.replica.Kind() == safefs.File && e.replica.Size == 0 || isDirectory(e.replica) && v.isEmptyInReplica(e) {
			v.incomplete.Store(true) // It goes once it is no longer excluded.
			return nil
		}
	}
	return v.replica.RemoveAll(e.name)
}

// evictFromMountPoint keeps what the box wrote at a mount's path after it had renamed a directory above the mount.
func (v *visit) evictFromMountPoint(e *entry) error {
	if e.replica.Kind() == safefs.File && e.replica.Size > 0 || isDirectory(e.replica) && !v.isEmptyInReplica(e) {
		return v.Quarantine.Evict(Held{Path: e.path, Group: e.path, Reason: "the box had another mount at that path", Final: true})
	}
	return nil
}

func (v *visit) isEmptyInReplica(e *entry) bool {
	dir, err := v.replica.OpenDirectory(e.name, e.replica)
	if err != nil {
		return false
	}
	defer dir.Close()
	listing, err := dir.List()
	return err == nil && len(listing.Entries) == 0
}

func (v *visit) unlockReplica(e *entry) error {
	if !isLocked(e.replica) {
		return nil
	}
	e.scope.scanReplica = true
	return v.applyToDirectory(replicaSide, e, newDirectory(normalPerm(e.replica)))
}

// openHost returns nil for a directory that is hidden, or that cannot be searched for files to hide.
func (v *visit) openHost(e *entry) (Directory, error) {
	n := e.node
	// A directory that the box has made stays visible for the run. The host's files in it are judged one by one.
	mayHide := v.mode == resetMode || n.kind != safefs.Directory || n.has(hidden)
	if v.isDeferred() && n.has(hidden) || v.depth >= safefs.MaxDepth || !v.isDeferred() && mayHide && v.isHidden(e, nil) {
		return nil, nil
	}
	host, err := v.host.OpenDirectory(e.name, e.host)
	if errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	return host, err
}

// isHidden is false with RevertHeld, where the host's side is a copy that has no hidden file.
func (v *visit) isHidden(e *entry, data []byte) bool {
	return !v.RevertHeld && v.Policy.IsHidden(e.path, e.host, data)
}

// descend reconciles what is in the directory. host is nil to take the host's side as empty.
func (v *visit) descend(e *entry, host Directory, hold *holdAll) (*visit, error) {
	inner := &visit{
		pass: v.pass, path: e.path, depth: v.depth + 1, node: e.node, scope: e.scope, host: host, replicaStat: e.replica,
		hold: v.hold, git: gitContext{dirs: v.git.dirs, inRepository: v.git.inRepository},
	}
	if host != nil {
		inner.scan = e.scan
	}
	if hold != nil {
		inner.hold = hold
	}
	if isDirectory(e.replica) {
		var err error
		if inner.replica, err = v.replica.OpenDirectory(e.name, e.replica); err != nil {
			return nil, err
		}
		defer inner.replica.Close()
	}
	if host == nil || inner.replica == nil {
		inner.scope.scanHost, inner.scope.scanReplica = v.mode != finalMode, true
	}
	inner.reconcile()
	return inner, nil
}

// applyToDirectory creates, changes or, for nil, removes the entry's directory on one side.
func (v *visit) applyToDirectory(to side, e *entry, after *safefs.Content) error {
	dir, stat := v.host, &e.host
	if to == replicaSide {
		dir, stat = v.replica, &e.replica
	}
	result := dir.Apply([]journal.Change{{Path: e.path, Before: *stat, After: after}}, nil)[0]
	if result.Err == nil {
		*stat = result.Stat
		v.changeCount.Add(1)
	}
	return result.Err
}

// adoptDirectory makes the base an ordinary directory, with nothing known about a former file there.
func (v *visit) adoptDirectory(e *entry, perm uint32) {
	if n := e.node; n.kind != safefs.Directory || n.has(hidden) {
		n.nodeState = nodeState{kind: safefs.Directory, perm: uint16(perm), flags: n.flags & hasHead}
		e.scope.scanHost, e.scope.scanReplica = v.mode != finalMode, true
		v.Base.store(v.path, []*node{n}) // A kill below here must not leave its entries without a parent.
	}
}

func (v *visit) forgetDirectory(e *entry) {
	if e.node.kind == safefs.Directory || len(e.node.children) > 0 {
		v.withdrawBelow(e.path, e.node)
		if e.node.children = nil; e.node.kind == safefs.Directory || e.node.kind == 0 {
			e.node.nodeState = nodeState{flags: e.node.flags & diverged} // A file that the directory has blocked is still held.
		}
		v.Base.store(v.path, []*node{e.node})
	}
}

// withdrawBelow drops the held items of files that the box has removed again.
func (v *visit) withdrawBelow(dir string, parent *node) {
	for _, n := range parent.children {
		if n.has(diverged) && v.mode != resetMode {
			_ = v.Quarantine.Withdraw(joinPath(dir, n.name)) // At worst, the user is shown an item that the box no longer has.
		}
		if len(n.children) > 0 {
			v.withdrawBelow(joinPath(dir, n.name), n)
		}
	}
}

func (v *visit) reconcileHostDirectory(e *entry, host Directory) error {
	wasDirectory := e.node.kind == safefs.Directory && !e.node.has(hidden)
	if !isDirectory(e.replica) && wasDirectory && !v.hostWins(e) {
		if done, err := v.exportDirectoryRemoval(e, host); done || err != nil {
			return err
		}
	} else if !isDirectory(e.replica) && v.RevertHeld { // There is no held change to revert.
		return nil
	}
	if !isDirectory(e.replica) {
		if made, err := v.makeReplicaDirectory(e, normalPerm(e.host)); !made || err != nil {
			return err
		}
	}
	v.adoptDirectory(e, normalPerm(e.replica))
	if err := v.reconcilePerm(e); err != nil {
		return err
	}
	_, err := v.descend(e, host, nil)
	return err
}

// exportDirectoryRemoval removes what the box has removed, and is not done if the host has something new in there.
func (v *visit) exportDirectoryRemoval(e *entry, host Directory) (done bool, err error) {
	inner, err := v.descend(e, host, nil)
	if err != nil || inner.needs[replicaSide].Load() {
		return false, err
	}
	err = unix.ENOTEMPTY
	// A protected directory is removed only together with files whose removal has passed.
	removable := !v.recovery.KeepRemoved && (e.hadChildren || !v.review(e, nil).holds())
	if removable && !slices.ContainsFunc(e.node.children, func(n *node) bool { return n.kind != 0 }) {
		if err = v.confirmRemovals(); err == nil {
			err = v.applyToDirectory(hostSide, e, nil)
		}
	}
	switch {
	case err == nil:
		v.forgetDirectory(e)
		v.reconcileFiles([]*entry{e})
	case !errors.Is(err, unix.ENOTEMPTY) && !isRefusal(err):
		return true, err
	case inner.incomplete.Load() && !v.lastAttempt:
		v.incomplete.Store(true)
		v.retryLater(e.path, true, 0)
	case e.replica.Kind() != 0: // The directory stays for files that are hidden, protected or new.
		return true, v.holdBlockedFile(e, "the host has a directory of that name, with files that the box may not remove", false)
	}
	return true, nil
}

// makeReplicaDirectory puts a directory in the place of whatever file the replica has.
func (v *visit) makeReplicaDirectory(e *entry, perm uint32) (made bool, err error) {
	if e.replica.Kind() != 0 && !v.hostWins(e) {
		if err := v.holdBlockedFile(e, "the host made a directory of that name", true); err != nil {
			return false, err
		}
	}
	if !v.imports() && !v.RevertHeld {
		return false, nil
	} else if v.replica == nil {
		v.needs[replicaSide].Store(true)
		return false, nil
	}
	if e.replica.Kind() != 0 {
		if err := v.applyToDirectory(replicaSide, e, nil); err != nil {
			return false, err
		}
	}
	e.scope.scanHost, e.scope.scanReplica = v.mode != finalMode, true
	return true, v.applyToDirectory(replicaSide, e, newDirectory(perm))
}

func (v *visit) reconcilePerm(e *entry) error {
	base, host, replica := uint32(e.node.perm), normalPerm(e.host), normalPerm(e.replica)
	switch {
	case host == replica:
	case host != base || v.hostWins(e):
		if !v.imports() {
			return nil
		} else if err := v.applyToDirectory(replicaSide, e, newDirectory(host)); err != nil {
			return err
		}
	case v.review(e, newDirectory(replica)).Reason != "":
		return nil
	default:
		if err := v.applyToDirectory(hostSide, e, newDirectory(replica)); isRefusal(err) {
			return nil
		} else if err != nil {
			return err
		}
	}
	e.node.perm = uint16(normalPerm(e.host))
	return nil
}

const hiddenReason = "the host has a hidden file or directory there"

// maskDirectory gives the box an empty directory, and holds what it writes there.
func (v *visit) maskDirectory(e *entry) error {
	n := e.node
	if v.mode == resetMode {
		if n.clear(); e.replica.Kind() != 0 && (!isDirectory(e.replica) || e.replica.Perm() != placeholderDirectoryPerm || !v.isEmptyInReplica(e)) {
			if err := v.replica.RemoveAll(e.name); err != nil {
				return err
			}
			e.replica = safefs.Stat{}
		}
	}
	wasHidden := n.kind == safefs.Directory && n.has(hidden)
	if isDirectory(e.replica) && v.mode != resetMode {
		if _, err := v.descend(e, nil, &holdAll{reason: hiddenReason, group: e.path, conflict: !wasHidden}); err != nil {
			return err
		}
	}
	switch {
	case wasHidden && !isDirectory(e.replica):
		v.withdrawBelow(e.path, n)
		n.children = nil
		return v.holdBlockedFile(e, hiddenReason, false)
	case wasHidden:
		return nil
	case v.mode == liveMode:
		if err := v.Policy.SetHidden(e.path, true); err != nil {
			return err
		}
	}
	if !isDirectory(e.replica) {
		if made, err := v.makeReplicaDirectory(e, placeholderDirectoryPerm); !made || err != nil {
			return err
		}
	}
	n.nodeState = nodeState{kind: safefs.Directory, flags: hidden}
	if v.mode == resetMode && v.watch[replicaSide] {
		_, err := v.descend(e, nil, nil) // adds the watch
		return err
	}
	return nil
}

// reconcileReplicaDirectory handles a directory that only the replica has.
func (v *visit) reconcileReplicaDirectory(e *entry) error {
	n := e.node
	switch {
	case v.mode == resetMode:
		if err := v.replica.RemoveAll(e.name); err != nil {
			return err
		}
		e.replica = safefs.Stat{}
		n.clear()
		v.reconcileFiles([]*entry{e})
		return nil
	case v.depth >= safefs.MaxDepth && v.mode == finalMode && !v.RevertHeld:
		return v.Quarantine.Evict(Held{Path: e.path, Group: e.path, Reason: "it is nested too deeply to check", Protected: true, Final: true})
	case v.depth >= safefs.MaxDepth:
		return nil
	}
	hostModified, err := v.isHostModified(e)
	switch {
	case err != nil:
		return err
	case v.RevertHeld && e.host.Kind() != 0 && v.review(e, nil).holds():
		return v.revertReplacedFile(e)
	case e.class.ReadOnly, v.hold != nil && v.hold.conflict:
		return v.importDirectoryRemoval(e, nil)
	case v.hold != nil:
		_, err := v.descend(e, nil, nil)
		return err
	case hostModified:
		return v.importDirectoryRemoval(e, &holdAll{reason: "the host has a file in place of " + e.path, group: e.path, conflict: true})
	case n.kind == safefs.Directory && e.host.Kind() == 0:
		return v.importDirectoryRemoval(e, nil)
	case e.host.Kind() != 0:
		return v.exportFileRemoval(e)
	}
	return v.exportDirectory(e, false)
}

// isHostModified reports whether the host has a visible file with other content than the base.
func (v *visit) isHostModified(e *entry) (bool, error) {
	if e.host.Kind() == 0 || e.node.has(hidden) || v.isDeferred() || stampOf(e.host) == e.node.host {
		return false, nil
	}
	c := &comparison{entry: e, sides: [2]version{hostSide: {stat: e.host, stamp: stampOf(e.host)}}}
	defer c.close()
	err := v.read(v.host, c, hostSide)
	if errors.Is(err, fs.ErrPermission) {
		return true, nil
	}
	return c.sides[hostSide].change == Modified, err
}

// revertReplacedFile restores a protected file that has become a directory.
func (v *visit) revertReplacedFile(e *entry) error {
	if _, err := v.descend(e, nil, nil); err != nil {
		return err
	}
	if v.removeRevertedDirectory(e); e.replica.Kind() == 0 {
		v.forgetDirectory(e)
		v.reconcileFiles([]*entry{e})
	}
	return nil
}

// exportFileRemoval makes room on the host for the box's directory.
func (v *visit) exportFileRemoval(e *entry) error {
	file := *e
	file.replica = safefs.Stat{}
	if !e.node.has(hidden) {
		v.reconcileFiles([]*entry{&file})
	}
	if e.node.kind == 0 && e.host.Kind() != safefs.Special {
		e.host = safefs.Stat{}
		return v.exportDirectory(e, false)
	}
	if !e.node.has(hidden|diverged) && !v.lastAttempt && e.host.Kind() != safefs.Special {
		return safefs.ErrChanged
	}
	_, err := v.descend(e, nil, &holdAll{reason: "the host's file " + e.path + " is in the way, and the box may not remove it", group: e.path})
	return err
}

// importDirectoryRemoval removes what the host has removed. The directory comes back if the box has something new in it.
func (v *visit) importDirectoryRemoval(e *entry, hold *holdAll) error {
	inner, err := v.descend(e, nil, hold)
	if err != nil {
		return err
	} else if inner.needs[hostSide].Load() {
		return v.exportDirectory(e, true)
	} else if !v.imports() {
		return nil
	}
	if err := v.applyToDirectory(replicaSide, e, nil); errors.Is(err, unix.ENOTEMPTY) && !inner.incomplete.Load() && e.host.Kind() == 0 || errors.Is(err, unix.EBUSY) {
		return nil // It stays for held files, FIFOs or mount points.
	} else if err != nil {
		return err
	}
	if v.forgetDirectory(e); hold != nil { // The held files already imply the removal of the base's file.
		e.node.clear()
	}
	v.reconcileFiles([]*entry{e})
	return nil
}

// exportDirectory creates the directory on the host. Unless that is needed, it first looks
// whether a protected directory, or the parent of a mount point, has anything to deliver.
func (v *visit) exportDirectory(e *entry, needed bool) error {
	created := newDirectory(normalPerm(e.replica))
	if !needed && (e.class.AboveMount || v.review(e, created).Reason != "") {
		inner, err := v.descend(e, nil, nil)
		if err != nil {
			return err
		} else if !inner.needs[hostSide].Load() {
			v.removeRevertedDirectory(e)
			return nil
		}
	}
	if v.host == nil {
		v.needs[hostSide].Store(true)
		return nil
	}
	if err := v.applyToDirectory(hostSide, e, created); isRefusal(err) || v.lastAttempt && isRace(err) {
		_, err = v.descend(e, nil, &holdAll{reason: "it cannot be written: " + err.Error(), group: e.path})
		return err
	} else if err != nil {
		return err
	}
	e.node.kind = 0 // All that the base has below it is gone from the host.
	v.adoptDirectory(e, normalPerm(e.replica))
	host, err := v.host.OpenDirectory(e.name, e.host)
	if err != nil {
		return err
	}
	defer host.Close()
	_, err = v.descend(e, host, nil)
	return err
}

func (v *visit) removeRevertedDirectory(e *entry) {
	if v.RevertHeld && v.review(e, newDirectory(normalPerm(e.replica))).holds() {
		_ = v.applyToDirectory(replicaSide, e, nil) // It stays if it is not empty.
	}
}
