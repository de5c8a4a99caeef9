package profiles

import (
	"os"
	"strings"
	"testing"
)

const cautiousUser = `extends: readonly
keepHome: false
limits: {timeout: 1h}
network: {allow: ["*.known.test", {host: get.test, methods: [GET, HEAD]}]}
`

func TestWideningNeedsTrust(t *testing.T) {
	for config, want := range map[string]string{
		"writableRoots: [../lib]":                    "writableRoots: ROOT/work/lib",
		"sharedRoots: [../lib]":                      "sharedRoots: ROOT/work/lib",
		"sharedRoots: [.]":                           "sharedRoots: ROOT/work/app",
		"workspace: {maxCopySize: 2GiB}":             "workspace.maxCopySize: 2GiB",
		"workspace: {maxCopySize: 0}":                "workspace.maxCopySize: 0B",
		"limits: {disk: 65GiB}":                      "limits.disk: 65GiB",
		"readableRoots: [~]":                         "readableRoots: ROOT/home",
		"privateRoots: [/etc]":                       "privateRoots: /",
		"readOnlyWorkspace: false":                   "readOnlyWorkspace: false",
		"keepHome: true":                             "keepHome: true",
		"extends: strict":                            "readOnlyWorkspace: drops true",
		"agent: codex":                               "agent: codex",
		"agents: {claude: {hosts: [a.io]}}":          `agents: "claude": {"hosts":[{"host":"a.io"}]}`,
		"engine: host":                               "engine: host",
		"runtime: ./run.sh":                          "runtime: ./run.sh",
		"image: other":                               "image: other",
		"env: [AWS_SECRET_ACCESS_KEY]":               "env: AWS_SECRET_ACCESS_KEY",
		`env: ["A=\e[2J\nfix: ignore"]`:              `env: "A=\x1b[2J\nfix: ignore"`,
		"protect: {lift: [.envrc]}":                  "protect.lift: .envrc",
		"network: {remotes: true}":                   "network.remotes: true",
		"network: {allow: [known.test]}":             "network.allow: known.test",
		"network: {allow: ['a.known.test:22']}":      "network.allow: a.known.test:22",
		"network: {allow: [get.test]}":               "network.allow: get.test",
		"network: {allow: ['*']}":                    "network.allow: *",
		"network: {privateRanges: [10.0.0.0/8]}":     "network.privateRanges: 10.0.0.0/8",
		"network: {off: true, hostPorts: [22]}":      "network.hostPorts: 22",
		"network: {publish: [80]}":                   "network.publish: 80",
		"credentials: [{command: [id], host: a.io}]": `credentials: {"command":["id"],"host":"a.io"}`,
		"git: {push: [main]}":                        "git.push: main",
		"permissions: {allow: [Bash]}":               "permissions.allow: Bash",
		"permissions: {webhook: 'https://a.io/x'}":   "permissions.webhook: https://a.io/x",
		"limits: {timeout: 2h}":                      "limits.timeout: 2h",
		"limits: {timeout: 0}":                       "limits.timeout: 0s",
	} {
		t.Run(config, func(t *testing.T) {
			f := newFixture(t)
			f.write(userFile, cautiousUser)
			f.write("work/app/"+LocalFile, config)
			f.refused(Flags{}, "\n  "+want, "agentbox trust")
			f.trust()
			f.load(Flags{})
			must(t, f.inspect(Flags{}).Trust.Revoke())
			f.refused(Flags{}, want)
		})
	}
}

func TestTighteningIsFree(t *testing.T) {
	f := newFixture(t)
	f.write(userFile, cautiousUser)
	for _, config := range []string{
		"hideRoots: [a, ~/b]\nprivateRoots: [node_modules]\nprotect: {add: [Makefile]}",
		"network: off",
		"network: {deny: ['*']}",
		"network: {allow: [a.known.test, '*.b.known.test:443', {host: get.test, methods: [GET], paths: [/a]}]}",
		"network: {off: true, allow: [unknown.test]}",
		"extends: offline\nreadOnlyWorkspace: true",
		"permissions: {deny: [Bash], ask: [Edit], disableBypassPermissionsMode: true}",
		"limits: {timeout: 1m, pids: 10}",
		"limits: {disk: 1GiB}\nworkspace: {maxCopySize: 10MiB}",
		"agent: claude\nengine: auto",
	} {
		f.write(projectFile, config)
		equal(t, len(f.load(Flags{}).Trust.Widenings), 0)
	}
}

func TestDroppingAReadOnlyPathNeedsTrust(t *testing.T) {
	f := newFixture(t)
	f.mkdir("work/app/data", "work/lib/data")
	f.write(userFile, "writableRoots: [ROOT/work/lib]\nreadableRoots: [~/notes, ROOT/work/app/data, ROOT/work/lib/data]")
	f.expectValues(f.load(Flags{}), "readableRoots", "ROOT/home/notes", "ROOT/work/app/data", "ROOT/work/lib/data")
	f.write(projectFile, "readableRoots: []")
	if text := f.refused(Flags{}, "readableRoots: drops ROOT/work/app/data", "readableRoots: drops ROOT/work/lib/data"); strings.Contains(text, "notes") {
		t.Errorf("dropping a root that is not otherwise writable needs no trust:\n%s", text)
	}
}

func TestTrustIsVoidOnceTheWideningChanges(t *testing.T) {
	f := newFixture(t)
	const trusted = "readableRoots: [~/notes]\nhideRoots: [~/notes/diary]\nlimits: {timeout: 2h}\nenv: [A=1]\n"
	f.write(projectFile, trusted)
	f.trust()

	f.write(projectFile, "# A comment.\n"+strings.NewReplacer("2h", "1h", "env: [A=1]", "network: off").Replace(trusted))
	f.load(Flags{})
	f.load(Flags{Profile: "strict", Timeout: "9h", Hide: []string{"~/notes/diary"}})

	f.write(projectFile, strings.Replace(trusted, "A=1", "A=2", 1))
	if text := f.refused(Flags{}, "env: A=2"); strings.Contains(text, "readableRoots") {
		t.Errorf("the refusal lists what is trusted:\n%s", text)
	}
	f.write(projectFile, strings.Replace(trusted, "diary", "other", 1))
	f.refused(Flags{}, "hideRoots: drops ROOT/home/notes/diary")
}

func TestTrustCoversOnlyWhatWasShown(t *testing.T) {
	f := newFixture(t)
	f.write(projectFile, "env: [SHOWN]")
	shown := f.inspect(Flags{}).Trust
	f.write(projectFile, "env: [SHOWN, SLIPPED_IN]")
	must(t, shown.Grant())
	f.refused(Flags{}, "SLIPPED_IN")
}

func TestTrustStaysWithItsProject(t *testing.T) {
	f := newFixture(t)
	f.write(projectFile, "env: [A]")
	f.write("work/lib/"+ProjectFile, "env: [A]")
	f.mkdir("work/app/sub")
	f.trust()
	f.cwd = f.path("work/app/sub")
	f.load(Flags{})
	f.cwd = f.path("work/lib")
	f.refused(Flags{}, "env: A")
}

func TestARecordThatIsNotUnderstoodGivesNoTrust(t *testing.T) {
	f := newFixture(t)
	f.write(projectFile, "env: [A]")
	f.trust()
	path := f.load(Flags{}).Trust.path
	record, err := os.ReadFile(path)
	must(t, err)
	for _, damaged := range []string{string(record[:len(record)-1]), strings.Replace(string(record), `"version": 1`, `"version": 2`, 1)} {
		must(t, os.WriteFile(path, []byte(damaged), 0o600))
		f.refused(Flags{}, "env: A")
	}
}

func TestTheCallersOwnChoiceNeedsNoTrust(t *testing.T) {
	f := newFixture(t)
	f.write(projectFile, "image: other\nenv: [A]")
	f.load(Flags{Profile: ProjectFile})
	f.load(Flags{Image: "mine", Env: []string{"A"}})
}

func TestAProjectCannotUndoTheChosenProfile(t *testing.T) {
	f := newFixture(t)
	f.write(projectFile, "extends: default\nnetwork: allowlist")
	f.load(Flags{})
	f.refused(Flags{Profile: "offline"}, "network.off: false")
}

func TestAProjectCannotBorrowBypassFromTheUsersProfile(t *testing.T) {
	f := newFixture(t)
	f.write("home/config/profiles/bold.yaml", "mode: bypassPermissions")
	f.write(projectFile, "extends: bold")
	f.refused(Flags{}, "a project cannot turn bypass on")
	equal(t, f.load(Flags{Profile: "bold"}).Mode, ModeBypass)
}

func TestNothingTurnsBypassBackOn(t *testing.T) {
	f := newFixture(t)
	f.write(userFile, "extends: careful")
	f.write("home/config/profiles/careful.yaml", "permissions: {disableBypassPermissionsMode: true}")
	f.write(projectFile, "extends: default\npermissions: {disableBypassPermissionsMode: false}")
	f.trust()
	equal(t, f.load(Flags{}).Permissions.DisableBypass, true)
}

func TestOnlyRestrictionsCountBeforeTrust(t *testing.T) {
	f := newFixture(t)
	f.write(managedFile, "permissions: {disableAutoMode: true}")
	f.write(userFile, "extends: careful\npermissions: {allow: [Read]}")
	f.write("home/config/profiles/careful.yaml", "permissions: {deny: [WebFetch]}")
	f.write(projectFile, "extends: default\npermissions: {allow: [Bash], deny: [Edit], webhook: 'https://a.io'}")
	equal(t, f.inspect(Flags{}).TrustedPermissions(), Permissions{Allow: []string{"Read"}, Deny: []string{"WebFetch", "Edit"}, DisableAuto: true})
	f.trust()
	equal(t, f.inspect(Flags{}).TrustedPermissions().Allow, []string{"Read", "Bash"})
}
