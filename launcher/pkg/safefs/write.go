package safefs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// withWriteAccess runs change, and once more with the directory made writable if
// it was refused: a box cannot keep a file in place by locking its directory.
func withWriteAccess(dir int, change func() error) error {
	err := change()
	if !errors.Is(err, unix.EACCES) {
		return err
	}
	stat, statErr := statOpen(dir)
	if statErr != nil || chmodAt(dir, ".", stat.Perm()|0o700) != nil {
		return err
	}
	return errors.Join(change(), chmodAt(dir, ".", stat.Perm()))
}

// change is at for calls that write to the directory.
func (r *Root) change(op, name string, create bool, do func(dir int, base string) error) error {
	return r.at(op, name, create, func(dir int, base string) error {
		return withWriteAccess(dir, func() error { return do(dir, base) })
	})
}

// replace makes something under a passing name and renames it to name, so that
// name is never half written. The passing name is the same each time, so a
// second attempt clears up after a first that was killed.
func (r *Root) replace(name string, make func(dir int, passing string) error) error {
	return r.change("write", name, true, func(dir int, base string) error {
		sum := sha256.Sum256([]byte(base))
		passing := fmt.Sprintf(".agentbox-%x", sum[:8])
		err := make(dir, passing)
		if errors.Is(err, unix.EEXIST) {
			if err = unix.Unlinkat(dir, passing, 0); err == nil {
				err = make(dir, passing)
			}
		}
		if err == nil {
			err = unix.Renameat(dir, passing, dir, base)
		}
		if err != nil {
			_ = unix.Unlinkat(dir, passing, 0)
		}
		return err
	})
}

// WriteFile puts a file at name in one step, and makes the directories above it.
func (r *Root) WriteFile(name string, perm uint32, content io.Reader) error {
	return r.replace(name, func(dir int, passing string) error {
		fd, err := unix.Openat(dir, passing, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), r.Abs(name))
		_, err = io.Copy(file, content)
		return errors.Join(err, unix.Fchmod(fd, perm), file.Close())
	})
}

// Symlink puts a link at name in one step, and makes the directories above it.
func (r *Root) Symlink(name, target string) error {
	return r.replace(name, func(dir int, passing string) error { return unix.Symlinkat(target, dir, passing) })
}

// MkdirWithPerm makes one directory. It fails with fs.ErrExist if name is taken.
func (r *Root) MkdirWithPerm(name string, perm uint32) error {
	return r.change("mkdir", name, false, func(dir int, base string) error { return unix.Mkdirat(dir, base, perm) })
}

// RemoveAll removes name and everything below it, whatever the permissions.
func (r *Root) RemoveAll(name string) error {
	stat, err := r.Stat(name)
	if Missing(err) {
		return nil
	} else if stat.Kind() != Directory {
		return r.Remove(name)
	}
	if stat.Perm()&0o700 != 0o700 {
		_ = r.Chmod(name, stat.Perm()|0o700) // A failure shows in the next call.
	}
	dir, err := r.Sub(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	dir.Path = r.Path // Error messages stay short in a tree that is thousands of levels deep.
	listing, err := dir.List()
	for i := 0; err == nil && i < len(listing.Entries); i++ {
		err = dir.RemoveAll(listing.Entries[i].Name)
	}
	if err != nil {
		return err
	}
	return r.RemoveDir(name)
}

// Link makes newName in the directory to a hard link to name.
func (r *Root) Link(name string, to *Root, newName string) error {
	return r.at("link", name, false, func(dir int, base string) error {
		return to.change("link", newName, false, func(newDir int, newBase string) error { return unix.Linkat(dir, base, newDir, newBase, 0) })
	})
}

// Sync flushes the file or directory at name to its disk. A link is part of its directory.
func (r *Root) Sync(name string) error {
	return r.at("sync", name, false, func(dir int, base string) error {
		fd, err := unix.Openat(dir, base, readFlags, 0)
		if errors.Is(err, unix.ELOOP) {
			return nil
		} else if err != nil {
			return err
		}
		return errors.Join(unix.Fsync(fd), unix.Close(fd))
	})
}

// Mkdir makes a directory and those above it. One that is there already will do.
func (r *Root) Mkdir(name string) error {
	return r.at("mkdir", name+"/.", true, func(int, string) error { return nil })
}

// Remove removes anything but a directory.
func (r *Root) Remove(name string) error {
	return r.change("remove", name, false, func(dir int, base string) error { return unix.Unlinkat(dir, base, 0) })
}

// RemoveDir removes an empty directory.
func (r *Root) RemoveDir(name string) error {
	return r.change("remove", name, false, func(dir int, base string) error { return unix.Unlinkat(dir, base, unix.AT_REMOVEDIR) })
}

// Chmod sets the permissions of anything but a link.
func (r *Root) Chmod(name string, perm uint32) error {
	return r.at("chmod", name, false, func(dir int, base string) error { return chmodAt(dir, base, perm) })
}

// Chown gives name itself away, also when it is a link.
func (r *Root) Chown(name string, uid, gid uint32) error {
	return r.at("chown", name, false, func(dir int, base string) error {
		return unix.Fchownat(dir, base, int(uid), int(gid), unix.AT_SYMLINK_NOFOLLOW)
	})
}

// Move renames name to newName in the directory to, and makes the directories above it.
func (r *Root) Move(name string, to *Root, newName string) error {
	return to.at("move to", newName, true, func(newDir int, newBase string) error {
		return r.change("move", name, false, func(dir int, base string) error { return unix.Renameat(dir, base, newDir, newBase) })
	})
}

// Copy copies a file or a link to newName in the directory to.
func (r *Root) Copy(name string, to *Root, newName string) error {
	if target, err := r.Readlink(name); err == nil {
		return to.Symlink(newName, target)
	}
	file, stat, err := r.OpenFile(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := to.WriteFile(newName, stat.Perm()&0o777, io.LimitReader(file, stat.Size)); err != nil {
		return err
	}
	return to.SetModified(newName, stat.Modified) // Build tools compare times.
}

// SetModified sets the time of name's last write, in nanoseconds.
func (r *Root) SetModified(name string, nanoseconds int64) error {
	return r.at("set times of", name, false, func(dir int, base string) error {
		modified := unix.NsecToTimespec(nanoseconds)
		return unix.UtimesNanoAt(dir, base, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
	})
}
