// Package blobfile stores many small byte strings in one file, which is far
// faster to fill than a file for each. A new version of a string reuses the space
// of the old one, so a string that is rewritten often takes bounded space.
//
// It keeps no index and no checksum: the caller stores each Ref, and validates what it reads.
package blobfile

import (
	"io"
	"os"
	"sync/atomic"
)

// Ref locates the space of one string. The zero Ref has none.
type Ref struct {
	Offset   int64  `json:"offset"`
	Capacity uint32 `json:"capacity"`
}

// PackedRef is a Ref in half the memory.
type PackedRef uint64

const capacityBits, offsetBits = 24, 40

// Pack returns zero, which has no space, for a Ref that does not fit.
func (r Ref) Pack() PackedRef {
	if r.Capacity>>capacityBits != 0 || r.Offset>>offsetBits != 0 {
		return 0
	}
	return PackedRef(r.Offset)<<capacityBits | PackedRef(r.Capacity)
}

// Unpack is the inverse of Pack.
func (p PackedRef) Unpack() Ref {
	return Ref{Offset: int64(p >> capacityBits), Capacity: uint32(p & (1<<capacityBits - 1))}
}

// File is safe for concurrent use.
type File struct {
	file *os.File
	size atomic.Int64
}

// Open opens the file at path with the flags of os.OpenFile.
func Open(path string, flags int) (*File, error) {
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	f := &File{file: file}
	size, err := file.Seek(0, io.SeekEnd)
	f.size.Store(size)
	return f, err
}

// Size counts all reserved bytes, those of abandoned Refs too.
func (f *File) Size() int64 { return f.size.Load() }

// Reserve returns previous if length bytes fit there, and otherwise new space.
func (f *File) Reserve(previous Ref, length int) Ref {
	if length <= int(previous.Capacity) {
		return previous
	}
	if previous.Capacity > 0 { // A string that has grown is likely to grow again.
		length *= 2
	}
	return Ref{Offset: f.size.Add(int64(length)) - int64(length), Capacity: uint32(length)}
}

// Write stores data in space from Reserve.
func (f *File) Write(ref Ref, data []byte) error {
	_, err := f.file.WriteAt(data, ref.Offset)
	return err
}

// Read returns the first length bytes at ref.
func (f *File) Read(ref Ref, length int64) ([]byte, error) {
	if length < 0 || length > int64(ref.Capacity) {
		return nil, io.ErrUnexpectedEOF
	}
	data := make([]byte, length)
	_, err := f.file.ReadAt(data, ref.Offset)
	return data, err
}

// Close releases the file.
func (f *File) Close() error { return f.file.Close() }
