package push

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
)

const (
	// maxHistory bounds the commits read for one push: about 200,000 ordinary ones.
	maxHistory = 256 << 20
	// commitOverhead is charged for each, so that empty ones are not free.
	commitOverhead = 256
)

// history holds commits under ids computed here, so it does not matter who sent them.
type history struct {
	hash     func() hash.Hash
	commits  map[string][]byte
	spent    uint64
	inflater io.Reader
}

func newHistory(sampleID string) *history {
	h := &history{hash: sha1.New, commits: map[string][]byte{}}
	if len(sampleID) == 2*sha256.Size {
		h.hash = sha256.New
	}
	return h
}

func idOf(sum []byte) string { return hex.EncodeToString(sum) }

func (h *history) spend(size uint64) error {
	if h.spent += min(size, maxHistory) + commitOverhead; h.spent > maxHistory {
		return fmt.Errorf("there are over %d MiB of commits", maxHistory>>20)
	}
	return nil
}

func (h *history) add(commit []byte) {
	digest := h.hash()
	fmt.Fprintf(digest, "commit %d\x00", len(commit))
	digest.Write(commit)
	h.commits[idOf(digest.Sum(nil))] = commit
}

// reaches reports whether ancestor is in the history of tip. When it is not,
// missing lists the commits at which the search had to stop.
func (h *history) reaches(tip, ancestor string) (found bool, missing []string) {
	seen := map[string]bool{tip: true}
	for queue := []string{tip}; len(queue) > 0; queue = queue[1:] {
		if queue[0] == ancestor {
			return true, nil
		}
		commit, known := h.commits[queue[0]]
		if !known {
			missing = append(missing, queue[0])
		}
		for _, parent := range parents(commit) {
			if !seen[parent] {
				seen[parent], queue = true, append(queue, parent)
			}
		}
	}
	return false, missing
}

// parents counts only the lines right after the tree, as git does.
func parents(commit []byte) (ids []string) {
	tree, rest, _ := bytes.Cut(commit, []byte("\n"))
	if !bytes.HasPrefix(tree, []byte("tree ")) {
		return nil
	}
	for line := range bytes.Lines(rest) {
		id, isParent := bytes.CutPrefix(bytes.TrimSuffix(line, []byte("\n")), []byte("parent "))
		if !isParent || !isID(string(id)) {
			break
		}
		ids = append(ids, string(id))
	}
	return ids
}
