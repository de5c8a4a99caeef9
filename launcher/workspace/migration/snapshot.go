package migration

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"agentbox/launcher/disk"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace/journal"
)

// A project's checkpoint store has a RUN.SIDE.json for each snapshot. File contents
// and directory listings are in ID.pack files, which snapshots share.
const (
	storeDirName   = "checkpoints"
	snapshotSuffix = ".json"
	packSuffix     = ".pack"
)

var errCorrupt = errors.New("the checkpoint is damaged")

type snapshot struct {
	// Top is the encoded entry of the root directory.
	Top   []byte           `json:"top"`
	Packs map[uint64]int64 `json:"packs"`
}

// entry is one name of a snapshot or of a live tree. The zero entry means that the name does not exist.
type entry struct {
	name                    string
	kind                    safefs.Kind
	perm                    uint32
	size, modified, changed int64
	inode                   uint64
	// omitted means that the content was too large, ignored or unreadable.
	omitted bool
	sum     [sha256.Size]byte

	// pack and offset locate the content of a snapshot's entry.
	pack   uint64
	offset int64
}

func (e entry) isFile() bool { return e.kind == safefs.File || e.kind == safefs.Link }

func (e entry) toVersion() journal.Version {
	if e.kind == 0 || e.kind == safefs.Special {
		return journal.Version{}
	}
	var sum journal.Sum
	if !e.omitted && e.size <= safefs.MaxInlineBytes {
		copy(sum[:], e.sum[:])
	}
	return journal.NewVersion(safefs.NewStat(e.kind, e.perm, e.size, e.modified), sum)
}

// store reads a project's checkpoint store. It implements tree.
type store struct {
	dir   string
	lock  *os.File
	packs map[uint64]*os.File
}

// openStore takes the shared lock that excludes pruning.
func openStore(run *record.Run, project safefs.Path) (*store, error) {
	dir := filepath.Join(run.Store().Dirs.Project(string(project)), storeDirName)
	lock, err := disk.Lock(dir, unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	return &store{dir: dir, lock: lock, packs: map[uint64]*os.File{}}, nil
}

func (s *store) close() {
	for _, pack := range s.packs {
		_ = pack.Close()
	}
	_ = s.lock.Close()
}

func formatPackName(id uint64) string { return strconv.FormatUint(id, 16) + packSuffix }

// loadRoot fails with os.ErrNotExist if the snapshot was pruned.
func (s *store) loadRoot(run *record.Run, side journal.Side) (entry, error) {
	var loaded snapshot
	if err := disk.Load(filepath.Join(s.dir, run.ID+"."+string(side)+snapshotSuffix), &loaded); errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) {
		return entry{}, err
	} else if err != nil {
		return entry{}, fmt.Errorf("%w: %w", errCorrupt, err)
	}
	entries, err := decodeListing(loaded.Top)
	if err != nil || len(entries) != 1 {
		return entry{}, errCorrupt
	}
	return entries[0], nil
}

// openContent verifies the checksum first, and fails with errCorrupt.
func (s *store) openContent(_ string, e entry) (io.ReadCloser, error) {
	if e.size == 0 {
		return io.NopCloser(strings.NewReader("")), nil
	}
	if s.packs[e.pack] == nil {
		pack, err := os.Open(filepath.Join(s.dir, formatPackName(e.pack)))
		if errors.Is(err, os.ErrNotExist) {
			return nil, fmt.Errorf("%w: %s is missing", errCorrupt, formatPackName(e.pack))
		} else if err != nil {
			return nil, err
		}
		s.packs[e.pack] = pack
	}
	sum, err := hashContent(io.NewSectionReader(s.packs[e.pack], e.offset, e.size))
	if err != nil {
		return nil, err
	} else if sum != e.sum {
		return nil, fmt.Errorf("%w: checksum mismatch in %s at offset %d", errCorrupt, formatPackName(e.pack), e.offset)
	}
	return io.NopCloser(io.NewSectionReader(s.packs[e.pack], e.offset, e.size)), nil
}

func hashContent(content io.Reader) (sum [sha256.Size]byte, err error) {
	hash := sha256.New()
	_, err = io.Copy(hash, content)
	hash.Sum(sum[:0])
	return sum, err
}

func (s *store) listChildren(name string, dir entry, _ []entry) ([]entry, error) {
	content, err := s.openContent(name, dir)
	if err != nil {
		return nil, err
	}
	listing, err := io.ReadAll(content)
	if err != nil {
		return nil, err
	}
	return decodeListing(listing)
}

// decodeListing reads entries that each consist of 11 varints, a SHA-256 sum and a name.
func decodeListing(listing []byte) (entries []entry, err error) {
	for reader := bytes.NewBuffer(listing); reader.Len() > 0; {
		var fields [11]uint64
		for i := range fields {
			if fields[i], err = binary.ReadUvarint(reader); err != nil {
				return nil, errCorrupt
			}
		}
		e := entry{
			kind: safefs.Kind(fields[1]), perm: uint32(fields[2]), size: int64(fields[3]), omitted: fields[4] != 0,
			inode: fields[5], modified: int64(fields[6]), changed: int64(fields[7]), pack: fields[8], offset: int64(fields[9]),
		}
		if !e.omitted {
			e.size = int64(fields[10])
		}
		if copy(e.sum[:], reader.Next(sha256.Size)); fields[0] == 0 || fields[0] > uint64(reader.Len()) {
			return nil, errCorrupt
		}
		e.name = string(reader.Next(int(fields[0])))
		entries = append(entries, e)
	}
	return entries, nil
}

// findEntry returns the zero entry if the snapshot with that root lacks name, or is unreadable there.
func (s *store) findEntry(root entry, name string) entry {
	for part := range strings.SplitSeq(name, "/") {
		children, _ := listIfDirectory(s, "", root, nil)
		root = findChild(children, part)
	}
	return root
}
