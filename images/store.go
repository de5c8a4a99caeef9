// Package images builds, pulls and keeps the images of boxes. A stored image
// was verified and unpacked in full before it got its name, it never changes,
// and it is not removed while a run uses it.
package images

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"agentbox/images/registry"
	"agentbox/images/unpack"
	"agentbox/launcher/disk"
	"agentbox/launcher/message"
)

// Store holds unpacked images, for running them with no daemon.
type Store struct {
	// Dir is agentbox's cache folder.
	Dir      string
	Progress Progress
}

// Image is what a name stands for.
type Image struct {
	Name string `json:"name"`
	// ID is the digest of the image's configuration, which covers its files.
	ID   string `json:"id"`
	Size int64  `json:"size"`
	// From is FromRegistry or FromDocker.
	From  string    `json:"from"`
	Added time.Time `json:"added"`
	Env   []string  `json:"env,omitempty"`
}

// Details is what a box does not need to start, and so is kept apart.
type Details struct {
	Config Config
	// Owners says who could write the image's folders, by their relative paths.
	Owners map[string]unpack.Owner
}

// Where an image came from.
const (
	FromRegistry = "registry"
	FromDocker   = "docker"
)

// Source is an image that is not stored yet.
type Source interface {
	// Describe gives the ID and From.
	Describe(ctx context.Context) (Image, Config, error)
	// Fill writes the image's files. It may keep others in scratch.
	Fill(ctx context.Context, tree *unpack.Tree, scratch string) error
}

// Held is an image that stays in the store until Release.
type Held struct {
	Image
	// Root is the folder with its files.
	Root string
	lock *os.File
}

// Release lets the image be removed.
func (h *Held) Release() { _ = h.lock.Close() }

// Details reads the rest of what the image said.
func (h *Held) Details() (Details, error) {
	return disk.ReadJSON[Details](filepath.Join(h.Root, "..", detailsFile))
}

// What the folder of a stored image holds.
const (
	rootDir     = "root"
	detailsFile = "details.json"
)

// Limits are several times what the largest images in real use need.
var Limits = unpack.Limits{Bytes: 128 << 30, Entries: 5_000_000}

// path has the version of the store's format in it.
func (s Store) path(kind, key string) string {
	return filepath.Join(s.Dir, "images", "v1", kind, key)
}

func hashed(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// key is the same for every spelling of a name.
func key(name string) string {
	if full, err := registry.FullName(name); err == nil {
		name = full
	}
	return hashed(name)
}

// Has reports whether a name is stored.
func (s Store) Has(name string) bool {
	held := s.Hold(name)
	if held != nil {
		held.Release()
	}
	return held != nil
}

// Hold returns a stored image, or nil. A damaged entry counts as none, and so is replaced.
func (s Store) Hold(name string) *Held {
	image, err := disk.ReadJSON[Image](s.path("names", key(name)))
	if err != nil {
		return nil
	}
	return s.hold(image)
}

func (s Store) hold(image Image) *Held {
	folder := s.path("trees", hashed(image.ID))
	lock, err := lockFolder(folder, unix.LOCK_SH)
	if err != nil {
		return nil
	}
	return &Held{Image: image, Root: filepath.Join(folder, rootDir), lock: lock}
}

func writeJSON(path string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}

// Add stores what source has under name. Of runs that ask at the same time, one does the work.
func (s Store) Add(ctx context.Context, name string, source Source) (*Held, error) {
	asked := time.Now()
	unlock, err := s.Lock(ctx, name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if held := s.Hold(name); held != nil {
		if held.Added.After(asked) && held.Added.Before(time.Now()) {
			return held, nil
		}
		held.Release()
	}
	image, config, err := source.Describe(ctx)
	if err != nil {
		return nil, err
	}
	image.Env = config.Env
	scratch, release, err := s.newScratch()
	if err != nil {
		return nil, err
	}
	defer s.tidy()
	defer release()
	held := s.hold(image)
	if held == nil {
		if held, err = s.unpack(ctx, image, config, source, scratch); err != nil {
			return nil, err
		}
	}
	held.Size = sizeOf(held.Root)
	if err := s.Name(held, name); err != nil {
		held.Release()
		return nil, err
	}
	s.Progress.Say("stored %s (%s)", name, units.HumanSize(float64(held.Size)))
	return held, nil
}

func (s Store) unpack(ctx context.Context, image Image, config Config, source Source, scratch string) (*Held, error) {
	folder := filepath.Join(scratch, "image")
	root := filepath.Join(folder, rootDir)
	if err := errors.Join(os.MkdirAll(root, 0o755), os.Chmod(root, 0o755)); err != nil {
		return nil, err
	}
	tree, err := unpack.Open(root, Limits)
	if err != nil {
		return nil, err
	}
	defer tree.Close()
	if err := source.Fill(ctx, tree, scratch); errors.Is(err, unix.ENOSPC) {
		return nil, message.WithFix(fmt.Errorf("the disk that holds %q is full", s.Dir), "make room, with `agentbox image remove` for one")
	} else if err != nil {
		return nil, err
	}
	if err := writeJSON(filepath.Join(folder, detailsFile), Details{config, tree.Owners}); err != nil {
		return nil, err
	}
	lock, err := lockFolder(folder, unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	// A power cut must not leave empty files in an image that looks complete.
	if err := disk.SyncFilesystem(folder); err != nil {
		return nil, err
	}
	// The rename fails where another name has brought the same image meanwhile.
	err = os.Rename(folder, s.path("trees", hashed(image.ID)))
	if held := s.hold(image); held != nil {
		return held, nil
	}
	return nil, errors.Join(errors.New("cannot put the image into the store"), err)
}

// Name stores a held image under one more name.
func (s Store) Name(held *Held, name string) error {
	scratch, release, err := s.newScratch()
	if err != nil {
		return err
	}
	defer release()
	defer os.Remove(scratch)
	held.Name, held.Added = name, time.Now()
	entry := filepath.Join(scratch, "entry")
	if err := writeJSON(entry, held.Image); err != nil {
		return err
	}
	return os.Rename(entry, s.path("names", key(name)))
}

func sizeOf(root string) (size int64) {
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

// List returns the stored images, by name.
func (s Store) List() []Image {
	var list []Image
	for _, path := range s.all("names") {
		if image, err := disk.ReadJSON[Image](path); err == nil {
			list = append(list, image)
		}
	}
	slices.SortFunc(list, func(a, b Image) int { return strings.Compare(a.Name, b.Name) })
	return list
}

// Remove forgets a name, and reports whether it was known. The files go once no other name or run needs them.
func (s Store) Remove(name string) bool {
	defer s.tidy()
	return os.Remove(s.path("names", key(name))) == nil
}
