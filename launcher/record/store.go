// Package record keeps the state of runs where no box can reach it. A run is
// live while its launcher holds its lock, so a crash or a reboot is always
// noticed, and an unsettled run stays listed until some command settles it.
package record

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentbox/launcher/disk"
	"agentbox/launcher/message"
	"agentbox/profiles"
)

// Store is the caller's collection of runs.
type Store struct {
	Dirs profiles.Dirs
}

// Run is one run's folder. Each part of agentbox keeps its own files there.
type Run struct {
	ID  string
	Dir string

	store Store
	lock  *os.File
}

const idTime = "060102-150405-"

// NewID makes an id that sorts by time.
func NewID() string {
	now := time.Now().UTC()
	return fmt.Sprintf("%s%03d%s", now.Format(idTime), now.Nanosecond()/1e6, strings.ToLower(rand.Text()[:4]))
}

// IsID reports whether text has the form of a run's id.
func IsID(text string) bool {
	_, err := time.Parse(idTime, text[:min(len(text), len(idTime))])
	return err == nil
}

// Run names a run's folder, whether or not it exists yet.
func (s Store) Run(id string) *Run {
	return &Run{ID: id, Dir: filepath.Join(s.Dirs.State, "runs", id), store: s}
}

// Store is the collection that the run belongs to.
func (r *Run) Store() Store { return r.store }

func (s Store) unsettledDir() string { return filepath.Join(s.Dirs.State, "unsettled") }

func (r *Run) marker() string { return filepath.Join(r.store.unsettledDir(), r.ID) }

// Begin creates the run, locks it and makes it the project's last.
func (r *Run) Begin(workspace string) error {
	for _, dir := range []string{r.Dir, r.store.unsettledDir()} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	if claimed, err := r.Claim(); !claimed {
		return errors.Join(fmt.Errorf("cannot lock run %s", r.ID), err)
	}
	if err := os.Symlink(workspace, r.marker()); err != nil {
		return err
	}
	return r.MakeLast(workspace)
}

// MakeLast makes the run the one that commands in workspace mean by default.
func (r *Run) MakeLast(workspace string) error {
	project := r.store.Dirs.Project(workspace)
	if err := os.MkdirAll(project, 0o700); err != nil {
		return err
	}
	link := filepath.Join(r.Dir, "last")
	if err := os.Symlink(r.ID, link); err != nil {
		return err
	}
	return os.Rename(link, filepath.Join(project, "last"))
}

// Claim takes the run's lock. It reports false when another process has it.
func (r *Run) Claim() (bool, error) { return r.claim(unix.LOCK_NB) }

// AwaitClaim takes the run's lock once it is free.
func (r *Run) AwaitClaim() error {
	_, err := r.claim(0)
	return err
}

func (r *Run) claim(flags int) (bool, error) {
	dir, err := disk.Lock(r.Dir, unix.LOCK_EX|flags)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	r.lock = dir
	return true, nil
}

// Release gives the lock up.
func (r *Run) Release() {
	if r.lock != nil {
		_ = r.lock.Close()
		r.lock = nil
	}
}

// MarkSettled records that nothing is left to do for the run.
func (r *Run) MarkSettled() error { return os.Remove(r.marker()) }

// Unsettled lists the runs that are live, or whose launcher died, oldest first.
func (s Store) Unsettled() ([]*Run, error) {
	entries, err := os.ReadDir(s.unsettledDir())
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	runs := make([]*Run, len(entries))
	for i, entry := range entries {
		runs[i] = s.Run(entry.Name())
	}
	return runs, nil
}

// last names the last run in dir, or else in the nearest folder above it, short of leaving a repository.
func (s Store) last(dir string) string {
	id, _ := os.Readlink(filepath.Join(s.Dirs.Project(dir), "last"))
	if _, err := os.Lstat(filepath.Join(dir, ".git")); id != "" || err == nil || dir == filepath.Dir(dir) {
		return id
	}
	return s.last(filepath.Dir(dir))
}

// Find returns the run with that id, or for "" the last run of the project that dir lies in.
func (s Store) Find(id, dir string) (*Run, error) {
	if id == "" {
		if id = s.last(dir); id == "" {
			return nil, message.WithFix(fmt.Errorf("no run has been made in %q", dir), "change to the project's folder, or name a run")
		}
	}
	run := s.Run(id)
	if _, err := os.Stat(run.Dir); err != nil || filepath.Base(run.Dir) != id {
		return nil, message.WithFix(fmt.Errorf("there is no run %q", id), "leave the id out to get this project's last run; `agentbox ps --all` lists the ids")
	}
	return run, nil
}

// Settled reports whether the run has ended and nothing is left to do for it.
func (r *Run) Settled() bool {
	_, err := os.Lstat(r.marker())
	return errors.Is(err, os.ErrNotExist)
}
