package review

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/journal"
	"agentbox/launcher/workspace/policy"
	"agentbox/launcher/workspace/quarantine"
)

// maxShown bounds a file whose lines are compared.
const maxShown = 1 << 20

// maxInPackages bounds the listed files of installed packages: enough to show an edit, but not an install.
const maxInPackages = 10

// page writes lines in which no text of the box's can act on a terminal.
type page struct{ *bufio.Writer }

func (p page) line(format string, args ...any) {
	fields := strings.Split(fmt.Sprintf(format, args...), "\t")
	for i, field := range fields {
		fields[i] = message.Text(field)
	}
	fmt.Fprintln(p, strings.Join(fields, "\t"))
}

func (p page) section(title string, lines []string) {
	if len(lines) > 0 {
		p.line("%s:", title)
	}
	for _, line := range lines {
		p.line("  %s", line)
	}
}

// WriteList writes the changed files, the refs, the held items and what undo does not cover.
func (r *Review) WriteList(w io.Writer) error {
	p := page{bufio.NewWriter(w)}
	p.line("run %s%s", r.Run, r.describeState())
	p.line("%s", r.Counts())
	listed, inPackages := 0, 0
	for _, change := range r.Changes {
		if change.InPackages() && change.Flag == "" {
			if inPackages++; inPackages > maxInPackages {
				continue
			}
		}
		listed++
		if change.Flag != "" {
			change.Flag = "  (flagged: " + change.Flag + ")"
		}
		p.line("  %-8s  %s%s", change.Kind, change.Path, change.Flag)
	}
	// A list that was cut short has only packages left out, if it reaches them.
	if more := r.Changed() - listed; more > 0 && inPackages > 0 {
		p.line("  and %d more among installed packages", more)
	} else if more > 0 {
		p.line("  and %d more", more)
	}
	p.section("refs", r.refLines())
	p.section("held", r.heldLines())
	var committed, omitted []string
	for _, name := range r.Committed {
		committed = append(committed, name.String())
	}
	p.section("protected paths that the commits change", committed)
	for _, omission := range r.NotCovered {
		omitted = append(omitted, fmt.Sprintf("%s: %s", omission.Path, omission.Why))
	}
	p.section("not covered by undo", omitted)
	return p.Flush()
}

func (r *Review) describeState() string {
	switch {
	case r.Live && r.Copy:
		return " (on a copy, still running)"
	case r.Live:
		return " (still running)"
	case r.Copy && r.Position == journal.Before:
		return " (on a copy, not applied)"
	case r.Copy:
		return " (on a copy, applied)"
	case r.Position == journal.Before:
		return " (undone)"
	case !r.Checkpoint:
		return " (no checkpoint, so only names are shown)"
	}
	return ""
}

func (r *Review) refLines() []string {
	var lines []string
	for _, repo := range r.Repos {
		where := ""
		if len(r.Repos) > 1 {
			where = repo.Top.String() + ": "
		}
		for _, change := range repo.Refs {
			lines = append(lines, where+change.String())
		}
		for _, kept := range repo.Kept {
			lines = append(lines, where+kept.String())
		}
		for _, id := range repo.Stashes {
			lines = append(lines, where+"stashed "+id)
		}
	}
	return lines
}

// maxInGroup is how many held items of one group get a line each.
const maxInGroup = 4

func (r *Review) heldLines() (lines []string) {
	waiting, collapsed := map[int]bool{}, map[int]bool{}
	for _, item := range r.Waiting() {
		waiting[item.Number] = true
	}
	for _, group := range r.HeldGroups() {
		if len(group.Items) > maxInGroup {
			lines = append(lines, fmt.Sprintf("%-8s  %s  (%s)", quarantine.Waiting, group, group.Items[0].Reason))
			for _, item := range group.Items {
				collapsed[item.Number] = waiting[item.Number]
			}
		}
	}
	for _, item := range r.Held {
		state, detail := string(item.State), item.Reason
		if item.State == quarantine.Waiting && !waiting[item.Number] {
			state = "earlier"
		}
		if item.Conflict && item.State == quarantine.Waiting {
			detail = "a conflict: " + detail
		}
		if item.Removal {
			detail = "its removal; " + detail
		} else if !waiting[item.Number] {
			detail += "; kept in " + item.Location.String()
		}
		if !collapsed[item.Number] {
			lines = append(lines, fmt.Sprintf("%-8s  %s  (%s)", state, r.HeldPath(item), detail))
		}
	}
	return lines
}

// WritePatch writes the changed lines of files and of the waiting held items.
func (r *Review) WritePatch(w io.Writer) error {
	p := page{bufio.NewWriter(w)}
	for _, c := range r.changes {
		file := path.Join(string(r.Roots[c.root]), string(c.entry.Path))
		from, to := r.readVersion(c, journal.Before), r.readVersion(c, journal.After)
		p.patch(c.Path, r.isSecret(file, from) || r.isSecret(file, to), from, to)
	}
	if err := p.Flush(); err != nil {
		return err
	}
	return r.WriteHeld(w, nil)
}

// WriteHeld writes what applying the waiting items with those numbers, or all for nil, would change.
func (r *Review) WriteHeld(w io.Writer, numbers []int) error {
	p := page{bufio.NewWriter(w)}
	for _, item := range r.Waiting() {
		if numbers != nil && !slices.Contains(numbers, item.Number) {
			continue
		}
		file := path.Join(string(item.Root), string(item.Path))
		from, to := readFile(string(item.Root), string(item.Path)), readFile(path.Split(string(item.Location)))
		p.line("held, because %s:", item.Reason)
		// What the host would run has to be read before it is applied. The user's own version is then left out.
		secret := r.isSecret(file, from) || r.isSecret(file, to)
		if secret && !item.Conflict && !policy.IsEnvFile(file) && !slices.Contains(r.Shown, safefs.Path(file)) {
			if secret, from.content = false, nil; from.kind != 0 {
				p.line("(it replaces your version, which may hold secrets and is not shown)")
			}
		}
		p.patch(r.HeldPath(item), secret, from, to)
	}
	return p.Flush()
}

// isSecret keeps what would be hidden from the next box out of logs and reports.
func (r *Review) isSecret(file string, side shown) bool {
	return side.kind != 0 && (&policy.Hiding{Globs: r.HideRoots}).LooksSecret(file, side.content)
}

// shown is one side of a patch.
type shown struct {
	kind    safefs.Kind
	perm    uint32
	content []byte
	// opaque says why there is no content.
	opaque string
}

// readVersion takes from the tree what the journal does not have, if that is still the same.
func (r *Review) readVersion(c change, side journal.Side) shown {
	version := c.entry.Version(side)
	found := shown{kind: version.Kind, perm: version.Perm}
	if !version.IsFile() {
		return found
	}
	if found.content = r.journals[c.root].Text(c.entry, side); found.content != nil {
		return found
	}
	if version.Size <= maxShown {
		if current := readFile(string(r.Roots[c.root]), string(c.entry.Path)); current.kind == version.Kind && journal.SumData(current.content) == version.Sum {
			found.content = current.content
			return found
		}
	}
	found.opaque = fmt.Sprintf("%d bytes", version.Size)
	return found
}

func readFile(dir, name string) shown {
	if name == "" {
		return shown{}
	}
	root, err := safefs.Open(dir)
	if err != nil {
		return shown{}
	}
	defer root.Close()
	stat, _ := root.Stat(name)
	side := shown{kind: stat.Kind(), perm: stat.Perm()}
	if target, err := root.Readlink(name); err == nil {
		side.content = []byte(target)
	} else if side.content, err = root.ReadFile(name, maxShown); err != nil && side.kind == safefs.File {
		side.opaque = fmt.Sprintf("%d bytes", stat.Size)
	}
	return side
}

func (s shown) String() string {
	switch s.kind {
	case safefs.File:
		return fmt.Sprintf("file %04o", s.perm)
	case safefs.Link:
		return "link"
	case safefs.Directory:
		return "directory"
	case safefs.Special:
		return "FIFO, socket or device"
	}
	return "nothing"
}

func (p page) patch(name safefs.Path, secret bool, from, to shown) {
	if from.String() == to.String() {
		p.line("=== %s", name)
	} else {
		p.line("=== %s: %s -> %s", name, from, to)
	}
	switch {
	case secret:
		p.line("(not shown, as it may hold secrets)")
	case from.opaque+to.opaque != "":
		p.line("(not shown: %s)", cmp.Or(to.opaque, from.opaque))
	case bytes.ContainsRune(from.content, 0) || bytes.ContainsRune(to.content, 0):
		p.line("(binary: %d bytes -> %d bytes)", len(from.content), len(to.content))
	default:
		// The first line repeats the names.
		_, patch, _ := bytes.Cut(diff.Diff("a/"+name.String(), from.content, "b/"+name.String(), to.content), []byte("\n"))
		for line := range strings.Lines(string(patch)) {
			p.line("%s", strings.TrimSuffix(line, "\n"))
		}
	}
}
