package safefs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const renameNoReplace, renameExchange = unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE

func renameWithFlags(dir int, from, to string, flags uint) error {
	return unix.Renameat2(dir, from, dir, to, flags)
}

func cloneToName(*os.File, int, string) error { return errors.ErrUnsupported }

func cloneToFile(from, to *os.File) error { return unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) }

// CanClone reports whether file can be copied into the directory dir without copying its data. It leaves nothing there.
func CanClone(file *os.File, dir string) bool {
	probe, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err != nil {
		return false
	}
	defer probe.Close()
	return cloneToFile(file, probe) == nil
}

// isOpenForWriting takes a read lease, which the kernel refuses while there is a writer.
func isOpenForWriting(dir int, name string) bool {
	fd, err := unix.Openat(dir, name, readFlags, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	if _, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); err == nil {
		// A child between fork and exec shares the descriptor, and would keep the lease past close.
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return errors.Is(err, unix.EAGAIN) && !isNetworkFileSystem(fd) // NFS and SMB give EAGAIN whenever they hold no delegation.
}

// IsNetworkFileSystem reports whether another kernel can change r's files, so that no file event tells of it.
func (r *Root) IsNetworkFileSystem() bool { return isNetworkFileSystem(r.fd) }

func isNetworkFileSystem(fd int) bool {
	var info unix.Statfs_t
	if unix.Fstatfs(fd, &info) != nil {
		return true
	}
	switch uint32(info.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC, unix.CEPH_SUPER_MAGIC, unix.AFS_SUPER_MAGIC:
		return true
	}
	return false
}
