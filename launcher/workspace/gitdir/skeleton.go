package gitdir

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// skeleton is the small files of a git directory, by name.
type skeleton map[string][]byte

// skeletonDirs are in the order of a walk.
func skeletonDirs() []string {
	return []string{"", "/hooks", "/info", "/objects", "/objects/info", "/refs"}
}

// write makes dir, from the empty folders at spare if recycle has left some.
func (s skeleton) write(dir, spare string) error {
	if syscall.Rename(spare, dir) != nil {
		for _, folder := range skeletonDirs() {
			if err := os.MkdirAll(dir+folder, 0o777); err != nil {
				return err
			}
		}
	}
	return s.writeFiles(dir)
}

func (s skeleton) writeFiles(dir string) error {
	for name, data := range s {
		if err := writeNew(filepath.Join(dir, name), data); err != nil {
			return err
		}
	}
	return nil
}

// recycle empties dir and moves it to spare, if it has just the skeleton's
// folders. Removing a folder can wait for the disk, which costs more than all
// else that git adds to a run.
func recycle(dir, spare string) bool {
	var found []string
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if !entry.IsDir() {
			return syscall.Unlink(path)
		}
		found = append(found, path[len(dir):])
		if info, err := entry.Info(); err != nil || info.Mode()&0o700 != 0o700 || len(found) > len(skeletonDirs()) {
			return fs.ErrInvalid
		}
		return nil
	})
	return err == nil && slices.Equal(found, skeletonDirs()) && syscall.Rename(dir, spare) == nil
}
