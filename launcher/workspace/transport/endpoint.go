package transport

import (
	"bufio"
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"agentbox/launcher/pkg/dirwatch"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
)

// Dial opens a stream to a Server's Serve.
type Dial func() (io.ReadWriteCloser, error)

// call makes one request. receive is called if the Server accepts it.
func (dial Dial) call(op operation, send func(encoder), receive func(*decoder) error) error {
	stream, err := dial()
	if err != nil {
		return &Error{text: "cannot reach the box's machine: " + err.Error()}
	}
	defer stream.Close()
	out, in := encoder{bufio.NewWriterSize(stream, bufferBytes)}, &decoder{reader: bufio.NewReaderSize(stream, bufferBytes)}
	out.putUint(uint64(op))
	send(out)
	_ = out.Flush() // A failure shows in the response.
	if err = in.getStatus(); err == nil && receive != nil {
		err = receive(in)
	}
	if in.err != nil {
		return in.err
	}
	return err
}

// Limits bound what an Endpoint accepts in one pass, which begins with Drain.
type Limits struct {
	// EntryCount and PathBytes are of all listings together.
	EntryCount, PathBytes int64
	// FileBytes is of one file and TotalBytes of all large ones, both without holes.
	FileBytes, TotalBytes int64
}

// maxEventBytes bounds the paths of the events between two passes. More count as lost, which causes a scan.
const maxEventBytes = 1 << 20

// Endpoint is a filesync.Endpoint for a directory of a Server.
type Endpoint struct {
	Dial Dial
	// Root is relative to the Server's directory.
	Root string
	// SpoolDir is a local directory for large files in transit.
	SpoolDir string
	Limits   Limits

	entryCount, pathBytes, totalBytes atomic.Int64
	// listings maps a listingKey to a *safefs.Dir.
	listings sync.Map
	// unwatched is set once the Server has failed to add a watch.
	unwatched atomic.Bool

	// eventMutex is held while events are requested and delivered, so that Drain overtakes none.
	eventMutex sync.Mutex
	eventBytes int
	notify     func(dirwatch.Event)
}

// Open implements filesync.Endpoint.
func (e *Endpoint) Open() (filesync.Directory, error) {
	root := &directory{endpoint: e, path: "."}
	stats, err := root.Lookup(".")
	if err != nil {
		return nil, err
	}
	root.stat = stats[0]
	return root, nil
}

// Subscribe implements filesync.Endpoint. Between two calls of Drain, events arrive only while ForwardEvents runs.
func (e *Endpoint) Subscribe(notify func(dirwatch.Event)) { e.notify = notify }

// Drain implements filesync.Endpoint.
func (e *Endpoint) Drain() (time.Time, error) {
	e.resetUsage()
	e.eventMutex.Lock()
	defer e.eventMutex.Unlock()
	defer func() { e.eventBytes = 0 }()
	return e.receiveEvents()
}

// ForwardEvents delivers events as they occur. It returns when a request fails, or with the first event after ctx has ended.
func (e *Endpoint) ForwardEvents(ctx context.Context) {
	for e.Dial.call(opWait, e.putRoot, nil) == nil && ctx.Err() == nil {
		e.eventMutex.Lock()
		_, err := e.receiveEvents()
		if e.eventMutex.Unlock(); err != nil {
			return
		}
		time.Sleep(10 * time.Millisecond) // Events of a bulk change then share a request.
	}
}

func (e *Endpoint) putRoot(out encoder) { out.putString(e.Root) }

func (e *Endpoint) receiveEvents() (now time.Time, err error) {
	err = e.Dial.call(opDrain, e.putRoot, func(in *decoder) error {
		now = time.Unix(0, in.getInt())
		lost, unwatched := in.getBool(), in.getBool()
		if unwatched && !e.unwatched.Swap(true) {
			lost = true // The scan then learns from Watch that it has to poll.
		}
		for range in.getCount(maxQueuedEvents) {
			event := dirwatch.Event{Dir: in.getPath(), Name: in.getName(), IsDirectory: in.getBool(), Removed: in.getBool()}
			if in.err != nil {
				break
			} else if e.eventBytes += len(event.Dir) + len(event.Name); e.eventBytes > maxEventBytes {
				lost = true
			} else {
				e.notify(event)
			}
		}
		if lost || in.err != nil {
			e.notify(dirwatch.Event{Lost: true})
		}
		return nil
	})
	return now, err
}

func (e *Endpoint) resetUsage() {
	e.entryCount.Store(0)
	e.pathBytes.Store(0)
	e.totalBytes.Store(0)
}

func (e *Endpoint) reserveEntry(pathBytes int) error {
	if e.entryCount.Add(1) > e.Limits.EntryCount || e.pathBytes.Add(int64(pathBytes)) > e.Limits.PathBytes {
		return newError("%w of %d files, with %d MiB for their names", filesync.ErrGrowthLimit, e.Limits.EntryCount, e.Limits.PathBytes>>20)
	}
	return nil
}

// reserveFile returns the reserve function for the download of one large file, or refuses that.
func (e *Endpoint) reserveFile(path string, stat safefs.Stat) (func(byteCount int64) error, error) {
	tooLarge := newError("%q is larger than %d GiB", path, e.Limits.FileBytes>>30)
	if min(stat.Size, stat.AllocatedBytes()) > e.Limits.FileBytes {
		return nil, tooLarge
	}
	var fileBytes int64
	return func(byteCount int64) error {
		if fileBytes += byteCount; fileBytes > e.Limits.FileBytes {
			return tooLarge
		} else if e.totalBytes.Add(byteCount) > e.Limits.TotalBytes {
			return newError("%w of %d GiB", filesync.ErrGrowthLimit, e.Limits.TotalBytes>>30)
		}
		return nil
	}, nil
}
