package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"agentbox/launcher/guard"
)

func (r *Report) runRows() []row {
	return []row{
		{plain, "command", commandLine(r.Command), ""},
		{plain, "workspace", r.Workspace, ""},
		{plain, "started", "", r.Started.Local().Format("2 Jan 2006, 15:04:05 MST")},
	}
}

func (r *Report) troubleRows() []row {
	var rows []row
	for line := range strings.SplitSeq(r.Error, "\n") {
		if fix, isFix := strings.CutPrefix(line, "fix: "); isFix {
			rows = append(rows, row{plain, "fix", "", fix})
		} else {
			rows = append(rows, row{bad, "error", "", line})
		}
	}
	for _, limit := range r.LimitsHit {
		rows = append(rows, row{warn, "limit", "limits." + limit, "was reached" + when(limit == "log", ", or the disk was full: not all output was kept")})
	}
	if !r.Settled {
		rows = append(rows, row{warn, "unsettled", "", "its changes to files and refs are not all counted yet"})
	}
	for _, fault := range r.faults() {
		rows = append(rows, row{bad, "fault", "", fault})
	}
	return rows
}

func (r *Report) fileRows() []row {
	var rows []row
	if r.Files.Run != "" && r.Files.Changed() == 0 && !r.Files.Rough && len(r.Files.NotCovered) == 0 {
		rows = append(rows, row{plain, "none", "", "no file changed"})
	}
	if r.Files.Rough {
		rows = append(rows, row{warn, "rough", "", "after a crash with no checkpoint, new files count as modified, and deleted ones are missing"})
	}
	if r.Files.Copy {
		rows = append(rows, row{plain, "copy", string(r.Files.KeptCopy), "the run worked on a copy of the project"})
	}
	for _, change := range r.Files.Changes {
		rows = append(rows, row{plain, ownWord(change.Kind), string(change.Path), ""})
	}
	for _, omission := range r.Files.NotCovered {
		rows = append(rows, row{plain, "no undo", string(omission.Path), omission.Why})
	}
	return rows
}

func (r *Report) gitRows() []row {
	var rows []row
	for _, repo := range r.Git.Repos {
		where := ""
		if string(repo.Top) != r.Workspace {
			where = "in " + string(repo.Top)
		}
		for _, change := range repo.Refs {
			rows = append(rows, row{plain, "ref", change.String(), where})
		}
		for _, id := range repo.Stashes {
			rows = append(rows, row{plain, "stash", id, where})
		}
		for _, note := range repo.Notes {
			rows = append(rows, row{warn, "note", "", note})
		}
	}
	for _, push := range r.Network.Pushes {
		if push.Refusal == "" {
			rows = append(rows, row{plain, "push", push.Ref, fmt.Sprintf("%.8s, passed on to %s", push.New, push.Host)})
		}
	}
	return rows
}

func (r *Report) networkRows() []row {
	var rows []row
	for _, host := range r.Network.Reached {
		rows = append(rows, row{good, "reached", host.Host, attempts(host)})
	}
	for _, host := range r.Network.Failed {
		rows = append(rows, row{warn, "failed", host.Host, attempts(host) + ": " + host.Reason})
	}
	return rows
}

func (r *Report) denials() []guard.Event {
	return slices.DeleteFunc(slices.Clone(r.Guard.Decisions), func(event guard.Event) bool { return event.Verdict != guard.Deny })
}

func (r *Report) guardRows() []row {
	var rows []row
	for _, event := range r.Guard.Decisions {
		rows = append(rows, guardRow(event))
	}
	return rows
}

func guardRow(event guard.Event) row {
	shown := row{plain, "call", event.Subject, guardDetail(event)}
	switch event.Verdict {
	case guard.Deny:
		shown.tone, shown.label = warn, "denied"
	case guard.Ask:
		shown.label = "asked"
	case guard.Allow:
		shown.label = "allowed"
	}
	return shown
}

func guardDetail(event guard.Event) string {
	return join(": ", cmp.Or(event.Rule, event.Tool), event.Reason)
}

func (r *Report) boxRows() []row {
	rows := []row{{plain, "agentbox", r.Versions.Agentbox, ""}}
	if p := r.Policy; p != nil {
		rows = append(rows, row{plain, "engine", p.Engine, p.Runtime}, row{plain, "image", p.Image, r.Versions.Image}, row{plain, "agent", p.Agent, r.Versions.Agent})
	}
	if r.Boundary != nil {
		for _, evidence := range r.Boundary.Evidence {
			rows = append(rows, row{good, "boundary", "", evidence})
		}
		for _, reason := range r.Boundary.Reasons {
			rows = append(rows, row{warn, "no boundary", "", reason})
		}
	}
	return rows
}
