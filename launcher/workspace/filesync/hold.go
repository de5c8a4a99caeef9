package filesync

import (
	"cmp"

	"agentbox/launcher/pkg/safefs"
)

// holdFile puts the replica's version, or its removal, in quarantine.
func (v *visit) holdFile(c *comparison, held Held) error {
	replica := &c.sides[replicaSide]
	held.Path, held.Group = c.path, cmp.Or(held.Group, c.path)
	if err := v.Quarantine.Hold(held, replica.content); err != nil {
		return err
	}
	c.diverge()
	v.anyHeld.Store(true)
	if replica.unstable {
		v.throttle(c.entry)
	}
	return nil
}

// holdReplicaFile holds the entry's file in the replica, if the box has changed it and it is not held yet.
func (v *visit) holdReplicaFile(e *entry, held Held) error {
	c := &comparison{entry: e}
	replica := &c.sides[replicaSide]
	if replica.stamp = stampOf(e.replica); e.replica.Kind() != safefs.Special && !isPlaceholder(e.replica) {
		replica.stat = e.replica
	}
	if replica.stamp == e.node.replica && (!held.Final || !e.node.has(diverged)) {
		return nil
	}
	defer c.close()
	if err := v.readReplica(c, true); err != nil || replica.change != Modified {
		return err
	}
	if verdict := v.review(e, replica.content); verdict.holds() {
		held.Reason, held.Group, held.Protected = verdict.Reason, verdict.Group, true
	}
	return v.holdFile(c, held)
}

// holdBlockedFile holds a file of the box's where the host has a directory. With final, the replica is about to lose it.
func (v *visit) holdBlockedFile(e *entry, reason string, final bool) error {
	if e.replica.Kind() != safefs.File && e.replica.Kind() != safefs.Link || isPlaceholder(e.replica) {
		return v.clearDivergence(e)
	}
	return v.holdReplicaFile(e, Held{Reason: reason, Protected: true, Final: final})
}

// holdUndeliverable is the last resort for a change that the host does not take.
func (v *visit) holdUndeliverable(e *entry, cause error) error {
	return v.holdReplicaFile(e, Held{Reason: "it could not be delivered: " + cause.Error(), Final: v.mode == finalMode})
}
