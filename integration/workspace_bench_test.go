package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"agentbox/integration/rig"
)

// largeRepository has 100,000 committed files in 2,050 directories.
func largeRepository(b *testing.B) *rig.Machine {
	m := rig.New(b)
	for i := range 100_000 {
		dir := fmt.Sprintf("%s/package%d/module%d", m.Project, i/2000, i/50%40)
		if i%50 == 0 {
			m.Mkdir(dir)
		}
		name := fmt.Sprintf("%s/file%d.go", dir, i)
		rig.Check(b, os.WriteFile(name, fmt.Appendf(nil, "package p // %d\n", i%1000), 0o644))
		rig.Check(b, os.Chown(name, int(m.Caller), int(m.Caller)))
	}
	m.InitGit()
	return m
}

// timeInside runs a script that prints how many milliseconds its command took, which leaves the box's start out.
func timeInside(b *testing.B, run func(script string) *rig.Cmd, command string) float64 {
	milliseconds, err := strconv.ParseFloat(run(`s=$(date +%s%N); `+command+` >/dev/null; echo $(( ($(date +%s%N) - s) / 1000000 ))`).OK(), 64)
	rig.Check(b, err)
	return milliseconds
}

func BenchmarkLargeRepository(b *testing.B) {
	m := largeRepository(b)
	m.UseTools()
	m.Write("~/.srt-settings.json", `{"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`)
	inBox := func(script string) *rig.Cmd { return m.BoxSh(script) }
	b.Run("first", func(b *testing.B) {
		timeAfterRemoving := func(dir string, cmd *rig.Cmd) float64 {
			m.Sh("rm -rf " + dir + "; sync").OK()
			return rig.Milliseconds(func() { cmd.OK() })
		}
		rig.CompareTimes(b, rig.Figure{Name: "first run --bypass true, 100,000 files", Peer: "cp -a", Target: 1.2, Rounds: 3},
			func() float64 {
				return timeAfterRemoving("~/.local/state/agentbox/replicas", m.Box("--bypass", "true"))
			},
			func() float64 { return timeAfterRemoving("~/copy", m.Sh("mkdir ~/copy; cp -a package* ~/copy")) })
	})
	b.Run("start", func(b *testing.B) {
		rig.Compare(b, rig.Figure{Name: "run --bypass true, 100,000 files", Peer: "srt", Target: 0.5},
			func() { m.Box("--bypass", "true").OK() }, func() { m.Command("srt", "true").OK() })
	})
	for name, test := range map[string]struct {
		figure  rig.Figure
		command string
	}{
		"access": {rig.Figure{Name: "read 100,000 files", Peer: "no box", Target: 1.1, Rounds: 11}, "grep -r absent package*"},
		"status": {rig.Figure{Name: "first git status, 100,000 files", Peer: "no box", Target: 2, Rounds: 11}, "git status"},
	} {
		b.Run(name, func(b *testing.B) {
			rig.CompareTimes(b, test.figure,
				func() float64 { return timeInside(b, inBox, test.command) }, func() float64 { return timeInside(b, m.Sh, test.command) })
		})
	}
}

// BenchmarkEditLatency times an edit until the other side has it, and reports the 95th percentile.
func BenchmarkEditLatency(b *testing.B) {
	m := rig.New(b)
	m.Write("in", "")
	m.Write("out", "")
	box := m.BoxSh(`echo ready; while read side n; do
		if test $side = out; then echo $n >out; else until grep -qx $n in; do sleep 0.002; done; echo saw $n.; fi; done`).Start()
	box.Stdout.WaitFor("ready")
	for name, cross := range map[string]func(text string){
		"to the host": func(text string) {
			box.Send("out " + text + "\n")
			for m.Read("out") != text+"\n" {
				time.Sleep(time.Millisecond)
			}
		},
		"to the box": func(text string) {
			box.Send("in " + text + "\n")
			m.Write("in", text+"\n")
			box.Stdout.WaitFor("saw " + text + ".")
		},
	} {
		milliseconds := make([]float64, 100)
		for i := range milliseconds {
			milliseconds[i] = rig.Milliseconds(func() { cross(strconv.Itoa(i)) })
			time.Sleep(50 * time.Millisecond)
		}
		slices.Sort(milliseconds)
		rig.Report(b, rig.Figure{Name: "an edit " + name + ", 95th percentile", Peer: "the target", Target: 1}, milliseconds[94], 300, "ms")
	}
}

// makeFiles fills the project with directoryCount directories of fileCount small files each.
func makeFiles(b *testing.B, m *rig.Machine, top string, directoryCount, fileCount int) {
	m.Sh(fmt.Sprintf(`mkdir -p %s; cd %[1]s; awk 'BEGIN { for (d = 0; d < %d; d++) print int(d / 300) "/" d }' >~/directories; xargs mkdir -p <~/directories
		awk '{ for (f = 0; f < %d; f++) { name = $0 "/" f ".js"; print "exports.n = " f >name; close(name) } }' ~/directories`, top, directoryCount, fileCount)).OK()
}

func BenchmarkPackageInstall(b *testing.B) {
	m := rig.New(b)
	m.Env["PATH"] += ":" + filepath.Dir(rig.Program(b, "npm"))
	makeFiles(b, m, "~/package", 1000, 20)
	m.Write("~/package/package.json", `{"name": "large", "version": "1.0.0"}`)
	m.Write("package.json", `{"dependencies": {"large": "file:large.tgz"}}`)
	m.Write(".gitignore", "node_modules\n")
	const options = " --offline --no-audit --no-fund --no-update-notifier"
	m.Sh("tar -C ~ -czf large.tgz package; npm install" + options).OK()
	m.InitGit()
	timeInstall := func(cmd *rig.Cmd) float64 {
		m.Sh("rm -rf node_modules").OK()
		m.Box("true").OK()
		m.Sh("sync").OK()
		defer func() { m.Sh("test $(find node_modules -name '*.js' | wc -l) = 20000").OK() }()
		return rig.Milliseconds(func() { cmd.OK() })
	}
	rig.CompareTimes(b, rig.Figure{Name: "npm ci of 20,000 files, delivered", Peer: "no box", Target: 1.3, Rounds: 5},
		func() float64 { return timeInstall(m.BoxSh("npm ci" + options)) }, func() float64 { return timeInstall(m.Sh("npm ci" + options)) })
}

func BenchmarkIdleAmongManyDirectories(b *testing.B) {
	m := rig.New(b)
	makeFiles(b, m, ".", 100_000, 0)
	box := m.BoxSh("echo ready; read _").Start()
	box.Stdout.WaitFor("ready")
	getCPUSeconds := func() float64 {
		ticks, err := strconv.ParseFloat(m.Sh(fmt.Sprintf("awk '{ print $14 + $15 }' /proc/%d/stat", box.Pid)).OK(), 64)
		rig.Check(b, err)
		return ticks / 100
	}
	const idleTime = time.Minute
	time.Sleep(5 * time.Second)
	before := getCPUSeconds()
	time.Sleep(idleTime)
	rig.Report(b, rig.Figure{Name: "an idle box among 100,000 directories", Peer: "the target", Target: 1}, 100*(getCPUSeconds()-before)/idleTime.Seconds(), 1, "%")
}

func BenchmarkMemoryAmongAMillionFiles(b *testing.B) {
	m := rig.New(b)
	for part := range 10 { // Each command has a timeout.
		makeFiles(b, m, strconv.Itoa(part), 2000, 50)
		m.Box("true").OK()
	}
	box := m.BoxSh("echo ready; read _").Start()
	box.Stdout.WaitFor("ready")
	flushFiles(m)
	rig.Report(b, rig.Figure{Name: "the launcher's peak memory among a million files", Peer: "the target", Target: 1}, statusMB(b, box.Pid, "VmHWM"), 300, "MB")
}
