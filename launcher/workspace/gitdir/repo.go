// Package gitdir lets git work in a box while the host's git directory stays
// out of reach. The box gets a private git directory that borrows the host's
// objects read-only, and refs, HEAD and the index are reconciled three ways.
//
//	private, err := gitdir.Plan(options) // changes nothing
//	err = private.Prepare(ctx, mapStat)
//	go private.Watch(ctx, hooks)
//	summary, err := gitdir.Settle(ctx, run) // in this process or a later one
//
// Only checked objects, refs and staged entries come out of a box: never
// config or hooks. No commit that the host had becomes unreachable, and host
// git never has the private directory as its git directory.
package gitdir

import (
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
)

// Repo is a repository on the host. Its paths are absolute and hold no links.
type Repo struct {
	// Top is the root of the working tree.
	Top string
	// GitDir holds HEAD and the index; CommonDir holds objects, refs and
	// config. They differ only in a linked worktree.
	GitDir, CommonDir string

	settings
	// boxWrites lists folders besides Top from which no program may be run.
	boxWrites []string
	// objects, if set, is read in place of the repository's own store.
	objects string
}

// Discover finds the repository that holds workspace, which must hold no
// links. It returns nil if there is none, and starts no process. A repository
// above the workspace counts only if it is the caller's and is not the home
// folder, whose history is no part of any project.
func Discover(workspace string) (*Repo, error) {
	home, _ := filepath.EvalSymlinks(os.Getenv("HOME"))
	for top := workspace; top == workspace || top != "/" && !fspath.Within(home, top); top = filepath.Dir(top) {
		repo, err := Open(top)
		switch {
		case err != nil:
			return nil, err
		case repo == nil && top == "/":
			return nil, nil
		case repo == nil:
			continue
		case top == workspace:
			return repo, nil
		case fspath.Within(workspace, repo.GitDir):
			return nil, message.WithFix(fmt.Errorf("%q is inside a git directory", workspace), "run from the working tree, %q", top)
		case ownedByCaller(repo.GitDir):
			return repo, nil
		}
	}
	return nil, nil
}

// Open opens the repository whose working tree starts at top. It returns nil if there is none.
func Open(top string) (*Repo, error) {
	dotGit := filepath.Join(top, ".git")
	info, err := os.Lstat(dotGit)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return nil, nil
	case err != nil:
		return nil, err
	case info.Mode().IsRegular():
		return followPointer(top)
	case !info.IsDir():
		return nil, message.WithFix(fmt.Errorf("%q is a link or a special file, which cannot be protected", dotGit),
			"move the git directory there, or use `git worktree add`")
	case !fspath.Taken(filepath.Join(dotGit, "HEAD")):
		return nil, nil
	case fspath.Taken(filepath.Join(dotGit, "commondir")):
		return nil, message.WithFix(fmt.Errorf("%q redirects git to another repository", filepath.Join(dotGit, "commondir")), "remove that file")
	}
	repo := &Repo{Top: top, GitDir: dotGit, CommonDir: dotGit}
	return repo, repo.loadSettings()
}

// followPointer opens a linked worktree or a submodule. The git directory must
// name top in return, or an edited pointer would hand any repository to a box.
func followPointer(top string) (*Repo, error) {
	pointer := filepath.Join(top, ".git")
	gitDir, err := readPath(pointer, "gitdir: ")
	if err != nil {
		return nil, message.WithFix(fmt.Errorf("%q does not lead to a git directory: %w", pointer, err),
			"run `git worktree repair` in the main working tree, or remove that file")
	}
	repo := &Repo{Top: top, GitDir: gitDir, CommonDir: gitDir}
	common, err := readPath(filepath.Join(gitDir, "commondir"), "")
	linked := err == nil
	if linked {
		repo.CommonDir = common
	}
	if err := repo.loadSettings(); err != nil {
		return nil, err
	}
	var back string
	if linked && filepath.Dir(gitDir) == filepath.Join(common, "worktrees") {
		back, _ = readPath(filepath.Join(gitDir, "gitdir"), "")
	} else if tree := repo.config.Get("core", "", "worktree"); tree != "" && !linked {
		back, _ = resolve(gitDir, tree+"/.git")
	}
	if back != pointer {
		return nil, message.WithFix(fmt.Errorf("%q names %q, which does not belong to this folder", pointer, gitDir),
			"if it should, run `git worktree repair` here, or for a separate git directory `git config core.worktree \"$PWD\"`")
	}
	return repo, nil
}

// pathIn is the path that a one-line file holds after prefix.
func pathIn(file, prefix string) (string, error) {
	text, err := readFile(hostFiles(filepath.Dir(file)), filepath.Base(file), maxLineBytes)
	path, found := strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), prefix)
	if err == nil && !found {
		err = fmt.Errorf("it does not start with %q", prefix)
	}
	return path, err
}

// readPath resolves pathIn.
func readPath(file, prefix string) (string, error) {
	path, err := pathIn(file, prefix)
	if err != nil {
		return "", err
	}
	return resolve(filepath.Dir(file), path)
}

func resolve(dir, path string) (string, error) {
	if !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	return filepath.EvalSymlinks(path)
}

func ownedByCaller(path string) bool {
	var stat syscall.Stat_t
	return syscall.Stat(path, &stat) == nil && int(stat.Uid) == os.Geteuid()
}

func (r *Repo) hash() crypto.Hash {
	if r.config.Get("extensions", "", "objectformat") == "sha256" {
		return crypto.SHA256
	}
	return crypto.SHA1
}
