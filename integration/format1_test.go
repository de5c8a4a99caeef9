package integration

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"agentbox/integration/mockmodel"
	"agentbox/integration/rig"
)

// These tests open state that a release wrote, in stored format 1; testdata/format1/generate
// shows what it holds. A change of storage must pass them as they are.

// newFormat1Machine unpacks the fixture, with new inodes and timestamps, and selects one of its projects.
func newFormat1Machine(t *testing.T, project string) *rig.Machine {
	return unpackFormat1Fixture(t, "home", project)
}

func unpackFormat1Fixture(t *testing.T, fixture, project string) *rig.Machine {
	t.Parallel()
	m := rig.New(t)
	m.UseFixedHome()
	archive, err := os.ReadFile("testdata/format1/" + fixture + ".tar.gz")
	rig.Check(t, err)
	m.Command("tar", "--extract", "--gzip", "--touch", "--preserve-permissions").In("~/").Feed(string(archive)).ExpectStatus(0)
	m.Project = m.Path("~/" + project)
	return m
}

// format1Report is a subset of report schema 1.
type format1Report struct {
	Run, Outcome, Workspace string
	ExitCode                int
	Settled                 bool
	Unreadable              []string
	Findings                struct{ Blocked, Held int }
}

func readFormat1Report(t *testing.T, m *rig.Machine, args ...string) (report format1Report) {
	t.Helper()
	rig.Check(t, json.Unmarshal([]byte(m.Agentbox(append([]string{"report", "--json"}, args...)...).OK()), &report))
	if report.Outcome != "exited" || !report.Settled || len(report.Unreadable) > 0 || report.Workspace != m.Project {
		t.Fatalf("expected a complete report of an exited run in %s, got %+v", m.Project, report)
	}
	return report
}

// The files, HEAD's subject and git's status, before and after the runs in "checkpoint" and "copy".
const (
	format1Before = "committed:original\ndeleted:original\nmodified:original\nStart"
	format1After  = "added:box\ncommitted:box\nmodified:box\nFrom the box\n D deleted\n M modified\n?? added"
)

func expectFormat1Tree(t *testing.T, m *rig.Machine, expected string) {
	t.Helper()
	if actual := m.Sh("grep -H '' * && git fsck --no-dangling && git log -1 --format=%s main && git status --porcelain").OK(); actual != expected {
		t.Fatalf("the project has:\n%s\nexpected:\n%s", actual, expected)
	}
}

func TestFormat1RunsAreListed(t *testing.T) {
	m := newFormat1Machine(t, "checkpoint")
	for _, project := range []string{"checkpoint", "held", "copy", "displaced", "secret"} {
		m.Project = m.Path("~/" + project)
		listing := m.Agentbox("ps", "--all").Run().ExpectStatus(0)
		listing.ExpectStdoutContains(readFormat1Report(t, m).Run)
	}
}

func TestFormat1ReportAndLogs(t *testing.T) {
	m := newFormat1Machine(t, "checkpoint")
	for _, source := range [][]string{nil, {"--from", m.Path("~/report.json")}} {
		if report := readFormat1Report(t, m, source...); report.ExitCode != 3 || report.Findings.Blocked != 1 {
			t.Errorf("expected exit code 3 and 1 blocked host, got %+v", report)
		}
		for _, form := range []string{"--json=false", "--markdown", "--html"} {
			m.Agentbox(append([]string{"report", form}, source...)...).Run().ExpectStatus(0).ExpectStdoutContains("blocked.test", "committed", "main")
		}
	}
	m.Agentbox("logs").Run().ExpectStatus(0).ExpectStdoutLines("to-stdout").ExpectStderr("to-stderr")
	m.Agentbox("logs", "--network").Run().ExpectStatus(0).ExpectStdoutContains("blocked.test")
}

func TestFormat1CheckpointIsUndoneAndRedone(t *testing.T) {
	m := newFormat1Machine(t, "checkpoint")
	id := readFormat1Report(t, m).Run
	expectFormat1Tree(t, m, format1After)
	m.Agentbox("diff").Run().ExpectStatus(0).ExpectStdoutLines("-original\n+box", "+++ b/added", "--- a/deleted", "+++ b/modified")
	m.Box("--bypass", "--", "true").OK() // a newer run in the project leaves the old one usable
	m.Agentbox("undo", id, "--yes").OK()
	expectFormat1Tree(t, m, format1Before)
	m.Agentbox("undo", id, "--redo", "--yes").OK()
	expectFormat1Tree(t, m, format1After)
}

func TestFormat1HeldItemsAreApplied(t *testing.T) {
	m := newFormat1Machine(t, "held")
	if report := readFormat1Report(t, m); report.Findings.Held != 2 {
		t.Errorf("expected 2 held items, got %+v", report)
	}
	m.Agentbox("diff").Run().ExpectStatus(0).ExpectStdoutContains(".envrc", ".vscode/settings.json").ExpectStdoutLines("+box")
	const printFiles = "grep -s '' .envrc .vscode/settings.json; true"
	m.Agentbox("apply", "--yes", "--only", ".envrc").OK()
	m.Sh(printFiles).Run().ExpectStdoutLines(".envrc:box", ".vscode/settings.json:original")
	m.Agentbox("apply", "--yes").OK()
	m.Sh(printFiles).Run().ExpectStdoutLines(".envrc:box", ".vscode/settings.json:box")
}

func TestFormat1CopyIsAppliedAndUndone(t *testing.T) {
	m := newFormat1Machine(t, "copy")
	m.Agentbox("diff").Run().ExpectStatus(0).ExpectStdoutLines("-original\n+box", "+++ b/added", "--- a/deleted", "+++ b/modified")
	expectFormat1Tree(t, m, format1Before)
	m.Agentbox("apply", "--yes").OK()
	expectFormat1Tree(t, m, format1After)
	m.Agentbox("undo", "--yes").OK()
	expectFormat1Tree(t, m, format1Before)
}

func TestFormat1DisplacedVersionIsKept(t *testing.T) {
	m := newFormat1Machine(t, "displaced")
	expectDisplacedVersion := func() {
		t.Helper()
		diff := m.Agentbox("diff").OK()
		paths := regexp.MustCompile(`(?:/home/dev|~)/[\w./-]*\w`).FindAllString(diff, -1)
		if !slices.ContainsFunc(paths, func(path string) bool {
			return m.Command("cat", m.Path(path)).Run().Stdout == "edited-by-the-user\n"
		}) {
			t.Fatalf("diff names no file that has the user's version:\n%s", diff)
		}
	}
	expectFormat1Tree(t, m, format1Before)
	expectDisplacedVersion()
	m.Agentbox("undo", readFormat1Report(t, m).Run, "--redo", "--yes").OK()
	m.Command("cat", "modified").Run().ExpectStdoutLines("box")
	expectDisplacedVersion()
}

func TestFormat1SecretStaysMaskedInReports(t *testing.T) {
	m := newFormat1Machine(t, "secret")
	for _, form := range []string{"--json=false", "--json", "--markdown", "--html"} {
		result := m.Agentbox("report", form).Run().ExpectStatus(0).ExpectStdoutContains("file-$TOKEN", "branch-$TOKEN", "$TOKEN.test")
		result.ExpectAbsent("Fixture-Secret", "fixture-secret")
	}
	m.Agentbox("report", "--html").Run().ExpectStdoutContains("+$TOKEN")
	m.Agentbox("undo", "--yes").OK()
	expectFormat1Tree(t, m, format1Before)
}

func TestFormat1TrustIsHonoured(t *testing.T) {
	m := newFormat1Machine(t, "trusted")
	m.Host("docs.test").HTTP(rig.Text("page"))
	m.Host("other.test").HTTP(rig.Text("other page"))
	m.BoxSh("curl -fsS http://docs.test").Run().ExpectStatus(0).ExpectStdoutLines("page")

	m.Write(".agentbox.yaml", "network: {allow: [docs.test, other.test]}\n")
	m.BoxSh("curl -fsS http://other.test").Run().ExpectRefusal("agentbox trust")
	m.Agentbox("trust", "--yes").OK()
	m.BoxSh("curl -fsS http://other.test").Run().ExpectStatus(0).ExpectStdoutLines("other page")
}

func TestFormat1LoginsAreUsed(t *testing.T) {
	m := newFormat1Machine(t, "checkpoint")
	m.Env["PATH"] = m.Path("~/bin") + ":" + m.Env["PATH"]
	for _, c := range []struct{ agent, variable, host, path, secret string }{
		{"claude", "CLAUDE_CODE_OAUTH_TOKEN", "api.anthropic.com", "/v1/messages", "fixture-access-token"},
		{"codex", "OPENAI_API_KEY", "api.openai.com", "/v1/responses", "fixture-api-key"},
	} {
		model := &mockmodel.Model{}
		m.Host(c.host).HTTPS(model)
		m.Write("~/bin/"+c.agent, "#!/bin/sh\ncurl -fsS -o /dev/null -d {} -H \"Authorization: Bearer $"+c.variable+"\" https://"+c.host+c.path+" && env")
		m.Box("--agent", c.agent, "-p", "work").Run().ExpectStatus(0).ExpectAbsent(c.secret)
		if requests := model.Requests(); len(requests) == 0 || !strings.HasSuffix(requests[0].Credential, c.secret) {
			t.Errorf("expected a request to %s with the stored login, got %+v", c.host, requests)
		}
	}
}
