package depot

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"agentbox/launcher/engine"
	"agentbox/launcher/fspath"
	"agentbox/launcher/inside/link"
	"agentbox/launcher/plan"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/quarantine"
	"agentbox/launcher/workspace/transport"
)

// fixture has a depot in this process. Scripts find the sources in $project, $docs, $home, $git
// and $notes, and the copies in $remote_project and so on.
type fixture struct {
	t      testing.TB
	dir    string
	env    []string
	site   Site
	client *Client
	// latency is added to each round trip.
	latency      time.Duration
	requestCount atomic.Int64
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) run(script string) (string, error) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = f.dir, f.env
	output, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (f *fixture) sh(script string) string {
	f.t.Helper()
	output, err := f.run(script)
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}

func (f *fixture) expectOutput(script, expected string) {
	f.t.Helper()
	if output := f.sh(script); output != expected {
		f.t.Errorf("%s printed %q, expected %q", script, output, expected)
	}
}

func (f *fixture) waitUntil(script string) {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if output, err := f.run(script); err == nil {
			return
		} else if time.Now().After(deadline) {
			f.t.Fatalf("%s still fails: %s", script, output)
		}
	}
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{t: t, dir: fspath.Resolve(t.TempDir())}
	f.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + f.dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a", "EMAIL=a@example.com"}
	for _, name := range []string{"project", "docs", "home", "git", "notes"} {
		f.env = append(f.env, name+"="+filepath.Join(f.dir, name))
	}
	f.sh(`mkdir -p depot/own run outside docs home project/.git project/dir/deep; git init -q --bare -b main git
		echo covered >project/.git/config; for file in project/file project/dir/deep/file outside/file docs/file home/file notes; do echo old >$file; done
		ln -s ../outside project/out`)
	go func() { _ = keep(f.dir+"/depot", ReconnectTimeout) }()
	f.site = Site{Dir: f.dir + "/run", Notices: io.Discard, Dial: func(context.Context) (io.ReadWriteCloser, error) {
		conn, err := link.DialAt(filepath.Join(f.dir, "depot", relaySocket))
		if err != nil || f.latency == 0 {
			return conn, err
		}
		return delayReads(conn, f.latency), nil
	}}
	return f
}

// delayReads delivers what conn receives after latency, at any bandwidth.
func delayReads(conn io.ReadWriteCloser, latency time.Duration) io.ReadWriteCloser {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1<<16)
	reader, writer := io.Pipe()
	go func() {
		defer close(packets)
		for buffer := make([]byte, 256<<10); ; {
			count, err := conn.Read(buffer)
			if err != nil {
				return
			}
			packets <- packet{append([]byte(nil), buffer[:count]...), time.Now().Add(latency)}
		}
	}()
	go func() {
		defer writer.Close()
		for p := range packets {
			time.Sleep(time.Until(p.due))
			_, _ = writer.Write(p.data)
		}
	}()
	return struct {
		io.Reader
		io.WriteCloser
	}{reader, conn}
}

func (f *fixture) upload() {
	f.t.Helper()
	manifest, err := Pack(&plan.Plan{Init: []string{plan.BinDir + "/agentbox"}, Mounts: []plan.Mount{
		{Kind: plan.Bind, Source: f.dir + "/project", Target: "/project", Writable: true, Replicated: true},
		{Kind: plan.Bind, Source: f.dir + "/git", Target: "/project/.git", Writable: true, GitDir: true},
		{Kind: plan.Bind, Source: f.dir + "/docs", Target: "/docs", Replicated: true},
		{Kind: plan.Bind, Source: f.dir + "/home", Target: "/home", Writable: true},
		{Kind: plan.Bind, Source: f.dir + "/notes", Target: "/notes", Writable: true, Replicated: true},
	}}, f.site.Dir)
	f.check(err)
	for _, v := range manifest.volumes {
		if v.Mode != static {
			f.env = append(f.env, "remote_"+filepath.Base(string(v.Source))+"="+filepath.Join(f.dir, "depot", string(v.Path)))
		}
	}
	f.client, err = f.site.Connect(time.Minute)
	f.check(err)
	f.t.Cleanup(f.client.Close)
	f.check(f.client.Upload(f.t.Context(), manifest))
	for _, m := range f.client.mirrors {
		m.remote.Dial = func() (io.ReadWriteCloser, error) { f.requestCount.Add(1); return f.client.dial() }
	}
}

func (f *fixture) download() error {
	_, err := f.client.Download()
	f.client.Close()
	return err
}

// abandon leaves the state that a killed launcher does.
func (f *fixture) abandon() {
	f.client.downloadPending = true
	f.client.Close()
}

func (f *fixture) expectSameTrees() {
	f.t.Helper()
	const list = `find . -mindepth 1 ! -path './.git*' ! -type p \( -type f -exec cksum {} + -printf '%p %m %T@\n' -o -printf '%p %y %m %l\n' \) | sort`
	f.expectOutput("cd $project; "+list, f.sh("cd $remote_project; "+list))
}

func TestChangesOfEveryKindCrossBothWays(t *testing.T) {
	t.Parallel()
	for _, side := range []string{"$project", "$remote_project"} {
		f := newFixture(t)
		f.sh(`cd $project; truncate -s 1G uploaded; echo end >>uploaded; mkdir read-only; touch read-only/file; chmod 555 read-only`)
		f.upload()
		f.expectSameTrees()
		f.expectOutput(`ls -A $remote_project/.git; find $remote_project/uploaded -size +1G -printf '%k' | grep -cE '^.{1,2}$'`, "1")
		f.client.startSynchronizing()
		f.sh("cd " + side + `; rm file out uploaded; mkdir file out empty; echo new >file/inner; echo new >out/file; rm -r dir; echo new >dir; chmod +x dir
			chmod 755 read-only; echo new >"$(printf 'a\nb\377')"; ln -s /nowhere link; mkfifo fifo; seq 500000 >large; truncate -s 64M sparse; echo end >>sparse; touch -d 2001-02-03 sparse`)
		f.waitUntil(`diff -rq --no-dereference -x .git -x fifo $project $remote_project`)
		f.check(f.download())
		f.expectSameTrees()
		f.expectOutput(`find $project/sparse $remote_project/sparse -printf '%k\n' | grep -cE '^.{1,2}$'; cat outside/file project/.git/config`, "2\nold\ncovered")
	}
}

func TestEachModeHasItsDirectionAndItsConflictRule(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.sh(`seq 9 >$project/merged`)
	f.upload()
	inode := f.sh(`stat -c %i $remote_notes`)
	f.sh(`for file in $project/file $docs/file $home/file $notes; do echo host >$file; done; sed -i s/1/host/ $project/merged; echo host >$home/other
		for file in $remote_project/file $remote_docs/added $remote_home/file $remote_project/.git/config ${remote_notes%/*}/sibling; do echo box >$file; done; sed -i s/9/box/ $remote_project/merged`)
	f.client.startSynchronizing()
	f.waitUntil(`test "$(cat $remote_project/file $remote_docs/file $remote_notes | uniq)" = host; grep host $remote_project/merged`)
	f.expectOutput(`stat -c %i $remote_notes; cat $home/file`, inode+"\nhost")
	f.sh(`echo box >$remote_notes`)
	f.waitUntil(`grep box $notes`)
	f.sh(`ln -sf /etc/passwd $remote_notes`)
	f.check(f.download())
	f.expectOutput(`cat $project/file $home/file $home/other $project/.git/config $notes; ls $docs; grep '[a-z]' $project/merged; test ! -e sibling`, "host\nbox\nhost\ncovered\nbox\nfile\nhost\nbox")
	items, err := quarantine.New(f.site.Dir).List()
	if err != nil || len(items) != 2 || items[0].Root != "/project" || items[0].Path != "file" || f.sh("cat "+string(items[0].Location)) != "box" || items[1].Path != "notes" {
		t.Errorf("the quarantine has %+v, %v", items, err)
	}
}

func TestCommitsArriveWholeAndOnlyWhileGitIsIdle(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.upload()
	const boxGit = `cd $remote_project; export GIT_DIR=$remote_git GIT_WORK_TREE=.; `
	pollGit := func() error {
		for m := range f.client.selectMirrors(whenGitIsIdle) {
			m.git.nextPoll = time.Time{}
		}
		return f.client.DownloadCommits(t.Context())
	}
	f.sh(boxGit + `echo new >file; git add file; git commit -qm First; git branch topic; touch $remote_git/index.lock`)
	f.check(pollGit())
	f.expectOutput(`git -C $git for-each-ref`, "")
	f.sh(`rm $remote_git/index.lock`)
	f.check(pollGit())
	f.expectOutput(`git -C $git log --format=%s; cat $project/file`, "First\nnew")
	f.sh(boxGit + `git branch -qD topic; git branch topic/one; git gc -q`)
	f.check(pollGit())
	f.expectOutput(`diff -r $git $remote_git`, "")

	// A commit made after the files were flushed waits for the next poll.
	f.sh(boxGit + `git tag first`)
	for m := range f.client.selectMirrors(whenGitIsIdle) {
		m.git.nextPoll = time.Time{}
		err := m.pollGit(t.Context(), func(context.Context) error {
			f.sh(boxGit + `sleep 0.05; echo later >file; git commit -qam Second`)
			return nil
		})
		if !errors.Is(err, errGitBusy) {
			t.Errorf("pollGit returned %v", err)
		}
	}
	f.expectOutput(`git -C $git log -1 --format=%s; git -C $git tag`, "First\nfirst")
	f.check(pollGit())
	f.expectOutput(`git -C $git log -1 --format=%s; cat $project/file`, "Second\nlater")

	// Whenever the connection ends, each ref has its objects and none is missing.
	var committer sync.WaitGroup
	var finished atomic.Bool
	committer.Go(func() {
		defer finished.Store(true)
		if output, err := f.run(boxGit + `for i in $(seq 30); do echo $i >file; git commit -qam $i; test $((i%10)) != 5 || git gc -q; sleep 0.0$((i%10)); done`); err != nil {
			t.Error(err, output)
		}
	})
	defer committer.Wait()
	for !finished.Load() {
		_ = pollGit()
		f.sh(`git -C $git rev-list --quiet --objects main topic/one`)
	}
	f.check(f.download())
	f.expectOutput(`git -C $git log -1 --format=%s; diff -r $git $remote_git`, "30")
}

func TestALostCopyIsNotReadAsARemoval(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"missing":   `rm -r $remote_project`,
		"replaced":  `mv $remote_project depot/old; mkdir $remote_project; touch $remote_project/other`,
		"empty":     `rm -r $remote_project/*`,
		"restarted": `echo earlier >depot/` + transport.UploadMarker + `; : >$remote_project/file; rm -r $remote_project/dir`,
		"unmarked":  `rm -r depot/` + transport.UploadMarker + ` $remote_project/dir`,
	} {
		f := newFixture(t)
		f.upload()
		f.abandon()
		f.sh(script)
		if _, err := f.site.Recover(); err == nil || MustKeep(err) || !strings.Contains(err.Error(), filesync.ErrReplicaLost.Error()) {
			t.Errorf("%s: Recover returned %v", name, err)
		}
		f.expectOutput(`cat $project/file $project/dir/deep/file`, "old\nold")
	}
	f := newFixture(t)
	f.upload()
	f.abandon()
	f.sh(`rm -r $remote_project/dir`)
	_, err := f.site.Recover()
	f.check(err)
	f.expectOutput(`ls $project`, "file\nout")
}

func TestTheDepotIsKeptAfterALocalWriteError(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.upload()
	f.sh(`echo host >$project/file; echo box >$remote_project/file; echo box >$remote_project/added; touch run/held`) // The quarantine cannot be created.
	if err := f.download(); !errors.Is(err, engine.ErrDownloadPending) || !f.site.HasPendingDownload() {
		t.Fatalf("Download returned %v", err)
	}
	if _, err := f.site.Recover(); !MustKeep(err) {
		t.Fatalf("Recover returned %v", err)
	}
	f.sh(`rm run/held; mv run/depot/0/base run/base`)
	if _, err := f.site.Recover(); !MustKeep(err) {
		t.Fatalf("without a Base, Recover returned %v", err)
	}
	f.sh(`mv run/base run/depot/0/base`)
	if _, err := f.site.Recover(); err != nil || f.site.HasPendingDownload() {
		t.Fatalf("Recover returned %v", err)
	}
	f.expectOutput(`cat $project/file $project/added run/held/1`, "host\nbox\nbox")
}

func TestTheDepotOfRelease010IsKept(t *testing.T) {
	t.Parallel()
	site := Site{Dir: t.TempDir()}
	if err := os.WriteFile(filepath.Join(site.Dir, "depot.json"), []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := site.Recover(); !MustKeep(err) || !strings.Contains(err.Error(), "0.1.0") || !site.HasPendingDownload() {
		t.Errorf("Recover returned %v", err)
	}
}

func TestLimitsFailTheRunAndAllElseArrives(t *testing.T) {
	t.Parallel()
	const files = `cd $remote_project; mkdir a b; seq 20 | (cd a; xargs touch); seq 500000 >b/large`
	for name, test := range map[string]struct {
		script, expected string
		lower            func(run, pass *transport.Limits)
	}{
		"none":         {files, "", func(_, _ *transport.Limits) {}},
		"run entries":  {files, "of 10 files", func(run, _ *transport.Limits) { run.EntryCount = 10 }},
		"run names":    {files, "their names", func(run, _ *transport.Limits) { run.PathBytes = 30 }},
		"run bytes":    {files, "of 0 GiB", func(run, _ *transport.Limits) { run.TotalBytes = 1 << 20 }},
		"pass entries": {files, "of 20 files", func(_, pass *transport.Limits) { pass.EntryCount = 20 }},
		"pass bytes":   {files, "of 0 GiB", func(_, pass *transport.Limits) { pass.TotalBytes = 1 << 20 }},
		"file bytes":   {files, `"b/large" is larger`, func(_, pass *transport.Limits) { pass.FileBytes = 1 << 20 }},
		"depth":        {`cd $remote_project; mkdir -p $(printf 'd/%.0s' $(seq 300))`, "nested too deeply", func(_, _ *transport.Limits) {}},
	} {
		f := newFixture(t)
		f.upload()
		for m := range f.client.selectMirrors(continuous) {
			test.lower(&f.client.quota.limits, &m.remote.Limits)
		}
		f.sh(`echo box >$remote_project/file; ` + test.script)
		if err := f.download(); (err == nil) != (test.expected == "") || err != nil && !strings.Contains(err.Error(), test.expected) || f.site.HasPendingDownload() {
			t.Errorf("%s: Download returned %v", name, err)
		}
		f.expectOutput(`cat $project/file`, "box")
	}
}

func TestRequestsDoNotGrowWithTheFileCount(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.sh(`cd $project; seq 1000 | split -l1 -a3 - uploaded-; seq 200 | xargs mkdir; seq 500000 >large; sleep 0.1`)
	f.upload()
	f.sh(`cd $remote_project; seq 1000 | split -l1 -a3 - made-`)
	for m := range f.client.selectMirrors(continuous) {
		m.remote.Limits.FileBytes = 0 // so that the uploaded large file cannot be downloaded
	}
	f.check(f.download())
	f.expectSameTrees()
	if count := f.requestCount.Load(); count > 100 {
		t.Errorf("1000 new files took %d requests", count)
	}
}

// BenchmarkLatency transfers 20,000 files in 2,000 directories each way, with round trips of 50 ms.
func BenchmarkLatency(b *testing.B) {
	writeTree := func(f *fixture, dir string) {
		for i := range 20_000 {
			name := filepath.Join(dir, "node_modules", string(rune('a'+i%20)), string(rune('一'+i%2000)), string(rune('一'+i)))
			f.check(errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, make([]byte, 4000), 0o644)))
		}
	}
	for b.Loop() {
		f := newFixture(b)
		f.latency = 50 * time.Millisecond
		writeTree(f, f.dir+"/project/dir")
		start := time.Now()
		f.upload()
		b.ReportMetric(time.Since(start).Seconds(), "upload-s")
		writeTree(f, f.sh("echo $remote_project"))
		start = time.Now()
		f.check(f.client.Flush(b.Context()))
		b.ReportMetric(time.Since(start).Seconds(), "flush-s")
		f.client.startSynchronizing()
		f.check(f.client.Flush(b.Context()))
		for unit, sides := range map[string][2]string{"edit-in-s": {"$project", "$remote_project"}, "edit-out-s": {"$remote_project", "$project"}} {
			time.Sleep(time.Second)
			start = time.Now()
			f.sh("echo " + unit + " >" + sides[0] + "/dir/deep/file")
			f.waitUntil("grep " + unit + " " + sides[1] + "/dir/deep/file")
			b.ReportMetric(time.Since(start).Seconds(), unit)
		}
		start = time.Now()
		f.check(f.download())
		b.ReportMetric(time.Since(start).Seconds(), "final-s")
		f.expectSameTrees()
	}
}

func TestADepotStopsOnlyOnceItsLauncherHasStayedAway(t *testing.T) {
	t.Parallel()
	const timeout = 3 * time.Second
	dir, ended := t.TempDir(), make(chan error, 1)
	if err := os.Mkdir(filepath.Join(dir, OwnVolume), 0o755); err != nil {
		t.Fatal(err)
	}
	go func() { ended <- keep(dir, timeout) }()
	c, err := Site{Dir: dir, Notices: io.Discard, Dial: func(context.Context) (io.ReadWriteCloser, error) {
		return link.DialAt(filepath.Join(dir, relaySocket))
	}}.Connect(ReconnectTimeout)
	if err != nil {
		t.Fatal(err)
	}
	if err := c.Upload(t.Context(), &Manifest{}); err != nil {
		t.Fatal(err)
	}
	select {
	case err := <-ended:
		t.Fatalf("the depot has left a connected launcher: %v", err)
	case <-time.After(timeout):
	}
	c.Close()
	if err := <-ended; err == nil || !strings.Contains(err.Error(), "did not reconnect") {
		t.Errorf("the depot ends with %v", err)
	}
}
