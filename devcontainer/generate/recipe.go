package generate

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/images"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

// Recipe is what decides the files.
type Recipe struct {
	// Profile has been narrowed, and Plan is that of a run of it.
	Profile *profiles.Resolved
	Plan    *plan.Plan
	// Package is the agent's on npm, if it has one. Guarded says that it has a hook.
	Package string
	Guarded bool
}

// Base is a Debian or Ubuntu image.
func (r Recipe) Base() string {
	if slices.Contains([]string{"", plan.ImageHost, plan.ImageDefault, plan.ImageDevcontainer}, r.Profile.Image) {
		return cmp.Or(r.Profile.Build.Base, images.DefaultBase)
	}
	return r.Profile.Image
}

// Secrets names the variables that the gateway takes its credentials from.
func (r Recipe) Secrets() (names []string) {
	for _, credential := range r.Plan.Egress.Credentials {
		if !slices.Contains(names, credential.Env) {
			names = append(names, credential.Env)
		}
	}
	return names
}

// Narrow takes out of a profile what only a launcher on the host can give, and lists it.
func Narrow(p *profiles.Profile, asRoot bool) (leftOut []string) {
	note := func(set bool, what string) {
		if set {
			leftOut = append(leftOut, what)
		}
	}
	onHost := func(c profiles.Credential) bool { return c.File != "" || c.Command != nil }
	note(len(p.WritableRoots)+len(p.ReadableRoots) > 0, "writableRoots and readableRoots")
	note(len(p.SharedRoots) > 0, "sharedRoots")
	note(len(p.Network.Publish)+len(p.Network.HostPorts) > 0, "network.publish and hostPorts")
	note(slices.ContainsFunc(p.Credentials, onHost), "credentials from a file or a command")
	note(slices.ContainsFunc(p.Env, func(entry string) bool { return !strings.Contains(entry, "=") }), "variables that env passes in")
	note(p.Permissions.Webhook != "", "permissions.webhook")
	note(p.Limits.Timeout+p.Limits.Idle > 0, "limits.timeout and idle")
	note(asRoot, "your uid, which is root's; let uid 1000 write the project")
	p.WritableRoots, p.SharedRoots, p.ReadableRoots, p.Network.Publish, p.Network.HostPorts, p.MCP = nil, nil, nil, nil, nil, nil
	p.Credentials = slices.DeleteFunc(p.Credentials, onHost)
	return leftOut
}

// Env leaves out what is the caller's, and what names a file that only a launcher provides.
func (r Recipe) Env() map[string]string {
	p, env := r.Plan, map[string]string{}
	for name, value := range p.Env {
		personal := slices.Contains(strings.Fields("HOME USER LOGNAME PWD SHELL TERM COLORTERM TERM_PROGRAM NO_COLOR TZ"), name)
		local := strings.Contains(value.Text, plan.OwnDir) || strings.Contains(value.Text, p.User.Home) || strings.Contains(value.Text, p.Workspace)
		if !personal && !local && !value.FromCaller {
			env[name] = value.Text
		}
	}
	return env
}

// HasGitDir reports whether the workspace contains its git directory. The gateway can reach no other.
func HasGitDir(workspace string) bool {
	info, err := os.Lstat(filepath.Join(workspace, ".git"))
	return err == nil && info.IsDir()
}

// PrivateRoots lists the profile's privateRoots that are in the workspace, by their paths in the containers.
func (r Recipe) PrivateRoots() (dirs []string) {
	for _, dir := range r.Profile.PrivateRoots {
		if name, inside := strings.CutPrefix(dir, r.Plan.Workspace+"/"); inside {
			dirs = append(dirs, WorkspaceDir+"/"+name)
		}
	}
	return dirs
}
