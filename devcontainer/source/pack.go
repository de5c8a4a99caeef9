package source

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
)

// Selection is a folder, or one file, to put into an archive.
type Selection struct {
	// Path is absolute. As is its name in the archive, or "." for the top.
	Path, As string
	// Skip, if set, leaves an entry out by its name below Path. It returns fs.SkipDir to leave all below it out too.
	Skip func(name string, isDir bool) (bool, error)
}

// Track puts every file below dir on record.
func (t *Tree) Track(dir string) error {
	return t.Pack(tar.NewWriter(io.Discard), Selection{Path: dir, As: "."})
}

// Pack archives what a box could see of the selection, and puts it on record. Links stay links, and root owns everything.
func (t *Tree) Pack(archive *tar.Writer, selection Selection) error {
	top, err := t.Resolve(selection.Path)
	if err != nil {
		return fmt.Errorf("cannot use %s: %w", t.Name(selection.Path), err)
	}
	root, err := os.OpenRoot(t.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), t.Name(top), func(name string, entry fs.DirEntry, err error) error {
		full := path.Join(t.Dir, name)
		if t.hides(full) {
			if entry != nil && entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		if err != nil {
			return err
		}
		below := strings.TrimPrefix(strings.TrimPrefix(full, top), "/")
		if selection.Skip != nil && below != "" {
			if skip, err := selection.Skip(below, entry.IsDir()); skip || err != nil {
				return err
			}
		}
		return t.packEntry(archive, root, name, path.Join(selection.As, below))
	})
}

func (t *Tree) packEntry(archive *tar.Writer, root *os.Root, name, as string) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: as, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	switch info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = root.Readlink(name); err != nil {
			return err
		}
		return errors.Join(t.record(name+" ->", header.Linkname), archive.WriteHeader(header))
	case 0:
		header.Size = info.Size()
		return t.packFile(archive, header, name)
	}
	return nil // a socket, a pipe or a device
}

func (t *Tree) packFile(archive *tar.Writer, header *tar.Header, name string) error {
	file, err := t.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(archive, hash), file); err != nil {
		return err
	}
	return t.record(name, fmt.Sprintf("%x", hash.Sum(nil)))
}

// Stream runs write as its result is read. Close the result to stop it.
func Stream(write func(*tar.Writer) error) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		archive := tar.NewWriter(writer)
		err := write(archive)
		if err == nil {
			err = archive.Close()
		}
		writer.CloseWithError(err)
	}()
	return reader
}
