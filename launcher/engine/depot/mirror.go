package depot

import (
	"errors"
	"iter"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
	"agentbox/launcher/workspace/journal"
	"agentbox/launcher/workspace/transport"
)

// directoryConcurrency is how many directories share the time of one round trip.
const directoryConcurrency = 64

// mirror synchronizes a volume with its source. It is its Synchronizer's Policy and Quarantine.
type mirror struct {
	*volume
	*filesync.Synchronizer
	filesync.Unrestricted
	client  *Client
	remote  *transport.Endpoint
	covered coveredSet
	git     gitProgress

	errorMutex sync.Mutex
	// writeErr is a local failure that a later attempt may not meet. skippedErr is about an entry that cannot cross.
	writeErr, skippedErr error
}

// gitProgress is the state of a whenGitIsIdle volume's downloads.
type gitProgress struct {
	// digest is the GitState's that the source has in full, and err is set while the source has only part of a later one.
	digest string
	err    error
	// cutoff is the time after which a change may name objects or files that have not arrived. It is zero for none.
	cutoff   int64
	nextPoll time.Time
}

func (s Site) getStateDir() string { return filepath.Join(s.Dir, "depot") }

// openMirror loads the Base of the next volume, or starts an empty one.
func (c *Client) openMirror(v *volume) (*mirror, error) {
	dir := filepath.Join(c.site.getStateDir(), strconv.Itoa(len(c.mirrors)))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	base, err := filesync.OpenBase(dir)
	if err != nil {
		return nil, err
	}
	m := &mirror{volume: v, client: c, covered: v.findCovered()}
	m.remote = &transport.Endpoint{Dial: c.dial, Root: v.getRoot(v.Path), SpoolDir: dir, Limits: c.quota.limits}
	m.remote.Limits.EntryCount += int64(base.FileCount() + len(v.entries))
	source := &filesync.Local{Path: v.getRoot(v.Source), Watcher: &c.watcher, Owner: journal.OwnerOf(v.getRoot(v.Source))}
	m.Synchronizer = filesync.New(filesync.Options{
		Host: meteredEndpoint{source, m}, Replica: m.remote, Base: base, Policy: m, Quarantine: m, Concurrency: directoryConcurrency,
	})
	c.mirrors = append(c.mirrors, m)
	return m, nil
}

func (c *Client) closeMirrors() {
	for _, m := range c.mirrors {
		m.Close()
		m.Base.Close(false)
	}
	c.mirrors = nil
}

func (c *Client) selectMirrors(mode syncMode) iter.Seq[*mirror] {
	return func(yield func(*mirror) bool) {
		for _, m := range c.mirrors {
			if m.Mode == mode && !yield(m) {
				return
			}
		}
	}
}

// Classify implements filesync.Policy.
func (m *mirror) Classify(name string) filesync.Class {
	isPartialObject := m.Mode == whenGitIsIdle && strings.HasPrefix(path.Base(name), "tmp_") && transport.InObjectStore(name)
	return filesync.Class{
		Excluded: m.covered.paths[name] || isPartialObject || !m.IsDir && name != path.Base(string(m.Source)),
		ReadOnly: !m.Writable, MountedFile: !m.IsDir, ReplicaWins: m.Mode != continuous,
	}
}

// IsHidden implements filesync.Policy, for another name of what is covered.
func (m *mirror) IsHidden(_ string, stat safefs.Stat, _ []byte) bool { return m.covered.ids[stat.ID] }

// Review implements filesync.Policy.
func (m *mirror) Review(delivery filesync.Delivery) filesync.Verdict {
	switch after := delivery.After; {
	case !m.IsDir && (after == nil || after.Stat.Kind() != safefs.File):
		return filesync.Verdict{Reason: "a box cannot remove a file that is mounted"}
	case m.git.cutoff != 0 && after != nil && after.Stat.Changed > m.git.cutoff && !transport.InObjectStore(delivery.Path):
		return filesync.Verdict{Reason: errGitBusy.Error()}
	}
	return filesync.Verdict{}
}

// Hold implements filesync.Quarantine. Only the user's files are held: `apply` must not write the box's home into the user's.
func (m *mirror) Hold(held filesync.Held, content *safefs.Content) error {
	if m.Mode == atEnd && content != nil {
		m.client.site.notify("the box's %q is dropped, as %s", safefs.Path(path.Join(m.getRoot(m.Target), held.Path)), message.Text(held.Reason))
	}
	if m.Mode != continuous || !m.Writable {
		return nil
	}
	if err := m.client.quota.reserve(journal.Change{Path: held.Path, After: content}); err != nil {
		return err
	}
	err := m.client.quarantine.ForRoot(m.getRoot(m.Target), m.getRoot(m.Source)).Hold(held, content)
	m.noteError(&m.writeErr, err)
	return err
}

// Withdraw implements filesync.Quarantine.
func (m *mirror) Withdraw(name string) error {
	if m.Mode != continuous {
		return nil
	}
	return m.client.quarantine.ForRoot(m.getRoot(m.Target), m.getRoot(m.Source)).Withdraw(name)
}

// Evict implements filesync.Quarantine. What cannot be copied cannot leave the box's machine.
func (m *mirror) Evict(held filesync.Held) error {
	m.noteError(&m.skippedErr, errors.New(strconv.Quote(held.Path[:min(len(held.Path), 200)])+" is left out: "+held.Reason))
	return nil
}

// noteError keeps the first error in one of the mirror's fields.
func (m *mirror) noteError(field *error, err error) {
	m.errorMutex.Lock()
	defer m.errorMutex.Unlock()
	if *field == nil {
		*field = err
	}
}
