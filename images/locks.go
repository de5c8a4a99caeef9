package images

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"agentbox/launcher/disk"
	"agentbox/launcher/message"
)

// Lock waits until no other process builds, pulls or stores name.
func (s Store) Lock(ctx context.Context, name string) (unlock func(), err error) {
	for _, kind := range []string{"locks", "names", "trees", "scratch"} {
		if err := os.MkdirAll(s.path(kind, ""), 0o700); err != nil {
			return nil, message.WithFix(fmt.Errorf("cannot keep images: %w", err), "make that folder writable, or set XDG_CACHE_HOME")
		}
	}
	file, err := os.OpenFile(s.path("locks", key(name)), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() }
	fd := int(file.Fd())
	if unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == nil {
		return unlock, nil
	}
	s.Progress.Say("waiting for another run that is getting %s", name)
	locked := make(chan error, 1)
	go func() { locked <- unix.Flock(fd, unix.LOCK_EX) }()
	select {
	case err = <-locked:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// lockFolder fails if the folder was moved away before the lock was had.
func lockFolder(path string, how int) (*os.File, error) {
	folder, err := disk.Lock(path, how)
	if err != nil {
		return nil, err
	}
	locked, _ := folder.Stat()
	if now, err := os.Stat(path); err != nil || !os.SameFile(locked, now) {
		return nil, errors.Join(fmt.Errorf("cannot lock %q", path), err, folder.Close())
	}
	return folder, nil
}

// newScratch makes a folder for work in progress, which tidy removes once it is released or its maker has died.
func (s Store) newScratch() (path string, release func(), err error) {
	s.tidy()
	for range 10 { // another process's tidy can get to it before the lock does
		if path, err = os.MkdirTemp(s.path("scratch", ""), ""); err != nil {
			break
		}
		var lock *os.File
		if lock, err = lockFolder(path, unix.LOCK_EX); err == nil {
			// A child between fork and exec shares the descriptor, so closing it alone could leave the lock held.
			return path, func() { _, _ = unix.Flock(int(lock.Fd()), unix.LOCK_UN), lock.Close() }, nil
		}
	}
	return "", nil, err
}

// tidy removes the trees that no name and no run needs, and abandoned work.
func (s Store) tidy() {
	for _, tree := range s.all("trees") {
		names := func(image Image) bool { return hashed(image.ID) == filepath.Base(tree) }
		ifUnused(tree, func() {
			if !slices.ContainsFunc(s.List(), names) { // moved first, so that no run finds half a tree
				_ = os.Rename(tree, s.path("scratch", filepath.Base(tree)))
			}
		})
	}
	for _, scratch := range s.all("scratch") {
		ifUnused(scratch, func() { _ = os.RemoveAll(scratch) })
	}
}

func ifUnused(folder string, do func()) {
	if lock, err := lockFolder(folder, unix.LOCK_EX|unix.LOCK_NB); err == nil {
		defer lock.Close()
		do()
	}
}

func (s Store) all(kind string) []string {
	entries, _ := os.ReadDir(s.path(kind, ""))
	paths := make([]string, len(entries))
	for i, entry := range entries {
		paths[i] = s.path(kind, entry.Name())
	}
	return paths
}
