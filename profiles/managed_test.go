package profiles

import (
	"os"
	"testing"
)

const policy = `boundary: virtual-machine
permissions: {disableBypassPermissionsMode: disable, disableAutoMode: disable, deny: [WebFetch]}
hideRoots: [~/notes*, .env]
protect: {add: [Makefile]}
network: {deny: [paste.corp.test]}
limits: {timeout: 4h, pids: 100}
ceiling:
  hosts: ["*.corp.test", "preset:pypi"]
  writableRoots: [ROOT/work]
  readableRoots: ["~"]
  images: [default, "registry.corp.test/**"]
  engines: [docker]
`

func TestNoLayerGetsPastTheCeiling(t *testing.T) {
	for config, want := range map[string]string{
		"network: {allow: [other.test]}":                          "host other.test",
		"network: {allow: ['*.test']}":                            "host *.test",
		"network: {allow: ['a.corp.test:22']}":                    "host a.corp.test:22",
		"network: {hostPorts: [3128]}":                            "host port 3128",
		"credentials: [{env: A, host: other.test}]":               "host other.test",
		"agents: {claude: {hosts: [other.test]}}":                 "host other.test",
		"writableRoots: [~]":                                      "writing to ROOT/home",
		"writableRoots: [ROOT/workshop]":                          "writing to ROOT/workshop",
		"sharedRoots: [ROOT/work/lib]":                            "sharing ROOT/work/lib",
		"readableRoots: [ROOT]":                                   "reading ROOT",
		"readableRoots: [~/notes]":                                "showing ROOT/home/notes",
		"readableRoots: [~/notes/inner]":                          "showing ROOT/home/notes/inner",
		"agents: {mine: {copy: [~/notes/inner]}}":                 "showing ROOT/home/notes/inner",
		"permissions: {webhook: 'http://other.test/ask'}":         "host other.test:80",
		"permissions: {webhook: 'https://paste.corp.test:8443/'}": "host paste.corp.test:8443",
		"build: {dockerfile: FROM other.test/dev}":                "build.dockerfile",
		"build: {base: other.test/dev}":                           "image other.test/dev",
		"protect: {lift: ['**']}":                                 "lifting",
		"image: registry.corp.test.other.test/dev":                "image registry.corp.test.other.test/dev",
		"engine: host":                                            "engine host",
	} {
		for _, file := range []string{userFile, projectFile} {
			f := newFixture(t)
			f.mkdir("workshop", "home/notes/inner")
			f.write(file, config)
			f.trust()
			f.load(Flags{})
			f.write(managedFile, policy)
			f.refused(Flags{}, file+":1: managed policy (ROOT/managed.yaml) does not allow "+want)
		}
	}
	f := newFixture(t)
	f.write(managedFile, policy)
	f.refused(Flags{Allow: []string{"other.test"}, Engine: "native"}, "--allow: managed policy", "--engine: managed policy")
	f.write(userFile, "build: {dockerfile: RUN unused}")
	f.load(Flags{Image: "registry.corp.test/dev"})
	f.write(userFile, "{}")
	f.cwd = f.path("home/config")
	f.mkdir("home/config")
	f.refused(Flags{}, "writing to ROOT/home/config")
	f.load(Flags{Profile: "readonly"})
}

func TestARunUnderManagedPolicy(t *testing.T) {
	f := newFixture(t)
	f.write(managedFile, policy)
	f.write(userFile, "hideRoots: []\npermissions: {disableBypassPermissionsMode: false, deny: []}\nlimits: {pids: 0}")
	r := f.load(Flags{Allow: []string{"a.corp.test"}, Writable: []string{"../lib"}, Image: "registry.corp.test/a/b:1", Timeout: "9h"})
	equal(t, r.Managed.Boundary, "virtual-machine")
	equal(t, r.Permissions, Permissions{Deny: []string{"WebFetch"}, DisableBypass: true, DisableAuto: true})
	f.expectValues(r, "network.allow", "pypi.org GET HEAD", "files.pythonhosted.org GET HEAD", "a.corp.test")
	f.expectValues(r, "network.deny", "paste.corp.test")
	f.expectValues(r, "hideRoots", "ROOT/home/notes*", "ROOT/work/app/.env")
	f.expectValues(r, "limits.timeout", "4h0m0s")
	f.expectValues(r, "limits.pids", "100")
	f.expectValues(f.load(Flags{Timeout: "1m"}), "limits.timeout", "1m0s")

	r = f.load(Flags{Profile: "ci"})
	f.expectValues(r, "limits.timeout", "2h0m0s")
	equal(t, r.Origin("limits.timeout").Layer, LayerManaged)
}

func TestSharedRootsStayWithinBothCeilings(t *testing.T) {
	f := newFixture(t)
	flags := Flags{Shared: []string{"../lib"}}
	for config, expected := range map[string]string{
		"ceiling: {sharedRoots: []}":                                     "sharing ROOT/work/lib",
		"ceiling: {sharedRoots: [ROOT/work/app]}":                        "sharing ROOT/work/lib",
		"ceiling: {sharedRoots: [ROOT], writableRoots: [ROOT/work/app]}": "writing to ROOT/work/lib",
		"hideRoots: ['**/.env']":                                         "sharing ROOT/work/lib",
		"protect: {add: [Makefile]}":                                     "sharing ROOT/work/lib",
	} {
		f.write(managedFile, config)
		f.refused(flags, "--shared: managed policy", expected)
	}
	for _, config := range []string{"ceiling: {writableRoots: [ROOT/work]}", "hideRoots: [.env]\nceiling: {sharedRoots: [ROOT/work/lib]}"} {
		f.write(managedFile, config)
		equal(t, f.load(flags).BoxWritable(), []string{f.path("work/app"), f.path("work/lib")})
	}
}

func TestManagedPolicyCapsDiskAndCopySize(t *testing.T) {
	f := newFixture(t)
	r := f.load(Flags{})
	equal(t, []int64{r.Limits.Disk, r.Replica.MaxCopySize}, []int64{64 << 30, 1 << 30})
	f.write(userFile, "limits: {disk: 0}\nworkspace: {maxCopySize: 1TiB}")
	f.write(managedFile, "limits: {disk: 100GiB}\nworkspace: {maxCopySize: 2GiB}")
	r = f.load(Flags{})
	equal(t, []int64{r.Limits.Disk, r.Replica.MaxCopySize}, []int64{100 << 30, 2 << 30})
}

func TestChecksOfLaterChoices(t *testing.T) {
	f := newFixture(t)
	passes := func() []bool {
		m := f.load(Flags{}).Managed
		return []bool{
			m.CheckHost(HostPattern{Name: "a.corp.test", Port: 443}) == nil,
			m.CheckHost(HostPattern{Name: "paste.corp.test"}) == nil,
			m.CheckHost(HostPattern{Name: "other.test"}) == nil,
			m.CheckEngine("docker") == nil,
			m.CheckEngine("host") == nil,
			m.CheckImage("host") == nil,
		}
	}
	equal(t, passes(), []bool{true, true, true, true, true, true})
	for config, want := range map[string][]bool{
		policy:                                 {true, false, false, true, false, false},
		"permissions: {disableAutoMode: true}": {true, true, true, true, true, true},
		"hideRoots: [.env]":                    {true, true, true, true, false, true},
		"network: off":                         {false, false, false, true, false, true},
		"ceiling: {hosts: [], images: }":       {false, false, false, true, false, false},
	} {
		f.write(managedFile, config)
		equal(t, passes(), want)
	}
}

func TestADevContainerMustBeListedWhenHostsAreCapped(t *testing.T) {
	f := newFixture(t)
	for config, allowed := range map[string]bool{
		"hideRoots: [.env]": true, "ceiling: {hosts: [a.test], images: [devcontainer]}": true,
		"ceiling: {hosts: [a.test]}": false, "ceiling: {hosts: [a.test], images: ['**']}": false, "network: off": false,
	} {
		f.write(managedFile, config)
		if err := f.inspect(Flags{Image: "devcontainer"}).Check(); allowed != (err == nil) {
			t.Errorf("%s: got %v", config, err)
		}
	}
}

func TestADenyRuleWithoutAPortCoversEveryPort(t *testing.T) {
	f := newFixture(t)
	f.write(managedFile, "network: {deny: [a.test, 'b.test:8443']}")
	for address, denied := range map[string]bool{
		"https://A.test.:8443/v1": true, "http://a.test": true, "https://b.test:8443": true, "https://b.test": false,
	} {
		equal(t, f.load(Flags{}).Managed.CheckHost(HostOfURL(address)) != nil, denied)
	}
}

func TestAForcedReadOnlyWorkspace(t *testing.T) {
	f := newFixture(t)
	f.write(managedFile, "readOnlyWorkspace: true")
	f.write(userFile, "readOnlyWorkspace: false")
	equal(t, f.load(Flags{Writable: []string{"../lib"}}).ReadOnlyWorkspace, true)
	f.refused(Flags{Writable: []string{"."}}, "writing to the workspace")
	f.refused(Flags{Shared: []string{".git"}}, "writing to the workspace")
}

func TestBrokenManagedPolicyRefusesEveryRun(t *testing.T) {
	f := newFixture(t)
	for config, want := range map[string]string{
		"":                          "the file is empty",
		"ceiling: [":                "not valid YAML",
		"ceiling: {host: [a.io]}":   `did you mean "hosts"?`,
		"network: {allow: [a.io]}":  "under `ceiling`",
		"extends: strict":           `unknown key "extends"`,
		"ceiling: {engines: [any]}": "use one of",
	} {
		f.write(managedFile, config)
		f.refused(Flags{}, "managed.yaml", want)
	}
	f.link(managedFile, "gone")
	f.refused(Flags{}, "managed policy", "link to nothing")
	must(t, os.Remove(f.path(managedFile)))
	f.mkdir(managedFile)
	f.refused(Flags{}, "managed policy", "not a regular file")
}
