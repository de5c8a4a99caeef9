package safefs

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// MaxInlineBytes is the size of the largest file that a Content holds in memory.
const MaxInlineBytes = 1 << 20

// ErrChanged means that a file is not the version that the caller expected.
var ErrChanged = errors.New("the file changed during the operation")

// Content is one version of a file, link or directory, ready to be copied.
type Content struct {
	Stat Stat
	// Data is a link's target, or a file of at most MaxInlineBytes.
	Data []byte
	// File is set for a larger file. It can still change, so stat it again after a copy.
	File *os.File
}

// Close releases c, which may be nil.
func (c *Content) Close() {
	if c != nil && c.File != nil {
		_ = c.File.Close()
	}
}

// Grew reports whether s may be earlier with more bytes appended.
func (s Stat) Grew(earlier Stat) bool { return s.ID == earlier.ID && s.Size > earlier.Size }

// ReadContent reads the version of name that expected describes, or fails with
// ErrChanged. With allowGrowth, it takes the start of a file that has grown since.
func (r *Root) ReadContent(name string, expected Stat, allowGrowth bool) (content *Content, err error) {
	content = &Content{Stat: expected}
	var actual Stat
	switch expected.Kind() {
	case Link:
		target, readErr := r.Readlink(name)
		content.Data = []byte(target)
		if actual, err = r.Stat(name); err == nil && actual == expected {
			err = readErr
		}
	case File:
		err = r.at("read", name, false, func(dir int, base string) (err error) {
			actual, err = content.read(dir, base)
			return err
		})
	default:
		return content, nil
	}
	if Missing(err) || errors.Is(err, unix.ENXIO) || err == nil && !actual.SameVersion(expected) && (!allowGrowth || !actual.Grew(expected)) {
		err = ErrChanged
	}
	if err != nil {
		content.Close()
		return nil, err
	}
	return content, nil
}

// read returns the file's Stat from after the read.
func (c *Content) read(dir int, name string) (Stat, error) {
	fd, err := unix.Openat(dir, name, readFlags, 0)
	if err != nil {
		return Stat{}, err
	}
	if c.Stat.Size > MaxInlineBytes {
		c.File = os.NewFile(uintptr(fd), name)
		return statOpen(fd)
	}
	defer func() { _ = unix.Close(fd) }()
	c.Data = make([]byte, c.Stat.Size)
	for offset, count := 0, 1; offset < len(c.Data) && count > 0 && err == nil; offset += count {
		count, err = unix.Pread(fd, c.Data[offset:], int64(offset))
	}
	stat, statErr := statOpen(fd)
	if statErr != nil || stat.Kind() != File {
		return stat, statErr
	}
	return stat, err
}

// Create makes a new file or link at name, with the permissions and the
// modification time of content.Stat. A failure leaves nothing at name.
func (r *Root) Create(name string, content *Content) (stat Stat, err error) {
	err = r.change("create", name, false, func(dir int, base string) error {
		created, err := content.create(dir, base)
		if err == nil {
			modified := unix.NsecToTimespec(content.Stat.Modified)
			err = unix.UtimesNanoAt(dir, base, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
		}
		if err == nil {
			stat, err = statAt(dir, base)
		}
		if err == nil && stat.Kind() == File && stat.Perm() != content.Stat.Perm() { // the umask has removed bits
			if err = chmodAt(dir, base, content.Stat.Perm()); err == nil {
				stat, err = statAt(dir, base)
			}
		}
		if err != nil && created {
			_ = unix.Unlinkat(dir, base, 0)
		}
		return err
	})
	return stat, err
}

func (c *Content) create(dir int, name string) (created bool, err error) {
	if c.Stat.Kind() == Link {
		err = unix.Symlinkat(string(c.Data), dir, name)
		return err == nil, err
	}
	if c.File != nil && cloneToName(c.File, dir, name) == nil {
		return true, nil
	}
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, c.Stat.Perm()&0o777)
	if err != nil {
		return false, err
	}
	return true, c.writeAndClose(fd, name)
}

// Overwrite replaces the content of the file at name and keeps its inode, which a bind mount of that file needs.
func (r *Root) Overwrite(name string, content *Content) (stat Stat, err error) {
	err = r.at("overwrite", name, false, func(dir int, base string) error {
		if err := chmodAt(dir, base, 0o600); err != nil {
			return err
		}
		fd, err := unix.Openat(dir, base, unix.O_WRONLY|unix.O_TRUNC|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		return errors.Join(content.writeAndClose(fd, base), chmodAt(dir, base, content.Stat.Perm()), r.SetModified(name, content.Stat.Modified))
	})
	if err != nil {
		return stat, err
	}
	return r.Stat(name)
}

func (c *Content) writeAndClose(fd int, name string) error {
	if c.File != nil {
		to := os.NewFile(uintptr(fd), name)
		return errors.Join(copySparse(to, c.File, c.Stat.Size), to.Close())
	}
	var err error
	for data := c.Data; len(data) > 0 && err == nil; {
		var count int
		count, err = unix.Write(fd, data)
		data = data[max(count, 0):]
	}
	return errors.Join(err, unix.Close(fd))
}

// Extent is a range of a file that is not a hole.
type Extent struct{ Offset, Length int64 }

// Extents lists the data in the first size bytes of file. It moves the file's offset.
func Extents(file *os.File, size int64) (extents []Extent, err error) {
	for offset := int64(0); offset < size; {
		start, err := file.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || err == nil && start >= size {
			break
		} else if err != nil {
			return nil, err
		}
		if offset, err = file.Seek(start, unix.SEEK_HOLE); err != nil {
			return nil, err
		}
		offset = max(offset, start+1) // The file may be changing.
		extents = append(extents, Extent{start, min(offset, size) - start})
	}
	return extents, nil
}

func copySparse(to, from *os.File, size int64) error {
	if cloneToFile(from, to) == nil {
		return to.Truncate(size)
	}
	extents, err := Extents(from, size)
	if err != nil {
		return err
	}
	for _, extent := range extents {
		_, fromErr := from.Seek(extent.Offset, io.SeekStart)
		_, toErr := to.Seek(extent.Offset, io.SeekStart)
		if _, err := io.Copy(to, io.LimitReader(from, extent.Length)); errors.Join(fromErr, toErr, err) != nil {
			return errors.Join(fromErr, toErr, err)
		}
	}
	return to.Truncate(size)
}

// SameData compares the kind and the bytes of two Contents. A file that cannot be read differs.
func (c *Content) SameData(other *Content) bool {
	if c.Stat.Kind() != other.Stat.Kind() || c.Stat.Size != other.Stat.Size {
		return false
	} else if c.File == nil || other.File == nil {
		return c.File == other.File && bytes.Equal(c.Data, other.Data)
	}
	ours, ourErr := Extents(c.File, c.Stat.Size)
	theirs, theirErr := Extents(other.File, c.Stat.Size)
	a, b := make([]byte, 256<<10), make([]byte, 256<<10)
	for _, extent := range append(ours, theirs...) {
		for offset, end := extent.Offset, extent.Offset+extent.Length; offset < end; offset += int64(len(a)) {
			length := min(int64(len(a)), end-offset)
			_, aErr := c.File.ReadAt(a[:length], offset)
			_, bErr := other.File.ReadAt(b[:length], offset)
			if aErr != nil || bErr != nil || !bytes.Equal(a[:length], b[:length]) {
				return false
			}
		}
	}
	return ourErr == nil && theirErr == nil
}

// ReadContentAt opens the file or link at an absolute path, which must have no link on the way.
func ReadContentAt(file string) (*Content, error) {
	dir, name := path.Split(file)
	root, err := Open(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	stat, err := root.Stat(name)
	if err != nil {
		return nil, err
	}
	return root.ReadContent(name, stat, false)
}
