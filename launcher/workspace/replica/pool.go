// Package replica keeps a pool of replicas in agentbox's state, so that a run starts
// from the copy that an earlier one left. A replica belongs to one run from Acquire
// to Release, also across a crash, and its content is never trusted: see filesync.Reset.
package replica

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/record"
)

// Idle replicas are kept for this long, and up to this size in all. A root's first is the one that most runs take.
const (
	maxAge        = 14 * 24 * time.Hour
	maxSpareAge   = 24 * time.Hour
	maxIdleBytes  = 20 << 30
	pruneInterval = time.Hour
)

// A replica's directory has these beside the files of its filesync.Base. All but the first are links, which are written in one step.
const (
	treeDir   = "tree"
	ownerLink = "owner"
	rootLink  = "root"
	sizeLink  = "size"
)

const trashPrefix = "trash-"

// Pool is the replicas of one user.
type Pool struct {
	runs record.Store
	dir  string
}

// NewPool creates nothing.
func NewPool(runs record.Store) Pool {
	return Pool{runs, filepath.Join(fspath.Resolve(runs.Dirs.State), "replicas")}
}

// Replica is the path of a replica's directory.
type Replica string

// Tree is the directory that a box gets.
func (r Replica) Tree() string { return r.join(treeDir) }

func (r Replica) join(name string) string { return filepath.Join(string(r), name) }

func (r Replica) readLink(name string) string {
	text, _ := os.Readlink(r.join(name))
	return text
}

func (r Replica) writeLink(name, text string) error {
	if r.readLink(name) == text {
		return nil
	}
	_ = os.Remove(r.join(name))
	return os.Symlink(text, r.join(name))
}

func namePrefix(root string) string { return fmt.Sprintf("%.8x-", sha256.Sum256([]byte(root))) }

// Acquire gives the run an idle replica of root, or a new one. sizeBytes is what it will hold.
func (p Pool) Acquire(root, runID string, sizeBytes int64) (Replica, error) {
	for index := 0; ; index++ {
		r := Replica(filepath.Join(p.dir, namePrefix(root)+strconv.Itoa(index)))
		if err := os.MkdirAll(string(r), 0o700); err != nil {
			return "", err
		}
		acquired, err := p.ifIdle(r, func() error { return r.writeLink(ownerLink, runID) })
		if err != nil {
			return "", err
		} else if acquired {
			return r, errors.Join(r.makeTree(), r.writeLink(rootLink, root), r.writeLink(sizeLink, strconv.FormatInt(sizeBytes>>20, 10)))
		}
	}
}

func (r Replica) makeTree() error {
	if info, err := os.Lstat(r.Tree()); err == nil && info.IsDir() {
		return nil
	}
	_ = os.Remove(r.Tree())
	return os.Mkdir(r.Tree(), 0o700)
}

// ifIdle calls do under the replica's lock, unless a run that has not been finalized owns it.
func (p Pool) ifIdle(r Replica, do func() error) (idle bool, err error) {
	lock, err := disk.Lock(string(r), unix.LOCK_EX)
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer lock.Close()
	locked, _ := lock.Stat()
	if current, err := os.Stat(string(r)); err != nil || !os.SameFile(locked, current) { // It was pruned meanwhile.
		return false, nil
	}
	if owner := r.readLink(ownerLink); owner != "" && !p.runs.Run(owner).Settled() {
		return false, nil
	}
	return true, do()
}

// SetOwner gives the run a replica that is in no pool.
func (r Replica) SetOwner(runID string) error {
	return errors.Join(r.makeTree(), r.writeLink(ownerLink, runID))
}

// IsOwnedBy is false once the run has released the replica, or someone has removed it.
func (r Replica) IsOwnedBy(runID string) bool { return r.readLink(ownerLink) == runID }

// Release makes the run's replica idle. It prunes the pool now and then, and after a run that needed a spare.
func (p Pool) Release(r Replica, runID string) {
	if r.IsOwnedBy(runID) {
		_ = os.Remove(r.join(ownerLink)) // It is idle anyway once the run is finalized.
	}
	stamp := filepath.Join(p.dir, ".pruned")
	if info, err := os.Stat(stamp); err != nil || time.Since(info.ModTime()) > pruneInterval || r.isSpare() {
		_ = os.WriteFile(stamp, nil, 0o600)
		_ = p.Prune(maxAge) // `agentbox prune` reports what cannot be removed.
	}
}

func (r Replica) isSpare() bool { return !strings.HasSuffix(string(r), "-0") }

// Prune removes the idle replicas that are older than age or whose root is gone, and then the oldest until the rest fit.
func (p Pool) Prune(age time.Duration) error {
	entries, err := os.ReadDir(p.dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	var infos []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.IsDir() {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var idleBytes int64
	for i, info := range infos {
		r, idleTime := Replica(filepath.Join(p.dir, info.Name())), time.Since(info.ModTime())
		if strings.HasPrefix(info.Name(), trashPrefix) {
			_ = disk.RemoveTree(string(r)) // Another process may be at it too.
			continue
		}
		if megabytes, _ := strconv.ParseInt(r.readLink(sizeLink), 10, 64); r.readLink(ownerLink) == "" {
			idleBytes += megabytes << 20
		}
		root := r.readLink(rootLink)
		if idleTime > age || r.isSpare() && idleTime > maxSpareAge || i > 0 && idleBytes > maxIdleBytes || root != "" && !fspath.Taken(root) {
			err = errors.Join(err, p.Remove(r))
		}
	}
	return err
}

// Remove deletes a replica if it is idle.
func (p Pool) Remove(r Replica) error {
	trash := filepath.Join(p.dir, trashPrefix+rand.Text())
	if idle, err := p.ifIdle(r, func() error { return os.Rename(string(r), trash) }); !idle || err != nil {
		return err
	}
	return disk.RemoveTree(trash)
}

// RemoveAllOf deletes the idle replicas of root.
func (p Pool) RemoveAllOf(root string) (err error) {
	entries, _ := os.ReadDir(p.dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), namePrefix(root)) {
			err = errors.Join(err, p.Remove(Replica(filepath.Join(p.dir, entry.Name()))))
		}
	}
	return err
}
