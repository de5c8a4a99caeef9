package review

import (
	"fmt"
	"slices"
	"strings"

	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace"
	"agentbox/launcher/workspace/gitdir"
	"agentbox/launcher/workspace/journal"
)

// Outcome is what a Move did.
type Outcome struct {
	Run string       `json:"run"`
	To  journal.Side `json:"to,omitempty"`
	journal.Outcome
	// Committed are the files that stay because the commits which changed them do.
	Committed []safefs.Path `json:"committed,omitempty"`
	// Refs counts the refs that moved. KeptInGit are the refs and staged entries that have changed since, and were left.
	Refs      int           `json:"refs"`
	KeptInGit []safefs.Path `json:"keptInGit,omitempty"`
	// Revert has the run's commits that others have built on, as arguments of `git revert`.
	Revert []string `json:"revert,omitempty"`
	// Branches are a copy's that could not take their own names.
	Branches  []gitdir.KeptRef `json:"branches,omitempty"`
	Applied   []safefs.Path    `json:"applied,omitempty"`
	Displaced []safefs.Path    `json:"displaced,omitempty"`
	// Held means that the run's versions of the Kept files are now held as conflicts.
	Held bool `json:"held,omitempty"`

	partial bool
}

// Lines describes an Outcome for a person.
func (o Outcome) Lines() []string {
	var lines []string
	say := func(paths []safefs.Path, format string) {
		if len(paths) > 0 {
			lines = append(lines, fmt.Sprintf(format, workspace.Few(paths)))
		}
	}
	counts, part := message.Count(o.Made, "file")+" and "+message.Count(o.Refs, "ref"), ""
	if o.partial || o.Err() != nil {
		part = "part of "
	}
	switch {
	case o.To != "" && o.Made+o.Refs == 0 && o.Err() != nil:
	case o.To == journal.Before:
		lines = append(lines, fmt.Sprintf("undid %srun %s: %s; `agentbox undo %[2]s --redo` brings it back", part, o.Run, counts))
	case o.To == journal.After:
		lines = append(lines, fmt.Sprintf("made %sthe changes of run %s: %s; `agentbox undo %[2]s` takes them back", part, o.Run, counts))
	}
	say(o.Kept, "kept what is in use or was edited since: %s")
	say(o.Committed, "kept what later commits build on: %s")
	say(o.KeptInGit, "kept what has moved or been staged since: %s")
	for _, kept := range o.Branches {
		lines = append(lines, message.Text(kept.String()))
	}
	say(o.NotCovered, "left as it is, because the journal does not have it: %s")
	say(o.Displaced, "moved aside, to where `agentbox diff "+o.Run+"` says: %s")
	say(o.Applied, "put in place: %s")
	return lines
}

// Err says what the Move could not do, if anything.
func (o Outcome) Err() error {
	left := slices.Concat(o.Kept, o.Committed, o.KeptInGit, o.NotCovered)
	verb, again := "undone", "undo "+o.Run+" --force"
	if o.To == journal.After {
		verb, again = "applied", "undo "+o.Run+" --redo --force"
	}
	switch {
	case len(left) == 0:
		return nil
	case len(o.Revert) > 0:
		return message.WithFix(fmt.Errorf("run %s is not all undone, because there are later commits on top of its own", o.Run),
			"take its commits back with `git revert %s`, or drop the later ones with `agentbox %s`", strings.Join(o.Revert, " "), again)
	case o.Held:
		return message.WithFix(fmt.Errorf("run %s changed files that have also changed here, so its versions are held as conflicts: %s", o.Run, workspace.Few(o.Kept)),
			"take them with `agentbox apply %s --force`, which keeps yours aside, or drop them with `agentbox discard %[1]s`", o.Run)
	case len(left) == len(o.NotCovered):
		return message.WithFix(fmt.Errorf("run %s is not all %s, because its journal lacks %s", o.Run, verb, workspace.Few(left)), "restore those files by hand")
	}
	return message.WithFix(fmt.Errorf("run %s is not all %s, because of later changes to %s", o.Run, verb, workspace.Few(left)),
		"stop what has them open, or overrule the changes with `agentbox %s`, which keeps your files aside", again)
}
