package gitdir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"agentbox/launcher/workspace/gitdir/gitindex"
)

// Prepare makes the private directories in the run's folder, which must exist.
// mapStat, which may be nil, also applies to the entries that Watch moves in.
func (p *Private) Prepare(ctx context.Context, mapStat StatMapper) error {
	for i, m := range p.members {
		m.mapStat = mapStat
		err := m.prepare(ctx)
		// A read-only mount cannot be given its mount points later.
		for _, parent := range p.members[:i] {
			if rest, nested := strings.CutPrefix(m.target, parent.target+"/"); nested && err == nil {
				err = os.MkdirAll(filepath.Join(parent.boxPath(parent.name), rest), 0o777)
			}
		}
		if err != nil {
			return fmt.Errorf("cannot make a private git directory for %q: %w", m.repo.Top, err)
		}
	}
	return nil
}

// prepare reads the refs before the index, so that the index is never the older.
func (m *member) prepare(ctx context.Context) error {
	refs := m.repo.scanRefs(ctx)
	if refs.err != nil {
		return refs.err
	}
	index, err := m.repo.flatIndex(ctx, m.repo.GitDir, "index")
	if err != nil {
		return err
	}
	files := skeleton{"objects/info/alternates": []byte(m.borrowed() + "\n")}
	if err := m.copyOperation(ctx, files); err != nil {
		return err
	}
	objects := m.repo.newObjectReader(ctx)
	defer objects.Close()
	filtered, err := m.filterInitialIndex(objects, index.Index, refs.findCommit(), Operation(files))
	if err != nil {
		return err
	}
	m.copyInfo(files, filtered)
	if err := m.copyStash(ctx, objects, files, &refs); err != nil {
		return err
	}
	for name, value := range refs.loose {
		if name == head || isSymbolic(value) {
			files[name] = []byte(value + "\n")
		}
	}
	m.Head, m.baseText, m.Config = refs.loose[head], refs.packedText(), m.boxConfig(files[sparseFile] != nil).Format()
	files["packed-refs"], files["config"] = m.baseText, []byte(m.Config)
	if m.repo.GitDir != m.repo.CommonDir {
		files["locked"] = nil // against `git worktree prune`, should the box also have the main working tree
	}
	if err := errors.Join(files.write(m.boxPath(m.name), m.spare), m.writeLFSHook()); err != nil {
		return err
	}
	if m.Shown != nil {
		if err := os.Mkdir(m.path(".top"), 0o777); err != nil {
			return err
		}
	}
	if err := m.prepareIndex(index, filtered); err != nil {
		return err
	}
	m.Fingerprint = m.fingerprint()
	return m.save()
}

// prepareIndex writes filtered, which derives from host, as the base index and the box's. The box gets a
// copy, since it could write through a hard link. The base can be a link, as git never edits an index in place.
func (m *member) prepareIndex(host indexFile, filtered *gitindex.Index) error {
	if host.info == nil {
		return nil
	}
	hash, isFiltered := m.repo.hash(), filtered != host.Index
	m.HostIndex = stamp(host.info)
	if isFiltered {
		host.data = filtered.Encode(hash)
	}
	if isFiltered || host.expanded || os.Link(m.repo.indexPath(), m.path(".index")) != nil || stampOf(os.Lstat(m.path(".index"))) != m.HostIndex {
		if err := m.writeBaseIndex(host.data); err != nil {
			return err
		}
	}
	// mapEntries patches the parsed bytes in place. Only a new flag or entry changes their layout.
	bodySize := max(0, len(host.data)-hash.Size())
	body, checksum := host.data[:bodySize], host.data[bodySize:]
	if m.mapEntries(filtered.Entries) {
		checksum = nil
	}
	if m.skipInvisibleEntries(filtered) || isFiltered {
		body, checksum = filtered.EncodeBody(hash), nil
	}
	// Git ignores the checksum on most reads, but `git fsck`, libgit2 and JGit verify it.
	var hashing sync.WaitGroup
	defer hashing.Wait()
	if checksum == nil {
		hashing.Go(func() { checksum = gitindex.Checksum(body, hash) })
	}
	path := filepath.Join(m.boxPath(m.name), "index")
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, bodyErr := file.Write(body)
	hashing.Wait()
	_, checksumErr := file.Write(checksum)
	// By the original's mtime, git knows the entries whose stat data it must not trust.
	err = errors.Join(bodyErr, checksumErr, file.Close(), os.Chtimes(path, host.info.ModTime(), host.info.ModTime()))
	info, statErr := os.Lstat(path)
	m.BoxIndex = stamp(info)
	return errors.Join(err, statErr)
}
