package safefs

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// MaxDepth is how many directories deep a scan goes.
const MaxDepth = 256

// Options says how to scan.
type Options struct {
	// Skip leaves out what is in a directory. It is called from several goroutines.
	Skip func(dir string, id ID) bool
	// Previous spares reading the directories that have not changed since.
	Previous *Scan
	// Stat asks for Dir.Stats.
	Stat bool
	// Unlock says which Locked directories get their permissions back, and are read.
	Unlock Unlock
}

// Unlock is a choice of Locked directories.
type Unlock uint8

// The choices. A directory that can be searched but not listed still gives up its
// files to whoever knows their names.
const (
	UnlockSearchable Unlock = iota + 1
	UnlockAll
)

// Scan lists the tree, on all cores when it is large.
func (r *Root) Scan(options Options) (*Scan, error) {
	scan := &Scan{Began: time.Now().UnixNano()}
	w := walk{Options: options, root: r, caller: uint32(os.Geteuid()), spare: make(chan struct{}, 4*runtime.GOMAXPROCS(0))}
	var previous *Dir
	if options.Previous != nil {
		previous = options.Previous.Dirs[0]
	}
	top := w.visit(r.fd, ".", ".", previous, 0)
	if err := w.failure.Load(); err != nil {
		return nil, err
	}
	if top == nil {
		return nil, &fs.PathError{Op: "list", Path: r.Path, Err: unix.ENOENT}
	}
	scan.Dirs = top.appendAll(make([]*Dir, 0, w.visited.Load()))
	scan.Ended = time.Now().UnixNano()
	return scan, nil
}

// List reads the directory r itself, with Stats, and none below it.
func (r *Root) List() (*Dir, error) {
	w, dir := walk{Stat: true}, &Dir{Path: "."}
	fd, err := unix.Openat(r.fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer func() { _ = unix.Close(fd) }()
		if dir.Entries, err = w.list(fd); err == nil {
			err = w.describe(fd, dir)
		}
	}
	if err != nil {
		return nil, &fs.PathError{Op: "list", Path: r.Path, Err: err}
	}
	return dir, nil
}

var direntBuffers = sync.Pool{New: func() any { return new([16 << 10]byte) }}

type walk struct {
	Options
	root    *Root
	caller  uint32
	spare   chan struct{}
	visited atomic.Int64
	failure atomic.Pointer[fs.PathError]
}

// visit returns nil when the directory has gone, or the scan has failed.
func (w *walk) visit(parent int, name, dirPath string, previous *Dir, depth int) *Dir {
	w.visited.Add(1)
	dir := &Dir{Path: dirPath}
	err := w.read(parent, name, dir, previous, depth)
	switch {
	case err == nil:
		return dir
	case errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM):
		return &Dir{Path: dirPath, Stat: dir.Stat, Unread: Foreign}
	case !Missing(err):
		w.failure.Store(&fs.PathError{Op: "list", Path: w.root.Abs(dirPath), Err: err})
	}
	return nil
}

func (w *walk) read(parent int, name string, dir, previous *Dir, depth int) (err error) {
	if dir.Stat, err = statAt(parent, name); err != nil {
		if dir.Path != "." {
			return err
		}
		// A root without the permission to search it cannot be named from within.
		if dir.Stat, err = statOpen(parent); err != nil {
			return err
		}
	}
	dir.Unread = w.unread(dir, depth)
	if dir.Unread == Locked && (w.Unlock == UnlockAll || w.Unlock == UnlockSearchable && dir.Stat.Mode&0o100 != 0) {
		dir.Unread = 0
		if err = chmodAt(parent, name, dir.Stat.Perm()|0o500); err != nil && dir.Path == "." {
			err = unix.Chmod(w.root.Path, dir.Stat.Perm()|0o500)
		}
		previous = nil
	}
	if err != nil || dir.Unread != 0 {
		return err
	}
	same := previous != nil && previous.Unread == 0 && previous.Stat == dir.Stat && previous.Stat.SettledBy(w.Previous.Began)
	if same && !w.Stat && !slices.ContainsFunc(previous.Entries, isDirectory) {
		dir.Entries = previous.Entries
		return nil
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if same {
		dir.Entries = slices.Clone(previous.Entries)
	} else if dir.Entries, err = w.list(fd); err != nil {
		return err
	}
	w.enter(fd, dir, previous, depth)
	return w.describe(fd, dir)
}

func isDirectory(entry Entry) bool { return entry.Kind == Directory }

func (w *walk) unread(dir *Dir, depth int) Unread {
	switch {
	case depth > 0 && w.Skip != nil && w.Skip(dir.Path, dir.Stat.ID):
		return Skipped
	case depth >= MaxDepth:
		return TooDeep
	case dir.Stat.Owner == w.caller && w.caller != 0 && dir.Stat.Mode&0o500 != 0o500:
		return Locked
	}
	return 0
}

func (w *walk) list(fd int) ([]Entry, error) {
	space := direntBuffers.Get().(*[16 << 10]byte)
	defer direntBuffers.Put(space)
	entries, err := list(fd, space[:])
	for i, entry := range entries {
		if entry.Kind == 0 {
			stat, _ := statAt(fd, entry.Name) // One that has gone keeps no Kind.
			entries[i].Kind = stat.Kind()
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
	return entries, err
}

// enter visits the directories in dir. A small tree is not worth a goroutine.
func (w *walk) enter(fd int, dir, previous *Dir, depth int) {
	const smallTree = 32
	var others sync.WaitGroup
	for i := range dir.Entries {
		entry := &dir.Entries[i]
		if entry.Kind != Directory {
			continue
		}
		visit := func() {
			entry.Dir = w.visit(fd, entry.Name, dir.Join(entry.Name), previous.Find(entry.Name).Dir, depth+1)
		}
		spare := w.spare
		if w.visited.Load() < smallTree {
			spare = nil
		}
		select {
		case spare <- struct{}{}:
			others.Go(func() { visit(); <-spare })
		default:
			visit()
		}
	}
	others.Wait()
}

func (w *walk) describe(fd int, dir *Dir) error {
	if !w.Stat {
		return nil
	}
	dir.Stats = make([]Stat, len(dir.Entries))
	for i, entry := range dir.Entries {
		if entry.Dir != nil {
			dir.Stats[i] = entry.Dir.Stat
		} else if stat, err := statAt(fd, entry.Name); err == nil {
			dir.Stats[i] = stat
		} else if err != nil && !Missing(err) {
			return err
		}
	}
	return nil
}
