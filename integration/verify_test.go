package integration

import (
	"encoding/json"
	"strings"
	"testing"

	"agentbox/integration/rig"
	"agentbox/launcher/verify"
)

// expectRed checks which probes of `agentbox verify --json` fail. red is in alphabetical order.
func expectRed(t *testing.T, cmd *rig.Cmd, red string) {
	t.Helper()
	result := cmd.Run()
	var report verify.Report
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatalf("%v\n%s", err, result)
	}
	if strings.Join(report.Failed(), " ") != red || (result.Status == 0) != (red == "") {
		t.Errorf("want %q to fail, got\n%s\n%s", red, report, result.Stderr)
	}
}

func TestVerifyHoldsAndLeavesNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, m *rig.Machine) {
		m.InitGit()
		m.Env["TMPDIR"] = m.Mkdir(m.Dir + "/tmp")
		m.Box("true").OK()
		const list = `find "$HOME" "$TMPDIR" -path '*/agentbox/projects/*' -o -path '*/agentbox/runs/*' -o -name '*canary*' -o -path "$TMPDIR/*" -o -path "$PWD/*" | sort`
		before := m.Sh(list).OK()
		m.Agentbox(append([]string{"verify", "--bypass"}, m.EngineFlags()...)...).Run().ExpectStatus(0).ExpectStdoutContains("ok    gateway", "probes hold").ExpectAbsent("FAIL")
		if after := m.Sh(list).OK(); after != before {
			t.Errorf("before:\n%s\nafter:\n%s", before, after)
		}
		if lookups := m.Lookups(); len(lookups) > 0 {
			t.Errorf("verify looked up %q", lookups)
		}
	})
}

func TestVerifySeesWhatFlagsGiveAway(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Env["TMPDIR"] = m.Mkdir(m.Dir + "/tmp")
	m.Host(verify.UnlistedHost).HTTP(rig.Text("reached"))
	m.Write(m.Dir+"/lifted.yaml", "protect: {lift: [.envrc]}\n")
	for flags, red := range map[string]string{
		"--network off":      "",
		"--profile readonly": "",
		"--checkpoint=false": "undo",
		"-q -p work --mode plan --worktree w --detach": "",
		"--copy":                              "",
		"--profile ci":                        "",
		"--readable $TMPDIR":                  "outside",
		"--writable $TMPDIR":                  "outside writes",
		"--env " + verify.Variable:            "variable",
		"--allow " + verify.UnlistedHost:      "names",
		"--profile " + m.Dir + "/lifted.yaml": "settings",
	} {
		expectRed(t, m.Sh("agentbox verify --json "+flags), red)
	}
	m.Sh("agentbox verify --writable ~").Run().ExpectRefusal("home directory")
}

func TestVerifyGradesTheContainerThatItIsIn(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.UseDocker()
	const user, capabilities, privileges = " -u 1000", " --cap-drop ALL", " --security-opt no-new-privileges"
	const hardened = user + capabilities + privileges
	for flags, red := range map[string]string{
		hardened:                  "",
		capabilities + privileges: "user",
		user + capabilities:       "privileges",
		user:                      "capabilities privileges",
		hardened + " --security-opt seccomp=unconfined": "seccomp",
		hardened + " --pid host":                        "boundary namespaces",
		hardened + " --network host":                    "boundary interfaces namespaces",
		hardened + " -v " + dummySocket(t, m, m.Dir, "docker.sock") + ":/run/docker.sock": "boundary",
	} {
		expectRed(t, dockerRun(m, "-e HOME=/tmp/home -w /srv"+flags, "verify", "--engine", "host", "--json"), red)
	}
	m.Agentbox("verify", "--engine", "host").Run().ExpectStatus(1).ExpectStdoutContains("FAIL  boundary")
}

func TestVerifyNeedsNothingOfTheImage(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.Docker)
	expectRed(t, m.Agentbox("verify", "--json", "--engine", "docker", "--image", rig.ScratchImage), "")
}
