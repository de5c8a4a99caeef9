package boundary

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/launcher/fspath"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ordinary gives a Plan as agentbox makes it, for a caller with a fresh home.
func ordinary(t testing.TB) (*plan.Plan, profiles.Dirs) {
	top, err := os.MkdirTemp("", "plan") // Short, for the sake of socket paths.
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(top) })
	home := fspath.Resolve(top) + "/home/ada"
	dirs := profiles.Dirs{Home: home, Config: home + "/.config/agentbox", State: home + "/.local/state/agentbox", Cache: home + "/.cache/agentbox"}
	workspace := home + "/app"
	check(t, os.MkdirAll(workspace, 0o755))
	return &plan.Plan{ID: "this", Workspace: workspace, Mounts: []plan.Mount{
		{Kind: plan.System, Source: "/usr", Target: "/usr"},
		{Kind: plan.Bind, Source: dirs.Project(workspace) + "/home", Target: home, Writable: true, Why: "private home"},
		{Kind: plan.Bind, Source: dirs.State + "/runs/this/git", Target: workspace + "/.git", Writable: true, Why: "private git"},
		writable(workspace),
	}}, dirs
}

func readable(path string) plan.Mount {
	return plan.Mount{Kind: plan.Bind, Source: path, Target: path, Why: "a root"}
}

func writable(path string) plan.Mount {
	m := readable(path)
	m.Writable = true
	return m
}

func hidden(path string) plan.Mount { return plan.Mount{Kind: plan.HiddenDir, Target: path} }

func expectRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && (!strings.Contains(err.Error(), text) || !strings.Contains(err.Error(), "\nfix: ")) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func TestPlansThatGiveTheBoundaryAway(t *testing.T) {
	base, dirs := ordinary(t)
	home, project := dirs.Home, dirs.Project(base.Workspace)
	type mounts = []plan.Mount
	for name, tc := range map[string]struct {
		add  mounts
		want string
	}{
		"ordinary":                 {nil, ""},
		"a sibling":                {mounts{writable(home + "/lib"), writable(home + "2")}, ""},
		"root":                     {mounts{readable("/")}, "root directory"},
		"home":                     {mounts{writable(home)}, "is your home"},
		"home, read-only":          {mounts{readable(home)}, "is your home"},
		"above home":               {mounts{readable(filepath.Dir(home))}, "holds your home"},
		"a system part above home": {mounts{{Kind: plan.System, Source: filepath.Dir(home), Target: filepath.Dir(home)}}, ""},
		"/etc":                     {mounts{writable("/etc")}, "system folder"},
		"/etc, read-only":          {mounts{readable("/etc")}, ""},
		"/proc":                    {mounts{readable("/proc/1")}, "processes"},
		"managed policy":           {mounts{writable(fspath.Resolve("/etc/agentbox"))}, "configuration"},
		"config":                   {mounts{writable(home + "/.config")}, "configuration"},
		"inside config":            {mounts{writable(dirs.Config + "/profiles")}, "configuration"},
		"config, read-only":        {mounts{readable(home + "/.config")}, ""},
		"config, hidden":           {mounts{writable(home + "/.config"), hidden(dirs.Config)}, ""},
		"cache":                    {mounts{writable(home + "/.cache")}, "cache"},
		"state":                    {mounts{readable(home + "/.local")}, "state"},
		"state, hidden":            {mounts{readable(home + "/.local"), hidden(dirs.State)}, ""},
		"state, hidden, movable":   {mounts{writable(home + "/.local"), hidden(dirs.State)}, "state"},
		"trust":                    {mounts{writable(project + "/trust.json")}, "state"},
		"the project's state":      {mounts{readable(project)}, "state"},
		"another project's home":   {mounts{readable(dirs.Project("/other") + "/home")}, "state"},
		"another run":              {mounts{readable(dirs.State + "/runs/other/git")}, "state"},
		"the whole of this run":    {mounts{writable(dirs.State + "/runs/this")}, "state"},
	} {
		t.Run(name, func(t *testing.T) {
			p := *base
			p.Mounts = append(tc.add, base.Mounts...)
			expectRefusal(t, CheckPlan(&p, dirs), tc.want)
		})
	}
}

func TestWorkspacesThatHoldTheHome(t *testing.T) {
	p, dirs := ordinary(t)
	link := p.Workspace + "/link"
	check(t, os.Symlink(dirs.Home, link))
	for workspace, want := range map[string]string{"/": "root directory", dirs.Home: "is your home", filepath.Dir(dirs.Home): "holds your home", p.Workspace: ""} {
		expectRefusal(t, CheckWorkspace(workspace, dirs.Home), want)
		expectRefusal(t, CheckWorkspace(workspace, link), want)
	}
}

func TestConfigLinkedIntoTheWorkspace(t *testing.T) {
	p, dirs := ordinary(t)
	check(t, os.MkdirAll(dirs.Config, 0o755))
	check(t, os.WriteFile(p.Workspace+"/agentbox.yaml", nil, 0o644))
	check(t, os.Symlink(p.Workspace+"/agentbox.yaml", dirs.Config+"/config.yaml"))
	expectRefusal(t, CheckPlan(p, dirs), "configuration")
}

func TestSocketsUnderARoot(t *testing.T) {
	for _, tc := range []struct{ path, variable, prefix, want string }{
		{"docker.sock", "", "", "docker.sock"},
		{"podman/podman.sock", "", "", "podman.sock"},
		{"a/b/engine", "DOCKER_HOST", "unix://", "a/b/engine"},
		{"ssh-x/agent.1", "SSH_AUTH_SOCK", "", "agent.1"},
		{"tmp/puma.sock", "", "", ""},
	} {
		t.Run(tc.path, func(t *testing.T) {
			p, dirs := ordinary(t)
			path := filepath.Join(p.Workspace, tc.path)
			check(t, os.MkdirAll(filepath.Dir(path), 0o755))
			listener, err := net.Listen("unix", path)
			check(t, err)
			defer listener.Close()
			if tc.variable != "" {
				t.Setenv(tc.variable, tc.prefix+path)
			}
			expectRefusal(t, CheckPlan(p, dirs), tc.want)
			p.Mounts = append(p.Mounts, hidden(p.Workspace+"/"+strings.Split(tc.path, "/")[0]))
			expectRefusal(t, CheckPlan(p, dirs), "")
		})
	}
}

func BenchmarkCheckPlan(b *testing.B) {
	p, dirs := ordinary(b)
	for b.Loop() {
		check(b, CheckPlan(p, dirs))
	}
}
