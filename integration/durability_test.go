package integration

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"agentbox/integration/rig"
)

// A test cannot cut the power, so these check the order of system calls that durability depends on.

// traceDiskCalls runs a shell command under strace, and returns the calls, each descriptor with its path.
func traceDiskCalls(t *testing.T, m *rig.Machine, command string) string {
	t.Helper()
	const calls = "trace=fsync,fdatasync,syncfs,/^rename,unlinkat,execve"
	m.Command(rig.Program(t, "strace"), "-f", "-y", "-s", "200", "-o", m.Path("~/trace"), "-e", calls, "sh", "-c", command).OK()
	return m.Read("~/trace")
}

// expectCallOrder expects a call that matches each pattern, each after that of the pattern before it.
func expectCallOrder(t *testing.T, trace string, patterns ...string) {
	t.Helper()
	rest := trace
	for _, pattern := range patterns {
		match := regexp.MustCompile(pattern).FindStringIndex(rest)
		if match == nil {
			t.Fatalf("expected calls in the order %q, but %s does not follow:\n%s", patterns, pattern, trace)
		}
		rest = rest[match[1]:]
	}
}

func fsyncOf(pathSuffix string) string { return `fsync\(\d+<[^>]*` + pathSuffix + `>` }
func syncOf(pathSuffix string) string {
	return `(fsync|fdatasync|syncfs)\(\d+<[^>]*` + pathSuffix + `>`
}
func renameTo(pathSuffix string) string { return `rename\w*\(.*, "[^"]*` + pathSuffix + `"[^"\n]*\n` }

const commandStart = `execve\("[^"]*/sh", \["sh", "-c", ": box;`

func TestLoginsTrustAndSettingsAreDurable(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	login := traceDiskCalls(t, m, "echo a-key | agentbox login claude --key")
	for _, dir := range []string{`/logins`, `/state/agentbox`, `/\.local`, `/home`} { // each has a new entry
		expectCallOrder(t, login, fsyncOf(`/logins/claude\S*new`), renameTo(`/logins/claude.json`), fsyncOf(dir))
	}

	m.Write(".agentbox.yaml", "network: {allow: [docs.test]}\n")
	expectCallOrder(t, traceDiskCalls(t, m, "agentbox trust --yes"), fsyncOf(`/trust.json.new`), renameTo(`/trust.json`), fsyncOf(`/projects/\w+`))

	m.Write("~/.claude/settings.json", "{}\n")
	expectCallOrder(t, traceDiskCalls(t, m, "agentbox guard install claude"),
		fsyncOf(`/guard/[^/]+\.new`), fsyncOf(`/agentbox/guard`), fsyncOf(`/\.claude/\.agentbox-\d+`), renameTo(`/settings.json`), fsyncOf(`/\.claude`))
}

func TestAReplacedFileIsDurableInTheJournalFirst(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.InitGit()
	trace := traceDiskCalls(t, m, "agentbox run --bypass -- sh -c ': box; echo box >README.md; git commit -qam box'")
	expectCallOrder(t, trace, commandStart, syncOf(`/workspace-journal-0/[^>]*`), `rename\w*\([^\n]*/project>, "README.md"`, fsyncOf(`/workspace-summary.json.new`))
	expectCallOrder(t, trace, commandStart, fsyncOf(`/project/\.git/objects/[^>]*`), fsyncOf(`/git.json.new`))
	expectCallOrder(t, traceDiskCalls(t, m, "agentbox undo --yes"), fsyncOf(`/moving`), `rename\w*\([^\n]*/project>, "README.md"`, syncOf(`/project`), `unlinkat\(.*/moving/`)
}

// The next run resets the replica, which until then has the only copy of these.
func TestACopysChangesAndHeldItemsAreDurableBeforeTheReplicaIsReleased(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	trace := traceDiskCalls(t, m, "agentbox run --bypass --copy -- sh -c ': box; echo box >added; echo box >.envrc'")
	for _, file := range []string{`/workspace-journal-0/[^>]*`, `/held/1`, `/held/1.json`, `/workspace-summary.json.new`} {
		expectCallOrder(t, trace, commandStart, syncOf(file), `unlinkat\([^\n]*/owner"`)
	}
	expectCallOrder(t, traceDiskCalls(t, m, "agentbox apply --yes"), syncOf(`/project(/[^>]*)?`), renameTo(`/held/1.json`))
}

func TestRemoteWorkIsDurableBeforeTheRunEnds(t *testing.T) {
	t.Parallel()
	m := onRemoteDocker(t, rig.User)
	trace := traceDiskCalls(t, m, "agentbox run "+strings.Join(m.EngineFlags(), " ")+" -- sh -c 'echo box >added'")
	expectCallOrder(t, trace, fsyncOf(`/depot/manifest.json.new`), renameTo(`added`), `syncfs\(\d+<[^>]*/tree>`, `unlinkat\(.*/depot/manifest.json"`)
}

func TestARunThatChangesNothingSyncsOnlyItsState(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.InitGit()
	m.Box("true").OK()
	trace := traceDiskCalls(t, m, "agentbox run -- sh -c ': box; true'")
	expectCallOrder(t, trace, renameTo(`/start.json`), commandStart)
	// A run that lasts stores which roots it has, off the path of its start and end.
	isState := regexp.MustCompile(`workspace-roots.json>|/runs/[^/]+>`).MatchString
	if calls := slices.DeleteFunc(regexp.MustCompile(`(fsync|fdatasync|syncfs)\(.*`).FindAllString(trace, -1), isState); len(calls) > 0 {
		t.Errorf("expected no other sync, got %q", calls)
	}
}
