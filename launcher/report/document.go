package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"agentbox/launcher/record"
)

// A section is one part of a report for people, whatever the form. Its title is
// agentbox's own text.
type section struct {
	title string
	rows  []row
	// background marks what is looked up rather than read.
	background bool
}

// A row's tone and label are agentbox's own words. Its subject and detail may come from the box.
type row struct {
	tone            tone
	label           string
	subject, detail string
}

type tone string

const (
	plain tone = "plain"
	good  tone = "good"
	warn  tone = "warn"
	bad   tone = "bad"
)

// headline says how the run ended, in agentbox's own words.
func (r *Report) headline() (string, tone) {
	words, known := map[record.Outcome]string{
		record.Exited: "Exited", record.Signalled: "Ended by a signal", record.TimedOut: "Timed out",
		record.Limited: "Reached a limit", record.Refused: "Refused", record.Failed: "Failed",
	}[r.Outcome]
	if !known {
		return "Still running", plain
	}
	line, mood := fmt.Sprintf("%s with status %d", words, r.ExitCode), good
	if r.Stopped {
		line, mood = "Stopped on request", plain
	}
	if r.Outcome != record.Refused {
		line += " after " + r.duration()
	}
	if found := r.Findings.String(); found != "" {
		line, mood = line+": "+found, warn
	}
	if r.ExitCode != 0 && (!r.Stopped || r.Error != "") {
		mood = bad
	}
	return line, mood
}

func (r *Report) sections() []section {
	files := "Files"
	if r.Files.Changed() > 0 {
		files = "F" + strings.TrimPrefix(r.Files.Counts(), "f")
	}
	all := []section{
		{title: "Run", rows: r.runRows()},
		{title: "Needs a look", rows: slices.Concat(r.troubleRows(), r.findingRows(), r.listUnobservedRows())},
		{title: "Next", rows: r.nextRows()},
		{title: files, rows: r.fileRows()},
		{title: "Git", rows: r.gitRows()},
		{title: "Network", rows: r.networkRows()},
		{title: fmt.Sprintf("Guard: %d checked, %d denied", r.Guard.Calls, r.Guard.Denied), rows: r.guardRows()},
		{title: "Box", rows: r.boxRows(), background: true},
		{title: "Policy", rows: r.policyRows(), background: true},
	}
	for i := range all {
		all[i].rows = slices.DeleteFunc(all[i].rows, func(r row) bool { return r.subject+r.detail == "" })
	}
	return slices.DeleteFunc(all, func(s section) bool { return len(s.rows) == 0 })
}

// duration is "" until the run has ended.
func (r *Report) duration() string {
	if r.Ended.IsZero() {
		return ""
	}
	took := r.Ended.Sub(r.Started)
	if took < time.Minute {
		return took.Round(10 * time.Millisecond).String()
	}
	return took.Round(time.Second).String()
}
