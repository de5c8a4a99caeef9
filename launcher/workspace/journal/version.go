package journal

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"agentbox/launcher/pkg/blobfile"
	"agentbox/launcher/pkg/safefs"
)

// Sum identifies a link's target, or the content of a file of at most safefs.MaxInlineBytes.
// It is zero for anything else: a larger file is identified by its size and modification time.
type Sum [16]byte

// SumOf hashes content, which may be nil.
func SumOf(content *safefs.Content) Sum {
	if content == nil || content.File != nil || content.Stat.Kind() == safefs.Directory {
		return Sum{}
	}
	return SumData(content.Data)
}

// SumData hashes data.
func SumData(data []byte) Sum {
	sum := sha256.Sum256(data)
	return Sum(sum[:len(Sum{})])
}

// MarshalText implements encoding.TextMarshaler.
func (s Sum) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, s[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Sum) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(s)) {
		return fmt.Errorf("sum %q does not have %d bytes", text, len(s))
	}
	_, err := hex.Decode(s[:], text)
	return err
}

// Version is one state of a path. The zero Version means that nothing is there.
type Version struct {
	Kind     safefs.Kind `json:"kind"`
	Perm     uint32      `json:"perm"`
	Size     int64       `json:"size,omitempty"`
	Modified int64       `json:"modified,omitempty"`
	Sum      Sum         `json:"sum,omitzero"`
	// Text locates a copy of a text file, which outlasts the file's move between the tree and the journal.
	Text blobfile.Ref `json:"text,omitzero"`
}

// NewVersion describes a file by its stat and its Sum.
func NewVersion(stat safefs.Stat, sum Sum) Version {
	switch stat.Kind() {
	case 0:
		return Version{}
	case safefs.Directory:
		return Version{Kind: safefs.Directory, Perm: stat.Perm()}
	}
	return Version{Kind: stat.Kind(), Perm: stat.Perm(), Size: stat.Size, Modified: stat.Modified, Sum: sum}
}

// IsFile reports whether v is a regular file or a link.
func (v Version) IsFile() bool { return v.Kind == safefs.File || v.Kind == safefs.Link }

// Matches reports whether two Versions have the same kind, permissions and content.
func (v Version) Matches(other Version) bool {
	switch {
	case v.Kind != other.Kind || v.Size != other.Size:
		return false
	case v.Kind == safefs.Link:
		return v.Sum == other.Sum
	case v.Kind != safefs.File:
		return v.Perm&0o1777 == other.Perm&0o1777 // A new directory inherits its parent's setgid bit.
	case v.Sum != Sum{} && other.Sum != Sum{}:
		return v.Perm == other.Perm && v.Sum == other.Sum
	}
	return v.Perm == other.Perm && sameTime(v.Modified, other.Modified)
}

// sameTime allows for a file system that has rounded one of the times down.
func sameTime(a, b int64) bool {
	earlier, later := min(a, b), max(a, b)
	return a == b || earlier%int64(10*time.Millisecond) == 0 && later-earlier < int64(2*time.Second)
}

// Entry is one change that a run made to a path. It covers a series of writes that nobody else came between.
type Entry struct {
	ID     int         `json:"id"`
	Path   safefs.Path `json:"path"`
	Before Version     `json:"before,omitzero"`
	After  Version     `json:"after,omitzero"`
	// Repeat is set if an earlier Entry has the same Path.
	Repeat bool `json:"repeat,omitempty"`
}

// isValid is false for an Entry from a damaged log.
func (e Entry) isValid() bool {
	isValid := func(v Version) bool {
		return v.Kind <= safefs.Link && v.Kind != safefs.Special && v.Perm <= 0o7777 && v.Size >= 0
	}
	name := string(e.Path)
	return filepath.IsLocal(name) && name == filepath.Clean(name) && name != "." && isValid(e.Before) && isValid(e.After)
}

// ChangesFile is false for an Entry that is only about a directory or a modification time.
// A large file always counts, since a box can restore its size and time.
func (e Entry) ChangesFile() bool {
	return (e.Before.IsFile() || e.After.IsFile()) && (!e.Before.Matches(e.After) || e.After.Sum == Sum{})
}

// Side names one of an Entry's two Versions.
type Side string

// The sides.
const (
	Before Side = "before"
	After  Side = "after"
)

// Version returns that side of the Entry.
func (e Entry) Version(side Side) Version {
	if side == Before {
		return e.Before
	}
	return e.After
}

func objectName(id int, side Side) string { return fmt.Sprint(id, ".", side) }

// DatabaseSuffixes turn the name of a SQLite database into those of the files that are only valid together with it.
var DatabaseSuffixes = [...]string{"", "-wal", "-shm", "-journal"}

// DatabaseName strips one of DatabaseSuffixes from name.
func DatabaseName(name string) string {
	for _, suffix := range DatabaseSuffixes[1:] {
		if base, found := strings.CutSuffix(name, suffix); found && base != "" && !strings.HasSuffix(base, "/") {
			return base
		}
	}
	return name
}
