// Package safefs reads and changes a directory that a box can write to. No call
// follows a symbolic link, leaves the directory or blocks on a FIFO, whatever the
// box does at the same moment.
package safefs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// Root is an open directory. The names given to its methods are clean, relative
// paths; "." is the directory itself.
type Root struct {
	Path string
	fd   int
}

// Open opens the directory at an absolute path that has no symbolic link in it.
func Open(dir string) (*Root, error) {
	fd, err := descend(unix.AT_FDCWD, "/", dir, false)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	return &Root{Path: dir, fd: fd}, nil
}

// Sub opens a directory in r.
func (r *Root) Sub(dir string) (*Root, error) {
	start, rest, _ := strings.Cut(dir, "/")
	fd, err := -1, error(unix.EINVAL)
	if start != ".." {
		fd, err = descend(r.fd, start, rest, false)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: r.Abs(dir), Err: err}
	}
	return &Root{Path: r.Abs(dir), fd: fd}, nil
}

// Close releases the directory.
func (r *Root) Close() error { return unix.Close(r.fd) }

// Descriptor is valid until Close, and may be open only for path resolution.
func (r *Root) Descriptor() int { return r.fd }

// Abs is the whole path of name.
func (r *Root) Abs(name string) string { return path.Join(r.Path, name) }

// Missing reports whether err says that there is nothing at a name, which
// includes that a file or a link stands where one of its directories should.
func Missing(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// descend opens start, then each part of dir in turn.
func descend(from int, start, dir string, create bool) (int, error) {
	const flags = searchOnly | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Openat(from, start, flags, 0)
	for part := range strings.SplitSeq(dir, "/") {
		if err != nil {
			break
		}
		if part == "" || part == "." {
			continue
		}
		parent := fd
		if part == ".." {
			err = unix.EINVAL
		} else if fd, err = unix.Openat(parent, part, flags, 0); create && errors.Is(err, unix.ENOENT) {
			if err = withWriteAccess(parent, func() error { return unix.Mkdirat(parent, part, 0o777) }); err == nil || errors.Is(err, unix.EEXIST) {
				fd, err = unix.Openat(parent, part, flags, 0)
			}
		}
		_ = unix.Close(parent)
	}
	return fd, err
}

// at calls do with the directory that holds name, and the last part of name.
func (r *Root) at(op, name string, create bool, do func(dir int, base string) error) error {
	parent, base := path.Split(name)
	dir, err := r.fd, error(nil)
	if base == ".." {
		err = unix.EINVAL
	} else if parent != "" {
		if dir, err = descend(r.fd, ".", parent, create); err == nil {
			defer func() { _ = unix.Close(dir) }()
		}
	}
	if err == nil {
		err = do(dir, base)
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: r.Abs(name), Err: err}
	}
	return nil
}

// Stat describes name itself, also when it is a link.
func (r *Root) Stat(name string) (stat Stat, err error) {
	err = r.at("stat", name, false, func(dir int, base string) error {
		found, err := statAt(dir, base)
		if err == nil {
			stat = found
		}
		return err
	})
	return stat, err
}

// Readlink returns what the link at name says.
func (r *Root) Readlink(name string) (target string, err error) {
	err = r.at("readlink", name, false, func(dir int, base string) error {
		buffer := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(dir, base, buffer)
		target = string(buffer[:max(n, 0)])
		return err
	})
	return target, err
}

// Errors of reading a file.
var (
	ErrNotRegular = errors.New("not a regular file")
	ErrTooLarge   = errors.New("the file is too large")
)

const readFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC

// OpenFile opens a regular file for reading.
func (r *Root) OpenFile(name string) (file *os.File, stat Stat, err error) {
	err = r.at("open", name, false, func(dir int, base string) error {
		fd, err := unix.Openat(dir, base, readFlags, 0)
		if err != nil {
			return err
		}
		if stat, err = statOpen(fd); err == nil && stat.Kind() != File {
			err = ErrNotRegular
		}
		if err != nil {
			_ = unix.Close(fd)
			return err
		}
		file = os.NewFile(uintptr(fd), r.Abs(name))
		return nil
	})
	return file, stat, err
}

// ReadFile reads a regular file of at most limit bytes.
func (r *Root) ReadFile(name string, limit int64) ([]byte, error) {
	file, stat, err := r.OpenFile(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if stat.Size > limit {
		return nil, &fs.PathError{Op: "read", Path: r.Abs(name), Err: ErrTooLarge}
	}
	return io.ReadAll(io.LimitReader(file, limit+1))
}
