package transport

import (
	"path"
	"sync"

	"agentbox/launcher/pkg/dirwatch"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
)

// maxQueuedEvents bounds the distinct events that wait for a Drain. More count as lost.
const maxQueuedEvents = 20_000

// servedRoot is the Server's side of one Endpoint.
type servedRoot struct {
	filesync.Local
	// pending has a value after each event.
	pending chan struct{}

	mutex           sync.Mutex
	events          map[dirwatch.Event]bool
	lost, unwatched bool
}

func (s *Server) getRoot(name string) *servedRoot {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	root := s.roots[name]
	if root == nil {
		root = &servedRoot{pending: make(chan struct{}, 1), events: map[dirwatch.Event]bool{}}
		root.Path, root.Watcher, root.Unlock = path.Join(s.dir, name), &s.watcher, true
		root.Subscribe(root.queueEvent)
		s.roots[name] = root
	}
	return root
}

func (r *servedRoot) update(change func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	change()
	select {
	case r.pending <- struct{}{}:
	default:
	}
}

func (r *servedRoot) queueEvent(event dirwatch.Event) {
	r.update(func() {
		if event.Lost || len(r.events) == maxQueuedEvents {
			r.lost = true
		} else {
			r.events[event] = true
		}
	})
}

func (r *servedRoot) sendEvents(out encoder) {
	now, _ := r.Drain() // It does not fail for a local directory.
	r.mutex.Lock()
	events, lost, unwatched := r.events, r.lost, r.unwatched
	r.events, r.lost = map[dirwatch.Event]bool{}, false
	r.mutex.Unlock()
	out.putInt(now.UnixNano())
	out.putBool(lost)
	out.putBool(unwatched)
	out.putCount(len(events))
	for event := range events {
		out.putString(event.Dir)
		out.putString(event.Name)
		out.putBool(event.IsDirectory)
		out.putBool(event.Removed)
	}
}

// openDirectory opens the directory that a request names, and watches it if that is asked for.
func (r *servedRoot) openDirectory(in *decoder) (filesync.Directory, error) {
	name, expected, watch := in.getPath(), in.getStat(), in.getBool()
	if in.err != nil {
		return nil, in.err
	}
	root, err := r.Open()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	dir, err := root.OpenDirectory(name, expected)
	if err != nil {
		return nil, err
	}
	stats, err := dir.Lookup(".")
	if err == nil && expected.Kind() != 0 && stats[0].ID != expected.ID {
		err = safefs.ErrChanged
	}
	if err != nil {
		dir.Close()
		return nil, err
	}
	if watch && !dir.Watch(name) {
		r.update(func() { r.unwatched = true })
	}
	return dir, nil
}
