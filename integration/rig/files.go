package rig

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Path resolves a name as all of a machine's file methods do: "~/x" is in Home,
// a relative name is in Project, and an absolute one stays as it is.
func (m *Machine) Path(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(m.Home, rest)
	}
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(m.Project, name)
}

// Write makes a new file, and the folders above it, and returns its path. They are
// the caller's, or root's below /etc. Content that starts with "#!" is executable.
func (m *Machine) Write(name, content string) string {
	m.t.Helper()
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	return m.replace(name, func(path string) error { return os.WriteFile(path, []byte(content), mode) })
}

// Symlink makes name a link to target, and returns its path.
func (m *Machine) Symlink(target, name string) string {
	m.t.Helper()
	return m.replace(name, func(path string) error { return os.Symlink(target, path) })
}

// Mkdir makes a folder, and those above it, and returns its path.
func (m *Machine) Mkdir(name string) string {
	m.t.Helper()
	return m.change(name, m.mkdirAll)
}

// Remove deletes a file or a tree, if it is there.
func (m *Machine) Remove(name string) {
	m.t.Helper()
	m.change(name, os.RemoveAll)
}

// Read returns the content of a file that must exist.
func (m *Machine) Read(name string) string {
	m.t.Helper()
	var content []byte
	Check(m.t, m.mounts.do(func() (err error) {
		content, err = os.ReadFile(m.Path(name))
		return err
	}))
	return string(content)
}

// Exists reports whether anything has that name, a dangling link included.
func (m *Machine) Exists(name string) bool {
	return m.mounts.do(func() error {
		_, err := os.Lstat(m.Path(name))
		return err
	}) == nil
}

// Owner returns who owns a file that must exist.
func (m *Machine) Owner(name string) Caller {
	m.t.Helper()
	var stat syscall.Stat_t
	Check(m.t, m.mounts.do(func() error { return os.NewSyscallError("lstat "+name, syscall.Lstat(m.Path(name), &stat)) }))
	return Caller(stat.Uid)
}

func (m *Machine) change(name string, edit func(path string) error) string {
	m.t.Helper()
	path := m.Path(name)
	if !strings.HasPrefix(path, "/etc/") && !strings.HasPrefix(path+"/", m.Dir+"/") {
		m.t.Fatalf("%s is outside this machine's own folders, /etc and %s", path, m.Dir)
	}
	Check(m.t, m.mounts.do(func() error { return edit(path) }))
	return path
}

// replace saves by rename, as editors do. A link in the way is replaced, not followed.
func (m *Machine) replace(name string, create func(path string) error) string {
	m.t.Helper()
	return m.change(name, func(path string) error {
		// A process that is being forked would hold the new file open, and running it would fail.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		fresh := filepath.Join(filepath.Dir(path), ".rig-new")
		return errors.Join(m.mkdirAll(filepath.Dir(path)), create(fresh), m.own(fresh), os.Rename(fresh, path))
	})
}

func (m *Machine) mkdirAll(path string) error {
	if exists(path) {
		return nil
	}
	return errors.Join(m.mkdirAll(filepath.Dir(path)), os.Mkdir(path, 0o755), m.own(path))
}

func (m *Machine) own(path string) error {
	if strings.HasPrefix(path, "/etc/") {
		return nil
	}
	return os.Lchown(path, int(m.Caller), int(m.Caller))
}
