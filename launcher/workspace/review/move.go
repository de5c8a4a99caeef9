package review

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentbox/launcher/disk"
	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/journal"
	"agentbox/launcher/workspace/migration"
	"agentbox/launcher/workspace/policy"
	"agentbox/launcher/workspace/quarantine"
	"agentbox/launcher/workspace/replica"
)

// Move takes the user's tree to one side of a run, and puts held items in place.
type Move struct {
	// To is empty to leave files and refs as they are.
	To journal.Side `json:"to,omitempty"`
	// Only has absolute paths.
	Only []safefs.Path `json:"only,omitempty"`
	// Force overrules later edits. Their files are kept with the held items.
	Force bool `json:"force,omitempty"`
	// Held are the numbers of the items to apply.
	Held []int `json:"held,omitempty"`
}

// pendingDir has a file for each Move that is under way.
func pendingDir(runs record.Store) string { return filepath.Join(runs.Dirs.State, "moving") }

func (r *Review) pendingFile() string { return filepath.Join(pendingDir(r.run.Store()), r.Run+".json") }

func isDiskFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// Make carries a Move out. Outcome.Err says what it had to leave.
func (r *Review) Make(ctx context.Context, move Move) (Outcome, error) {
	turn, err := r.lock()
	if err != nil {
		return Outcome{}, err
	}
	defer turn.Close()
	savePending := func() error {
		return errors.Join(os.MkdirAll(pendingDir(r.run.Store()), 0o700), disk.SaveDurably(r.pendingFile(), move))
	}
	if err = savePending(); isDiskFull(err) {
		r.freeReplicas()
		err = savePending()
	}
	if err != nil && !isDiskFull(err) { // On a full disk, the user repeats an interrupted Move.
		return Outcome{}, err
	}
	return r.finish(ctx, move)
}

// freeReplicas gives back the space of what can be copied again, which includes a second copy of all that the run wrote.
func (r *Review) freeReplicas() {
	for _, root := range r.Roots {
		_ = replica.NewPool(r.run.Store()).RemoveAllOf(string(root)) // The Move reports a disk that is still full.
	}
}

// lock lets one Move at a time work on a project.
func (r *Review) lock() (*os.File, error) {
	return disk.Lock(r.run.Store().Dirs.Project(string(r.Workspace)), unix.LOCK_EX)
}

// finish leaves the Move pending only where trying again can help.
func (r *Review) finish(ctx context.Context, move Move) (Outcome, error) {
	outcome, err := r.attempt(ctx, move)
	if isDiskFull(err) {
		r.freeReplicas()
		made := outcome.Made
		outcome, err = r.attempt(ctx, move)
		outcome.Made += made
	}
	if isDiskFull(err) {
		return outcome, message.WithFix(err, "make room on the disk; the next agentbox command finishes the job")
	}
	return outcome, errors.Join(err, os.RemoveAll(r.pendingFile()))
}

func (r *Review) attempt(ctx context.Context, move Move) (Outcome, error) {
	outcome := Outcome{Run: r.Run, To: move.To, partial: len(move.Only) > 0}
	if err := r.moveTree(ctx, move, &outcome); err != nil {
		return outcome, err
	}
	return outcome, r.applyHeld(move, &outcome)
}

func (r *Review) applyHeld(move Move, outcome *Outcome) error {
	if err := r.readHeld(); err != nil {
		return err
	}
	items := slices.DeleteFunc(r.Waiting(), func(item quarantine.Item) bool { return !slices.Contains(move.Held, item.Number) })
	if err := r.quarantine.Apply(items); err != nil {
		return err
	}
	for _, item := range items {
		outcome.Applied = append(outcome.Applied, r.HeldPath(item))
		if content, _ := quarantine.Read(item); content != nil {
			err := workspace.Authored(r.run, r.Workspace).Approve(content.Data)
			if content.Close(); err != nil {
				return err
			}
			r.noteAuthored(string(item.Root), string(item.Path))
		}
	}
	return nil
}

// noteAuthored keeps a secret-named file that the box made visible to the next, unless it was made from one of the user's.
func (r *Review) noteAuthored(root, name string) {
	file := path.Join(root, name)
	if !(&policy.Hiding{}).HasSecretName(file) || slices.Contains(r.Shown, safefs.Path(file)) {
		return
	}
	if opened, err := safefs.Open(root); err == nil {
		defer opened.Close()
		if stat, err := opened.Stat(name); err == nil {
			workspace.Authored(r.run, r.Workspace).AddFile(stat)
		}
	}
}

func (r *Review) moveTree(ctx context.Context, move Move, outcome *Outcome) error {
	if move.To == "" {
		return nil
	} else if r.noJournal != nil {
		return r.noJournal
	}
	// Undoing a copy that was never applied is only about the other roots.
	skipsGit := r.Copy && !r.moved && move.To == journal.Before
	var repos []repoMove
	if !skipsGit {
		var err error
		if repos, err = r.planGit(ctx, move, outcome); err != nil {
			return err
		}
	}
	skipped, err := migration.PrepareReplay(r.run, r.Workspace, move.To, move.Force, func(file string) bool { return selects(move.Only, file) })
	if err != nil {
		return err
	}
	committed := map[string]bool{}
	for i, repo := range repos {
		repos[i].committed = append(repo.committed, skipped[repo.Top]...)
		for _, name := range repos[i].committed {
			committed[path.Join(repo.Top, name)] = true
		}
	}
	for i := range r.Roots {
		if r.Copy && !r.moved && r.isUnapplied(i) == skipsGit {
			continue
		}
		if err := r.replay(i, move, committed, outcome); err != nil {
			return err
		}
	}
	if skipsGit {
		return nil
	}
	if err := r.moveGit(ctx, repos, move, outcome); err != nil || len(move.Only) > 0 {
		return err
	}
	// After an undo that left something, the next bare undo must try again, and not redo.
	if move.To == journal.Before && outcome.Err() != nil {
		return nil
	}
	return disk.SaveDurably(workspace.File(r.run, workspace.PositionFile), move.To)
}

func (r *Review) replay(index int, move Move, committed map[string]bool, outcome *Outcome) error {
	rootPath := r.Roots[index]
	root, err := safefs.Open(string(rootPath))
	if err != nil && !slices.ContainsFunc(r.changes, func(c change) bool { return c.root == index }) {
		return nil
	} else if err != nil {
		return message.WithFix(err, "make the directory again; for a run with --worktree, run with that name again")
	}
	defer root.Close()
	for _, c := range r.changes {
		if file := root.Abs(string(c.entry.Path)); c.root == index && committed[file] && selects(move.Only, file) && !slices.Contains(outcome.Committed, c.Path) {
			outcome.Committed = append(outcome.Committed, c.Path)
		}
	}
	var written []string
	replay := journal.Replay{
		Root: root, To: move.To, Selected: func(name string) bool { return selects(move.Only, root.Abs(name)) && !committed[root.Abs(name)] },
		Written: func(name string, _ safefs.Stat) { written = append(written, name) },
	}
	if move.Force {
		replay.Overrule = func(name string) error {
			outcome.Displaced = append(outcome.Displaced, r.Name(rootPath, safefs.Path(name)))
			return r.quarantine.Displace(root, name, "it was in the way of an undo or an apply")
		}
	} else if r.isUnapplied(index) {
		replay.Conflict = func(name string, content *safefs.Content) error {
			outcome.Held = true
			held := filesync.Held{Path: name, Group: journal.DatabaseName(name), Reason: "it changed on the host too", Final: true}
			return r.quarantine.ForRoot(root.Path, "").Hold(held, content)
		}
	}
	done, err := r.journals[index].Replay(replay)
	outcome.Made += done.Made
	for _, name := range done.Kept {
		outcome.Kept = append(outcome.Kept, r.Name(rootPath, name))
	}
	for _, name := range done.NotCovered {
		outcome.NotCovered = append(outcome.NotCovered, r.Name(rootPath, name))
	}
	for _, name := range written {
		if r.isUnapplied(index) && r.isAdded(index, name) {
			r.noteAuthored(root.Path, name)
		}
	}
	return errors.Join(err, syncWritten(root, written))
}

func (r *Review) isAdded(root int, name string) bool {
	return (&policy.Hiding{}).HasSecretName("/"+name) && slices.ContainsFunc(r.changes, func(c change) bool {
		return c.root == root && string(c.entry.Path) == name && c.Kind == workspace.Added
	})
}

// syncWritten comes before the position is stored, after which the journal can be pruned.
func syncWritten(root *safefs.Root, names []string) error {
	const maxFileSyncs = 64
	if len(names) > maxFileSyncs {
		return disk.SyncFilesystem(root.Path)
	}
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = root.Abs(name)
	}
	if err := disk.Sync(paths...); !errors.Is(err, os.ErrPermission) && !errors.Is(err, unix.ENAMETOOLONG) {
		return err
	}
	return disk.SyncFilesystem(root.Path)
}

// Resume finishes the Moves that were interrupted.
func Resume(ctx context.Context, runs record.Store) ([]Outcome, error) {
	entries, _ := os.ReadDir(pendingDir(runs)) // As a rule it does not exist.
	var outcomes []Outcome
	var problems []error
	for _, entry := range entries {
		id, isPending := strings.CutSuffix(entry.Name(), ".json")
		if !isPending {
			continue
		}
		r, err := Open(runs.Run(id))
		if err != nil {
			problems = append(problems, err, os.Remove(filepath.Join(pendingDir(runs), entry.Name())))
			continue
		}
		if outcome, err := r.resume(ctx); err != nil {
			problems = append(problems, err)
		} else if outcome.Run != "" {
			outcomes = append(outcomes, outcome)
		}
	}
	return outcomes, errors.Join(problems...)
}

func (r *Review) resume(ctx context.Context) (Outcome, error) {
	defer r.Close()
	turn, err := r.lock()
	if err != nil {
		return Outcome{}, err
	}
	defer turn.Close()
	var move Move
	if err := disk.Load(r.pendingFile(), &move); errors.Is(err, os.ErrNotExist) {
		return Outcome{}, nil // Its own process was still at it.
	} else if err != nil {
		return Outcome{}, errors.Join(err, os.Remove(r.pendingFile()))
	}
	return r.finish(ctx, move)
}
