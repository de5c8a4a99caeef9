package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// SaveDurably is Save by ReplaceDurably.
func SaveDurably[Content any](path string, content Content) error {
	text, err := encode(content)
	if err != nil {
		return err
	}
	return ReplaceDurably(path, text, 0o600)
}

// ReplaceDurably is Replace for data that cannot be recreated. A power cut leaves the
// old content or the new, and once it has returned, the new.
func ReplaceDurably(path string, content []byte, perm fs.FileMode) error {
	if err := os.WriteFile(path+".new", content, perm); err != nil {
		return err
	}
	if err := syncPath(path+".new", 0); err != nil {
		return err
	}
	if err := os.Rename(path+".new", path); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// Sync makes the content and the names of files durable. For a symbolic link or a
// path that does not exist, only its directory is synced.
func Sync(paths ...string) error {
	var files errgroup.Group // concurrent calls share a journal commit
	dirs := make([]string, len(paths))
	for i, path := range paths {
		dirs[i] = filepath.Dir(path)
		files.Go(func() error {
			if err := syncPath(path, unix.O_NOFOLLOW); !errors.Is(err, unix.ELOOP) && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		})
	}
	if err := files.Wait(); err != nil {
		return err
	}
	return SyncDir(dirs...)
}

// SyncDir makes the entries of each directory durable, and those of each ancestor that
// the caller can write to, since the directory may be new itself.
func SyncDir(dirs ...string) error {
	var group errgroup.Group
	started := map[string]bool{}
	for _, dir := range dirs {
		for !started[dir] {
			started[dir] = true
			path := dir
			group.Go(func() error {
				// Some network and FUSE file systems cannot sync a directory.
				if err := syncPath(path, unix.O_DIRECTORY); !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
					return err
				}
				return nil
			})
			if parent := filepath.Dir(dir); unix.Access(parent, unix.R_OK|unix.W_OK) == nil {
				dir = parent
			}
		}
	}
	return group.Wait()
}

func syncPath(path string, flags int) error {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|flags, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}
