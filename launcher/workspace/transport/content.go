package transport

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"agentbox/launcher/pkg/safefs"
)

const (
	chunkBytes = 256 << 10
	// blockBytes is the least disk space that a chunk is taken to need.
	blockBytes = 4096
)

func isLarge(stat safefs.Stat) bool {
	return stat.Kind() == safefs.File && stat.Size > safefs.MaxInlineBytes
}

// putContent sends Data, or else the chunks of File that are no holes. It returns an error of reading File.
func (e encoder) putContent(content *safefs.Content) error {
	if !isLarge(content.Stat) {
		e.putBytes(content.Data)
		return nil
	}
	defer e.putBytes(nil)
	extents, err := safefs.Extents(content.File, content.Stat.Size)
	buffer := make([]byte, chunkBytes)
	for _, extent := range extents {
		for offset, end := extent.Offset, extent.Offset+extent.Length; offset < end; offset += chunkBytes {
			count, err := content.File.ReadAt(buffer[:min(chunkBytes, end-offset)], offset)
			if errors.Is(err, io.EOF) {
				return safefs.ErrChanged
			} else if err != nil {
				return err
			}
			e.putBytes(buffer[:count])
			if e.putInt(offset); e.Flush() != nil {
				return nil //nolint:nilerr // the encoder keeps it
			}
		}
	}
	return err
}

// getData receives the content of anything but a large file.
func (d *decoder) getData(stat safefs.Stat) []byte {
	if stat.Kind() == safefs.Link {
		target := d.getBytes(maxLinkBytes)
		if len(target) == 0 || bytes.IndexByte(target, 0) >= 0 {
			d.reject("the link target %.200q", target)
		}
		return target
	}
	data := d.getBytes(safefs.MaxInlineBytes)
	if stat.Kind() == safefs.File && int64(len(data)) != stat.Size {
		d.reject("%d bytes for a file of %d", len(data), stat.Size)
	}
	return data
}

// getChunks receives a large file into the empty file to. reserve may be nil, and otherwise precedes each write.
func (d *decoder) getChunks(to *os.File, size int64, reserve func(byteCount int64) error) {
	if err := to.Truncate(size); errors.Is(err, unix.EFBIG) || errors.Is(err, unix.EINVAL) {
		d.fail(newError("a file of %d bytes is too large for the file system", size))
	} else {
		d.fail(err)
	}
	buffer := make([]byte, chunkBytes)
	for end := int64(0); ; {
		chunk := buffer[:d.getCount(chunkBytes)]
		if len(chunk) == 0 {
			return
		}
		_, err := io.ReadFull(d.reader, chunk)
		d.checkRead(err)
		offset, length := d.getSize(), int64(len(chunk))
		if offset < end || offset > size-length {
			d.reject("%d bytes at offset %d of a file of %d", length, offset, size)
		} else if end = offset + length; reserve != nil {
			d.fail(reserve(max(length, blockBytes)))
		}
		if d.err == nil {
			_, d.err = to.WriteAt(chunk, offset)
		}
	}
}

// getContent keeps a large file in spoolDir, under no name. It returns nil after an error.
func (d *decoder) getContent(stat safefs.Stat, spoolDir string, reserve func(byteCount int64) error) *safefs.Content {
	content := &safefs.Content{Stat: stat}
	if !isLarge(stat) {
		content.Data = d.getData(stat)
	} else if file, err := os.CreateTemp(spoolDir, "spool-"); err != nil {
		d.fail(err)
	} else {
		content.File, d.err = file, cmp.Or(d.err, os.Remove(file.Name()))
		d.getChunks(file, stat.Size, reserve)
	}
	if d.err != nil {
		content.Close()
		return nil
	}
	return content
}
