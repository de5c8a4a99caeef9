package report

import (
	"fmt"
	"slices"
	"strings"

	"agentbox/launcher/message"
)

// The terminal and Markdown forms are for a quick read, and a step summary on GitHub may have 1 MiB.
const (
	maxRowsALabel = 20
	maxCell       = 240
)

// brief keeps the first rows of each label, so that a flood of one kind hides no other.
func (s section) brief() []row {
	var rows []row
	counts := map[string]int{}
	for _, r := range s.rows {
		if counts[r.label]++; counts[r.label] <= maxRowsALabel {
			r.subject, r.detail = clip(message.Text(r.subject), maxCell), clip(message.Text(r.detail), maxCell)
			rows = append(rows, r)
		}
	}
	if more := len(s.rows) - len(rows); more > 0 {
		rows = append(rows, row{plain, "and", "", fmt.Sprintf("%d more, in the HTML and JSON reports", more)})
	}
	return rows
}

func (r *Report) title() string { return join(" ", "agentbox run", message.Text(r.Run)) }

// JSON is the report for programs.
func (r *Report) JSON() (string, error) {
	text, err := message.JSON(r, "  ")
	return string(text), err
}

// Text is the report for a terminal.
func (r *Report) Text() string {
	var page strings.Builder
	headline, _ := r.headline()
	fmt.Fprintf(&page, "%s\n%s\n", r.title(), headline)
	for _, s := range r.sections() {
		fmt.Fprintf(&page, "\n%s\n", s.title)
		for _, row := range s.brief() {
			fmt.Fprintf(&page, "  %-11s %s\n", row.label, join("  ", row.subject, row.detail))
		}
	}
	return page.String()
}

// Markdown is the report for a step summary or a comment.
func (r *Report) Markdown() string {
	var page strings.Builder
	headline, _ := r.headline()
	fmt.Fprintf(&page, "## %s\n\n**%s**\n", join(" ", "agentbox run", code(message.Text(r.Run))), headline)
	for _, s := range r.sections() {
		if s.background {
			fmt.Fprintf(&page, "\n<details><summary>%s</summary>\n\n", s.title)
		} else {
			fmt.Fprintf(&page, "\n### %s\n\n", s.title)
		}
		for _, row := range s.brief() {
			fmt.Fprintf(&page, "- **%s** %s\n", row.label, join(" ", code(row.subject), prose(row.detail)))
		}
		page.WriteString(when(s.background, "\n</details>\n"))
	}
	return page.String()
}

// code makes a code span of one line. It is the only place where links, mentions
// and emoji codes are not recognised, whatever is escaped.
func code(line string) string {
	fence := "`"
	for strings.Contains(line, fence) {
		fence += "`"
	}
	pad := when(strings.Contains(line, "`"), " ")
	return when(line != "", fence+pad+line+pad+fence)
}

// prose leaves a line bare if it has only characters that mean nothing in Markdown.
func prose(line string) string {
	inert := func(r rune) bool {
		return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune(" ,;'()", r)
	}
	if slices.ContainsFunc([]rune(strings.ReplaceAll(line, ": ", " ")), func(r rune) bool { return !inert(r) }) || strings.Count(line, ":") > 1 {
		return code(line)
	}
	return line
}
