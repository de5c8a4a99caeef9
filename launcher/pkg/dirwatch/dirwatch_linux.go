package dirwatch

import (
	"encoding/binary"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const eventMask = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE | unix.IN_EXCL_UNLINK | unix.IN_ONLYDIR

// readInterval lets the kernel coalesce a burst of writes.
const readInterval = 10 * time.Millisecond

// Watcher is one inotify instance, which its first Add creates. The zero value is ready, and safe for concurrent use.
type Watcher struct {
	mutex      sync.Mutex
	started    bool
	fd         int
	file       *os.File
	buffer     []byte
	watches    map[int][]watch
	listeners  []*Listener
	maxWatches int
}

type watch struct {
	listener *Listener
	dir      string
}

func (w *Watcher) start() {
	w.started = true
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return
	}
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	userLimit, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	// The user's editor and the box's own watchers draw on the same limit.
	w.maxWatches = max(userLimit, 8192) / 4
	w.fd, w.file, w.buffer, w.watches = fd, os.NewFile(uintptr(fd), "inotify"), make([]byte, 64<<10), map[int][]watch{}
	conn, _ := w.file.SyscallConn() // It fails only for a nil file.
	go func() {
		for conn.Read(func(uintptr) bool { return w.readEvents() }) == nil {
			time.Sleep(readInterval)
		}
	}()
}

// Add watches the directory that fd has open, under the name dir, and reports whether it could.
// Adding a directory again changes its name.
func (w *Watcher) Add(listener *Listener, fd int, dir string) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if !w.started {
		w.start()
	}
	if w.file == nil {
		return false
	}
	id, err := unix.InotifyAddWatch(w.fd, "/proc/self/fd/"+strconv.Itoa(fd), eventMask)
	if err != nil {
		return false
	}
	watches := w.watches[id]
	if i := slices.IndexFunc(watches, func(known watch) bool { return known.listener == listener }); i >= 0 {
		watches[i].dir = dir
		return true
	}
	if listener.watchCount >= w.maxWatches && len(watches) == 0 {
		_, _ = unix.InotifyRmWatch(w.fd, uint32(id))
		return false
	}
	if !slices.Contains(w.listeners, listener) {
		w.listeners = append(w.listeners, listener)
	}
	listener.watchCount++
	w.watches[id] = append(watches, watch{listener, dir})
	return true
}

// Drain returns once every event from before the call has been delivered.
func (w *Watcher) Drain() { w.readEvents() }

// readEvents reports whether there were any.
func (w *Watcher) readEvents() (found bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	const maxReads = 1024 // more than a full queue, so that only an endless burst is cut short
	for i := 0; i < maxReads && w.file != nil; i++ {
		size, _ := unix.Read(w.fd, w.buffer)
		if size <= 0 {
			break
		}
		found = true
		w.dispatch(w.buffer[:size])
	}
	return found
}

func (w *Watcher) dispatch(events []byte) {
	const maskOffset, lengthOffset = 4, 12 // struct inotify_event
	for len(events) > 0 {
		id, mask := int(int32(binary.NativeEndian.Uint32(events))), binary.NativeEndian.Uint32(events[maskOffset:])
		end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[lengthOffset:]))
		name := unix.ByteSliceToString(events[unix.SizeofInotifyEvent:end])
		events = events[end:]
		switch {
		case mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) != 0:
			for _, listener := range w.listeners {
				listener.Notify(Event{Lost: true})
			}
		case mask&unix.IN_IGNORED != 0:
			for _, removed := range w.watches[id] {
				removed.listener.watchCount--
			}
			delete(w.watches, id)
		case name != "":
			for _, target := range w.watches[id] {
				target.listener.Notify(Event{Dir: target.dir, Name: name, IsDirectory: mask&unix.IN_ISDIR != 0, Removed: mask&unix.IN_DELETE != 0})
			}
		}
	}
}

// Close does not wait for the kernel, which takes milliseconds to drop the watches.
func (w *Watcher) Close() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.started = true; w.file != nil {
		go w.file.Close()
		w.file = nil
	}
}
