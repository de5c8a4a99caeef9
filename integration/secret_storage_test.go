package integration

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"agentbox/integration/rig"
)

func TestARunsRecordDoesNotDependOnItsSecrets(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("~/.config/agentbox/config.yaml", "credentials: [{env: API_KEY, host: api.test}]")
	// Times, durations, the run's id and init's pid differ between any two runs.
	varying := regexp.MustCompile(`\d{6}-\d{6}-\w+|\d{4}-\d\d-\d\dT[\d:.]+Z|\d\d:\d\d:\d\d|left:[\d.]+%|after [\w.]+`)
	var records []string
	for _, secret := range []string{"hunter2-a", "a-much-longer-password"} {
		m.BoxSh(`test "$PASSED"`, "--env", "PASSED").Env("PASSED="+secret, "API_KEY=key-"+secret).OK()
		record := m.Sh(`cd "$(ls -d ~/.local/state/agentbox/runs/* | tail -n 1)" && find . -type f | sort | xargs tail -v -n +1`).OK()
		records = append(records, varying.ReplaceAllString(record, ""))
	}
	if records[0] != records[1] || !strings.Contains(records[0], "PASSED") {
		t.Errorf("expected two equal records that name PASSED, got:\n%s\n\n%s", records[0], records[1])
	}
}

func TestReportsMaskSecretsThatTheReaderDoesNotHave(t *testing.T) {
	t.Parallel()
	const script = `echo "$TOKEN" >"file-${TOKEN}"; curl -so /dev/null "${TOKEN}.test"; echo ready; read line`
	startRun := func(t *testing.T) (*rig.Machine, *rig.Process) {
		t.Parallel()
		m := rig.New(t)
		m.Env["TOKEN"] = "the reader's value"
		run := m.BoxSh(script, "--bypass", "--quiet", "--env", "TOKEN=Canary-Token").Start()
		run.Stdout.WaitFor("ready")
		return m, run
	}
	expectReports := func(m *rig.Machine, texts ...string) {
		for _, form := range []string{"--json=false", "--json", "--markdown", "--html"} {
			m.Agentbox("report", form).Run().ExpectStatus(0).ExpectStdoutContains(texts...).ExpectAbsent("anary")
		}
		m.Agentbox("logs", "--network").Run().ExpectStdoutContains("canary-token.test") // so the record has it
	}
	findWatchdog := func(t *testing.T, m *rig.Machine) int {
		pid := sentinelOf(m.Sh("ls ~/.local/state/agentbox/runs").OK())
		if pid == 0 {
			t.Fatal("the run has no watchdog")
		}
		return pid
	}

	t.Run("live, then ended", func(t *testing.T) {
		m, run := startRun(t)
		expectReports(m, "$TOKEN.test")
		run.Send("\n")
		run.Wait().ExpectStatus(0)
		expectReports(m, "$TOKEN.test", "file-$TOKEN")
	})
	t.Run("launcher killed", func(t *testing.T) {
		m, run := startRun(t)
		findWatchdog(t, m)
		run.Signal(syscall.SIGKILL)
		rig.WaitUntil(t, "the watchdog to mask the report", func() bool {
			return strings.Contains(m.Agentbox("report", "--json").Run().ExpectAbsent("anary").Stdout, "file-$TOKEN")
		})
		expectReports(m, "$TOKEN.test", "file-$TOKEN")
		m.Agentbox("report", "--html").Run().ExpectStdoutContains("+$TOKEN")
	})
	t.Run("launcher and watchdog killed", func(t *testing.T) {
		m, run := startRun(t)
		rig.Check(t, syscall.Kill(findWatchdog(t, m), syscall.SIGKILL))
		run.Signal(syscall.SIGKILL)
		run.Wait()
		expectReports(m, "names are withheld")
		m.Agentbox("diff").Run().ExpectStdoutLines("+Canary-Token")
	})
}

func TestHashesOfSecretsAreDeletedFromOldRecords(t *testing.T) {
	m := newFormat1Machine(t, "checkpoint")
	// A journal has the project's files themselves, with their checksums.
	findHashes := m.Sh(`grep -rlE --exclude-dir='workspace-journal-*' '"(salt|hash|length|sum)"' ~/.local/state`)
	original := findHashes.OK()
	content := m.Read(original)
	m.Box("--", "true").OK() // in another project
	findHashes.Run().ExpectStatus(1)

	m.Write(original, content) // as if the old release had been used again
	m.Agentbox("prune", "--days", "30", "--yes").OK()
	findHashes.Run().ExpectStatus(1)
	m.Agentbox("report", "--html").In("~/secret").Run().ExpectStdoutContains("file-$TOKEN", "+$TOKEN").ExpectAbsent("Fixture-Secret", "fixture-secret")
}
