package journal

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"agentbox/launcher/disk"
	"agentbox/launcher/pkg/safefs"
)

// The files of a journal's directory.
const (
	logFile    = "log"
	textFile   = "text"
	objectsDir = "objects"
)

const formatVersion = 1

// record is one line of the log, with exactly one of its first four fields, or
// with Done and Failed. Create and Update are intents: they count once Done lists their ID.
type record struct {
	Version int `json:"version,omitempty"`
	// Create adds an Entry, and Update gives one a new After.
	Create *Entry `json:"create,omitempty"`
	Update *Entry `json:"update,omitempty"`
	Done   []int  `json:"done,omitempty"`
	Failed []int  `json:"failed,omitempty"`
	// Replaces is the inode that an intent is about to replace or remove.
	Replaces uint64 `json:"replaces,omitempty"`
}

func (r record) intent() *Entry {
	if r.Create != nil {
		return r.Create
	}
	return r.Update
}

// idSet is a sparse bit set.
type idSet map[int]uint64

func (s idSet) add(id int)      { s[id>>6] |= 1 << (id & 63) }
func (s idSet) has(id int) bool { return s[id>>6]&(1<<(id&63)) != 0 }

var createPrefix = []byte(`{"create":`)

// readRecords calls visit for the lines that selected accepts. It skips a line that a full disk or a kill has cut short.
func readRecords(dir string, selected func(line []byte) bool, visit func(record)) error {
	file, err := os.Open(filepath.Join(dir, logFile))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	for lines := bufio.NewReaderSize(file, 64<<10); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var r record
		if !selected(line) || json.Unmarshal(line, &r) != nil || r.intent() != nil && !r.intent().isValid() {
			continue
		}
		if r.Version > formatVersion {
			return fmt.Errorf("journal %s has format %d: %w", dir, r.Version, disk.ErrNewer)
		}
		visit(r)
	}
}

// ReadEntries calls visit for each Entry of the journal in dir, oldest first. The
// journal may be in use, or may not exist. Memory grows only with the entries that were updated.
func ReadEntries(dir string, visit func(Entry)) error {
	done := idSet{}
	pending, updated := map[int]Version{}, map[int]Version{}
	isCreate := func(line []byte) bool { return bytes.HasPrefix(line, createPrefix) }
	err := readRecords(dir, func(line []byte) bool { return !isCreate(line) }, func(r record) {
		if r.Update != nil {
			pending[r.Update.ID] = r.Update.After
		}
		for _, id := range r.Done {
			done.add(id)
			if after, isUpdate := pending[id]; isUpdate {
				updated[id] = after
				delete(pending, id)
			}
		}
		for _, id := range r.Failed {
			delete(pending, id)
		}
	})
	if err != nil {
		return err
	}
	return readRecords(dir, isCreate, func(r record) {
		if r.Create == nil {
			return
		}
		entry := *r.Create
		if after, found := updated[entry.ID]; found {
			entry.After = after
		}
		if done.has(entry.ID) && entry.Before.Kind|entry.After.Kind != 0 {
			visit(entry)
		}
	})
}

// appendRecords needs j.mutex. With mustRetry, records that cannot be written now precede the next ones.
func (j *Journal) appendRecords(records []record, mustRetry bool) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	for _, r := range records {
		if err := encoder.Encode(r); err != nil {
			return err
		}
	}
	lines := append(j.unwritten, text.Bytes()...)
	count, err := j.log.Write(lines)
	if err == nil {
		j.unwritten = nil
		return nil
	}
	if mustRetry {
		j.unwritten = lines
	}
	// Recover would take the intents of a partial write for attempted ones.
	info, statErr := j.log.Stat()
	if statErr != nil {
		return errors.Join(err, statErr)
	}
	return errors.Join(err, j.log.Truncate(info.Size()-int64(count)))
}

// Recover prepares the journal of a process that was killed for more changes. It decides
// each intent that has no outcome by what the tree has now, and removes its temporary file.
func (j *Journal) Recover(root *safefs.Root) error {
	open := map[int]record{}
	err := readRecords(j.dir, func([]byte) bool { return true }, func(r record) {
		if entry := r.intent(); entry != nil {
			open[entry.ID], j.lastID = r, max(j.lastID, entry.ID)
		}
		for _, id := range append(r.Done, r.Failed...) {
			delete(open, id)
		}
	})
	if err != nil || j.lastID == 0 {
		return err
	}
	if err := j.create(); err != nil {
		return err
	}
	var outcome record
	for id, r := range open {
		if j.recoverIntent(root, r) {
			outcome.Done = append(outcome.Done, id)
		} else {
			outcome.Failed = append(outcome.Failed, id)
		}
	}
	if err := j.appendRecords([]record{outcome}, false); err != nil {
		return err
	}
	return ReadEntries(j.dir, func(entry Entry) { j.remember(entry, 0) })
}

// recoverIntent reports whether the intent was carried out. root is nil for a deferred one, which is just repeated.
func (j *Journal) recoverIntent(root *safefs.Root, r record) bool {
	entry := r.intent()
	if root == nil {
		return false
	}
	if dir, err := root.Sub(filepath.Dir(string(entry.Path))); err == nil {
		j.clearTemporary(dir, j.temporaryName(entry.ID))
		_ = dir.Close()
	}
	now, _ := root.Stat(string(entry.Path))
	if now.Kind() == safefs.Directory && now.ID.Inode == r.Replaces {
		return entry.After.Matches(NewVersion(now, Sum{}))
	}
	return now.ID.Inode != r.Replaces && (now.Kind() != 0 || entry.After.Kind == 0)
}
