package filesync

import (
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"agentbox/launcher/pkg/dirwatch"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/journal"
)

// Local is an Endpoint on this machine.
type Local struct {
	// Path is absolute and holds no link.
	Path string
	// Watcher may be nil, or shared with other Endpoints.
	Watcher *dirwatch.Watcher
	// Journal records all writes. It is set for the user's tree.
	Journal *journal.Journal
	// Owner, if not nil, gets the files that are created without a Journal.
	Owner *journal.Owner
	// Unlock restores the permissions of the root, which a box can remove.
	Unlock bool

	listener dirwatch.Listener
}

// Open implements Endpoint.
func (l *Local) Open() (Directory, error) {
	if info, err := os.Lstat(l.Path); l.Unlock && err == nil && info.IsDir() && info.Mode()&0o500 != 0o500 {
		_ = os.Chmod(l.Path, info.Mode()|0o700) // A failure shows in the listing.
	}
	root, err := safefs.Open(l.Path)
	if err != nil {
		return nil, err
	}
	return &localDirectory{l, root, sync.OnceValue(root.IsNetworkFileSystem)}, nil
}

// Subscribe implements Endpoint.
func (l *Local) Subscribe(notify func(dirwatch.Event)) { l.listener.Notify = notify }

// Drain implements Endpoint.
func (l *Local) Drain() (time.Time, error) {
	now := time.Now()
	if l.Watcher != nil {
		l.Watcher.Drain()
	}
	return now, nil
}

type localDirectory struct {
	endpoint *Local
	root     *safefs.Root
	// isRemote is about the endpoint's root. A mount below it is covered by the periodic scan.
	isRemote func() bool
}

func (d *localDirectory) List() (*safefs.Dir, error) { return d.root.List() }

func (d *localDirectory) Lookup(names ...string) ([]safefs.Stat, error) {
	return lookUp(d.root, names)
}

func lookUp(root *safefs.Root, names []string) (stats []safefs.Stat, err error) {
	stats = make([]safefs.Stat, len(names))
	for i, name := range names {
		if stats[i], err = root.Stat(name); err != nil && !safefs.Missing(err) && !isNameTooLong(err) {
			return nil, err
		}
	}
	return stats, nil
}

func (d *localDirectory) OpenDirectory(name string, stat safefs.Stat) (Directory, error) {
	sub, err := d.root.Sub(name)
	if err != nil {
		return nil, err
	}
	if stat.Perm()&0o555 != 0o555 && unix.Faccessat(sub.Descriptor(), ".", unix.R_OK|unix.X_OK, 0) != nil {
		_ = sub.Close()
		return nil, &fs.PathError{Op: "open", Path: sub.Path, Err: unix.EACCES}
	}
	return &localDirectory{d.endpoint, sub, d.isRemote}, nil
}

func (d *localDirectory) Read(name string, expected safefs.Stat, allowGrowth bool) (*safefs.Content, error) {
	return d.root.ReadContent(name, expected, allowGrowth)
}

func (d *localDirectory) IsOpenForWriting(name string) bool { return d.root.IsOpenForWriting(name) }

func (d *localDirectory) MakeReadable(name string, stat safefs.Stat) error {
	return d.root.Chmod(name, stat.Perm()|0o400)
}

func (d *localDirectory) Apply(changes []journal.Change, verify func() error) []journal.Result {
	if d.endpoint.Journal != nil {
		return d.endpoint.Journal.Apply(d.root, changes, verify)
	}
	return journal.ApplyAs(d.endpoint.Owner, d.root, changes, verify)
}

func (d *localDirectory) RemoveAll(name string) error { return d.root.RemoveAll(name) }

func (d *localDirectory) Watch(path string) bool {
	watcher := d.endpoint.Watcher
	return watcher != nil && watcher.Add(&d.endpoint.listener, d.root.Descriptor(), path) && !d.isRemote()
}

func (d *localDirectory) Close() { _ = d.root.Close() }
