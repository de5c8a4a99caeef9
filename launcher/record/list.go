package record

import (
	"errors"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// All yields every run, newest first. It opens none of them.
func (s Store) All() (iter.Seq[*Run], error) {
	var names []string
	dir, err := os.Open(filepath.Join(s.Dirs.State, "runs"))
	if err == nil {
		defer dir.Close()
		names, err = dir.Readdirnames(0)
	} else if errors.Is(err, os.ErrNotExist) {
		err = nil
	}
	slices.Sort(names)
	return func(yield func(*Run) bool) {
		for _, name := range slices.Backward(names) {
			if IsID(name) && !yield(s.Run(name)) {
				return
			}
		}
	}, err
}

// LastOfProjects gives the id of each run that is some project's last.
func (s Store) LastOfProjects() map[string]bool {
	dir, ids := filepath.Dir(s.Dirs.Project("")), map[string]bool{}
	projects, _ := os.ReadDir(dir)
	for _, project := range projects {
		if id, err := os.Readlink(filepath.Join(dir, project.Name(), "last")); err == nil {
			ids[id] = true
		}
	}
	return ids
}

// LiveIn lists the ids of the live runs on that workspace, oldest first.
func (s Store) LiveIn(workspace string) (ids []string, err error) {
	runs, err := s.Unsettled()
	for _, run := range runs {
		if theirs, _ := os.Readlink(run.marker()); theirs == workspace && run.Live() {
			ids = append(ids, run.ID)
		}
	}
	return ids, err
}

// Live reports whether a process is still at work on the run.
func (r *Run) Live() bool {
	if r.Settled() {
		return false
	}
	dir, err := os.Open(r.Dir)
	if err != nil {
		return false
	}
	defer dir.Close()
	return unix.Flock(int(dir.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
}
