package integration

import (
	"encoding/json"
	"strings"
	"testing"

	"agentbox/integration/rig"
	"agentbox/launcher/record"
	"agentbox/launcher/runs"
)

// listRuns is `agentbox ps --json`.
func listRuns(t testing.TB, m *rig.Machine, flags ...string) []runs.Listed {
	t.Helper()
	var listed []runs.Listed
	rig.Check(t, json.Unmarshal([]byte(m.Agentbox(append([]string{"ps", "--json"}, flags...)...).OK()), &listed))
	return listed
}

func expectEnd(t *testing.T, m *rig.Machine, outcome record.Outcome, limit string) record.Result {
	t.Helper()
	result := listRuns(t, m, "--last", "1")[0].Result
	if result == nil || result.Outcome != outcome || result.Limit != limit {
		t.Fatalf("the run ended as %+v, want %s %s", result, outcome, limit)
	}
	return *result
}

func TestLimitsEndARunAndAreNamed(t *testing.T) {
	t.Parallel()
	for limit, attempt := range map[string]struct{ value, script string }{
		"memory": {"64MiB", `python3 -c 'x = b"x" * (200 << 20)'`},
		"pids":   {"40", `for i in $(seq 80); do sleep 60 & done`},
		"tmp":    {"1MiB", `head -c 2000000 /dev/zero >/tmp/big`},
	} {
		for _, engine := range []rig.Engine{rig.Native, rig.Docker} {
			t.Run(limit+"/"+string(engine), func(t *testing.T) {
				t.Parallel()
				m := rig.New(t, rig.Root, engine)
				m.Write(".agentbox.yaml", "limits: {"+limit+": "+attempt.value+"}\n")
				m.BoxSh(attempt.script).Run().ExpectFailure().ExpectStderr("limits." + limit)
				expectEnd(t, m, record.Limited, limit)
				m.Remove(".agentbox.yaml")
				m.BoxSh(attempt.script).OK()
			})
		}
	}
}

func TestCPULimitHoldsTheBoxBack(t *testing.T) {
	t.Parallel()
	for _, engine := range []rig.Engine{rig.Native, rig.Docker} {
		m := rig.New(t, rig.Root, engine)
		m.Write(".agentbox.yaml", "limits: {cpus: 0.1}\n")
		// A busy machine only lowers the share.
		m.Box("python3", "-c", "import time\nstart, used = time.time(), time.process_time()\nwhile time.time() < start + 1.5: pass\n"+
			"assert time.process_time() - used < 0.3").OK()
	}
}

func TestALimitThatCannotHoldIsRefusedIfAskedFor(t *testing.T) {
	t.Parallel()
	m := rig.New(t) // has no cgroup of its own
	m.Box("--profile", "ci", "true").Run().ExpectStatus(0).ExpectStderr("no memory limit")
	m.Write(".agentbox.yaml", "limits: {memory: 1GiB}\n")
	m.Box("touch", "ran").Run().ExpectRefusal("limits.memory")
	m.Box("--engine", "host", "touch", "ran").Run().ExpectRefusal("limits.memory")
	if expectEnd(t, m, record.Refused, ""); m.Exists("ran") {
		t.Error("the command ran")
	}
}

// Both take a limit without a word. The suite's rootless daemons have no cgroup, as they are in no session of systemd's.
func TestARootlessDaemonThatIgnoresLimitsIsRefused(t *testing.T) {
	t.Parallel()
	m := onDaemon(t, rig.RootlessDocker)
	machines := []*rig.Machine{m}
	if !m.Exists("/sys/fs/cgroup/cgroup.controllers") { // with version 2, Podman's runtime decides
		machines = append(machines, onDaemon(t, rig.RootlessPodman))
	}
	for _, m := range machines {
		m.Box("true").Run().ExpectStatus(0).ExpectStderr("no pids limit")
		m.Write(".agentbox.yaml", "limits: {memory: 64MiB}\n")
		m.Box("true").Run().ExpectRefusal("limits.memory", "cgroup v2")
	}
}

func TestAKillForMemoryIsNamedOnPodman(t *testing.T) {
	t.Parallel()
	m := onDaemon(t, rig.Podman)
	m.Write(".agentbox.yaml", "limits: {memory: 64MiB}\n")
	m.Box("python3", "-c", `b"x" * (200 << 20)`).Run().ExpectStatus(137).ExpectStderr("limits.memory")
}

func TestATimeoutKillsWhatIgnoresSIGTERM(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	stubborn := uniqueSleep()
	m.Sh(`agentbox run --bypass --timeout 3s sh -c "trap 'echo ignored; echo edit >edited' TERM; ` + stubborn + ` & while :; do sleep 1; done"`).Run().ExpectStatus(124)
	m.Agentbox("logs").Run().ExpectStdoutLines("ignored")
	if expectEnd(t, m, record.TimedOut, "timeout"); !m.Exists("edited") || len(rig.Running(stubborn)) > 0 {
		t.Error("the edit is lost, or the command still runs")
	}
}

func TestIdleTimeoutSparesABoxThatUsesTheNetwork(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Host("api.test").HTTP(rig.Text(""))
	m.Write(".agentbox.yaml", "limits: {idle: 2s}\n")
	m.BoxSh(`for i in $(seq 25); do curl -s http://api.test; sleep 0.2; done; touch busy; sleep 600`, "--allow", "api.test").Run().ExpectStatus(124)
	if expectEnd(t, m, record.TimedOut, "idle"); !m.Exists("busy") {
		t.Error("the run was ended while it was busy")
	}
}

func TestTheLogKeepsItsEndWithinItsLimit(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write(".agentbox.yaml", "limits: {log: 64KiB}\n")
	whole := m.Box("--bypass", "seq", "100000").Run().ExpectStatus(0).Stdout
	kept := m.Agentbox("logs").Run().ExpectStderr("dropped").Stdout
	if !strings.HasPrefix(whole, "1\n2\n") || !strings.HasSuffix(whole, kept) || len(kept) < 30<<10 || len(kept) > 64<<10 {
		t.Errorf("%d of %d bytes were kept", len(kept), len(whole))
	}
	if hit := expectEnd(t, m, record.Exited, "").LimitsHit; len(hit) != 1 || hit[0] != "log" {
		t.Errorf("limits hit: %v", hit)
	}
}
