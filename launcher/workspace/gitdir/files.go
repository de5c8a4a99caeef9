package gitdir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Limits on what is read into memory, far above real use.
const (
	maxLineBytes  = 8 << 10
	maxTextBytes  = 16 << 20
	maxRefsBytes  = 256 << 20
	maxIndexBytes = 1 << 30
)

// files is a folder to read from: an *os.Root for what a box wrote, or hostFiles.
type files interface {
	OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error)
}

// hostFiles is a folder whose subfolders no box can replace.
type hostFiles string

func (dir hostFiles) OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(string(dir)+"/"+name, flag|syscall.O_NOFOLLOW, perm)
}

// openRegular never blocks on a FIFO.
func openRegular(dir files, name string) (*os.File, fs.FileInfo, error) {
	file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", name)
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func readFile(dir files, name string, limit int64) ([]byte, error) {
	data, _, err := readFileInfo(dir, name, limit)
	return data, err
}

func readFileInfo(dir files, name string, limit int64) ([]byte, fs.FileInfo, error) {
	file, info, err := openRegular(dir, name)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	if info.Size() > limit {
		return nil, nil, fmt.Errorf("%s is larger than %d bytes", name, limit)
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return data, info, err
}

func openDir(dir files, name string) (*os.File, error) {
	return dir.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
}

// names lists a folder. One that cannot be read is empty.
func names(dir files, name string) []string {
	file, err := openDir(dir, name)
	if err != nil {
		return nil
	}
	defer file.Close()
	list, _ := file.Readdirnames(maxLooseRefs)
	return list
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// writeNew creates a file, and its folders if they are missing.
func writeNew(path string, data []byte) error {
	err := os.WriteFile(path, data, 0o666)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(path), 0o777); err == nil {
			err = os.WriteFile(path, data, 0o666)
		}
	}
	return err
}

// spool opens a file without a name.
func spool(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "agentbox-spool-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
