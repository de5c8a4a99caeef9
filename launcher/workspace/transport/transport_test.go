package transport

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/launcher/pkg/dirwatch"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
)

// recordedStream discards requests.
type recordedStream struct{ io.Reader }

func (recordedStream) Write(data []byte) (int, error) { return len(data), nil }
func (recordedStream) Close() error                   { return nil }

// newScriptedDirectory gets response to every request. It fails the test at an event that names anything outside the root.
func newScriptedDirectory(t *testing.T, response []byte) *directory {
	endpoint := &Endpoint{
		Dial:     func() (io.ReadWriteCloser, error) { return recordedStream{bytes.NewReader(response)}, nil },
		SpoolDir: t.TempDir(), Limits: Limits{EntryCount: 3, PathBytes: 1000, FileBytes: 2 * blockBytes, TotalBytes: 1 << 20},
	}
	endpoint.Subscribe(func(event dirwatch.Event) {
		if !event.Lost && !filepath.IsLocal(event.Dir+"/"+event.Name) {
			t.Errorf("the event %+v was delivered", event)
		}
	})
	return &directory{endpoint: endpoint, path: "."}
}

func encodeResponse(body func(encoder)) []byte {
	var response bytes.Buffer
	out := encoder{bufio.NewWriter(&response)}
	out.putStatus(nil)
	body(out)
	_ = out.Flush()
	return response.Bytes()
}

var (
	smallFile = safefs.NewStat(safefs.File, 0o644, 3, 0)
	largeFile = safefs.NewStat(safefs.File, 0o644, 1<<30, 0)
	symlink   = safefs.NewStat(safefs.Link, 0o777, 3, 0)
)

func encodeListing(stat safefs.Stat, names ...string) []byte {
	return encodeResponse(func(out encoder) {
		out.putCount(len(names))
		for _, name := range names {
			out.putString(name)
			out.putStat(stat)
		}
	})
}

func encodeEvent(dir, name string) []byte {
	return encodeResponse(func(out encoder) {
		_, _ = out.Write([]byte{0, 0, 0, 1}) // the time, two flags and the count
		out.putString(dir)
		out.putString(name)
		_, _ = out.Write([]byte{0, 0})
	})
}

func encodeData(data string) []byte {
	return encodeResponse(func(out encoder) { out.putStatus(nil); out.putString(data); out.putStatus(nil) })
}

func encodeChunks(offsets ...int64) []byte {
	return encodeResponse(func(out encoder) {
		out.putStatus(nil)
		for _, offset := range offsets {
			out.putString("data")
			out.putInt(offset)
		}
		out.putBytes(nil)
		out.putStatus(nil)
	})
}

func callList(d *directory) error  { _, err := d.List(); return err }
func callDrain(d *directory) error { _, err := d.endpoint.Drain(); return err }

func callRead(stat safefs.Stat) func(*directory) error {
	return func(d *directory) error {
		content, err := d.Read("file", stat, false)
		content.Close()
		return err
	}
}

// The first response of each case is valid, and the others differ from it in one respect.
func TestInvalidResponsesAreRejected(t *testing.T) {
	hugeCount := encodeResponse(func(out encoder) { out.putStatus(nil); out.putUint(1 << 40) })
	for name, test := range map[string]struct {
		call      func(*directory) error
		responses [][]byte
	}{
		"listing": {callList, [][]byte{
			encodeListing(smallFile, "a", "b\xff"), encodeListing(smallFile, ".."), encodeListing(smallFile, "."), encodeListing(smallFile, ""),
			encodeListing(smallFile, "a/b"), encodeListing(smallFile, "a\x00"), encodeListing(smallFile, strings.Repeat("a", 256)),
			encodeListing(smallFile, "a", "a"), encodeListing(smallFile, "b", "a"), encodeListing(smallFile, "a", "b", "c", "d"),
			encodeListing(safefs.NewStat(safefs.File, 0o644, -1, 0), "a"), encodeResponse(func(out encoder) { out.putCount(math.MaxInt32) }),
		}},
		"event": {callDrain, [][]byte{
			encodeEvent("a/b", "c"), encodeEvent("..", "c"), encodeEvent("/etc", "c"), encodeEvent("a/../..", "c"), encodeEvent(".", ".."), encodeEvent(".", "../c"),
		}},
		"small file": {callRead(smallFile), [][]byte{encodeData("abc"), encodeData("ab"), encodeData("abcd"), encodeData("abc")[:4], hugeCount}},
		"link":       {callRead(symlink), [][]byte{encodeData("abc"), encodeData(""), encodeData("a\x00c"), encodeData(strings.Repeat("a", maxLinkBytes+1))}},
		"large file": {callRead(largeFile), [][]byte{
			encodeChunks(0, 1<<30-4), encodeChunks(0, 1<<30-3), encodeChunks(0, 2), encodeChunks(-1), encodeChunks(math.MaxInt64), encodeChunks(0, 1<<20, 2<<20), hugeCount,
		}},
	} {
		for i, response := range test.responses {
			err := test.call(newScriptedDirectory(t, response))
			if _, remote := errors.AsType[*Error](err); i == 0 && err != nil || i > 0 && !remote {
				t.Errorf("%s %d: the error is %v", name, i, err)
			}
		}
	}
}

func TestAnErrorKeepsItsCauseAndLosesControlCharacters(t *testing.T) {
	var response bytes.Buffer
	out := encoder{bufio.NewWriter(&response)}
	out.putStatus(errors.Join(errors.New("\x1b[2J"), filesync.ErrReplicaLost))
	_ = out.Flush()
	if err := callList(newScriptedDirectory(t, response.Bytes())); !errors.Is(err, filesync.ErrReplicaLost) || strings.Contains(err.Error(), "\x1b") {
		t.Errorf("the error is %q", err)
	}
}

func FuzzResponse(f *testing.F) {
	for _, response := range [][]byte{encodeListing(smallFile, "a", "b"), encodeEvent("a", "b"), encodeData("abc"), encodeChunks(0, 8)} {
		f.Add(response)
	}
	f.Fuzz(func(t *testing.T, response []byte) {
		d := newScriptedDirectory(t, response)
		if listing, err := d.List(); err == nil {
			for _, entry := range listing.Entries {
				if !filepath.IsLocal(entry.Name) || filepath.Base(entry.Name) != entry.Name {
					t.Errorf("the name %q was accepted", entry.Name)
				}
			}
		}
		if content, err := d.Read("file", smallFile, false); err == nil && int64(len(content.Data)) != smallFile.Size {
			t.Errorf("a file of %d bytes has the data %q", smallFile.Size, content.Data)
		}
		_, _ = callDrain(d), callRead(largeFile)(d)
	})
}
