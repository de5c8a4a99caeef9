package gitdir

import (
	"context"
	"slices"
	"strings"

	"agentbox/launcher/workspace/gitdir/gitconfig"
)

// importSettings carries over the upstreams that `git push -u` sets, and names
// the other settings that the box made.
func (p *pass) importSettings(ctx context.Context) error {
	const maxNamed, maxGrowth = 5, 16 << 10
	text, _ := readFile(p.root, "config", maxGrowth+2*int64(len(p.Config)))
	if p.Adopted || string(text) == p.Config {
		return nil
	}
	// The user may have set an upstream during the run.
	if err := p.repo.loadSettings(); err != nil {
		return err
	}
	before, _ := gitconfig.Parse(p.Config)
	after, _ := gitconfig.Parse(string(text))
	var left []string
	for _, e := range after {
		switch {
		case slices.Contains(before, e) || e.Section == "lfs" || e.Section == "submodule" || e.Value != "" && p.repo.config.Get(e.Section, e.Subsection, e.Name) == e.Value:
		case p.isNewUpstream(after, e):
			if _, err := p.repo.Git(ctx, "", "config", "--local", "--", e.Key(), e.Value); err != nil {
				left = append(left, e.Key())
			}
		default:
			left = append(left, e.Key())
		}
	}
	if len(left) > maxNamed {
		left = append(left[:maxNamed], "and more")
	}
	if len(left) > 0 {
		p.note("settings made in the box are not carried over: %s", strings.Join(left, ", "))
	}
	return nil
}

// isNewUpstream accepts only the branch of the same name, at a remote that the
// host has, so that no `git push` on the host goes where the box chose.
func (p *pass) isNewUpstream(box gitconfig.Config, e gitconfig.Entry) bool {
	host, branch := p.repo.config, e.Subsection
	if e.Section != "branch" || e.Name != "remote" && e.Name != "merge" || p.host["refs/heads/"+branch] == "" || host.Get("branch", branch, e.Name) != "" {
		return false
	}
	remote := box.Get("branch", branch, "remote")
	return e.Value == box.Get("branch", branch, e.Name) && box.Get("branch", branch, "merge") == "refs/heads/"+branch &&
		remote != "" && host.Get("remote", remote, "url") != "" && p.host["refs/remotes/"+remote+"/"+branch] != ""
}
