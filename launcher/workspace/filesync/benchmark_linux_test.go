package filesync_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"agentbox/launcher/disk"
)

var memoryFileCount = flag.Int("files", 100_000, "number of new files in BenchmarkMemory")

// writeTree makes dirCount directories, fifty to a parent, with filesPerDir files each.
func (f *fixture) writeTree(root string, dirCount, filesPerDir, fileSize int) {
	data := []byte(strings.Repeat("x", fileSize))
	for i := range dirCount {
		dir := fmt.Sprintf("%s/group%d/directory%d", root, i/50, i)
		f.check(os.MkdirAll(dir, 0o755))
		for j := range filesPerDir {
			f.check(os.WriteFile(fmt.Sprintf("%s/source-file-%d.js", dir, j), data, 0o644))
		}
	}
	time.Sleep(50 * time.Millisecond) // A file that has only just changed is read again.
}

func newWatchedFixture(b *testing.B) *fixture {
	f := newFixture(b)
	f.watched = true
	return f
}

func getCPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkReset(b *testing.B) {
	f := newWatchedFixture(b)
	f.writeTree(f.host, 2000, 50, 2000)
	scan := f.scanHost()
	measure := func(name string, prepare, run func()) {
		b.Run(name, func(b *testing.B) {
			var cpuTime time.Duration
			for b.Loop() {
				b.StopTimer()
				prepare()
				start := getCPUTime()
				b.StartTimer()
				run()
				cpuTime += getCPUTime() - start
			}
			b.ReportMetric(float64(cpuTime.Milliseconds())/float64(b.N), "cpu-ms/op")
		})
	}
	emptyReplica := func() {
		for _, dir := range []string{f.replica, f.baseDir} {
			f.check(disk.RemoveTree(dir))
			f.check(os.Mkdir(dir, 0o755))
		}
	}
	runIdle := func() {
		f.openRun()
		f.check(f.sync.Reset(b.Context(), scan, nil))
		f.finishRun()
	}
	measure("cp", emptyReplica, func() { f.runShell(f.host, "cp -a . ../replica") })
	measure("cold", emptyReplica, runIdle)
	runIdle()
	measure("scan", func() {}, func() { f.scanHost() })
	measure("warm", func() {}, runIdle)
}

func BenchmarkDeliver20000Files(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		f := newWatchedFixture(b)
		f.startRun()
		f.writeTree(f.replica, 2000, 10, 2000)
		b.StartTimer()
		f.finishRun()
	}
}

func BenchmarkMemory(b *testing.B) {
	for b.Loop() {
		f := newWatchedFixture(b)
		f.startRun()
		f.writeTree(f.replica, *memoryFileCount/100, 100, 0)
		f.finishRun()
	}
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	b.ReportMetric(float64(usage.Maxrss>>10), "peak-MiB")
}

func BenchmarkIdleAmong100000Directories(b *testing.B) {
	f := newWatchedFixture(b)
	f.writeTree(f.host, 100_000, 0, 0)
	f.startRun()
	f.flush()
	f.runInBackground()
	start := getCPUTime()
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(100*float64(getCPUTime()-start)/float64(b.Elapsed()), "%cpu")
}

func BenchmarkLatency(b *testing.B) {
	f := newWatchedFixture(b)
	f.writeTree(f.host, 200, 50, 100)
	f.startRun()
	f.runInBackground()
	serial := 0
	for direction, roots := range map[string][2]string{"import": {f.host, f.replica}, "export": {f.replica, f.host}} {
		for kind, format := range map[string]string{"edit": "/group0/directory%d/source-file-0.js", "create": "/" + direction + "%d"} {
			b.Run(direction+"-"+kind, func(b *testing.B) {
				var latencies []time.Duration
				for b.Loop() {
					serial++
					name, text, start := fmt.Sprintf(format, len(latencies)%50), fmt.Sprint(serial), time.Now()
					f.check(os.WriteFile(roots[0]+name, []byte(text), 0o644))
					f.waitUntil(name, func() string { return describeFile(roots[1]+name, "") }, "="+text)
					latencies = append(latencies, time.Since(start))
				}
				slices.Sort(latencies)
				b.ReportMetric(float64(latencies[len(latencies)*95/100].Milliseconds()), "p95-ms")
			})
		}
	}
}
