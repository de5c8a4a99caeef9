package gitdir

import (
	"fmt"
	"os"
	"testing"
)

// BenchmarkIdleRun is all that git adds to a run that changes nothing.
func BenchmarkIdleRun(b *testing.B) {
	isolate(b)
	const refs = `seq -f "create refs/heads/b%g $(git rev-parse HEAD)" 10000 | git update-ref --stdin`
	for _, c := range []struct{ name, setUp string }{
		{"small", "true"},
		{"10,000 packed refs", refs + "; git pack-refs --all"},
		{"10,000 loose refs", refs},
		{"100,000 files", `seq -f "100644 $(git rev-parse :keys/a) 0	src/package/file%06g.go" 100000 | git update-index --index-info`},
	} {
		b.Run(c.name, func(b *testing.B) {
			w := newWorld(b, b.TempDir(), Options{})
			w.host(c.setUp)
			w.check(os.RemoveAll(w.run.Dir))
			w.check(os.Mkdir(w.run.Dir, 0o700))
			for b.Loop() {
				private, err := Plan(w.private.options)
				w.check(err)
				w.check(private.Prepare(b.Context(), nil))
				_, err = private.Settle(b.Context())
				w.check(err)
			}
		})
	}
}

// BenchmarkPrepareLargeIndex is the start of a run among 100,000 tracked files.
func BenchmarkPrepareLargeIndex(b *testing.B) {
	isolate(b)
	w := newRepository(b, b.TempDir(), `seq -f "100644 $(git rev-parse :keys/a) 0	src/package/file%06g.go" 100000 | git update-index --index-info`).prepare(Options{}, nil)
	mapStat := func(_ string, _ []byte, host FileIdentity) (FileIdentity, bool) {
		return FileIdentity{host.Inode + 1, host.Changed + 1}, true
	}
	for _, c := range []struct {
		name, setUp string
		mapStat     StatMapper
		isHidden    func(string) bool
	}{
		{"copy", "", nil, nil},
		{"map", "", mapStat, nil},
		{"map and match names", "", mapStat, isEnvFile},
		{"map with nothing staged", "git commit -qm files", mapStat, isEnvFile},
		{"map and filter", "echo token >.env; git add .env", mapStat, isEnvFile},
	} {
		w.host(c.setUp)
		b.Run(c.name, func(b *testing.B) {
			options := w.private.options
			options.IsHidden = c.isHidden
			for b.Loop() {
				b.StopTimer()
				w.check(os.RemoveAll(w.run.Dir))
				w.check(os.Mkdir(w.run.Dir, 0o700))
				b.StartTimer()
				private, err := Plan(options)
				w.check(err)
				w.check(private.Prepare(b.Context(), c.mapStat))
			}
		})
	}
}

// BenchmarkIdlePoll reports the share of a core that Watch uses while nothing changes.
func BenchmarkIdlePoll(b *testing.B) {
	isolate(b)
	for _, directoryCount := range []int{1, 2000} {
		b.Run(fmt.Sprint(directoryCount, " ref directories"), func(b *testing.B) {
			w := newRepository(b, b.TempDir(), fmt.Sprintf(`seq -f "create refs/heads/user%%g/b $(git rev-parse HEAD)" %d | git update-ref --stdin`, directoryCount)).prepare(Options{}, nil)
			watcher := &watcher{private: w.private}
			watcher.poll(b.Context())
			watcher.poll(b.Context())
			seconds := 0.0
			for b.Loop() {
				seconds += watcher.poll(b.Context()).Seconds()
			}
			b.ReportMetric(100*b.Elapsed().Seconds()/seconds, "%core")
		})
	}
}
