package quarantine

import (
	"errors"
	"strconv"

	"agentbox/launcher/disk"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
)

// Root is the part of a Store for one root.
type Root struct {
	store         *Store
	host, replica string
}

var _ filesync.Quarantine = Root{}

// ForRoot takes changes that belong in the directory host, from its replica in the directory replica.
func (s *Store) ForRoot(host, replica string) Root { return Root{s, host, replica} }

func (r Root) newItem(held filesync.Held) Item {
	item := Item{Root: safefs.Path(r.host), Path: safefs.Path(held.Path), Reason: held.Reason, State: Waiting, Conflict: !held.Protected, Final: held.Final}
	if held.Group != held.Path {
		item.Group = safefs.Path(held.Group)
	}
	return item
}

// Hold implements filesync.Quarantine.
func (r Root) Hold(held filesync.Held, content *safefs.Content) (err error) {
	s := r.store
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err := s.open(); err != nil {
		return err
	}
	item := r.newItem(held)
	key := [2]safefs.Path{item.Root, item.Path}
	if earlier, found := s.latest[key]; found && (!earlier.Final || s.hasContent(earlier, content)) {
		item.Number, item.Final = earlier.Number, item.Final || earlier.Final
	} else if item.Number, err = s.reserveNumber(); err != nil {
		return err
	}
	if item.Removal = content == nil; !item.Removal {
		item.Location = safefs.Path(s.contentPath(item.Number))
		if err := s.writeContent(item.Number, content); err != nil {
			return err
		}
	}
	if err := disk.Save(s.descriptionPath(item.Number), item); err != nil {
		return err
	}
	if s.latest[key] = item; item.Removal {
		_ = s.root.Remove(strconv.Itoa(item.Number)) // an earlier version, if there is one
		delete(s.heldBytes, item.Number)
	}
	if item.Final && !item.Removal {
		return disk.Sync(s.contentPath(item.Number), s.descriptionPath(item.Number))
	}
	s.unsynced[s.contentPath(item.Number)], s.unsynced[s.descriptionPath(item.Number)] = true, true
	return nil
}

func (s *Store) writeContent(number int, content *safefs.Content) error {
	name := strconv.Itoa(number)
	_ = s.root.Remove(name + ".new") // left by a killed process
	stat, err := s.root.Create(name+".new", content)
	if err != nil {
		return err
	}
	s.heldBytes[number] = stat.AllocatedBytes()
	return s.root.Move(name+".new", s.root, name)
}

func (s *Store) hasContent(item Item, content *safefs.Content) bool {
	if item.Removal || content == nil {
		return item.Removal && content == nil
	}
	stored, err := Read(item)
	if err != nil {
		return false
	}
	defer stored.Close()
	return stored.Stat.Perm() == content.Stat.Perm() && stored.SameData(content)
}

// Read opens an item's content. It is nil for a removal.
func Read(item Item) (*safefs.Content, error) {
	if item.Removal {
		return nil, nil
	}
	return safefs.ReadContentAt(string(item.Location))
}

// Withdraw implements filesync.Quarantine.
func (r Root) Withdraw(name string) error {
	s := r.store
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err := s.open(); err != nil {
		return err
	}
	key := [2]safefs.Path{safefs.Path(r.host), safefs.Path(name)}
	item, found := s.latest[key]
	if !found || item.Final {
		return nil
	}
	delete(s.latest, key)
	delete(s.heldBytes, item.Number)
	return s.Discard(item)
}

// Evict implements filesync.Quarantine.
func (r Root) Evict(held filesync.Held) error {
	replica, err := safefs.Open(r.replica)
	if err != nil {
		return err
	}
	defer replica.Close()
	item := r.newItem(held)
	item.State = Kept
	return r.store.add(item, func(name string) error {
		return errors.Join(replica.Move(held.Path, r.store.root, name), disk.SyncDir(r.store.dir))
	})
}

// add describes a new item, and has store put its content at a name in the Store's directory.
func (s *Store) add(item Item, store func(name string) error) (err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err := s.open(); err != nil {
		return err
	}
	if item.Number, err = s.reserveNumber(); err != nil {
		return err
	}
	item.Location = safefs.Path(s.contentPath(item.Number))
	if err := disk.SaveDurably(s.descriptionPath(item.Number), item); err != nil {
		return err
	}
	return store(strconv.Itoa(item.Number))
}

// HeldBytes is the disk space of what this Store has held.
func (s *Store) HeldBytes() (total int64) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, bytes := range s.heldBytes {
		total += bytes
	}
	return total
}

// WaitingPaths lists the paths below the root whose item a later verdict could withdraw.
func (r Root) WaitingPaths() (paths []string) {
	r.store.mutex.Lock()
	defer r.store.mutex.Unlock()
	for _, item := range r.store.latest {
		if string(item.Root) == r.host && !item.Final {
			paths = append(paths, string(item.Path))
		}
	}
	return paths
}
