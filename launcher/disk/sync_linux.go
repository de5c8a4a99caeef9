package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// SyncFilesystem makes everything on the file system of path durable. For a whole tree, that is faster than Sync.
func SyncFilesystem(path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd())))
}
