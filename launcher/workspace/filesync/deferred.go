package filesync

import (
	"errors"
	"path"

	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/journal"
)

// deferredDirectory takes the host's place while delivery is deferred: writes go to the journal alone.
// A pass then takes the base for the host's state, and reads the real host only to describe a file that is still the same.
type deferredDirectory struct {
	journal *journal.Journal
	// host is the root, or nil if that has gone.
	host Directory
	path string
}

func (d deferredDirectory) Lookup(names ...string) ([]safefs.Stat, error) {
	if d.host != nil {
		paths := make([]string, len(names))
		for i, name := range names {
			paths[i] = path.Join(d.path, name)
		}
		if stats, err := d.host.Lookup(paths...); err == nil {
			return stats, nil
		}
	}
	return make([]safefs.Stat, len(names)), nil
}

func (d deferredDirectory) OpenDirectory(name string, _ safefs.Stat) (Directory, error) {
	return deferredDirectory{d.journal, d.host, path.Join(d.path, name)}, nil
}

func (d deferredDirectory) Apply(changes []journal.Change, verify func() error) []journal.Result {
	return d.journal.Defer(changes, verify)
}

func (deferredDirectory) Read(string, safefs.Stat, bool) (*safefs.Content, error) {
	return nil, errors.ErrUnsupported
}
func (deferredDirectory) MakeReadable(string, safefs.Stat) error { return errors.ErrUnsupported }
func (deferredDirectory) List() (*safefs.Dir, error)             { return nil, errors.ErrUnsupported }
func (deferredDirectory) RemoveAll(string) error                 { return errors.ErrUnsupported }
func (deferredDirectory) IsOpenForWriting(string) bool           { return false }
func (deferredDirectory) Watch(string) bool                      { return true }
func (deferredDirectory) Close()                                 {}
