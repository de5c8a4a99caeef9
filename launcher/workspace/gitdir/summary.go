package gitdir

import (
	"fmt"
	"slices"
	"strings"

	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
)

// Summary says what a run did to the host's repositories. Its text may come from the box.
type Summary struct {
	Repos []RepoSummary `json:"repos,omitempty"`
	// Deferred means that the moves have not been made: Apply tries them.
	Deferred bool `json:"deferred,omitempty"`
}

// RepoSummary is the part of a Summary for one repository or submodule.
type RepoSummary struct {
	Top safefs.Path `json:"top"`
	// Refs lists the box's moves, oldest first. A ref appears again if someone
	// else moved it in between, so undoing goes from last to first.
	Refs []RefChange `json:"refs,omitempty"`
	Kept []KeptRef   `json:"kept,omitempty"`
	// Stashes are the ids of the entries added to the host's stash.
	Stashes []string `json:"stashes,omitempty"`
	// Staged is set if the box changed the index.
	Staged bool `json:"staged,omitempty"`
	// Exposed lists the hidden files, relative to Top, whose content the host stored in git's objects, which the box can read.
	Exposed []safefs.Path `json:"exposed,omitempty"`
	// Objects is for Repo.WithObjects, while the commits of a deferred run are not on the host.
	Objects string `json:"-"`
	// Notes say what was not carried to the host.
	Notes []string `json:"notes,omitempty"`
}

// KeptRef is a value from the box that could not take its own name on the host.
type KeptRef struct {
	Name string `json:"name"`
	As   string `json:"as"`
	ID   string `json:"id"`
	Why  string `json:"why"`
}

// HasChanges is false if the summary only reports exposed files.
func (s Summary) HasChanges() bool { return slices.ContainsFunc(s.Repos, RepoSummary.hasChanges) }

func (r RepoSummary) hasChanges() bool {
	return len(r.Refs)+len(r.Kept)+len(r.Stashes)+len(r.Notes) > 0 || r.Staged
}

// Lines describes the run for a person, in a bounded number of lines. A
// repository is named unless it is the one that holds workspace.
func (s Summary) Lines(workspace string) []string {
	const maxLines = 12
	var lines []string
	for _, repo := range s.Repos {
		prefix := "git: "
		if !fspath.Within(workspace, string(repo.Top)) {
			prefix = "git in " + strings.TrimPrefix(string(repo.Top), workspace+"/") + ": "
		}
		for _, line := range repo.lines(s.Deferred) {
			lines = append(lines, prefix+line)
		}
	}
	if len(lines) > maxLines {
		lines = append(lines[:maxLines], fmt.Sprintf("git: and %d more; `agentbox diff` lists them", len(lines)-maxLines))
	}
	return lines
}

// lines puts first what needs attention.
func (r RepoSummary) lines(deferred bool) []string {
	var lines, plain []string
	if len(r.Exposed) > 0 {
		lines = append(lines, r.describeExposure())
	}
	for _, kept := range r.Kept {
		lines = append(lines, kept.String())
	}
	for _, change := range r.Refs {
		switch {
		case change.Rewritten:
			lines = append(lines, fmt.Sprintf("%s; the old commits are kept as %s", change, change.Saved))
		case !deferred && !strings.HasPrefix(change.Name, "refs/remotes/"):
			plain = append(plain, change.String())
		}
	}
	if len(r.Stashes) > 0 && !deferred {
		plain = append(plain, fmt.Sprintf("%d added to the stash", len(r.Stashes)))
	}
	return slices.Concat(lines, r.Notes, plain)
}

func (r RepoSummary) describeExposure() string {
	const maxNamed = 3
	var named []string
	for _, path := range r.Exposed[:min(len(r.Exposed), maxNamed)] {
		named = append(named, path.String())
	}
	list := strings.Join(named, ", ")
	if len(r.Exposed) > maxNamed {
		list += fmt.Sprintf(" and %d more", len(r.Exposed)-maxNamed)
	}
	return "hidden content was readable in the box, because git on the host stored it: " + list + "; add it to .gitignore, and rotate its secrets"
}

func (k KeptRef) String() string {
	return fmt.Sprintf("the box's %s is kept as %s, because %s", shortName(k.Name), k.As, k.Why)
}

func (c RefChange) String() string {
	name := shortName(c.Name)
	switch {
	case c.Old == "":
		return fmt.Sprintf("%s was created at %s", name, shortValue(c.New))
	case c.New == "":
		return fmt.Sprintf("%s was deleted from %s", name, shortValue(c.Old))
	case c.Rewritten:
		return fmt.Sprintf("%s was rewritten from %s to %s", name, shortValue(c.Old), shortValue(c.New))
	}
	return fmt.Sprintf("%s moved from %s to %s", name, shortValue(c.Old), shortValue(c.New))
}

func shortName(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "refs/"), "heads/")
}

func shortValue(value string) string {
	if name, found := strings.CutPrefix(value, symbolic); found {
		return shortName(name)
	}
	return value[:min(len(value), 8)]
}
