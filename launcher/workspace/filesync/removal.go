package filesync

import (
	"context"
	"time"
)

const (
	// maxRemovalDelay bounds the wait for a series of removals in the replica to end.
	maxRemovalDelay = 3 * time.Second
	// minSeriesRemovals within one RemovalDelay make a series. Fewer are an editor or a build tool replacing files.
	minSeriesRemovals = 20
)

// confirmRemovals fails with ErrReplicaLost if the files that the pass is about to remove on the host were
// removed together with the replica. `rm -r` of agentbox's state looks like the box's own removals until it
// reaches the replica's root or the Base, so the first call of a live pass waits for that.
func (p *pass) confirmRemovals() error {
	if p.mode != liveMode || p.RemovalDelay == 0 {
		return nil
	}
	p.removalCheck.Do(func() {
		for deadline := time.Now().Add(maxRemovalDelay); time.Now().Before(deadline); {
			countBefore := p.removalCount.Load()
			if !sleep(p.ctx, p.RemovalDelay, nil) {
				p.removalErr = context.Cause(p.ctx)
				return
			} else if p.removalCount.Load()-countBefore < minSeriesRemovals {
				break
			}
		}
		var root Directory
		if root, p.removalErr = p.openReplica(); p.removalErr == nil {
			root.Close()
		}
	})
	return p.removalErr
}

func (p *pass) openReplica() (Directory, error) {
	if p.Base.isRemoved() {
		return nil, ErrReplicaLost
	}
	root, err := openRoot(p.Replica, p.Base.identity.replica, ErrReplicaLost)
	if err == nil && p.mode != resetMode && p.hasLostGitMountPoint(root) {
		root.Close()
		return nil, ErrReplicaLost
	}
	return root, err
}

// hasLostGitMountPoint tells a replica that was emptied from outside from `rm -rf` in the box, which cannot remove a mount point.
func (p *pass) hasLostGitMountPoint(root Directory) bool {
	if !p.Policy.Classify(".git").MountPoint {
		return false
	}
	stats, err := root.Lookup(".git")
	if err != nil {
		return false
	} else if stats[0].Kind() != 0 {
		p.sawGitMountPoint.Store(true)
		return false
	}
	return p.sawGitMountPoint.Load()
}
