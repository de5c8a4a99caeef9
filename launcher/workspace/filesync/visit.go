package filesync

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/journal"
)

// visit is a pass's work in one directory.
type visit struct {
	*pass
	path  string
	depth int
	node  *node
	scope scope
	// host and replica are nil where that side has no directory. hostRoot is only to be closed.
	host, replica, hostRoot Directory
	// replicaStat is of the directory itself, and scan is a listing of the host from before the pass.
	replicaStat safefs.Stat
	scan        *safefs.Dir
	hold        *holdAll
	git         gitContext

	entries []*entry
	// entriesByName is built on demand, for databases.
	entriesByName map[string]*entry
	// needs is set for a side that has no directory here and must get one.
	needs [2]atomic.Bool
	// incomplete means that the replica's listing may differ from the base.
	incomplete atomic.Bool
}

// holdAll holds every change below a directory that the host cannot take.
type holdAll struct {
	reason, group string
	// conflict also removes the change from the replica.
	conflict bool
}

// entry is a name that may have changed.
type entry struct {
	name, path string
	node       *node
	// stored is the node's state when the visit began, and isNew means that its parent does not have it yet.
	stored      nodeState
	hadChildren bool
	isNew       bool
	// isConcurrent is set for an entry that may be handled in a goroutine of its own, and so must not touch its siblings.
	isConcurrent  bool
	host, replica safefs.Stat
	class         Class
	scope         scope
	scan          *safefs.Dir
}

func (e *entry) involvesDirectory() bool {
	return e.host.Kind() == safefs.Directory || e.replica.Kind() == safefs.Directory || e.node.kind == safefs.Directory || len(e.node.children) > 0
}

func (v *visit) close() {
	for _, dir := range []Directory{v.host, v.replica, v.hostRoot} {
		if dir != nil {
			dir.Close()
		}
	}
}

func (v *visit) reconcile() {
	if v.ctx.Err() != nil {
		return
	}
	if v.mode == liveMode { // before the listing, so that no change falls between the two
		v.addWatches()
	}
	if v.postponeRepository() {
		return
	}
	listedReplica, err := v.findEntries()
	if err != nil {
		v.incomplete.Store(true)
		v.fail(v.path, true, err)
		return
	}
	v.noteHead()
	var files, directories []*entry
	for _, e := range v.entries {
		if e.isConcurrent = e.involvesDirectory(); e.isConcurrent {
			directories = append(directories, e)
		} else {
			files = append(files, e)
		}
	}
	if v.git.inRepository { // Objects cross before the refs, and those before HEAD and the index.
		isObjects := func(e *entry) bool { return e.name == "objects" }
		if i := slices.IndexFunc(directories, isObjects); i >= 0 {
			v.reconcileDirectory(directories[i])
		}
		v.reconcileDirectories(slices.DeleteFunc(directories, isObjects))
		v.reconcileFiles(files)
	} else {
		v.reconcileFiles(files)
		v.storeNodes()
		v.reconcileDirectories(directories)
	}
	anyChanged := v.storeNodes() || len(files) > 0
	if v.mode == resetMode {
		v.stampReplica(listedReplica, anyChanged)
		v.addWatches()
	}
}

func (v *visit) addWatches() {
	scans := [2]bool{v.scope.scanHost, v.scope.scanReplica}
	for side, dir := range [2]Directory{v.host, v.replica} {
		if v.watch[side] && scans[side] && dir != nil && !dir.Watch(v.path) {
			v.unwatched[side].Store(true)
		}
	}
}

// stampReplica lets the next Reset skip the listing, if the directory stays as it is.
func (v *visit) stampReplica(listed, anyChanged bool) {
	if !listed && !anyChanged {
		return
	}
	v.node.replica = Stamp{}
	if stats, err := v.replica.Lookup("."); err == nil && v.scope.scanReplica && !v.incomplete.Load() {
		v.node.replica = stampOf(stats[0])
	}
}

func (v *visit) reconcileDirectories(entries []*entry) {
	var others sync.WaitGroup
	for i, e := range entries {
		workers := v.workers
		if i == len(entries)-1 {
			workers = nil
		}
		select {
		case workers <- struct{}{}:
			others.Go(func() { v.reconcileDirectory(e); <-workers })
		default:
			v.reconcileDirectory(e)
		}
	}
	others.Wait()
}

// storeNodes updates the Base with the entries, and reports whether any has changed.
func (v *visit) storeNodes() bool {
	var changed, added []*node
	anyRemoved := false
	for _, e := range v.entries {
		n := e.node
		if hasChildren := len(n.children) > 0; n.nodeState == e.stored && hasChildren == e.hadChildren || e.isNew && n.isEmpty() {
			continue
		}
		if changed = append(changed, n); e.isNew {
			added = append(added, n)
		}
		anyRemoved = anyRemoved || n.isEmpty()
		e.stored, e.hadChildren, e.isNew = n.nodeState, len(n.children) > 0, n.isEmpty()
	}
	if anyRemoved {
		v.node.children = slices.DeleteFunc(v.node.children, (*node).isEmpty)
	}
	v.node.addChildren(added)
	v.Base.store(v.path, changed)
	return len(changed) > 0
}

// cursor walks a sorted listing, which is nil for a side that is not listed.
type cursor struct {
	listing *safefs.Dir
	index   int
}

func (c *cursor) peek() (string, bool) {
	if c.listing == nil || c.index == len(c.listing.Entries) {
		return "", false
	}
	return c.listing.Entries[c.index].Name, true
}

func (c *cursor) take(name string) (stat safefs.Stat, scan *safefs.Dir) {
	if next, found := c.peek(); found && next == name {
		stat, scan = c.listing.Stats[c.index], c.listing.Entries[c.index].Dir
		c.index++
	}
	return stat, scan
}

func (v *visit) listSides() (host, replica *safefs.Dir, err error) {
	switch {
	case v.host == nil:
		host = &safefs.Dir{}
	case v.scan != nil && v.scan.Unread == 0:
		host = v.scan
	case v.scope.scanHost && !v.isDeferred():
		host, err = v.host.List()
	}
	switch {
	case err != nil:
	case v.replica == nil:
		replica = &safefs.Dir{}
	case v.scope.scanReplica && (!v.trustStamps || v.depth == 0 || stampOf(v.replicaStat) != v.node.replica):
		replica, err = v.replica.List()
	}
	return host, replica, err
}

// findEntries collects the names in the scope, and those that a listing shows to differ from the base.
func (v *visit) findEntries() (listedReplica bool, err error) {
	hostListing, replicaListing, err := v.listSides()
	if err != nil {
		return false, err
	}
	host, replica := cursor{listing: hostListing}, cursor{listing: replicaListing}
	named := slices.Sorted(maps.Keys(v.scope.children))
	var known []*node
	if hostListing != nil || replicaListing != nil {
		known = v.node.children
	}
	for {
		name, found := host.peek()
		consider := func(other string) {
			if !found || other < name {
				name, found = other, true
			}
		}
		if other, more := replica.peek(); more {
			consider(other)
		}
		if len(named) > 0 {
			consider(named[0])
		}
		if len(known) > 0 {
			consider(known[0].name)
		}
		if !found {
			return replicaListing != nil, v.lookUpEntries(v.entries, hostListing == nil, replicaListing == nil)
		}
		hostStat, scan := host.take(name)
		replicaStat, _ := replica.take(name)
		var n *node
		if len(known) > 0 && known[0].name == name {
			n, known = known[0], known[1:]
		}
		if len(named) > 0 && named[0] == name {
			named = named[1:]
		} else if n != nil && n.kind != safefs.Directory && len(n.children) == 0 && (!v.recheck || !n.has(hidden|diverged)) &&
			(hostListing == nil || stampOf(hostStat) == n.host) && (replicaListing == nil || stampOf(replicaStat) == n.replica) {
			continue
		}
		if e := v.addEntry(name, n); e != nil {
			e.host, e.replica, e.scan = hostStat, replicaStat, scan
		}
	}
}

// addEntry returns nil for a name that is not synchronized. n may be nil.
func (v *visit) addEntry(name string, n *node) *entry {
	e := &entry{name: name, path: joinPath(v.path, name), node: n, scope: v.scope.below(name)}
	if n == nil {
		e.node = v.node.child(name)
	}
	if e.isNew = e.node == nil; e.isNew {
		e.node = &node{name: strings.Clone(name)} // A listing's names share one large string.
	}
	e.stored, e.hadChildren, e.class = e.node.nodeState, len(e.node.children) > 0, v.Policy.Classify(e.path)
	if journal.IsTemporary(name) || v.git.inRepository && strings.HasSuffix(name, ".lock") {
		e.class.Excluded = true
	}
	if e.class.Excluded && v.mode != resetMode && (v.mode != finalMode || !e.class.MountPoint) {
		return nil
	}
	v.entries = append(v.entries, e)
	return e
}

// lookUpEntries fills in the Stats of the sides that were not listed.
func (v *visit) lookUpEntries(entries []*entry, onHost, inReplica bool) error {
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.name
	}
	for side, dir := range [2]Directory{v.host, v.replica} {
		if len(names) == 0 || dir == nil || ![2]bool{onHost, inReplica}[side] {
			continue
		}
		stats, err := dir.Lookup(names...)
		if err != nil {
			return err
		}
		for i, e := range entries {
			if side == int(replicaSide) {
				e.replica = stats[i]
			} else if e.host = stats[i]; v.isDeferred() {
				e.host = deferredStat(e.node, stats[i])
			}
		}
	}
	return nil
}

// deferredStat is what the host would have if every delivery so far had been made.
func deferredStat(n *node, actual safefs.Stat) safefs.Stat {
	if n.kind == 0 {
		return safefs.Stat{}
	} else if n.kind != safefs.Directory && stampOf(actual).sameVersion(n.host) {
		return actual
	}
	return safefs.NewStat(n.kind, uint32(n.perm), n.size, 0)
}
