package filesync

import (
	"fmt"
	"path"
	"time"

	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/journal"
)

// Seed takes the place of Reset for an empty Base, when the caller fills the replica by faster means.
// It reads neither side.
type Seed struct {
	synchronizer *Synchronizer
	directories  map[string]*node
	nodes        []*node
}

// NewSeed must come before any pass.
func (s *Synchronizer) NewSeed() *Seed {
	return &Seed{synchronizer: s, directories: map[string]*node{".": s.Base.root}}
}

// Add records the host's version of name, which was read at readTime. Its directory must have been added.
// It sets the permissions in content.Stat to those that the replica must get.
func (s *Seed) Add(name string, content *safefs.Content, readTime time.Time) {
	stat, parent := content.Stat, s.directories[path.Dir(name)]
	content.Stat = withNormalPerm(stat)
	n := &node{name: path.Base(name), nodeState: nodeState{kind: stat.Kind(), perm: uint16(content.Stat.Perm())}}
	if isDirectory(stat) {
		s.directories[name] = n
	} else {
		host := version{stamp: stampOf(stat), unstable: !stat.SettledBy(readTime.UnixNano())}
		v := &visit{pass: &pass{Synchronizer: s.synchronizer}}
		v.setBase(&comparison{entry: &entry{path: name, node: n}}, content, journal.SumOf(content))
		if n.host = host.storedStamp(); isHead(n.name) {
			parent.flags |= hasHead
		}
	}
	parent.addChildren([]*node{n})
	s.nodes = append(s.nodes, n)
}

// Commit stores the Base. replicaStats describes the copies, in the order of Add.
func (s *Seed) Commit(replicaStats []safefs.Stat) error {
	if len(replicaStats) != len(s.nodes) {
		return fmt.Errorf("the replica has %d entries, expected %d", len(replicaStats), len(s.nodes))
	}
	for i, n := range s.nodes {
		if n.kind != safefs.Directory {
			n.replica = stampOf(replicaStats[i])
		}
	}
	if err := s.synchronizer.pinRoots(); err != nil {
		return err
	}
	base := s.synchronizer.Base
	base.store(".", []*node{{nodeState: base.root.nodeState}})
	s.storeDirectory(".", base.root)
	base.append(encodeReady(nil))
	if base.resetting = false; base.log == nil {
		return fmt.Errorf("cannot write the list of copied files in %q", base.dir)
	}
	return nil
}

func (s *Seed) storeDirectory(dir string, parent *node) {
	s.synchronizer.Base.store(dir, parent.children)
	for _, n := range parent.children {
		if len(n.children) > 0 {
			s.storeDirectory(joinPath(dir, n.name), n)
		}
	}
}

// IsReady reports whether the Base has all of a Reset or a Seed, without which Finish delivers nothing.
func (b *Base) IsReady() bool { return !b.resetting && b.identity != identity{} }
