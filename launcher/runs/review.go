package runs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/journal"
	"agentbox/launcher/workspace/quarantine"
	"agentbox/launcher/workspace/review"
)

// Reviewer is the caller of diff, undo, apply or discard.
type Reviewer struct {
	// Run is "" for the project's last.
	Run string
	// Force overrules later edits, and keeps their files aside.
	Force bool
	// Confirm returns nil once the caller has agreed.
	Confirm func(question string) error
	Notices io.Writer
}

// Open reads the run's changes. First it finishes any undo or apply that was
// interrupted, and returns what that did if it was this run's.
func (r Reviewer) Open(ctx context.Context) (changes *review.Review, resumed *review.Outcome, err error) {
	run, err := findRun(r.Run)
	if err != nil {
		return nil, nil, err
	}
	finished, err := review.Resume(ctx, run.Store())
	if err != nil {
		return nil, nil, err
	}
	for _, outcome := range finished {
		r.say("finished an interrupted undo or apply of run " + outcome.Run)
		if outcome.Run == run.ID {
			resumed = &outcome
		}
	}
	if !run.Settled() { // One that is starting or ending does not answer, and is shown as it stands.
		_ = askRun(ctx, controlClient(run), http.MethodPost, "/flush", nil)
	}
	changes, err = review.Open(run)
	return changes, resumed, err
}

// Undo takes the run back, or with redo an undo: all of it, or the files at or
// below only. With no run and no path named, a second undo is a redo.
func (r Reviewer) Undo(ctx context.Context, redo bool, only []string) (outcome review.Outcome, err error) {
	changes, resumed, err := r.Open(ctx)
	if err != nil {
		return outcome, err
	}
	defer changes.Close()
	toggle := r.Run == "" && !r.Force && !redo && len(only) == 0
	if resumed != nil && resumed.To != "" && toggle {
		return *resumed, nil
	}
	move, err := changes.Undo(redo || toggle && changes.IsUndone(), only)
	if err != nil {
		return outcome, err
	}
	move.Force = r.Force
	verb, scope := map[journal.Side]string{journal.Before: "Undo", journal.After: "Bring back"}[move.To], changes.Counts()
	if len(only) > 0 {
		scope = "only " + message.Few(only, 3)
	}
	if err := r.Confirm(message.Text(fmt.Sprintf("%s run %s (%s)?", verb, changes.Run, scope))); err != nil {
		return outcome, err
	}
	if outcome, err = changes.Make(ctx, move); err == nil && move.To == journal.Before && len(only) == 0 {
		r.sayPushes(changes.Run)
	}
	return outcome, err
}

// Apply puts a copy's changes in place and, withHeld, the held items at or below
// only, or all of them. It first writes to show what the host would then run.
func (r Reviewer) Apply(ctx context.Context, only []string, withHeld bool, show io.Writer) (outcome review.Outcome, err error) {
	changes, _, err := r.Open(ctx)
	if err != nil {
		return outcome, err
	}
	defer changes.Close()
	move, err := changes.Apply(only, withHeld)
	question := "This machine may run these files without asking. Put them in place?"
	switch {
	case err != nil:
	case len(move.Held) == 0 && move.To == "":
		r.say("run " + changes.Run + " has nothing to apply")
		return review.Outcome{Run: changes.Run}, nil
	case len(move.Held) == 0, r.Force && !changes.HasUnreviewed(move):
	default:
		if !changes.HasProtected(move) {
			question = "Replace your versions of these files, and keep yours aside?"
		}
		if err = errors.Join(changes.WriteList(show), changes.WriteHeld(show, move.Held)); err == nil {
			err = r.Confirm(question)
		}
	}
	if err != nil {
		return outcome, err
	}
	move.Force = r.Force
	return changes.Make(ctx, move)
}

// Discarded is the output of `agentbox discard --json`.
type Discarded struct {
	Run   string        `json:"run"`
	Paths []safefs.Path `json:"discarded"`
}

// Discard deletes the held items at or below only, or all of them.
func (r Reviewer) Discard(ctx context.Context, only []string) (discarded Discarded, err error) {
	changes, _, err := r.Open(ctx)
	if err != nil {
		return discarded, err
	}
	defer changes.Close()
	items, err := changes.Discardable(only)
	discarded = Discarded{Run: changes.Run, Paths: listHeldPaths(changes, items)}
	if err != nil || len(items) == 0 {
		return discarded, err
	}
	if err := r.Confirm(fmt.Sprintf("Delete for good what run %s holds of %s?", changes.Run, message.Few(discarded.Paths, 3))); err != nil {
		return discarded, err
	}
	return discarded, changes.Discard(items)
}

func listHeldPaths(changes *review.Review, items []quarantine.Item) []safefs.Path {
	paths := make([]safefs.Path, len(items))
	for i, item := range items {
		paths[i] = changes.HeldPath(item)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (r Reviewer) sayPushes(id string) {
	if made, _, err := ReadReport(id, ""); err == nil {
		for _, line := range made.PushLines() {
			r.say(line)
		}
	}
}

func (r Reviewer) say(line string) { fmt.Fprintln(r.Notices, "agentbox:", message.Text(line)) }
