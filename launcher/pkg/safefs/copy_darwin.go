package safefs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const renameNoReplace, renameExchange = unix.RENAME_EXCL, unix.RENAME_SWAP

func renameWithFlags(dir int, from, to string, flags uint32) error {
	return unix.RenameatxNp(dir, from, dir, to, flags)
}

func cloneToName(from *os.File, dir int, name string) error {
	return unix.Fclonefileat(int(from.Fd()), dir, name, unix.CLONE_NOFOLLOW)
}

func cloneToFile(_, _ *os.File) error { return errors.ErrUnsupported }

// CanClone reports whether file can be copied into the directory dir without copying its data.
func CanClone(file *os.File, dir string) bool {
	var from, to unix.Statfs_t
	return unix.Fstatfs(int(file.Fd()), &from) == nil && unix.Statfs(dir, &to) == nil &&
		from.Fsid == to.Fsid && unix.ByteSliceToString(from.Fstypename[:]) == "apfs"
}

func isOpenForWriting(int, string) bool { return false }

// IsNetworkFileSystem reports whether another kernel can change r's files.
func (r *Root) IsNetworkFileSystem() bool {
	var info unix.Statfs_t
	return unix.Fstatfs(r.fd, &info) != nil || info.Flags&unix.MNT_LOCAL == 0
}
