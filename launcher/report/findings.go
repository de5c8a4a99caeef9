package report

import (
	"fmt"
	"slices"
	"strings"

	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
)

// Findings counts what needs a look.
type Findings struct {
	// Blocked counts hosts and pushes that the gateway refused.
	Blocked int `json:"blocked"`
	// Denied counts tool calls that the guard refused.
	Denied int `json:"denied"`
	// Held counts the files, and the protected directories, whose changes were not delivered and have not been applied.
	Held int `json:"held"`
	// Flagged counts changes to build and CI files, commits to protected paths, setuid files, refs that were rewritten or set aside, and hidden files that git stored.
	Flagged int `json:"flagged"`
}

var kinds = []string{"blocked", "denied", "held", "flagged"}

func (f Findings) of(kind string) int {
	return []int{f.Blocked, f.Denied, f.Held, f.Flagged}[slices.Index(kinds, kind)]
}

// CheckKinds refuses a value of --fail-on that names no kind of finding.
func CheckKinds(named []string) error {
	for _, kind := range named {
		if !slices.Contains(kinds, kind) {
			return message.WithFix(fmt.Errorf("--fail-on does not know %q", kind), "choose from %s", strings.Join(kinds, ", "))
		}
	}
	return nil
}

// Among returns those of the named kinds that were found.
func (f Findings) Among(named []string) []string {
	return slices.DeleteFunc(slices.Clone(kinds), func(kind string) bool { return f.of(kind) == 0 || !slices.Contains(named, kind) })
}

// String reads like "2 blocked, 1 held", and is empty when nothing was found.
func (f Findings) String() string {
	var parts []string
	for _, kind := range f.Among(kinds) {
		parts = append(parts, fmt.Sprint(f.of(kind), " ", kind))
	}
	return strings.Join(parts, ", ")
}

func (r *Report) count() Findings {
	found := Findings{Denied: r.Guard.Denied}
	counters := map[string]*int{"blocked": &found.Blocked, "held": &found.Held, "flagged": &found.Flagged}
	for _, finding := range r.findingRows() {
		if counter := counters[finding.label]; counter != nil {
			*counter++
		}
	}
	return found
}

// findingRows has one row for each finding, labelled with its kind.
func (r *Report) findingRows() []row {
	var rows []row
	add := func(label, subject, detail string) { rows = append(rows, row{warn, label, subject, detail}) }
	for _, group := range r.Files.HeldGroups() {
		detail := group.Items[0].Reason
		if len(group.Items) > 1 {
			detail = message.Count(len(group.Items), "file") + ": " + detail
		}
		add("held", string(group.Name), detail)
	}
	for _, host := range r.Network.Blocked {
		detail := attempts(host) + ": " + host.Reason
		if host.Fix != "" {
			detail += "; to allow: " + host.Fix
		}
		add("blocked", host.Host, detail)
	}
	for _, push := range r.Network.Pushes {
		if push.Refusal != "" {
			add("blocked", "push of "+push.Ref+" to "+push.Host, push.Refusal)
		}
	}
	for _, event := range r.denials() {
		add("denied", event.Subject, guardDetail(event))
	}
	for _, change := range r.Files.Flagged {
		add("flagged", string(change.Path), string(change.Kind)+": "+change.Flag)
	}
	for _, name := range r.Files.Committed {
		add("flagged", string(name), "a protected path that the box committed, stashed or staged")
	}
	for _, name := range r.Files.Stripped {
		add("flagged", string(name), "its setuid or setgid bit was removed")
	}
	for _, repo := range r.Git.Repos {
		for _, change := range repo.Refs {
			if change.Rewritten {
				add("flagged", change.Name, "rewritten; the old commits are kept as "+change.Saved)
			}
		}
		for _, name := range repo.Exposed {
			path, _ := safefs.Below(string(repo.Top+"/"+name), r.Workspace)
			add("flagged", path, "a hidden file whose content git on the host stored, so the box could read it")
		}
		for _, kept := range repo.Kept {
			add("flagged", kept.Name, "kept as "+kept.As+", because "+kept.Why)
		}
	}
	return rows
}
