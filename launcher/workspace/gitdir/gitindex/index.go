// Package gitindex reads and writes git's index file (gitformat-index(5),
// versions 2 to 4). Parse is safe on hostile bytes: it fails or returns sorted
// entries, and its memory is bounded.
package gitindex

import (
	"bytes"
	"cmp"
	"crypto"
	_ "crypto/sha1" // the two hashes that name git's objects
	_ "crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// Offsets into an entry's fixed part, and the bits of its two flag words.
const (
	ctimeAt, inodeAt, modeAt, uidAt, gidAt, idAt = 0, 20, 24, 28, 32, 40

	assumeValid, extended, stageBits, lengthBits = 0x8000, 0x4000, 0x3000, 0x0fff
	skipWorktree, intentToAdd                    = 0x4000, 0x2000

	headerBytes = 12
	// maxPathBytes bounds what version 4's shared prefixes may expand to.
	maxPathBytes = 1 << 30
)

// Gitlink is the mode of a submodule's entry.
const Gitlink = 0o160000

// Errors of Parse.
var (
	ErrCorrupt = errors.New("the index is corrupt")
	// ErrNotFlat is for a split or sparse index, which only git can expand.
	ErrNotFlat = errors.New("the index is split or sparse")
)

// Index is a parsed index. It shares memory with the bytes it was parsed from.
type Index struct {
	Entries []Entry
	// trees is the cache of tree ids, which holds while no entry's content changes.
	trees []byte
}

// Entry is one stage of one path.
type Entry struct {
	Path        []byte
	fixed       []byte // times, inode, mode, owner, size and object id
	flags, more uint16
}

// NewEntry returns an entry at stage 0 without stat data.
func NewEntry(path string, mode uint32, id []byte) Entry {
	fixed := append(make([]byte, idAt, idAt+len(id)), id...)
	binary.BigEndian.PutUint32(fixed[modeAt:], mode)
	return Entry{Path: []byte(path), fixed: fixed}
}

// Mode is the file's type and permissions, as git records them.
func (e Entry) Mode() uint32 { return binary.BigEndian.Uint32(e.fixed[modeAt:]) }

// ID names the content.
func (e Entry) ID() []byte { return e.fixed[idAt:] }

// Stage is 0, or 1 to 3 in a conflict.
func (e Entry) Stage() int { return int(e.flags&stageBits) >> 12 }

// Skipped reports whether git leaves the working file alone.
func (e Entry) Skipped() bool { return e.more&skipWorktree != 0 }

// IntentOnly reports an entry from `git add -N`, which stages nothing.
func (e Entry) IntentOnly() bool { return e.more&intentToAdd != 0 }

// Skip tells git that the working file is absent on purpose.
func (e *Entry) Skip() { e.more |= skipWorktree }

// Unskip reverts Skip.
func (e *Entry) Unskip() { e.more &^= skipWorktree }

// Inode is the low 32 bits of the recorded inode number.
func (e Entry) Inode() uint32 { return binary.BigEndian.Uint32(e.fixed[inodeAt:]) }

// ChangeTime is the recorded ctime in nanoseconds.
func (e Entry) ChangeTime() int64 {
	return int64(binary.BigEndian.Uint32(e.fixed[ctimeAt:]))*1e9 + int64(binary.BigEndian.Uint32(e.fixed[ctimeAt+4:]))
}

// SetIdentity replaces Inode and ChangeTime. Like Chown, it writes to the bytes that were parsed.
func (e *Entry) SetIdentity(inode uint32, changeTime int64) {
	binary.BigEndian.PutUint32(e.fixed[inodeAt:], inode)
	binary.BigEndian.PutUint32(e.fixed[ctimeAt:], uint32(changeTime/1e9))
	binary.BigEndian.PutUint32(e.fixed[ctimeAt+4:], uint32(changeTime%1e9))
}

// Chown replaces the recorded owner, which git compares to spot a changed file.
func (e *Entry) Chown(uid, gid int) {
	binary.BigEndian.PutUint32(e.fixed[uidAt:], uint32(uid))
	binary.BigEndian.PutUint32(e.fixed[gidAt:], uint32(gid))
}

// Parse reads an index whose object ids are made by hash. No bytes are an empty index.
func Parse(data []byte, hash crypto.Hash) (*Index, error) {
	if len(data) == 0 {
		return &Index{}, nil
	}
	if len(data) < headerBytes+hash.Size() || string(data[:4]) != "DIRC" {
		return nil, ErrCorrupt
	}
	version, count := binary.BigEndian.Uint32(data[4:]), int(binary.BigEndian.Uint32(data[8:]))
	r := reader{rest: data[headerBytes : len(data)-hash.Size()], fixed: idAt + hash.Size(), compressed: version == 4}
	if version < 2 || version > 4 || count > len(r.rest)/r.fixed {
		return nil, ErrCorrupt
	}
	index := &Index{Entries: make([]Entry, count)}
	for i := range index.Entries {
		if !r.entry(&index.Entries[i]) {
			return nil, ErrCorrupt
		}
	}
	if err := index.readExtensions(r.rest); err != nil {
		return nil, err
	}
	if !slices.IsSortedFunc(index.Entries, compare) {
		return nil, ErrCorrupt
	}
	return index, nil
}

func compare(a, b Entry) int {
	return cmp.Or(bytes.Compare(a.Path, b.Path), a.Stage()-b.Stage())
}

type reader struct {
	rest, previous  []byte
	fixed, expanded int
	compressed      bool
}

func (r *reader) entry(e *Entry) bool {
	at := r.fixed + 2
	if len(r.rest) < at+2 {
		return false
	}
	e.fixed, e.flags = r.rest[:r.fixed], binary.BigEndian.Uint16(r.rest[r.fixed:])
	if e.flags&extended != 0 {
		e.more = binary.BigEndian.Uint16(r.rest[at:])
		at += 2
	}
	if r.compressed {
		r.rest = r.rest[at:]
		return r.compressedPath(e)
	}
	length := bytes.IndexByte(r.rest[at:], 0)
	end := (at + length + 8) &^ 7
	if length < 0 || end > len(r.rest) {
		return false
	}
	e.Path, r.rest = r.rest[at:at+length], r.rest[end:]
	return true
}

// compressedPath reads how much of the previous path to drop, then what to add.
func (r *reader) compressedPath(e *Entry) bool {
	drop := -1
	for more := true; more; r.rest = r.rest[1:] {
		if len(r.rest) == 0 {
			return false
		}
		drop, more = (drop+1)<<7|int(r.rest[0]&0x7f), r.rest[0]&0x80 != 0
		if drop > len(r.previous) {
			return false
		}
	}
	suffix, rest, found := bytes.Cut(r.rest, []byte{0})
	e.Path = slices.Concat(r.previous[:len(r.previous)-drop], suffix)
	r.rest, r.previous, r.expanded = rest, e.Path, r.expanded+len(e.Path)
	return found && r.expanded <= maxPathBytes
}

func (x *Index) readExtensions(rest []byte) error {
	for len(rest) >= 8 {
		end := 8 + int(binary.BigEndian.Uint32(rest[4:]))
		switch {
		case end > len(rest):
			return ErrCorrupt
		case rest[0] < 'A' || rest[0] > 'Z': // not optional
			return ErrNotFlat
		case string(rest[:4]) == "TREE":
			x.trees = rest[:end]
		}
		rest = rest[end:]
	}
	return nil
}

// CachedTreeID is the id of the tree that the entries form, or nil if git has not cached it.
func (x *Index) CachedTreeID(hash crypto.Hash) []byte {
	// The root comes first: an empty path, its entry count or -1, its subtree count, its id.
	root, rest, _ := bytes.Cut(x.trees[min(8, len(x.trees)):], []byte("\n"))
	if !bytes.HasPrefix(root, fmt.Appendf(nil, "\x00%d ", len(x.Entries))) || len(rest) < hash.Size() {
		return nil
	}
	return rest[:hash.Size()]
}

// Encode renders the index in the oldest version that can hold it.
func (x *Index) Encode(hash crypto.Hash) []byte {
	body := x.EncodeBody(hash)
	return append(body, Checksum(body, hash)...)
}

// Checksum returns the trailer of an index file that starts with body.
func Checksum(body []byte, hash crypto.Hash) []byte {
	sum := hash.New()
	sum.Write(body)
	return sum.Sum(nil)
}

// EncodeBody is Encode without the trailing checksum.
func (x *Index) EncodeBody(hash crypto.Hash) []byte {
	size := headerBytes + len(x.trees) + hash.Size()
	for _, e := range x.Entries {
		size += len(e.fixed) + len(e.Path) + 12
	}
	data := append(make([]byte, 0, size), "DIRC\x00\x00\x00\x02"...)
	data = binary.BigEndian.AppendUint32(data, uint32(len(x.Entries)))
	for _, e := range x.Entries {
		start, flags := len(data), e.flags&(assumeValid|stageBits)|uint16(min(len(e.Path), lengthBits))
		data = append(data, e.fixed...)
		if e.more == 0 {
			data = binary.BigEndian.AppendUint16(data, flags)
		} else {
			data = binary.BigEndian.AppendUint32(data, uint32(flags|extended)<<16|uint32(e.more))
			data[7] = 3
		}
		data = append(data, e.Path...)
		data = append(data, make([]byte, 8-(len(data)-start)%8)...)
	}
	return append(data, x.trees...)
}

func (x *Index) search(path string) int {
	i, _ := slices.BinarySearchFunc(x.Entries, Entry{Path: []byte(path)}, compare)
	return i
}

// At returns the stages of the file at path.
func (x *Index) At(path string) []Entry { return x.Entries[x.search(path):x.search(path+"\x00")] }

// Below returns the entries in the directory at path.
func (x *Index) Below(path string) []Entry {
	return x.Entries[x.search(path+"/"):x.search(path+"0")] // '0' follows '/'
}

// Under returns At(path) for a file, and Below(path) for a directory.
func (x *Index) Under(path string) []Entry {
	if file := x.At(path); len(file) > 0 {
		return file
	}
	return x.Below(path)
}
