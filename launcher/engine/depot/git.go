package depot

import (
	"context"
	"errors"
	"time"

	"agentbox/launcher/workspace/filesync"
)

const gitPollInterval = 500 * time.Millisecond

var errGitBusy = errors.New("git is at work in the box")

// pollGit downloads a git directory that has changed and is idle. It fails for as long as the source has only part of a change.
func (m *mirror) pollGit(ctx context.Context, flushFiles func(context.Context) error) error {
	if time.Now().Before(m.git.nextPoll) {
		return m.git.err
	}
	defer func() { m.git.nextPoll, m.git.cutoff = time.Now().Add(gitPollInterval), 0 }()
	state, err := m.remote.InspectGit()
	if err != nil || state.Locked || state.Digest == m.git.digest && m.git.err == nil {
		return errors.Join(err, m.git.err)
	}
	checkUnchanged := func() error {
		later, err := m.remote.InspectGit()
		if err == nil && later.Digest != state.Digest {
			return errGitBusy
		}
		return err
	}
	// If a file cannot arrive, the commits are still saved, and the error keeps them from the host.
	flushErr := flushFiles(ctx)
	m.git.cutoff = state.Time
	if m.git.err = errors.Join(flushErr, m.downloadGit(ctx, checkUnchanged)); m.git.err == nil {
		m.git.digest = state.Digest
	}
	return m.git.err
}

// downloadGit removes files last, as git removes a ref or an object only once it has packed that. check follows each step.
func (m *mirror) downloadGit(ctx context.Context, check func() error) error {
	for _, keepRemoved := range []bool{true, false} {
		if err := m.exportAll(ctx, filesync.Recovery{KeepRemoved: keepRemoved}); err != nil {
			return err
		} else if err := check(); err != nil {
			return err
		}
	}
	return nil
}
