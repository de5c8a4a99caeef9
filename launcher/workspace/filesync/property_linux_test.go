package filesync_test

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"agentbox/integration/rig"
	"agentbox/launcher/pkg/dirwatch"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/journal"
)

var seedCount = flag.Int("seeds", 6, "number of seeds for each property test")

func forEachSeed(t *testing.T, test func(t *testing.T, seed uint64)) {
	t.Parallel()
	for seed := range uint64(*seedCount) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			test(t, seed)
		})
	}
}

var (
	ordinaryNames = []string{"a", "b", "c", "a-wal"}
	policyNames   = []string{"a", "b", "c", "hidden", "protected"}
	tokenPattern  = regexp.MustCompile(`<(user|box|secret)\d+>`)
)

// mutator makes random changes. Each write has a unique token, and what it removes goes to
// trash, so a token that exists nowhere was lost by the synchronizer.
type mutator struct {
	*rand.Rand
	author, root, trash string
	names               []string
	tokens              []string
	serial              int
	// linked is set once two names may share an inode. A write through one causes no event for the other.
	linked bool
}

func (f *fixture) newMutator(seed uint64, author, root string, names []string) *mutator {
	return &mutator{Rand: rand.New(rand.NewPCG(seed, uint64(len(author)))), author: author, root: root, trash: makeTemporaryDir(f, path.Dir(root)), names: names}
}

func (m *mutator) pickPath() string {
	name := m.root
	for range 1 + m.IntN(3) {
		name += "/" + m.names[m.IntN(len(m.names))]
		if info, err := os.Lstat(name); err != nil || !info.IsDir() {
			break
		}
	}
	return name
}

func (m *mutator) newTrashPath() string {
	m.serial++
	return fmt.Sprint(m.trash, "/", m.serial)
}

func (m *mutator) newToken(name string) string {
	m.serial++
	if m.author == "user" && findComponent(name, "hidden") != "" {
		return fmt.Sprintf("<secret%d>", m.serial)
	}
	return fmt.Sprintf("<%s%d>", m.author, m.serial)
}

// replace moves source to target, and what was there to the trash.
func (m *mutator) replace(source, target string) error {
	_ = os.Rename(target, m.newTrashPath())
	return renameIfAbsent(source, target)
}

// mutate ignores failures, as the other side changes the tree too.
func (m *mutator) mutate() {
	name, other := m.pickPath(), m.pickPath()
	token, staged := m.newToken(name), m.newTrashPath()
	// The user does not move a file into or out of a class.
	mayMove := m.author == "box" || findComponent(name, "hidden")+findComponent(other, "hidden")+findComponent(other, "protected") == ""
	err := errors.ErrUnsupported
	switch operation := m.IntN(20); {
	case operation < 5:
		if err = os.WriteFile(staged, []byte(token+"\n1\n2\n3\n"), 0o644); err == nil && m.IntN(15) == 0 {
			err = os.Truncate(staged, safefs.MaxInlineBytes+1+int64(m.serial))
		}
		if err == nil {
			err = m.replace(staged, name)
		}
	case operation < 9:
		err = editInPlace(name, token, m.author == "box")
	case operation < 13:
		_ = os.Mkdir(name, 0o755)
	case operation < 14:
		_ = errors.Join(os.Mkdir(staged, 0o755), m.replace(staged, name))
	case operation < 15:
		_ = os.Rename(name, staged)
	case operation < 16 && mayMove && !strings.HasPrefix(name, other):
		_ = m.replace(name, other)
	case operation < 17:
		if err = os.Symlink(token, staged); err == nil {
			err = m.replace(staged, name)
		}
	case operation < 18 && mayMove:
		m.linked = unix.Linkat(unix.AT_FDCWD, name, unix.AT_FDCWD, other, 0) == nil || m.linked
	default:
		if info, err := os.Lstat(name); err == nil && info.Mode().Type() != fs.ModeSymlink && info.Mode()&0o200 != 0 {
			_ = os.Chmod(name, []fs.FileMode{0o700, 0o755, 0o777}[m.IntN(3)])
		}
	}
	if err == nil {
		m.tokens = append(m.tokens, token)
	}
}

// editInPlace inserts a first or a last line, so that edits of the two sides can merge.
func editInPlace(name, token string, atStart bool) error {
	fd, err := unix.Open(name, unix.O_RDWR|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	text, offset := []byte(token+"\n"), info.Size()
	if atStart && offset < 1000 {
		old := make([]byte, offset)
		_, _ = file.ReadAt(old, 0)
		text, offset = append(text, old...), 0
	}
	if _, err = file.WriteAt(text, offset); err != nil {
		return err
	}
	// A write to a file that was replaced during open(2) is lost with or without a synchronizer.
	if now, err := os.Lstat(name); err != nil || !os.SameFile(info, now) {
		return fs.ErrNotExist
	}
	return nil
}

func (m *mutator) mutateWithPauses(count int) {
	for range count {
		if m.mutate(); m.IntN(4) == 0 {
			time.Sleep(time.Duration(m.ExpFloat64() * float64(25*time.Millisecond)))
		}
	}
}

func (m *mutator) mutateAtOnce(count int) {
	for range count {
		m.mutate()
	}
}

// findTokens maps each token below the roots to a file that has it.
func findTokens(include func(file string) bool, roots ...string) map[string]string {
	tokens := map[string]string{}
	for _, root := range roots {
		_ = filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || include != nil && !include(file) {
				return nil
			}
			text, err := os.Readlink(file)
			if err != nil {
				data, _ := os.ReadFile(file)
				text = strings.ReplaceAll(string(data), strings.Repeat("\x00", 1024), "")
			}
			for _, token := range tokenPattern.FindAllString(text, -1) {
				tokens[token] = file
			}
			return nil
		})
	}
	return tokens
}

func (f *fixture) expectNoLeak(box *mutator) {
	for token, file := range findTokens(nil, f.replica, box.trash) {
		if strings.HasPrefix(token, "<secret") {
			f.Errorf("hidden token %s is in %s", token, file)
		}
	}
	for token, file := range findTokens(func(file string) bool { return findComponent(file, "protected") != "" }, f.host) {
		if strings.HasPrefix(token, "<box") {
			f.Errorf("protected token %s is in %s", token, file)
		}
	}
}

func (f *fixture) expectNoLoss(user, box *mutator) {
	f.Helper()
	kept := findTokens(nil, f.host, user.trash, f.runDir+"/journal/objects")
	for _, token := range user.tokens {
		if kept[token] == "" {
			f.Errorf("the user's token %s is lost", token)
		}
	}
	kept = findTokens(nil, f.host, user.trash, box.trash, f.runDir+"/held", f.runDir+"/journal/objects")
	for _, token := range box.tokens {
		if kept[token] == "" {
			f.Errorf("the box's token %s is lost; the replica has it in %q", token, findTokens(nil, f.replica)[token])
		}
	}
	if tree := describeTree(f.host); strings.Contains(tree, journal.TemporaryPrefix) {
		f.Errorf("the host has a temporary file: %s", tree)
	}
}

// lossyEndpoint drops a share of the events, and reports that as the kernel reports an overflow.
type lossyEndpoint struct{ filesync.Endpoint }

func (l lossyEndpoint) Subscribe(notify func(dirwatch.Event)) {
	count := 0
	l.Endpoint.Subscribe(func(event dirwatch.Event) {
		if count++; count%23 == 0 {
			notify(dirwatch.Event{Lost: true})
		} else {
			notify(event)
		}
	})
}

func mutateConcurrently(count int, mutators ...*mutator) {
	var group sync.WaitGroup
	for _, m := range mutators {
		group.Go(func() { m.mutateWithPauses(count) })
	}
	group.Wait()
}

func testConcurrentChanges(t *testing.T, seed uint64, names []string) {
	f := newFixture(t)
	if f.watched = seed%3 != 0; seed%3 == 1 {
		f.configure = func(o *filesync.Options) { o.Host, o.Replica = lossyEndpoint{o.Host}, lossyEndpoint{o.Replica} }
	}
	user, box := f.newMutator(seed, "user", f.host, names), f.newMutator(seed, "box", f.replica, names)
	user.mutateAtOnce(60)
	f.startRun()
	stop := f.runInBackground()
	for range 3 {
		mutateConcurrently(60, user, box)
		f.expectNoLeak(box)
		if user.linked || box.linked {
			f.recheckFiles()
		}
		if f.flush(); !slices.Contains(names, "hidden") {
			f.waitUntil("difference of the trees", f.describeDifference, "")
		}
	}
	mutateConcurrently(20, user, box)
	stop()
	f.finishRun()
	f.expectNoLeak(box)
	f.expectNoLoss(user, box)
	f.undo()
	f.expectNoLoss(user, box)
	f.expectCleanReset()
}

// recheckFiles stands in for the periodic scan, which comes after waitTimeout.
func (f *fixture) recheckFiles() {
	for _, root := range []string{f.host, f.replica} {
		_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				f.sync.Recheck(name)
			}
			return nil
		})
	}
}

func (f *fixture) describeDifference() string {
	if host, replica := describeTree(f.host), describeTree(f.replica); host != replica {
		return "\n host    " + host + "\n replica " + replica
	}
	return ""
}

func TestConcurrentChangesConverge(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) { testConcurrentChanges(t, seed, ordinaryNames) })
}

func TestConcurrentChangesObeyThePolicy(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) { testConcurrentChanges(t, seed, policyNames) })
}

// describeWithTimes adds the modification time of each file.
func describeWithTimes(root string) string {
	description := describeTree(root)
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			info, _ := entry.Info()
			description += fmt.Sprint(" ", info.ModTime().UnixNano())
		}
		return nil
	})
	return description
}

func (f *fixture) expectExactUndo(initial string) {
	f.Helper()
	final := describeTree(f.host)
	for range 2 {
		if outcome := f.undo(); len(outcome.Kept)+len(outcome.NotCovered) > 0 {
			f.Errorf("outcome of undo: %+v", outcome)
		}
		f.expectEqual("host after undo", describeWithTimes(f.host), initial)
		f.redo()
		f.expectEqual("host after redo", describeTree(f.host), final)
	}
}

func TestUndoIsExact(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) {
		f := newFixture(t)
		f.watched, f.deferred = true, seed%2 == 1
		f.newMutator(seed, "user", f.host, ordinaryNames).mutateAtOnce(80)
		initial := describeWithTimes(f.host)
		f.startRun()
		stop := f.runInBackground()
		f.newMutator(seed, "box", f.replica, ordinaryNames).mutateWithPauses(120)
		stop()
		if f.finishRun(); f.deferred {
			f.expectEqual("host before apply", describeWithTimes(f.host), initial)
			f.redo()
		}
		f.expectEqual("difference of the trees", f.describeDifference(), "")
		f.expectEqual("held items", f.describeHeld(), "")
		f.expectExactUndo(initial)
		f.expectCleanReset()
	})
}

// childDirVariable makes a test act as the child process of itself, on the fixture in that directory.
const childDirVariable = "FILESYNC_TEST_CHILD_DIR"

func newChildCommand(t *testing.T, dir string, arguments ...string) *exec.Cmd {
	pattern := "^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", append([]string{"-test.run=" + pattern, fmt.Sprint("-seeds=", *seedCount)}, arguments...)...)
	cmd.Env = append(os.Environ(), childDirVariable+"="+dir)
	return cmd
}

// runChildStep prints a line when the step has begun.
func runChildStep(f *fixture, step string) {
	switch f.watched = true; step {
	case "run":
		f.startRun()
		f.flush()
		fmt.Println("started")
		f.check(f.sync.Run(f.Context()))
	case "finish":
		fmt.Println("started")
		f.recoverRun()
		f.finishRun()
	case "undo":
		fmt.Println("started")
		f.undo()
	}
}

// killDuring runs step in a child process, and kills that when wait returns.
func (f *fixture) killDuring(t *testing.T, step string, wait func()) {
	cmd := newChildCommand(t, path.Dir(f.host), step)
	stdout, err := cmd.StdoutPipe()
	f.check(errors.Join(err, cmd.Start()))
	reader := bufio.NewReader(stdout)
	if line, _ := reader.ReadString('\n'); line == "started\n" {
		wait()
		_ = cmd.Process.Kill()
	}
	output, _ := reader.ReadString(0)
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() > 0 {
		t.Fatalf("step %s: %v\n%s", step, err, output)
	}
}

func TestKillLosesNothing(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) {
		if dir := os.Getenv(childDirVariable); dir != "" {
			runChildStep(newFixtureIn(t, dir), flag.Arg(0))
			return
		}
		f, withUser := newFixture(t), seed%2 == 0
		user, box := f.newMutator(seed, "user", f.host, policyNames), f.newMutator(seed, "box", f.replica, policyNames)
		user.mutateAtOnce(200)
		initial := describeWithTimes(f.host)
		pause := func() { time.Sleep(time.Duration(box.ExpFloat64() * float64(3*time.Millisecond))) }
		f.killDuring(t, "run", func() {
			if withUser {
				mutateConcurrently(60, user, box)
			}
			box.mutateWithPauses(40)
			box.mutateAtOnce(60)
			time.Sleep(25 * time.Millisecond)
			pause()
		})
		box.mutateAtOnce(60)
		for range 4 {
			f.killDuring(t, "finish", pause)
		}
		f.recoverRun()
		f.finishRun()
		f.expectNoLeak(box)
		f.expectNoLoss(user, box)
		for range 3 {
			f.killDuring(t, "undo", pause)
		}
		f.undo()
		if f.expectNoLoss(user, box); !withUser {
			f.expectEqual("host after undo", describeWithTimes(f.host), initial)
		}
		f.expectCleanReset()
	})
}

// fillDisk leaves freeBytes on the file system of name.
func fillDisk(name string, freeBytes int64) {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	for block := make([]byte, 64<<10); err == nil; {
		_, err = file.Write(block)
	}
	info, _ := file.Stat()
	_ = file.Truncate(max(info.Size()-freeBytes, 0))
}

func TestFullDiskLosesNothing(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) {
		dir := os.Getenv(childDirVariable)
		if dir == "" {
			cmd := newChildCommand(t, makeTemporaryDir(t, ""))
			cmd.SysProcAttr = &syscall.SysProcAttr{
				Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
				UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
			}
			output, err := cmd.CombinedOutput()
			if cmd.Process == nil {
				rig.Need(t, err, "allow unprivileged user namespaces")
			} else if err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			return
		}
		if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=8m"); err != nil {
			t.Fatal(err)
		}
		f := newFixtureIn(t, dir)
		user, box := f.newMutator(seed, "user", f.host, ordinaryNames), f.newMutator(seed, "box", f.replica, ordinaryNames)
		user.mutateAtOnce(150)
		initial := describeWithTimes(f.host)
		f.startRun()
		failureCount := 0
		for round := range int64(8) {
			box.mutateAtOnce(30)
			f.runShell(f.replica, fmt.Sprint("echo new >new", round))
			fillDisk(dir+"/filler", round*box.Int64N(3)<<12)
			if err := f.sync.Finish(t.Context(), filesync.Recovery{}); errors.Is(err, unix.ENOSPC) {
				failureCount++
			} else {
				f.check(err)
			}
			restart := box.IntN(2) == 0
			if restart {
				f.closeRun(false)
			}
			if f.check(os.Remove(dir + "/filler")); restart {
				f.recoverRun()
			}
		}
		if f.finishRun(); failureCount == 0 {
			t.Error("no Finish failed with ENOSPC")
		}
		f.expectNoLoss(user, box)
		fillDisk(dir+"/filler", 0)
		f.expectExactUndo(initial)
		f.check(os.Remove(dir + "/filler"))
		f.expectCleanReset()
	})
}

func renameIfAbsent(source, target string) error {
	return unix.Renameat2(unix.AT_FDCWD, source, unix.AT_FDCWD, target, unix.RENAME_NOREPLACE)
}
