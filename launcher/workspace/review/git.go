package review

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"agentbox/launcher/disk"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/journal"
)

// repoMove is a Move's part in one repository.
type repoMove struct {
	*gitdir.Repo
	index gitdir.IndexChanges
	refs  []gitdir.RefChange
	// left are the refs that someone else has moved. committed are the files of the run's commits on such a branch, if it is checked out.
	left, committed []string
}

func (r *Review) readIndexChanges() (map[safefs.Path]gitdir.IndexChanges, error) {
	var compared map[safefs.Path]gitdir.IndexChanges
	if err := disk.Load(workspace.File(r.run, workspace.IndexChangesFile), &compared); !errors.Is(err, os.ErrNotExist) {
		return compared, err
	}
	return gitdir.ReadIndexChanges(r.run)
}

// planGit comes before the files move, as some of them depend on which refs can.
func (r *Review) planGit(ctx context.Context, move Move, outcome *Outcome) (repos []repoMove, err error) {
	if r.Copy && !r.moved {
		return nil, nil
	}
	indexChanges, err := r.readIndexChanges()
	if err != nil {
		return nil, err
	}
	tops := slices.Collect(maps.Keys(indexChanges))
	for _, repo := range r.Repos {
		if len(repo.Refs) > 0 {
			tops = append(tops, repo.Top)
		}
	}
	for _, top := range slices.Compact(slices.Sorted(slices.Values(tops))) {
		repo, err := gitdir.Open(string(top))
		if err != nil {
			return nil, err
		} else if repo == nil {
			outcome.NotCovered = append(outcome.NotCovered, top+"/.git")
			continue
		}
		planned := repoMove{Repo: repo, index: indexChanges[top]}
		if move.To == journal.Before {
			planned.index = planned.index.Reversed()
		}
		if len(move.Only) == 0 {
			if err := r.planRefs(ctx, &planned, move, outcome); err != nil {
				return nil, err
			}
		}
		repos = append(repos, planned)
	}
	return repos, nil
}

// planRefs takes each ref along the box's own moves, forwards or backwards.
func (r *Review) planRefs(ctx context.Context, repo *repoMove, move Move, outcome *Outcome) error {
	forward := gitdir.Summary{Repos: r.Repos}.TrailOf(repo.Repo)
	trail := forward
	if move.To == journal.Before {
		trail = trail.Reversed()
	}
	refs, err := repo.Refs(ctx)
	if err != nil {
		return err
	}
	repo.refs, repo.left = trail.Follow(refs, move.Force)
	// A later fetch has only moved these further.
	repo.left = slices.DeleteFunc(repo.left, func(name string) bool { return strings.HasPrefix(name, "refs/remotes/") })
	checkedOut, isBranch := strings.CutPrefix(refs["HEAD"], "ref: ")
	if !isBranch {
		checkedOut = "HEAD"
	}
	if move.To != journal.Before || move.Force || !slices.Contains(repo.left, checkedOut) {
		return nil
	}
	// HEAD stays with the later commits, and so does each file that the box's commits below them changed.
	repo.refs = slices.DeleteFunc(repo.refs, func(c gitdir.RefChange) bool { return c.Name == "HEAD" || c.Name == checkedOut })
	for _, step := range forward {
		if step.Name == checkedOut && step.New != "" && !strings.HasPrefix(step.New, "ref: ") {
			repo.keepCommits(ctx, step, outcome)
		}
	}
	return nil
}

func (repo *repoMove) keepCommits(ctx context.Context, step gitdir.RefChange, outcome *Outcome) {
	if _, err := repo.Git(ctx, "", "merge-base", "--is-ancestor", step.New, "HEAD"); err != nil {
		return // The user has taken those commits off the branch.
	}
	args := []string{"rev-list", "--max-count=10000", step.New, "^" + step.Old}
	if step.Old == "" || strings.HasPrefix(step.Old, "ref: ") { // a branch of the box's own
		args = []string{"rev-list", "--max-count=10000", step.New, "--not", "--exclude=" + strings.TrimPrefix(step.Name, "refs/heads/"), "--branches"}
	}
	list, _ := repo.Git(ctx, "", args...) // Without them, their files are reverted in the working tree.
	commits := strings.Fields(list)
	if len(commits) == 0 {
		return
	}
	files, _ := repo.Git(ctx, list+"\n", "diff-tree", "--stdin", "--root", "-r", "-c", "-z", "--no-commit-id", "--name-only")
	repo.committed = append(repo.committed, gitdir.Paths(files)...)
	revert := commits[0][:12]
	if len(commits) > 1 {
		revert = commits[len(commits)-1][:12] + "^.." + revert
	}
	outcome.Revert = slices.Insert(outcome.Revert, 0, revert)
}

// moveGit moves the staged entries and the refs.
func (r *Review) moveGit(ctx context.Context, repos []repoMove, move Move, outcome *Outcome) error {
	if r.Copy && !r.moved {
		return r.applyGit(ctx, outcome)
	}
	for _, repo := range repos {
		stays := map[string]bool{}
		for _, name := range repo.committed {
			stays[name] = true
		}
		repo.index.Entries = slices.DeleteFunc(slices.Clone(repo.index.Entries), func(c gitdir.IndexChange) bool {
			return stays[string(c.Path)] || !selects(move.Only, path.Join(repo.Top, string(c.Path)))
		})
		kept, err := repo.index.Stage(ctx, repo.Repo, move.Force)
		if outcome.KeptInGit = append(outcome.KeptInGit, kept...); err != nil {
			return err
		}
		for _, name := range repo.left {
			outcome.KeptInGit = append(outcome.KeptInGit, safefs.Path(name))
		}
		if outcome.Refs += len(repo.refs); len(repo.refs) > 0 {
			err = repo.MoveRefs(ctx, fmt.Sprintf("agentbox: to %s run %s", move.To, r.Run), repo.refs)
		}
		if err == nil && len(repo.left)+len(move.Only) == 0 {
			err = repo.index.Resume(ctx, repo.Repo)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// applyGit brings a copy's commits to the host. The private git directory records what that stages.
func (r *Review) applyGit(ctx context.Context, outcome *Outcome) error {
	summary, err := gitdir.Apply(ctx, r.run)
	for _, repo := range summary.Repos {
		outcome.Refs += len(repo.Refs)
		outcome.Branches = append(outcome.Branches, repo.Kept...)
	}
	return err
}
