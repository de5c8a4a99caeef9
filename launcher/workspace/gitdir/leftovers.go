package gitdir

import (
	"context"
	"errors"
	"slices"
	"strings"
)

// finish carries over what is worth carrying only once the box has ended.
func (p *pass) finish(ctx context.Context) error {
	// As in any repository, `git fsck --lost-found` then finds the commits that the box made and abandoned.
	_, err := p.importEach(ctx, logIDs(p.readLog("logs/HEAD")))
	return errors.Join(err, p.importLFS(), p.importStashes(ctx), p.importOperations(ctx), p.importSettings(ctx), p.resolveJournal(ctx, nil))
}

// addWorktreeHeads gives names to the detached commits of worktrees that the box added, so that they are kept.
func (p *pass) addWorktreeHeads() {
	for _, name := range names(p.root, "worktrees") {
		if p.boxHas("worktrees/" + name + "/gitdir") {
			p.note("the worktree %s was added in the box, so the host's git does not know its folder", name)
		}
		ids, ref := p.readIDs("worktrees/"+name+"/HEAD"), "refs/worktrees/"+name
		if len(ids) == 1 && validRefName(ref) && ids[0] != p.box.Commit() {
			p.box[ref] = ids[0]
		}
	}
}

// readIDs lists the object ids in a small file of the box's.
func (p *pass) readIDs(name string) []string {
	text, _ := readFile(p.root, name, maxLineBytes)
	return slices.DeleteFunc(strings.Fields(string(text)), func(id string) bool { return !isID(id, p.repo.hash().Size()) })
}
