package safefs

import (
	"math"

	"golang.org/x/sys/unix"
)

const searchOnly = unix.O_RDONLY

func statAt(dir int, name string) (Stat, error) {
	var s unix.Stat_t
	err := unix.Fstatat(dir, name, &s, unix.AT_SYMLINK_NOFOLLOW)
	return statFrom(&s), err
}

func statOpen(fd int) (Stat, error) {
	var s unix.Stat_t
	err := unix.Fstat(fd, &s)
	return statFrom(&s), err
}

func statFrom(s *unix.Stat_t) Stat {
	return Stat{
		ID:   ID{Inode: s.Ino, Born: s.Btim.Nano()},
		Size: s.Size, Modified: s.Mtim.Nano(), Changed: s.Ctim.Nano(),
		Mode: uint32(s.Mode), Links: uint32(s.Nlink), Owner: s.Uid, Blocks: uint32(min(s.Blocks, math.MaxUint32)),
	}
}

func chmodAt(dir int, name string, perm uint32) error {
	return unix.Fchmodat(dir, name, perm, unix.AT_SYMLINK_NOFOLLOW)
}

// list leaves each entry's Kind for the caller to find.
func list(fd int, buffer []byte) ([]Entry, error) {
	var entries []Entry
	for {
		n, err := unix.ReadDirent(fd, buffer)
		if n <= 0 {
			return entries, err
		}
		_, _, names := unix.ParseDirent(buffer[:n], -1, nil)
		for _, name := range names {
			entries = append(entries, Entry{Name: name})
		}
	}
}
