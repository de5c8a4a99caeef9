package filesync

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"agentbox/launcher/pkg/safefs"
)

// FuzzBaseRecord supplies a valid checksum, which would otherwise reject nearly every input.
func FuzzBaseRecord(f *testing.F) {
	file := nodeState{kind: safefs.File, size: 3, perm: 0o644}
	nodes := encodeNodes(nil, "d/e", []*node{{name: "a", nodeState: file}, {name: "b", nodeState: file}})
	for _, record := range [][]byte{nodes, encodeOpened(nil, identity{started: 1}), encodeReady(nil), encodeClosed(nil)} {
		f.Add(record[headerBytes], record[headerBytes+1:])
	}
	f.Add(byte(recordNodes), encodeNodes(nil, ".", []*node{{name: "a", nodeState: file}, {name: "a", nodeState: file}})[headerBytes+1:])
	f.Add(byte(recordNodes), encodeNodes(nil, "..", []*node{{name: "a/b", nodeState: file}})[headerBytes+1:])
	f.Fuzz(func(t *testing.T, kind byte, body []byte) {
		data := append(appendRecord(slices.Clone(nodes), kind, func(to []byte) []byte { return append(to, body...) }), body...)
		base := &Base{root: &node{kind: safefs.Directory}}
		if length := base.load(bytes.NewReader(data)); length < int64(len(nodes)) || length > int64(len(data)) {
			t.Errorf("load accepted %d of %d bytes", length, len(data))
		}
		base.root.walk(func(n *node) {
			for i, child := range n.children {
				if child.name == "" || child.name == ".." || strings.Contains(child.name, "/") || child.kind > safefs.Link || i > 0 && n.children[i-1].name >= child.name {
					t.Errorf("node %q of kind %d is invalid or out of order", child.name, child.kind)
				}
			}
		})
	})
}
