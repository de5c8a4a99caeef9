package safefs

import (
	"errors"

	"golang.org/x/sys/unix"
)

// ErrInUse means that a process has a file open for writing, and would go on writing to the old version.
var ErrInUse = errors.New("a process has the file open for writing")

// IsOpenForWriting is false where the system cannot tell: on macOS, and for another user's file.
func (r *Root) IsOpenForWriting(name string) (open bool) {
	_ = r.at("open", name, false, func(dir int, base string) error {
		open = isOpenForWriting(dir, base)
		return nil
	})
	return open
}

// CompareAndSwap renames the file temporary to name, if name is still the version
// expected, or is absent for the zero Stat. The old version is then at temporary.
// Both are entries of r itself. It fails with ErrChanged or ErrInUse.
func (r *Root) CompareAndSwap(temporary, name string, expected Stat) error {
	return r.change("replace", name, false, func(dir int, _ string) error {
		if expected.Kind() == 0 {
			return renameIfAbsent(dir, temporary, name)
		}
		staged, err := statAt(dir, temporary)
		if err != nil {
			return err
		}
		if err := checkVersion(dir, name, expected); err != nil {
			return err
		}
		if err := exchange(dir, temporary, name); err != nil {
			return changedIfMissing(err)
		}
		// A save can land between the check and the exchange. Now nothing can reach the old version.
		raced := checkVersion(dir, temporary, expected)
		if raced == nil {
			return nil
		}
		if err := exchange(dir, temporary, name); err != nil {
			return changedIfMissing(err) // The file has been removed since.
		}
		if back, _ := statAt(dir, temporary); !back.SameVersion(staged) { // a second save, which is the newest
			return errors.Join(raced, exchange(dir, temporary, name))
		}
		return raced
	})
}

// CompareAndRemove renames name to temporary, if it is still the version expected.
// Both are entries of r itself. It fails with ErrChanged or ErrInUse.
func (r *Root) CompareAndRemove(name, temporary string, expected Stat) error {
	return r.change("remove", name, false, func(dir int, _ string) error {
		if err := checkVersion(dir, name, expected); err != nil {
			return err
		}
		if err := unix.Renameat(dir, name, dir, temporary); err != nil {
			return changedIfMissing(err)
		}
		raced := checkVersion(dir, temporary, expected)
		if raced != nil {
			return errors.Join(raced, renameIfAbsent(dir, temporary, name))
		}
		return nil
	})
}

func changedIfMissing(err error) error {
	if Missing(err) {
		return ErrChanged
	}
	return err
}

func checkVersion(dir int, name string, expected Stat) error {
	// In this order, a writer that closes the file in between shows in its Stat.
	inUse := expected.Kind() == File && isOpenForWriting(dir, name)
	switch actual, err := statAt(dir, name); {
	case err != nil:
		return changedIfMissing(err)
	case !actual.SameVersion(expected):
		return ErrChanged
	case inUse:
		return ErrInUse
	}
	return nil
}

// unsupported recognises a network or FUSE file system's answer to a rename with flags.
func unsupported(err error) bool {
	return errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported)
}

func renameIfAbsent(dir int, from, to string) error {
	err := renameWithFlags(dir, from, to, renameNoReplace)
	if unsupported(err) {
		if _, err = statAt(dir, to); err == nil {
			return ErrChanged
		}
		err = unix.Renameat(dir, from, dir, to)
	}
	if errors.Is(err, unix.EEXIST) {
		return ErrChanged
	}
	return changedIfMissing(err)
}

func exchange(dir int, temporary, name string) error {
	err := renameWithFlags(dir, temporary, name, renameExchange)
	if !unsupported(err) {
		return err
	}
	old := temporary + "-old"
	if err := unix.Renameat(dir, name, dir, old); err != nil {
		return err
	}
	if err := unix.Renameat(dir, temporary, dir, name); err != nil {
		return errors.Join(err, unix.Renameat(dir, old, dir, name))
	}
	return unix.Renameat(dir, old, dir, temporary)
}
