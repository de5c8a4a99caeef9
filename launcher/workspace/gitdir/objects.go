package gitdir

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentbox/launcher/disk"
	"agentbox/launcher/workspace/gitdir/gitconfig"
)

// unpackLimit is git's own: fewer objects than this are not worth a pack.
const unpackLimit = 100

// importEach imports what it can, and says why not for each other id.
func (p *pass) importEach(ctx context.Context, ids []string) (refused map[string]error, again error) {
	refused = map[string]error{}
	slices.Sort(ids)
	bisect(slices.Compact(ids), func(ids []string) error { return p.importObjects(ctx, ids) }, func(id string, err error) {
		if refused[id] = err; temporary(err) {
			again = err
		}
	})
	return refused, again
}

// importObjects gives the host ids and all that they lead to. As in a fetch
// from a stranger, the side that reads the box's objects is not trusted: the
// side that receives hashes and checks each one, then that none is missing.
func (p *pass) importObjects(ctx context.Context, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	if err := p.stageObjects(ctx); err != nil {
		return err
	}
	missing := "--missing=error"
	if p.repo.isPartial() {
		missing = "--missing=allow-any"
	}
	walk := func(objects string, more ...string) (string, error) {
		cmd := p.repo.WithObjects(objects).Command(ctx, slices.Concat([]string{"rev-list", "--objects", "--no-object-names", missing}, more, []string{"--stdin", "--not", "--single-worktree", "--all"})...)
		cmd.Env = append(cmd.Env, "GIT_REF_PARANOIA=0")
		cmd.Stdin = strings.NewReader(strings.Join(ids, "\n") + "\n")
		return Output(cmd)
	}
	list, err := walk(p.path(".objects"))
	if err == nil && list != "" {
		err = p.transfer(ctx, list)
	}
	if err == nil {
		_, err = walk("", "--quiet")
	}
	return err
}

func (p *pass) transfer(ctx context.Context, list string) error {
	pack, err := spool(p.run.Dir)
	if err != nil {
		return err
	}
	defer pack.Close()
	send := p.repo.WithObjects(p.path(".objects")).Command(ctx, "pack-objects", "--stdout", "--quiet", "--local", "--delta-base-offset")
	send.Stdin, send.Stdout = strings.NewReader(list+"\n"), pack
	if _, err := Output(send); err != nil {
		return err
	}
	var header [12]byte
	if _, err := pack.ReadAt(header[:], 0); err != nil {
		return err
	}
	args := []string{"index-pack", "--stdin", "--strict"}
	switch count := binary.BigEndian.Uint32(header[8:]); {
	case count == 0:
		return nil
	case p.repo.isPartial(): // its trees may name blobs that only the remote has
		args = []string{"index-pack", "--stdin", "--fsck-objects", "--promisor"}
	case count < unpackLimit:
		args = []string{"unpack-objects", "-q", "--strict"}
	}
	if _, err := pack.Seek(0, io.SeekStart); err != nil {
		return err
	}
	receive := p.repo.Command(ctx, args...)
	receive.Stdin = pack
	_, err = Output(receive)
	return err
}

func (r *Repo) isPartial() bool {
	return slices.ContainsFunc(r.config, func(e gitconfig.Entry) bool {
		return e.Section == "remote" && e.Name == "promisor" && gitconfig.On(e.Value) || e.Section == "extensions" && e.Name == "partialclone"
	})
}

// stageObjects readies the box's objects for an import.
func (p *pass) stageObjects(ctx context.Context) error {
	if err := p.linkObjects(); err != nil || p.staged {
		return err
	}
	p.staged = true
	return errors.Join(p.importShallow(ctx), p.importLFS())
}

// linkObjects links the box's loose objects and packs into a store of ours,
// so that git meets no link, FIFO, alternate or commit graph of the box's making.
func (p *pass) linkObjects() error {
	store := p.path(".objects")
	if err := writeNew(store+"/info/alternates", []byte(cQuote(filepath.Join(p.repo.CommonDir, "objects"))+"\n")); err != nil {
		return err
	}
	// Packs come last, so that a concurrent repack hides nothing.
	for _, folder := range append(slices.DeleteFunc(names(p.root, "objects"), func(name string) bool { return len(name) != 2 }), "pack") {
		if err := p.linkFiles("objects/"+folder, filepath.Join(store, folder)); err != nil {
			return err
		}
	}
	return nil
}

func cQuote(path string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(path) + `"`
}

func (p *pass) linkFiles(from, to string) error {
	dir, err := openDir(p.root, from)
	if err != nil {
		return nil //nolint:nilerr // the walk will miss what was in it, and say so
	}
	defer dir.Close()
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	entries, _ := dir.Readdirnames(-1)
	for _, name := range entries {
		if !isID("1f"+name, p.repo.hash().Size()) && !strings.HasSuffix(name, ".pack") && !strings.HasSuffix(name, ".idx") {
			continue
		}
		link := filepath.Join(to, name)
		if err := unix.Linkat(int(dir.Fd()), name, unix.AT_FDCWD, link, 0); errors.Is(err, unix.EXDEV) {
			if err := copyObjectFile(dir, name, link); err != nil {
				return err
			}
			continue
		} else if err != nil && temporary(err) {
			return err
		} else if err != nil {
			continue
		}
		if info, err := os.Lstat(link); err != nil || !info.Mode().IsRegular() {
			if err := os.Remove(link); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyObjectFile replaces a hard link where dir is on another mount. It skips all but regular files.
func copyObjectFile(dir *os.File, name, destination string) error {
	fd, err := unix.Openat(int(dir.Fd()), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil //nolint:nilerr // the walk reports a missing object
	}
	source := os.NewFile(uintptr(fd), name)
	defer source.Close()
	info, err := source.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	partial, err := os.Create(destination + ".partial")
	if err != nil {
		return err
	}
	_, err = io.CopyN(partial, source, info.Size())
	if err := errors.Join(err, partial.Close()); err != nil {
		return errors.Join(err, os.Remove(partial.Name()))
	}
	return os.Rename(partial.Name(), destination)
}

// importShallow adds the ends of the box's shallow fetches to a repository
// that is shallow anyway. Commits that the host has never become ends.
func (p *pass) importShallow(ctx context.Context) error {
	path := filepath.Join(p.repo.CommonDir, "shallow")
	host, err := os.ReadFile(path)
	if err != nil && !p.Adopted {
		return unlessMissing(err)
	}
	box, _ := readFile(p.root, "shallow", maxTextBytes)
	ends := slices.DeleteFunc(strings.Fields(string(box)), func(id string) bool {
		return !isID(id, p.repo.hash().Size()) || strings.Contains(string(host), id)
	})
	if len(ends) == 0 {
		return nil
	}
	answers, err := p.repo.Git(ctx, strings.Join(ends, "\n")+"\n", "cat-file", "--batch-check")
	if err != nil {
		return err
	}
	for line := range strings.SplitSeq(answers, "\n") {
		if id, absent := strings.CutSuffix(line, " missing"); absent {
			host = append(host, id+"\n"...)
		}
	}
	return disk.Replace(path, host, 0o666)
}
