package filesync

import (
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"

	"agentbox/launcher/pkg/blobfile"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/journal"
)

// The files of a Base's directory.
const (
	baseFile = "base"
	textFile = "text"
)

// Base is the last state that both sides agreed on, with the text that a merge starts from.
// It is a cache: damage costs a new comparison, and never makes a file count as deleted.
// Every update is appended to its file at once, so another process can continue after a kill.
type Base struct {
	dir  string
	root *node
	// identity is of the two roots when the run began.
	identity identity
	// complete means that the file was whole and closed, so the replica's directories need no listing.
	complete bool
	// resetting means that the latest Reset has not succeeded, so no box has used the replica since.
	resetting bool
	nodeCount int
	text      *blobfile.File

	mutex sync.Mutex
	// log is nil once a write has failed, or if the Base is not to be stored.
	log         *os.File
	storedCount int
	readOnly    bool
}

type identity struct {
	host, replica safefs.ID
	// started is by the replica's clock.
	started int64
}

// OpenBase loads the Base in dir, which must exist. Only one process may have it open.
func OpenBase(dir string) (*Base, error) {
	b := &Base{dir: dir, root: &node{kind: safefs.Directory}}
	log, err := os.OpenFile(filepath.Join(dir, baseFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	b.log = log
	if err := log.Truncate(b.load(log)); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	if b.text, err = blobfile.Open(filepath.Join(dir, textFile), os.O_RDWR|os.O_CREATE); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return b, nil
}

// FileCount counts the files and links that both sides have.
func (b *Base) FileCount() (count int) {
	b.root.walk(func(n *node) {
		if n.kind != 0 && n.kind != safefs.Directory {
			count++
		}
	})
	return count
}

// SwapSides makes the host the replica and the replica the host, and stops storing updates.
func (b *Base) SwapSides() {
	b.root.walk(func(n *node) { n.host, n.replica = n.replica, n.host })
	b.identity.host, b.identity.replica = b.identity.replica, b.identity.host
	b.readOnly = true
}

func (b *Base) append(record []byte) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.log == nil || b.readOnly {
		return
	}
	if _, err := b.log.Write(record); err != nil { // Close writes it anew.
		_ = b.log.Close()
		b.log = nil
	}
}

// store records the state of some of a directory's entries. An empty node is a removal.
func (b *Base) store(dir string, nodes []*node) {
	if len(nodes) > 0 {
		b.append(encodeNodes(nil, dir, nodes))
		b.mutex.Lock()
		defer b.mutex.Unlock()
		if b.storedCount += len(nodes); b.storedCount > largeNodeCount {
			reduceHeapGrowth()
		}
	}
}

const largeNodeCount = 250_000

// reduceHeapGrowth is for a heap that is mostly long-lived nodes, which the garbage collector's default would double.
var reduceHeapGrowth = sync.OnceFunc(func() { debug.SetGCPercent(10) })

// isRemoved reports whether someone is deleting agentbox's state, and with it the replica.
func (b *Base) isRemoved() bool {
	_, err := os.Lstat(filepath.Join(b.dir, baseFile))
	return errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// readText is nil if the node's content was not kept.
func (b *Base) readText(n *node) []byte {
	data, err := b.text.Read(n.text(), n.size)
	if n.kind != safefs.File && n.kind != safefs.Link || err != nil || journal.SumData(data) != n.sum {
		return nil
	}
	return data
}

func (b *Base) writeText(n *node, data []byte) {
	ref := b.text.Reserve(n.text(), len(data))
	n.textOffset, n.textCapacity = ref.Offset, ref.Capacity
	_ = b.text.Write(ref, data) // Without it, a change on both sides is a conflict.
}

// Close marks the Base as whole if the replica is as it says, and rewrites it once it is mostly obsolete records.
func (b *Base) Close(replicaMatches bool) {
	if !b.readOnly && (b.log == nil || b.storedCount > 0 && b.isMostlyObsolete()) {
		b.rewrite()
	}
	if replicaMatches && !b.resetting {
		b.append(encodeClosed(nil))
	}
	if b.log != nil {
		_ = b.log.Close()
	}
	_ = b.text.Close()
}

func (b *Base) isMostlyObsolete() bool {
	var logBytes, textBytes int64
	b.root.walk(func(n *node) {
		logBytes, textBytes = logBytes+int64(nodeBytes+len(n.name)), textBytes+int64(n.textCapacity)
	})
	info, err := b.log.Stat()
	return err != nil || info.Size() > 3*logBytes/2+(64<<10) || b.text.Size() > 2*textBytes+(1<<20)
}

func (b *Base) rewrite() {
	logPath, textPath := filepath.Join(b.dir, baseFile), filepath.Join(b.dir, textFile)
	text, err := blobfile.Open(textPath+".new", os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return
	}
	log, err := os.OpenFile(logPath+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		_ = text.Close()
		return
	}
	fresh := &Base{log: log, text: text}
	fresh.append(encodeOpened(nil, b.identity))
	fresh.store(".", []*node{{nodeState: b.root.nodeState}})
	if b.copyDirectory(fresh, ".", b.root); !b.resetting {
		fresh.append(encodeReady(nil))
	}
	if b.log != nil {
		_ = b.log.Close()
	}
	_ = b.text.Close()
	if b.log, b.text = fresh.log, text; b.log == nil || os.Rename(textPath+".new", textPath) != nil || os.Rename(logPath+".new", logPath) != nil {
		_, _ = os.Remove(logPath+".new"), os.Remove(textPath+".new")
	}
}

func (b *Base) copyDirectory(to *Base, dir string, parent *node) {
	for _, n := range parent.children {
		data := b.readText(n)
		if n.textOffset, n.textCapacity = 0, 0; data != nil {
			to.writeText(n, data)
		}
	}
	to.store(dir, parent.children)
	for _, n := range parent.children {
		if len(n.children) > 0 {
			b.copyDirectory(to, joinPath(dir, n.name), n)
		}
	}
}

// find returns the node at path, or nil.
func (b *Base) find(path string) *node {
	n := b.root
	for part := range strings.SplitSeq(path, "/") {
		if part != "." {
			n = n.child(part)
		}
	}
	return n
}
