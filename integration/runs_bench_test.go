package integration

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"agentbox/integration/rig"
	"agentbox/launcher/record"
)

// statusMB reads a size, such as VmRSS, from a process's status.
func statusMB(b *testing.B, pid int, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	rig.Check(b, err)
	kilobytes, err := strconv.ParseFloat(regexp.MustCompile(field + `:\s+(\d+)`).FindStringSubmatch(string(status))[1], 64)
	rig.Check(b, err)
	return kilobytes * 1024 / 1e6
}

// ownMB adds a size up over the launcher, its watcher and its box's init. The last two have the run's id in their arguments.
func ownMB(b *testing.B, launcher int, id, field string) float64 {
	total := statusMB(b, launcher, field)
	for _, pid := range rig.Running(id) {
		total += statusMB(b, pid, field)
	}
	return total
}

// Resident memory counts the pages of the binary, which all boxes share, once in each process.
// It is measured when the start is over and each box has used the network since.
func BenchmarkHundredBoxes(b *testing.B) {
	m := rig.New(b)
	m.InitGit()
	m.Host("docs.test").HTTP(rig.Text("hello\n"))
	var boxes []*rig.Process
	for i := range 100 {
		boxes = append(boxes, m.BoxSh(fmt.Sprintf("echo %d >/tmp/n; sleep 3; curl -s docs.test; echo up; read _; cat /tmp/n >file%[1]d", i),
			"--bypass", "--allow", "docs.test", "--report", m.Path(fmt.Sprintf("~/reports/%d", i))).Start())
	}
	for _, box := range boxes {
		box.Stdout.WaitFor("hello\nup")
	}
	runs := listRuns(b, m)
	if len(runs) != len(boxes) {
		b.Fatalf("%d runs are listed", len(runs))
	}
	largest := 0.0
	for _, run := range runs {
		_, digits, _ := strings.CutLast(run.Command[2], "file")
		number, err := strconv.Atoi(digits)
		rig.Check(b, err)
		largest = max(largest, ownMB(b, boxes[number].Pid, run.ID, "VmRSS"))
	}
	for _, box := range boxes {
		box.Send("\n")
	}
	for i, box := range boxes {
		box.Wait().ExpectStatus(0)
		if expectReport(b, m, fmt.Sprintf("~/reports/%d", i), record.Exited, 0); m.Read(fmt.Sprint("file", i)) != fmt.Sprintln(i) {
			b.Errorf("box %d wrote another's number", i)
		}
	}
	rig.Report(b, rig.Figure{Name: "launcher, watcher and init of the largest of 100 boxes", Peer: "the target", Target: 1}, largest, 30, "MB")
}

func BenchmarkTenThousandPastRuns(b *testing.B) {
	m := rig.New(b)
	for range 10 {
		m.BoxSh("date +%N >changed", "--bypass").OK()
	}
	runs := m.Path("~/.local/state/agentbox/runs/")
	model := os.DirFS(runs + "/" + listRuns(b, m, "--last", "1")[0].ID)
	for i := range 9990 {
		rig.Check(b, os.CopyFS(fmt.Sprintf("%s/200101-000000-%07d", runs, i), model))
	}
	for _, command := range []string{"ps", "ps --last 10", "ps --all", "report", "report --html"} {
		b.Run(command, func(b *testing.B) {
			rig.Compare(b, rig.Figure{Name: command + ", 10,000 past runs", Peer: "sleeping 50 ms", Target: 1},
				func() { m.Agentbox(strings.Fields(command)...).OK() }, func() { time.Sleep(50 * time.Millisecond) })
		})
	}
}

func BenchmarkMemoryWhilePrinting(b *testing.B) {
	m := rig.New(b)
	run := m.Sh(`exec agentbox run --bypass sh -c 'for size in 100M 5G; do yes 0123456789 | head -c $size; echo printed >&2; read _; done' >/dev/null`).Start()
	var peaks []float64
	for range 2 {
		run.Stderr.WaitFor("printed")
		peaks = append(peaks, ownMB(b, run.Pid, listRuns(b, m)[0].ID, "VmHWM"))
		run.Send("\n")
	}
	run.Wait().ExpectStatus(0)
	rig.Report(b, rig.Figure{Name: "peak memory after printing 5 GB", Peer: "after 100 MB", Target: 1.2}, peaks[1], peaks[0], "MB")
}
