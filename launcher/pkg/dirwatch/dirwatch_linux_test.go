package dirwatch

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// watchDirectory returns the events so far, after a Drain.
func watchDirectory(t *testing.T, w *Watcher) (dir string, getEvents func() []Event) {
	dir = t.TempDir()
	file, err := os.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	t.Cleanup(w.Close)
	var events []Event
	listener := &Listener{Notify: func(event Event) { events = append(events, event) }}
	if !w.Add(listener, int(file.Fd()), "old") || !w.Add(listener, int(file.Fd()), "new") {
		t.Fatal("Add failed")
	}
	return dir, func() []Event { w.Drain(); return events }
}

func TestEventsHaveTheLatestName(t *testing.T) {
	dir, getEvents := watchDirectory(t, &Watcher{})
	if err := errors.Join(os.Mkdir(dir+"/d", 0o755), os.Remove(dir+"/d")); err != nil {
		t.Fatal(err)
	}
	expected := []Event{{Dir: "new", Name: "d", IsDirectory: true}, {Dir: "new", Name: "d", IsDirectory: true, Removed: true}}
	if events := getEvents(); !slices.Equal(events, expected) {
		t.Errorf("events are %+v, expected %+v", events, expected)
	}
}

func TestOverflowIsReported(t *testing.T) {
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	queueLength, err := strconv.Atoi(strings.TrimSpace(string(text)))
	w := &Watcher{}
	dir, getEvents := watchDirectory(t, w)
	err = errors.Join(err, os.WriteFile(dir+"/0", nil, 0o644), os.WriteFile(dir+"/1", nil, 0o644))
	w.mutex.Lock() // blocks the reader
	for i := 0; err == nil && i <= queueLength; i++ {
		err = os.Chmod(fmt.Sprint(dir, "/", i%2), 0o600)
	}
	w.mutex.Unlock()
	if err != nil || !slices.Contains(getEvents(), Event{Lost: true}) {
		t.Errorf("no event has Lost; error %v", err)
	}
}
