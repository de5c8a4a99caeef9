package generate

import (
	"os"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"agentbox/launcher/plan"
	"agentbox/launcher/workspace/replica"
	"agentbox/profiles"
)

// Paths in the gateway's container.
const (
	// WorkspaceDir is the user's tree. The dev container has the replica at the same path.
	WorkspaceDir = "/workspace"
	// Replica has a volume mounted at its Tree.
	Replica replica.Replica = "/home/gateway/replica"
	// GitDir is the volume with the private git directory of the workspace's repository.
	GitDir = "/home/gateway/git/git-0"
	// RunFile has the kernel's boot ID and the run's ID, each on a line, while the replica is ready for the dev container.
	RunFile = LinkDir + "/run"
)

// objectsDir is where GitDir's alternates file expects the host's objects in the dev container.
const objectsDir = plan.OwnDir + "/git-0/objects"

// workspacePolicy is workspace.json. Its paths are those in the containers.
type workspacePolicy struct {
	Version           int              `json:"version"`
	ReadOnlyWorkspace bool             `json:"readOnlyWorkspace"`
	HideRoots         []string         `json:"hideRoots,omitempty"`
	PrivateRoots      []string         `json:"privateRoots,omitempty"`
	Protect           profiles.Protect `json:"protect,omitzero"`
	Git               profiles.Git     `json:"git,omitzero"`
	DiskBytes         int64            `json:"diskBytes,omitempty"`
}

func (r Recipe) buildWorkspacePolicy() workspacePolicy {
	p := r.Profile
	var hideRoots []string
	for _, pattern := range p.HideRoots {
		for _, relative := range relativizeGlob(strings.Split(pattern, "/"), strings.Split(r.Plan.Workspace, "/")) {
			hideRoots = append(hideRoots, WorkspaceDir+"/"+relative)
		}
	}
	return workspacePolicy{
		Version: policyVersion, ReadOnlyWorkspace: p.ReadOnlyWorkspace, HideRoots: slices.Compact(slices.Sorted(slices.Values(hideRoots))),
		PrivateRoots: r.PrivateRoots(), Protect: p.Protect, Git: p.Git, DiskBytes: p.Limits.Disk,
	}
}

// relativizeGlob returns the globs, relative to dir, for what pattern matches below dir. Both are split at slashes.
func relativizeGlob(pattern, dir []string) []string {
	switch {
	case len(pattern) == 0:
		return nil
	case len(dir) == 0:
		return []string{strings.Join(pattern, "/")}
	case pattern[0] == "**":
		return append(relativizeGlob(pattern, dir[1:]), relativizeGlob(pattern[1:], dir)...)
	case doublestar.MatchUnvalidated(pattern[0], dir[0]):
		return relativizeGlob(pattern[1:], dir[1:])
	}
	return nil
}

// ReadWorkspacePolicy returns the part of the profile that the workspace.json at path has.
func ReadWorkspacePolicy(path string) (*profiles.Profile, error) {
	var p workspacePolicy
	if err := readPolicy(path, &p, &p.Version); err != nil {
		return nil, err
	}
	return &profiles.Profile{
		ReadOnlyWorkspace: p.ReadOnlyWorkspace, HideRoots: p.HideRoots, PrivateRoots: p.PrivateRoots,
		Protect: p.Protect, Git: p.Git, Limits: profiles.Limits{Disk: p.DiskBytes},
	}, nil
}

// RemoveSocket makes the gateway's health check fail until ServeGateway listens.
func RemoveSocket() error { return os.RemoveAll(socket) }
