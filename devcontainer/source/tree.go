// Package source reads the files that describe a dev container. They are the
// project's, and so untrusted: no path leads out of the workspace or to a hidden
// file, and every file that was read is on record, to be compared with what the
// caller trusted.
package source

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"agentbox/launcher/disk"
	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
)

// MaxFile is the size of the largest file that is parsed.
const MaxFile = 1 << 20

// The reasons why a path may not be used.
var (
	ErrOutside = errors.New("it lies outside the workspace")
	ErrHidden  = errors.New("it is hidden from the box (--readable shows a file that is hidden by default)")
)

// Tree is a workspace.
type Tree struct {
	// Dir and Hidden are absolute, with links resolved.
	Dir    string
	Hidden []string
	// Digests has an entry for each file that was read or packed.
	Digests Digests
}

// Digests identifies the contents of files, by their names in the workspace.
type Digests map[string]string

// NotIn lists the files that other lacks, or has with other content.
func (d Digests) NotIn(other Digests) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d)), func(name string) bool { return d[name] == other[name] })
}

// New opens nothing yet.
func New(dir string, hidden []string) *Tree {
	return &Tree{Dir: dir, Hidden: hidden, Digests: Digests{}}
}

// Fresh is the same workspace, with nothing on record.
func (t *Tree) Fresh() *Tree { return New(t.Dir, t.Hidden) }

// Name is how messages and Digests call a path.
func (t *Tree) Name(path string) string {
	if path == t.Dir {
		return "."
	}
	return strings.TrimPrefix(path, t.Dir+"/")
}

// Resolve follows the links in an absolute path, which need not exist.
func (t *Tree) Resolve(path string) (string, error) {
	resolved := fspath.Resolve(path)
	switch {
	case !fspath.Within(resolved, t.Dir):
		return resolved, ErrOutside
	case t.hides(resolved):
		return resolved, ErrHidden
	}
	return resolved, nil
}

// hides counts git's own folder in, as its config can hold a token.
func (t *Tree) hides(path string) bool {
	return slices.Contains(strings.Split(t.Name(path), "/"), ".git") ||
		fspath.WithinAny(path, t.Hidden)
}

// Read returns a file's text, without a byte order mark.
func (t *Tree) Read(path string) ([]byte, error) {
	content, err := t.read(path)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, fmt.Errorf("cannot read %s: %w", t.Name(path), err)
	}
	if err := t.record(t.Name(path), fmt.Sprintf("%x", sha256.Sum256(content))); err != nil {
		return nil, err
	}
	return []byte(strings.TrimPrefix(string(content), byteOrderMark)), nil
}

func (t *Tree) read(path string) ([]byte, error) {
	resolved, err := t.Resolve(path)
	if err != nil {
		return nil, err
	}
	file, err := t.open(t.Name(resolved))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return disk.ReadAll(file, MaxFile)
}

// open follows no link, as a box that is running could swap one in after Resolve.
func (t *Tree) open(name string) (*os.File, error) {
	root, err := safefs.Open(t.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, _, err := root.OpenFile(name)
	return file, err
}

// record refuses a file that is no longer what was checked a moment ago.
func (t *Tree) record(name, digest string) error {
	if known, seen := t.Digests[name]; seen && known != digest {
		return fmt.Errorf("%s changed while it was being read", name)
	}
	t.Digests[name] = digest
	return nil
}
