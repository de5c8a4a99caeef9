package filesync

import (
	"errors"
	"slices"
	"strings"

	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/journal"
)

// errDatabase sends a file that has SQLite's header to reconcileDatabase.
var errDatabase = errors.New("the file is a database")

func isSharedMemory(name string) bool { return strings.HasSuffix(name, "-shm") }

// findDatabases returns the names among entries that have, or are the name of, a file with a database's suffix.
func (v *visit) findDatabases(entries []*entry) map[string]bool {
	databases := map[string]bool{}
	isFile := func(n *node) bool { return n != nil && n.kind == safefs.File && !n.has(hidden) }
	for _, e := range entries {
		if e.isConcurrent || e.class.Excluded {
			continue
		}
		if name := journal.DatabaseName(e.name); name != e.name {
			other := v.findEntry(name)
			databases[name] = databases[name] || isFile(v.node.child(name)) ||
				other != nil && !other.class.Excluded && (other.host.Kind() == safefs.File || other.replica.Kind() == safefs.File)
		} else if i, _ := v.node.search(name + "-"); i < len(v.node.children) && strings.HasPrefix(v.node.children[i].name, name+"-") {
			databases[name] = databases[name] || slices.ContainsFunc(journal.DatabaseSuffixes[1:], func(suffix string) bool { return isFile(v.node.child(name + suffix)) })
		}
	}
	for name, found := range databases {
		if !found {
			delete(databases, name)
		}
	}
	return databases
}

// reconcileDatabase treats a database and its logs as one file: mixing two sides' files would corrupt it.
func (v *visit) reconcileDatabase(name string) {
	members, err := v.findMembers(name)
	if i := slices.IndexFunc(members, v.isThrottled); i >= 0 {
		v.retryTogether(members, v.waiting[members[i].path])
		v.incomplete.Store(true)
		return
	}
	b := &batch{visit: v, together: true}
	defer b.flush()
	for _, e := range members {
		var c *comparison
		if err == nil {
			c, err = v.compare(e, true)
		}
		if c == nil {
			v.postponeDatabase(members, err)
			if state, waits := v.getRetry(e.path); err == nil && waits {
				v.retryTogether(members, state)
			}
			return
		}
		b.open = append(b.open, c)
	}
	if err == nil {
		err = b.actOnDatabase(name)
	}
	if err != nil {
		b.writes = [2][]pendingWrite{}
		v.postponeDatabase(members, err)
	}
}

func (v *visit) postponeDatabase(members []*entry, err error) {
	v.incomplete.Store(true)
	for _, e := range members {
		v.handleError(e, err)
	}
}

// retryTogether schedules every member, as they may no longer form a database by then.
func (v *visit) retryTogether(members []*entry, state retryState) {
	for _, e := range members {
		v.setRetry(e.path, state)
	}
}

// findEntry returns nil if the visit has no entry with that name.
func (v *visit) findEntry(name string) *entry {
	if v.entriesByName == nil {
		v.entriesByName = map[string]*entry{}
		for _, e := range v.entries {
			v.entriesByName[e.name] = e
		}
	}
	return v.entriesByName[name]
}

// findMembers stats the files anew, as the listing did not show them all at one moment.
func (v *visit) findMembers(name string) (members []*entry, err error) {
	for _, suffix := range journal.DatabaseSuffixes {
		member := v.findEntry(name + suffix)
		if member == nil {
			member = v.addEntry(name+suffix, nil)
			v.entriesByName[name+suffix] = member
		}
		if member != nil && !member.class.Excluded && !member.isConcurrent {
			members = append(members, member)
		}
	}
	err = v.lookUpEntries(members, true, true)
	return slices.DeleteFunc(members, (*entry).involvesDirectory), err
}

// databaseChange grades one side. What a mere reader does counts as Touched: it makes an index and an empty log.
func databaseChange(members []*comparison, from side) (change Change) {
	for _, c := range members {
		version := c.sides[from]
		isLog := journal.DatabaseName(c.name) != c.name
		if isSharedMemory(c.name) || isLog && version.stat.Size == 0 && c.node.size == 0 {
			version.change = min(version.change, Touched)
		}
		change = max(change, version.change)
	}
	return change
}

func (b *batch) isInUse(dir Directory) bool {
	return dir != nil && slices.ContainsFunc(b.open, func(c *comparison) bool { return dir.IsOpenForWriting(c.name) })
}

func (b *batch) actOnDatabase(name string) error {
	unit := Comparison{SameContent: true, SameTime: true}
	var differing []*comparison
	for _, c := range b.open {
		if c.hidden || c.node.has(hidden) || b.hold != nil {
			return b.forEach(b.open, b.act)
		}
		summary := b.summarize(c)
		unit.ReplicaWins = summary.ReplicaWins
		if unit.HostWins = unit.HostWins || summary.HostWins; Decide(summary) != Accept {
			differing, unit.SameContent = append(differing, c), false
		}
	}
	// A member that is equal on both sides does not count, so an interrupted transfer is completed.
	unit.Host, unit.Replica = databaseChange(differing, hostSide), databaseChange(differing, replicaSide)
	action := Decide(unit)
	if action == Export && slices.ContainsFunc(b.open, func(c *comparison) bool { return c.sides[replicaSide].unstable }) {
		return safefs.ErrChanged // A write during the copy might not show in a modification time.
	}
	// SQLite in the box may be anywhere in a transaction, and a reader on the host would then fork the database.
	if action != Accept && b.mode == liveMode && b.isInUse(b.replica) {
		return safefs.ErrInUse
	}
	reason := conflictReason
	if action == Export && b.isInUse(b.host) {
		if unit.Replica == Touched {
			action = Import
		} else if !b.lastAttempt {
			return safefs.ErrInUse
		} else {
			action, reason = Merge, "a process on the host has the database open"
		}
	}
	write := b.importFile
	switch action {
	case Export:
		write = b.exportMember
	case Merge:
		if err := b.holdDatabase(name, reason); err != nil {
			return err
		}
	}
	return b.forEach(b.open, func(c *comparison) error {
		// A log is valid only with this version of its database, so the journal needs an entry for that too.
		isRequired := action == Export && unit.Replica == Modified && journal.IsDatabase(c.sides[replicaSide].content)
		if isRequired || slices.Contains(differing, c) {
			return write(c)
		}
		return b.accept(c)
	})
}

// exportMember delivers a file whatever the host has there, as the unit was judged whole.
func (b *batch) exportMember(c *comparison) error {
	if c.sides[replicaSide].stat.Kind() == 0 && c.host.Kind() == 0 {
		return b.accept(c)
	}
	return b.exportFile(c)
}

// holdDatabase also holds the absence of each log, so that applying the unit leaves none of the host's beside it.
func (b *batch) holdDatabase(name, reason string) error {
	return b.forEach(b.open, func(c *comparison) error {
		held := Held{Reason: reason, Group: joinPath(b.path, name), Final: true}
		if verdict := b.review(c.entry, c.sides[replicaSide].content); verdict.holds() {
			held.Reason, held.Protected = verdict.Reason, true
		}
		return b.holdFile(c, held)
	})
}

func (b *batch) forEach(members []*comparison, do func(*comparison) error) error {
	for _, c := range members {
		if err := do(c); err != nil {
			return err
		}
	}
	return nil
}
