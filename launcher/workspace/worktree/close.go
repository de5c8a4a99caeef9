package worktree

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"agentbox/launcher/disk"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/gitdir/gitindex"
)

// Close keeps or removes the tree, and says which. keepFor, if not empty, is
// the caller's own reason to keep it. When in doubt, the tree stays.
func (t *Tree) Close(ctx context.Context, keepFor string) string {
	defer t.inUse.Close()
	kept := func(why any) string { return fmt.Sprintf("worktree %s is kept in %s: %v", t.Name, t.Dir, why) }
	if keepFor != "" {
		return kept(keepFor)
	}
	turn, err := disk.Lock(filepath.Dir(t.Dir), unix.LOCK_EX)
	if err != nil {
		return kept(err)
	}
	defer turn.Close()
	repo, refs, err := t.own(ctx)
	if err != nil {
		return kept(err)
	}
	if why := t.reasonToKeep(ctx, repo, refs); why != "" {
		return kept(why)
	}
	// Without --force, git would run `git status` in nested repositories, with the box's config.
	if _, err := t.repo.Git(ctx, "", "worktree", "remove", "--force", t.Dir); err != nil {
		return kept(err)
	}
	if t.newBranch && refs[t.branch()] == t.start && t.repo.MoveRefs(ctx, "agentbox", []gitdir.RefChange{{Name: t.branch(), Old: t.start}}) == nil {
		return fmt.Sprintf("worktree %s and its branch, which had no new commits, are removed", t.Name)
	}
	return fmt.Sprintf("worktree %s is removed; its branch is kept", t.Name)
}

func (t *Tree) reasonToKeep(ctx context.Context, repo *gitdir.Repo, refs gitdir.Refs) string {
	asked := t.End == "remove"
	switch {
	case t.End == "keep":
		return "as asked"
	case unix.Flock(int(t.inUse.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil:
		return "another run is using it"
	case refs.Commit() != t.start && !asked:
		return "it has new commits"
	case refs["HEAD"] == refs.Commit():
		return "its HEAD is on no branch"
	case !t.newBranch && !asked:
		return "its branch was there before this run"
	}
	args := []string{"status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty"}
	if !asked {
		args = append(args, "--ignored")
	}
	changes, err := repo.Git(ctx, "", args...)
	if err != nil {
		return err.Error()
	}
	if changes != "" {
		return "it has files that are not committed"
	}
	index, err := repo.Index(ctx)
	if err != nil {
		return err.Error()
	}
	for _, entry := range index.Entries {
		if entry.Mode() != gitindex.Gitlink {
			continue
		}
		if files, _ := os.ReadDir(filepath.Join(t.Dir, string(entry.Path))); len(files) > 0 {
			return "it holds another repository"
		}
	}
	return ""
}
