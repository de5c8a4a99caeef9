package disk

import "golang.org/x/sys/unix"

// SyncFilesystem syncs every file system, as macOS has no syncfs.
func SyncFilesystem(string) error { return unix.Sync() }
