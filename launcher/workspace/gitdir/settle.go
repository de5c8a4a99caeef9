package gitdir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/record"
	"agentbox/launcher/retry"
)

// lockPatience is how long Settle waits for the host's git to finish what it is doing.
const lockPatience = 3 * time.Second

// Settle finishes a run whose box has ended, from the run's folder alone. The
// caller holds the run's lock. After an error or a kill at any point, nothing
// is lost and the next call finishes the job.
func Settle(ctx context.Context, run *record.Run) (Summary, error) {
	p, err := load(run)
	if err != nil {
		return Summary{}, err
	}
	return p.Settle(ctx)
}

// Apply carries a deferred run's commits, refs and staged changes to the host.
func Apply(ctx context.Context, run *record.Run) (Summary, error) {
	p, err := load(run)
	if err != nil {
		return Summary{}, err
	}
	for _, m := range p.members {
		if m.Deferred {
			m.Deferred, m.Summary = false, RepoSummary{Exposed: m.Summary.Exposed}
			if err := m.save(); err != nil {
				return Summary{}, err
			}
		}
	}
	return p.Settle(ctx)
}

// Settle spares the process that prepared the box from reading its state again.
func (p *Private) Settle(ctx context.Context) (Summary, error) {
	summary, err := readStored(p.options.Run)
	if errors.Is(err, fs.ErrNotExist) {
		err = p.settleMembers(ctx)
		if summary = p.summary(); err != nil || summary.Deferred {
			return summary, err
		}
		err = summary.store(p.options.Run)
	}
	if err == nil {
		p.remove()
	}
	return summary, err
}

func (p *Private) settleMembers(ctx context.Context) error {
	faults := []error{p.adoptSubmodules(ctx)}
	// A submodule's commits arrive before those that name them.
	for _, m := range slices.Backward(p.members) {
		if err := errors.Join(m.checkExposure(ctx), m.settle(ctx)); err != nil {
			faults = append(faults, fmt.Errorf("the box's git work has not all reached %q yet: %w", m.repo.Top, err))
		}
	}
	return errors.Join(faults...)
}

func (m *member) settle(ctx context.Context) error {
	switch {
	case m.ReadOnly, m.Version == 0: // never prepared
		return nil
	case len(m.Pending) == 0 && m.Fingerprint != "" && m.Fingerprint == m.fingerprint():
		return nil
	case !fspath.Taken(m.repo.GitDir):
		m.Retain = true
		m.note("the repository is gone")
		return nil
	}
	// An earlier process may have died between making a link and checking it.
	if err := os.RemoveAll(m.path(".objects")); err != nil {
		return err
	}
	if m.Deferred {
		return m.preview()
	}
	var err error
	for range retry.For(ctx, lockPatience, 10*time.Millisecond, lockPatience/4) { // Git's locks are files, so there is nothing to wait on.
		if err = m.reconcile(ctx, false); err == nil {
			break
		}
	}
	return err
}

// preview lists the moves that Apply would try.
func (m *member) preview() error {
	root, err := m.openBox()
	if err != nil {
		return err
	}
	defer root.Close()
	p := &pass{member: m, root: root}
	p.readBox()
	if err := p.linkObjects(); err != nil {
		return err
	}
	all := maps.Clone(m.base)
	maps.Copy(all, p.box)
	m.Summary.Refs, m.Summary.Stashes = nil, logIDs(p.ownStashes())
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if shared(name) && p.box[name] != m.base[name] && (name == head || !isSymbolic(all[name])) {
			m.Summary.Refs = append(m.Summary.Refs, RefChange{Name: name, Old: m.base[name], New: p.box[name]})
		}
	}
	return m.save()
}

func (p *Private) summary() Summary {
	var summary Summary
	for _, m := range p.members {
		repo := m.Summary
		if repo.Top = m.Top; m.Retain {
			repo.Notes = append(slices.Clone(repo.Notes), fmt.Sprintf("the box's git directory is still in %s; do not run git in it", m.boxPath(m.Dir)))
		}
		if m.Deferred {
			repo.Objects = m.path(".objects")
		}
		if repo.hasChanges() || len(repo.Exposed) > 0 {
			summary.Repos = append(summary.Repos, repo)
		}
		summary.Deferred = summary.Deferred || m.Deferred && m.Version != 0
	}
	return summary
}

// remove frees the disk. The first state goes first, since load starts there.
// What cannot be removed goes with the run's folder.
func (p *Private) remove() {
	retain := slices.ContainsFunc(p.members, func(m *member) bool { return m.Retain })
	for _, m := range p.members {
		_ = os.Remove(m.path(".state"))
		_ = os.Remove(m.path(".index"))
		_ = os.RemoveAll(m.path(".objects"))
		if m.Shown != nil {
			_ = os.RemoveAll(m.path(".top"))
		}
		if !retain && !recycle(m.boxPath(m.name), m.spare) {
			_ = disk.RemoveTree(m.boxPath(m.name))
		}
	}
}

func summaryPath(run *record.Run) string { return filepath.Join(run.Dir, "git.json") }

func (s Summary) store(run *record.Run) error {
	if len(s.Repos) == 0 {
		return nil
	}
	return disk.SaveDurably(summaryPath(run), s) // Undo needs it, and the private directory is deleted next.
}

func readStored(run *record.Run) (summary Summary, err error) {
	err = disk.Load(summaryPath(run), &summary)
	return summary, err
}

// ReadSummary says what a run has done so far. It changes nothing.
func ReadSummary(run *record.Run) (Summary, error) {
	if summary, err := readStored(run); !errors.Is(err, fs.ErrNotExist) {
		return summary, err
	}
	p, err := load(run)
	if err != nil {
		return Summary{}, err
	}
	return p.summary(), nil
}
