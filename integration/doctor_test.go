package integration

import (
	"encoding/json"
	"strings"
	"testing"

	"agentbox/integration/rig"
	"agentbox/launcher/doctor"
)

// expectFinding checks one finding of `agentbox doctor --json`, and that every complaint has a fix.
func expectFinding(t *testing.T, result rig.Result, topic string, status doctor.Status, text string) {
	t.Helper()
	var report doctor.Report
	rig.Check(t, json.Unmarshal([]byte(result.Stdout), &report))
	found := false
	for _, f := range report.Findings {
		found = found || f.Topic == topic && f.Status == status && strings.Contains(f.Detail+f.Fix, text)
		if f.Status != doctor.OK && f.Fix == "" {
			t.Errorf("%s has no fix", f.Topic)
		}
	}
	if !found || report.OK != (result.Status == 0) {
		t.Errorf("want %s %s with %q, got status %d and\n%s", topic, status, text, result.Status, report)
	}
}

func TestDoctorOnAWorkingMachine(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	bare := m.Agentbox("doctor", "--json").Run().ExpectStatus(0)
	expectFinding(t, bare, "native engine", doctor.OK, "")
	expectFinding(t, bare, "docker engine", doctor.Note, "DOCKER_HOST")
	expectFinding(t, bare, "cgroup limits", doctor.Note, "systemd-run")
	expectFinding(t, bare, "claude credential", doctor.Note, "agentbox login claude")

	m.UseDocker()
	standIns(m)
	equipped := m.Agentbox("doctor", "--json").Env("ANTHROPIC_API_KEY=canary").Run().ExpectStatus(0).ExpectAbsent("canary")
	expectFinding(t, equipped, "docker engine", doctor.OK, "")
	expectFinding(t, equipped, "codex", doctor.OK, "stand-ins/codex")
	expectFinding(t, equipped, "claude credential", doctor.OK, "ANTHROPIC_API_KEY")
	if m.Exists("started") || m.Exists("~/.local") {
		t.Error("doctor started or wrote something")
	}
}

func TestDoctorNamesWhatStopsARun(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	examine := func(config string) rig.Result {
		m.Remove("~/.config")
		m.Write("~/.config/agentbox/config.yaml", config)
		return m.Agentbox("doctor", "--json").Run().ExpectStatus(1)
	}
	expectFinding(t, examine("hideRoot: [x]\n"), "config", doctor.Problem, "hideRoots")
	expectFinding(t, examine("engine: docker\n"), "docker engine", doctor.Problem, "DOCKER_HOST")
	expectFinding(t, examine("credentials: [{env: GIT_TOKEN, host: git.test}]\n"), "credential", doctor.Problem, "export GIT_TOKEN")
	m.Remove("~/.config")
	expectFinding(t, m.Agentbox("doctor", "--json").Env("XDG_STATE_HOME=/usr/state").Run(), "state", doctor.Problem, "XDG_STATE_HOME")
	// The limit is that of the test's own user namespace.
	limited := m.Sh(`unshare -r sh -c 'echo 0 >/proc/sys/user/max_user_namespaces && agentbox doctor --json'`).Run()
	expectFinding(t, limited, "native engine", doctor.Problem, "user.max_user_namespaces")
	m.Agentbox("doctor", "--apparmor").Run().ExpectStatus(0).ExpectStdoutLines("  userns,")
}
