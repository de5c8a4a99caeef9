package safefs

import "golang.org/x/sys/unix"

// Kind is the type of a directory's entry.
type Kind uint8

// The kinds. Special stands for FIFOs, sockets and devices.
const (
	Special Kind = iota + 1
	File
	Directory
	Link
)

// ID tells a file from one that later takes its name, or even its inode number.
type ID struct {
	Inode uint64 `json:"inode"`
	Born  int64  `json:"born"`
}

// Stat describes a file. Times are in nanoseconds. A box can set Modified to
// anything, but not Changed.
type Stat struct {
	ID                      ID
	Size, Modified, Changed int64
	Mode, Links, Owner      uint32
	// Blocks counts allocated units of 512 bytes, and saturates at 2 TiB.
	Blocks uint32
}

// AllocatedBytes is the disk space of the file, which is less than Size if it is sparse.
func (s Stat) AllocatedBytes() int64 { return int64(s.Blocks) * 512 }

// SameVersion ignores Changed and Links, which linking or renaming a file alters.
func (s Stat) SameVersion(other Stat) bool {
	return s.ID == other.ID && s.Size == other.Size && s.Modified == other.Modified && s.Mode == other.Mode
}

// NewStat describes a file of that kind which does not exist yet.
func NewStat(kind Kind, perm uint32, size, modified int64) Stat {
	modes := [...]uint32{File: unix.S_IFREG, Directory: unix.S_IFDIR, Link: unix.S_IFLNK, Special: unix.S_IFIFO}
	return Stat{Mode: modes[kind] | perm, Size: size, Modified: modified}
}

// Perm is the permissions, with the setuid, setgid and sticky bits.
func (s Stat) Perm() uint32 { return s.Mode & 0o7777 }

// Kind is the file's type, or zero for the zero Stat.
func (s Stat) Kind() Kind {
	switch s.Mode & unix.S_IFMT {
	case 0:
		return 0
	case unix.S_IFREG:
		return File
	case unix.S_IFDIR:
		return Directory
	case unix.S_IFLNK:
		return Link
	}
	return Special
}

// ChangedSince reports whether the file may have changed after that moment.
func (s Stat) ChangedSince(moment int64) bool {
	if s.Changed%second == 0 {
		moment -= 2 * second
	}
	return s.Changed >= moment
}

const second = 1_000_000_000

// SettledBy reports whether any change after the moment now must show as
// another Changed time. File systems round their clocks, some to two seconds.
func (s Stat) SettledBy(now int64) bool {
	if s.Changed%second == 0 {
		return s.Changed < now-2*second
	}
	return s.Changed < now-second/50
}
