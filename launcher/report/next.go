package report

import (
	"os"

	"agentbox/launcher/record"
	"agentbox/launcher/workspace"
)

// Step is a command to type next.
type Step struct {
	Command string `json:"command"`
	Why     string `json:"why"`
}

func (r *Report) nextSteps(run *record.Run) []Step {
	var steps []Step
	offer := func(useful bool, verb, why string) {
		if useful {
			steps = append(steps, Step{"agentbox " + verb + " " + r.Run, why})
		}
	}
	_, err := os.Stat(workspace.File(run, workspace.PositionFile))
	untouched, changed := err != nil, r.Files.Changed() > 0 || r.Git.HasChanges()
	offer(r.Outcome == Running, "stop", "end it")
	if r.Files.Run != "" {
		offer(changed && r.Files.Checkpoint || r.Findings.Held > 0, "diff", "read the changes")
		unapplied := r.Files.Copy && changed && untouched
		offer(unapplied, "apply", "bring the copy's changes into the project")
		offer(!unapplied && r.Findings.Held > 0, "apply", "put held items in place")
		offer(!r.Files.Copy && changed && r.Files.Checkpoint && untouched, "undo", "go back to how it was before the run")
	}
	offer(r.Policy.Unattended && r.ExitCode != 0 && r.FailedOn == nil && r.Outcome != record.Refused, "logs", "read what it printed")
	return steps
}

func (r *Report) nextRows() []row {
	var rows []row
	for _, step := range r.Next {
		rows = append(rows, row{plain, "type", step.Command, "to " + step.Why})
	}
	return rows
}
