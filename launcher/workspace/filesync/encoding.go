package filesync

import (
	"bufio"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"agentbox/launcher/pkg/safefs"
)

// A Base's file is a series of records: a length, a checksum, a type and a body, all little-endian.
// A new format needs new types, as the reader stops at the first that it does not know.
const (
	// recordOpened starts a run, and has its identity.
	recordOpened = 'o'
	// recordReady ends a successful Reset.
	recordReady = 'r'
	// recordNodes has a directory's path, then nodes of that directory. The empty name is the directory itself.
	recordNodes = 'n'
	// recordClosed ends a run whose replica is as the Base says.
	recordClosed = 'c'

	headerBytes    = 8
	nodeBytes      = 2*16 + 16 + 8 + 8 + 4 + 2 + 1 + 1 + 1 + 2
	maxRecordNodes = 4096
	maxRecordBytes = 4 << 20
)

var le = binary.LittleEndian

func appendRecord(to []byte, kind byte, appendBody func([]byte) []byte) []byte {
	start := len(to)
	to = appendBody(append(append(to, make([]byte, headerBytes)...), kind))
	body := to[start+headerBytes:]
	le.PutUint32(to[start:], uint32(len(body)))
	le.PutUint32(to[start+4:], crc32.ChecksumIEEE(body))
	return to
}

func encodeOpened(to []byte, id identity) []byte {
	return appendRecord(to, recordOpened, func(to []byte) []byte {
		for _, number := range []uint64{id.host.Inode, uint64(id.host.Born), id.replica.Inode, uint64(id.replica.Born), uint64(id.started)} {
			to = le.AppendUint64(to, number)
		}
		return to
	})
}

func encodeReady(to []byte) []byte {
	return appendRecord(to, recordReady, func(to []byte) []byte { return to })
}

func encodeClosed(to []byte) []byte {
	return appendRecord(to, recordClosed, func(to []byte) []byte { return to })
}

func encodeNodes(to []byte, dir string, nodes []*node) []byte {
	to = slices.Grow(to, len(dir)+32+len(nodes)*(nodeBytes+24))
	for chunk := range slices.Chunk(nodes, maxRecordNodes) {
		to = appendRecord(to, recordNodes, func(to []byte) []byte {
			to = append(le.AppendUint32(le.AppendUint32(to, uint32(len(chunk))), uint32(len(dir))), dir...)
			for _, n := range chunk {
				to = n.encode(to)
			}
			return to
		})
	}
	return to
}

func (n *node) encode(to []byte) []byte {
	for _, stamp := range []Stamp{n.host, n.replica} {
		to = le.AppendUint32(le.AppendUint32(le.AppendUint64(to, uint64(stamp.Changed)), stamp.Inode), stamp.digest)
	}
	to = le.AppendUint64(le.AppendUint64(append(to, n.sum[:]...), uint64(n.size)), uint64(n.textOffset))
	to = append(le.AppendUint16(le.AppendUint32(to, n.textCapacity), n.perm), byte(n.kind), byte(n.flags), byte(min(len(n.children), 1)))
	return append(le.AppendUint16(to, uint16(len(n.name))), n.name...)
}

// decode returns the length of the name, which follows.
func (n *nodeState) decode(from []byte) (hasChildren bool, nameLength int) {
	stamp := func(from []byte) Stamp {
		return Stamp{int64(le.Uint64(from)), le.Uint32(from[8:]), le.Uint32(from[12:])}
	}
	n.host, n.replica = stamp(from), stamp(from[16:])
	copy(n.sum[:], from[32:])
	n.size, n.textOffset, n.textCapacity, n.perm = int64(le.Uint64(from[48:])), int64(le.Uint64(from[56:])), le.Uint32(from[64:]), le.Uint16(from[68:])
	n.kind, n.flags = safefs.Kind(from[70]), flags(from[71])
	return from[72] != 0, int(le.Uint16(from[73:]))
}

// load applies the file's records, and returns the length of those that are whole.
func (b *Base) load(file io.Reader) (valid int64) {
	reader := bufio.NewReaderSize(file, 256<<10)
	var body []byte
	for header := make([]byte, headerBytes); ; valid += int64(headerBytes + len(body)) {
		count, err := io.ReadFull(reader, header)
		length := int(le.Uint32(header))
		if err == nil && length > 0 && length <= maxRecordBytes {
			body = slices.Grow(body[:0], length)[:length]
			if _, err := io.ReadFull(reader, body); err == nil && crc32.ChecksumIEEE(body) == le.Uint32(header[4:]) && b.applyRecord(body[0], body[1:]) {
				continue
			}
		}
		b.complete = b.complete && count == 0
		return valid
	}
}

func (b *Base) applyRecord(kind byte, body []byte) bool {
	b.complete = kind == recordClosed
	switch {
	case kind == recordOpened && len(body) == 40:
		id := func(from []byte) safefs.ID {
			return safefs.ID{Inode: le.Uint64(from), Born: int64(le.Uint64(from[8:]))}
		}
		b.identity = identity{id(body), id(body[16:]), int64(le.Uint64(body[32:]))}
		b.resetting = true
		return true
	case kind == recordReady:
		b.resetting = false
		return true
	case kind == recordNodes && len(body) >= 8 && int(le.Uint32(body[4:])) <= len(body)-8:
		count, dirLength := int(le.Uint32(body)), int(le.Uint32(body[4:]))
		return count <= maxRecordNodes && b.applyNodes(string(body[8:8+dirLength]), count, body[8+dirLength:])
	}
	return kind == recordClosed
}

func (b *Base) applyNodes(dir string, count int, body []byte) bool {
	parent := b.root
	for part := range strings.SplitSeq(dir, "/") {
		if part == "." {
			continue
		} else if !isValidName(part) {
			return false
		} else if parent.child(part) == nil { // A directory's own record follows those of its entries.
			parent.addChildren([]*node{{name: part}})
		}
		parent = parent.child(part)
	}
	var names strings.Builder // One allocation each for all the names and for all the nodes.
	names.Grow(max(0, len(body)-count*nodeBytes))
	nodes, added, anyRemoved := make([]node, count), make([]*node, 0, count), false
	for i := range nodes {
		if len(body) < nodeBytes {
			return false
		}
		n := &nodes[i]
		hasChildren, nameLength := n.decode(body)
		if len(body) < nodeBytes+nameLength {
			return false
		}
		names.Write(body[nodeBytes : nodeBytes+nameLength])
		n.name, body = names.String()[names.Len()-nameLength:], body[nodeBytes+nameLength:]
		switch known := parent.child(n.name); {
		case n.kind > safefs.Link || n.name != "" && !isValidName(n.name):
			return false
		case n.name == "":
			parent.nodeState = n.nodeState
		case known != nil:
			if known.nodeState = n.nodeState; !hasChildren {
				known.children = nil
			}
			anyRemoved = anyRemoved || known.isEmpty()
		case !n.isEmpty() || hasChildren:
			added = append(added, n)
		}
	}
	if anyRemoved {
		parent.children = slices.DeleteFunc(parent.children, (*node).isEmpty)
	}
	slices.SortFunc(added, compareNames)
	added = slices.CompactFunc(added, func(a, b *node) bool { return a.name == b.name })
	parent.addChildren(added)
	b.nodeCount += len(added)
	return true
}

func isValidName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.Contains(name, "/")
}
