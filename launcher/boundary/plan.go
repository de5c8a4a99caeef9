package boundary

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

// CheckPlan refuses a Plan that gives the boundary away: one that shows the
// root or the home directory, a socket that commands the host, or agentbox's
// state, or that lets the box write to the system or to agentbox's own folders.
func CheckPlan(p *plan.Plan, dirs profiles.Dirs) error {
	resolved := resolver{}.resolve
	home := resolved(dirs.Home)
	if fspath.Within(home, p.Workspace) {
		return CheckWorkspace(p.Workspace, home)
	}
	check := planCheck{
		plan: p, home: home, state: resolved(dirs.State), cache: resolved(dirs.Cache),
		project: filepath.Base(dirs.Project(p.Workspace)),
		policy: []string{
			resolved(dirs.Config), resolved(filepath.Join(dirs.Config, "config.yaml")),
			resolved(filepath.Join(dirs.Config, "profiles")), resolved(filepath.Dir(profiles.ManagedFile)),
		},
		sockets: hostSockets(p, home),
	}
	var faults []error
	for _, m := range p.Mounts {
		if m.ShowsHost() {
			faults = append(faults, check.mount(m))
		}
	}
	return errors.Join(faults...)
}

// CheckWorkspace refuses a workspace that is the home directory or holds it.
// It costs little, so it can come before any work on the workspace.
func CheckWorkspace(workspace, home string) error {
	if home = fspath.Resolve(home); !fspath.Within(home, workspace) {
		return nil
	}
	return message.WithFix(fmt.Errorf("the workspace %q %s, so a box around it would protect nothing", workspace, holdsHome(workspace, home)),
		"change to a project's folder and run this again")
}

func holdsHome(dir, home string) string {
	switch dir {
	case "/":
		return "is the root directory"
	case home:
		return "is your home directory"
	}
	return "holds your home directory"
}

type planCheck struct {
	plan               *plan.Plan
	home, state, cache string
	project            string
	policy, sockets    []string
}

const narrower = "name only the folders that the agent needs"

func refuseMount(m plan.Mount, fix, format string, args ...any) error {
	return message.WithFix(fmt.Errorf("%q cannot be given to a box: it %s", m.Source, fmt.Sprintf(format, args...)), "%s", fix)
}

// CheckRoots refuses the mounts that nothing added to a Plan can make safe.
// It comes before the search for what to hide, which in these would take minutes.
func CheckRoots(p *plan.Plan, home string) error {
	home = fspath.Resolve(home)
	var faults []error
	for _, m := range p.Mounts {
		if m.ShowsHost() {
			faults = append(faults, checkWidth(m, home))
		}
	}
	return errors.Join(faults...)
}

func checkWidth(m plan.Mount, home string) error {
	if m.Source == "/" || m.Kind == plan.Bind && fspath.Within(home, m.Source) {
		return refuseMount(m, narrower, "%s", holdsHome(m.Source, home))
	}
	if m.Kind == plan.Bind && isKernelPath(m.Source) || m.Writable && fspath.Within(m.Source, "/sys") {
		return refuseMount(m, narrower, "shows the host's processes, devices or terminals")
	}
	return nil
}

func (c planCheck) mount(m plan.Mount) error {
	if err := checkWidth(m, c.home); err != nil {
		return err
	}
	if c.reaches(m, c.home) {
		return refuseMount(m, narrower, "%s", holdsHome(m.Source, c.home))
	}
	for _, socket := range c.sockets {
		if c.reaches(m, socket) {
			return refuseMount(m, narrower+"; for a service, run it outside and pass --host-port PORT",
				"holds the socket %q, through which the box could command the host", socket)
		}
	}
	if c.reaches(m, c.state) || fspath.Within(m.Source, c.state) && !c.isOwnState(m) {
		return refuseMount(m, narrower, "shows agentbox's state (%s), which holds logins, trust and other runs", c.state)
	}
	if !m.Writable {
		return nil
	}
	const readOnly = narrower + ", or give this one with --readable"
	if isSystemDir(m.Source) {
		return refuseMount(m, readOnly, "is a system folder, and would be writable")
	}
	for _, dir := range c.policy {
		if c.reaches(m, dir) || fspath.Within(m.Source, dir) {
			return refuseMount(m, readOnly, "would let the box rewrite agentbox's configuration (%s)", dir)
		}
	}
	if c.reaches(m, c.cache) || fspath.Within(m.Source, c.cache) {
		return refuseMount(m, readOnly, "would let the box rewrite agentbox's cache (%s)", c.cache)
	}
	return nil
}

func isKernelPath(path string) bool {
	return fspath.Within(path, "/proc") || fspath.Within(path, "/dev/pts") || path == "/sys" || path == "/dev"
}

// isOwnState recognises the parts of this run's and this project's folders
// that agentbox mounts. A root that a user names keeps its path in the box.
func (c planCheck) isOwnState(m plan.Mount) bool {
	parts := strings.Split(strings.TrimPrefix(m.Source, c.state+"/"), "/")
	switch {
	case m.Why == "" || len(parts) < 3:
		return false
	case parts[0] == "runs":
		return parts[1] == c.plan.ID
	case parts[0] == "projects":
		return fspath.Within(m.Source, c.plan.Workspace) || parts[1] == c.project && m.Source != m.Target
	}
	return false
}

// reaches reports whether the box gets to the host's path through m.
func (c planCheck) reaches(m plan.Mount, path string) bool {
	if !fspath.Within(path, m.Source) {
		return false
	}
	// A deeper mount covers the path. In a shared mount, that holds only if
	// no directory on the way to it can be renamed, so each must be a mount too.
	covered := false
	for at := filepath.Join(m.Target, strings.TrimPrefix(path, m.Source)); len(at) > len(m.Target); at = filepath.Dir(at) {
		mounted := slices.ContainsFunc(c.plan.Mounts, func(other plan.Mount) bool { return other.Target == at })
		covered = mounted || covered && (!m.Writable || m.Replicated)
	}
	return !covered
}

// hostSockets finds the sockets that let their client act as the caller or as
// root: the engines', the SSH agent's and the session's.
func hostSockets(p *plan.Plan, home string) []string {
	paths := append(usualSockets(home), boundEngineSockets()...)
	paths = append(paths, os.Getenv("SSH_AUTH_SOCK"), "/run/dbus/system_bus_socket")
	if dir := os.Getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(dir) {
		paths = append(paths, dir+"/bus", dir+"/systemd/private")
	}
	for _, m := range p.Mounts {
		switch {
		case m.Kind != plan.Bind:
		case isEngineSocketName(m.Source):
			paths = append(paths, m.Source)
		case m.Source == m.Target:
			paths = append(paths, socketsIn(m.Source)...)
			paths = append(paths, m.Source+"/run/docker.sock", m.Source+"/var/run/docker.sock")
		}
	}
	return existingSockets(paths)
}
