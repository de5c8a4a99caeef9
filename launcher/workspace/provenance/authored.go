// Package provenance answers who wrote a version of a file: git's history, or a box.
// It asks only the host's repositories and the project's own record, which no box can write.
package provenance

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"agentbox/launcher/disk"
	"agentbox/launcher/pkg/safefs"
)

// maxAuthoredBytes bounds the record. Past it, the older half of the files is forgotten, and so hidden again.
const maxAuthoredBytes = 1 << 20

// Authored is a project's record of what its boxes wrote. Each line adds a key, or with a minus removes one.
// Runs append to it concurrently.
type Authored struct {
	path string

	mutex sync.Mutex
	keys  map[string]bool
	size  int64
}

// NewAuthored reads nothing yet.
func NewAuthored(projectDir string) *Authored {
	return &Authored{path: filepath.Join(projectDir, "authored-v1")}
}

const filePrefix, blobPrefix = "file ", "blob "

func fileKey(stat safefs.Stat) string {
	return fmt.Sprintf("%s%x %x %x %x", filePrefix, stat.ID.Inode, stat.ID.Born, stat.Size, stat.Modified)
}

// HasFile reports whether a box wrote that very version of a host file.
func (a *Authored) HasFile(stat safefs.Stat) bool { return a.has(fileKey(stat)) }

// AddFile notes a host file that a box wrote. If that fails, the file is hidden like the user's own.
func (a *Authored) AddFile(stat safefs.Stat) { _ = a.append(fileKey(stat)) }

// AddBlobs notes the ids of protected files that a box committed.
func (a *Authored) AddBlobs(ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	if err := a.append(blobPrefix + strings.Join(ids, "\n"+blobPrefix)); err != nil {
		return err
	}
	return disk.Sync(a.path)
}

// Approve takes content that the user has applied out of what AddBlobs noted.
func (a *Authored) Approve(content []byte) error {
	for _, id := range BlobIDs(content) {
		if a.has(blobPrefix + id) {
			return a.append("-" + blobPrefix + id)
		}
	}
	return nil
}

func (a *Authored) has(key string) bool {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if info, err := os.Stat(a.path); err == nil && info.Size() != a.size {
		text, _ := os.ReadFile(a.path)
		a.keys, a.size = map[string]bool{}, int64(len(text))
		for line := range strings.SplitSeq(string(text), "\n") {
			name, removed := strings.CutPrefix(line, "-")
			a.keys[name] = !removed
		}
	}
	return a.keys[key]
}

func (a *Authored) append(lines string) error {
	return disk.Exclusively(filepath.Dir(a.path)+"/authored.lock", func() error {
		if info, err := os.Stat(a.path); err == nil && info.Size() > maxAuthoredBytes {
			if err := a.forgetOldFiles(); err != nil {
				return err
			}
		}
		file, err := os.OpenFile(a.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = file.WriteString("\n" + lines + "\n") // The first newline ends a line that a full disk cut short.
		return err
	})
}

func (a *Authored) forgetOldFiles() error {
	text, err := os.ReadFile(a.path)
	if err != nil {
		return err
	}
	var kept []byte
	offset := 0
	for line := range bytes.Lines(text) {
		if offset += len(line); len(line) > 1 && (offset > len(text)/2 || !bytes.HasPrefix(line, []byte(filePrefix))) {
			kept = append(kept, line...)
		}
	}
	return disk.ReplaceDurably(a.path, kept, 0o600)
}
