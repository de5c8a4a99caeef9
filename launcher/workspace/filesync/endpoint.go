package filesync

import (
	"time"

	"agentbox/launcher/pkg/dirwatch"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/journal"
)

// Endpoint is one of the two trees.
type Endpoint interface {
	// Open opens the directory that is at the root's path now.
	Open() (Directory, error)
	// Subscribe is called once, before any Directory's Watch.
	Subscribe(notify func(dirwatch.Event))
	// Drain delivers all earlier events, and returns the time by the clock that stamps the tree's files.
	Drain() (time.Time, error)
}

// Directory is an open directory of an Endpoint. No method follows a link. They are called concurrently.
type Directory interface {
	// List returns the entries with their Stats.
	List() (*safefs.Dir, error)
	// Lookup returns a Stat for each name, which is zero for one that is absent. "." is the directory itself.
	Lookup(names ...string) ([]safefs.Stat, error)
	// OpenDirectory fails with fs.ErrPermission if the directory that stat describes cannot be listed.
	OpenDirectory(name string, stat safefs.Stat) (Directory, error)
	// Read is safefs.Root.ReadContent.
	Read(name string, expected safefs.Stat, allowGrowth bool) (*safefs.Content, error)
	IsOpenForWriting(name string) bool
	// MakeReadable gives the owner the permission to read the file that stat describes. It is called only on a replica.
	MakeReadable(name string, stat safefs.Stat) error
	// Apply is journal.Apply.
	Apply(changes []journal.Change, verify func() error) []journal.Result
	// RemoveAll is called only on a replica that no box is using.
	RemoveAll(name string) error
	// Watch reports whether changes to the entries will cause events, with path as their Dir.
	Watch(path string) bool
	Close()
}

// Prefetcher is a replica's Directory that reads several files in less time than one by one.
type Prefetcher interface {
	// Prefetch announces calls of Read, in their likely order.
	Prefetch(names []string, stats []safefs.Stat)
}

// prefetch announces the entries that have changed in the replica.
func (v *visit) prefetch(entries []*entry) {
	dir, supported := v.replica.(Prefetcher)
	if !supported {
		return
	}
	var names []string
	var stats []safefs.Stat
	for _, e := range entries {
		if stampOf(e.replica) != e.node.replica && !v.isThrottled(e) {
			names, stats = append(names, e.name), append(stats, e.replica)
		}
	}
	dir.Prefetch(names, stats)
}
