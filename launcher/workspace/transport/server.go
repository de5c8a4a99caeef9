package transport

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"sync"

	"agentbox/launcher/pkg/dirwatch"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/journal"
)

// Server serves the directories below one, to the Endpoints of one process.
type Server struct {
	dir     string
	watcher dirwatch.Watcher
	closed  chan struct{}

	mutex sync.Mutex
	roots map[string]*servedRoot
}

// NewServer takes an absolute path that holds no link.
func NewServer(dir string) *Server {
	return &Server{dir: dir, closed: make(chan struct{}), roots: map[string]*servedRoot{}}
}

// Close drops the watches.
func (s *Server) Close() {
	close(s.closed)
	s.watcher.Close()
}

// UploadMarker is the file in a Server's directory that names the boot in which the upload was completed.
const UploadMarker = "uploaded"

var getBootID = sync.OnceValue(func() []byte {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return id
})

// checkIntact keeps files that a power cut has emptied, or that are being deleted with their volume, from passing for the box's changes.
func (s *Server) checkIntact() error {
	bootID, err := os.ReadFile(path.Join(s.dir, UploadMarker))
	if err != nil {
		return fmt.Errorf("%w from the box's machine", filesync.ErrReplicaLost)
	} else if string(bootID) != string(getBootID()) {
		return fmt.Errorf("%w: the box's machine has restarted", filesync.ErrReplicaLost)
	}
	return nil
}

// Serve answers the one request on stream. It is called concurrently.
func (s *Server) Serve(stream io.ReadWriter) {
	out, in := encoder{bufio.NewWriterSize(stream, bufferBytes)}, &decoder{reader: bufio.NewReaderSize(stream, bufferBytes)}
	var respond func()
	var err error
	if op := operation(in.getUint(math.MaxUint8)); op == opUpload {
		respond, err = s.receiveUpload(in, out)
	} else if respond, err = s.serveRoot(op, in, out); op != opRead {
		err = cmp.Or(s.checkIntact(), err) // after the operation, whose result then is of an intact copy
	}
	if out.putStatus(cmp.Or(in.err, err)) && respond != nil {
		respond()
	}
	_ = out.Flush()
	_, _ = io.Copy(io.Discard, stream) // A client that is still sending reads no response until it has finished.
}

// serveRoot carries out a request, and returns the function that sends the result.
func (s *Server) serveRoot(op operation, in *decoder, out encoder) (respond func(), err error) {
	name := in.getPath()
	if in.err != nil {
		return nil, in.err
	}
	root := s.getRoot(name)
	switch op {
	case opWait:
		select {
		case <-root.pending:
		case <-s.closed:
		}
		return nil, nil
	case opDrain:
		return func() { root.sendEvents(out) }, nil
	case opListTree:
		return serveListTree(root.Path, out)
	case opInspectGit:
		state, err := inspectGit(root.Path)
		return func() { out.putGitState(state) }, err
	}
	dir, err := root.openDirectory(in)
	if err != nil {
		return nil, err
	} else if op == opRead {
		return serveRead(dir, in, out), nil
	}
	defer dir.Close()
	switch op {
	case opWatch:
		return nil, nil
	case opList:
		listing, err := dir.List()
		return func() { out.putListing(listing) }, err
	case opLookup:
		var names []string
		for count := in.getCount(math.MaxInt32); count > 0 && in.err == nil; count-- {
			names = append(names, in.getPath())
		}
		stats, err := dir.Lookup(names...)
		return func() { out.putStats(stats) }, err
	case opIsOpenForWriting:
		open := dir.IsOpenForWriting(in.getPath())
		return func() { out.putBool(open) }, nil
	case opApply:
		return s.serveApply(dir, in, out)
	}
	if name = in.getName(); in.err == nil && op == opMakeReadable {
		return nil, dir.MakeReadable(name, in.getStat())
	} else if in.err == nil && op == opRemoveAll {
		return nil, dir.RemoveAll(name)
	}
	return nil, fmt.Errorf("unknown operation %d", op)
}

func (e encoder) putStats(stats []safefs.Stat) {
	for _, stat := range stats {
		e.putStat(stat)
	}
}

// serveRead closes dir.
func serveRead(dir filesync.Directory, in *decoder, out encoder) (respond func()) {
	files := make([]fileVersion, in.getCount(maxReadFiles))
	allowGrowth := make([]bool, len(files))
	for i := range files {
		files[i], allowGrowth[i] = fileVersion{in.getName(), in.getStat()}, in.getBool()
	}
	if in.err != nil {
		dir.Close()
		return nil
	}
	return func() {
		defer dir.Close()
		for i, file := range files {
			if content, err := dir.Read(file.name, file.stat, allowGrowth[i]); out.putStatus(err) {
				err = out.putContent(content)
				if content.Close(); err == nil && isLarge(file.stat) {
					content, err = dir.Read(file.name, file.stat, allowGrowth[i]) // It may have changed while it was sent.
					content.Close()
				}
				out.putStatus(err)
			}
		}
	}
}

func (s *Server) serveApply(dir filesync.Directory, in *decoder, out encoder) (respond func(), err error) {
	var changes []journal.Change
	for count := in.getCount(math.MaxInt32); count > 0 && in.err == nil; count-- {
		change := journal.Change{Path: in.getName(), Before: in.getStat(), InPlace: in.getBool()}
		if in.getBool() {
			change.After = in.getContent(in.getStat(), s.dir, nil)
			defer change.After.Close()
		}
		changes = append(changes, change)
	}
	var verify func() error
	if in.getBool() { // The client has verified. This makes the changes all or none.
		verify = func() error { return nil }
	}
	if err := in.getStatus(); err != nil {
		return nil, err
	}
	results := dir.Apply(changes, verify)
	return func() {
		for _, result := range results {
			if out.putStatus(result.Err) {
				out.putStat(result.Stat)
			}
		}
	}, nil
}
