package gitdir

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"agentbox/launcher/fspath"
	"agentbox/launcher/workspace/gitdir/gitconfig"
)

// adoptSubmodules gives each submodule that the box has cloned a clean git
// directory on the host. Without one, its .git file would lead nowhere, and
// host git would fail in the whole repository.
func (p *Private) adoptSubmodules(ctx context.Context) error {
	for i := 0; i < len(p.members) && len(p.members) < maxMembers; i++ {
		parent := p.members[i]
		if !parent.syncs() || !fspath.Taken(filepath.Join(p.options.Run.Dir, parent.Dir, "modules")) {
			continue
		}
		for _, module := range parent.repo.declaredModules() {
			repo := &Repo{Top: module.top, GitDir: filepath.Join(parent.repo.GitDir, "modules", module.name)}
			repo.CommonDir = repo.GitDir
			dir := filepath.Join(parent.Dir, "modules", module.name)
			known := slices.ContainsFunc(p.members, func(m *member) bool { return m.repo.GitDir == repo.GitDir })
			if known || pointerTarget(repo.Top) != repo.GitDir || !fspath.Taken(filepath.Join(p.options.Run.Dir, dir, head)) {
				continue
			}
			if err := p.adopt(ctx, parent, repo, dir); err != nil && temporary(err) {
				return err
			} else if err != nil {
				parent.Retain = true
				parent.note("the submodule %s was not carried over: %v", module.name, err)
			}
		}
	}
	return nil
}

func (p *Private) adopt(ctx context.Context, parent *member, repo *Repo, dir string) error {
	repo.boxWrites = parent.repo.boxWrites
	if err := repo.createSubmodule(ctx, parent.repo); err != nil {
		return err
	}
	refs, err := repo.Refs(ctx)
	if err != nil {
		return err
	}
	index, err := repo.flatIndex(ctx, repo.GitDir, "index")
	if err != nil {
		return err
	}
	m, err := p.newMember(repo)
	if err != nil {
		return err
	}
	// The box decides what is checked out. With no other base, it can only add to the refs.
	m.ParentDir, m.Dir, m.Adopted, m.base = parent.ParentDir, dir, true, Refs{head: refs[head]}
	m.note("this submodule was cloned in the box; `git submodule init` and `git submodule sync` give it its remote")
	if err = m.writeBaseIndex(index.data); err == nil {
		err = m.save()
	}
	if err != nil {
		p.members = p.members[:len(p.members)-1]
	}
	return err
}

// createSubmodule makes an empty git directory, or takes up the one that `git submodule deinit` left.
func (r *Repo) createSubmodule(ctx context.Context, parent *Repo) error {
	for dir := filepath.Dir(r.GitDir); dir != parent.GitDir; dir = filepath.Dir(dir) {
		if fspath.Taken(filepath.Join(dir, head)) {
			return errors.New("its name lies inside another submodule's")
		}
	}
	worktree, err := filepath.Rel(r.GitDir, r.Top)
	if err != nil {
		return err
	}
	if !fspath.Taken(filepath.Join(r.GitDir, head)) {
		if err := createGitDir(r.GitDir, parent); err != nil {
			return err
		}
	}
	if err := r.loadSettings(); err != nil {
		return err
	}
	switch r.config.Get("core", "", "worktree") {
	case "":
		_, err = r.Git(ctx, "", "config", "core.worktree", worktree)
	case worktree:
	default:
		err = errors.New("its name belongs to another folder")
	}
	return err
}

func createGitDir(dir string, parent *Repo) error {
	config := gitconfig.Config{setting("core", "", "repositoryformatversion", "0"), setting("core", "", "bare", "false")}
	if format := parent.config.Get("extensions", "", "objectformat"); format != "" {
		config[0].Value = "1"
		config = append(config, setting("extensions", "", "objectformat", format))
	}
	building, err := os.MkdirTemp(parent.GitDir, "agentbox-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(building)
	files := skeleton{head: []byte(symbolic + "refs/heads/main\n"), "config": []byte(config.Format())}
	if err := errors.Join(files.write(building+"/new", ""), os.MkdirAll(filepath.Dir(dir), 0o777)); err != nil {
		return err
	}
	return os.Rename(building+"/new", dir)
}
