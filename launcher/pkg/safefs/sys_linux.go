package safefs

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const searchOnly = unix.O_PATH

func statAt(dir int, name string) (Stat, error) {
	return statx(dir, name, unix.AT_SYMLINK_NOFOLLOW)
}

func statOpen(fd int) (Stat, error) { return statx(fd, "", unix.AT_EMPTY_PATH) }

func statx(dir int, name string, flags int) (Stat, error) {
	var s unix.Statx_t
	err := unix.Statx(dir, name, flags, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &s)
	nanoseconds := func(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }
	return Stat{
		ID:   ID{Inode: s.Ino, Born: nanoseconds(s.Btime)},
		Size: int64(s.Size), Modified: nanoseconds(s.Mtime), Changed: nanoseconds(s.Ctime),
		Mode: uint32(s.Mode), Links: s.Nlink, Owner: s.Uid, Blocks: uint32(min(s.Blocks, math.MaxUint32)),
	}, err
}

// chmodAt goes through /proc, as only new kernels can chmod without following a link.
func chmodAt(dir int, name string, perm uint32) error {
	fd, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if stat, err := statOpen(fd); err != nil {
		return err
	} else if stat.Kind() == Link {
		return unix.ELOOP
	}
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), perm)
}

// list reads a directory with one allocation for all its names. An entry's Kind
// is zero where the file system does not give it.
func list(fd int, buffer []byte) ([]Entry, error) {
	const lengthAt, typeAt, nameAt, usualLength = 16, 18, 19, 32 // struct linux_dirent64
	var entries []Entry
	for {
		n, err := unix.Getdents(fd, buffer)
		if n <= 0 {
			return entries, err
		}
		if entries == nil {
			entries = make([]Entry, 0, n/usualLength)
		}
		text := string(buffer[:n])
		for at := 0; at < n; at += int(binary.NativeEndian.Uint16(buffer[at+lengthAt:])) {
			name, _, _ := strings.Cut(text[at+nameAt:], "\x00")
			if name != "." && name != ".." {
				// A d_type is the top bits of a mode.
				entries = append(entries, Entry{Name: name, Kind: Stat{Mode: uint32(buffer[at+typeAt]) << 12}.Kind()})
			}
		}
	}
}
