package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Lock takes a flock(2) on a folder. Closing the file releases it.
func Lock(dir string, how int) (*os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(folder.Fd()), how); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

// Exclusively makes dir if need be, and does work once no other process holds its Lock.
func Exclusively(dir string, work func() error) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	lock, err := Lock(dir, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	return work()
}
