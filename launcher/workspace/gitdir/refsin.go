package gitdir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

var errBoxMoved = errors.New("the box changed it meanwhile")

// swap replaces a file of the box by git's own protocol: take NAME.lock, check
// that nothing has changed, rename. With no data it removes the file.
func (p *pass) swap(name string, data []byte, modified time.Time, unchanged func() bool) error {
	lock := name + ".lock"
	if err := p.root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	file, err := p.root.OpenFile(lock, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	switch err = errors.Join(err, file.Close(), p.root.Chtimes(lock, modified, modified)); {
	case err != nil:
	case !unchanged():
		err = fmt.Errorf("%s: %w", name, errBoxMoved)
	case data == nil:
		err = unlessMissing(p.root.Remove(name))
	default:
		if err = p.root.Rename(lock, name); err == nil {
			return nil
		}
	}
	return errors.Join(err, p.root.Remove(lock))
}

// moveRefsIn shows the box what the host has done: they share the files, so they must share the history.
func (p *pass) moveRefsIn() error {
	if err := p.unpackDeleted(); err != nil {
		return err
	}
	slices.SortStableFunc(p.toBox, func(a, b RefChange) int { return cmp.Compare(turn(a), turn(b)) })
	var first error
	for _, change := range p.toBox {
		var data []byte
		if change.New != "" {
			data = []byte(change.New + "\n")
		}
		if err := p.swap(change.Name, data, time.Time{}, func() bool { return p.stillAt(change) }); err != nil {
			first = cmp.Or(first, err)
			continue
		}
		if p.base.set(change.Name, change.New); change.New == "" {
			// Leftovers would be in the way of a ref named like their folder, or below their name.
			_ = p.root.Remove("logs/" + change.Name)
			if strings.Count(change.Name, "/") > 2 {
				_ = p.root.Remove(path.Dir(change.Name))
			}
		}
	}
	return first
}

func (p *pass) samePacked() bool { return stampOf(p.root.Lstat("packed-refs")) == p.packedStamp }

func (p *pass) stillAt(change RefChange) bool {
	text, err := readFile(p.root, change.Name, maxLineBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return p.samePacked()
	}
	return strings.TrimSpace(string(text)) == change.Old
}

// unpackDeleted takes the refs that are about to be deleted out of the box's packed-refs.
func (p *pass) unpackDeleted() error {
	deleted := slices.DeleteFunc(slices.Clone(p.toBox), func(c RefChange) bool { return c.New != "" })
	if len(deleted) == 0 {
		return nil
	}
	text, err := readFile(p.root, "packed-refs", maxRefsBytes)
	refs, parseErr := parsePacked(text, p.repo.hash().Size())
	if err := cmp.Or(err, parseErr); err != nil {
		return err
	}
	if err := p.swap("packed-refs", refs.after(deleted).packedText(), time.Time{}, p.samePacked); err != nil {
		return err
	}
	p.packedStamp = stampOf(p.root.Lstat("packed-refs"))
	return nil
}
