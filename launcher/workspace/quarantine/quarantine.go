// Package quarantine keeps a run's held items: the box's changes that did not
// reach the user's tree, and the user's files that had to make room. Only Discard
// deletes one, and each is durable before its other copy goes.
package quarantine

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"agentbox/launcher/disk"
	"agentbox/launcher/pkg/safefs"
)

// Item is one held change.
type Item struct {
	Number int `json:"number"`
	// Root is the workspace or a writable root, and Path is relative to it.
	Root   safefs.Path `json:"root"`
	Path   safefs.Path `json:"path"`
	Reason string      `json:"reason"`
	// Removal means that the change was to delete the file.
	Removal bool  `json:"removal,omitempty"`
	State   State `json:"state"`
	// Location is where the content is kept.
	Location safefs.Path `json:"location,omitempty"`
	// Group is the directory or the database that the item is one finding with. It is empty for an item on its own.
	Group safefs.Path `json:"group,omitempty"`
	// Conflict marks an ordinary file, which is held only because the host has another version.
	Conflict bool `json:"conflict,omitempty"`
	// Final marks a version of the box's that no later one replaces.
	Final bool `json:"final,omitempty"`
}

// State says what is to become of an Item.
type State string

// The states.
const (
	// Waiting is for `agentbox apply` to put in place.
	Waiting State = "waiting"
	Applied State = "applied"
	// Kept is not for applying: it made room for an undo or an apply, or cannot be shown and copied.
	Kept State = "kept"
)

// Store is the directory of one run's items: N.json describes the file N.
// It is safe for concurrent use, also beside another Store of the same directory.
type Store struct {
	dir string

	mutex      sync.Mutex
	root       *safefs.Root
	lastNumber int
	// latest has the newest waiting item of each path, once the directory is open.
	latest map[[2]safefs.Path]Item
	// unsynced are the files of items that the replica has too.
	unsynced  map[string]bool
	heldBytes map[int]int64
}

// New returns the Store of the run in runDir. It creates nothing.
func New(runDir string) *Store { return &Store{dir: filepath.Join(runDir, "held")} }

// open needs s.mutex.
func (s *Store) open() error {
	if s.root != nil {
		return nil
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	items, err := s.List()
	if err != nil {
		return err
	}
	dir, err := filepath.EvalSymlinks(s.dir)
	if err != nil {
		return err
	}
	s.latest, s.unsynced, s.heldBytes = map[[2]safefs.Path]Item{}, map[string]bool{}, map[int]int64{}
	for _, item := range items {
		if s.lastNumber = item.Number; item.State == Waiting {
			s.latest[[2]safefs.Path{item.Root, item.Path}] = item
		}
	}
	s.root, err = safefs.Open(dir)
	return err
}

// Close makes every item durable.
func (s *Store) Close() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.root == nil {
		return nil
	}
	_ = s.root.Close()
	s.root = nil
	const maxFileSyncs = 128
	if len(s.unsynced) > maxFileSyncs {
		return disk.SyncFilesystem(s.dir)
	}
	var paths []string
	for path := range s.unsynced {
		paths = append(paths, path)
	}
	return disk.Sync(paths...)
}

func (s *Store) contentPath(number int) string { return filepath.Join(s.dir, strconv.Itoa(number)) }

func (s *Store) descriptionPath(number int) string { return s.contentPath(number) + ".json" }

// reserveNumber needs s.mutex. The empty description keeps another Store from taking the number.
func (s *Store) reserveNumber() (int, error) {
	for {
		s.lastNumber++
		file, err := os.OpenFile(s.descriptionPath(s.lastNumber), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			return s.lastNumber, file.Close()
		} else if !errors.Is(err, os.ErrExist) {
			return 0, err
		}
	}
}

// List returns the items, oldest first.
func (s *Store) List() ([]Item, error) {
	entries, err := os.ReadDir(s.dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var items []Item
	for _, entry := range entries {
		text, described := strings.CutSuffix(entry.Name(), ".json")
		number, err := strconv.Atoi(text)
		if info, statErr := entry.Info(); !described || err != nil || statErr != nil || info.Size() == 0 {
			continue
		}
		var item Item
		if err := disk.Load(s.descriptionPath(number), &item); errors.Is(err, os.ErrNotExist) {
			continue // A live run has withdrawn it.
		} else if err != nil {
			return nil, err
		}
		// An item is described before it is moved here, and a kill can come between.
		if _, err := os.Lstat(string(item.Location)); err == nil || item.Removal {
			items = append(items, item)
		}
	}
	slices.SortFunc(items, func(a, b Item) int { return a.Number - b.Number })
	return items, nil
}

// Discard deletes an item.
func (s *Store) Discard(item Item) error {
	var err error
	if item.Location != "" {
		err = disk.RemoveTree(string(item.Location))
	}
	if err == nil {
		err = os.RemoveAll(s.descriptionPath(item.Number))
	}
	return err
}
