package gitdir

import "agentbox/launcher/workspace/gitdir/gitindex"

// FileIdentity is the part of git's cached stat data that differs between a file and a copy with the same size and mtime.
type FileIdentity struct {
	// Inode is the low 32 bits of the inode number.
	Inode uint32
	// Changed is the ctime in nanoseconds.
	Changed int64
}

// StatMapper returns the identity of the replica's copy of path, which is relative to top, if it
// was made from the host file with the identity host. Otherwise ok is false, and git rehashes the file.
// Calls are sequential. It must not retain path, nor wait for a goroutine that calls Hide or Reveal.
type StatMapper func(top string, path []byte, host FileIdentity) (replica FileIdentity, ok bool)

// mapEntries rewrites in place the stat data of entries from the host, so that it
// matches the files in the box. It reports whether it changed any.
func (m *member) mapEntries(entries []gitindex.Entry) (changed bool) {
	for i := range entries {
		e := &entries[i]
		if m.ownerDiffers {
			e.Chown(m.user.UID, m.user.GID)
			changed = true
		}
		if m.mapStat == nil || e.Mode() == gitindex.Gitlink {
			continue
		}
		if replica, ok := m.mapStat(m.repo.Top, e.Path, FileIdentity{e.Inode(), e.ChangeTime()}); ok {
			e.SetIdentity(replica.Inode, replica.Changed)
			changed = true
		}
	}
	return changed
}
