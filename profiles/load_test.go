package profiles

import (
	"encoding/json"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// everyKey is a file that uses the whole format.
const everyKey = `extends: strict
agent: codex
engine: docker
runtime: runsc
image: registry.example.com/dev:1
readOnlyWorkspace: true
keepHome: false
writableRoots: [../lib]
sharedRoots: [.git]
workspace: {maxCopySize: 2GiB}
readableRoots: [~/notes]
hideRoots: [secrets, "**/*.pem"]
privateRoots: [node_modules]
protect: {add: [Makefile], lift: [.vscode/**]}
env: [CI, LOG_LEVEL=debug]
network:
  remotes: true
  allow:
    - db.example.net:5432
    - {host: "*.example.org", methods: [get], paths: [/docs/**]}
    - preset:pypi
  deny: [uploads.example.org]
  privateRanges: [10.20.0.1/16, 10.9.8.7]
  publish: [3000, 8080:3001]
  hostPorts: [5432]
credentials:
  - {env: GIT_TOKEN, host: git.example.com}
  - {file: ~/token, host: a.example.com, header: X-Key, paths: [/v1/**]}
  - {command: [gh, auth, token], host: b.example.com}
git:
  push: ["agent/**"]
permissions:
  allow: [Read]
  ask: ["Bash(git push *)"]
  deny: ["Bash(terraform apply *)"]
  webhook: https://example.com/approve
  disableBypassPermissionsMode: disable
  disableAutoMode: true
limits: {timeout: 8h, idle: 30m, memory: 8GiB, pids: 4096, cpus: 1.5, tmp: 512m, disk: 10GiB, log: 1 GB}
`

func TestEveryKey(t *testing.T) {
	f := newFixture(t)
	f.write(projectFile, everyKey)
	f.trust()
	pypi, _ := Preset("pypi")
	equal(t, f.load(Flags{}).Profile, Profile{
		Name: "strict", Agent: "codex", Engine: "docker", Runtime: "runsc", Image: "registry.example.com/dev:1",
		ReadOnlyWorkspace: true,
		WritableRoots:     []string{f.path("work/lib")},
		SharedRoots:       []string{f.path("work/app/.git")},
		Replica:           Replica{MaxCopySize: 2 << 30},
		ReadableRoots:     []string{f.path("home/notes")},
		HideRoots:         []string{f.path("work/app/secrets"), f.path("work/app/**/*.pem")},
		PrivateRoots:      []string{f.path("work/app/node_modules")},
		Protect:           Protect{Add: []string{"Makefile"}, Lift: []string{".vscode/**"}},
		Env:               []string{"CI", "LOG_LEVEL=debug"},
		Network: Network{
			Model: true, Remotes: true,
			Allow: append([]Route{
				{Host: HostPattern{Name: "db.example.net", Port: 5432}},
				{Host: HostPattern{Name: "example.org", Wildcard: true}, Methods: []string{"GET"}, Paths: []string{"/docs/**"}},
			}, pypi...),
			Deny:          []HostPattern{{Name: "uploads.example.org"}},
			PrivateRanges: []netip.Prefix{netip.MustParsePrefix("10.20.0.0/16"), netip.MustParsePrefix("10.9.8.7/32")},
			Publish:       []PublishedPort{{3000, 3000}, {8080, 3001}},
			HostPorts:     []uint16{5432},
		},
		Credentials: []Credential{
			{Env: "GIT_TOKEN", Host: HostPattern{Name: "git.example.com"}},
			{File: f.path("home/token"), Host: HostPattern{Name: "a.example.com"}, Header: "X-Key", Paths: []string{"/v1/**"}},
			{Command: []string{"gh", "auth", "token"}, Host: HostPattern{Name: "b.example.com"}},
		},
		Git: Git{Push: []string{"agent/**"}},
		Permissions: Permissions{
			Allow: []string{"Read"}, Ask: []string{"Bash(git push *)"}, Deny: []string{"Bash(terraform apply *)"},
			Webhook: "https://example.com/approve", DisableBypass: true, DisableAuto: true,
		},
		Limits: Limits{Timeout: 8 * time.Hour, Idle: 30 * time.Minute, Memory: 8 << 30, Pids: 4096, CPUs: 1.5, Tmp: 512 << 20, Disk: 10 << 30, Log: 1 << 30},
	})
}

func TestBuiltInProfiles(t *testing.T) {
	type traits struct{ readOnly, keepHome, off, model, remotes, registries, timeout bool }
	for name, want := range map[string]traits{
		"default":  {keepHome: true, model: true, remotes: true, registries: true},
		"strict":   {keepHome: true, model: true},
		"offline":  {keepHome: true, off: true},
		"readonly": {keepHome: true, model: true, readOnly: true},
		"ci":       {model: true, remotes: true, registries: true, timeout: true},
	} {
		r := newFixture(t).load(Flags{Profile: name})
		equal(t, traits{r.ReadOnlyWorkspace, r.KeepHome, r.Network.Off, r.Network.Model, r.Network.Remotes, len(r.Network.Allow) > 0, r.Limits.Timeout > 0}, want)
		equal(t, []string{r.Name, r.Agent, r.Engine, r.Image}, []string{name, "claude", "auto", ""})
		if slices.ContainsFunc(r.Network.Allow, func(route Route) bool { return len(route.Methods) == 0 }) {
			t.Errorf("%s allows more than downloads: %v", name, r.Network.Allow)
		}
	}
}

func TestStrongerLayersWin(t *testing.T) {
	f := newFixture(t)
	flags := Flags{Profile: "ci"}
	want := func(value string, layer Layer) {
		t.Helper()
		r := f.load(flags)
		f.expectValues(r, "limits.timeout", value)
		equal(t, r.Origin("limits.timeout").Layer, layer)
	}
	want("2h0m0s", LayerBuiltIn)
	f.write(userFile, "limits: {timeout: 9m}")
	want("9m0s", LayerUser)
	f.write("home/config/profiles/mine.yaml", "limits: {timeout: 8m}")
	flags.Profile = "mine"
	want("8m0s", LayerUser)
	f.write(projectFile, "limits: {timeout: 7m}")
	want("7m0s", LayerProject)
	f.write("work/app/"+LocalFile, "limits: {timeout: 6m}")
	want("6m0s", LayerProject)
	f.write("work/once.yaml", "limits: {timeout: 5h}")
	flags.Profile = "../once.yaml"
	want("5h0m0s", LayerFile)
	flags.Timeout = "6h"
	want("6h0m0s", LayerFlag)
}

func TestVariablesLieBetweenFilesAndFlags(t *testing.T) {
	f := newFixture(t)
	f.write(projectFile, "extends: strict\nhideRoots: [a]")
	t.Setenv("AGENTBOX_PROFILE", "readonly")
	t.Setenv("AGENTBOX_WRITABLE", "../lib:~/notes:")
	t.Setenv("AGENTBOX_HIDE", "b:c")
	t.Setenv("AGENTBOX_NETWORK", "off")
	r := f.load(Flags{Hide: []string{"d"}})
	equal(t, r.Name, "readonly")
	f.expectValues(r, "writableRoots", "ROOT/work/lib", "ROOT/home/notes")
	f.expectValues(r, "hideRoots", "ROOT/work/app/a", "ROOT/work/app/b", "ROOT/work/app/c", "ROOT/work/app/d")
	equal(t, r.Origin("network.off"), Origin{Layer: LayerEnvironment, Source: "AGENTBOX_NETWORK"})
	equal(t, r.Network.Off, true)

	r = f.load(Flags{Profile: "ci", Network: "allowlist"})
	equal(t, r.Name, "ci")
	equal(t, r.Network.Off, false)
}

func TestAnEmptyAllowlistAllowsNothing(t *testing.T) {
	f := newFixture(t)
	f.write(userFile, "network: {allow: [example.com]}")
	f.write(projectFile, "network: {allow: []}")
	equal(t, f.load(Flags{}).Network, Network{})
	f.write(projectFile, "network: {model: true, allow: []}")
	equal(t, f.load(Flags{}).Network, Network{Model: true})
	f.expectValues(f.load(Flags{Allow: []string{"example.org"}}), "network.allow", "example.org")
}

func TestAnEmptyListDropsNoRestriction(t *testing.T) {
	f := newFixture(t)
	f.write(userFile, "hideRoots: [.env]")
	f.write(projectFile, "hideRoots: []")
	f.expectValues(f.load(Flags{}), "hideRoots", "ROOT/work/app/.env")
}

func TestAMissingProfileIsNeverReplaced(t *testing.T) {
	f := newFixture(t)
	f.write("work/app/stritc", "network: off")
	f.refused(Flags{Profile: "stritc"}, `--profile: there is no profile "stritc"`, `did you mean "strict"?`)
	f.refused(Flags{Profile: "gone.yaml"}, "there is no file ROOT/work/app/gone.yaml")
	f.write(projectFile, "\nextends: ofline")
	f.refused(Flags{}, ".agentbox.yaml:2:", `did you mean "offline"?`)
	f.write(projectFile, "extends: ../../elsewhere")
	f.refused(Flags{}, "is not a name")
	f.write(projectFile, "{}")
	t.Setenv("AGENTBOX_PROFILE", "nothing")
	f.refused(Flags{}, "AGENTBOX_PROFILE: there is no profile")
}

func TestUserProfiles(t *testing.T) {
	f := newFixture(t)
	f.write("home/config/profiles/a.yaml", "# The first.\r\nextends: b\nagent: codex")
	f.write("home/config/profiles/b.yaml", "extends: offline\nagent: gemini")
	r := f.load(Flags{Profile: "a"})
	equal(t, r.Agent, "codex")
	equal(t, r.Network.Off, true)
	equal(t, List(f.dirs)[5:], []Summary{{"a", LayerUser, "The first."}, {"b", LayerUser, ""}})

	f.write("home/config/profiles/b.yaml", "agent: gemini\nextends: a")
	f.refused(Flags{Profile: "a"}, "b.yaml:2:", "a -> b -> a")
	f.write("home/config/profiles/default.yaml", "network: off")
	f.refused(Flags{}, "a built-in profile has this name")
}

func TestValuesFromTheCallerAreNeverShown(t *testing.T) {
	f := newFixture(t)
	f.write(userFile, "env: [TOKEN=old, LEVEL=debug, CI]")
	r := f.load(Flags{Env: []string{"TOKEN=hunter2"}})
	equal(t, r.Env, []string{"LEVEL=debug", "CI", "TOKEN=hunter2"})
	equal(t, []bool{r.FromCaller("LEVEL"), r.FromCaller("CI"), r.FromCaller("TOKEN")}, []bool{false, true, true})

	var shown strings.Builder
	must(t, r.Print(&shown))
	must(t, json.NewEncoder(&shown).Encode(r))
	shown.WriteString(f.refused(Flags{Env: []string{"MY TOKEN=hunter2"}}, "--env"))
	if text := shown.String(); strings.Contains(text, "hunter2") || !strings.Contains(text, "LEVEL=debug") {
		t.Errorf("shown:\n%s", text)
	}
}

func TestTheStarterNeedsNoTrust(t *testing.T) {
	f := newFixture(t)
	for _, marker := range []string{"package.json", "Cargo.toml", "pom.xml", "pyproject.toml"} {
		f.write("work/app/"+marker, "")
	}
	f.link("work/app/.venv", "home/notes")
	_, err := WriteStarter(f.cwd)
	must(t, err)
	f.expectValues(f.load(Flags{Profile: "strict"}), "privateRoots", "ROOT/work/app/node_modules", "ROOT/work/app/target")
	if _, err := WriteStarter(f.cwd); err == nil {
		t.Error("an existing file was overwritten")
	}

	_, suggestion, _ := strings.Cut(starter(f.cwd), "this project's:")
	f.write(projectFile, strings.ReplaceAll(suggestion, "\n# ", "\n"))
	if r := f.load(Flags{}); r.Name != "strict" || len(r.Network.Allow) == 0 {
		t.Errorf("the suggestion gives %+v", r.Profile)
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, c := range []struct{ name, config string }{
		{"no config", ""},
		{"starter", starter(b.TempDir())},
		{"every key, trusted", everyKey},
	} {
		b.Run(c.name, func(b *testing.B) {
			f := newFixture(b)
			if c.config != "" {
				f.write(projectFile, c.config)
				f.trust()
			}
			b.ReportAllocs()
			for b.Loop() {
				f.load(Flags{})
			}
		})
	}
}

func TestTheExamplesInTheManualLoad(t *testing.T) {
	manual, err := os.ReadFile("../docs/profiles.md")
	must(t, err)
	for file, start := range map[string]string{projectFile: "# .agentbox.yaml;", managedFile: "# " + ManagedFile} {
		_, example, _ := strings.Cut(string(manual), "```yaml\n"+start)
		example, _, _ = strings.Cut(example, "```")
		f := newFixture(t)
		f.write(file, start+example)
		equal(t, f.inspect(Flags{}).Permissions.Deny, []string{"Bash(terraform apply *)"})
	}
}
