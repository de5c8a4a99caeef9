package rig

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 2 * time.Minute

// WaitUntil waits until happened reports true. What completes "gave up waiting for".
func WaitUntil(t testing.TB, what string, happened func() bool) {
	t.Helper()
	if !poll(happened) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func poll(happened func() bool) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if happened() {
			return true
		}
	}
	return false
}

// Output is what a process has printed so far on one stream.
type Output struct {
	process *Process
	mutex   sync.Mutex
	text    strings.Builder
	seen    int
}

func (o *Output) String() string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.text.String()
}

// WaitFor waits for text to appear after the last match, and returns what came in between.
func (o *Output) WaitFor(text string) string {
	o.process.cmd.m.t.Helper()
	poll(func() bool { return isClosed(o.process.done) || strings.Contains(o.String()[o.seen:], text) })
	before, _, found := strings.Cut(o.String()[o.seen:], text)
	if !found {
		o.process.fail(strconv.Quote(text))
	}
	o.seen += len(before) + len(text)
	return before
}

func (o *Output) fill(stream io.ReadCloser) {
	defer stream.Close()
	chunk := make([]byte, 8<<10)
	for {
		n, err := stream.Read(chunk)
		o.mutex.Lock()
		o.text.Write(chunk[:n])
		o.mutex.Unlock()
		if err != nil {
			return
		}
	}
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// Running lists the suite's processes, those in boxes included, that have text in their
// command line. Tests run in parallel, so look for something that only this test uses.
func Running(text string) []int {
	var found []int
	for _, pid := range processes() {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if bytes.Contains(bytes.ReplaceAll(line, []byte{0}, []byte{' '}), []byte(text)) {
			found = append(found, pid)
		}
	}
	return found
}

func processes() []int {
	var pids []int
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}
