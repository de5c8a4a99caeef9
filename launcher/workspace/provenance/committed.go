package provenance

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/gitdir/gitindex"
)

// gitTimeout bounds a question to the host's git, which a FIFO in a nested repository could block.
const gitTimeout = 10 * time.Second

// BlobIDs lists git's names for content, also with the line endings that git stores for a CRLF checkout.
func BlobIDs(content []byte) (ids []string) {
	texts := [][]byte{content}
	if crlf := bytes.Count(content, []byte("\r\n")); crlf > 0 && crlf == bytes.Count(content, []byte("\n")) {
		texts = append(texts, bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")))
	}
	for _, text := range texts {
		object := fmt.Appendf(nil, "blob %d\x00%s", len(text), text)
		ids = append(ids, fmt.Sprintf("%x", sha1.Sum(object)), fmt.Sprintf("%x", sha256.Sum256(object)))
	}
	return ids
}

// lookUpObjects returns the id of each "REVISION:PATH", or "" for one that names nothing.
func lookUpObjects(repo *gitdir.Repo, names []string) ([]string, error) {
	if slices.ContainsFunc(names, func(name string) bool { return strings.ContainsAny(name, "\r\n") }) {
		return nil, fmt.Errorf("git cannot be asked about a path with a line break, in %q", repo.Top)
	}
	ctx, cancel := context.WithTimeout(context.Background(), gitTimeout)
	defer cancel()
	output, err := repo.Git(ctx, strings.Join(names, "\n")+"\n", "cat-file", "--batch-check=%(objectname)", "--buffer")
	ids := strings.Split(output, "\n")
	if err != nil || len(ids) != len(names) {
		return nil, fmt.Errorf("git gave %d answers to %d questions in %q: %v", len(ids), len(names), repo.Top, err)
	}
	for i, id := range ids {
		if strings.Contains(id, " ") {
			ids[i] = ""
		}
	}
	return ids, nil
}

// Committed compares files with what HEAD has. It is safe for concurrent use.
type Committed struct {
	// Prefetch picks the tracked files that are likely to be asked about, so that one git process answers for all.
	Prefetch func(file string) bool

	mutex sync.Mutex
	byDir map[string]*checkout
	byTop map[string]*checkout
}

type checkout struct {
	repo      *gitdir.Repo
	indexInfo os.FileInfo
	index     *gitindex.Index
	headIDs   map[string]string
}

// find needs c.mutex. It is nil outside a repository, and for one that cannot be opened.
func (c *Committed) find(file string) *checkout {
	dir := path.Dir(file)
	found, known := c.byDir[dir]
	if !known {
		if c.byDir == nil {
			c.byDir, c.byTop = map[string]*checkout{}, map[string]*checkout{}
		}
		top := dir
		for top != "/" && !fspath.Taken(top+"/.git") {
			top = path.Dir(top)
		}
		if found, known = c.byTop[top]; !known && top != "/" {
			if repo, err := gitdir.Open(top); err == nil && repo != nil {
				found = &checkout{repo: repo}
			}
		}
		c.byDir[dir], c.byTop[top] = found, found
	}
	if found != nil {
		found.refresh()
	}
	return found
}

func (c *checkout) refresh() {
	info, _ := os.Stat(path.Join(c.repo.GitDir, "index"))
	if c.index != nil && (info == nil || c.indexInfo != nil && os.SameFile(info, c.indexInfo) && info.ModTime().Equal(c.indexInfo.ModTime())) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), gitTimeout)
	defer cancel()
	c.indexInfo, c.headIDs = info, nil
	if c.index, _ = c.repo.Index(ctx); c.index == nil {
		c.index = &gitindex.Index{} // Nothing is tracked, so everything is hidden.
	}
}

// Forget is for when HEAD may have moved.
func (c *Committed) Forget() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, found := range c.byTop {
		if found != nil {
			found.headIDs = nil
		}
	}
}

// IsTracked reports whether the index has file, or anything below it.
func (c *Committed) IsTracked(file string) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	found := c.find(file)
	return found != nil && len(found.index.Under(file[len(found.repo.Top)+1:])) > 0
}

// HasContent reports whether HEAD has exactly that content at file. Being staged is not enough: that is one
// `git add -A` away. Being tracked is not either, or a box could uncover a file by committing its name.
func (c *Committed) HasContent(file string, content []byte) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	found := c.find(file)
	if found == nil || content == nil {
		return false
	}
	name, _ := safefs.Below(file, found.repo.Top)
	if len(found.index.Under(name)) == 0 {
		return false
	}
	if _, known := found.headIDs[name]; !known {
		found.fetchHead(name, c.Prefetch)
	}
	return slices.Contains(BlobIDs(content), found.headIDs[name])
}

func (c *checkout) fetchHead(name string, prefetch func(string) bool) {
	names := []string{"HEAD:" + name}
	if c.headIDs == nil {
		c.headIDs = map[string]string{}
		for _, entry := range c.index.Entries {
			if !bytes.ContainsAny(entry.Path, "\r\n") && prefetch(string(entry.Path)) {
				names = append(names, "HEAD:"+string(entry.Path))
			}
		}
	}
	ids, _ := lookUpObjects(c.repo, names) // Without an answer, the file is hidden.
	for i, id := range ids {
		c.headIDs[strings.TrimPrefix(names[i], "HEAD:")] = id
	}
}
