package gitdir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"agentbox/launcher/message"
	"agentbox/launcher/workspace/gitdir/gitindex"
)

// indexFile is an index as it was read. A missing one is empty and has no info.
type indexFile struct {
	*gitindex.Index
	data []byte
	info fs.FileInfo
	// expanded means that data is not what the file holds.
	expanded bool
}

// Index reads the host's index. It starts git only to expand a split or sparse
// one. A path relative to Top is tracked if len(index.Under(path)) > 0.
func (r *Repo) Index(ctx context.Context) (*gitindex.Index, error) {
	return r.IndexAt(ctx, r.indexPath())
}

// IndexAt reads a copy of the host's index.
func (r *Repo) IndexAt(ctx context.Context, path string) (*gitindex.Index, error) {
	file, err := r.flatIndex(ctx, filepath.Dir(path), filepath.Base(path))
	return file.Index, err
}

func (r *Repo) readIndex(dir files, name string) (file indexFile, err error) {
	if file.data, file.info, err = readFileInfo(dir, name, maxIndexBytes); unlessMissing(err) != nil {
		return file, err
	}
	file.Index, err = gitindex.Parse(file.data, r.hash())
	return file, err
}

// flatIndex reads an index that host git wrote.
func (r *Repo) flatIndex(ctx context.Context, dir, name string) (indexFile, error) {
	file, err := r.readIndex(hostFiles(dir), name)
	if errors.Is(err, gitindex.ErrNotFlat) {
		file, err = r.expand(ctx, file)
	}
	if err != nil {
		return file, message.WithFix(fmt.Errorf("cannot read the index of %q: %w", r.Top, err), "see what `git status` says there")
	}
	return file, nil
}

func (r *Repo) expand(ctx context.Context, file indexFile) (indexFile, error) {
	flat, err := r.editIndexCopy(ctx, file, "update-index", "--force-write-index")
	flat.info, flat.expanded = file.info, true
	return flat, err
}

// editIndexCopy runs git with args on a temporary copy of file, and returns the result as a flat index.
func (r *Repo) editIndexCopy(ctx context.Context, file indexFile, args ...string) (indexFile, error) {
	dir, err := os.MkdirTemp("", "agentbox-index-")
	if err != nil {
		return file, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "index")
	if file.info != nil {
		// By the original's mtime, git knows the entries whose stat data it must not trust.
		if err := errors.Join(os.WriteFile(path, file.data, 0o666), os.Chtimes(path, file.info.ModTime(), file.info.ModTime())); err != nil {
			return file, err
		}
	}
	cmd := r.Command(ctx, append([]string{"-c", "index.sparse=false", "-c", "core.splitIndex=false"}, args...)...)
	cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+path)
	if _, err := Output(cmd); err != nil {
		return file, err
	}
	return r.readIndex(hostFiles(dir), "index")
}

// updateIndex runs `git update-index -z`. The input comes from a file, as git
// would apply half of it from a pipe whose writer was killed.
func (r *Repo) updateIndex(ctx context.Context, input []byte, args ...string) error {
	if len(input) == 0 {
		return nil
	}
	file, err := spool(r.GitDir)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.WriteAt(input, 0); err != nil {
		return err
	}
	cmd := r.Command(ctx, append([]string{"update-index", "-z"}, args...)...)
	cmd.Stdin = file
	_, err = Output(cmd)
	return err
}
