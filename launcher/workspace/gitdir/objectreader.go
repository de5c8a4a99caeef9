package gitdir

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"path"
	"strconv"
	"strings"

	"agentbox/launcher/workspace/gitdir/gitindex"
)

const treeMode = 0o40000

// objectReader reads commits and trees through one git process, which starts on first use.
type objectReader struct {
	ctx  context.Context
	repo *Repo

	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Reader
	cancel context.CancelFunc
	// err is set once the process is unusable.
	err   error
	trees map[string]treeEntries
}

// treeEntries maps the names in a tree object to their entries.
type treeEntries map[string]treeEntry

type treeEntry struct {
	mode uint32
	id   string
}

// commitObject holds the object ids that a commit refers to.
type commitObject struct {
	tree    string
	parents []string
}

func (r *Repo) newObjectReader(ctx context.Context) *objectReader {
	return &objectReader{ctx: ctx, repo: r, trees: map[string]treeEntries{"": nil}}
}

func (o *objectReader) startProcess() error {
	var ctx context.Context
	ctx, o.cancel = context.WithCancel(o.ctx)
	o.cmd = o.repo.Command(ctx, "cat-file", "--batch")
	input, inputErr := o.cmd.StdinPipe()
	output, outputErr := o.cmd.StdoutPipe()
	o.input, o.output = input, bufio.NewReader(output)
	return errors.Join(inputErr, outputErr, o.cmd.Start())
}

func (o *objectReader) Close() {
	if o.cmd != nil {
		o.cancel()
		_ = o.cmd.Wait() // It only reads, so its status has no meaning.
	}
}

// readObject returns fs.ErrNotExist if the repository lacks id.
func (o *objectReader) readObject(id, expectedType string) ([]byte, error) {
	if o.cmd == nil {
		o.err = o.startProcess()
	}
	var objectType string
	var content []byte
	if o.err == nil {
		objectType, content, o.err = o.requestObject(id)
	}
	switch {
	case o.err != nil:
		return nil, fmt.Errorf("cannot read %s %s: %w", expectedType, id, errors.Join(o.err, o.ctx.Err()))
	case objectType != expectedType:
		return nil, fmt.Errorf("%s %s: %w", expectedType, id, fs.ErrNotExist)
	}
	return content, nil
}

func (o *objectReader) requestObject(id string) (objectType string, content []byte, err error) {
	if _, err := io.WriteString(o.input, id+"\n"); err != nil {
		return "", nil, err
	}
	header, err := o.output.ReadString('\n')
	fields := strings.Fields(header)
	if err != nil || len(fields) != 3 { // "ID TYPE SIZE", or "ID missing"
		return "", nil, err
	}
	size, err := strconv.ParseUint(fields[2], 10, 64)
	if err != nil || size > maxRefsBytes {
		return "", nil, fmt.Errorf("its size %s is above the limit of %d bytes", fields[2], maxRefsBytes)
	}
	content = make([]byte, size+1)
	_, err = io.ReadFull(o.output, content)
	return fields[1], content[:size], err
}

// readCommit returns the zero commitObject for the id "", which stands for an unborn branch.
func (o *objectReader) readCommit(id string) (commit commitObject, err error) {
	if id == "" {
		return commit, nil
	}
	content, err := o.readObject(id, "commit")
	for line := range strings.Lines(string(content)) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if !isID(value, o.repo.hash().Size()) {
			break
		} else if key == "tree" {
			commit.tree = value
		} else if key == "parent" {
			commit.parents = append(commit.parents, value)
		}
	}
	return commit, err
}

// readTree returns no entries for the id "".
func (o *objectReader) readTree(id string) (treeEntries, error) {
	if entries, cached := o.trees[id]; cached {
		return entries, nil
	}
	content, err := o.readObject(id, "tree")
	if err != nil {
		return nil, err
	}
	entries, idSize := treeEntries{}, o.repo.hash().Size()
	for len(content) > 0 {
		header, rest, _ := bytes.Cut(content, []byte{0})
		modeText, name, _ := strings.Cut(string(header), " ")
		mode, err := strconv.ParseUint(modeText, 8, 32)
		if err != nil || len(rest) < idSize {
			return nil, fmt.Errorf("tree %s is corrupt", id)
		}
		entries[name], content = treeEntry{uint32(mode), hex.EncodeToString(rest[:idSize])}, rest[idSize:]
	}
	o.trees[id] = entries
	return entries, nil
}

func (e treeEntry) subtreeID() string {
	if e.mode != treeMode {
		return ""
	}
	return e.id
}

// findIndexEntries returns the index entry that the tree treeID has for filePath, or none.
func (o *objectReader) findIndexEntries(treeID, filePath string) ([]gitindex.Entry, error) {
	entry := treeEntry{treeMode, treeID}
	for name := range strings.SplitSeq(filePath, "/") {
		entries, err := o.readTree(entry.subtreeID())
		if entry = entries[name]; err != nil || entry.id == "" {
			return nil, err
		}
	}
	if entry.mode == treeMode {
		return nil, nil
	}
	id, err := hex.DecodeString(entry.id)
	return []gitindex.Entry{gitindex.NewEntry(filePath, entry.mode, id)}, err
}

// visitChangedFiles calls visit with the path, below prefix, of each file that treeID has and baseID does not have identically.
func (o *objectReader) visitChangedFiles(baseID, treeID, prefix string, visit func(path string)) error {
	if treeID == baseID {
		return nil
	}
	base, baseErr := o.readTree(baseID)
	entries, err := o.readTree(treeID)
	if err := errors.Join(baseErr, err); err != nil {
		return err
	}
	for name, entry := range entries {
		if entry.mode == treeMode {
			if err := o.visitChangedFiles(base[name].subtreeID(), entry.id, path.Join(prefix, name), visit); err != nil {
				return err
			}
		} else if entry.id != base[name].id && entry.mode != gitindex.Gitlink {
			visit(path.Join(prefix, name))
		}
	}
	return nil
}
