// Package journal writes to the user's tree, and records how to take each write back.
//
// A file is linked or copied into the journal, and both are flushed, before it is
// replaced or removed. Replacement is a compare-and-swap, so a save that races with it
// wins. After a kill at any point, Recover finds out which writes took place.
//
// A journal is a directory with a log of JSON lines, an object for each version
// that is not in the tree, and copies of changed text files.
package journal

import (
	"crypto/rand"
	"errors"
	"fmt"
	"hash/maphash"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"agentbox/launcher/disk"
	"agentbox/launcher/pkg/blobfile"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/pkg/textmerge"
)

// Journal records one run's changes to one root. It is safe for concurrent use on different paths.
type Journal struct {
	dir   string
	tag   string
	owner *Owner
	// syncDirectory makes the journal's own name durable, the first time that it has the only copy of a file.
	syncDirectory func() error

	mutex     sync.Mutex
	log       *os.File
	unwritten []byte
	objects   *safefs.Root
	text      *blobfile.File
	lastID    int
	// latest is keyed by a hash of the path, as a run can change millions.
	latest   map[uint64]latestEntry
	seed     maphash.Seed
	deferred []string

	growthBytes atomic.Int64
}

// latestEntry is what a later write to the same path needs to extend an Entry.
type latestEntry struct {
	text       blobfile.PackedRef
	after      uint64
	id, blocks uint32
}

// New creates nothing until the first change. runID goes into the names of temporary files. owner may be nil.
func New(dir, runID string, owner *Owner) *Journal {
	return &Journal{
		dir: dir, tag: runID, owner: owner, latest: map[uint64]latestEntry{}, seed: maphash.MakeSeed(),
		syncDirectory: sync.OnceValue(func() error { return disk.SyncDir(dir) }),
	}
}

// GrowthBytes is the disk space of the files that the run has written and not removed again.
func (j *Journal) GrowthBytes() int64 { return j.growthBytes.Load() }

func (j *Journal) temporaryName(id int) string { return fmt.Sprint(TemporaryPrefix, j.tag, "-", id) }

func (j *Journal) create() (err error) {
	if j.log != nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Join(j.dir, objectsDir), 0o700); err != nil {
		return err
	}
	if err := j.openObjects(os.O_RDWR | os.O_CREATE); err != nil {
		return err
	}
	if j.log, err = os.OpenFile(filepath.Join(j.dir, logFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
		return err
	}
	return j.appendRecords([]record{{Version: formatVersion}}, true)
}

func (j *Journal) openObjects(textFlags int) (err error) {
	if j.objects == nil {
		dir, err := filepath.EvalSymlinks(filepath.Join(j.dir, objectsDir))
		if err != nil {
			return err
		}
		if j.objects, err = safefs.Open(dir); err != nil {
			return err
		}
	}
	if j.text == nil {
		j.text, err = blobfile.Open(filepath.Join(j.dir, textFile), textFlags)
	}
	return err
}

func (j *Journal) digest(v Version) uint64 {
	v.Text = blobfile.Ref{}
	return maphash.Comparable(j.seed, v)
}

// remember needs j.mutex.
func (j *Journal) remember(entry Entry, blocks uint32) {
	key := maphash.String(j.seed, string(entry.Path))
	j.growthBytes.Add((int64(blocks) - int64(j.latest[key].blocks)) * 512)
	if entry.After.Text == (blobfile.Ref{}) && j.latest[key].id == uint32(entry.ID) {
		entry.After.Text = j.latest[key].text.Unpack()
	}
	j.latest[key] = latestEntry{text: entry.After.Text.Pack(), after: j.digest(entry.After), id: uint32(entry.ID), blocks: blocks}
}

// recordedWrite is a write with its intent.
type recordedWrite struct {
	*write
	record record
}

// begin logs the intents. A change extends the path's latest Entry if it replaces what that wrote, or is deferred.
func (j *Journal) begin(dir *safefs.Root, changes []Change, deferred bool) ([]recordedWrite, error) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if err := j.create(); err != nil {
		return nil, err
	}
	writes, records := make([]recordedWrite, len(changes)), make([]record, len(changes))
	for i := range changes {
		change := &changes[i]
		entry, before := &Entry{Path: safefs.Path(change.Path)}, NewVersion(change.Before, change.BeforeSum)
		latest, known := j.latest[maphash.String(j.seed, change.Path)]
		if records[i].Replaces = change.Before.ID.Inode; known && (deferred || latest.after == j.digest(before)) {
			entry.ID, records[i].Update = int(latest.id), entry
		} else {
			j.lastID++
			entry.ID, entry.Before, entry.Repeat, records[i].Create, latest.text = j.lastID, before, known, entry, 0
			if change.KeepText && change.BeforeText != nil && (change.After != nil || deferred) {
				entry.Before.Text = j.text.Reserve(blobfile.Ref{}, len(change.BeforeText))
			}
		}
		if after := change.After; after != nil {
			entry.After = NewVersion(after.Stat, change.AfterSum)
			if change.KeepText && entry.After.Sum != (Sum{}) && textmerge.IsText(after.Data) {
				entry.After.Text = j.text.Reserve(latest.text.Unpack(), len(after.Data))
			}
		}
		writes[i] = recordedWrite{newWrite(dir, change, j.temporaryName(entry.ID)), records[i]}
	}
	return writes, j.appendRecords(records, false)
}

// end stores the text of the writes that succeeded, and logs each outcome.
func (j *Journal) end(writes []recordedWrite) []Result {
	results := make([]Result, len(writes))
	var outcome record
	for i, w := range writes {
		entry := w.record.intent()
		if results[i] = w.Result; w.Err != nil {
			outcome.Failed = append(outcome.Failed, entry.ID)
			continue
		}
		outcome.Done = append(outcome.Done, entry.ID)
		// Readers check the Sum, so text that a full disk has cut short only counts as missing.
		if entry.Before.Text.Capacity > 0 {
			_ = j.text.Write(entry.Before.Text, w.BeforeText)
		}
		if entry.After.Text.Capacity > 0 {
			_ = j.text.Write(entry.After.Text, w.After.Data)
		}
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	for _, w := range writes {
		if entry := *w.record.intent(); w.Err == nil {
			text := entry.After.Text
			entry.After = NewVersion(w.Stat, entry.After.Sum) // The file system may have rounded the time.
			entry.After.Text = text
			j.remember(entry, w.Stat.Blocks)
		}
	}
	_ = j.appendRecords([]record{outcome}, true) // Close reports it if it is still unwritten then.
	return results
}

func failAll(count int, err error) []Result {
	results := make([]Result, count)
	for i := range results {
		results[i].Err = err
	}
	return results
}

// Apply is the function Apply for the user's tree: it keeps what the changes replace.
func (j *Journal) Apply(dir *safefs.Root, changes []Change, verify func() error) []Result {
	recorded, err := j.begin(dir, changes, false)
	if err != nil {
		return failAll(len(changes), err)
	}
	writes := make([]*write, len(recorded))
	var preserving []*write
	for i, w := range recorded {
		writes[i] = w.write
		if w.stage(j.owner); w.Err == nil && w.record.Create != nil && w.record.Create.Before.IsFile() {
			w.Err, preserving = LinkOrCopy(dir, w.name, j.objects, objectName(w.record.Create.ID, Before)), append(preserving, w.write)
		}
	}
	if len(preserving) > 0 {
		err := errors.Join(j.objects.Sync("."), j.log.Sync(), j.syncDirectory())
		for _, w := range preserving {
			w.Err = errors.Join(w.Err, err)
		}
	}
	failTogether(writes, verify)
	for _, w := range recorded {
		w.commit(j.owner)
		w.removeTemporary(j.keepUnlisted)
		if w.Err != nil && w.record.Create != nil && w.record.Create.Before.IsFile() {
			_ = j.objects.Remove(objectName(w.record.Create.ID, Before))
		}
	}
	return j.end(recorded)
}

// LinkOrCopy gives the file name a second name, or else makes a flushed copy with its attributes. It replaces what is at newName.
// A hard link keeps the inode, and so its other names, holes and attributes, and needs no space.
func LinkOrCopy(from *safefs.Root, name string, to *safefs.Root, newName string) error {
	err := from.Link(name, to, newName)
	if errors.Is(err, os.ErrExist) {
		if err = to.Remove(newName); err == nil {
			err = from.Link(name, to, newName)
		}
	}
	if err == nil {
		return nil
	}
	stat, err := from.Stat(name)
	if err != nil {
		return err
	}
	content, err := from.ReadContent(name, stat, false)
	if err != nil {
		return err
	}
	defer content.Close()
	_ = to.Remove(newName)
	if _, err := to.Create(newName, content); err != nil {
		return err
	}
	from.CopyAttributes(name, to, newName)
	return to.Sync(newName)
}

// keepUnlisted stores a version that no Entry describes, so that nothing is ever just deleted.
func (j *Journal) keepUnlisted(dir *safefs.Root, name string) error {
	return LinkOrCopy(dir, name, j.objects, "unlisted-"+rand.Text())
}

// clearTemporary takes what a killed process left out of the tree.
func (j *Journal) clearTemporary(dir *safefs.Root, temporary string) {
	for _, name := range []string{temporary, temporary + "-old"} {
		if _, err := dir.Stat(name); err == nil && j.keepUnlisted(dir, name) == nil {
			_ = dir.Remove(name)
		}
	}
}

// Defer records changes without making them. Replay makes them later.
func (j *Journal) Defer(changes []Change, verify func() error) []Result {
	recorded, err := j.begin(nil, changes, true)
	if err != nil {
		return failAll(len(changes), err)
	}
	writes := make([]*write, len(recorded))
	for i, w := range recorded {
		if writes[i], w.dir = w.write, j.objects; w.After != nil {
			w.Stat = w.After.Stat
		}
		if w.After != nil && !w.isDirectory() {
			_ = j.objects.Remove(w.temporary) // left by a killed process
			if _, w.Err = j.objects.Create(w.temporary, w.After); w.Err == nil && j.owner != nil {
				w.Err = j.objects.Chown(w.temporary, j.owner.UID, j.owner.GID)
			}
		}
	}
	failTogether(writes, verify)
	for _, w := range recorded {
		switch object := objectName(w.record.intent().ID, After); {
		case w.Err != nil:
			_ = j.objects.Remove(w.temporary)
		case w.After == nil || w.isDirectory():
			_ = j.objects.Remove(object)
		default:
			w.Err = j.objects.Move(w.temporary, j.objects, object)
			j.noteDeferred(object)
		}
	}
	return j.end(recorded)
}

// maxFileSyncs is how many objects are flushed one by one, and not with their whole file system.
const maxFileSyncs = 64

func (j *Journal) noteDeferred(object string) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if len(j.deferred) <= maxFileSyncs {
		j.deferred = append(j.deferred, j.objects.Abs(object))
	}
}

// Close completes the log. Deferred changes are then durable, so the replica that had them can be reused.
func (j *Journal) Close() (err error) {
	if j.log != nil {
		err = errors.Join(j.appendRecords(nil, true), j.syncDeferred(), j.log.Close())
	}
	if j.text != nil {
		_ = j.text.Close()
	}
	if j.objects != nil {
		_ = j.objects.Close()
	}
	j.log, j.text, j.objects = nil, nil, nil
	return err
}

func (j *Journal) syncDeferred() error {
	if len(j.deferred) == 0 {
		return nil
	} else if len(j.deferred) > maxFileSyncs {
		return disk.SyncFilesystem(j.dir)
	}
	return disk.Sync(append(j.deferred, filepath.Join(j.dir, logFile))...)
}
