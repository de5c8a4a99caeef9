package workspace

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/provenance"
)

// committedFile is a path's state in a commit or in the index.
type committedFile struct{ name, mode, id string }

// findCommitted names the protected paths that the box committed, stashed or staged.
// They are held out of the working tree, but the user's next checkout would bring them in.
// It also keeps a later box from checking them out as if they were the user's.
func (w *Workspace) findCommitted(ctx context.Context, moved gitdir.Summary) (names []safefs.Path, err error) {
	var ids []string
	for _, moves := range moved.Repos {
		repo, _ := gitdir.Open(string(moves.Top))
		if repo == nil {
			continue
		}
		seen := map[committedFile]bool{}
		for _, file := range append(changedByCommits(ctx, repo.WithObjects(moves.Objects), moves), changedInIndex(ctx, repo, moves)...) {
			whole, kind := path.Join(repo.Top, file.name), file.getKind()
			r, name := w.findRoot(whole)
			if seen[file] || r == nil || r.policy == nil || !r.policy.Protects(name, kind) {
				continue
			}
			seen[file] = true
			if branches := w.findBranches(whole); len(names) >= maxListed || branches == nil || !branches.Has(whole, provenance.Version{Mode: file.mode, IDs: []string{file.id}}, w.authored) {
				ids, names = append(ids, file.id), append(names, w.relative(whole))
			}
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	return names[:min(len(names), maxListed)], w.authored.AddBlobs(ids)
}

// VisitCommitted calls visit with the absolute path of each file that a box committed, stashed or staged.
func VisitCommitted(ctx context.Context, moved gitdir.Summary, visit func(file string, kind safefs.Kind, blobID string)) {
	for _, moves := range moved.Repos {
		if repo, _ := gitdir.Open(string(moves.Top)); repo != nil {
			for _, file := range append(changedByCommits(ctx, repo.WithObjects(moves.Objects), moves), changedInIndex(ctx, repo, moves)...) {
				visit(path.Join(repo.Top, file.name), file.getKind(), file.id)
			}
		}
	}
}

func (f committedFile) getKind() safefs.Kind {
	if f.mode == "120000" {
		return safefs.Link
	}
	return safefs.File
}

// parseRawDiff reads git's raw format with -z. A merge has a mode and an id for each parent, and then the result's.
func parseRawDiff(output string) (files []committedFile) {
	for fields := gitdir.Paths(output); len(fields) >= 2; fields = fields[2:] {
		if words := strings.Fields(fields[0]); len(words) >= 5 {
			files = append(files, committedFile{name: fields[1], mode: words[len(words)/2-1], id: words[len(words)-2]})
		}
	}
	return files
}

// changedByCommits lists the files that differ in the commits that only the box's moves lead to.
func changedByCommits(ctx context.Context, repo *gitdir.Repo, moves gitdir.RepoSummary) []committedFile {
	refs, _ := repo.Refs(ctx) // Without them, more is flagged.
	tips := slices.Clone(moves.Stashes)
	if len(tips) > 0 {
		delete(refs, "refs/stash")
	}
	for _, change := range slices.Backward(moves.Refs) {
		if !strings.HasPrefix(change.Name, "refs/remotes/") {
			tips = append(tips, change.New)
		}
		if refs != nil {
			refs[change.Name] = change.Old
		}
	}
	// An earlier box may have left its commits under a remote-tracking ref, for this one to put on a branch.
	maps.DeleteFunc(refs, func(name, _ string) bool { return strings.HasPrefix(name, "refs/remotes/") })
	for _, kept := range moves.Kept {
		tips = append(tips, kept.ID)
		delete(refs, kept.As)
	}
	var revisions strings.Builder
	for prefix, ids := range map[string][]string{"": tips, "^": slices.Collect(maps.Values(refs))} {
		for _, id := range ids {
			if id != "" && !strings.HasPrefix(id, "ref: ") {
				revisions.WriteString(prefix + id + "\n")
			}
		}
	}
	commits, _ := repo.Git(ctx, revisions.String(), "rev-list", "--max-count=10000", "--ignore-missing", "--stdin")
	if commits == "" {
		return nil
	}
	list, _ := repo.Git(ctx, commits+"\n", "diff-tree", "--stdin", "--root", "-r", "-c", "-z", "--no-commit-id", "--raw", "--no-abbrev", "--diff-filter=d")
	return parseRawDiff(list)
}

// changedInIndex lists the files that are staged and not committed, if the box staged any.
func changedInIndex(ctx context.Context, repo *gitdir.Repo, moves gitdir.RepoSummary) []committedFile {
	if !moves.Staged {
		return nil
	}
	compare := func(tree string) (string, error) {
		return repo.Git(ctx, "", "diff-index", "--cached", "--ignore-submodules", "-z", "--raw", "--no-abbrev", "--diff-filter=d", tree, "--")
	}
	list, err := compare("HEAD")
	if err != nil { // There is no commit yet.
		emptyTree, _ := repo.Git(ctx, "", "hash-object", "-t", "tree", "--stdin")
		list, _ = compare(emptyTree)
	}
	return parseRawDiff(list)
}
