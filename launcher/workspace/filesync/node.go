package filesync

import (
	"slices"
	"strings"

	"agentbox/launcher/pkg/blobfile"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/journal"
)

// Stamp tells, without reading a file, that it is still the same. It is zero for an absent file.
type Stamp struct {
	// Changed is the change time in nanoseconds, or unverified.
	Changed int64
	// Inode is truncated, as in git's index.
	Inode  uint32
	digest uint32
}

// unverified makes the next pass read a file that could have changed without getting a new change time.
const unverified = -1

func stampOf(stat safefs.Stat) Stamp {
	if stat.Kind() == 0 {
		return Stamp{}
	}
	const multiplier = 0x9e3779b97f4a7c15 // It is stored, so it cannot be a hash with a random seed.
	digest := ((uint64(stat.Size)*multiplier^uint64(stat.Modified))*multiplier ^ uint64(stat.Mode)) * multiplier
	return Stamp{Changed: stat.Changed, Inode: uint32(stat.ID.Inode), digest: uint32(digest >> 32)}
}

func (s Stamp) sameVersion(other Stamp) bool {
	return s.Inode == other.Inode && s.digest == other.digest
}

type flags uint8

const (
	// hidden has a placeholder in the replica, and no sum or text.
	hidden flags = 1 << iota
	// diverged has another version in the replica than the base, as when that is held.
	diverged
	// hasHead is a directory whose files are reviewed as a repository's.
	hasHead
)

// node is the base of one path. There can be millions, so it is kept small.
type node struct {
	name     string
	children []*node // sorted by name
	nodeState
}

// nodeState is the part of a node that is stored.
type nodeState struct {
	// For a directory, replica is its stamp when its listing was last known to match the base.
	host, replica Stamp
	sum           journal.Sum
	size          int64
	textOffset    int64
	textCapacity  uint32
	perm          uint16
	// kind is zero where the host has nothing, and the node exists for something in the replica.
	kind  safefs.Kind
	flags flags
}

func (n *node) has(flag flags) bool { return n.flags&flag != 0 }

func (n *node) text() blobfile.Ref {
	return blobfile.Ref{Offset: n.textOffset, Capacity: n.textCapacity}
}

func (n *node) isEmpty() bool { return n.kind == 0 && !n.has(diverged) && len(n.children) == 0 }

func (n *node) clear() { n.nodeState, n.children = nodeState{}, nil }

func (n *node) search(name string) (int, bool) {
	return slices.BinarySearchFunc(n.children, name, func(child *node, name string) int { return strings.Compare(child.name, name) })
}

// child is nil if there is none. n may be nil too.
func (n *node) child(name string) *node {
	if n != nil {
		if i, found := n.search(name); found {
			return n.children[i]
		}
	}
	return nil
}

func compareNames(a, b *node) int { return strings.Compare(a.name, b.name) }

// addChildren takes nodes that n does not have yet.
func (n *node) addChildren(added []*node) {
	slices.SortFunc(added, compareNames)
	old := len(n.children)
	n.children = append(n.children, added...)
	for to, from := len(n.children)-1, old-1; len(added) > 0; to-- {
		if last := added[len(added)-1]; from < 0 || n.children[from].name < last.name {
			n.children[to], added = last, added[:len(added)-1]
		} else {
			n.children[to], from = n.children[from], from-1
		}
	}
}

// walk visits n and all below it.
func (n *node) walk(visit func(*node)) {
	visit(n)
	for _, child := range n.children {
		child.walk(visit)
	}
}

// normalPerm is the permissions that cross. The owner can always read, and no setuid or setgid bit does.
func normalPerm(stat safefs.Stat) uint32 {
	switch stat.Kind() {
	case safefs.Directory:
		return stat.Perm()&0o1777 | 0o500
	case safefs.File:
		return stat.Perm()&0o777 | 0o400
	case safefs.Link:
		return 0o777
	}
	return 0
}

func withNormalPerm(stat safefs.Stat) safefs.Stat {
	stat.Mode = stat.Mode&^0o7777 | normalPerm(stat)
	return stat
}

func joinPath(dir, name string) string {
	if dir == "." {
		return name
	}
	return dir + "/" + name
}
