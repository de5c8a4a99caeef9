package gitdir

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
)

const packedHeader = "# pack-refs with:"

// parsePacked gives the refs that come before an error too.
func parsePacked(text []byte, idSize int) (Refs, error) {
	refs := make(Refs, min(bytes.Count(text, []byte(" ")), maxLooseRefs))
	for line := range strings.Lines(string(text)) {
		if line[0] == '#' || line[0] == '^' {
			continue
		}
		id, name, _ := strings.Cut(line, " ")
		name, whole := strings.CutSuffix(name, "\n")
		if !whole || !isID(id, idSize) {
			return refs, errors.New("packed-refs is corrupt")
		}
		if validRefName(name) {
			refs[name] = id
		}
	}
	return refs, nil
}

func (refs Refs) packedText() []byte { return refScan{loose: refs}.packedText() }

// packedText renders as one packed-refs file all that such a file can hold, except
// what is kept under refs/agentbox. It merges lines, as a map of every ref is slow.
func (s refScan) packedText() []byte {
	if header, _, _ := bytes.Cut(s.packed, []byte("\n")); len(s.packed) > 0 && !bytes.HasSuffix(header, []byte(" sorted ")) {
		refs, _ := s.all()
		return refs.packedText()
	}
	text := append(make([]byte, 0, len(s.packed)+100*len(s.loose)), packedHeader+" sorted \n"...)
	loose := slices.Sorted(maps.Keys(s.loose))
	addLoose := func() {
		if name, id := loose[0], s.loose[loose[0]]; name != head && !isSymbolic(id) && !strings.HasPrefix(name, keptRoot) {
			text = append(text, id+" "+name+"\n"...)
		}
		loose = loose[1:]
	}
	for line := range bytes.Lines(s.packed) {
		if line[0] == '#' || line[0] == '^' {
			continue
		}
		_, name, _ := bytes.Cut(line[:len(line)-1], []byte(" "))
		for len(loose) > 0 && loose[0] < string(name) {
			addLoose()
		}
		if (len(loose) == 0 || loose[0] != string(name)) && !bytes.HasPrefix(name, []byte(keptRoot)) {
			text = append(text, line...)
		}
	}
	for len(loose) > 0 {
		addLoose()
	}
	return text
}
