package gitdir

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
)

// mount shows the private directory where the host's is, so that the paths in .git files hold on both sides.
func (p *Private) mount(m *member) error {
	bind := func(source, target, why string) {
		p.Mounts = append(p.Mounts, plan.Mount{Kind: plan.Bind, Source: source, Target: target, Why: why})
	}
	repo := m.repo
	m.target = repo.GitDir
	if pointer := filepath.Join(repo.Top, ".git"); pointer != repo.GitDir {
		bind(pointer, pointer, "the pointer to the git directory")
		m.target = cmp.Or(pointerTarget(repo.Top), m.target)
	}
	p.Mounts = append(p.Mounts, plan.Mount{Kind: plan.Bind, Source: m.boxPath(m.name), Target: m.target, Writable: !m.ReadOnly, GitDir: true, Why: "the private git directory"})
	if lfs, err := filepath.EvalSymlinks(repo.lfsObjects()); err == nil && (lfs == repo.lfsObjects() || !fspath.Within(repo.lfsObjects(), repo.CommonDir)) {
		bind(lfs, m.borrowedLFS(), "the host's LFS objects")
	}
	return lend(filepath.Join(repo.CommonDir, "objects"), m.borrowed(), 0, func(source, target string) { bind(source, target, "the host's git objects") })
}

// pointerTarget is the folder that top's .git file names, with no link resolved.
func pointerTarget(top string) string {
	path, err := pathIn(filepath.Join(top, ".git"), "gitdir: ")
	if err != nil {
		return ""
	}
	return fspath.From(top, path)
}

// lend shows an object store, and those that it borrows from in turn.
func lend(dir, target string, depth int, bind func(source, target string)) error {
	source, err := filepath.EvalSymlinks(dir)
	switch {
	case depth > 5 || err != nil && depth > 0: // git does without these too
		return nil
	case err != nil || filepath.Base(source) != "objects" || depth == 0 && source != dir:
		return message.WithFix(fmt.Errorf("%q is not a folder of git objects", dir), "repair the repository, or run in a clone of it")
	}
	bind(source, target)
	text, _ := os.ReadFile(filepath.Join(source, "info/alternates"))
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSuffix(line, "\n"); line != "" && line[0] != '#' {
			if unquoted, err := strconv.Unquote(line); err == nil && line[0] == '"' {
				line = unquoted
			}
			if err := lend(fspath.From(source, line), fspath.From(target, line), depth+1, bind); err != nil {
				return err
			}
		}
	}
	return nil
}

// coverHostDirs hides a git directory that a root would show away from its
// working tree, such as the main repository of a linked worktree.
func (p *Private) coverHostDirs() {
	for _, m := range p.members {
		dir := m.repo.CommonDir
		covered := slices.ContainsFunc(p.Mounts, func(mount plan.Mount) bool {
			return fspath.Within(dir, mount.Target) && fspath.WithinAny(mount.Target, p.roots())
		})
		if fspath.WithinAny(dir, p.roots()) && !covered {
			p.Mounts = append(p.Mounts, plan.Mount{Kind: plan.Scratch, Target: dir, Writable: true, Why: "covers the host's git directory"})
		}
	}
}
