package integration

import (
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"testing"

	"agentbox/integration/rig"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

func TestProfileShowNamesTheLayerOfEachValue(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("~/.config/agentbox/config.yaml", "hideRoots: [user]")
	m.Write(".agentbox.yaml", "\ufeffextends: strict\r\nhideRoots: [project/]\r\n")
	m.Write(profiles.ManagedFile, "hideRoots: [managed]")
	show := func(flags ...string) rig.Result {
		args := append([]string{"profile", "show", "--hide", "flag", "--env", "TOKEN=hunter2"}, flags...)
		return m.Agentbox(args...).Env("AGENTBOX_HIDE=environment").Run().ExpectStatus(0).ExpectAbsent("hunter2")
	}
	show().ExpectStdoutContains("profile strict", "built-in", "~/.config/agentbox/config.yaml:1", ".agentbox.yaml:2", "AGENTBOX_HIDE", "--hide")

	var shown struct{ Settings []profiles.Setting }
	rig.Check(t, json.Unmarshal([]byte(show("--json").Stdout), &shown))
	var layers []profiles.Layer
	for _, s := range shown.Settings {
		if s.Key == "hideRoots" && s.Value == m.Path(string(s.Origin.Layer)) {
			layers = append(layers, s.Origin.Layer)
		}
	}
	if want := []profiles.Layer{"user", "project", "environment", "flag", "managed"}; !slices.Equal(layers, want) {
		t.Errorf("hideRoots came from %v, want %v", layers, want)
	}
}

func TestProfileCheckReportsEveryMistake(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Agentbox("profile", "check").Run().ExpectStatus(0).ExpectStdoutLines("ok: profile default")
	m.Agentbox("profile", "check", "--profile", "").Run().ExpectRefusal("needs a value")
	m.Write(".agentbox.yaml", "hideRoot: [a]\npermissions: {deny: ['Bsh(rm *)']}\n")
	m.Agentbox("profile", "check").Run().ExpectRefusal(".agentbox.yaml:1", `"hideRoots"`, ".agentbox.yaml:2", "can never match")

	var result struct{ Problems []string }
	rig.Check(t, json.Unmarshal([]byte(m.Agentbox("profile", "check", "--json").Run().ExpectStatus(125).Stdout), &result))
	if len(result.Problems) != 2 {
		t.Errorf("problems: %q", result.Problems)
	}
}

func TestTrustAsksOnATerminalOnly(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write(".agentbox.yaml", "network: {allow: [docs.test]}")
	answer := func(text string) rig.Result {
		trust := m.Agentbox("trust").StartTerminal()
		trust.Stdout.WaitFor("[y/N]")
		trust.Send(text)
		return trust.Wait().ExpectStdoutLines("  new      network.allow: docs.test")
	}
	m.Agentbox("trust").Feed("y\n").ExpectStatus(125).ExpectStderr("--yes")
	answer("\n").ExpectStatus(125)
	m.Agentbox("profile", "check").Run().ExpectRefusal("docs.test", "agentbox trust")
	answer("y\n").ExpectStatus(0)
	m.Agentbox("profile", "check").OK()
	m.Agentbox("trust", "--revoke").OK()
	m.Agentbox("profile", "check").Run().ExpectRefusal("docs.test")
}

func TestInitWritesAConfigThatNeedsNoTrust(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("package.json", "{}")
	m.Agentbox("init").OK()
	m.Agentbox("profile", "show").Run().ExpectStatus(0).ExpectStdoutContains(m.Path("node_modules"))
	m.Write(".env", "SECRET=1")
	m.Box("cat", ".env").Run().ExpectAbsent("SECRET").ExpectStderr("show with --readable .env")
	m.Box("--readable", ".env", "cat", ".env").Run().ExpectStdoutLines("SECRET=1")

	m.Write(".agentbox.yaml", "network: off")
	m.Agentbox("init").Run().ExpectRefusal("already exists")
	if got := m.Read(".agentbox.yaml"); got != "network: off" {
		t.Errorf("init left %q", got)
	}
}

func TestUnreadableManagedPolicyIsARefusal(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write(profiles.ManagedFile, "hideRoots: [.env]")
	m.Agentbox("profile", "check").OK()
	closed := m.Write("~/closed.yaml", "hideRoots: [.env]")
	rig.Check(t, os.Chmod(closed, 0))
	m.Symlink(closed, profiles.ManagedFile)
	m.Agentbox("profile", "check").Run().ExpectRefusal("managed policy", "permission denied")
}

func TestAProjectWidensTheBoxOnlyWhileTrusted(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("~/notes/plan", "the plan")
	m.Write("~/keys/plan", "the key")
	m.Symlink(m.Path("~/notes"), "shared")
	const read = "touch started; cat shared/plan"
	refused := func(target string) {
		t.Helper()
		m.Remove("started")
		m.BoxSh(read).Run().ExpectRefusal("readableRoots: "+m.Path(target), "agentbox trust")
		if m.Exists("started") {
			t.Error("the command started")
		}
	}
	m.BoxSh(read).Run().ExpectStatus(1)

	m.Write(".agentbox.yaml", "readableRoots: [shared]")
	refused("~/notes")
	m.Agentbox("trust", "--yes").OK()
	m.BoxSh(read).Run().ExpectStatus(0).ExpectStdoutLines("the plan")

	// The box points the link elsewhere, and agrees to that itself.
	m.BoxSh("ln -sfn ~/keys shared && agentbox trust --yes").OK()
	refused("~/keys")
}

func TestAProjectTightensTheBoxWithoutTrust(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.BoxSh("touch before").OK()
	m.Write(".agentbox.yaml", "extends: readonly")
	m.BoxSh("touch after").Run().ExpectStatus(1).ExpectStderr("Read-only")
}

func TestManagedPolicyCapsFlagsAndWhatAutoPicks(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	outside := m.Mkdir(m.Dir + "/outside")
	m.BoxSh("true", "--writable", outside, "--allow", "other.test").OK()

	m.Write(profiles.ManagedFile, "ceiling: {hosts: [docs.test], writableRoots: ['~']}")
	m.BoxSh("true", "--allow", "docs.test").OK()
	m.BoxSh("true", "--writable", outside, "--allow", "other.test").Run().ExpectRefusal("writing to "+outside, "host other.test")
	m.BoxSh("true", "--engine", "host").Run().ExpectRefusal("engine host")

	m.Write(profiles.ManagedFile, "ceiling: {images: [default]}")
	m.BoxSh("true").Run().ExpectRefusal("image host")
	m.Write(profiles.ManagedFile, "ceiling: [")
	m.BoxSh("true").Run().ExpectRefusal(profiles.ManagedFile)
}

func TestManagedPolicyCapsTheHostsThatARunFindsForItself(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	standIns(m)
	m.InitGit()
	m.Git("remote", "add", "origin", "https://git.test/app.git")
	m.Write(".devcontainer/devcontainer.json", `{"image": "registry.test/dev"}`)
	reaches := func(host string) bool {
		var p plan.Plan
		rig.Check(t, json.Unmarshal([]byte(m.Box("--dry-run", "true").OK()), &p))
		return slices.ContainsFunc(p.Egress.Allow, func(route profiles.Route) bool { return string(route.Host.Name) == host })
	}
	model := func(address string) rig.Result {
		return m.Box("--dry-run").Env("ANTHROPIC_API_KEY="+modelKey, "ANTHROPIC_BASE_URL="+address).Run()
	}
	if !reaches("git.test") || !reaches("pypi.org") {
		t.Error("without a policy, the remote or a registry is not allowed")
	}
	model("https://llm.test:8443").ExpectStatus(0)

	m.Write(profiles.ManagedFile, "ceiling: {hosts: ['llm.test:443']}")
	if reaches("git.test") || reaches("pypi.org") {
		t.Error("the remote or a registry is allowed above the ceiling")
	}
	model("https://llm.test").ExpectStatus(0)
	model("").ExpectRefusal("host api.anthropic.com")
	model("http://llm.test").ExpectRefusal("host llm.test:80")
	m.Box("--dry-run", "--image", "devcontainer", "true").Run().ExpectRefusal("managed policy", "dev container")

	m.Write(profiles.ManagedFile, "network: {deny: [llm.test]}")
	model("https://llm.test:8443").ExpectRefusal("network.deny")
}

// Each figure is how much longer a process takes than one that only prints a constant, so nothing is warm.
func BenchmarkPolicyAtStart(b *testing.B) {
	m := rig.New(b)
	m.InitGit()
	m.Agentbox("init").OK()
	m.Write("~/.config/agentbox/config.yaml", "network: {allow: [docs.test, 'preset:github']}\n")
	for name, args := range map[string][]string{"measure the boundary": {"boundary"}, "load the config": {"profile", "check"}} {
		timed := func(args ...string) float64 {
			return rig.Milliseconds(func() {
				if result := m.Agentbox(args...).Run(); result.Status > 1 || result.Stdout == "" {
					b.Fatal(result)
				}
			})
		}
		added := make([]float64, 301)
		for i := range added {
			added[i] = timed(args...) - timed("doctor", "--apparmor")
		}
		slices.Sort(added)
		rig.Report(b, rig.Figure{Name: name, Peer: "its share of a start", Target: 1}, added[len(added)/2], 1, "ms")
	}
}

// The same in an everyday container, which has fewer mounts than the suite.
func BenchmarkBoundaryInAContainer(b *testing.B) {
	const script = `
import statistics, subprocess, time
def timed(*args):
    start = time.perf_counter()
    subprocess.run(["agentbox", *args], stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - start) * 1000
print(statistics.median(timed("boundary") - timed("doctor", "--apparmor") for _ in range(301)))`
	m := rig.New(b, rig.Docker)
	printed := m.Command("docker", "run", "--rm", "--network", "none", "-u", "1000", "-v", rig.Binary()+":/bin/agentbox:ro", rig.DebianImage, "python3", "-c", script).OK()
	added, err := strconv.ParseFloat(printed, 64)
	rig.Check(b, err)
	rig.Report(b, rig.Figure{Name: "measure the boundary in a Docker container", Peer: "its share of a start", Target: 1}, added, 1, "ms")
}
