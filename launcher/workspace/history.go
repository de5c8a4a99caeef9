package workspace

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/policy"
	"agentbox/launcher/workspace/provenance"
)

// CheckMayLeave refuses to send the repositories' objects to another machine if
// git has stored a file that is hidden, or would be if it were still there.
func (w *Workspace) CheckMayLeave(ctx context.Context) error {
	var found []safefs.Path
	hidden := w.HiddenPaths()
	for _, repo := range w.reposInSight() {
		names, namesErr := storedNames(ctx, repo)
		present, contentErr := storedContent(ctx, repo, hidden)
		if err := errors.Join(namesErr, contentErr); err != nil {
			return message.WithFix(fmt.Errorf("cannot search the history of %q for hidden files: %w", repo.Top, err), "see `git fsck`, or run in a fresh clone")
		}
		for _, name := range names {
			if file := path.Join(repo.Top, name); fspath.WithinAny(file, hidden) || w.wouldHide(file) {
				present = append(present, file)
			}
		}
		for _, file := range present {
			found = append(found, w.relative(file))
		}
	}
	if slices.Sort(found); found != nil {
		return message.WithFix(fmt.Errorf("git has stored the hidden %s, and its objects would go to the box's machine", Few(slices.Compact(found))),
			"run in a clone that does not have them, such as a shallow one once they are untracked; or stop hiding them; or use a local engine")
	}
	return nil
}

// wouldHide goes by a file's name. A .env file that is there and not hidden is no secret from the box.
func (w *Workspace) wouldHide(file string) bool {
	return w.Hiding.IsNamed(file) || policy.IsEnvFile(file) && !safefs.InDependencies(string(w.relative(file))) && !fspath.Taken(file)
}

// reposInSight adds to the shared repositories those that the box gets as plain files.
func (w *Workspace) reposInSight() []*gitdir.Repo {
	repos := slices.Clone(w.sharedRepos)
	for _, top := range w.NestedRepos() {
		known := slices.ContainsFunc(repos, func(repo *gitdir.Repo) bool { return repo.Top == top })
		if repo, err := gitdir.Open(top); !known && err == nil && repo != nil && !fspath.WithinAny(repo.GitDir, w.HiddenPaths()) {
			repos = append(repos, repo)
		}
	}
	return repos
}

// storedNames lists the files of the index and of every commit, also of one that
// nothing leads to any more, such as a dropped stash.
func storedNames(ctx context.Context, repo *gitdir.Repo) ([]string, error) {
	objects, objectsErr := repo.Git(ctx, "", "cat-file", "--batch-all-objects", "--unordered", "--buffer", "--batch-check=%(objecttype) %(objectname)")
	var commits strings.Builder
	for line := range strings.SplitSeq(objects, "\n") {
		if id, ok := strings.CutPrefix(line, "commit "); ok {
			commits.WriteString(id + "\n")
		}
	}
	added, addedErr := repo.Git(ctx, commits.String(), "diff-tree", "--stdin", "--root", "-r", "-c", "-z", "--no-commit-id", "--name-only", "--diff-filter=A")
	staged, stagedErr := repo.Git(ctx, "", "ls-files", "-z")
	return slices.Compact(slices.Sorted(slices.Values(gitdir.Paths(added + staged)))), errors.Join(objectsErr, addedErr, stagedErr)
}

// storedContent picks the files whose present content is an object, as after a `git add` that was taken back.
func storedContent(ctx context.Context, repo *gitdir.Repo, files []string) (picked []string, err error) {
	top, err := safefs.Open(repo.Top)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	fileOf, ids := map[string]string{}, ""
	for _, file := range files {
		if name, ok := safefs.Below(file, repo.Top); ok {
			if content, _ := top.ReadFile(name, safefs.MaxInlineBytes); len(content) > 0 {
				for _, id := range provenance.BlobIDs(content) {
					fileOf[id], ids = file, ids+id+"\n"
				}
			}
		}
	}
	answers, err := repo.Git(ctx, ids, "cat-file", "--batch-check=%(objectname)")
	for answer := range strings.SplitSeq(answers, "\n") { // or "ID missing"
		if file, found := fileOf[answer]; found {
			picked = append(picked, file)
		}
	}
	return picked, err
}
