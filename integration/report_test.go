package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"agentbox/integration/mockmodel"
	"agentbox/integration/rig"
	"agentbox/launcher/record"
	"agentbox/launcher/report"
)

// expectReport reads what --report wrote, and checks how it says that the run ended.
func expectReport(t testing.TB, m *rig.Machine, file string, outcome record.Outcome, status int) report.Report {
	t.Helper()
	var r report.Report
	rig.Check(t, json.Unmarshal([]byte(m.Read(file)), &r))
	if r.SchemaVersion != 1 || r.Outcome != outcome || r.ExitCode != status {
		t.Fatalf("want %s with status %d, got:\n%.3000s", outcome, status, m.Read(file))
	}
	return r
}

// validate checks a file against the published schema.
func validate(t *testing.T, m *rig.Machine, file string) rig.Result {
	schema := m.Path("~/schema.json")
	if !m.Exists(schema) {
		m.Write(schema, repositoryFile(t, "launcher/report/report.schema.json"))
	}
	return m.Command(rig.Program(t, "/usr/bin/jsonschema"), "--instance", file, schema).Run()
}

func TestReportJoinsAllThatARunDid(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	const passed, hostileName = "passed-in-secret", "<img src=x onerror=\"document.title='pwn'+'ed'\">\x1b]52;c;eA==\a"
	m.Write("sum.sh", "echo $((2 - 2))\n")
	m.Write("work", `#!/bin/sh
		curl -s https://other.test; echo 'echo $((2 + 2))' >sum.sh; echo 'all:' >Makefile; echo 'use evil' >.envrc
		git switch -qc agent/fix; git commit -qam Fix; git push -q origin agent/fix; git push -q origin HEAD:main
		echo '</pre><script>document.title="pwn"+"ed"</script>' >"$NAME"`)
	newForge(m)
	withModel(t, m, "api.anthropic.com", mockmodel.Step{Shell: "./work"}, mockmodel.Step{Shell: "make deploy TOKEN=" + passed})
	m.Env["ANTHROPIC_API_KEY"], m.Env["PASSED"] = modelKey, passed
	m.Write("~/.config/agentbox/config.yaml", pushProfile+fmt.Sprintf("env: [%q]\n", "NAME="+hostileName)+
		`permissions: {deny: ["Bash(make deploy *)"], webhook: "https://hooks.test/webhook-secret"}`)

	run := m.Box("--bypass", "--allow", "git.test", "--env", "PASSED", "--report", "out/report.json", "--fail-on", "blocked,held", "-p", "deploy with "+passed).Run().
		ExpectStatus(1).ExpectStderr("files: 2 added, 1 modified", "blocked other.test", "held for review", ".envrc", "the guard denied: make deploy", "next: agentbox diff")
	r := expectReport(t, m, "out/report.json", record.Exited, 1)
	if f := r.Findings; f.Blocked < 2 || f.Denied != 1 || f.Held != 1 || f.Flagged != 1 || !slices.Equal(r.FailedOn, []string{"blocked", "held"}) {
		t.Errorf("found %+v, and failed on %v\n%s", r.Findings, r.FailedOn, run)
	}
	validate(t, m, "out/report.json").ExpectStatus(0)
	if version := m.Command("claude", "--version").OK(); r.Versions.Agent == "" || !strings.HasPrefix(version, r.Versions.Agent+" ") || r.Versions.Image == "" {
		t.Errorf("versions %+v, and the agent is %s", r.Versions, version)
	}
	if stored := m.Agentbox("report", "--json").OK(); stored != strings.TrimSpace(m.Read("out/report.json")) {
		t.Errorf("the record differs from the file:\n%s", stored)
	}
	for _, form := range []string{"--json=false", "--json", "--markdown", "--html"} {
		m.Agentbox("report", form).Run().ExpectStatus(0).
			ExpectStdoutContains("other.test", "api.anthropic.com", "refs/heads/agent/fix", "refs/heads/main", "make deploy TOKEN=$PASSED", "sum.sh", ".envrc", "onerror", "a seccomp filter", "GIT_TOKEN").
			ExpectAbsent(modelKey, realToken, passed, "webhook-secret", "\x1b")
	}
	m.Agentbox("ps", "--last", "1").Run().ExpectStdoutContains(" blocked, 1 denied, 1 held, 1 flagged")
	m.Agentbox("report", "--fail-on", "denied").Run().ExpectStatus(1)

	page := m.Write("~/report.html", m.Agentbox("report", "--html").OK())
	// Without its policy, the page shows that escaping alone is enough.
	m.Sh("sed -i /Content-Security-Policy/d " + page).OK()
	m.Command(rig.Program(t, "chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom", "file://"+page).Run().
		ExpectStdoutContains("<title>agentbox run "+r.Run, "Timeline", `<span class="add">+echo $((2 + 2))</span>`, "+use evil", "&lt;script&gt;", "&lt;img src=x").
		ExpectAbsent("pwned", "<img", "<script")
}

func TestReportIsWrittenForEveryRefusal(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	refused := func(flags string, status int, reason string) {
		t.Helper()
		m.Write("r.json", "an earlier report")
		m.Sh("agentbox run " + flags).Run().ExpectStatus(status).ExpectStderr(reason)
		if r := expectReport(t, m, "r.json", record.Refused, status); !strings.Contains(r.Error, reason) || strings.Contains(r.Error, "secret") {
			t.Errorf("%s: the error is %q", flags, r.Error)
		}
		m.Agentbox("report", "--from", "r.json", "--html").Run().ExpectStatus(0).ExpectStdoutContains("Refused with status")
		m.Remove("r.json")
	}
	refused("--no-such-flag --report r.json true", 125, "no-such-flag")
	refused("--profile= --report=r.json true", 125, "needs a value")
	refused("--report r.json --timeout soon true", 125, "soon")
	refused("--report r.json --fail-on typo true", 125, "typo")
	refused("--report r.json --detach --writable missing true", 125, "missing")
	refused("--report r.json --engine host --env KEY=a-long-secret --bypass echo a-long-secret", 125, "not a boundary")
	refused("--report r.json --env 1KEY=a-long-secret true", 125, "neither NAME")
	refused("--report r.json no-such-command", 127, "no-such-command")
	m.Box("--report", "/usr/r.json", "touch", "ran").Run().ExpectRefusal("/usr/r.json")
	m.Write(".agentbox.yaml", "hideRoot: [x]\n")
	refused("--report r.json touch ran", 125, "hideRoot")
	if m.Exists("ran") {
		t.Error("a refused command ran")
	}
	m.Box("--report", "r.json", "true").Run().ExpectFailure()
	validate(t, m, "r.json").ExpectStatus(0)
	m.Sh("sed -i s/refused/other/ r.json").OK()
	validate(t, m, "r.json").ExpectFailure().ExpectStderr("is not one of")
	m.Agentbox("report", "--from", ".agentbox.yaml").Run().ExpectRefusal("not a report")
}

func TestReportFileIsNotTheBoxsToRedirect(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	victim := m.Write("~/private/r.json", "mine")
	for _, plant := range []string{"ln -s " + victim + " out/r.json", "mkdir -p out/r.json/full", "mkfifo out/r.json; chmod 0 out", "rmdir out; ln -s ~/private out"} {
		m.Mkdir("out")
		m.BoxSh(plant+"; exit 3", "--report", "out/r.json").Run().ExpectStatus(3)
		expectReport(t, m, "out/r.json", record.Exited, 3)
		m.Remove("out")
	}
	m.BoxSh("ln -s ~/private left").OK()
	m.Box("--report", "left/r.json", "true").Run().ExpectRefusal("is a link")
	if m.Read(victim) != "mine" || m.Read("left/r.json") != "mine" {
		t.Error("the report went through a link, or the link leads nowhere")
	}
	m.Box("--report", "/dev/stdout", "--fail-on", "blocked,held", "true").Run().ExpectStatus(0).ExpectStdoutLines(`  "outcome": "exited",`)
}

func TestReportOfADetachedRunThatTimesOut(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Docker)
	m.BoxSh("echo up; sleep 600", "--detach", "--timeout", "1s", "--report", "r.json").OK()
	m.Agentbox("attach").Run().ExpectStatus(124).ExpectStderr("next: agentbox logs")
	r := expectReport(t, m, "r.json", record.TimedOut, 124)
	if image := m.Command("docker", "inspect", "-f", "{{.Id}}", m.Image).OK(); r.Limit != "timeout" || r.Versions.Image != image {
		t.Errorf("limit %q, image %q, want %q", r.Limit, r.Versions.Image, image)
	}
}

func TestWhatTheBoxIsGivenIsAnnouncedAndItsSecretsStayOutOfTheReport(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.InitGit()
	m.Env["TOKEN"], m.Env["KEY"] = "Canary-Token", "canary-first-line\ncanary-second-line\n"
	run := m.BoxSh(`echo "$TOKEN" >"file-$TOKEN"; printf %s "$KEY" >key; git branch "branch-$TOKEN"
		mkdir -p .vscode; echo "$TOKEN" >".vscode/$TOKEN.json"; curl -so /dev/null "$TOKEN.test"`,
		"--bypass", "--report", m.Path("~/r.json"), "--env", "TOKEN", "--env", "KEY", "--env", "UNSET",
		"--writable", m.Mkdir("~/lib"), "--readable", m.Mkdir("~/notes"), "--host-port", "5432").Run()
	run.ExpectStatus(0).ExpectStderr("; env TOKEN, KEY; writable ~/lib; readable ~/notes; host port 5432", "blocked $TOKEN.test").ExpectAbsent("anary")
	m.Agentbox("diff").Run().ExpectStdoutContains("file-Canary-Token", "+canary-second-line", "branch-Canary-Token")

	m.BoxSh(`touch "unboxed-${TOKEN}"`, "--engine", "host", "--checkpoint", "--report", "/dev/stdout").In(m.Mkdir("~/job")).Run().ExpectStdoutContains(`"unboxed-$TOKEN"`).ExpectAbsent("anary")

	clear(m.Env) // whoever asks later does not have the values
	m.Env["HOME"] = m.Home
	for _, form := range []string{"--json=false", "--json", "--markdown", "--html"} {
		for _, from := range [][]string{nil, {"--from", m.Path("~/r.json")}} {
			m.Agentbox(append([]string{"report", form}, from...)...).Run().ExpectStatus(0).
				ExpectStdoutContains("file-$TOKEN", "branch-$TOKEN", "$TOKEN.test", ".vscode/$TOKEN.json").ExpectAbsent("anary")
		}
	}
	m.Agentbox("report", "--html").Run().ExpectStdoutContains("+$TOKEN", "+$KEY", "A value that was passed in")
}

func TestALongListingStaysTrueFromItsIndex(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Box("--bypass", "sh", "-c", "true && touch Makefile #\t\x1f\n").OK()
	m.Sh(`cd ~/.local/state/agentbox/runs; first=$(ls); for i in $(seq 100 220); do cp -a $first 200101-000000-$i; done`).OK()
	m.BoxSh("touch .envrc", "--bypass").OK()
	const index = "~/.local/state/agentbox/listing-v1"
	list := func() string { return m.Sh("agentbox ps --all; agentbox ps --all --json").OK() }
	table := m.Agentbox("ps", "--all").Run().ExpectStdoutContains("1 held", "1 flagged", "200101-000000-100").Stdout
	listed := list()
	if strings.Count(m.Read(index), "\n") != 122 || !strings.HasPrefix(listed, table) || !strings.Contains(listed, `"true && `) || len(listRuns(t, m, "--all")) != 123 {
		t.Fatalf("the listing is\n%s\nand its index\n%s", listed, m.Read(index))
	}
	m.Sh("truncate -s -50 " + index).OK()
	expectSame(t, "the listing after a torn write", list(), listed)

	m.Agentbox("apply", "--yes").OK()
	m.Remove("~/.local/state/agentbox/runs/200101-000000-100")
	m.Agentbox("ps", "--all").Run().ExpectAbsent("held", "200101-000000-100")
	m.Agentbox("prune").Run().ExpectStdoutLines("removed 0 runs")
	expectGone(t, m, index)
}
