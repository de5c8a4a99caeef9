package setup

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Home is a box's private home, opened from outside. An earlier box may have
// left anything in it, and a parallel one may be changing it. Whatever stands
// in the way of a write is replaced.
type Home struct {
	root *os.Root
	// ledger lies beside the home, out of the box's reach. It lists what was
	// copied, and is locked while the Home is open.
	ledger *os.File
	// made holds the folders that are known to be real ones.
	made map[string]bool
}

// OpenHome creates dir if need be, and waits for other launchers to finish with it.
func OpenHome(dir string) (*Home, error) {
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
		return nil, err
	}
	ledger, err := os.OpenFile(dir+".copied", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	home := &Home{ledger: ledger, made: map[string]bool{".": true}}
	if err = unix.Flock(int(ledger.Fd()), unix.LOCK_EX); err == nil {
		home.root, err = os.OpenRoot(dir)
	}
	if err != nil {
		ledger.Close()
		return nil, err
	}
	return home, nil
}

// Close lets the next launcher in.
func (h *Home) Close() error { return errors.Join(h.root.Close(), h.ledger.Close()) }

// MakeDir makes name a real folder, below real folders.
func (h *Home) MakeDir(name string) error {
	if h.made[name] {
		return nil
	}
	if err := h.MakeDir(filepath.Dir(name)); err != nil {
		return err
	}
	h.made[name] = true
	if info, err := h.root.Lstat(name); err == nil && info.IsDir() {
		if info.Mode()&0o700 == 0o700 {
			return nil
		}
		return h.root.Chmod(name, 0o700)
	}
	_ = h.root.Remove(name) // a failure shows below
	return h.root.Mkdir(name, 0o700)
}

// Has reports whether anything has that name.
func (h *Home) Has(name string) bool {
	_, err := h.root.Lstat(name)
	return err == nil
}

// Read gives a regular file's content.
func (h *Home) Read(name string) ([]byte, error) {
	if err := h.MakeDir(filepath.Dir(name)); err != nil {
		return nil, err
	}
	if info, err := h.root.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil, fs.ErrNotExist
	}
	file, err := h.root.OpenFile(name, readFlags, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readRegular(file, maxSettingsBytes)
}

// Write replaces name in one step, so that a running agent never reads half of it.
func (h *Home) Write(name string, data []byte, mode fs.FileMode) error {
	if err := h.MakeDir(filepath.Dir(name)); err != nil {
		return err
	}
	staged := filepath.Join(filepath.Dir(name), ".agentbox-new")
	if err := h.root.RemoveAll(staged); err != nil {
		return err
	}
	file, err := h.root.OpenFile(staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if info, err := h.root.Lstat(name); err == nil && info.IsDir() {
		_ = h.root.RemoveAll(name) // a failure shows below
	}
	return h.root.Rename(staged, name)
}

// Edit changes a settings file that the agent keeps. One that cannot be read starts afresh.
func (h *Home) Edit(name string, change func(Document)) error {
	data, _ := h.Read(name)
	settings, err := Decode(name, data)
	if err != nil {
		settings = Document{}
	}
	// With no change there is no write, which could undo one by a running agent.
	before, _ := Encode(name, settings)
	change(settings)
	after, err := Encode(name, settings)
	if err != nil || bytes.Equal(before, after) {
		return err
	}
	return h.Write(name, after, 0o600)
}

// Remove removes name, whatever it is.
func (h *Home) Remove(name string) error {
	if err := h.MakeDir(filepath.Dir(name)); err != nil {
		return err
	}
	return h.root.RemoveAll(name)
}
