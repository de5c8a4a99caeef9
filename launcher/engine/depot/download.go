package depot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"agentbox/launcher/disk"
	"agentbox/launcher/engine"
	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/retry"
	"agentbox/launcher/workspace/filesync"
)

// Download ends the box and transfers the rest of its changes. With a nil Outcome, the box
// may still be running. After engine.ErrDownloadPending, the depot must be kept for Recover.
func (c *Client) Download() (*Outcome, error) {
	if c.init != nil {
		_ = c.init.Close()
	}
	c.stopSynchronizing()
	result := c.download(c.init == nil)
	for range 3 { // A daemon that is going down may stop the depot again.
		if _, gone := errors.AsType[Gone](result.remoteErr); !gone || c.site.Revive == nil || c.site.Revive() != nil || c.reconnect() != nil {
			break
		}
		result = c.download(true)
	}
	if isDiskFull(result.localErr) {
		c.site.notify("the disk is too full for the box's changes; they wait for up to %s while you make room", ReconnectTimeout)
		for range retry.For(context.Background(), ReconnectTimeout, time.Second/4, time.Minute) {
			if result = c.download(result.unobserved); !isDiskFull(result.localErr) {
				break
			}
		}
	}
	if cause := context.Cause(c.live); result.remoteErr == nil && !errors.Is(cause, errStopped) {
		result.remoteErr = cause
	}
	if c.downloadPending = result.localErr != nil; c.downloadPending {
		return result.outcome, message.WithFix(fmt.Errorf("%w: %w", engine.ErrDownloadPending, errors.Join(result.localErr, result.remoteErr)),
			"remove the cause, and the next agentbox command downloads the rest")
	}
	if result.outcome != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_, _, _ = c.getConnection().call(ctx, opRelease)
	}
	if err := result.remoteErr; err != nil {
		return result.outcome, fmt.Errorf("the box's changes have not all come back: %w", err)
	}
	return result.outcome, nil
}

func (c *Client) reconnect() error {
	connection, err := c.site.connect(ReconnectTimeout)
	if err != nil {
		return err
	}
	c.connectionMutex.Lock()
	defer c.connectionMutex.Unlock()
	c.connection.close()
	c.connection = connection
	return nil
}

// downloadResult is of one attempt. Only after a localErr can another attempt transfer more.
type downloadResult struct {
	outcome             *Outcome
	localErr, remoteErr error
	// unobserved means that the volumes have been out of the launcher's sight.
	unobserved bool
}

// download takes the user's files first, then the commits that describe them, and the home last.
func (c *Client) download(unobserved bool) downloadResult {
	connection, result := c.getConnection(), downloadResult{unobserved: unobserved}
	ctx, cancel := context.WithTimeout(context.Background(), idleTimeout)
	defer cancel()
	stream, outcome, err := connection.call(ctx, opStop)
	if result.remoteErr = err; err != nil {
		return result
	}
	_ = stream.Close()
	if result.outcome = &outcome; outcome.Error != "" {
		result.remoteErr = errors.New(message.Text(outcome.Error))
	}
	for _, mode := range []syncMode{continuous, whenGitIsIdle, atEnd} {
		for m := range c.selectMirrors(mode) {
			if !m.Writable {
				continue
			}
			localErr, remoteErr := m.download(unobserved)
			result.localErr, result.remoteErr = cmp.Or(result.localErr, localErr), cmp.Or(result.remoteErr, remoteErr)
		}
	}
	result.localErr, result.remoteErr = cmp.Or(result.localErr, c.quarantine.Close()), connection.explain(result.remoteErr)
	return result
}

func (m *mirror) download(unobserved bool) (localErr, remoteErr error) {
	m.writeErr, m.skippedErr = nil, nil
	var err error
	switch {
	case unobserved && m.isEmptied():
		err = fmt.Errorf("%w: the copy of %q is empty", filesync.ErrReplicaLost, m.Target)
	case m.Mode == whenGitIsIdle:
		err = m.downloadGit(context.Background(), func() error { return nil })
	default:
		err = m.exportAll(context.Background(), filesync.Recovery{})
	}
	// A file that changes, or is missing, is the depot's: the source's is held or replaced at last.
	if isRemoteError(err) || slices.ContainsFunc([]error{filesync.ErrReplicaLost, filesync.ErrGrowthLimit, safefs.ErrChanged}, func(cause error) bool { return errors.Is(err, cause) }) {
		remoteErr, err = err, nil
	}
	syncErr := disk.SyncFilesystem(m.getRoot(m.Source)) // The volume is deleted next.
	if errors.Is(syncErr, os.ErrNotExist) {
		syncErr = nil
	}
	return cmp.Or(m.writeErr, err, syncErr), cmp.Or(remoteErr, m.skippedErr)
}

// exportAll scans the whole volume, and downloads what has changed. It uploads nothing.
func (m *mirror) exportAll(ctx context.Context, recovery filesync.Recovery) error {
	defer m.remote.PrefetchListings()()
	return m.Finish(ctx, recovery)
}

// isEmptied reports whether the volume has nothing but mount points, though files were uploaded.
func (m *mirror) isEmptied() bool {
	root, err := m.remote.Open()
	if err != nil {
		return false // Finish reports it.
	}
	defer root.Close()
	listing, err := root.List()
	return err == nil && m.Base.FileCount() > 0 && !slices.ContainsFunc(listing.Entries, func(e safefs.Entry) bool { return !m.covered.paths[e.Name] })
}

// getLegacyManifestPath is where release 0.1.0 lists the volumes. Its depot has another protocol.
func (s Site) getLegacyManifestPath() string { return filepath.Join(s.Dir, "depot.json") }

// HasPendingDownload is true from the upload until the run's changes have arrived, or are known to be lost.
func (s Site) HasPendingDownload() bool {
	return fspath.Exists(s.getManifestPath()) || fspath.Exists(s.getLegacyManifestPath())
}

// Recover downloads the work of a box whose launcher died, if its depot is still there. It reports
// whether the box is known to have ended. Unless err is nil or an engine.Unrecoverable, the depot must be kept.
func (s Site) Recover() (ended bool, err error) {
	if legacy := s.getLegacyManifestPath(); fspath.Exists(legacy) {
		return false, message.WithFix(fmt.Errorf("%w: agentbox 0.1.0 started that run, and only it can download them", engine.ErrDownloadPending),
			"run `agentbox report %s` with that release, or delete %q to give the changes up", filepath.Base(s.Dir), legacy)
	}
	var volumes []*volume
	if err := disk.Load(s.getManifestPath(), &volumes); errors.Is(err, os.ErrNotExist) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	c, err := s.Connect(15 * time.Second)
	if err != nil {
		return false, err
	}
	defer c.Close()
	c.downloadPending = true
	for _, v := range volumes {
		if m, err := c.openMirror(v); err != nil {
			return false, err
		} else if !m.Base.IsReady() {
			return false, message.WithFix(fmt.Errorf("%w, and the list of what was uploaded is damaged", engine.ErrDownloadPending),
				"copy what you need out of the run's depot container, and delete %q", s.getStateDir())
		}
	}
	outcome, err := c.Download()
	if err != nil && !errors.Is(err, engine.ErrDownloadPending) {
		err = &engine.Unrecoverable{Cause: err}
	}
	return outcome != nil && outcome.Error == "", err
}

// MustKeep reports whether an error of Recover leaves work in the depot.
func MustKeep(err error) bool {
	_, final := errors.AsType[*engine.Unrecoverable](err)
	return err != nil && !final
}
